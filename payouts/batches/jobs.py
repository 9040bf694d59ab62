"""The background work on a payout file: reading it for its preview, then storing, releasing or cancelling its payouts.

Each step takes a few rows, and can be done again.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

import msgspec
from django.db import connection, transaction

from payouts import store
from payouts.approvals import two_people
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.batches import actions, copies
from payouts.batches.entries import ALIKE, ROWS_AT_ONCE, BatchContents, BatchEntry, lookalike_warnings
from payouts.batches.given import Given
from payouts.batches.results import difference
from payouts.batches.sums import count_outcomes, sum_rows, to_pay
from payouts.intake.orders import place
from payouts.intake.results import Refused, payouts_by_reference
from payouts.jobs import worklist
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.mappings.screen import OneFileMapping
from payouts.models import Batch, BatchRowStatus, BatchState
from payouts.models.batches import UNSUBMITTED
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.facts import Fact, HoldForApproval, NotAllowedError, Release, Stop
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.store import db, files
from payouts.store.registry import load_registry
from payouts.store.sql import ORDER_COLUMNS
from payouts.tables.errors import NeedsMappingError, TableError, printable

READ_AT_ONCE_BYTES = 32 * 1024
ADVANCED_AT_ONCE_ROWS = 250
STAGED_AT_ONCE = 10_000

_COPY = """
    COPY payouts_batchrow (
        batch_id, place, number, status, cause, warning, reference, name, account,
        payee_id, amount, currency, partner, payout_id, "order") FROM STDIN
"""
_NEXT_ROWS = "FROM payouts_batchrow WHERE batch_id = $1 AND place >= $2 AND place < $3 AND status = 'new'"
_STORE_CHANGES = """
    UPDATE payouts_batchrow AS b
    SET status = r.status, cause = r.cause, warning = r.warning,
        payout_id = CASE WHEN r.status <> 'bad' THEN b.payout_id END
    FROM unnest($4::int[], $5::text[], $6::text[], $7::text[]) AS r(place, status, cause, warning)
    WHERE b.batch_id = $1 AND b.place >= $2 AND b.place < $3 AND b.place = r.place
