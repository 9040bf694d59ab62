"""Works through bulk actions, a few rows to a transaction. It is safe to lose, and to run twice at once."""

import logging
import time
from datetime import timedelta

from django.db import transaction

from payouts.base import clock
from payouts.jobs.queues import CHORES_QUEUE, request_job
from payouts.jobs.scheduler import ADVANCE_BULK_ACTIONS
from payouts.models import BulkAction, BulkRow, BulkState, RowStatus
from payouts.review.action_input import ActionInput
from payouts.review.execute import Result, Step, perform, preview
from payouts.store import db

log = logging.getLogger(__name__)

ROWS_AT_ONCE = 250
TURN_SECONDS = 0.5  # then other chores, such as callbacks, have theirs
PREVIEW_LASTS = timedelta(days=1)

NEXT_STATE = {
    BulkState.PREVIEWING.value: BulkState.DRAFT,
    BulkState.PROPOSING.value: BulkState.PROPOSED,
    BulkState.RUNNING.value: BulkState.DONE,
    BulkState.REJECTING.value: BulkState.REJECTED,
}
_STORE_RESULTS = """
    UPDATE payouts_bulkrow AS b
    SET status = r.status, why = r.why, warning = trim(b.warning || ' ' || r.warning), decision_id = r.decision_id
    FROM unnest($2::int[], $3::text[], $4::text[], $5::text[], $6::uuid[])
        AS r(number, status, why, warning, decision_id)
    WHERE b.bulk_id = $1 AND b.number = r.number AND b.number BETWEEN $7 AND $8
"""


def advance_bulk_actions() -> None:
    BulkAction.objects.filter(state=BulkState.DRAFT, proposed_at__lt=clock.now() - PREVIEW_LASTS).delete()
    until = time.monotonic() + TURN_SECONDS
    busy = list(BulkAction.objects.filter(state__in=NEXT_STATE).values_list("pk", flat=True))
    while busy := [bulk_id for bulk_id in busy if _advance_alone(bulk_id)]:
        if time.monotonic() > until:
            request_a_turn()
            return


def request_a_turn() -> None:
    request_job(CHORES_QUEUE, ADVANCE_BULK_ACTIONS)


def make_preview(bulk: BulkAction) -> None:
    """A small one is made at once."""
    if bulk.size <= ROWS_AT_ONCE:
        _advance(bulk.pk)
    else:
        request_a_turn()


def _advance_alone(bulk_id: int) -> bool:
    """One that raises holds up no other, and is tried again on the next turn."""
    try:
        return _advance(bulk_id)
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("Bulk action %s raised", bulk_id)
        return False


@transaction.atomic
def _advance(bulk_id: int) -> bool:
    """Returns whether more is left."""
    unlocked = BulkAction.objects.select_for_update(skip_locked=True, no_key=True)
    bulk = unlocked.filter(pk=bulk_id, state__in=NEXT_STATE).first()
    if bulk is None:
        return False
    rows = list(bulk.rows.filter(number__gt=bulk.reached).order_by("number")[: ROWS_AT_ONCE + 1])
    has_more, rows = len(rows) > ROWS_AT_ONCE, rows[:ROWS_AT_ONCE]
    if bulk.state == BulkState.PREVIEWING:
        new = [row for row in rows if row.status == RowStatus.NEW]
        _store(bulk, new, preview(_steps(bulk, new), bulk.proposed_by))
    else:
        _answer_decisions(bulk, [row for row in rows if row.decision_id])
        if bulk.state != BulkState.REJECTING:
            included = [row for row in rows if row.status == RowStatus.INCLUDED]
            _store(bulk, included, perform(_steps(bulk, included), bulk.proposed_by, bulk) if included else [])
    bulk.state, bulk.reached = (bulk.state, rows[-1].number) if has_more else (NEXT_STATE[bulk.state], 0)
    if bulk.state == BulkState.PROPOSED and not bulk.decisions.exists():
        bulk.state = BulkState.DONE  # every row was skipped, so there is nothing to approve
    bulk.save(update_fields=["state", "reached"])
    return has_more


def _steps(bulk: BulkAction, rows: list[BulkRow]) -> list[Step]:
    return [Step(str(row.payout_id), row.action, _given(bulk, row)) for row in rows]


def _given(bulk: BulkAction, row: BulkRow) -> ActionInput:
    """The partner's own words go with the decision, for whoever later retries or fails the payout."""
    quoted = {"evidence": f"{bulk.given.get('evidence', '')}\nThe partner wrote: {row.quoted}"} if row.quoted else {}
    return ActionInput.of(bulk.given, row.given, quoted)


def _answer_decisions(bulk: BulkAction, rows: list[BulkRow]) -> None:
    """One that is no longer open stays as it is, and its row shows how it ended."""
    action, user = ("reject", bulk.rejected_by) if bulk.rejected_by else ("approve", bulk.approved_by)
    if rows and user:
        givens = {str(row.payout_id): ActionInput(decision=str(row.decision_id), reason=bulk.rejection) for row in rows}
        perform([Step(payout_id, action, given) for payout_id, given in givens.items()], user, bulk)


def _store(bulk: BulkAction, rows: list[BulkRow], results: list[Result]) -> None:
    if not rows:
        return
    is_preview = bulk.state == BulkState.PREVIEWING
    good, bad = (RowStatus.INCLUDED, RowStatus.LEFT_OUT) if is_preview else (RowStatus.DONE, RowStatus.SKIPPED)
    columns = [
        [row.number for row in rows],
        [(bad if result.refusal else good).value for result in results],
        [result.refusal for result in results],
        [result.warning for result in results],
        [None if is_preview else result.decision_id for result in results],
    ]
    db.execute(_STORE_RESULTS, [bulk.pk, *columns, rows[0].number, rows[-1].number])
