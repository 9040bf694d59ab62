"""Stores entries, from a file or a request alike, and takes a file's away again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import polars as pl
from django.db import transaction

from partners.codes import money_words
from payouts.models import LedgerEntry
from payouts.models.ledger import FROM_THE_API
from payouts.policy.ledger import EntryType
from payouts.reconcile.ledger import pairing
from payouts.reconcile.ledger.marks import tell_payouts
from payouts.reconcile.ledger.pairing import CONTENT, ENTRIES, KEY
from payouts.reconcile.matching.frames import copy_into, fetch
from payouts.store import db

_COLUMNS = ", ".join(f'"{name}"' for name in ENTRIES)
# As one text each, which is many times quicker to send than a list. No reference or id holds a line break.
_STORED = f"""
    SELECT {_COLUMNS} FROM string_to_table(%(references)s, E'\\n') AS given,
        LATERAL (SELECT * FROM payouts_ledgerentry WHERE reference = given OFFSET 0) AS e
    UNION ALL
    SELECT {_COLUMNS} FROM string_to_table(%(ids)s, E'\\n') AS given,
        LATERAL (SELECT * FROM payouts_ledgerentry WHERE own_id = given OFFSET 0) AS e
"""
_ADD_DAYS = """
    INSERT INTO payouts_ledgerday AS d (source, day, charges) SELECT $1, * FROM unnest($2::date[], $3::int[])
    ON CONFLICT (source, day) DO UPDATE SET charges = d.charges + excluded.charges
"""
_WITH_REFUNDS = "SELECT reference FROM payouts_ledgerentry WHERE reference = ANY($1::text[]) AND type = 'refund'"
_DELETE = "DELETE FROM payouts_ledgerentry WHERE reference = ANY($1::text[]) AND source = $2"
_SET_COUNTS = """
    UPDATE payouts_ledgerentry AS e SET counts = r.counts
    FROM unnest($1::text[], $2::int[], $3::int[], $4::bool[]) AS r(reference, source, "row", counts)
    WHERE (e.reference, e.source, e."row") = (r.reference, r.source, r."row")
"""


class PairedEntries(NamedTuple):
    entries: pl.DataFrame  # those to store, with `counts`
    conflicts: dict[int, str]  # by row, the cause
    counted_before: int = 0  # by a load of the same file that was cut short
    refunded_before: Sequence[str] = ()  # those of the rows' references that have a refund already

    @property
    def new(self) -> int:
        return self.counted_before + int(self.entries["counts"].sum())


def pair_with_stored(rows: pl.DataFrame, source: int, *, is_first: bool = False) -> PairedEntries:
    """`rows` are `LEDGER_ROWS`, with all that the source has of each reference. `is_first` if nothing is stored."""
    entries = pairing.without_own_repeats(rows.rename({"id": "own_id"}))
    stored = ENTRIES.to_frame() if is_first else _stored(entries["reference"], entries["own_id"])
    is_request = source == FROM_THE_API
    number = min([FROM_THE_API, *stored["source"]]) - 1 if is_request else source
    entries = entries.with_columns(source=pl.lit(number, pl.Int32))
    if stored.is_empty():
        return PairedEntries(entries.with_columns(counts=True), {})

    clashes = pairing.conflicts(entries, stored.filter(pl.col("source") != number))
    own = stored.join(entries, on=KEY, how="semi")
    entries = entries.join(clashes, on="row", how="anti").join(own, on=KEY, how="anti")
    entries = pairing.without_retries(entries, stored) if is_request else entries
    causes = {each["row"]: _cause(each) for each in clashes.iter_rows(named=True)}
    entries = pairing.paired(entries, stored)
    refunded = _refunded(stored.join(rows, on="reference", how="semi"))
    return PairedEntries(entries, causes, int(own["counts"].sum()), refunded)


@contextmanager
def entries_locked(*, shared: bool = False) -> Iterator[None]:
    """A transaction to pair and store in. The parts of one file share it, since they have no reference in common."""
    with transaction.atomic():
        db.execute(f"SELECT pg_advisory_xact_lock{'_shared' * shared}(hashtext('ledger'), hashtext('entries'))")
        yield


def store_entries(found: PairedEntries, source: int) -> None:
    """Under `entries_locked`. The caller has them matched."""
    if (entries := found.entries).is_empty():
        return
    tell_payouts(found.refunded_before)  # so that no refund is undone before its payout has noted it
    copy_into(LedgerEntry._meta.db_table, entries.select(each.name for each in entries if each.count()).sort(KEY))
    charges = pl.when(pl.col("type") == EntryType.CHARGE).then(pl.col("amount").cast(pl.Float64).sign().cast(pl.Int32))
    days = entries.group_by("day").agg(charges.sum()).sort("day")
    db.execute(_ADD_DAYS, [source, *(column.to_list() for column in days)])


def stop_refunded(found: PairedEntries) -> None:
    """Once they are committed, so that no payout is still called safe to resend when the sender hears back."""
    tell_payouts(sorted({*found.refunded_before, *_refunded(found.entries)}))


def remove_entries(references: pl.Series, source: int) -> None:
    """What another source repeated counts in their place. First each payout notes any refund that it has yet to."""
    tell_payouts([reference for (reference,) in db.execute(_WITH_REFUNDS, [references.to_list()])])
    with entries_locked():
        db.execute(_DELETE, [references.to_list(), source])
        left = _stored(references, pl.Series(dtype=pl.String))
        changed = pairing.with_counts(left).join(left, on=[*KEY, "counts"], how="anti")
        db.execute(_SET_COUNTS, [column.to_list() for column in changed.select(*KEY, "counts")])


def _refunded(entries: pl.DataFrame) -> list[str]:
    return entries.filter(type=EntryType.REFUND)["reference"].unique().to_list()


def _stored(references: pl.Series, ids: pl.Series) -> pl.DataFrame:
    given = {"references": references, "ids": ids}
    joined = {name: each.drop_nulls().unique().sort().str.join("\n").item() for name, each in given.items()}
    return fetch(_STORED, joined, ENTRIES).unique(KEY).sort(KEY)


def _cause(clash: dict[str, Any]) -> str:
    reference, type_, amount, currency, day = (clash[f"{name}_stored"] for name in CONTENT)
    return (
        f"The id {clash['own_id']} is already that of a {type_} of {money_words(amount, currency)} for {reference} "
        f"on {day}. To correct that entry, reverse it, and give the right one a new id."
    )
