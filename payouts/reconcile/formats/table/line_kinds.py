"""What kind of line each row is, and which way its money went. A missing or unknown status says nothing.

A table may speak from the recipient's side: "Credit" can be money into our account or a payment to a beneficiary, and
either sign can be money out.
"""

from typing import NamedTuple

import msgspec
import polars as pl

from payouts.policy.states import PAYMENTS, RETURNS, LineKind
from payouts.reconcile.formats.table import layouts
from payouts.reconcile.formats.table.layouts import (
    WORD_HEADINGS,
    DirectionMeaning,
    LineField,
    LineHint,
    StatementLayout,
    StatusMeaning,
    TypeMeaning,
)
from payouts.tables.cells import Hints
from payouts.tables.chunks import Chunk
from payouts.tables.errors import NeedsMappingError
from payouts.tables.mappings import word_in

LEAST_SHARE_THAT_TIES = 0.8  # of the steps from one row's balance to the next
KIND = pl.Enum([kind.value for kind in LineKind])

_OUT_AND_IN = {
    TypeMeaning.PAYMENT: (LineKind.PAYMENT, LineKind.CREDIT),
    TypeMeaning.CREDIT: (LineKind.PAYMENT, LineKind.CREDIT),
    TypeMeaning.RESERVED: (LineKind.RESERVED, LineKind.REFUND),
    TypeMeaning.REFUND: (LineKind.OTHER, LineKind.REFUND),
    TypeMeaning.RETURN: (LineKind.OTHER, LineKind.RETURN),
    TypeMeaning.FEE: (LineKind.FEE, LineKind.FEE),
    TypeMeaning.FEE_REFUND: (LineKind.FEE, LineKind.FEE),
    TypeMeaning.TOP_UP: (LineKind.SWEEP, LineKind.TOP_UP),
    TypeMeaning.SWEEP: (LineKind.SWEEP, LineKind.TOP_UP),
    TypeMeaning.BATCH: (LineKind.BATCH, LineKind.CREDIT),
    TypeMeaning.OTHER_IN: (LineKind.OTHER, LineKind.OTHER),
    TypeMeaning.OTHER_OUT: (LineKind.OTHER, LineKind.OTHER),
}
_USUALLY_IN = (
    TypeMeaning.FEE_REFUND,
    TypeMeaning.CREDIT,
    TypeMeaning.REFUND,
    TypeMeaning.RETURN,
    TypeMeaning.TOP_UP,
    TypeMeaning.OTHER_IN,
)
_WHEN_RETURNED = {LineKind.PAYMENT: LineKind.RESERVED, LineKind.CREDIT: LineKind.RETURN}
_MOVED_NOTHING = {
    StatusMeaning.FAILED: LineKind.FAILED,
    StatusMeaning.PENDING: LineKind.PENDING,
    StatusMeaning.NOTHING: LineKind.NO_STATUS,
    None: LineKind.NO_STATUS,
}
_MAY_BE_OF_A_PAYOUT = (*PAYMENTS, *RETURNS, LineKind.CREDIT, LineKind.BATCH)


class MixedSignsError(NeedsMappingError):
    """Rows that would be money out have both signs."""


class _LineKind(NamedTuple):
    kind: LineKind
    is_out: bool
    comes_back: bool = False  # so that the row also stands for a return


class _UnknownWordError(Exception):
    def __init__(self, field: LineField) -> None:
        self.field = field


def type_in_id(ids: pl.Series) -> pl.Series:
    """TRANSFER, of TRANSFER-123."""
    return ids.str.splitn("-", 2).struct.field("field_0").alias(ids.name)


def read_kinds(chunk: Chunk, layout: StatementLayout, is_out: pl.Series | None) -> pl.DataFrame:
    """A `_LineKind` for each row, and `is_blank` for an empty status.

    `is_out` is what the signs or columns of its amounts say, if they say anything.
    """
    said = chunk.frame.select("row", *(field for field in WORD_HEADINGS if field in chunk.frame))
    if LineField.STATUS in said:
        said = said.with_columns(status=chunk.written(LineField.STATUS))
    if LineField.TYPE in said and layout.columns[LineField.TYPE] == layout.columns.get(LineField.PARTNER_REFERENCE):
        said = said.with_columns(type_in_id(said[LineField.TYPE]))
    is_fee = pl.lit(False)
    if layout.fee_phrases and LineField.TEXT in chunk.frame:
        text = chunk.frame[LineField.TEXT]
        is_fee = pl.lit(text.str.contains_any(list(layout.fee_phrases), ascii_case_insensitive=True))
    said = said.with_columns(was_out=pl.lit(is_out, None if is_out is not None else pl.Boolean), is_fee=is_fee)
    keys = said.columns[1:]
    said = said.with_columns(first=pl.col("row").first().over(keys))
    kinds = {}
    for row in said.filter(pl.col("row") == pl.col("first")).iter_rows(named=True):
        found = {field: word_in(row[field] or "") for field in WORD_HEADINGS if field in row}
        status = _status(layout, found)
        if status is None or (status is StatusMeaning.PAID and found.get(LineField.STATUS)):
            hint = LineHint.SAYS_PAID if status else LineHint.UNKNOWN_STATUS
            chunk.note(hint, LineField.STATUS, said["row"] == row["row"])
        try:
            line = _line_kind(layout, found, status, is_out=row["was_out"], is_fee=bool(row["is_fee"]))
        except _UnknownWordError as error:
            cause = f"is not a known {error.field.value}. Say what it means in a mapping."
            if found[error.field] in (*layouts.CREDITS, *layouts.DEBITS):
                cause = "could be about our account or about the recipient's. Say what it means in a mapping."
            chunk.refuse(error.field, said["row"] == row["row"], cause, NeedsMappingError)
        kinds[row["row"]] = (line.kind.value, *line[1:], found.get(LineField.STATUS) == "")
    schema = {"kind": KIND} | dict.fromkeys(("is_out", "comes_back", "is_blank"), pl.Boolean())
    places = said["first"].replace_strict(list(kinds), list(range(len(kinds))), return_dtype=pl.UInt32)
    return pl.DataFrame(list(kinds.values()), schema, orient="row")[places]


