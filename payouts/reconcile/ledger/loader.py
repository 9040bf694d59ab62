"""Loads a ledger's file, and withdraws it. `payouts.imports.loaders.Loader` describes these functions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from partners.codes import money_words
from payouts.base.periods import day_in_words
from payouts.base.progress import StageReporter
from payouts.base.threads import map_on_threads
from payouts.base.totals import totals_by
from payouts.imports.loaders import BadRow, Tally
from payouts.models import Import, LedgerDay, LedgerEntry, LedgerProgress
from payouts.models.fields import label
from payouts.policy.states import LEDGER_KINDS, DiscrepancyKind
from payouts.reconcile.discrepancies.queries import open_discrepancies, sums
from payouts.reconcile.ledger import storing
from payouts.reconcile.ledger.coverage import days_without_history
from payouts.reconcile.ledger.marks import mark
from payouts.reconcile.ledger.matching import match_ledger, most_to_judge
from payouts.reconcile.matching.frames import fetch
from payouts.store import db

MANY_MISMATCHES = 10
REMOVED_AT_ONCE = 20_000  # references
_UNSAVED = 2**31 - 1  # the source of a dry run, which no stored entry has

_REFERENCES = "SELECT reference FROM payouts_ledgerentry WHERE source = %(source)s"


class _ChunkTally(NamedTuple):
    entries: int
    new: int
    conflicts: dict[int, str]


def check(upload: Import, chunks: Iterable[pl.DataFrame]) -> Tally:
    is_first = not LedgerDay.objects.exists()

    def try_out(rows: pl.DataFrame) -> _ChunkTally:
        found = storing.pair_with_stored(rows, upload.pk or _UNSAVED, is_first=is_first)
        return _ChunkTally(len(rows), found.new, found.conflicts)

    return _added_up(map_on_threads(try_out, chunks))


def load(upload: Import, chunks: Iterable[pl.DataFrame]) -> Tally:
    is_resumed = LedgerDay.objects.filter(source=upload.pk).exists()

    def store(rows: pl.DataFrame) -> _ChunkTally:
        with storing.entries_locked(shared=True):
            is_first = not (is_resumed or LedgerDay.objects.exclude(source=upload.pk).exists())
            found = storing.pair_with_stored(rows, upload.pk, is_first=is_first)
            storing.store_entries(found, upload.pk)
        storing.stop_refunded(found)
        return _ChunkTally(len(rows), found.new, found.conflicts)

    return _added_up(map_on_threads(store, chunks))


def obstacle_to_withdrawing(upload: Import) -> str:
    return ""


def withdraw(upload: Import, progress: StageReporter) -> None:
    progress.begin("Removing its entries", until=60)
    references = fetch(_REFERENCES, {"source": upload.pk}, pl.Schema({"reference": pl.String})).unique().to_series()
    for start in range(0, len(references), REMOVED_AT_ONCE):
        storing.remove_entries(references.slice(start, REMOVED_AT_ONCE), upload.pk)
        progress.reach(start / len(references))
    LedgerProgress.objects.get_or_create()  # or, with no entry left, matching would find nothing to do
    LedgerDay.objects.filter(source=upload.pk).delete()


def draw_conclusions(upload: Import, progress: StageReporter) -> None:
    progress.begin("Matching the ledger with payouts", until=100)
    if is_few := upload.counts and dict(upload.summary["counts"])["entries"] <= most_to_judge():
        mark(list(set(LedgerEntry.objects.filter(source=upload.pk).values_list("reference", flat=True))))
    else:
        db.analyze("payouts_ledgerentry", "reference", "currency", "source", "counts")
    match_ledger(everything=not is_few)
    if upload.counts:
        upload.summary["sentences"] += _what_it_shows()


def _what_it_shows() -> Iterator[str]:
    found = totals_by(sums(open_discrepancies().filter(kind__in=LEDGER_KINDS)), "kind")
    for kind in LEDGER_KINDS:
        if total := found.get((kind,)):
            amounts = " and ".join(money_words(amount, currency) for currency, amount in total.amounts.items())
            yield f"{label(kind)}: {total.count:,} open after this import, with {amounts} at stake."
    if (differing := found.get((DiscrepancyKind.LEDGER_MISMATCH,))) and differing.count >= MANY_MISMATCHES:
        yield "If your charges include your fee, an administrator can allow for it under Ledger matching."
    if waiting := days_without_history():
        yield (
            f"We have no payouts for {len(waiting):,} of the ledger's busy days. "
            f"The first is {day_in_words(waiting[0])}. "
            "Their charges are matched once you import the history of those days."
        )
    elif not found:
        yield "No discrepancy with the ledger was open after this import."


def _added_up(parts: Iterable[_ChunkTally]) -> Tally:
    entries, new, bad_rows = 0, 0, list[BadRow]()
    for part in parts:
        entries, new = entries + part.entries, new + part.new
        bad_rows += map(BadRow._make, part.conflicts.items())
    sentences = [f"{new:,} {'entry is' if new == 1 else 'entries are'} new."]
    if known := entries - new - len(bad_rows):
        sentences.append(f"{known:,} {'is' if known == 1 else 'are'} in the ledger already, and will not count twice.")
    return Tally({"entries": entries, "new": new}, sentences, sorted(bad_rows))
