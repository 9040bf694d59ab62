"""Tells the lines that another statement has had already from those that only look alike.

Lines are paired one to one, so a file that has a payment twice where another had it once adds one.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import polars as pl
from django.db.models import Q, Sum

from payouts.models import LineSum, Statement, StatementSection
from payouts.policy.states import PAYMENTS, UNBOOKED, LineKind, LineStatus
from payouts.reconcile.matching.frames import LINE, STORED, stored_lines
from payouts.tables.amounts import AMOUNT

LINES_AT_ONCE = 150_000  # on both sides together

_OF_THE_SAME_DAYS = """s.id NOT IN (%(id)s, %(replaced)s) AND s.last_day >= %(first)s AND s.first_day <= %(last)s
    AND l.day BETWEEN %(first)s AND %(last)s AND l.status <> 'itemised'"""
_PAIR = [f"{name}_stored" for name in LINE]
_ALWAYS = pl.lit(True)
_IS_FOUND = pl.col("payout_id").is_not_null()
_REFERENCE = pl.col("reference").str.to_lowercase().str.replace_all("-", "", literal=True)
_DESCRIBED = {
    "movement": pl.when(pl.col("kind").is_in(UNBOOKED)).then("kind").otherwise(pl.lit("booked")),
    "net": (pl.col("amount") - pl.col("fee")).cast(AMOUNT),
    "reference": _REFERENCE,
    "subject": pl.coalesce(pl.concat_str("payout_id", "transfer_number"), _REFERENCE),
}

_Balances = tuple[Decimal | None, Decimal | None]  # the opening balance and the closing one


class Repeats(NamedTuple):
    # The `number` of each of the file's lines that is not to be stored, with its pair's `status` and `_PAIR`.
    known: pl.DataFrame
    itemised: pl.DataFrame  # stored lines that the file's describe better, by `LINE`


def find_repeats(statement: Statement, lines: pl.DataFrame, sections: Sequence[StatementSection]) -> Repeats:
    """Some days at a time, to bound the memory."""
    sums = LineSum.objects.filter(statement__partner=statement.partner_id, statement__counts=True)
    had = dict(
        sums.exclude(statement=statement)
        .filter(day__in=lines["day"].unique())
        .values_list("day")
        .annotate(Sum("count"))
    )
    size = pl.col("len") + pl.col("day").replace_strict(had, default=0, return_dtype=pl.UInt32)
    days = lines.group_by("day").len().filter(pl.col("day").is_in(list(had))).sort("day")
    day_ranges = days.group_by(size.cum_sum() // LINES_AT_ONCE).agg(pl.min("day"), last=pl.max("day"))
    nothing = pl.DataFrame(schema=STORED)
    found = [Repeats(nothing.select("number", "status", pl.col(LINE).name.suffix("_stored")), nothing.select(LINE))]
    for _, first, last in day_ranges.rows():
        given = {"id": statement.pk, "replaced": statement.replaces_id or 0, "first": first, "last": last}
        if (stored := stored_lines(statement.partner_id, _OF_THE_SAME_DAYS, given)).is_empty():
            continue
        new = lines.filter(pl.col("day").is_between(first, last)).with_columns(**_DESCRIBED)
        stored = _without_adjoining(statement, sections, stored).with_columns(**_DESCRIBED)
        is_alike = pl.col("layout") == statement.layout
        alike = _Pairing(new, stored.filter(is_alike)).within_a_format()
        others = _Pairing(alike.new, stored.filter(~is_alike))
        found += alike.found + others.across_formats().found
    return Repeats(*map(pl.concat, zip(*found, strict=True)))


class _Pairing:
    """Each way of pairing works on the lines that the surer ways before it have left."""

    def __init__(self, new: pl.DataFrame, stored: pl.DataFrame) -> None:
        lists_fees = (pl.col("kind") == LineKind.FEE).any().over("statement_id")
        self.new, self.stored = new, stored.with_columns(lists_fees=lists_fees)
        self.found: list[Repeats] = []

    @property
    def is_exhausted(self) -> bool:
        return self.new.is_empty() or self.stored.is_empty()

    def within_a_format(self) -> "_Pairing":
        exact = ["amount", "our_account", "reference", "partner_reference"]
        has_subject = pl.col("subject").is_not_null()
        self._pair([*exact, "at", "account", "text"])
        self._pair(exact, pl.col("partner_reference").is_not_null())
        self._pair(["amount", "our_account", "subject", "partner_reference"], has_subject, unless=_are_times_apart())
        are_told_apart = _are_both("partner_reference") | _are_times_apart()
        self._pair(["amount", "our_account", "subject"], has_subject, unless=are_told_apart)
        # An erased line has lost the words that it was known by, and its payout the account that found it.
        is_erased = _IS_FOUND & pl.col("account").is_null() & pl.col("text").is_null()
        self._pair([*exact, "at"], ~_IS_FOUND, stored=is_erased)
        return self

    def across_formats(self) -> "_Pairing":
        if self.is_exhausted:
            return self
        charges = self.stored.filter(pl.col("fee") != 0).with_columns(net=-pl.col("fee"))
        self._pair(["amount", "subject"], pl.col("subject").is_not_null())
        self._pair(["net", "payout_id"], _IS_FOUND)
        self._pair(
            ["amount", "partner_reference"], pl.col("partner_reference").is_not_null(), unless=_are_both("payout_id")
        )
        are_told_apart = _are_times_apart() | _are_references_apart()
        self._pair(["net"], _IS_FOUND, stored=~_IS_FOUND, unless=are_told_apart)
        self._pair(["net"], ~_IS_FOUND, stored=_ALWAYS, unless=are_told_apart)

        # One format may give as one line what another gives as several: a batch, or a payment with its fee.
        is_lump, is_fee = ~_IS_FOUND & pl.col("entry_amount").is_null(), pl.col("kind") == LineKind.FEE
        known = [
            _pairs(self.new.filter(is_lump, ~is_fee), _entries(self.stored), ["net"]),
            _pairs(self.new.filter(is_fee), charges, ["net"]),
        ]
        self._note(
            pl.concat(known).with_columns(status_stored=pl.lit(LineStatus.ITEMISED.value)),
            _pairs(_entries(self.new), self.stored.filter(is_lump), ["net"]),
        )
        return self

    def _pair(
        self, keys: list[str], new: pl.Expr = _ALWAYS, stored: pl.Expr | None = None, unless: pl.Expr = ~_ALWAYS
    ) -> None:
        """Among the lines for which `new` holds or, on the other side, `stored` if that is given."""
        if self.is_exhausted:
            return
        candidates = self.new.filter(new), self.stored.filter(new if stored is None else stored)
        if (pairs := _pairs(*candidates, keys).filter(~unless)).is_empty():
            return
        self.new = self.new.join(pairs, on="number", how="anti", maintain_order="left")
        self.stored = self.stored.join(pairs, left_on=LINE, right_on=_PAIR, how="anti", maintain_order="left")
        self._note(pairs.filter(~_tells_more()), pairs.filter(_tells_more()))

    def _note(self, known: pl.DataFrame, itemised: pl.DataFrame) -> None:
        stored = itemised.select(pl.col(f"{name}_stored").alias(name) for name in LINE)
        self.found.append(Repeats(known.select("number", pl.col("status_stored").alias("status"), *_PAIR), stored))


def _pairs(new: pl.DataFrame, stored: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The nth line with these keys on one side, beside the nth on the other."""
    keys = ["day", "currency", "movement", *keys]
    nth = pl.int_range(pl.len()).over(keys).alias("nth")
    new, stored = new.with_columns(nth), stored.with_columns(nth).select(pl.all().name.suffix("_stored"))
    on = [*keys, "nth"]
    return new.join(stored, left_on=on, right_on=[f"{name}_stored" for name in on], nulls_equal=True, coalesce=False)


