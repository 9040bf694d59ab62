"""No change in the admin leaves the installation without an administrator who can sign in."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet

from payouts.approvals import people
from payouts.models import Installation
from payouts.policy.facts import NotAllowedError
from payouts.store import db

LAST_ADMINISTRATOR = (
    "Nothing was changed, because no administrator could sign in afterwards. "
    "Make a colleague an administrator first, and have them sign in."
)


def administrators() -> QuerySet[User]:
    """Those who can sign in and manage users."""
    return signing_in_with("auth.change_user")


def signing_in_with(permission: str) -> QuerySet[User]:
    """Those who have it, and can sign in. Someone who is only invited may never come."""
    can_sign_in = Q(identity__issuer=settings.OIDC_ISSUER, identity__checked_at__isnull=False)
    if passwords_work():
        can_sign_in |= Q(identity=None) & ~Q(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    return User.objects.with_perm(permission).filter(can_sign_in)


def passwords_work() -> bool:
    return not (settings.OIDC_ISSUER and Installation.objects.get().requires_sso)


def lock_access() -> None:
    """Until the transaction ends, so that of two changes at once the second sees the first. Take it before any row."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext('access'))")


@contextmanager
def changing_access(actor: User | None) -> Iterator[None]:
    """Around whatever may take access away. It undoes a change that leaves no administrator."""
    with transaction.atomic():
        lock_access()
        had_one = administrators().exists()
        with people.record_departures(actor):
            yield
        if had_one and not administrators().exists():
            raise NotAllowedError(LAST_ADMINISTRATOR)
