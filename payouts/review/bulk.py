"""What people do to a bulk action: start its preview, confirm it, and approve or reject it."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, QuerySet, Sum

from payouts.approvals import two_people
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.totals import total
from payouts.models import ApprovalKind, BulkAction, BulkState, Payout, RowStatus
from payouts.models.bulk import AWAITING_APPROVAL
from payouts.policy.facts import NotAllowedError
from payouts.policy.snapshot import version_token
from payouts.review import bulk_jobs
from payouts.review.action_input import ActionInput
from payouts.review.actions import ACTIONS, Action
from payouts.review.execute import UNCHECKED, grounds
from payouts.review.forms import AnswersForm
from payouts.store import db

MAX_ROWS = 50_000  # freezing more would hold the event feed back for too long

ANSWERS = "answers"
_ANSWERS = Action(
    title="Apply the partner's answers",
    effect="Each payout is marked paid or not paid, unless its own fresh check says otherwise.",
    form=AnswersForm,
    decision=ACTIONS["mark_paid"].decision,
)
_INSERT_ROWS = """
    INSERT INTO payouts_bulkrow (
        bulk_id, number, payout_id, reference, amount, currency, action, given, quoted, warning, why, status)
    SELECT $1, *, CASE why WHEN '' THEN 'new' ELSE 'left_out' END FROM jsonb_to_recordset($2)
        AS r(number int, payout_id uuid, reference text, amount numeric, currency text, action text, given jsonb,
            quoted text, warning text, why text)
"""


class Chosen(msgspec.Struct, kw_only=True):
    """A row of the selection."""

    number: int
    reference: str
    payout_id: str | None = None
    amount: Decimal | None = None
    currency: str = ""
    action: str = ""
    given: ActionInput = ActionInput()
    quoted: str = ""
    warning: str = ""
    why: str = ""  # it is left out


def action_of(bulk: BulkAction) -> Action:
    return _ANSWERS if bulk.action == ANSWERS else ACTIONS[bulk.action]


def freeze(payouts: QuerySet[Payout], action: str) -> list[Chosen]:
    columns = ("id", "reference", "amount", "currency", "event_count", "tries", "reason")
    found = list(payouts.order_by("id").values_list(*columns)[: MAX_ROWS + 1])
    if len(found) > MAX_ROWS:
        raise NotAllowedError(f"A bulk action takes at most {MAX_ROWS:,} payouts. Narrow the filter.")
    if not found:
        raise NotAllowedError("No payout matches.")
    return [
        Chosen(
            number=number,
            reference=reference,
            payout_id=str(id_),
            amount=amount,
            currency=currency,
            action=action,
            given=ActionInput(seen=version_token(*seen)),
        )
        for number, (id_, reference, amount, currency, *seen) in enumerate(found, 1)
    ]


def start(*, action: str, given: ActionInput, selection: str, rows: Sequence[Chosen], user: User) -> BulkAction:
    with transaction.atomic():
        bulk = BulkAction.objects.create(
            action=action,
            given=given.as_json(),
            selection=selection,
            size=len(rows),
            proposed_by=user,
            proposed_at=clock.now(),
        )
        db.execute(_INSERT_ROWS, [bulk.pk, msgspec.json.encode(rows).decode()])
    bulk_jobs.make_preview(bulk)
    return bulk


def awaits_a_second_person(bulk: BulkAction) -> bool:
    return action_of(bulk).takes_two_in_bulk and two_people.takes_two(ApprovalKind.BULK_ACTION, bulk.proposed_by)


@transaction.atomic
def confirm(bulk: BulkAction, given: ActionInput, user: User) -> None:
    if bulk.proposed_by != user:
        raise NotAllowedError("Only the person who made this preview can confirm it.")
    included = bulk.rows.filter(status=RowStatus.INCLUDED)
    summed = total(included.values("currency").annotate(count=Count("*"), value=Sum("amount")))
    if not summed.count:
        raise NotAllowedError("Every payout is left out.")
    if (
        bulk.action == "mark_not_paid"
        and not given.written_word
        and included.filter(warning__contains=UNCHECKED).exists()
    ):
        raise NotAllowedError("A partner that cannot be checked must give its written word.")
    action, state = action_of(bulk), BulkState.RUNNING
    approval = two_people.ask(ApprovalKind.BULK_ACTION, user) if action.takes_two_in_bulk else None
    if approval and approval.takes_two:
        # A decision is proposed on each payout now, so that none is sent while it waits.
        state = BulkState.PROPOSING if action.decision else BulkState.PROPOSED
    detail = f"{action.title}: {summed.count:,} of {bulk.selection}\n{grounds(given)}"
    confirmed = {"given": given.as_json(), "proposed_at": clock.now(), "included": msgspec.to_builtins(summed)}
    _move(bulk, [BulkState.DRAFT], state, user, "proposed", detail, approval=approval, **confirmed)


@transaction.atomic
def approve(bulk: BulkAction, user: User) -> None:
    if bulk.state != BulkState.PROPOSED or not bulk.approval:
        raise NotAllowedError("This bulk action cannot be approved now.")
    two_people.Approver(user).approve(bulk.approval)
    _move(bulk, [BulkState.PROPOSED], BulkState.RUNNING, user, "approved", action_of(bulk).title, approved_by=user)


def reject(bulk: BulkAction, reason: str, user: User) -> None:
    detail = f"{action_of(bulk).title}. {reason}"
    _move(bulk, AWAITING_APPROVAL, BulkState.REJECTING, user, "rejected", detail, rejected_by=user, rejection=reason)


def _move(
    bulk: BulkAction, sources: list[BulkState], state: BulkState, user: User, verb: str, detail: str, **more: Any
) -> None:
    with transaction.atomic():
        if not BulkAction.objects.filter(pk=bulk.pk, state__in=sources).update(state=state, reached=0, **more):
            raise NotAllowedError(f"This bulk action cannot be {verb} now.")
        audit.record(user, f"bulk.{verb}", str(bulk), detail)
    bulk_jobs.request_a_turn()
