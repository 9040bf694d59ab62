"""The background work on payout files. Each job is safe to lose, and to run twice at once."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus

import msgspec
from django.db import connection, transaction

from payouts import store
from payouts.approvals import two_people
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.batches import actions, copies
from payouts.batches.copies import close_withdrawn
from payouts.batches.entries import ALIKE, ROWS_AT_ONCE, Contents, Entry, lookalike_warnings
from payouts.batches.results import difference
from payouts.batches.sums import count_outcomes, sum_rows, to_pay
from payouts.intake.orders import place
from payouts.intake.results import Refused, payouts_by_reference
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.jobs.worker import Worker
from payouts.models import Batch, BatchRowStatus, BatchState
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.facts import Fact, HoldForApproval, NotAllowedError, Release, Stop
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.store import db, files
from payouts.store.db import session_lock
from payouts.store.registry import load_registry
from payouts.store.sql import ORDER_COLUMNS
from payouts.tables.errors import TableError, printable

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5  # then other chores, such as callbacks, have theirs
PREVIEW_LASTS = timedelta(days=1)
READ_AT_ONCE_BYTES = 32 * 1024
ADVANCED_AT_ONCE_ROWS = 250
MAX_TRIES = 3  # so that a file that kills its worker does not do so for ever
HIT_A_BUG = "It hit a bug, or its worker kept dying. The log has the details."


def read_batches() -> None:
    unsubmitted = Batch.objects.filter(state__in=[BatchState.DRAFT, BatchState.REFUSED])
    for batch_id in unsubmitted.filter(uploaded_at__lt=clock.now() - PREVIEW_LASTS).values_list("pk", flat=True):
        actions.delete_unsubmitted(batch_id)
    close_withdrawn()  # its last payout may have been rejected alone
    for batch in Batch.objects.filter(state=BatchState.READING).order_by("pk"):
        with Worker.beating():
            read(batch)


def advance_batches() -> None:
    until = time.monotonic() + TURN_SECONDS
    for batch in Batch.objects.filter(wants_counting=True):
        count_outcomes(batch)
    busy = list(Batch.objects.filter(state__in=STEPPED).order_by("pk"))
    while busy := [batch for batch in busy if _advance_alone(batch)]:
        if time.monotonic() > until:
            Job.ADVANCE_BATCHES.request()
            return


def start_reading(batch: Batch, size_bytes: int) -> None:
    """A small file is read at once."""
    if size_bytes <= READ_AT_ONCE_BYTES:
        read(batch)
    else:
        Job.READ_BATCHES.request()


def start_advancing(batch: Batch) -> None:
    while batch.size <= ADVANCED_AT_ONCE_ROWS and _advance_alone(batch):
        pass
    if batch.is_busy:
        Job.ADVANCE_BATCHES.request()


def advance(batch: Batch, *, wait_seconds: float = 0) -> bool:
    """Takes one step, unless another process is at it. Returns whether it did, and more is left."""
    with session_lock("batch", str(batch.pk), wait_seconds=wait_seconds) as is_ours:
        batch.refresh_from_db()
        if is_ours and batch.state in STEPPED:
            take_a_step(batch)
        return is_ours and batch.state in STEPPED


def _advance_alone(batch: Batch) -> bool:
    """One that raises holds up no other, and is tried again on the next turn."""
    try:
        return advance(batch)
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("%s raised", batch)
        return False


def read(batch: Batch, contents: Contents | None = None) -> None:
    """A command has the contents already. It waits for a worker that got to the file first."""
    from payouts.batches.reading import read_payout_file  # here, so that an idle worker does not hold polars in memory

    unread = Batch.objects.filter(pk=batch.pk, state=BatchState.READING)
    with session_lock("batch", str(batch.pk), wait_seconds=math.inf if contents else 0) as is_ours:
        if not (is_ours and unread.update(tries=batch.tries + 1)):
            return
        try:
            if batch.tries >= MAX_TRIES:
                raise RuntimeError(f"{MAX_TRIES} tries were cut short.")
            stage(batch, contents or read_payout_file(files.content_of(batch.file), batch.decimal_mark))
        except TableError as error:
            unread.update(state=BatchState.REFUSED, problem=printable(str(error)))
        except Exception as error:
            if db.is_outage(error):
                raise
            log.exception("%s could not be read", batch)
            unread.update(state=BatchState.REFUSED, problem=HIT_A_BUG)


STAGED_AT_ONCE = 10_000

_COPY = """
    COPY payouts_batchrow (
        batch_id, place, number, status, cause, warning, reference, name, account,
        amount, currency, partner, payout_id, "order") FROM STDIN
