"""Finds the row of headings in a file, and the layout that fits it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from payouts.reconcile.formats.contents import StatementError
from payouts.reconcile.formats.table.grids import MAX_COLUMNS, Grid
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.moments import are_dates
from payouts.reconcile.formats.table.presets import PRESETS
from payouts.reconcile.formats.table.stamps import read_stamp
from payouts.tables.errors import printable
from payouts.tables.mappings import heading_key
from payouts.tables.opening import MAX_TITLE_ROWS

MAX_HEADING_CHARACTERS = 100
PAYOUT_FILE = {"reference", "amount", "currency", "name", "country", "method", "account"}

_FIGURES = re.compile(r"\W*\d[\d\W]*")


class Table(NamedTuple):
    grid: Grid
    header_row: int
    headings: list[str]  # no two are alike, and none is empty

    @property
    def titles(self) -> list[list[str]]:
        return self.grid.top[: self.header_row - 1]

    @property
    def first_rows(self) -> list[list[str]]:
        return self.grid.top[self.header_row :]

    def pieces(self) -> Iterator[pl.DataFrame]:
        if len(self.headings) > MAX_COLUMNS:
            raise StatementError(f"The table has more than {MAX_COLUMNS} columns.")
        return self.grid.pieces(self.header_row, len(self.headings))


def find_table(grids: Sequence[Grid], saved: Sequence[StatementLayout]) -> tuple[Table, StatementLayout | None]:
    """With the first saved layout or preset that fits it. If none does, it is the likeliest table in the file."""
    tables = [
        Table(grid, number, _headings(cells))
        for grid in grids
        for number, cells in enumerate(grid.top[:MAX_TITLE_ROWS], 1)
        if _could_be_headings(cells)
    ]
    for layouts in _fits(tables, saved):
        if fits := [(table, layout) for table, layout in zip(tables, layouts, strict=True) if layout]:
            if len(sheets := dict.fromkeys(table.grid.name for table, _ in fits)) > 1:
                raise StatementError(f"Several sheets hold a statement: {', '.join(sheets)}. Save a file for each.")
            return fits[0]
    if dated := [table for table in tables if _has_dates(table)]:
        return max(dated, key=lambda table: sum(map(bool, table.grid.top[table.header_row - 1]))), None
    if any(set(map(heading_key, table.headings)) >= PAYOUT_FILE for table in tables):
        raise StatementError("This is a payout file, and not a statement: it has recipients, but no dates.")
    raise StatementError(
        "This is not a statement in camt, MT940 or BAI2. As a table, it would need a row of headings within its first "
        f"{MAX_TITLE_ROWS} rows, and a date and an amount in each row below."
    )


def _fits(tables: list[Table], saved: Sequence[StatementLayout]) -> Iterator[list[StatementLayout | None]]:
    for layout in saved:
        yield [layout.fitted(table.headings) for table in tables]
    for preset in PRESETS:
        yield [preset.fitted(table.headings, table.first_rows) for table in tables]


def _could_be_headings(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) > 1 and not any(_FIGURES.fullmatch(cell) or read_stamp(cell) for cell in filled)


def _has_dates(table: Table) -> bool:
    cells = [cell for row in table.first_rows if sum(map(bool, row)) > 1 for cell in row[: len(table.headings)]]
    return bool(are_dates(pl.Series(cells, dtype=pl.String)).any())


def _headings(cells: list[str]) -> list[str]:
    headings, taken, seen = [], set(), Counter[str]()
    for place, cell in enumerate(cells, 1):
        heading = base = (
            " ".join(printable(cell[:MAX_HEADING_CHARACTERS]).split()) if heading_key(cell) else f"Column {place}"
        )
        while heading_key(heading) in taken:
            seen[base] += 1
            heading = f"{base} ({seen[base] + 1})"
        taken.add(heading_key(heading))
        headings.append(heading)
    return headings
