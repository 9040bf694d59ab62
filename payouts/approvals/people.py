"""Everything that takes two people, who may be the second, and whether an installation has one.

One person can neither make a second one up, nor do away with the others.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from django.contrib.auth.models import Permission, User
from django.db.models import Q, QuerySet

from payouts.base import clock
from payouts.models import ApprovalKind, GivenPassword, PermissionLoss, SignInLink
from payouts.roles import people_who_may

ADMINISTER = "waive_approval"
COLLEAGUES = ("operate", "approve", "reconcile", "sign_off", ADMINISTER)
STILL_COUNTS_FOR = timedelta(days=7)  # long enough for someone who was wrongly locked out to notice, and to object


class ApprovalRule(NamedTuple):
    """Permissions are named as in `roles`, and any one of a tuple is enough."""

    noun: str
    approvers: tuple[str, ...]
    who: str  # the approvers, in words
    stand_ins: tuple[str, ...] = ()  # they approve where the asker is the only approver
    unaided: tuple[str, ...] = ()  # they approve too, where it takes one person
    # An installation's only person does it alone. For other uses, that person first switches approval off.
    spares_the_only_person: bool = False


APPROVAL_RULES = {
    ApprovalKind.DECISION: ApprovalRule("decision", ("approve",), "an approver"),
    ApprovalKind.BULK_ACTION: ApprovalRule("bulk action", ("approve",), "an approver"),
    ApprovalKind.PAYOUT_FILE: ApprovalRule("file", ("approve",), "an approver", unaided=("operate",)),
    ApprovalKind.HELD_PAYOUT: ApprovalRule(
        "API key's payout", ("approve",), "an approver", spares_the_only_person=True
    ),
    ApprovalKind.OUTCOME: ApprovalRule(
        "outcome", ("approve", "sign_off"), "an approver, a manager or someone in finance"
    ),
    ApprovalKind.PARTNER: ApprovalRule("change", ("approve", ADMINISTER), "an approver or an administrator"),
    ApprovalKind.CONTROL: ApprovalRule(
        "change",
        ("approve", ADMINISTER),
        "an approver or an administrator",
        stand_ins=COLLEAGUES,
        spares_the_only_person=True,
    ),
    ApprovalKind.SWITCHING_OFF: ApprovalRule(
        "request", COLLEAGUES, "someone who operates, reconciles, signs off or administers", spares_the_only_person=True
    ),
}


def others_who_may(permissions: Iterable[str], asker: User | None) -> list[User]:
    """Not an account that the asker made and nobody has used yet, since so far it is only the asker's."""
    found = {person for permission in permissions for person in people_who_may(permission)}
    return [
        person
        for person in found
        if person != asker
        and (asker is None or person.last_login or asker not in (link_maker(person), password_giver(person)))
    ]


def has_second_person(asker: User) -> bool:
    return bool(others_who_may(COLLEAGUES, asker)) or recent_departures(asker).exists()


def head_count() -> int:
    present = {person.pk for person in others_who_may(COLLEAGUES, None)}
    return len(present | {each.user_id or each.name for each in recent_departures(None)})


def recent_departures(asker: User | None) -> QuerySet[PermissionLoss]:
    recent = PermissionLoss.objects.filter(at__gt=clock.now() - STILL_COUNTS_FOR).order_by("at")
    return recent.exclude(user=asker) if asker else recent


@contextmanager
def record_departures(actor: User | None) -> Iterator[None]:
    """Around any change of users or roles."""
    before = {
        (person.pk, person.username): powers_in_words(person.is_superuser, Q(user=person) | Q(group__user=person))
        for person in others_who_may(COLLEAGUES, actor)
    }
    yield
    remaining = {person.pk for person in others_who_may(COLLEAGUES, None)}
    PermissionLoss.objects.bulk_create(
        PermissionLoss(user=User.objects.filter(pk=pk).first(), name=name, permissions=sorted(had), at=clock.now())
        for (pk, name), had in before.items()
        if pk not in remaining
    )


def powers_in_words(is_superuser: bool, permissions: Q) -> set[str]:
    """What someone with these could do, other than look, in words."""
    held = Permission.objects.filter(Q() if is_superuser else permissions).exclude(codename__startswith="view_")
    return {*held.values_list("name", flat=True), *(["Do everything, as a superuser"] if is_superuser else [])}


def is_regaining_access(user: User, new_powers: set[str], asker: User) -> bool:
    """Someone who lately lost access may be given it back by one person, where there is no other to ask."""
    departures = recent_departures(asker).filter(user=user)
    return any(new_powers <= set(each.permissions) for each in departures) and not others_who_may(COLLEAGUES, asker)


def link_maker(user: User) -> User | None:
    """Who was shown the user's sign-in link, while it is unused."""
    link = SignInLink.objects.filter(user=user, password_digest=password_digest(user)).select_related("made_by").first()
    return link.made_by if link else None


def password_giver(user: User) -> User | None:
    """Who chose the password that the user has now, if someone else did."""
    given = GivenPassword.objects.filter(user=user.pk, digest=password_digest(user)).select_related("given_by").first()
    return given.given_by if given else None


def password_digest(user: User) -> str:
    return sha256(user.password.encode()).hexdigest()
