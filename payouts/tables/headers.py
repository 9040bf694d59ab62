"""Finds the table in a file: which sheet or delimiter, which row has the headings, and which field each is for."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import polars as pl

from payouts.tables.cells import PLACEHOLDERS
from payouts.tables.dates import are_dates, read_date
from payouts.tables.errors import TableError, printable
from payouts.tables.grids import MAX_COLUMNS, MAX_TITLE_ROWS, TOO_MANY_COLUMNS, Grid
from payouts.tables.mappings import MAX_HEADING_CHARACTERS, Column, TableMapping, heading_key, plain_heading

MAX_HEADINGS_NAMED = 15

_FIGURES = re.compile(r"\W*\d[\d\W]*")

Places = dict[str, list[int]]  # of the columns for each field, from 0
Fit = TypeVar("Fit")
AnyMapping = TypeVar("AnyMapping", bound=TableMapping[Any])


class Table(NamedTuple):
    grid: Grid
    header_row: int  # from 1, as a spreadsheet shows it
    headings: list[str]  # no two are alike, and none is empty

    @property
    def header(self) -> list[str]:
        """The headings as they are written."""
        return self.grid.top[self.header_row - 1]

    @property
    def titles(self) -> list[list[str]]:
        return self.grid.top[: self.header_row - 1]

    @property
    def first_rows(self) -> list[list[str]]:
        return self.grid.top[self.header_row :]

    def first_cells(self, heading: str) -> list[str]:
        """Those that say something."""
        place = self.headings.index(heading)
        cells = (row[place] for row in self.grid.top[self.header_row :] if place < len(row))
        return [cell for cell in cells if cell not in PLACEHOLDERS and cell != heading]

    def refuse_if_too_wide(self) -> None:
        if len(self.headings) > MAX_COLUMNS:
            raise TableError(TOO_MANY_COLUMNS)

    def chunks(self) -> Iterator[pl.DataFrame]:
        self.refuse_if_too_wide()
        return self.grid.chunks(self.header_row, len(self.headings))

    def has_likely_header(self) -> bool:
        filled = [cell for cell in self.header if cell]
        return len(filled) > 1 and not any(_FIGURES.fullmatch(cell) or read_date(cell) for cell in filled)

    def has_dates(self) -> bool:
        cells = [cell for row in self.first_rows if sum(map(bool, row)) > 1 for cell in row[: len(self.headings)]]
        return bool(are_dates(pl.Series(cells, dtype=pl.String)).any())


def find_table(
    grids: Sequence[Grid], columns: Sequence[Column], mappings: Sequence[TableMapping[str]] = ()
) -> tuple[Table, TableMapping[str] | None]:
    """With the first of the mappings that fits it, or else one of its recognised headings.

    If a required field has no heading, or a field has several, there is none: the table is then the likeliest.
    """

    def by_its_headings(table: Table) -> TableMapping[str] | None:
        places = places_in(table.header, columns)
        if missing_fields(places, columns) or any(len(each) > 1 for each in places.values()):
            return None
        return TableMapping("Plain", recognised(table, columns), tuple(table.headings))

    tables = possible_tables(grids)
    if fits := first_fits(tables, [*map(by_mapping, mappings), by_its_headings]):
        return only_fit(fits)
    return likeliest_table(tables, columns), None


def possible_tables(grids: Sequence[Grid]) -> list[Table]:
    """One for each row near the top that is not empty, as if that were the header."""
    return [
        Table(grid, number, _distinct_headings(cells))
        for grid in grids
        for number, cells in enumerate(grid.top[:MAX_TITLE_ROWS], 1)
        if any(cells)
    ]


def first_fits(tables: Sequence[Table], tests: Iterable[Callable[[Table], Fit | None]]) -> list[tuple[Table, Fit]]:
    """By the first test that any table passes: the first such table of each sheet, with what the test gave."""
    for test in tests:
        fits: dict[str, tuple[Table, Fit]] = {}
        for table in tables:
            if table.grid.name not in fits and (fit := test(table)):
                fits[table.grid.name] = table, fit
        if fits:
            return list(fits.values())
    return []


def only_fit(fits: Sequence[tuple[Table, Fit]], what: str = "such a table") -> tuple[Table, Fit]:
    if len(fits) > 1:
        sheets = ", ".join(table.grid.name for table, _ in fits)
        raise TableError(f"Several sheets hold {what}: {sheets}. Save a file for each.")
    return fits[0]


def by_mapping(mapping: AnyMapping) -> Callable[[Table], AnyMapping | None]:
    return lambda table: mapping.fitted(table.headings)


def likeliest_table(
    tables: Sequence[Table], columns: Sequence[Column] = (), mapping: TableMapping[str] | None = None
) -> Table:
    def likelihood(table: Table) -> tuple[int, bool, int]:
        known = sum(map(bool, places_in(table.header, columns, mapping).values()))
        # One known heading may be a title's label, as in "Name, Acme Ltd".
        return known if known > 1 else 0, table.has_likely_header(), sum(map(bool, table.header))

    if not tables:
        raise TableError(f"There are no headings in the first {MAX_TITLE_ROWS} rows.")
    return max(tables, key=likelihood)


def recognised(table: Table, columns: Sequence[Column]) -> dict[str, str]:
    """The first heading that fits each field."""
    places = places_in(table.header[: len(table.headings)], columns)
    return {field: table.headings[found[0]] for field, found in places.items() if found}


def places_in(header: Sequence[str], columns: Sequence[Column], mapping: TableMapping[str] | None = None) -> Places:
    """A mapping has its way with every heading that it names, and with those that a person saw and did not choose."""
    places: Places = {column.name: [] for column in columns}
    for place, plain in enumerate(map(plain_heading, header)):
        if field := next((each.name for each in columns if re.fullmatch(each.pattern, plain)), None):
            places[field].append(place)
    if not mapping:
        return places
    place_of = {heading_key(heading): place for place, heading in enumerate(_distinct_headings(header))}
    mapped, ignored, seen = (
        {place_of.get(heading_key(heading)) for heading in headings}
        for headings in (mapping.columns.values(), mapping.ignored, mapping.headings)
    )
    for column in columns:
        found = places[column.name]
        others = [place for place in found if place not in mapped and place not in ignored]
        if column.name not in mapping.columns:
            places[column.name] = [
                place for place in others if column.is_check or not (column.can_be_mapped and place in seen)
            ]
        elif (chosen := place_of.get(heading_key(mapping.columns[column.name]))) is None:
            places[column.name] = []
        else:
            keeps_others = column.is_check or (column.may_be_split and chosen in found)
            places[column.name] = [chosen, *others] if keeps_others else [chosen]
    return places


def missing_fields(places: Places, columns: Sequence[Column]) -> str:
    """In words, such as “Name” or “Amount”. Empty if no required field lacks a column."""
    return " or ".join(f"“{each.name.capitalize()}”" for each in columns if each.required and not places[each.name])


def _distinct_headings(cells: Sequence[str]) -> list[str]:
    headings, taken, seen = [], set(), Counter[str]()
    for place, cell in enumerate(cells[: MAX_COLUMNS + 1], 1):
        heading = base = (
            " ".join(printable(cell[:MAX_HEADING_CHARACTERS]).split()) if heading_key(cell) else f"Column {place}"
        )
        while heading_key(heading) in taken:
            seen[base] += 1
            heading = f"{base} ({seen[base] + 1})"
        taken.add(heading_key(heading))
        headings.append(heading)
    return headings