def _entries(lines: pl.DataFrame) -> pl.DataFrame:
    parts = lines.filter(pl.col("entry_amount").is_not_null())
    return parts.unique(["statement_id", "row"], keep="first", maintain_order=True).with_columns(net="entry_amount")


def _tells_more() -> pl.Expr:
    """Then the new line takes the stored one's place."""
    names_a_transfer = _IS_FOUND & pl.col("payout_id_stored").is_null()
    proves = (pl.col("kind") == LineKind.PAYMENT) & (pl.col("kind_stored") == LineKind.RESERVED)
    adds_a_fee = (pl.col("net") < pl.col("net_stored")) & (pl.col("fee_stored") == 0) & ~pl.col("lists_fees_stored")
    adds_an_account = pl.col("is_other_account") & pl.col("account_stored").is_null()
    keeps_its_transfer = _IS_FOUND | pl.col("payout_id_stored").is_null()
    return (names_a_transfer | proves | adds_a_fee | adds_an_account) & keeps_its_transfer


def _are_both(column: str) -> pl.Expr:
    return pl.col(column).is_not_null() & pl.col(f"{column}_stored").is_not_null()


def _are_references_apart() -> pl.Expr:
    """Of two payments. A format may cut a reference short."""
    new, stored = pl.col("reference"), pl.col("reference_stored")
    are_apart = ~(new.str.starts_with(stored) | stored.str.starts_with(new))
    return (are_apart & pl.col("kind").is_in(PAYMENTS)).fill_null(False)


