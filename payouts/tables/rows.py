"""A table of modest size, row by row and with each cell as the spreadsheet holds it.

This is for a caller that judges each row by itself, so that one bad row does not stop the others.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from payouts.base.file_limits import MAX_UPLOAD_BYTES, too_large
from payouts.tables import headers
from payouts.tables.cells import Cell, text_of
from payouts.tables.errors import NeedsMappingError, TableError, printable
from payouts.tables.grids import STRAY_CELLS, grids_of
from payouts.tables.headers import MAX_HEADINGS_NAMED, Places, Table, missing_fields, places_in
from payouts.tables.mappings import Column, TableMapping
from payouts.tables.opening import Hidden, has_sheets, hidden_in, hidden_sheets

MAX_PASSED_OVER = 100_000  # rows that are not blank and are no entry, such as repeats of the header

_DIGIT, _WORD = re.compile("[0-9]"), re.compile(r"[^\W\d]{4}")


class Header(NamedTuple):
    headings: list[str]  # as they are written
    places: Places
    titles: list[list[str]]
    hidden: Hidden = Hidden()
    remarks: Sequence[str] = ()  # on what else the file holds

    def refuse_hidden(self, places: Iterable[int]) -> None:
        """Nobody has seen what is in a hidden column, and to leave it out could change what the rows mean."""
        if hidden := sorted(self.hidden.columns.intersection(places)):
            raise TableError(
                f"The column “{printable(self.headings[hidden[0]][:40])}” is hidden. "
                "Unhide it if it is to be read, or else delete it."
            )


class TableRow(NamedTuple):
    number: int  # as a spreadsheet shows it
    header: Header
    values: Sequence[Cell]

    @property
    def is_hidden(self) -> bool:
        return self.number in self.header.hidden.rows

    def cells(self, field: str) -> list[Cell]:
        """Those that are not empty."""
        return [self.values[place] for place in self.header.places[field] if text_of(self.values[place])]

    def headings(self, field: str) -> list[str]:
        return [self.header.headings[place] for place in self.header.places[field]]


def read_rows(
    data: bytes,
    columns: Sequence[Column],
    mapping: TableMapping[str] | None = None,
    *,
    max_rows: int,
    first_rows: int | None = None,
) -> list[TableRow]:
    """Title rows, empty rows and repeats of the header are passed over. `first_rows` is for a preview."""
    if len(data) > MAX_UPLOAD_BYTES:
        raise TableError(too_large(MAX_UPLOAD_BYTES))
    if mapping and (mapping.in_minor_units or mapping.currency):
        raise TableError("The mapping of such a file can give neither a currency nor minor units.")
    rows = list(islice(_RowReader(data, columns, mapping).rows(), first_rows or max_rows + 1))
    if len(rows) > max_rows:
        raise TableError(f"The file has more than {max_rows:,} rows. Split it.")
    if not rows:
        raise TableError("There are no rows under the headings.")
    return rows


class _RowReader:
    def __init__(self, data: bytes, columns: Sequence[Column], mapping: TableMapping[str] | None) -> None:
        self.data, self.columns, self.mapping, self.grids = data, columns, mapping, grids_of(data)
        self.tables = headers.possible_tables(self.grids)

    def rows(self) -> Iterator[TableRow]:
        table, places = self._find_table()
        table.refuse_if_too_wide()
        header, is_spreadsheet = Header(table.header, places, table.titles), has_sheets(self.data)
        if is_spreadsheet:
            remarks = self._remarks_on_other_sheets(table)
            header = header._replace(hidden=hidden_in(self.data, table.grid.name), remarks=remarks)
        width, wanted = len(header.headings), [place for found in places.values() for place in found]
        headings = {header.headings[place] for place in wanted} - {""}
        passed_over = 0
        for number, cells in enumerate(table.grid.rows_below(table.header_row), table.header_row + 1):
            if _is_blank(cells):
                continue
            if not is_spreadsheet and not _is_blank(cells[width:]) and any(map(text_of, cells[width:])):
                raise TableError(STRAY_CELLS.format(number))
            values = [*cells[:width], *[""] * (width - len(cells))]
            if not headings.isdisjoint(values) and (again := self._places_if_header(list(map(text_of, values)))):
                if again != places:
                    raise TableError(f"Row {number} begins a second table, with other columns. Save a file for each.")
            elif any(text_of(values[place]) not in ("", header.headings[place]) for place in wanted):
                yield TableRow(number, header, values)
                continue
            if (passed_over := passed_over + 1) > MAX_PASSED_OVER:
                raise TableError(f"More than {MAX_PASSED_OVER:,} rows hold nothing to read. Delete them.")

    def _find_table(self) -> tuple[Table, Places]:
        fits = headers.first_fits(self.tables, [lambda table: self._places_if_header(table.header)])
        if not fits:
            table = headers.likeliest_table(self.tables, self.columns, self.mapping)
            table.refuse_if_too_wide()
            seen = ", ".join(f"“{each[:40]}”" for each in table.header[:MAX_HEADINGS_NAMED] if each)
            missing = self._missing(places_in(table.header, self.columns, self.mapping))
            raise NeedsMappingError(f"No column is headed {missing}. Row {table.header_row} has {seen}.")
        if len(fits) > 1:
            fits = [each for each in fits if self._has_entries(*each)] or fits[:1]
        return headers.only_fit(fits)

    def _places_if_header(self, cells: Sequence[str]) -> Places | None:
        places = places_in(cells, self.columns, self.mapping)
        return None if self._missing(places) else places

    def _missing(self, places: Places) -> str:
        """A column that the mapping names is needed too: without it, the rows could mean something else."""
        mapped = self.mapping.columns if self.mapping else {}
        lost = " or ".join(f"“{heading}”" for field, heading in mapped.items() if places.get(field) == [])
        return lost or missing_fields(places, self.columns)

    def _remarks_on_other_sheets(self, chosen: Table) -> list[str]:
        """On each that is not empty. One that was meant to be read is an error."""
        remarks = []
        for grid in (each for each in self.grids if each is not chosen.grid):
            if tables := [table for table in self.tables if table.grid is grid]:
                self._refuse_second_table(headers.likeliest_table(tables, self.columns, self.mapping))
            if count := sum(any(map(text_of, row)) for row in grid.rows_below(0) if not _is_blank(row)):
                rows = f"{count:,} row{'s' * (count > 1)}"
                remarks.append(f"The sheet “{printable(grid.name)}” was not read. It has {rows}.")
        return remarks + [f"The hidden sheet “{printable(name)}” was not read." for name in hidden_sheets(self.data)]

    def _refuse_second_table(self, table: Table) -> None:
        places = places_in(table.header, self.columns, self.mapping)
        marks = [places[each.name] for each in self.columns if each.marks_table]
        if marks and all(marks) and self._has_entries(table, places):
            raise TableError(
                f"The sheet “{printable(table.grid.name)}” looks like a second table, but has no column headed "
                f"{self._missing(places)}. Move its rows under the other table. "
                "If they are not to be read, hide or delete the sheet."
            )

    def _has_entries(self, table: Table, places: Places) -> bool:
        """Under the same headings, a blank form has nothing, and a sheet of instructions has words for figures."""
        below = filterfalse(_is_blank, table.grid.rows_below(table.header_row))
        if not (marks := [at for each in self.columns if each.marks_table for at in places[each.name]]):
            return any(text_of(cell) for row in below for cell in row)
        texts = (text_of(row[at]) for row in below for at in marks)
        return any(_DIGIT.search(text) and not _WORD.search(text) for text in texts)


def _is_blank(cells: Sequence[Cell]) -> bool:
    """Quick enough for millions of rows. One that it misses, such as a row of zero-width spaces, is judged later."""
    return all(isinstance(cell, str) and not cell.strip() for cell in set(cells))