"""
_encode = msgspec.json.Encoder().encode


def stage(batch: Batch, contents: Contents) -> None:
    """It may have been begun before."""
    entries, remarks = contents
    batch.rows.all().delete()
    for start in range(0, len(entries), STAGED_AT_ONCE):
        with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(_COPY) as copy:
            for at, each in enumerate(entries[start : start + STAGED_AT_ONCE], start):
                shown = (each.number, each.status, each.cause, each.warning, each.reference, each.name, each.account)
                copy.write_row((batch.pk, at, *shown, *_of_payout(each)))
    batch.state, batch.size, batch.remarks, batch.sums = BatchState.DRAFT, len(entries), remarks, sum_rows(batch)
    batch.save(update_fields=["state", "size", "remarks", "sums"])


def _of_payout(entry: Entry) -> tuple[object, ...]:
    if not (payout := entry.payout):
        return None, "", "", entry.reference if entry.earlier else None, ""
    order = {name: value for name in ORDER_COLUMNS if (value := getattr(payout, name))}
    return str(payout.amount), payout.currency, payout.partner or "", payout.reference, _encode(order).decode()


_NEXT_ROWS = "FROM payouts_batchrow WHERE batch_id = $1 AND place >= $2 AND place < $3 AND status = 'new'"
_STORE_CHANGES = """
    UPDATE payouts_batchrow AS b
    SET status = r.status, cause = r.cause, warning = r.warning,
        payout_id = CASE WHEN r.status <> 'bad' THEN b.payout_id END,
        amount = CASE WHEN r.status <> 'differs' THEN b.amount END,
        currency = CASE WHEN r.status <> 'differs' THEN b.currency ELSE '' END
    FROM unnest($4::int[], $5::text[], $6::text[], $7::text[]) AS r(place, status, cause, warning)
    WHERE b.batch_id = $1 AND b.place >= $2 AND b.place < $3 AND b.place = r.place
"""
_decode = msgspec.json.Decoder(Payout).decode


def take_a_step(batch: Batch) -> None:
    """The caller holds the file's lock."""
    if batch.done < batch.size:
        _STEPS[batch.state](batch)
        return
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
    """The books may have changed since the preview, so each row is judged again."""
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
        _move_on(batch)


def _release(batch: Batch) -> None:
    """A payout that it shares was brought by another file."""
    _tell(
        batch,
        _next_references(batch),
        lambda payout: Release(batch.answered_by, payout.control.batch, reason=str(batch)),
    )
    wake_dispatchers()


def _cancel(batch: Batch) -> None:
    stop = Stop(State.CANCELLED, batch.answered_by, reason=f"{batch.rejection} ({batch})")
    kept = copies.kept_by_others(batch, references := _next_references(batch))
    _tell(batch, [each for each in references if each not in kept], lambda _: stop)


def _tell(batch: Batch, references: list[str], fact_for: Callable[[Payout], Fact]) -> None:
    """Tells those that are still held. One that changes meanwhile is told again."""
    context = load_registry().context
    while references:
        now, changes = clock.now(), list[Change]()
        for payout in store.load("WHERE reference = ANY($1::text[])", references):
            if payout.control.hold and payout.state in NOT_OVER:
                with suppress(NotAllowedError):
                    changes.append(decide(payout, [fact_for(payout)], context, now))
        written = store.write(changes)
        references = [each.payout.reference for each in changes if each.payout.id not in written]
    _move_on(batch)


def _next_references(batch: Batch) -> list[str]:
    return [reference for (reference,) in db.execute(f"SELECT reference {_NEXT_ROWS}", _span(batch))]


def _span(batch: Batch) -> list[int]:
    return [batch.pk, batch.done, batch.done + ROWS_AT_ONCE]


def _move_on(batch: Batch) -> None:
    batch.done = min(batch.done + ROWS_AT_ONCE, batch.size)
    batch.save(update_fields=["done"])


_STEPS: dict[str, Callable[[Batch], None]] = {
    BatchState.STORING: _store,
    BatchState.RELEASING: _release,
    BatchState.REJECTING: _cancel,
}
STEPPED = list(_STEPS)
