"""The one reader of CSV files and spreadsheets. It finds the header, and gives each row by the columns asked for."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import charset_normalizer
import python_calamine

from payouts.tables.cells import Cell, plain_words, text_of

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_UNPACKED_BYTES = 200 * 1024 * 1024
MAX_CELLS = 5_000_000  # in the rectangle from a sheet's first cell to its last, which is held in memory
MAX_TITLE_ROWS = 50
MAX_HEADING_CHARACTERS = 100
MAX_HEADINGS_NAMED = 15
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save as

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELL_ADDRESS = re.compile(rb'\br=["\']([A-Z]{1,3})([0-9]{1,7})["\']')
_SAVE_AS = "If a spreadsheet program opens it, save it from there as XLSX."
_REMARK = re.compile(r"\(.*?\)")
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_NOT_A_TABLE = "This is not a CSV file or a spreadsheet (XLSX or XLS)."


class TableError(Exception):
    """The message is for the person who chose the file."""


class Column(NamedTuple):
    """A kind of column, of which a table may have several. A heading belongs to the first kind that it fits."""

    name: str
    pattern: str  # for a whole heading, in lower case, without spaces, punctuation and whatever is in brackets
    required: bool = False


class _Header(NamedTuple):
    number: int
    headings: list[str]
    places: dict[str, list[int]]  # by kind


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    header: _Header
    values: Sequence[Cell]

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
    if len(data) > MAX_FILE_BYTES:
        raise TableError(f"The file is larger than {MAX_FILE_BYTES // 2**20} MB.")
    is_spreadsheet = data.startswith((_ZIP, _OLD_OFFICE))
    grids = _sheets(data) if is_spreadsheet else _splits(data)
    headers = {name: _likeliest_header(grid, columns) for name, grid in grids.items()}
    whole = [name for name, header in headers.items() if not _missing(header, columns)]
    if not whole:
        nearest = max(headers.values(), key=_likelihood, default=_Header(0, [], {}))
        seen = ", ".join(f"“{each[:40]}”" for each in nearest.headings[:MAX_HEADINGS_NAMED] if each)
        where = f"Row {nearest.number} has {seen}." if seen else ""
        raise TableError(f"No column is headed {' or '.join(_missing(nearest, columns))}. {where}".strip())
    if len(whole) > 1 and is_spreadsheet:
        raise TableError(f"Several sheets hold such a table: {', '.join(whole)}. Save a file for each.")
    header = headers[whole[0]]
    rows = list(islice(_rows(grids[whole[0]], header, is_spreadsheet), max_rows + 1))
    if len(rows) > max_rows:
        raise TableError(f"The file has more than {max_rows:,} rows. Split it.")
    if not rows:
        raise TableError("There are no rows under the headings.")
    return rows


def _likeliest_header(grid: Grid, columns: Sequence[Column]) -> _Header:
    """The first row that has every required column, with `grid` left just below it. Failing that, the nearest."""
    nearest = _Header(0, [], {})
    with suppress(csv.Error):
        for number, cells in enumerate(islice(grid, MAX_TITLE_ROWS), 1):
            header = _Header(number, list(map(text_of, cells)), {column.name: [] for column in columns})
            for place, heading in enumerate(header.headings):
                plain = plain_words(_REMARK.sub("", heading[:MAX_HEADING_CHARACTERS])).replace(" ", "")
                if kind := next((each.name for each in columns if re.fullmatch(each.pattern, plain)), None):
                    header.places[kind].append(place)
            if not _missing(header, columns):
                return header
            nearest = max(nearest, header, key=_likelihood)
    return nearest


def _missing(header: _Header, columns: Sequence[Column]) -> list[str]:
    return [f"“{each.name.capitalize()}”" for each in columns if each.required and not header.places.get(each.name)]


def _likelihood(header: _Header) -> tuple[int, int]:
    return sum(map(bool, header.places.values())), sum(map(bool, header.headings))


def _rows(grid: Grid, header: _Header, is_spreadsheet: bool) -> Iterator[Row]:
    number, width = header.number, len(header.headings)
    wanted = [place for places in header.places.values() for place in places]
    try:
        for number, cells in enumerate(grid, header.number + 1):
            if not is_spreadsheet and any(map(text_of, cells[width:])):
                raise TableError(f"Row {number} has more cells than the header. A value may need quotes around it.")
            values = [*cells, *[""] * (width - len(cells))]
            if any(text_of(values[place]) not in ("", header.headings[place]) for place in wanted):
                yield Row(number, header, values)
    except csv.Error:
        raise TableError(
            f"Row {number + 1} cannot be read. It has a stray quote, or one that is never closed."
        ) from None


def _splits(data: bytes) -> dict[str, Grid]:
    """The text as each delimiter would split it. Only the right one finds the header."""
    if not data.strip():
        raise TableError("The file is empty.")
    match = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1).best()
    text = str(match) if match else ""
    if text.lstrip().startswith("<"):
        raise TableError(f"{_NOT_A_TABLE} {_SAVE_AS}")
    if not text or "\0" in text or text.lstrip().startswith(("%PDF", "{", "[{")):
        raise TableError(_NOT_A_TABLE)
    return {
        delimiter: csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        for delimiter in DELIMITERS
    }


def _sheets(data: bytes) -> dict[str, Grid]:
    try:
        if data.startswith(_ZIP):
            _refuse_bombs(zipfile.ZipFile(io.BytesIO(data)))
        workbook = python_calamine.load_workbook(io.BytesIO(data))
        grids: dict[str, Grid] = {}
        for about in workbook.sheets_metadata:
            if about.visible == python_calamine.SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                _refuse_extent(sheet.total_height + 1, sheet.total_width + 1)
                grids[about.name] = iter(sheet.to_python(skip_empty_area=False))
        return grids
    except python_calamine.PasswordError:
        raise TableError("The spreadsheet has a password. Save it without one.") from None
    except (python_calamine.CalamineError, *_BROKEN_ZIP):
        raise TableError(f"{_NOT_A_TABLE} Or it is damaged.") from None


def _refuse_bombs(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():  # in ODS and XLSB, the extent shows only once it is in memory
        raise TableError(f"{_NOT_A_TABLE} {_SAVE_AS}")
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise TableError(f"The spreadsheet unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB.")
    for name in archive.namelist():
        if addresses := _CELL_ADDRESS.findall(archive.read(name)):
            letters, numbers = zip(*addresses, strict=True)
            _refuse_extent(max(map(int, set(numbers))), max(map(_column_number, set(letters))))


def _column_number(letters: Iterable[int]) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _refuse_extent(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise TableError(f"A sheet spans more than {MAX_CELLS:,} cells. Look for a stray cell far from the table.")
