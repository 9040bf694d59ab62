"""One action on many discrepancies: its preview, its confirmation, and the job that works through them.

The preview fixes which it touches. Each step is one transaction, which also stores how far it got.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from django import forms
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model, Q

from payouts.approvals import two_people
from payouts.approvals.people import APPROVAL_RULES
from payouts.base import clock
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import PREVIEW_LASTS, TryLaterError, Worklist, change_state
from payouts.models import ApprovalKind, BulkState, Discrepancy, DiscrepancyBulkAction, MatchSuggestion
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile import manual_match
from payouts.reconcile.discrepancies import actions
from payouts.reconcile.discrepancies.forms import DiscrepancyOwnerForm, ExplanationForm
from payouts.reconcile.discrepancies.queries import CHANGES_NO_LINE, OPEN, PROPOSED, Discrepancies, visible
from payouts.reconcile.locks import partner_lock
from payouts.store.db import session_lock

MAX_ROWS = 5000
ROWS_AT_ONCE = manual_match.MAX_AT_ONCE


class DiscrepancyAction(NamedTuple):
    title: str
    effect: str
    takes: Q
    leaves_out: str
    done: str
    apply: Callable[[Discrepancies, DiscrepancyBulkAction], int]  # returns how many it still applied to
    form: type[forms.Form] = forms.Form
    key: str = "id"  # what the preview fixes
    permissions: tuple[str, ...] = ("reconcile",)  # any of them
    changes_lines: bool = False  # so it needs its partners' locks

    def having(self, keys: Sequence[int]) -> Q:
        return Q(**{f"{self.key}__in": keys})


def _assign(found: Discrepancies, bulk: DiscrepancyBulkAction) -> int:
    return actions.assign(found, User.objects.filter(pk=bulk.given["owner"]).first(), user=bulk.proposed_by)


def _accept(found: Discrepancies, bulk: DiscrepancyBulkAction) -> int:
    suggestions = MatchSuggestion.objects.filter(id__in=found.values("suggestions"))
    try:
        return sum(actions.accept(suggestions, user=bulk.proposed_by, took_two=bulk.takes_two))
    except NotAllowedError:  # all of these have changed, and the next may not have
        return 0


ACTIONS = {
    "take": DiscrepancyAction(
        "Assign to me",
        "You become their owner. It locks nobody out.",
        OPEN & Q(owner=None),
        "Closed, or owned already.",
        "taken",
        lambda found, bulk: actions.take(found, user=bulk.proposed_by),
    ),
    "assign": DiscrepancyAction(
        "Assign",
        "It shows who is dealing with them, and locks nobody out.",
        OPEN,
        "Closed.",
        "assigned",
        _assign,
        DiscrepancyOwnerForm,
    ),
    "explain": DiscrepancyAction(
        "Explain",
        "They close for good, with one reason, once a second person approves. No payout changes.",
        OPEN & Q(outcome="") & ~Q(kind=DiscrepancyKind.PAID_TWICE),
        "Closed, awaiting approval, or paid twice, which is closed one at a time.",
        "explained, or proposed to a second person",
        lambda found, bulk: actions.explain(
            found, bulk.given["reason"], user=bulk.proposed_by, took_two=bulk.takes_two
        ),
        ExplanationForm,
    ),
    "approve": DiscrepancyAction(
        "Approve outcomes",
        "They close for good, as was proposed. No payout changes.",
        PROPOSED & CHANGES_NO_LINE & ~Q(kind=DiscrepancyKind.PAID_TWICE),
        "Not awaiting approval, or your own. One paid twice, or a line to match or record, is approved singly.",
        "approved and closed",
        lambda found, bulk: actions.approve_all(found, user=bulk.proposed_by),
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
        changes_lines=True,
    ),
}


def offered(user: User) -> dict[str, DiscrepancyAction]:
    return {
        name: action
        for name, action in ACTIONS.items()
        if any(user.has_perm(f"payouts.{permission}") for permission in action.permissions)
    }


def start(name: str, selected: Discrepancies, *, selection: str, list_url: str, user: User) -> DiscrepancyBulkAction:
    """Makes its preview. Nothing is done until that is confirmed."""
    action = ACTIONS[name]
    applicable = selected.filter(action.takes)
    if action.key == "approval":
        applicable = applicable.exclude(approval__asked_by=user)
    keys = list(applicable.order_by("id").values_list(action.key, flat=True)[:MAX_ROWS])
    count = applicable.count() if len(keys) == MAX_ROWS else len(keys)
    return DiscrepancyBulkAction.objects.create(
        action=name,
        selection=selection,
        list_url=list_url,
        keys=keys,
        left_out=selected.count() - count,
        beyond=count - len(keys),
        proposed_by=user,
        proposed_at=clock.now(),
    )


def confirm(bulk: DiscrepancyBulkAction, given: Mapping[str, object], user: User) -> None:
    """`given` is the cleaned data of its action's form."""
    if bulk.proposed_by != user:
        raise NotAllowedError("Only the person who made this preview can confirm it.")
    if bulk.action not in offered(user):
        raise NotAllowedError("You may no longer do this.")
    change_state(
        bulk,
        [BulkState.DRAFT],
        "This was confirmed already.",
        state=BulkState.RUNNING,
        given={name: value.pk if isinstance(value, Model) else value for name, value in given.items()},
        takes_two=two_people.takes_two(ApprovalKind.OUTCOME, user),
        proposed_at=clock.now(),
    )
    _UNFINISHED.start(bulk, at_once=len(bulk.keys) <= ROWS_AT_ONCE)


def advance_discrepancy_actions() -> None:
    idle = DiscrepancyBulkAction.objects.exclude(state=BulkState.RUNNING)
    idle.filter(proposed_at__lt=clock.now() - PREVIEW_LASTS).delete()
    _UNFINISHED.run()


def _take_step(bulk: DiscrepancyBulkAction) -> None:
    action, keys = ACTIONS[bulk.action], bulk.keys[bulk.reached : bulk.reached + ROWS_AT_ONCE]
    partners = Discrepancy.objects.filter(action.having(keys)).values_list("partner", flat=True).distinct()
    with ExitStack() as locks:
        for slug in partners if action.changes_lines else ():
            if not locks.enter_context(session_lock(*partner_lock(slug))):
                raise TryLaterError  # an import may take minutes
        with transaction.atomic():
            if bulk.action in offered(bulk.proposed_by):  # who may have lost their role since
                bulk.applied += action.apply(visible().filter(action.takes & action.having(keys)), bulk)
            bulk.reached += len(keys)
            if bulk.reached == len(bulk.keys):
                bulk.state = BulkState.DONE
            bulk.save(update_fields=["state", "reached", "applied"])


def _give_up(bulk: DiscrepancyBulkAction) -> None:
    bulk.state = BulkState.CANCELLED
    bulk.save(update_fields=["state"])


_UNFINISHED = Worklist(
    job=Job.ADVANCE_DISCREPANCY_ACTIONS,
    due=DiscrepancyBulkAction.objects.filter(state=BulkState.RUNNING),
    step=_take_step,
    give_up=_give_up,
    lock=lambda bulk: ("discrepancy bulk action", str(bulk.pk)),
)