def _are_times_apart() -> pl.Expr:
    """A spreadsheet may have dropped the seconds."""
    new, stored = pl.col("at"), pl.col("at_stored")
    is_rounded = (new.dt.second() == 0) | (stored.dt.second() == 0)
    least = pl.when(is_rounded).then(timedelta(minutes=1)).otherwise(timedelta(seconds=1))
    return ((new - stored).abs() >= least).fill_null(False)


def _without_adjoining(
    statement: Statement, sections: Sequence[StatementSection], stored: pl.DataFrame
) -> pl.DataFrame:
    """A statement that opens with the balance that another closed with repeats nothing of the day that they share."""
    meets = Q(statement__last_day=statement.first_day) | Q(statement__first_day=statement.last_day)
    others = StatementSection.objects.filter(meets, statement__partner=statement.partner_id, statement__counts=True)
    theirs = _ends(others.exclude(statement=statement).order_by("pk"))
    for (account, currency), ours in _ends(sections).items():
        for other in _chained(ours[statement.pk], theirs.get((account, currency), {})):
            is_its = (pl.col("statement_id") == other) & (pl.col("currency") == currency)
            is_its &= pl.col("our_account").fill_null("") == account
            # Unless the shared lines come to nothing, when the balances would meet either way.
            if stored.filter(is_its).select((pl.col("amount") - pl.col("fee")).sum()).item():
                stored = stored.filter(~is_its)
    return stored


def _chained(ours: _Balances, others: dict[int, _Balances]) -> set[int]:
    """The statements that lead up to ours or follow on from it, balance to balance."""
    # One that begins or ends where ours does has some of the same lines.
    others = {
        id_: ends for id_, ends in others.items() if None not in ends and ends[0] != ours[0] and ends[1] != ours[1]
    }
    chained: set[int] = set()
    for near, far in ((0, 1), (1, 0)):
        balances = {ours[far]}
        while links := {id_ for id_, ends in others.items() if ends[near] in balances} - chained:
            chained |= links
            balances = {others[id_][far] for id_ in links}
    return chained


def _ends(sections: Iterable[StatementSection]) -> dict[tuple[str, str], dict[int, _Balances]]:
    """By account and currency, and then by statement."""
    ends: dict[tuple[str, str], dict[int, _Balances]] = {}
    for each in sections:
        known = ends.setdefault((each.account, each.currency), {})
        known[each.statement_id] = (known.get(each.statement_id, (each.opening,))[0], each.closing)
    return ends
