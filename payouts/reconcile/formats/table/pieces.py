"""Reads some rows of a table, as far as that can be done without the others."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from payouts.policy.states import UNBOOKED, LineKind
from payouts.reconcile.formats.contents import DOUBTS, MAX_TEXT_CHARACTERS, StatementError
from payouts.reconcile.formats.table import asides, doubts, texts, unmapped
from payouts.reconcile.formats.table.currencies import read_currencies
from payouts.reconcile.formats.table.grids import SURPLUS, typed
from payouts.reconcile.formats.table.headers import Table
from payouts.reconcile.formats.table.kinds import read_kinds
from payouts.reconcile.formats.table.layouts import MONEY, MOVED, Signs, StatementField, StatementLayout
from payouts.reconcile.formats.table.moments import split_moments
from payouts.reconcile.formats.table.odd_rows import set_aside
from payouts.reconcile.formats.table.spots import Cells, Clue
from payouts.tables.amounts import AMOUNT, open_mark, read_amounts
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.opening import STRAY_CELLS

REFERENCES = (StatementField.REFERENCE, StatementField.PARTNER_REFERENCE, StatementField.LINKED_REFERENCE)
NOT_AN_AMOUNT = "is not an amount, or has more than four decimals."

Money = dict[StatementField, pl.DataFrame]


class Piece(NamedTuple):
    lines: pl.DataFrame | None  # amounts are unsigned, and each has a column "<name> open" for `amounts.settled`
    clues: dict[Clue, CellRef]
    asides: list[asides.Aside]
    doubts: pl.DataFrame = pl.DataFrame(schema=DOUBTS)


def read_piece(
    raw: pl.DataFrame,
    table: Table,
    layout: StatementLayout,
    watched: Sequence[unmapped.Unmapped],
    doubted: dict[str, doubts.Doubted],
) -> Piece:
    cells = _cells(raw, table, layout)
    frame = cells.frame
    dates = frame[StatementField.DATE]
    if StatementField.TIME in frame:
        dates = frame.select(_with_time(pl.col(StatementField.DATE), pl.col(StatementField.TIME))).to_series()
    moments = split_moments(dates)
    money = {field: read_amounts(frame[field], cells.is_typed(field)) for field in MONEY if field in frame}
    has_amount = pl.select(pl.any_horizontal(money[f]["value"].is_not_null() for f in MOVED if f in money)).to_series()
    is_line, found = set_aside(raw, cells, table, moments["hour"].is_not_null(), has_amount)
    if not is_line.any():
        return Piece(None, {}, found)
    if not is_line.all():
        cells.frame, moments, has_amount = frame.filter(is_line), moments.filter(is_line), has_amount.filter(is_line)
        money = {field: each.filter(is_line) for field, each in money.items()}
    if SURPLUS in raw and (surplus := raw.filter(is_line, pl.col(SURPLUS).str.contains(r"\S"))["row"].first()):
        raise StatementError(STRAY_CELLS.format(surplus))
    is_undated = moments["hour"].is_null()
    if StatementField.STATUS in frame:  # which may excuse it
        is_undated &= cells.frame[StatementField.DATE].is_not_null() | cells.frame[StatementField.STATUS].is_null()
    cells.refuse(StatementField.DATE, is_undated, "is not a date.")
    cells.note(Clue.DATE_CELL, StatementField.DATE, cells.is_typed(StatementField.DATE))
    lines = _money(cells, money).hstack(moments.with_columns(pl.col("hour").cast(pl.Categorical)))

    raw = raw if is_line.all() else raw.filter(is_line)
    unmapped.refuse_contradictions(raw, lines["kind"], table, layout, watched)
    in_doubt = doubts.in_columns(raw, lines["kind"], table, doubted)
    is_booked = ~lines["kind"].is_in(UNBOOKED)
    cells.refuse(next(field for field in MOVED if field in money), is_booked & ~has_amount, "is not an amount.")
    cells.refuse(StatementField.DATE, is_booked & lines["hour"].is_null(), "is not a date.")
    cells.note(Clue.UNDATED, StatementField.DATE, lines["hour"].is_null())
    lines = lines.with_columns(**read_currencies(cells, money), **_texts(cells, lines["is_out"]))
    lines = lines.drop_nulls("hour") if Clue.UNDATED in cells.clues else lines
    return Piece(lines.rechunk(), cells.clues, found, in_doubt)


def _cells(raw: pl.DataFrame, table: Table, layout: StatementLayout) -> Cells:
    places = {field: table.headings.index(heading) for field, heading in layout.columns.items()}
    tidied = {place: texts.tidy(raw[str(place)]) for place in set(places.values())}
    columns = {str(field): tidied[place] for field, place in places.items()}
    if StatementField.STATUS in places and columns[StatementField.STATUS].has_nulls():
        columns[f"{StatementField.STATUS} written"] = texts.as_written(raw[str(places[StatementField.STATUS])])
    flags = {f"{f} typed": pl.col(typed(place)) if typed(place) in raw else False for f, place in places.items()}
    return Cells(raw.select("row", **columns, **flags), layout)


def _with_time(day: pl.Expr, time: pl.Expr) -> pl.Expr:
    day = day.str.strip_suffix(" 00:00:00")
    return pl.when(time.is_null() | day.str.contains(":", literal=True)).then(day).otherwise(day + " " + time)


def _money(cells: Cells, money: Money) -> pl.DataFrame:
    """With the kind of each line, which its sign may decide."""
    layout, columns = cells.layout, {}
    for field, found in money.items():
        cells.refuse(field, cells.frame[field].is_not_null() & found["value"].is_null(), NOT_AN_AMOUNT)
        cells.note(Clue.POINT, field, found["has_point"] & ~found["is_open"])
        cells.note(Clue.COMMA, field, found["has_comma"] & ~found["is_open"])
        cells.note(Clue.EITHER_MARK, field, found["is_open"])
        cells.note(Clue.POINT_OR_THOUSANDS, field, found["is_open"] & found["has_point"])
        columns[field] = (found["value"], open_mark(found))
    is_out = None
    if StatementField.AMOUNT not in money:
        none = tuple(pl.repeat(None, cells.frame.height, dtype=each, eager=True) for each in (AMOUNT, pl.Boolean))
        (out, out_open), (paid_in, in_open) = (
            columns.pop(StatementField.PAID_OUT, none),
            columns.pop(StatementField.PAID_IN, none),
        )
        is_out = (paid_in == 0).fill_null(True) & out.is_not_null()
        if StatementField.PAID_IN in money:
            cells.refuse(StatementField.PAID_IN, ~is_out & (out != 0), "is money in, but the row has money out too.")
        columns[StatementField.AMOUNT] = (out.zip_with(is_out, paid_in), out_open.zip_with(is_out, in_open))
    elif layout.signs is not Signs.WORDS:
        signed = money[StatementField.AMOUNT]["value"]
        is_out = (signed <= 0 if layout.signs is Signs.NEGATIVE_OUT else signed >= 0).fill_null(False)
    lines = read_kinds(cells, is_out).with_columns(cells.frame["row"])
    if StatementField.AMOUNT in money and layout.signs is not Signs.NEGATIVE_OUT:
        paid_out = lines["is_out"] & ~lines["kind"].is_in(UNBOOKED)
        cause = "is a credit. Say in a mapping that negative amounts are money out."
        cells.refuse(
            StatementField.AMOUNT, paid_out & money[StatementField.AMOUNT]["is_credit"], cause, NeedsMappingError
        )
        if layout.fees_come_back and layout.signs is Signs.WORDS:
            paid_out &= lines["kind"] != LineKind.FEE.value
            lines = lines.with_columns(is_negative=money[StatementField.AMOUNT]["value"] < 0)
        cells.note(Clue.NEGATIVE_OUT, StatementField.AMOUNT, paid_out & (money[StatementField.AMOUNT]["value"] < 0))
        cells.note(Clue.POSITIVE_OUT, StatementField.AMOUNT, paid_out & (money[StatementField.AMOUNT]["value"] > 0))
    for field, (value, mark) in columns.items():
        lines = lines.with_columns((value if field is StatementField.BALANCE else value.abs()).alias(field))
        lines = lines.with_columns(mark.alias(f"{field} open"))
    return lines


def _texts(cells: Cells, is_out: pl.Series) -> dict[str, pl.Series]:
    found = {str(field): texts.references(cells, field) for field in REFERENCES if field in cells.frame}
    if StatementField.TEXT in cells.frame:
        found[StatementField.TEXT] = texts.shortened(cells.frame[StatementField.TEXT], MAX_TEXT_CHARACTERS)
    sides = [
        texts.accounts(cells, field) for field in (StatementField.ACCOUNT, StatementField.PAYER) if field in cells.frame
    ]
    if sides:
        found[StatementField.ACCOUNT] = sides[0].zip_with(is_out, sides[1]) if len(sides) > 1 else sides[0]
    return found
