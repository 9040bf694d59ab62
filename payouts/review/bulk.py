"""One action on many payouts: its preview, its confirmation and approval, and the job that works through its rows.

The preview fixes which payouts it touches. Each step is one transaction, of a few rows.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, F, QuerySet, Sum

from payouts.approvals import two_people
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.totals import total
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import PREVIEW_LASTS, Worklist, change_state
from payouts.mappings.screen import summary_of
from payouts.models import ApprovalKind, BulkAction, BulkRow, BulkRowStatus, BulkState, Payout
from payouts.models.review import AWAITING_APPROVAL, CALLED_OFF, NOT_CONFIRMED
from payouts.policy.facts import NotAllowedError
from payouts.policy.snapshot import version_token
from payouts.policy.states import DecisionState
from payouts.review.actions import ACTIONS, PayoutAction
from payouts.review.execute import UNCHECKED, ActionRequest, ActionResult, describe_input, perform, preview
from payouts.review.forms import ActionInput, AnswersForm
from payouts.store import db

MAX_ROWS = 50_000  # freezing more would hold the event feed back for too long
ROWS_AT_ONCE = 250
KEPT_FAILING = "It stopped by itself, because it kept hitting a bug in Payout Desk. The log has the details."

ANSWERS = "answers"
_ANSWERS = PayoutAction(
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
NEXT_STATE = {
    BulkState.PREVIEWING.value: BulkState.DRAFT,
    BulkState.PROPOSING.value: BulkState.PROPOSED,
    BulkState.RUNNING.value: BulkState.DONE,
    BulkState.REJECTING.value: BulkState.REJECTED,
    BulkState.CANCELLING.value: BulkState.CANCELLED,
}
_STORE_RESULTS = """
    UPDATE payouts_bulkrow AS b
    SET status = r.status, why = r.why, warning = trim(b.warning || ' ' || r.warning), decision_id = r.decision_id
    FROM unnest($2::int[], $3::text[], $4::text[], $5::text[], $6::uuid[])
        AS r(number, status, why, warning, decision_id)
    WHERE b.bulk_id = $1 AND b.number = r.number AND b.number BETWEEN $7 AND $8