"""
_decode = msgspec.json.Decoder(Payout).decode
_encode = msgspec.json.Encoder().encode


def read_batches() -> None:
    unsubmitted = Batch.objects.filter(state__in=UNSUBMITTED)
    expired = unsubmitted.filter(uploaded_at__lt=clock.now() - worklist.PREVIEW_LASTS)
    for batch_id in expired.values_list("pk", flat=True):
        actions.delete_unsubmitted(batch_id)
    copies.close_withdrawn()  # its last payout may have been rejected alone
    UNREAD.run()


def advance_batches() -> None:
    for batch in Batch.objects.filter(wants_counting=True):
        count_outcomes(batch)
    UNFINISHED.run()


def start_reading(batch: Batch, size_bytes: int) -> None:
    UNREAD.start(batch, at_once=size_bytes <= READ_AT_ONCE_BYTES)


def start_advancing(batch: Batch) -> None:
    UNFINISHED.start(batch, at_once=batch.size <= ADVANCED_AT_ONCE_ROWS)


def read_now(batch: Batch, contents: BatchContents | None = None) -> None:
    """For a command, which may have the contents already. It waits for a worker that got to the file first."""
    with UNREAD.locked(batch, wait_seconds=math.inf) as is_ours:
        if is_ours:
            _read(batch, contents)


def _read(batch: Batch, contents: BatchContents | None = None) -> None:
    from payouts.batches.reading import read_payout_file  # here, so that an idle worker does not hold polars in memory

    def refuse(problem: str, state: BatchState = BatchState.REFUSED) -> None:
        Batch.objects.filter(pk=batch.pk, state=BatchState.READING).update(state=state, problem=problem)

    batch.tries += 1
    batch.save(update_fields=["tries"])
    with worklist.giving_up_on_error(batch, lambda: refuse(worklist.HIT_A_BUG)):
        worklist.limit_tries(batch.tries)
        mapping = OneFileMapping.from_settings(batch.mapping) if batch.mapping else None
        try:
            contents = contents or read_payout_file(
                files.content_of(batch.file), batch.decimal_mark, mapping=mapping, given=Given.of(batch)
            )
            _stage(batch, contents)
        except NeedsMappingError as error:
            refuse(printable(str(error)), BatchState.NEEDS_MAPPING)
        except TableError as error:
            refuse(printable(str(error)))


def _stage(batch: Batch, contents: BatchContents) -> None:
    """Keeps its rows for the preview, in place of any from a try that was cut short. None is a payout yet."""
    entries, remarks = contents.entries, contents.remarks
    batch.rows.all().delete()
    for start in range(0, len(entries), STAGED_AT_ONCE):
        with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(_COPY) as copy:
            for at, each in enumerate(entries[start : start + STAGED_AT_ONCE], start):
                shown = (each.number, each.status, each.cause, each.warning, each.reference, each.name, each.account)
                copy.write_row((batch.pk, at, *shown, each.payee_id, *_of_payout(each)))
    batch.state, batch.size, batch.remarks, batch.sums = BatchState.DRAFT, len(entries), remarks, sum_rows(batch)
    batch.compared_with = list(contents.compared_with)
    batch.save(update_fields=["state", "size", "remarks", "sums", "compared_with"])


def _of_payout(entry: BatchEntry) -> tuple[object, ...]:
    if not (payout := entry.payout):
        return entry.amount, entry.currency, "", entry.reference if entry.earlier else None, ""
    order = {name: value for name in ORDER_COLUMNS if (value := getattr(payout, name))}
    return str(payout.amount), payout.currency, payout.partner or "", payout.reference, _encode(order).decode()


def _take_step(batch: Batch) -> None:
    if batch.done < batch.size:
        _STEPS[batch.state](batch)
    else:
        _enter_next_state(batch)


def _enter_next_state(batch: Batch) -> None:
    if batch.state == BatchState.STORING:
        batch.sums = sum_rows(batch)
        if batch.approval and not batch.approval.takes_two and copies.was_held_for_two(batch):
            batch.approval.takes_two = True
            batch.approval.save(update_fields=["takes_two"])
        if two_people.is_on() or (batch.approval and batch.approval.takes_two):  # either may be so only now
            batch.answered_by, batch.answered_at = "", None
        batch.state = BatchState.RELEASING if batch.answered_by else BatchState.HELD
        if not to_pay(batch).count:
            batch.state = BatchState.EMPTY
    else:
        batch.state = BatchState.APPROVED if batch.state == BatchState.RELEASING else BatchState.REJECTED
    batch.done, batch.counted_at = 0, None
    batch.save(update_fields=["state", "done", "sums", "answered_by", "answered_at", "counted_at"])
    copies.close_withdrawn()
    copies.reopen_for_orphans()
    if batch.state == BatchState.APPROVED:
        copies.close_replaced_by(batch)


def _store(batch: Batch) -> None:
    """Our records may have changed since the preview, so each row is judged again."""
    now, rows = clock.now(), db.execute(f'SELECT place, warning, "order" {_NEXT_ROWS} ORDER BY place', _span(batch))
    payouts = [_decode(order) for _, _, order in rows]
    for payout in payouts:
        payout.id, payout.created_at = new_id(now), now
    alike = lookalike_warnings(
        [each for each, (_, warning, _) in zip(payouts, rows, strict=True) if ALIKE not in warning]
    )
    is_repeat = copies.was_submitted_twice(batch)
    with transaction.atomic():
        changes, shared_with = [], set[int]()
        results = place(payouts, now, hold=HoldForApproval(Reason.IN_FILE, batch.pk))
        taken = payouts_by_reference(
            [each.reference for each, result in zip(payouts, results, strict=True) if isinstance(result, Refused)]
        )
        for (at, warning, _), payout, result in zip(rows, payouts, results, strict=True):
            if isinstance(result, Refused):
                if stored := taken.get(payout.reference):
                    changes.append((at, BatchRowStatus.DIFFERS.value, difference(payout, stored), ""))
                else:
                    changes.append((at, BatchRowStatus.BAD.value, str(result), ""))
                continue
            if result.status is HTTPStatus.OK:
                if is_repeat or not copies.can_be_shared(result.payout):
                    changes.append((at, BatchRowStatus.KNOWN.value, "", ""))
                    continue
                shared_with.add(result.payout.control.batch or batch.pk)
            if payout.id in alike:
                changes.append((at, BatchRowStatus.NEW.value, "", f"{alike[payout.id]} {warning}".strip()))
        copies.note_copy(batch, shared_with)
        if changes:
            db.execute(_STORE_CHANGES, [*_span(batch), *map(list, zip(*changes, strict=True))])
        _store_progress(batch)


def _release(batch: Batch) -> None:
    """A payout that it shares was brought by another file."""
    _apply_to_held(
        batch,
        _next_references(batch),
        lambda payout: Release(batch.answered_by, payout.control.batch, reason=str(batch)),
    )
    wake_dispatchers()


def _cancel(batch: Batch) -> None:
    stop = Stop(State.CANCELLED, batch.answered_by, reason=f"{batch.rejection} ({batch})")
    kept = copies.kept_by_others(batch, references := _next_references(batch))
    _apply_to_held(batch, [each for each in references if each not in kept], lambda _: stop)


def _apply_to_held(batch: Batch, references: list[str], fact_for: Callable[[Payout], Fact]) -> None:
    """One that changes meanwhile is tried again."""
    context = load_registry().context
    while references:
        now, changes = clock.now(), list[Change]()
        for payout in store.load("WHERE reference = ANY($1::text[])", references):
            if payout.control.hold and payout.state in NOT_OVER:
                with suppress(NotAllowedError):  # as when someone has asked to cancel it: it is left as it is
                    changes.append(decide(payout, [fact_for(payout)], context, now))
        written = store.write(changes)
        references = [each.payout.reference for each in changes if each.payout.id not in written]
    _store_progress(batch)


def _next_references(batch: Batch) -> list[str]:
    return [reference for (reference,) in db.execute(f"SELECT reference {_NEXT_ROWS}", _span(batch))]


def _span(batch: Batch) -> list[int]:
    return [batch.pk, batch.done, batch.done + ROWS_AT_ONCE]


def _store_progress(batch: Batch) -> None:
    batch.done = min(batch.done + ROWS_AT_ONCE, batch.size)
    batch.save(update_fields=["done"])


def _lock_name(batch: Batch) -> tuple[str, str]:
    return "batch", str(batch.pk)


_STEPS: dict[str, Callable[[Batch], None]] = {
    BatchState.STORING: _store,
    BatchState.RELEASING: _release,
    BatchState.REJECTING: _cancel,
}
UNREAD = worklist.Worklist(
    job=Job.READ_BATCHES, due=Batch.objects.filter(state=BatchState.READING), step=_read, lock=_lock_name
)
UNFINISHED = worklist.Worklist(
    job=Job.ADVANCE_BATCHES, due=Batch.objects.filter(state__in=list(_STEPS)), step=_take_step, lock=_lock_name
)
