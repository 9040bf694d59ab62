"""Tells the lines of a table from the titles, totals and notes among them."""

import re

import polars as pl

from payouts.reconcile.formats.table import asides
from payouts.reconcile.formats.table.asides import Aside
from payouts.reconcile.formats.table.headers import Table
from payouts.reconcile.formats.table.layouts import MONEY, MOVED, StatementField
from payouts.reconcile.formats.table.spots import Cells
from payouts.tables.cells import text_of

_LABELS = (
    (StatementField.REFERENCE, f"(?:{asides.BALANCE})|(?:{asides.TOTAL})"),
    (StatementField.TEXT, asides.BALANCE),  # Total may be a company
    (StatementField.TYPE, asides.BALANCE),
)
_ANY_LABEL = f"(?:{asides.BALANCE})|(?:{asides.TOTAL})|:$"


def set_aside(
    raw: pl.DataFrame, cells: Cells, table: Table, has_date: pl.Series, has_amount: pl.Series
) -> tuple[pl.Series, list[Aside]]:
    """Which rows are lines. One that is merely incomplete is a line, so that it is refused and not lost."""
    frame, fields = cells.frame, list(cells.layout.columns)
    is_labelled = has_date & False
    for field, label in _LABELS:
        if field in frame:
            is_labelled |= frame[field].str.contains(label).fill_null(False)
    is_line = has_date & has_amount & ~is_labelled
    if is_line.all():
        return is_line, []

    places = [name for name in raw.columns if name.isdigit()]
    filled = frame.select(pl.sum_horizontal(pl.col(fields).is_not_null())).to_series()
    odd = raw.select(*places, has_date=has_date, has_amount=has_amount, is_labelled=is_labelled, filled=filled)
    odd = odd.with_row_index().filter(~is_line & (filled > 0))
    # A file may have many failed rows with no amount, and these need no closer look.
    has_label = pl.any_horizontal(pl.col(places).str.strip_chars().str.contains(_ANY_LABEL)).fill_null(False)
    is_full = (pl.col("filled") > asides.MAX_CELLS_IN_A_NOTE) & (pl.col("has_date") | pl.col("has_amount")) & ~has_label
    kept, found = odd.filter(is_full)["index"].to_list(), []
    alike = odd.filter(~is_full).drop("filled").group_by(pl.exclude("index"), maintain_order=True).agg("index")
    known = [*table.titles, table.grid.top[table.header_row - 1]]
    for *values, dated, has_money, labelled, indexes in alike.iter_rows():
        row, mapped = [text_of(value or "") for value in values], frame.row(indexes[0], named=True)
        moved = next((mapped[field] for field in MOVED if mapped.get(field)), "")
        is_bare = has_money and not any(
            mapped[field] for field in fields if field not in (*MONEY, StatementField.CURRENCY)
        )
        if (labelled or not dated) and any(re.search(asides.TOTAL, cell) for cell in row):
            found += [Aside(frame["row"][index], row, moved) for index in indexes]
        elif asides.is_aside(row, known, has_date=dated, has_amount=has_money):
            found.append(Aside(mapped["row"], row))
        elif is_bare and len(indexes) == 1:
            found.append(Aside(mapped["row"], row, moved, is_labelled=False))
        else:
            kept += indexes
            if mapped[StatementField.DATE] and not dated:  # the file will be refused for it
                break
    return is_line.scatter(sorted(kept), True) if kept else is_line, found
