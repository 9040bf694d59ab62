"""A file as a grid of text, whose rows come in pieces so that only a few are in memory at once."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import chain, islice
from typing import NamedTuple, Protocol

import polars as pl

from payouts.reconcile.formats.contents import MAX_LINES, StatementError
from payouts.tables import opening
from payouts.tables.cells import Cell, text_of

MAX_COLUMNS = 200
TOP_ROWS = opening.MAX_TITLE_ROWS + 50
MAX_ROWS = MAX_LINES + TOP_ROWS  # with the empty ones
PIECE_CHARACTERS = 4_000_000
MAX_PIECE_CELLS = 1_000_000
MAX_LINES_IN_A_CELL = 100
FORMULA_DECIMALS = 7  # past these, a spreadsheet's number has only the noise of floating point
TOO_MANY_ROWS = f"The file has more than {MAX_LINES:,} rows. Split it."

SURPLUS = "surplus"  # the column for a cell beyond the last heading


def typed(place: int) -> str:
    """The column that says which cells a spreadsheet holds as numbers or dates. A CSV file has none."""
    return f"{place} typed"


class Grid(Protocol):
    @property
    def name(self) -> str:
        """A sheet's. Empty for text."""

    @property
    def top(self) -> list[list[str]]: ...

    def pieces(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        """The rows below that one. The columns are `row`, and each place from "0" on."""


def grids_of(data: bytes) -> Sequence[Grid]:
    """Each sheet, or the text as each delimiter would split it."""
    if opening.is_workbook(data):
        return [Sheet(name, _top(rows), rows) for name, rows in opening.sheets_of(data).items()]
    start = opening.open_text(data).read(opening.SAMPLE_BYTES)
    if data.count(b"\n") > MAX_ROWS:
        raise StatementError(TOO_MANY_ROWS)
    return [Text("", _top(_leniently(start, each)), data, each) for each in opening.DELIMITERS if each in start]


class Sheet(NamedTuple):
    name: str
    top: list[list[str]]
    rows: list[list[Cell]]

    def pieces(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        step = MAX_PIECE_CELLS // width
        for start in range(after, len(self.rows), step):
            columns = []
            for place, cells in zip(range(width), zip(*self.rows[start : start + step], strict=True), strict=False):
                is_typed = [not isinstance(cell, str) for cell in cells]
                texts = [cell if isinstance(cell, str) else _text(cell) for cell in cells]
                columns += [pl.Series(str(place), texts, pl.String), pl.Series(typed(place), is_typed)]
            yield _numbered(pl.DataFrame(columns), start)


class Text(NamedTuple):
    name: str
    top: list[list[str]]
    data: bytes
    delimiter: str

    def pieces(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        text = opening.open_text(self.data)
        for _ in islice(csv.reader(text, delimiter=self.delimiter, skipinitialspace=True), after):
            pass
        names = [*map(str, range(width)), SURPLUS]
        while lines := text.read(PIECE_CHARACTERS) + text.readline():
            piece = lines.encode()
            quotes = piece.count(b'"') if b'"' in piece else 0
            for _ in range(MAX_LINES_IN_A_CELL):
                if quotes % 2 == 0:
                    break
                piece += (line := text.readline().encode())
                quotes += line.count(b'"')
            if (frame := None if quotes % 2 else self._split(piece, names, has_quotes=quotes > 0)) is None:
                yield from self._split_slowly(chain(io.StringIO(piece.decode()), text), names, after)
                return
            yield _numbered(frame, after)
            after += frame.height

    def _split(self, piece: bytes, names: list[str], *, has_quotes: bool) -> pl.DataFrame | None:
        """None where polars would misread it, as with a quote that does not start its cell, or run out of memory."""
        if has_quotes and pl.Series([piece]).bin.contains(f'{self.delimiter} "'.encode())[0]:
            return None
        if len(piece) * len(names) > 40 * MAX_PIECE_CELLS and piece.count(b"\n") * len(names) > 4 * MAX_PIECE_CELLS:
            return None
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                self.delimiter.join(names).encode() + b"\n" + piece,
                separator=self.delimiter,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        return None

    def _split_slowly(self, lines: Iterable[str], names: list[str], after: int) -> Iterator[pl.DataFrame]:
        rows, padding = opening.csv_rows(lines, self.delimiter), [""] * len(names)
        while True:
            piece: list[list[str]] = []
            try:
                piece.extend((row + padding)[: len(names)] for row in islice(rows, MAX_PIECE_CELLS // 4 // len(names)))
            except csv.Error:
                raise StatementError(opening.STRAY_QUOTE.format(after + len(piece) + 1)) from None
            if not piece:
                return
            yield _numbered(pl.DataFrame(piece, dict.fromkeys(names, pl.String), orient="row"), after)
            after += len(piece)


def _leniently(text: str, delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _top(rows: Iterable[Sequence[Cell]]) -> list[list[str]]:
    return [list(map(_text, row[: MAX_COLUMNS + 1])) for row in islice(rows, TOP_ROWS)]


def _text(cell: Cell) -> str:
    if isinstance(cell, datetime | time):
        return str(cell)
    return text_of(round(cell, FORMULA_DECIMALS) if isinstance(cell, float) else cell)


def _numbered(frame: pl.DataFrame, after: int) -> pl.DataFrame:
    if after + frame.height > MAX_ROWS:
        raise StatementError(TOO_MANY_ROWS)
    return frame.with_columns(row=pl.int_range(after + 1, after + 1 + frame.height, dtype=pl.Int32))
