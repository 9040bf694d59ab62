"""The switch that lets an installation with one operator do without a second person's approval."""

from functools import reduce
from operator import or_

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from payouts.audit import log as audit
from payouts.models import Installation
from payouts.policy.facts import NotAllowedError
from payouts.roles import people_who_may

SUBJECT = "Two-person approval"
CONCERNED = ("operate", "approve", "reconcile", "waive_approval")


def takes_two() -> bool:
    return Installation.objects.get().two_people


def second_people(first: User) -> QuerySet[User]:
    """Anyone else who operates, reconciles or administers."""
    return reduce(or_, map(people_who_may, CONCERNED)).exclude(pk=first.pk)


@transaction.atomic
def ask_to_switch_off(*, reason: str, user: User) -> None:
    installation = Installation.objects.select_for_update().get()
    if not installation.two_people or installation.waiver_asked_by:
        raise NotAllowedError("It is already off, or about to be.")
    if second_people(user).exists():
        _set(two_people=True, asked_by=user, reason=reason)
        audit.record(user, "two_people.asked_to_switch_off", SUBJECT, reason)
    else:
        _set(two_people=False)
        audit.record(user, "two_people.switched_off", SUBJECT, f"{reason}\nThere was no second person.")


@transaction.atomic
def agree_to_switch_off(*, user: User) -> None:
    installation = Installation.objects.select_for_update().get()
    if (first := installation.waiver_asked_by) is None:
        raise NotAllowedError("Nobody is asking to switch it off.")
    if not second_people(first).contains(user):
        raise NotAllowedError("This takes a second person.")
    _set(two_people=False)
    audit.record(user, "two_people.switched_off", SUBJECT, f"{installation.waiver_reason}\nAsked by {first}.")


@transaction.atomic
def keep_on(*, user: User) -> None:
    """The safe way takes one person."""
    installation = Installation.objects.select_for_update().get()
    if installation.two_people and not installation.waiver_asked_by:
        raise NotAllowedError("It is already on.")
    _set(two_people=True)
    audit.record(user, f"two_people.{'kept' if installation.two_people else 'switched'}_on", SUBJECT)


def _set(*, two_people: bool, asked_by: User | None = None, reason: str = "") -> None:
    Installation.objects.update(two_people=two_people, waiver_asked_by=asked_by, waiver_reason=reason)
