"""A file as a grid of cells: each sheet of a workbook, or text as each delimiter would split it."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import chain, islice
from typing import NamedTuple, Protocol, TextIO

import polars as pl

from payouts.tables import opening
from payouts.tables.cells import Cell, text_of
from payouts.tables.errors import TableError

DELIMITERS = ",;\t|"
MAX_COLUMNS = 200
MAX_TITLE_ROWS = 50
TOP_ROWS = MAX_TITLE_ROWS + 50
MAX_DATA_ROWS = 2_000_000
MAX_ROWS = MAX_DATA_ROWS + TOP_ROWS  # with the empty ones
MAX_ROW_CHARACTERS = 1_000_000
CHUNK_CHARACTERS = 4_000_000
MAX_CHUNK_CELLS = 1_000_000
MAX_LINES_IN_A_CELL = 100
FORMULA_DECIMALS = 7  # past these, a spreadsheet's number has only the noise of floating point
TOO_MANY_ROWS = f"The file has more than {MAX_DATA_ROWS:,} rows. Split it."
TOO_MANY_COLUMNS = f"The table has more than {MAX_COLUMNS} columns. Delete those that are empty or not needed."
ROW_TOO_LONG = f"A row has more than {MAX_ROW_CHARACTERS:,} characters. Check that this is the right file."
STRAY_CELLS = "Row {} has more cells than the header. A value may need quotes around it."

SURPLUS = "surplus"  # the column for a cell beyond the last heading

Pieces = Callable[[], Iterable[bytes]]  # goes through a file from its start, each time that it is called


def typed(place: int) -> str:
    """The column that says which cells a spreadsheet holds as numbers or dates. A CSV file has none."""
    return f"{place} typed"


class Grid(Protocol):
    @property
    def name(self) -> str:
        """A sheet's. Empty for text."""

    @property
    def top(self) -> list[list[str]]:
        """The text of its first rows, among which the header is."""

    def rows_below(self, after: int) -> Iterator[Sequence[Cell]]:
        """The rows below that one, one at a time."""

    def chunks(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        """The same as text, many at a time. The columns are `row`, and each place from "0" on."""


def grids_of(data: bytes) -> Sequence[Grid]:
    return grids_in(lambda: [data])


def grids_in(pieces: Pieces) -> Sequence[Grid]:
    """Text is never held whole. A workbook has to be."""
    remaining = iter(pieces())
    whole = chain([first := next(remaining, b"")], remaining)
    if opening.has_sheets(first):
        sheets = opening.sheets_of(opening.joined_workbook(whole))
        return [SheetGrid(name, _top(rows), rows) for name, rows in sheets.items()]
    encoding = opening.encoding_of(_within_limits(whole))
    start = opening.start_of(opening.text_in(pieces(), encoding))
    delimiters = [each for each in DELIMITERS if each in start] or DELIMITERS[:1]
    return [TextGrid("", _top(_leniently(start, each)), pieces, encoding, each) for each in delimiters]


def refuse_if_too_long(pieces: Pieces) -> None:
    """A quick pass, for a caller that would otherwise store a large file before it reads it."""
    if not opening.has_sheets(next(iter(pieces()), b"")):
        for _ in _within_limits(pieces()):
            pass


def _within_limits(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Stops at the first piece of text with too many lines, or a line that is plainly too long."""
    lines, unbroken, step = 0, 0, MAX_ROW_CHARACTERS
    for piece in pieces:
        for start in range(0, len(piece), step):
            ends = max(piece.count(end, start, start + step) for end in (b"\n", b"\r"))
            lines, unbroken = lines + ends, 0 if ends else unbroken + min(step, len(piece) - start)
            if lines > MAX_ROWS:
                raise TableError(f"{TOO_MANY_ROWS} Empty rows count too, so you may only need to delete those.")
            if unbroken > 4 * MAX_ROW_CHARACTERS:  # the most bytes that a character takes
                raise TableError(ROW_TOO_LONG)
        yield piece


class SheetGrid(NamedTuple):
    name: str
    top: list[list[str]]
    rows: list[list[Cell]]

    def rows_below(self, after: int) -> Iterator[Sequence[Cell]]:
        return islice(self.rows, after, None)

    def chunks(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        step = MAX_CHUNK_CELLS // width
        for start in range(after, len(self.rows), step):
            columns = []
            for place, cells in zip(range(width), zip(*self.rows[start : start + step], strict=True), strict=False):
                is_typed = [not isinstance(cell, str) for cell in cells]
                texts = [cell if isinstance(cell, str) else _text(cell) for cell in cells]
                columns += [pl.Series(str(place), texts, pl.String), pl.Series(typed(place), is_typed)]
            yield _numbered(pl.DataFrame(columns), start)


class TextGrid(NamedTuple):
    name: str
    top: list[list[str]]
    pieces: Pieces
    encoding: str
    delimiter: str

    def rows_below(self, after: int) -> Iterator[Sequence[Cell]]:
        return self._rows(self._text_below(after), after)

    def chunks(self, after: int, width: int) -> Iterator[pl.DataFrame]:
        text = self._text_below(after)
        names = [*map(str, range(width)), SURPLUS]
        while lines := text.read(CHUNK_CHARACTERS) + text.readline():
            chunk = lines.encode()
            quotes = chunk.count(b'"') if b'"' in chunk else 0
            for _ in range(MAX_LINES_IN_A_CELL):
                if quotes % 2 == 0:
                    break
                chunk += (line := text.readline().encode())
                quotes += line.count(b'"')
            if (frame := None if quotes % 2 else self._split(chunk, names, has_quotes=quotes > 0)) is None:
                yield from self._split_slowly(chain(io.StringIO(chunk.decode()), text), names, after)
                return
            yield _numbered(frame, after)
            after += frame.height

    def _text_below(self, after: int) -> TextIO:
        text = opening.text_in(self.pieces(), self.encoding)
        for _ in islice(csv.reader(text, delimiter=self.delimiter, skipinitialspace=True), after):
            pass
        return text

    def _rows(self, lines: Iterable[str], after: int) -> Iterator[list[str]]:
        characters = 0

        def counted(line: str) -> str:  # quoted cells can carry a row over any number of lines
            nonlocal characters
            if (characters := characters + len(line)) > MAX_ROW_CHARACTERS:
                raise TableError(ROW_TOO_LONG)
            return line

        try:
            for row in csv.reader(map(counted, lines), delimiter=self.delimiter, skipinitialspace=True, strict=True):
                yield row
                after, characters = after + 1, 0
        except csv.Error:
            cause = "It has a stray quote, or one that is never closed."
            raise TableError(f"Row {after + 1} cannot be read. {cause}") from None

    def _split(self, chunk: bytes, names: list[str], *, has_quotes: bool) -> pl.DataFrame | None:
        """None where polars would misread it, as with a quote that does not start its cell, or run out of memory."""
        if has_quotes and pl.Series([chunk]).bin.contains(f'{self.delimiter} "'.encode())[0]:
            return None
        if len(chunk) * len(names) > 40 * MAX_CHUNK_CELLS and chunk.count(b"\n") * len(names) > 4 * MAX_CHUNK_CELLS:
            return None
        with suppress(pl.exceptions.PolarsError):  # the slow way then names the row
            return pl.read_csv(
                self.delimiter.join(names).encode() + b"\n" + chunk,
                separator=self.delimiter,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        return None

    def _split_slowly(self, lines: Iterable[str], names: list[str], after: int) -> Iterator[pl.DataFrame]:
        rows, padding, step = self._rows(lines, after), [""] * len(names), MAX_CHUNK_CELLS // 4 // len(names)
        while chunk := [(row + padding)[: len(names)] for row in islice(rows, step)]:
            yield _numbered(pl.DataFrame(chunk, dict.fromkeys(names, pl.String), orient="row"), after)
            after += len(chunk)


def _leniently(text: str, delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):  # as a wrong delimiter, or the end of the sample, may cause
        yield from csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _top(rows: Iterable[Sequence[Cell]]) -> list[list[str]]:
    """One column more than a table may have, so that a wider one can be told."""
    return [list(map(_text, row[: MAX_COLUMNS + 1])) for row in islice(rows, TOP_ROWS)]


def _text(cell: Cell) -> str:
    if isinstance(cell, datetime | time):
        return str(cell)
    return text_of(round(cell, FORMULA_DECIMALS) if isinstance(cell, float) else cell)


def _numbered(frame: pl.DataFrame, after: int) -> pl.DataFrame:
    if after + frame.height > MAX_ROWS:
        raise TableError(TOO_MANY_ROWS)
    return frame.with_columns(row=pl.int_range(after + 1, after + 1 + frame.height, dtype=pl.Int32))
