"""The background work on payout files. Each job is safe to lose, and to run twice at once."""

import logging
import math
import time
from datetime import timedelta

from payouts.base import clock
from payouts.batches import steps
from payouts.batches.advancing import STEPPED, take_a_step
from payouts.batches.copies import close_withdrawn
from payouts.batches.entries import Contents
from payouts.batches.staging import stage
from payouts.batches.sums import count_outcomes
from payouts.jobs.queues import CHORES_QUEUE, STATEMENTS_QUEUE, request_job
from payouts.jobs.scheduler import ADVANCE_BATCHES, READ_BATCHES
from payouts.jobs.worker import Worker
from payouts.models import Batch, BatchState
from payouts.store import db, files
from payouts.store.db import session_lock
from payouts.tables.cells import printable
from payouts.tables.opening import TableError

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
        steps.delete_unsubmitted(batch_id)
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
            request_job(CHORES_QUEUE, ADVANCE_BATCHES)
            return


def start_reading(batch: Batch, size_bytes: int) -> None:
    """A small file is read at once."""
    if size_bytes <= READ_AT_ONCE_BYTES:
        read(batch)
    else:
        request_job(STATEMENTS_QUEUE, READ_BATCHES)


def start_advancing(batch: Batch) -> None:
    while batch.size <= ADVANCED_AT_ONCE_ROWS and _advance_alone(batch):
        pass
    if batch.is_busy:
        request_job(CHORES_QUEUE, ADVANCE_BATCHES)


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
