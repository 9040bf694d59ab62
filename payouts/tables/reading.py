"""Reads a CSV file or spreadsheet row by row. It finds the header, and gives each row by the columns asked for."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from payouts.store.files import MAX_UPLOAD_BYTES, too_large
from payouts.tables.cells import Cell, text_of
from payouts.tables.errors import NeedsMappingError, TableError, printable
from payouts.tables.mappings import Column, plain_heading
from payouts.tables.opening import (
    DELIMITERS,
    MAX_TITLE_ROWS,
    STRAY_CELLS,
    STRAY_QUOTE,
    Hidden,
    csv_rows,
    hidden_in,
    hidden_sheets,
    is_workbook,
    open_text,
    sheets_of,
)

MAX_HEADING_CHARACTERS = 100
MAX_HEADINGS_NAMED = 15

_REMARK = re.compile(r"\(.*?\)")
_DIGIT, _WORD = re.compile("[0-9]"), re.compile(r"[^\W\d]{4}")


class Header(NamedTuple):
    number: int
    headings: list[str]
    places: dict[str, list[int]]  # by kind
    above: Sequence[Sequence[Cell]] = ()  # the title rows
    hidden: Hidden = Hidden()
    remarks: Sequence[str] = ()  # on what else the file holds

    def refuse_hidden(self, places: Iterable[int]) -> None:
        """Nobody has seen what is in a hidden column, and to leave it out could change what the rows mean."""
        if hidden := sorted(self.hidden.columns.intersection(places)):
            raise TableError(
                f"The column “{printable(self.headings[hidden[0]][:40])}” is hidden. "
                "Unhide it if it is to be read, or else delete it."
            )


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    header: Header
    values: Sequence[Cell]

    @property
    def is_hidden(self) -> bool:
        return self.number in self.header.hidden.rows

    def cells(self, kind: str) -> list[Cell]:
        """Those that are not empty."""
        return [self.values[place] for place in self.header.places[kind] if text_of(self.values[place])]

    def headings(self, kind: str) -> list[str]:
        return [self.header.headings[place] for place in self.header.places[kind]]

    def under(self, heading: str) -> Cell:
        return self.values[self.header.headings.index(heading)]


Grid = Iterator[Sequence[Cell]]


def read_table(data: bytes, columns: Sequence[Column], *, max_rows: int) -> list[Row]:
    """Title rows, empty rows and repeats of the header are passed over."""
    if len(data) > MAX_UPLOAD_BYTES:
        raise TableError(too_large(MAX_UPLOAD_BYTES))
    is_spreadsheet = is_workbook(data)
    sheets = sheets_of(data) if is_spreadsheet else {}
    grids: dict[str, Grid] = {name: iter(rows) for name, rows in sheets.items()}
    if not is_spreadsheet:  # only the right delimiter finds the header
        grids = {delimiter: csv_rows(open_text(data), delimiter) for delimiter in DELIMITERS}
    headers = {name: _likeliest_header(grid, columns) for name, grid in grids.items()}
    whole = [name for name, header in headers.items() if not _missing(header, columns)]
    if not whole:
        nearest = max(headers.values(), key=_likelihood, default=Header(0, [], {}))
        seen = ", ".join(f"“{each[:40]}”" for each in nearest.headings[:MAX_HEADINGS_NAMED] if each)
        where = f"Row {nearest.number} has {seen}." if seen else ""
        raise NeedsMappingError(f"No column is headed {' or '.join(_missing(nearest, columns))}. {where}".strip())
    if len(whole) > 1 and is_spreadsheet:
        whole = [name for name in whole if _has_entries(sheets[name], headers[name], columns)] or whole[:1]
        if len(whole) > 1:
            raise TableError(f"Several sheets hold such a table: {', '.join(whole)}. Save a file for each.")
    header = headers.pop(chosen := whole[0])
    if is_spreadsheet:
        others = [_unread(name, sheets[name], each, columns) for name, each in headers.items()]
        others += [f"The hidden sheet “{printable(name)}” was not read." for name in hidden_sheets(data)]
        header = header._replace(hidden=hidden_in(data, chosen), remarks=[each for each in others if each])
    rows = list(islice(_rows(grids[chosen], header, columns, is_spreadsheet), max_rows + 1))
    if len(rows) > max_rows:
        raise TableError(f"The file has more than {max_rows:,} rows. Split it.")
    if not rows:
        raise TableError("There are no rows under the headings.")
    return rows


def _unread(name: str, rows: list[list[Cell]], nearest: Header, columns: Sequence[Column]) -> str:
    """A remark on another sheet, unless it is empty. One that was meant to be read is an error."""
    count, name = sum(any(map(text_of, row)) for row in rows), printable(name)
    telling = [nearest.places.get(each.name) for each in columns if each.marks_table]
    if telling and all(telling) and _has_entries(rows, nearest, columns):
        raise TableError(
            f"The sheet “{name}” looks like a second table, but has no column headed "
            f"{' or '.join(_missing(nearest, columns))}. Move its rows under the other table. "
            "If they are not to be read, hide or delete the sheet."
        )
    return f"The sheet “{name}” was not read. It has {count:,} row{'s' * (count > 1)}." if count else ""


def _has_entries(rows: list[list[Cell]], header: Header, columns: Sequence[Column]) -> bool:
    """Under the same headings, a blank form has nothing, and a sheet of instructions has words in place of figures."""
    below = rows[header.number :]
    if not (telling := [at for each in columns if each.marks_table for at in header.places[each.name]]):
        return any(text_of(cell) for row in below for cell in row)
    texts = (text_of(row[at]) for row in below for at in telling)
    return any(_DIGIT.search(text) and not _WORD.search(text) for text in texts)


def _likeliest_header(grid: Grid, columns: Sequence[Column]) -> Header:
    """The first row that has every required column, with `grid` left just below it. Failing that, the nearest."""
    nearest, above = Header(0, [], {}), list[Sequence[Cell]]()
    with suppress(csv.Error):
        for number, cells in enumerate(islice(grid, MAX_TITLE_ROWS), 1):
            header = _as_header(number, cells, columns)
            if not _missing(header, columns):
                return header._replace(above=above)
            nearest = max(nearest, header, key=_likelihood)
            above.append(cells)
    return nearest


def _as_header(number: int, cells: Sequence[Cell], columns: Sequence[Column]) -> Header:
    header = Header(number, list(map(text_of, cells)), {column.name: [] for column in columns})
    for place, plain in enumerate(map(plain_heading, header.headings)):
        if kind := next((each.name for each in columns if re.fullmatch(each.pattern, plain)), None):
            header.places[kind].append(place)
    return header


def _missing(header: Header, columns: Sequence[Column]) -> list[str]:
    return [f"“{each.name.capitalize()}”" for each in columns if each.required and not header.places.get(each.name)]


def _likelihood(header: Header) -> tuple[int, int]:
    return sum(map(bool, header.places.values())), sum(map(bool, header.headings))


def _rows(grid: Grid, header: Header, columns: Sequence[Column], is_spreadsheet: bool) -> Iterator[Row]:
    number, width = header.number, len(header.headings)
    wanted = [place for places in header.places.values() for place in places]
    headings = {header.headings[place] for place in wanted}
    try:
        for number, cells in enumerate(grid, header.number + 1):
            if not is_spreadsheet and any(map(text_of, cells[width:])):
                raise TableError(STRAY_CELLS.format(number))
            values = [*cells, *[""] * (width - len(cells))]
            if not headings.isdisjoint(values) and not _missing(again := _as_header(number, values, columns), columns):
                if again.places != header.places:
                    raise TableError(f"Row {number} begins a second table, with other columns. Save a file for each.")
            elif any(text_of(values[place]) not in ("", header.headings[place]) for place in wanted):
                yield Row(number, header, values)
    except csv.Error:
        raise TableError(STRAY_QUOTE.format(number + 1)) from None