"""


class SelectedRow(msgspec.Struct, kw_only=True):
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


def action_of(bulk: BulkAction) -> PayoutAction:
    return _ANSWERS if bulk.action == ANSWERS else ACTIONS[bulk.action]


def select_rows(payouts: QuerySet[Payout], action: str) -> list[SelectedRow]:
    """The oldest first, with one more than an action takes if there are more."""
    columns = ("id", "reference", "amount", "currency", "case__ticket", "event_count", "tries", "reason")
    found = list(payouts.order_by("id").values_list(*columns)[: MAX_ROWS + 1])
    if not found:
        raise NotAllowedError("No payout matches.")
    return [
        SelectedRow(
            number=number,
            reference=reference,
            payout_id=str(id_),
            amount=amount,
            currency=currency,
            action=action,
            given=ActionInput(seen=version_token(*seen), seen_ticket=(ticket or "") if action == "wait" else None),
        )
        for number, (id_, reference, amount, currency, ticket, *seen) in enumerate(found, 1)
    ]


def start(
    *,
    action: str,
    given: ActionInput,
    selection: str,
    rows: Sequence[SelectedRow],
    user: User,
    mapping: dict[str, Any] | None = None,
    list_url: str = "",
) -> BulkAction:
    """Of too many rows it takes the first, if they are from a list in which the rest can be found again."""
    if (has_more := len(rows) > MAX_ROWS) and not list_url:
        raise NotAllowedError(f"A bulk action takes at most {MAX_ROWS:,} payouts.")
    rows = rows[:MAX_ROWS]
    with transaction.atomic():
        bulk = BulkAction.objects.create(
            action=action,
            given=given.as_json(),
            selection=selection,
            mapping=mapping,
            list_url=list_url,
            has_more=has_more,
            size=len(rows),
            proposed_by=user,
            proposed_at=clock.now(),
        )
        db.execute(_INSERT_ROWS, [bulk.pk, msgspec.json.encode(rows).decode()])
    _UNFINISHED.start(bulk, at_once=bulk.size <= ROWS_AT_ONCE)
    return bulk


def awaits_a_second_person(bulk: BulkAction) -> bool:
    return action_of(bulk).takes_two_in_bulk and two_people.takes_two(ApprovalKind.BULK_ACTION, bulk.proposed_by)


@transaction.atomic
def drop_row(bulk: BulkAction, number: int, user: User, *, put_back: bool = False) -> None:
    _require_maker(bulk, user, "change")
    change_state(bulk, [BulkState.DRAFT], "Its rows can be changed only in its preview.", revision=F("revision") + 1)
    old, new = BulkRowStatus.INCLUDED, BulkRowStatus.DROPPED
    bulk.rows.filter(number=number, status=new if put_back else old).update(status=old if put_back else new)


@transaction.atomic
def discard(bulk: BulkAction, user: User) -> None:
    _require_maker(bulk, user, "cancel")
    change_state(bulk, NOT_CONFIRMED, "It is confirmed already.", state=BulkState.CANCELLED)
    bulk.delete()


@transaction.atomic
def confirm(bulk: BulkAction, given: ActionInput, user: User, revision: int = 0) -> None:
    """`revision` is that of the preview which the user saw."""
    _require_maker(bulk, user, "confirm")
    change_state(bulk, [BulkState.DRAFT], "This bulk action cannot be proposed now.", reached=0)  # which locks it
    if bulk.revision != revision:
        raise NotAllowedError("Its rows were changed on another page. Look at them again.")
    included = bulk.rows.filter(status=BulkRowStatus.INCLUDED)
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
    detail = f"{action.title}: {summed.count:,} of {bulk.selection}\n{describe_input(given)}"
    detail += f"\n{summary_of(bulk.mapping)}" if bulk.mapping else ""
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


def cancel(bulk: BulkAction, reason: str, user: User) -> None:
    """A step that has begun ends first, and what was done stays done."""
    detail, stopped = f"{action_of(bulk).title}. {reason}", {"rejected_by": user, "rejection": reason}
    sources = [BulkState.RUNNING] if bulk.rejected_by else [BulkState.RUNNING, BulkState.CANCELLED]  # by a bug
    _move(bulk, sources, BulkState.CANCELLING, user, "cancelled", detail, **stopped)


def advance_bulk_actions() -> None:
    BulkAction.objects.filter(state=BulkState.DRAFT, proposed_at__lt=clock.now() - PREVIEW_LASTS).delete()
    _UNFINISHED.run()


def _require_maker(bulk: BulkAction, user: User, verb: str) -> None:
    if bulk.proposed_by != user:
        raise NotAllowedError(f"Only the person who made this preview can {verb} it.")


def _give_up(bulk: BulkAction) -> None:
    """The decisions that it proposed stay open. Each holds a payout that may be paid, so only a person drops it."""
    bulk.state, bulk.reached, bulk.rejected_by, bulk.rejection = BulkState.CANCELLED, 0, None, KEPT_FAILING
    bulk.save(update_fields=["state", "reached", "rejected_by", "rejection"])
    audit.record("Payout Desk", "bulk.cancelled", str(bulk), KEPT_FAILING)


@transaction.atomic
def _move(
    bulk: BulkAction, sources: list[BulkState], state: BulkState, user: User, verb: str, detail: str, **more: Any
) -> None:
    change_state(bulk, sources, f"This bulk action cannot be {verb} now.", state=state, reached=0, **more)
    audit.record(user, f"bulk.{verb}", str(bulk), detail)
    Job.ADVANCE_BULK_ACTIONS.request()


def _take_step(bulk: BulkAction) -> None:
    rows = list(bulk.rows.filter(number__gt=bulk.reached).order_by("number")[: ROWS_AT_ONCE + 1])
    has_more, rows = len(rows) > ROWS_AT_ONCE, rows[:ROWS_AT_ONCE]
    if bulk.state == BulkState.PREVIEWING:
        new = [row for row in rows if row.status == BulkRowStatus.NEW]
        _store(bulk, new, preview(_requests(bulk, new), bulk.proposed_by))
    else:
        _answer_decisions(bulk, [row for row in rows if row.decision_id])
        if bulk.state not in CALLED_OFF:
            included = [row for row in rows if row.status == BulkRowStatus.INCLUDED]
            _store(bulk, included, perform(_requests(bulk, included), bulk.proposed_by, bulk) if included else [])
    bulk.state, bulk.reached = (bulk.state, rows[-1].number) if has_more else (NEXT_STATE[bulk.state], 0)
    if bulk.state == BulkState.PROPOSED and not bulk.decisions.exists():
        bulk.state = BulkState.DONE  # every row was skipped, so there is nothing to approve
    bulk.save(update_fields=["state", "reached"])


def _requests(bulk: BulkAction, rows: list[BulkRow]) -> list[ActionRequest]:
    return [ActionRequest(str(row.payout_id), row.action, _given(bulk, row)) for row in rows]


def _given(bulk: BulkAction, row: BulkRow) -> ActionInput:
    """The partner's own words go with the decision, for whoever later retries or fails the payout."""
    quoted = {"evidence": f"{bulk.given.get('evidence', '')}\nThe partner wrote: {row.quoted}"} if row.quoted else {}
    return ActionInput.of(bulk.given, row.given, quoted, {"seen_warning": row.warning})


def _answer_decisions(bulk: BulkAction, rows: list[BulkRow]) -> None:
    """One that is no longer open stays as it is, and its row shows how it ended."""
    action, user = ("reject", bulk.rejected_by) if bulk.rejected_by else ("approve", bulk.approved_by)
    if rows and bulk.state == BulkState.CANCELLING:  # those that it has approved are done
        waiting = bulk.decisions.filter(id__in=[str(row.decision_id) for row in rows], state=DecisionState.PROPOSED)
        unanswered = set(waiting.values_list("id", flat=True))
        rows = [row for row in rows if row.decision_id in unanswered]
    if rows and user:
        givens = {str(row.payout_id): ActionInput(decision=str(row.decision_id), reason=bulk.rejection) for row in rows}
        perform([ActionRequest(payout_id, action, given) for payout_id, given in givens.items()], user, bulk)


def _store(bulk: BulkAction, rows: list[BulkRow], results: list[ActionResult]) -> None:
    if not rows:
        return
    is_preview = bulk.state == BulkState.PREVIEWING
    good, bad = (
        (BulkRowStatus.INCLUDED, BulkRowStatus.LEFT_OUT) if is_preview else (BulkRowStatus.DONE, BulkRowStatus.SKIPPED)
    )
    columns = [
        [row.number for row in rows],
        [(bad if result.refusal else good).value for result in results],
        [result.refusal for result in results],
        [result.warning for result in results],
        [None if is_preview else result.decision_id for result in results],
    ]
    db.execute(_STORE_RESULTS, [bulk.pk, *columns, rows[0].number, rows[-1].number])


_UNFINISHED = Worklist(
    job=Job.ADVANCE_BULK_ACTIONS, due=BulkAction.objects.filter(state__in=NEXT_STATE), step=_take_step, give_up=_give_up
)
