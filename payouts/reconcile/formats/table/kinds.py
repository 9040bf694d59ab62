"""What kind of line each row is, and which way its money went. An unknown word is never taken as paid."""

from typing import NamedTuple

import polars as pl

from payouts.policy.states import LineKind
from payouts.reconcile.formats.contents import NeedsMappingError
from payouts.reconcile.formats.table import words
from payouts.reconcile.formats.table.layouts import TELLING, Field, Layout, heading_key
from payouts.reconcile.formats.table.spots import Cells
from payouts.reconcile.formats.table.words import Direction, Status, Type
from payouts.tables.cells import plain_words

KIND = pl.Enum([kind.value for kind in LineKind])

_OUT_AND_IN = {
    Type.PAYMENT: (LineKind.PAYMENT, LineKind.CREDIT),
    Type.CREDIT: (LineKind.PAYMENT, LineKind.CREDIT),
    Type.RESERVED: (LineKind.RESERVED, LineKind.REFUND),
    Type.REFUND: (LineKind.OTHER, LineKind.REFUND),
    Type.RETURN: (LineKind.OTHER, LineKind.RETURN),
    Type.FEE: (LineKind.FEE, LineKind.FEE),
    Type.TOP_UP: (LineKind.SWEEP, LineKind.TOP_UP),
    Type.SWEEP: (LineKind.SWEEP, LineKind.TOP_UP),
    Type.BATCH: (LineKind.BATCH, LineKind.CREDIT),
    Type.OTHER_IN: (LineKind.OTHER, LineKind.OTHER),
    Type.OTHER_OUT: (LineKind.OTHER, LineKind.OTHER),
}
_USUALLY_IN = (Type.CREDIT, Type.REFUND, Type.RETURN, Type.TOP_UP, Type.OTHER_IN)
_WHEN_RETURNED = {LineKind.PAYMENT: LineKind.RESERVED, LineKind.CREDIT: LineKind.RETURN}


class Reading(NamedTuple):
    kind: LineKind
    is_out: bool
    comes_back: bool = False  # so that the row also stands for a return


class _UnknownWordError(Exception):
    def __init__(self, field: Field) -> None:
        self.field = field


def type_in_id(ids: pl.Series) -> pl.Series:
    """TRANSFER, of TRANSFER-123."""
    return ids.str.splitn("-", 2).struct.field("field_0").alias(ids.name)


def read_kinds(cells: Cells, is_out: pl.Series | None) -> pl.DataFrame:
    """A `Reading` for each row. `is_out` is what the signs or columns of its amounts say, if they say anything."""
    layout, said = cells.layout, cells.frame.select("row", *(field for field in TELLING if field in cells.frame))
    if Field.TYPE in said and layout.columns[Field.TYPE] == layout.columns.get(Field.PARTNER_REFERENCE):
        said = said.with_columns(type_in_id(said[Field.TYPE]))
    is_fee = pl.lit(False)
    if layout.fee_phrases and Field.TEXT in cells.frame:
        is_fee = pl.lit(cells.frame[Field.TEXT].str.contains_any(list(layout.fee_phrases), ascii_case_insensitive=True))
    said = said.with_columns(was_out=pl.lit(is_out, None if is_out is not None else pl.Boolean), is_fee=is_fee)
    keys = said.columns[1:]
    said = said.with_columns(first=pl.col("row").first().over(keys))
    is_status_optional = Field.STATUS in said and _is_optional(said[Field.STATUS], layout)
    readings = {}
    for row in said.filter(pl.col("row") == pl.col("first")).iter_rows(named=True):
        found = {field: plain_words(row[field] or "") for field in TELLING if field in row}
        if is_status_optional and row[Field.STATUS] is None:
            del found[Field.STATUS]
        try:
            readings[row["row"]] = _reading(layout, found, is_out=row["was_out"], is_fee=bool(row["is_fee"]))
        except _UnknownWordError as error:
            cause = f"is not a known {error.field.value}. Say what it means in a mapping."
            cells.refuse(error.field, said["row"] == row["row"], cause, NeedsMappingError)
    schema = {"kind": KIND, "is_out": pl.Boolean(), "comes_back": pl.Boolean()}
    places = said["first"].replace_strict(list(readings), list(range(len(readings))), return_dtype=pl.UInt32)
    return pl.DataFrame([(each.kind.value, *each[1:]) for each in readings.values()], schema, orient="row")[places]


def _is_optional(statuses: pl.Series, layout: Layout) -> bool:
    """Whether an empty status is none. Under a heading such as "Paid", it may well mean no."""
    is_plain = layout.preset == "plain" and heading_key(layout.columns[Field.STATUS]) == "status"
    may_be_cut_off = len(statuses) > 1 and statuses.null_count() == 1 and statuses[-1] is None
    if may_be_cut_off and any(words.STATUSES.get(plain_words(each)) == Status.PAID for each in statuses[:-1].unique()):
        return False
    return is_plain and "" not in layout.meanings.get(Field.STATUS, {})


def _reading(layout: Layout, found: dict[Field, str], *, is_out: bool | None, is_fee: bool) -> Reading:
    def meaning(field: Field, usual: str | None) -> str:
        if choice := layout.meanings.get(field, {}).get(found[field], usual):
            return choice
        raise _UnknownWordError(field)

    status, direction, row_type = Status.PAID, None, Type.PAYMENT
    if Field.STATUS in found:
        status = Status(meaning(Field.STATUS, words.STATUSES.get(found[Field.STATUS])))
    if status in (Status.FAILED, Status.PENDING):
        return Reading(LineKind(status.value), is_out is not False)
    if Field.DIRECTION in found:
        direction = Direction(meaning(Field.DIRECTION, words.DIRECTIONS.get(found[Field.DIRECTION])))
        is_out = direction is not Direction.IN
    if is_fee:
        row_type = Type.FEE
    elif direction is Direction.OWN:
        row_type = Type.SWEEP
    elif Field.TYPE in found:
        row_type = Type(meaning(Field.TYPE, words.usual_type(found[Field.TYPE], is_money_in=is_out is False)))
    if is_out is None:
        is_out = row_type not in _USUALLY_IN and status is not Status.RETURNED
    kind = _OUT_AND_IN[row_type][0 if is_out else 1]
    if status is Status.RETURNED:  # a debit that is marked so is no proof of payment
        kind = _WHEN_RETURNED.get(kind, kind)
    return Reading(kind, is_out, comes_back=status is Status.PAID_AND_RETURNED)
