"""What kind of line each row is, and which way its money went. A missing or unknown status says nothing."""

from typing import NamedTuple

import polars as pl

from payouts.policy.states import PAYMENTS, RETURNS, LineKind
from payouts.reconcile.formats.table import words
from payouts.reconcile.formats.table.layouts import WORD_HEADINGS, StatementField, StatementLayout
from payouts.reconcile.formats.table.spots import Cells, Clue
from payouts.reconcile.formats.table.words import DirectionMeaning, StatusMeaning, TypeMeaning
from payouts.tables import mappings
from payouts.tables.errors import CellRef, NeedsMappingError

KIND = pl.Enum([kind.value for kind in LineKind])

_OUT_AND_IN = {
    TypeMeaning.PAYMENT: (LineKind.PAYMENT, LineKind.CREDIT),
    TypeMeaning.CREDIT: (LineKind.PAYMENT, LineKind.CREDIT),
    TypeMeaning.RESERVED: (LineKind.RESERVED, LineKind.REFUND),
    TypeMeaning.REFUND: (LineKind.OTHER, LineKind.REFUND),
    TypeMeaning.RETURN: (LineKind.OTHER, LineKind.RETURN),
    TypeMeaning.FEE: (LineKind.FEE, LineKind.FEE),
    TypeMeaning.TOP_UP: (LineKind.SWEEP, LineKind.TOP_UP),
    TypeMeaning.SWEEP: (LineKind.SWEEP, LineKind.TOP_UP),
    TypeMeaning.BATCH: (LineKind.BATCH, LineKind.CREDIT),
    TypeMeaning.OTHER_IN: (LineKind.OTHER, LineKind.OTHER),
    TypeMeaning.OTHER_OUT: (LineKind.OTHER, LineKind.OTHER),
}
_USUALLY_IN = (TypeMeaning.CREDIT, TypeMeaning.REFUND, TypeMeaning.RETURN, TypeMeaning.TOP_UP, TypeMeaning.OTHER_IN)
_WHEN_RETURNED = {LineKind.PAYMENT: LineKind.RESERVED, LineKind.CREDIT: LineKind.RETURN}
_MOVED_NOTHING = {
    StatusMeaning.FAILED: LineKind.FAILED,
    StatusMeaning.PENDING: LineKind.PENDING,
    StatusMeaning.NOTHING: LineKind.NO_STATUS,
    None: LineKind.NO_STATUS,
}
_MAY_BE_OF_A_PAYOUT = (*PAYMENTS, *RETURNS, LineKind.CREDIT, LineKind.BATCH)


class _LineKind(NamedTuple):
    kind: LineKind
    is_out: bool
    comes_back: bool = False  # so that the row also stands for a return


class _UnknownWordError(Exception):
    def __init__(self, field: StatementField) -> None:
        self.field = field


def type_in_id(ids: pl.Series) -> pl.Series:
    """TRANSFER, of TRANSFER-123."""
    return ids.str.splitn("-", 2).struct.field("field_0").alias(ids.name)


def read_kinds(cells: Cells, is_out: pl.Series | None) -> pl.DataFrame:
    """A `Reading` for each row, and `is_blank` for an empty status.

    `is_out` is what the signs or columns of its amounts say, if they say anything.
    """
    layout = cells.layout
    said = cells.frame.select(
        "row", **{field.value: cells.written(field) for field in WORD_HEADINGS if field in cells.frame}
    )
    if StatementField.TYPE in said and layout.columns[StatementField.TYPE] == layout.columns.get(
        StatementField.PARTNER_REFERENCE
    ):
        said = said.with_columns(type_in_id(said[StatementField.TYPE]))
    is_fee = pl.lit(False)
    if layout.fee_phrases and StatementField.TEXT in cells.frame:
        is_fee = pl.lit(
            cells.frame[StatementField.TEXT].str.contains_any(list(layout.fee_phrases), ascii_case_insensitive=True)
        )
    said = said.with_columns(was_out=pl.lit(is_out, None if is_out is not None else pl.Boolean), is_fee=is_fee)
    keys = said.columns[1:]
    said = said.with_columns(first=pl.col("row").first().over(keys))
    readings = {}
    for row in said.filter(pl.col("row") == pl.col("first")).iter_rows(named=True):
        found = {field: mappings.word_in(row[field] or "") for field in WORD_HEADINGS if field in row}
        status = _status(layout, found)
        if status is None or (status is StatusMeaning.PAID and found.get(StatementField.STATUS)):
            cells.note(
                Clue.SAYS_PAID if status else Clue.UNKNOWN_STATUS, StatementField.STATUS, said["row"] == row["row"]
            )
        try:
            reading = _reading(layout, found, status, is_out=row["was_out"], is_fee=bool(row["is_fee"]))
        except _UnknownWordError as error:
            cause = f"is not a known {error.field.value}. Say what it means in a mapping."
            if found[error.field] in (*words.CREDITS, *words.DEBITS):
                cause = "could be about our account or about the recipient's. Say what it means in a mapping."
            cells.refuse(error.field, said["row"] == row["row"], cause, NeedsMappingError)
        readings[row["row"]] = (reading.kind.value, *reading[1:], found.get(StatementField.STATUS) == "")
    schema = {"kind": KIND} | dict.fromkeys(("is_out", "comes_back", "is_blank"), pl.Boolean())
    places = said["first"].replace_strict(list(readings), list(range(len(readings))), return_dtype=pl.UInt32)
    return pl.DataFrame(list(readings.values()), schema, orient="row")[places]


