"""History's `payouts.imports.loaders.Loader`."""

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle

import polars as pl
from django.db import IntegrityError, OperationalError, connection
from psycopg.errors import DeadlockDetected, UniqueViolation

from payouts import store
from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.history.exported import batches
from payouts.history.judging import JudgedPayout, LoadTally, judge, without_plainly_new
from payouts.history.statement_lines import apply_again
from payouts.history.withdrawal import obstacle_to_withdrawing, withdraw
from payouts.imports.loaders import Tally
from payouts.jobs.queues import wake_dispatchers
from payouts.models import HistoryLoad, HistoryMark, Import
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.history import loads_of
from payouts.policy.states import HistoryMarkKind
from payouts.reconcile import jobs
from payouts.reconcile.ledger.matching import match_ledger
from payouts.reconcile.locks import partner_locked
from payouts.sla import rollup
from payouts.store import db
from payouts.store.registry import load_registry

__all__ = ["check", "draw_conclusions", "load", "obstacle_to_withdrawing", "withdraw"]

WRITERS = 2  # connections, so that PostgreSQL stores one batch and counts another while the policy decides a third
MANY = 10_000  # payouts

_ANALYZED = {
    "payouts_payout": "id reference state partner watched loaded_by",
    "payouts_transfer": "payout_id number partner reference partner_reference short_reference watched",
    "payouts_countedtransfer": "payout_id number partner at currency outcome",
    "payouts_searchterm": "",
    "payouts_facets": "",
}


def check(upload: Import, chunks: Iterable[pl.DataFrame]) -> Tally:
    tally = LoadTally()
    for chunk in chunks:
        others = without_plainly_new(chunk)
        tally.add_new(len(chunk) - len(others))
        for batch in batches([others]):
            tally.add(judge(batch, upload.pk))
    return tally.total()


def load(upload: Import, chunks: Iterable[pl.DataFrame]) -> Tally:
    tally, (record, _) = LoadTally(), HistoryLoad.objects.get_or_create(upload=upload)
    in_flight = deque[tuple[list[JudgedPayout], Future[set[str]]]]()
    with ExitStack() as stack:
        writers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(WRITERS)]
        for writer in writers:
            stack.callback(writer.submit, lambda: connection.close())
        for writer, batch in zip(cycle(writers), batches(chunks)):
            judged = judge(batch, upload.pk)
            in_flight.append((judged, writer.submit(_write_and_count, _decide(record, judged))))
            if len(in_flight) > WRITERS:
                _finish(record, tally, *in_flight.popleft())
        for each in in_flight:
            _finish(record, tally, *each)
    wake_dispatchers()
    if (total := tally.total()).counts["new"] >= MANY:
        for table, columns in _ANALYZED.items():
            db.analyze(table, *columns.split())
    return total


def draw_conclusions(upload: Import, progress: StageReporter) -> None:
    progress.begin("Counting for the SLA", until=97)
    rollup.count_changes()
    progress.begin("Matching statements", until=100)
    changed = HistoryMark.objects.filter(load=upload.pk, kind=HistoryMarkKind.CHANGED).values_list("payout", flat=True)
    for record in HistoryLoad.objects.filter(upload=upload) if changed.exists() else ():
        for partner in record.currencies:
            with partner_locked(partner, wait_seconds=float("inf")):
                apply_again(partner, changed)
    match_ledger(everything=True)  # since most of these payouts have no event
    jobs.catch_up()


def _decide(record: HistoryLoad, judged: Sequence[JudgedPayout]) -> list[Change]:
    _note_reach(record, judged)
    context, now, load_ = load_registry().context, clock.now(), record.pk
    return [
        decide(each.stored or each.exported.as_new(load_), [each.exported.as_fact(load_)], context, now)
        for each in judged
        if each.is_to_write
    ]


def _note_reach(record: HistoryLoad, judged: Sequence[JudgedPayout]) -> None:
    """Before anything is written, so that a load which is cut short can be withdrawn too."""
    loads = {load_ for each in judged if each.stored for load_ in loads_of(each.stored)} - {record.pk}
    wallets = {(row.partner, row.currency) for each in judged for row in each.exported.rows}
    new = sorted((partner, code) for partner, code in wallets if code not in record.currencies.get(partner, ()))
    if new or not loads.issubset(record.rests_on):
        record.rests_on = sorted(loads.union(record.rests_on))
        for partner, currency in new:
            record.currencies.setdefault(partner, []).append(currency)
        record.save()


def _write_and_count(changes: list[Change]) -> set[str]:
    """Returns the references that another writer got to first."""
    try:
        written = store.write(changes)
    except (IntegrityError, OperationalError) as error:
        if not isinstance(error.__cause__, UniqueViolation | DeadlockDetected):
            raise
        written = set()
    rollup.count_a_batch()
    return {change.payout.reference for change in changes if change.payout.id not in written}


def _finish(record: HistoryLoad, tally: LoadTally, judged: list[JudgedPayout], writing: Future[set[str]]) -> None:
    raced = writing.result()
    for _ in range(store.MAX_RACES):
        tally.add(each for each in judged if each.exported.first.reference not in raced)
        if not raced:
            return
        judged = judge([each.exported for each in judged if each.exported.first.reference in raced], record.pk)
        raced = _write_and_count(_decide(record, judged))
    raise OperationalError("Other writers kept changing these payouts.")
