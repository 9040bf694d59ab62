"""A few rows that stand for a large table, so that a mapping can be guessed from it and tried on it again and again."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple
from uuid import UUID

import polars as pl
from django.db.models import Q

from partners.models import Partner
from payouts.models import Transfer
from payouts.store import files
from payouts.tables.cells import Cell
from payouts.tables.chunks import as_written, clean_cells
from payouts.tables.errors import TableError
from payouts.tables.grids import Pieces, grids_in
from payouts.tables.headers import Table, find_table
from payouts.tables.mappings import Column

FIRST_ROWS = 1000
LAST_ROWS_OF_A_CHUNK = 5
ROWS_JUDGED = 30  # by a guess
MAX_WORDS = 60  # a column with more is not one of words
SAMPLES_KEPT = 8


class TableSample(NamedTuple):
    table: Table  # whose chunks are only these rows
    rows: pl.DataFrame
    row_count: int  # of the file

    @property
    def is_whole(self) -> bool:
        return self.row_count == self.rows.height

    def cells(self, heading: str, *, keeps_placeholders: bool = False) -> pl.Series:
        """One for each row. An empty cell is null, and so is a placeholder such as N/A unless it is kept."""
        return (as_written if keeps_placeholders else clean_cells)(self.rows[str(self.table.headings.index(heading))])

    def column(self, heading: str) -> pl.Series:
        """Its cells that are not empty, without any repeat of the heading."""
        cells = self.cells(heading)
        return cells.filter(cells != heading)

    def first_cells(self) -> dict[str, pl.Series]:
        """Enough of each column to guess what it is, by heading."""
        return {heading: self.column(heading).head(ROWS_JUDGED) for heading in self.table.headings}


class _Excerpt(NamedTuple):
    """A grid of the sampled rows alone."""

    name: str
    top: list[list[str]]
    rows: pl.DataFrame

    def rows_below(self, after: int) -> Iterator[Sequence[Cell]]:
        return iter(self.top[after:])

    def chunks(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        yield self.rows


@lru_cache(maxsize=SAMPLES_KEPT)
def sample_of(file: UUID, find: Callable[..., Table], *arguments: Hashable) -> TableSample:
    """Of the table that `find(pieces, *arguments)` finds in a stored file. Raises `UnreadableFileError`."""
    table = find(partial(files.parts_of, file), *arguments)
    # A row for each word of a column, each kind of ID and each sign, however far down it first appears.
    columns = [pl.col(str(place)) for place in range(len(table.headings))]
    views = [view for cell in columns for view in (cell, cell.str.strip_chars_end("0123456789"), cell.str.head(1))]
    seen: dict[int, set[str | None]] = {number: set() for number in range(len(views))}
    kept, count = [], 0
    for chunk in table.chunks():
        rows = [*chunk["row"].head(max(FIRST_ROWS - count, 0)), *chunk["row"].tail(LAST_ROWS_OF_A_CHUNK)]
        for number in list(seen):
            values = chunk.select(views[number].alias("value"), "row")
            firsts = values.unique("value", keep="first", maintain_order=True)
            new = {value: row for value, row in firsts.head(MAX_WORDS + 1).rows() if value not in seen[number]}
            seen[number] |= new.keys()
            rows += new.values()
            if len(seen[number]) > MAX_WORDS:
                del seen[number]
        kept.append(_copied(chunk.filter(pl.col("row").is_in(rows))))
        count += chunk.height
    if not kept:
        raise TableError("There is no line under its headings.")
    sampled = pl.concat(kept)
    return TableSample(table._replace(grid=_Excerpt(table.grid.name, table.grid.top, sampled)), sampled, count)


def likeliest_table_in(pieces: Pieces, *columns: tuple[str, str, bool]) -> Table:
    """For a kind that has no presets. Each column is its name, its pattern, and whether it is required."""
    table, _ = find_table(grids_in(pieces), [Column(*each) for each in columns])
    if not table.has_likely_header():  # a first payout that was taken for the headings would never be read
        raise TableError("It needs a row of two or more headings above its rows, of which none is a figure or a date.")
    return table


def our_references(partner: Partner, texts: Iterable[str]) -> set[str]:
    """Those of the texts that the partner was sent as a reference."""
    spellings = {spelling: text for text in texts for spelling in (text, text.lower(), text.upper())}
    transfers = Transfer.objects.filter(partner=partner).values_list("reference", "short_reference")
    conditions = Q(reference__in=spellings), Q(short_reference__in=spellings) & ~Q(short_reference="")
    found = (name for condition in conditions for names in transfers.filter(condition) for name in names)
    return {spellings[name] for name in found if name in spellings}


def column_of_our_references(sample: TableSample, partner: Partner) -> str | None:
    """The heading with the most of them, if any has one."""
    cells = sample.first_cells()
    ours = our_references(partner, (text for column in cells.values() for text in column))
    return max(cells, key=lambda heading: len(ours.intersection(cells[heading]))) if ours else None


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """A filtered frame would keep the text of every row in memory."""
    return pl.DataFrame(rows.to_dict(as_series=False), rows.schema)
