"""Which way the money went, where a table may speak from the recipient's side.

"Credit" can be money into our account or a payment to a beneficiary, and either sign can be money out.
"""

import msgspec
import polars as pl

from payouts.policy.states import PAYMENTS, LineKind
from payouts.reconcile.formats.table import words
from payouts.reconcile.formats.table.layouts import StatementField, StatementLayout
from payouts.reconcile.formats.table.words import DirectionMeaning, TypeMeaning
from payouts.tables.errors import NeedsMappingError

LEAST_SHARE_THAT_TIES = 0.8  # of the steps from one row's balance to the next


class MixedSignsError(NeedsMappingError):
    """Rows that would be money out have both signs."""


def is_mostly_credits(lines: pl.DataFrame) -> bool:
    credits = (lines["kind"] == LineKind.CREDIT.value).sum()
    return bool(credits and credits >= lines["kind"].is_in(PAYMENTS).sum())


def agrees_with_balance(lines: pl.DataFrame, booked: pl.Expr) -> bool | None:
    """False if the running balance moves against the signed amounts, and None if it does not tell."""
    if "balance" not in lines:
        return None
    when = "day" if lines["at"].has_nulls() else "at"
    rows = lines.filter(booked, pl.col("currency") == pl.col("currency").first())
    if len(rows) < 2:
        return None
    first, last = rows[when][0], rows[when][-1]
    steps = (1,) if first < last else (-1,) if first > last else (1, -1)  # newest last, or newest first
    balance, amount = pl.col("balance"), pl.col("amount")
    turned = pl.when(pl.col("kind") == LineKind.FEE.value).then(amount).otherwise(-amount)

    def ties(moved: pl.Expr) -> bool:
        before = balance - moved + pl.col("fee")
        most: int = max(rows.select((before == balance.shift(step)).sum()).item() for step in steps)
        return most >= LEAST_SHARE_THAT_TIES * (len(rows) - 1)

    as_read, other_way = ties(amount), ties(turned)
    return None if as_read == other_way else as_read


def from_the_recipients_side(layout: StatementLayout) -> StatementLayout:
    """A credit is a payment to the recipient, and a debit is money taken from them."""
    types = dict.fromkeys(words.CREDITS, TypeMeaning.PAYMENT.value) | dict.fromkeys(
        words.DEBITS, TypeMeaning.CREDIT.value
    )
    ways = dict.fromkeys(words.CREDITS, DirectionMeaning.OUT.value) | dict.fromkeys(
        words.DEBITS, DirectionMeaning.IN.value
    )
    return msgspec.structs.replace(
        layout, meanings=layout.meanings | {StatementField.TYPE: types, StatementField.DIRECTION: ways}
    )
