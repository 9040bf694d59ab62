"""Acting on many discrepancies: a preview fixes which, and only those are touched."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q

from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.queue import work
from payouts.reconcile.queue.forms import ExplanationForm, OwnerForm
from payouts.reconcile.queue.waiting import OPEN, Discrepancies, visible

MAX_AT_ONCE = 5000  # which takes a few seconds, while the person waits
PER_TRANSACTION = 500

Do = Callable[[Discrepancies, dict[str, Any], User], int]


class Action(NamedTuple):
    title: str
    effect: str
    takes: Q
    leaves_out: str
    done: str
    do: Do
    form: type[forms.Form] = forms.Form


ACTIONS = {
    "claim": Action(
        "Claim",
        "You become their owner. It locks nobody out.",
        OPEN & Q(owner=None),
        "Closed, or owned already.",
        "claimed",
        lambda found, given, user: work.claim(found, user=user),
    ),
    "assign": Action(
        "Assign",
        "It shows who is dealing with them, and locks nobody out.",
        OPEN,
        "Closed.",
        "assigned",
        lambda found, given, user: work.assign(found, given["owner"], user=user),
        OwnerForm,
    ),
    "explain": Action(
        "Explain",
        "They close for good, with one reason. No payout changes.",
        OPEN & Q(outcome="") & ~Q(kind=DiscrepancyKind.PAID_TWICE),
        "Closed, awaiting approval, or paid twice, which is closed one at a time.",
        "explained",
        lambda found, given, user: work.explain(found, given["reason"], user=user),
        ExplanationForm,
    ),
}


def included(action: Action, discrepancies: Discrepancies) -> list[int]:
    return list(discrepancies.filter(action.takes).order_by("id").values_list("id", flat=True)[:MAX_AT_ONCE])


def carry_out(action: Action, ids: Sequence[int], given: dict[str, Any], user: User) -> int:
    """Returns how many it still applied to."""
    parts = (ids[start : start + PER_TRANSACTION] for start in range(0, len(ids), PER_TRANSACTION))
    return sum(action.do(visible().filter(action.takes, id__in=part), given, user) for part in parts)