def settle_statuses(lines: pl.DataFrame, hints: Hints, *, may_ask: bool) -> pl.DataFrame:
    """Once the whole file is read. Where other rows say "paid", an empty status cannot, whatever a mapping says."""
    if LineHint.SAYS_PAID in hints and lines["is_blank"].any():
        is_unproven = pl.col("is_blank") & pl.col("kind").is_in([each.value for each in _MAY_BE_OF_A_PAYOUT])
        kind = pl.when(is_unproven).then(pl.lit(LineKind.NO_STATUS.value, KIND)).otherwise("kind")
        return lines.with_columns(kind=kind, comes_back=pl.col("comes_back") & ~is_unproven)
    is_paid_by_blank = (lines["is_blank"] & lines["kind"].is_in(PAYMENTS)).any()
    cell = hints.get(LineHint.UNKNOWN_STATUS)
    if may_ask and cell and not (LineHint.SAYS_PAID in hints or is_paid_by_blank):
        # It may be this partner's word for paid, and then the file would seem to show nothing.
        raise NeedsMappingError(f"{cell} is not a known status, and no row says paid. Say what it means in a mapping.")
    return lines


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
    types = dict.fromkeys(layouts.CREDITS, TypeMeaning.PAYMENT.value) | dict.fromkeys(
        layouts.DEBITS, TypeMeaning.CREDIT.value
    )
    ways = dict.fromkeys(layouts.CREDITS, DirectionMeaning.OUT.value) | dict.fromkeys(
        layouts.DEBITS, DirectionMeaning.IN.value
    )
    return msgspec.structs.replace(
        layout, meanings=layout.meanings | {LineField.TYPE: types, LineField.DIRECTION: ways}
    )


def _status(layout: StatementLayout, found: dict[LineField, str]) -> StatusMeaning | None:
    """None for a word that nobody has explained."""
    if (word := found.get(LineField.STATUS)) is None:
        return StatusMeaning.PAID
    meaning = layout.meanings.get(LineField.STATUS, {}).get(word) or layouts.STATUSES.get(word)
    return StatusMeaning(meaning) if meaning else None


def _line_kind(
    layout: StatementLayout,
    found: dict[LineField, str],
    status: StatusMeaning | None,
    *,
    is_out: bool | None,
    is_fee: bool,
) -> _LineKind:
    def meaning(field: LineField, usual: str | None) -> str:
        if choice := layout.meanings.get(field, {}).get(found[field], usual):
            return choice
        raise _UnknownWordError(field)

    direction, row_type = None, TypeMeaning.PAYMENT
    if status in _MOVED_NOTHING:
        return _LineKind(_MOVED_NOTHING[status], is_out is not False)
    if LineField.DIRECTION in found:
        direction = DirectionMeaning(meaning(LineField.DIRECTION, layouts.DIRECTIONS.get(found[LineField.DIRECTION])))
        is_out = direction is not DirectionMeaning.IN
    if is_fee:
        row_type = TypeMeaning.FEE
    elif direction is DirectionMeaning.OWN:
        row_type = TypeMeaning.SWEEP
    elif LineField.TYPE in found:
        row_type = TypeMeaning(
            meaning(LineField.TYPE, layouts.usual_type(found[LineField.TYPE], is_money_in=is_out is False))
        )
    if is_out is None:
        is_out = row_type not in _USUALLY_IN and status is not StatusMeaning.RETURNED
    kind = _OUT_AND_IN[row_type][0 if is_out else 1]
    if status is StatusMeaning.RETURNED:  # a debit that is marked so is no proof of payment
        kind = _WHEN_RETURNED.get(kind, kind)
    return _LineKind(kind, is_out, comes_back=status is StatusMeaning.PAID_AND_RETURNED)
