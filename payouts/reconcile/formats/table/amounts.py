"""Settles a statement's decimal mark, once the whole file is read."""

from decimal import Decimal

import polars as pl

from payouts.reconcile.formats.contents import StatementError
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.spots import Clue
from payouts.tables.amounts import AMOUNT, open_mark, read_amounts
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.mappings import DecimalMark


def settle_mark(clues: dict[Clue, CellRef], layout: StatementLayout) -> DecimalMark | None:
    """None if no amount depends on it."""
    shown = {
        mark: clues[clue]
        for mark, clue in ((DecimalMark.POINT, Clue.POINT), (DecimalMark.COMMA, Clue.COMMA))
        if clue in clues
    }
    if layout.is_saved and layout.decimal_mark:
        for other in shown.keys() - {layout.decimal_mark}:
            name = layout.decimal_mark.name.lower()
            raise NeedsMappingError(f"{shown[other]} is not written with a decimal {name}, as the mapping has it.")
        return layout.decimal_mark
    either = clues.get(Clue.EITHER_MARK)
    if len(shown) > 1:
        if either:
            rows = " and ".join(f"“{spot.text}” in row {spot.row}" for spot in shown.values())
            raise StatementError(f"{either} could have decimals or thousands, and the file has both {rows}.")
        return None
    # An export's habit explains 1,234. But 1.234 is likelier a thousand that a spreadsheet has written its own way.
    mark = next(iter(shown), None if Clue.POINT_OR_THOUSANDS in clues else layout.decimal_mark)
    if either and not mark:
        raise NeedsMappingError(f"{either} could have decimals or thousands. Choose the decimal mark in a mapping.")
    return mark


def settled(value: pl.Expr, is_comma: pl.Expr, mark: DecimalMark | None) -> pl.Expr:
    return pl.when(is_comma != (mark is DecimalMark.COMMA)).then((value * 1000).cast(AMOUNT)).otherwise(value)


def one_amount(text: str, mark: DecimalMark | None) -> Decimal | None:
    """None if it is no amount, or could be two."""
    found = read_amounts(pl.Series([text]), pl.Series([False]))
    if found["is_open"][0] and not mark:
        return None
    amount: Decimal | None = found.select(settled(pl.col("value"), pl.lit(open_mark(found)), mark)).item()
    return amount
