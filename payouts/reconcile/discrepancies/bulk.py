"""Acting on many discrepancies: a preview fixes which, and only those are touched."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q

from payouts.approvals.people import APPROVAL_RULES
from payouts.models import ApprovalKind, MatchSuggestion
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile import manual_match
from payouts.reconcile.discrepancies import actions
from payouts.reconcile.discrepancies.forms import ExplanationForm, OwnerForm
from payouts.reconcile.discrepancies.queries import CHANGES_NO_LINE, OPEN, PROPOSED, Discrepancies, visible
from payouts.reconcile.locks import PartnerBusyError

MAX_AT_ONCE = 5000  # accepting so many takes about ten seconds, while the person waits
PER_TRANSACTION = manual_match.MAX_AT_ONCE

Do = Callable[[Discrepancies, dict[str, Any], User], int]


class DiscrepancyAction(NamedTuple):
    title: str
    effect: str
    takes: Q
    leaves_out: str
    done: str
    do: Do
    form: type[forms.Form] = forms.Form
    key: str = "id"  # what the preview fixes
    permissions: tuple[str, ...] = ("reconcile",)  # any of them

    def having(self, ids: Sequence[int]) -> Q:
        return Q(**{f"{self.key}__in": ids})


def _accept(found: Discrepancies, given: dict[str, Any], user: User) -> int:
    try:
        return sum(actions.accept(MatchSuggestion.objects.filter(id__in=found.values("suggestions")), user=user))
    except PartnerBusyError:
        raise
    except NotAllowedError:  # all of these have changed, and the next may not have
        return 0


ACTIONS = {
    "claim": DiscrepancyAction(
        "Claim",
        "You become their owner. It locks nobody out.",
        OPEN & Q(owner=None),
        "Closed, or owned already.",
        "claimed",
        lambda found, given, user: actions.claim(found, user=user),
    ),
    "assign": DiscrepancyAction(
        "Assign",
        "It shows who is dealing with them, and locks nobody out.",
        OPEN,
        "Closed.",
        "assigned",
        lambda found, given, user: actions.assign(found, given["owner"], user=user),
        OwnerForm,
    ),
    "explain": DiscrepancyAction(
        "Explain",
        "They close for good, with one reason, once a second person approves. No payout changes.",
        OPEN & Q(outcome="") & ~Q(kind=DiscrepancyKind.PAID_TWICE),
        "Closed, awaiting approval, or paid twice, which is closed one at a time.",
        "explained, or proposed to a second person",
        lambda found, given, user: actions.explain(found, given["reason"], user=user),
        ExplanationForm,
    ),
    "approve": DiscrepancyAction(
        "Approve outcomes",
        "They close for good, as was proposed. No payout changes.",
        PROPOSED & CHANGES_NO_LINE & ~Q(kind=DiscrepancyKind.PAID_TWICE),
        "Not awaiting approval, or your own. One paid twice, or a line to match or record, is approved singly.",
        "approved and closed",
        lambda found, given, user: actions.approve_all(found, user=user),
        key="approval",
        permissions=APPROVAL_RULES[ApprovalKind.OUTCOME].approvers,
    ),
    "accept": DiscrepancyAction(
        "Accept suggestions",
        "Each line becomes evidence of its suggested payout. A second person approves any that could change a payout.",
        OPEN & Q(outcome="", suggestions__is_only=True),
        "Closed, awaiting approval, or without a suggestion that is the only one.",
        "matched, or proposed to a second person",
        _accept,
        key="suggestions",
    ),
}


def offered(user: User) -> dict[str, DiscrepancyAction]:
    return {
        name: action
        for name, action in ACTIONS.items()
        if any(user.has_perm(f"payouts.{permission}") for permission in action.permissions)
    }


def applicable(action: DiscrepancyAction, discrepancies: Discrepancies, user: User) -> Discrepancies:
    found = discrepancies.filter(action.takes)
    return found.exclude(approval__asked_by=user) if action.key == "approval" else found


def included(action: DiscrepancyAction, discrepancies: Discrepancies) -> list[int]:
    return list(discrepancies.order_by("id").values_list(action.key, flat=True)[:MAX_AT_ONCE])


def carry_out(action: DiscrepancyAction, ids: Sequence[int], given: dict[str, Any], user: User) -> Iterator[int]:
    """Yields how many it still applied to, in each transaction."""
    for start in range(0, len(ids), PER_TRANSACTION):
        part = action.having(ids[start : start + PER_TRANSACTION])
        yield action.do(visible().filter(action.takes & part), given, user)
