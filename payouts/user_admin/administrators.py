"""No change in the admin leaves the installation without an administrator who can sign in."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from payouts.approvals import people
from payouts.policy.facts import NotAllowedError
from payouts.store import db

LAST_ADMINISTRATOR = (
    "Nothing was changed, because no administrator could sign in afterwards. "
    "Make a colleague an administrator first, and have them sign in."
)


def administrators() -> QuerySet[User]:
    """Those who can sign in and manage users. Someone who is only invited may never come."""
    return User.objects.with_perm("auth.change_user").exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)


def lock_access() -> None:
    """Until the transaction ends, so that of two changes at once the second sees the first. Take it before any row."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext('access'))")


@contextmanager
def changing_access(actor: User) -> Iterator[None]:
    """Around whatever may take access away. It undoes a change that leaves no administrator."""
    with transaction.atomic():
        lock_access()
        had_one = administrators().exists()
        with people.record_departures(actor):
            yield
        if had_one and not administrators().exists():
            raise NotAllowedError(LAST_ADMINISTRATOR)
