"""The one reader of CSV files and spreadsheets. It finds the header, and gives each row by the columns asked for."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import charset_normalizer
import python_calamine

from payouts.tables.cells import Cell, plain_words, text_of

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_UNPACKED_BYTES = 200 * 1024 * 1024
MAX_CELLS = 5_000_000  # in the rectangle from a sheet's first cell to its last, which is held in memory
MAX_TITLE_ROWS = 50
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save as

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELL_ADDRESS = re.compile(rb'\br=["\']([A-Z]{1,3})([0-9]{1,7})["\']')
_REMARK = re.compile(r"\(.*?\)")
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_NOT_A_TABLE = "This is not a CSV file or a spreadsheet (XLSX, XLS or ODS)."


class TableError(Exception):
    """The message is for the person who chose the file."""


class Column(NamedTuple):
    name: str
    headings: Sequence[str]  # where a table has several of these, the earliest here is taken
    required: bool = False


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[str, Cell]


def read_table(data: bytes, columns: Sequence[Column], *, max_rows: int) -> list[Row]:
    """Title rows, empty rows and repeats of the header are passed over. A column that is absent reads as empty."""
    if len(data) > MAX_FILE_BYTES:
        raise TableError(f"The file is larger than {MAX_FILE_BYTES // 2**20} MB.")
    is_spreadsheet = data.startswith((_ZIP, _OLD_OFFICE))
    grids = _sheets(data) if is_spreadsheet else _splits(data)
    tables = {name: (header, grid) for name, grid in grids.items() if (header := _find_header(grid, columns))}
    if not tables:
        wanted = " and ".join(f"“{column.headings[0]}”" for column in columns if column.required)
        raise TableError(f"No row among the first {MAX_TITLE_ROWS} has the headings {wanted}.")
    if len(tables) > 1 and is_spreadsheet:
        raise TableError(f"Several sheets hold such a table: {', '.join(tables)}. Save a file for each.")
    header, grid = next(iter(tables.values()))
    rows = list(islice(_rows(grid, header, columns, is_spreadsheet), max_rows + 1))
    if len(rows) > max_rows:
        raise TableError(f"The file has more than {max_rows:,} rows. Split it.")
    if not rows:
        raise TableError("There are no rows under the headings.")
    return rows


class _Header(NamedTuple):
    number: int
    headings: list[str]
    places: dict[str, int]


def _find_header(grid: Iterator[Sequence[Cell]], columns: Sequence[Column]) -> _Header | None:
    """Leaves `grid` at the first row below it."""
    try:
        for number, cells in enumerate(islice(grid, MAX_TITLE_ROWS), 1):
            headings = [_heading(cell) for cell in cells]
            found = {
                column.name: next((each for each in column.headings if _heading(each) in headings), "")
                for column in columns
            }
            if all(found[column.name] for column in columns if column.required):
                if twice := [each for each in found.values() if each and headings.count(_heading(each)) > 1]:
                    raise TableError(f"Row {number} has two columns headed “{twice[0]}”. Remove or rename one.")
                places = {name: headings.index(_heading(each)) for name, each in found.items() if each}
                return _Header(number, headings, places)
    except csv.Error:
        return None
    return None


def _heading(cell: Cell) -> str:
    return plain_words(_REMARK.sub("", text_of(cell))).replace(" ", "")


def _rows(
    grid: Iterator[Sequence[Cell]], header: _Header, columns: Sequence[Column], is_spreadsheet: bool
) -> Iterator[Row]:
    number, (first_name, first_place) = header.number, next(iter(header.places.items()))
    try:
        for number, cells in enumerate(grid, header.number + 1):
            if not is_spreadsheet and any(map(text_of, cells[len(header.headings) :])):
                raise TableError(f"Row {number} has more cells than the header. A value may need quotes around it.")
            row = dict.fromkeys((column.name for column in columns), "") | {
                name: cells[place] for name, place in header.places.items() if place < len(cells)
            }
            if any(map(text_of, row.values())) and _heading(row[first_name]) != header.headings[first_place]:
                yield Row(number, row)
    except csv.Error:
        raise TableError(f"Row {number + 1} cannot be read. It may have a quote that is never closed.") from None


def _splits(data: bytes) -> dict[str, Iterator[Sequence[Cell]]]:
    """The text as each delimiter would split it. Only the right one finds the header."""
    if not data.strip():
        raise TableError("The file is empty.")
    match = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1).best()
    text = str(match) if match else ""
    if not text or "\0" in text or text.lstrip().startswith(("%PDF", "<", "{", "[{")):
        raise TableError(_NOT_A_TABLE)
    return {
        delimiter: csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        for delimiter in DELIMITERS
    }


def _sheets(data: bytes) -> dict[str, Iterator[Sequence[Cell]]]:
    try:
        if data.startswith(_ZIP):
            _refuse_bombs(zipfile.ZipFile(io.BytesIO(data)))
        workbook = python_calamine.load_workbook(io.BytesIO(data))
        grids: dict[str, Iterator[Sequence[Cell]]] = {}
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
