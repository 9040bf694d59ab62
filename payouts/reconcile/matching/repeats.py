"""Tells the lines that another statement has had already from those that only look alike.

Lines are paired one to one, so a file that has a payment twice where another had it once adds one.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import polars as pl
from django.db.models import Q

from payouts.models import Section, Statement
from payouts.policy.states import UNBOOKED, LineKind, LineStatus
from payouts.reconcile.formats.contents import AMOUNT
from payouts.reconcile.matching.stored import LINE, STORED, stored_lines

LINES_AT_ONCE = 100_000

_MOVEMENT = ["day", "currency", "is_booked"]
_ENTRY = ["statement_id", "row"]
_OF_THE_SAME_DAYS = """
    s.id <> %(id)s AND s.last_day >= %(first)s AND s.first_day <= %(last)s AND l.day BETWEEN %(first)s AND %(last)s"""


class Repeats(NamedTuple):
    known: pl.DataFrame  # the `number` of each of the file's lines that is not to be stored, and the stored `status`
    itemised: pl.DataFrame  # stored lines that the file's describe better, by `LINE`


def find_repeats(statement: Statement, lines: pl.DataFrame, sections: Sequence[Section]) -> Repeats:
    """Some days at a time, to bound the memory."""
    days = (
        lines.group_by("day").len().sort("day").group_by(pl.col("len").cum_sum() // LINES_AT_ONCE, maintain_order=True)
    )
    nothing = pl.DataFrame(schema=STORED)
    found = [Repeats(nothing.select("number", "status"), nothing.select(LINE))]
    for _, first, last in days.agg(pl.min("day"), last=pl.max("day")).rows():
        given = {"id": statement.pk, "first": first, "last": last}
        if not (stored := stored_lines(statement.partner_id, _OF_THE_SAME_DAYS, given)).is_empty():
            new = lines.filter(pl.col("day").is_between(first, last)).with_columns(layout=pl.lit(statement.layout))
            found.append(_pair_off(_Pairing(new, _without_adjoining(statement, stored, sections))))
    return Repeats(*map(pl.concat, zip(*found, strict=True)))


def _pair_off(pairing: "_Pairing") -> Repeats:
    """The surest signs first."""
    other_layout = pl.col("layout") != pl.col("layout_stored")
    exact = ["amount", "our_account", "layout", "reference", "partner_reference"]
    pairing.repeat([*exact, "at", "account", "text"])
    pairing.repeat(exact, pl.col("partner_reference").is_not_null())
    pairing.repeat(["amount", "subject", "partner_reference"], _are_both("subject") & ~_are_times_apart())
    is_told_apart = _are_both("partner_reference") | _are_times_apart()
    pairing.repeat(["amount", "subject"], _are_both("subject") & (other_layout | ~is_told_apart))
    pairing.repeat(["net", "payout_id"], other_layout & _are_both("payout_id"))
    pairing.repeat(
        ["amount", "partner_reference"], other_layout & _are_both("partner_reference") & ~_are_both("payout_id")
    )
    pairing.repeat(["net"], other_layout & ~_are_both("payout_id") & ~_are_times_apart())
    pairing.itemise(other_layout)
    return Repeats(pl.concat(pairing.known), pl.concat(pairing.itemised))


class _Pairing:
    def __init__(self, new: pl.DataFrame, stored: pl.DataFrame) -> None:
        described = {
            "is_booked": pl.when(pl.col("kind").is_in(UNBOOKED)).then("kind").otherwise(pl.lit("")),
            "net": (pl.col("amount") - pl.col("fee")).cast(AMOUNT),
            "reference": pl.col("reference").str.to_lowercase(),
            "subject": pl.coalesce(
                pl.concat_str("payout_id", "transfer_number"), pl.col("reference").str.to_lowercase()
            ),
        }
        self.new = new.with_columns(**described)
        self.stored = stored.with_columns(**described).with_row_index("place")
        self.known, self.itemised = [stored.clear().select("number", "status")], [stored.clear().select(LINE)]

    def repeat(self, keys: list[str], condition: pl.Expr | None = None) -> None:
        pairs = _pairs(self.new, self.stored, keys)
        pairs = pairs if condition is None else pairs.filter(condition)
        self.new = self.new.join(pairs, on="number", how="anti", maintain_order="left")
        self.stored = self.stored.join(
            pairs, left_on="place", right_on="place_stored", how="anti", maintain_order="left"
        )
        is_better = pl.col("payout_id").is_not_null() & pl.col("payout_id_stored").is_null()
        is_better &= (pl.col("layout") != pl.col("layout_stored")) & _is_lump("kind_stored", "status_stored")
        self.known.append(pairs.filter(~is_better).select("number", status="status_stored"))
        self.itemised.append(pairs.filter(is_better).select(statement_id="statement_id_stored", number="number_stored"))

    def itemise(self, condition: pl.Expr) -> None:
        """One format may give a batch as one debit, and another as the payments in it."""
        is_lump = _is_lump("kind", "status")
        pairs = _pairs(_entries(self.new), self.stored.filter(is_lump), ["net"]).filter(condition)
        self.itemised.append(pairs.select(statement_id="statement_id_stored", number="number_stored"))
        lumps = self.new.filter(pl.col("payout_id").is_null() & pl.col("entry_amount").is_null())
        pairs = _pairs(lumps, _entries(self.stored), ["net"]).filter(condition)
        self.known.append(pairs.select("number", status=pl.lit(LineStatus.ITEMISED.value)))


def _pairs(new: pl.DataFrame, stored: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The nth line with these keys on one side, beside the nth on the other."""
    keys = [*_MOVEMENT, *keys]
    nth = pl.int_range(pl.len()).over(keys).alias("nth")
    new, stored = new.with_columns(nth), stored.with_columns(nth).select(pl.all().name.suffix("_stored"))
    on = [*keys, "nth"]
    return new.join(stored, left_on=on, right_on=[f"{name}_stored" for name in on], nulls_equal=True, coalesce=False)


