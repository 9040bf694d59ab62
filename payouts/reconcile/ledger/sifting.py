"""Passes over many payouts and entries at once. It renews their sums, and returns the references that may disagree."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import polars as pl
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from payouts.base.calendar import DAY
from payouts.base.ids import first_id
from payouts.base.threads import map_on_threads
from payouts.imports.spill import Spill
from payouts.models import LedgerSum
from payouts.policy.ledger import EntryType
from payouts.policy.states import REFUNDABLE, State
from payouts.reconcile.ledger.basis import MatchingBasis
from payouts.reconcile.ledger.coverage import start_of
from payouts.reconcile.matching.frames import copy_into
from payouts.store import db
from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP

ROWS_AT_ONCE = 100_000  # of each side
SUMMED_BY = ("start", "partner", "currency", "ledger_currency")


class _Side(NamedTuple):
    """Rows that are alike but for their reference and amount come as one, which is twice as quick to fetch."""

    sql: str
    alike: pl.Schema


# No reference holds a line break.
_LISTS = r"string_agg(reference, E'\n'), string_agg(amount::text, E'\n'), count(*)"
_PAYOUTS = _Side(
    f"""
    SELECT date_bin('15 minutes', created_at, '2000-01-01Z'), partner, currency, state,
        state <> 'paid' AND course ? 'ledger_refund_noted', {_LISTS}
    FROM {{}} GROUP BY 1, 2, 3, 4, 5""",
    pl.Schema(
        {
            "start": TIMESTAMP,
            "partner": pl.Categorical(),
            "currency": pl.Categorical(),
            "state": pl.Categorical(),
            "is_stopped": pl.Boolean(),
        }
    ),
)
_ENTRIES = _Side(
    f"SELECT day, currency, type = '{EntryType.CHARGE}', {_LISTS} FROM {{}} WHERE counts GROUP BY 1, 2, 3",
    pl.Schema({"day": pl.Date(), "ledger_currency": pl.Categorical(), "is_charge": pl.Boolean()}),
)
_OF_A_DAY = "(SELECT * FROM payouts_payout WHERE id >= $1 AND id < $2) AS p"
_THEIR_ENTRIES = f"""(
    SELECT e.* FROM {_OF_A_DAY}, LATERAL (SELECT * FROM payouts_ledgerentry WHERE reference = p.reference OFFSET 0) AS e
) AS e"""


class _Sifted(NamedTuple):
    sums: pl.DataFrame  # with the columns of `LedgerSum`
    suspects: list[str]


def sift_everything(basis: MatchingBasis, estimated_rows: int) -> list[str]:
    """Both sides wait on disk in shares, by reference, so that memory does not follow the tables."""
    shares = estimated_rows // ROWS_AT_ONCE + 1

    @transaction.atomic
    def spilled(source: tuple[_Side, str]) -> Spill:
        db.execute("SET LOCAL work_mem = '64MB'; SET LOCAL enable_sort = off")  # it cannot see how few the groups are
        spill = Spill()
        for share in range(shares):
            spill.add(share, _unpacked(source[0], []))
        for rows in _rows(*source):
            spill.scatter(rows, pl.col("reference").hash() % shares)
        return spill

    each_of = map_on_threads if shares > 1 else map
    payouts, entries = each_of(spilled, [(_PAYOUTS, "payouts_payout"), (_ENTRIES, "payouts_ledgerentry")])
    sums, suspects = list[pl.DataFrame](), list[str]()
    for part in map_on_threads(partial(_sift, basis=basis), zip(payouts, entries, strict=True)):
        sums = [pl.concat([*sums, part.sums]).group_by(SUMMED_BY).sum()]
        suspects += part.suspects
    _replace(LedgerSum.objects.all(), sums[0])
    return suspects


def sift_day(day: date, basis: MatchingBasis) -> list[str]:
    """The payouts that were made on it."""
    span = first_id(start_of(day)), first_id(start_of(day + DAY))
    sides = pl.concat(_rows(_PAYOUTS, _OF_A_DAY, span)), pl.concat(_rows(_ENTRIES, _THEIR_ENTRIES, span))
    sums, suspects = _sift(sides, basis)
    _replace(LedgerSum.objects.filter(start__gte=start_of(day), start__lt=start_of(day + DAY)), sums)
    return suspects


def _rows(side: _Side, table: str, parameters: Sequence[object] = ()) -> Iterator[pl.DataFrame]:
    groups, waiting = [], 0
    for *group, count in db.stream(side.sql.format(table), parameters):
        groups.append(group)
        if (waiting := waiting + count) >= ROWS_AT_ONCE:
            yield _unpacked(side, groups)
            groups, waiting = [], 0
    yield _unpacked(side, groups)


def _unpacked(side: _Side, groups: Sequence[Sequence[object]]) -> pl.DataFrame:
    lists = ["reference", "amount"]
    packed = pl.DataFrame(groups, {**side.alike, **dict.fromkeys(lists, pl.String())}, orient="row")
    return packed.with_columns(pl.col(lists).str.split("\n")).explode(lists).cast({"amount": AMOUNT})


def _sift(sides: tuple[pl.DataFrame, pl.DataFrame], basis: MatchingBasis) -> _Sifted:
    (payouts, entries), amount, is_charge = sides, pl.col("amount"), pl.col("is_charge")
    totals = (
        entries.with_columns(charged=pl.when(is_charge).then(amount), refunded=pl.when(~is_charge).then(amount))
        .group_by("reference", "ledger_currency")
        .agg(pl.min("day"), pl.sum("charged", "refunded"))
    )
    both = payouts.join(totals, on="reference", how="full", coalesce=True)
    booked = both.select(
        *SUMMED_BY, "charged", "refunded", charges=pl.col("charged") > 0, refunds=pl.col("refunded") > 0
    )
    sums = booked.drop_nulls(["start", "ledger_currency"]).group_by(SUMMED_BY).sum()
    return _Sifted(sums, both["reference"].filter(both.select(_may_disagree(basis)).to_series()).to_list())


def _may_disagree(basis: MatchingBasis) -> pl.Expr:
    """It may let through too many, since `findings_of` decides."""
    state, amount, charged, refunded = map(pl.col, ("state", "amount", "charged", "refunded"))
    fee, (allowed, per) = charged - amount, basis.fee_share.as_integer_ratio()  # whole numbers, so nothing is rounded
    is_other_amount = (pl.col("ledger_currency") == pl.col("currency")) & ((fee < 0) | (fee * per > amount * allowed))
    made_on = pl.col("start").dt.convert_time_zone(settings.TIME_ZONE).dt.date()
    return (
        pl.when(state.is_null())
        .then((charged != refunded) & ~pl.col("day").is_in(list(basis.without_history)))
        .when(state == State.PAID, charged.is_null())
        .then(made_on.is_in(list(basis.covered)))
        .when(state == State.PAID)
        .then((refunded != 0) | (charged <= 0) | is_other_amount)
        .when(state.is_in(list(map(str, REFUNDABLE))))
        .then(charged != refunded)
        .otherwise((refunded != 0) | is_other_amount | pl.col("is_stopped"))
    )


@transaction.atomic
def _replace(old: QuerySet[LedgerSum], sums: pl.DataFrame) -> None:
    old.delete()
    copy_into(LedgerSum._meta.db_table, sums.sort("start"))