def settle_statuses(lines: pl.DataFrame, clues: dict[Clue, CellRef], *, may_ask: bool) -> pl.DataFrame:
    """Once the whole file is read. Where other rows say "paid", an empty status cannot, whatever a mapping says."""
    if Clue.SAYS_PAID in clues and lines["is_blank"].any():
        is_unproven = pl.col("is_blank") & pl.col("kind").is_in([each.value for each in _MAY_BE_OF_A_PAYOUT])
        kind = pl.when(is_unproven).then(pl.lit(LineKind.NO_STATUS.value, KIND)).otherwise("kind")
        return lines.with_columns(kind=kind, comes_back=pl.col("comes_back") & ~is_unproven)
    is_paid_by_blank = (lines["is_blank"] & lines["kind"].is_in(PAYMENTS)).any()
    if may_ask and (spot := clues.get(Clue.UNKNOWN_STATUS)) and not (Clue.SAYS_PAID in clues or is_paid_by_blank):
        # It may be this partner's word for paid, and then the file would seem to show nothing.
        raise NeedsMappingError(f"{spot} is not a known status, and no row says paid. Say what it means in a mapping.")
    return lines


def _status(layout: StatementLayout, found: dict[StatementField, str]) -> StatusMeaning | None:
    """None for a word that nobody has explained."""
    if (word := found.get(StatementField.STATUS)) is None:
        return StatusMeaning.PAID
    meaning = layout.meanings.get(StatementField.STATUS, {}).get(word) or words.STATUSES.get(word)
    return StatusMeaning(meaning) if meaning else None


def _reading(
    layout: StatementLayout,
    found: dict[StatementField, str],
    status: StatusMeaning | None,
    *,
    is_out: bool | None,
    is_fee: bool,
) -> _LineKind:
    def meaning(field: StatementField, usual: str | None) -> str:
        if choice := layout.meanings.get(field, {}).get(found[field], usual):
            return choice
        raise _UnknownWordError(field)

    direction, row_type = None, TypeMeaning.PAYMENT
    if status in _MOVED_NOTHING:
        return _LineKind(_MOVED_NOTHING[status], is_out is not False)
    if StatementField.DIRECTION in found:
        direction = DirectionMeaning(
            meaning(StatementField.DIRECTION, words.DIRECTIONS.get(found[StatementField.DIRECTION]))
        )
        is_out = direction is not DirectionMeaning.IN
    if is_fee:
        row_type = TypeMeaning.FEE
    elif direction is DirectionMeaning.OWN:
        row_type = TypeMeaning.SWEEP
    elif StatementField.TYPE in found:
        row_type = TypeMeaning(
            meaning(StatementField.TYPE, words.usual_type(found[StatementField.TYPE], is_money_in=is_out is False))
        )
    if is_out is None:
        is_out = row_type not in _USUALLY_IN and status is not StatusMeaning.RETURNED
    kind = _OUT_AND_IN[row_type][0 if is_out else 1]
    if status is StatusMeaning.RETURNED:  # a debit that is marked so is no proof of payment
        kind = _WHEN_RETURNED.get(kind, kind)
    return _LineKind(kind, is_out, comes_back=status is StatusMeaning.PAID_AND_RETURNED)