def _entries(lines: pl.DataFrame) -> pl.DataFrame:
    parts = lines.filter(pl.col("entry_amount").is_not_null())
    return parts.unique(_ENTRY, keep="first", maintain_order=True).with_columns(net="entry_amount")


def _is_lump(kind: str, status: str) -> pl.Expr:
    return (pl.col(kind) == LineKind.BATCH) | pl.col(status).is_in([LineStatus.UNKNOWN, LineStatus.ITEMISED])


def _are_both(column: str) -> pl.Expr:
    return pl.col(column).is_not_null() & pl.col(f"{column}_stored").is_not_null()


def _are_times_apart() -> pl.Expr:
    """A spreadsheet may have dropped the seconds."""
    new, stored = pl.col("at"), pl.col("at_stored")
    is_rounded = (new.dt.second() == 0) | (stored.dt.second() == 0)
    return (
        (new - stored).abs() >= pl.when(is_rounded).then(timedelta(minutes=1)).otherwise(timedelta(seconds=1))
    ).fill_null(False)


def _without_adjoining(statement: Statement, stored: pl.DataFrame, sections: Sequence[Section]) -> pl.DataFrame:
    """A statement that opens with the balance that another closed with repeats nothing of the day that they share."""
    meets = Q(statement__last_day=statement.first_day) | Q(statement__first_day=statement.last_day)
    ours, others = (
        _ends(sections),
        Section.objects.filter(meets, statement__in=stored["statement_id"].unique().to_list()),
    )
    for (other, account, currency), (opening, closing) in _ends(others.order_by("pk")).items():
        here = next((ends for key, ends in ours.items() if key[1:] == (account, currency)), None)
        if here and None not in (opening, closing) and (closing == here[0]) != (opening == here[1]):
            is_its = (pl.col("statement_id") == other) & (pl.col("currency") == currency)
            is_its &= pl.col("our_account").fill_null("") == account
            # Unless the shared lines come to nothing, when the balances would meet either way.
            if stored.filter(is_its).select((pl.col("amount") - pl.col("fee")).sum()).item():
                stored = stored.filter(~is_its)
    return stored


def _ends(sections: Iterable[Section]) -> dict[tuple[int, str, str], tuple[Decimal | None, Decimal | None]]:
    ends: dict[tuple[int, str, str], tuple[Decimal | None, Decimal | None]] = {}
    for each in sections:
        key = (each.statement_id, each.account, each.currency)
        ends[key] = (ends[key][0] if key in ends else each.opening, each.closing)
    return ends
