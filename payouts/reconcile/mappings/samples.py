"""A few rows that stand for a large table, so that a mapping can be tried on it again and again."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

import polars as pl

from payouts.reconcile.formats.contents import StatementError
from payouts.reconcile.formats.reading import unpacked
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.presets import find_layout
from payouts.store import files
from payouts.tables.cells import Cell
from payouts.tables.chunks import as_written, clean_cells
from payouts.tables.dates import are_dates
from payouts.tables.grids import grids_of
from payouts.tables.headers import Table

FIRST_ROWS = 1000
LAST_ROWS_OF_A_PIECE = 5
MAX_WORDS = 60  # a column with more is no status, type or direction
SAMPLES_KEPT = 8


class Excerpt(NamedTuple):
    name: str
    top: list[list[str]]
    rows: pl.DataFrame

    def rows_below(self, after: int) -> Iterator[Sequence[Cell]]:
        return iter(self.top[after:])

    def chunks(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        yield self.rows


class Sample(NamedTuple):
    table: Table
    rows: pl.DataFrame
    row_count: int  # of the file

    @property
    def is_whole(self) -> bool:
        return self.row_count == self.rows.height

    def column(self, heading: str) -> pl.Series:
        """Its cells that are not empty, without any repeat of the heading."""
        cells = self._cells(heading)
        return cells.filter(cells != heading)

    def words(self, heading: str, dates: str | None, *, is_status: bool) -> pl.Series:
        """With the empty ones, but only in rows that have a date: the others are titles and totals."""
        if not dates:
            return self.column(heading)
        written = as_written(self.rows[str(self.table.headings.index(heading))])
        cells = written if is_status else self._cells(heading)
        return cells.filter(are_dates(self._cells(dates))).fill_null("")

    def _cells(self, heading: str) -> pl.Series:
        return clean_cells(self.rows[str(self.table.headings.index(heading))])


@lru_cache(maxsize=SAMPLES_KEPT)
def sample_of(file: UUID, saved: tuple[bytes, ...]) -> Sample:
    """`saved` are the partner's layouts as JSON, since they decide which row has the headings."""
    layouts = [StatementLayout.from_json(each) for each in saved]
    table, _ = find_layout(grids_of(unpacked(files.content_of(file))), layouts)
    # A row for each word of a column, each kind of ID and each sign, however far down it first appears.
    columns = [pl.col(str(place)) for place in range(len(table.headings))]
    views = [view for cell in columns for view in (cell, cell.str.strip_chars_end("0123456789"), cell.str.head(1))]
    seen: dict[int, set[str | None]] = {number: set() for number in range(len(views))}
    kept, count = [], 0
    for piece in table.chunks():
        rows = [*piece["row"].head(max(FIRST_ROWS - count, 0)), *piece["row"].tail(LAST_ROWS_OF_A_PIECE)]
        for number in list(seen):
            firsts = piece.select(views[number].alias("value"), "row").unique(
                "value", keep="first", maintain_order=True
            )
            new = {value: row for value, row in firsts.head(MAX_WORDS + 1).rows() if value not in seen[number]}
            seen[number] |= new.keys()
            rows += new.values()
            if len(seen[number]) > MAX_WORDS:
                del seen[number]
        kept.append(_copied(piece.filter(pl.col("row").is_in(rows))))
        count += piece.height
    if not kept:
        raise StatementError("There is no line under its headings.")
    sampled = pl.concat(kept)
    return Sample(table._replace(grid=Excerpt(table.grid.name, table.grid.top, sampled)), sampled, count)


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """A filtered frame would keep the text of every row in memory."""
    return pl.DataFrame(rows.to_dict(as_series=False), rows.schema)
