"""Opens a user's file as text or as sheets of cells, or says why it cannot."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TextIO

import charset_normalizer
import python_calamine
import xlrd
from lxml import etree

from payouts.tables.cells import Cell
from payouts.tables.errors import TableError
from payouts.tables.markup import MarkupSheet, is_markup, markup_sheets

MAX_UNPACKED_BYTES = 200 * 1024 * 1024
MAX_WORKBOOK_BYTES = 256 * 1024 * 1024  # it is held in memory
MAX_CELLS = 5_000_000  # in the rectangle from a sheet's first cell to its last, which is held in memory
MAX_SHEET_COLUMNS = 16_384
ENCODINGS = ("utf_8", "utf_16", "cp1252")  # what spreadsheets save as
SAMPLE_BYTES = 1024 * 1024

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ASCII_RUN = re.compile(rb"(?:[\0-\x7f]{16})+")
_CELL_ADDRESS = re.compile(rb'\br=["\']([A-Z]{1,3})([0-9]{1,7})["\']')
_SHARED_TEXT_USE = re.compile(rb"""\bt=["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>([0-9]{1,9})""")
_ROW_OR_COLUMN = re.compile(rb"<(?:\w+:)?(row|col)(\s[^<>]*|/)?>")
_ATTRIBUTE = re.compile(rb"""([\w:]+)\s*=\s*["']([^"']*)["']""")
_HIDING = re.compile(rb"""\shidden\s*=\s*["'](?:1|true)["']|\s(?:ht|width)\s*=\s*["']0(?:\.0*)?["']""")
_SAVE_AS = "If a spreadsheet program opens it, save it from there as XLSX."
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_NOT_A_TABLE = "This is not a CSV file or a spreadsheet (XLSX or XLS)."
_DAMAGED = f"{_NOT_A_TABLE} Or it is damaged."
_UNPACKS_TOO_FAR = "The spreadsheet unpacks to more than {} MB."


class Hidden(NamedTuple):
    rows: frozenset[int] = frozenset()  # from 1, as a spreadsheet shows them
    columns: frozenset[int] = frozenset()  # from 0


class _Joined(io.RawIOBase):
    """Pieces as one file, of which only one is in memory."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._piece = iter(pieces), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._piece.readinto(buffer)) and (piece := next(self._pieces, None)) is not None:
            self._piece = io.BytesIO(piece)
        return count


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_OFFICE))


def has_sheets(data: bytes) -> bool:
    return is_workbook(data) or is_markup(data)


def joined_workbook(pieces: Iterable[bytes]) -> bytes:
    whole = io.BytesIO()
    for piece in pieces:
        if whole.tell() + len(piece) > MAX_WORKBOOK_BYTES:
            raise TableError(f"The spreadsheet is larger than {MAX_WORKBOOK_BYTES // 2**20} MB. Save it as CSV.")
        whole.write(piece)
    return whole.getvalue()


def start_of(text: TextIO) -> str:
    """Enough to find a table in, if it could hold one. Any kind of line end reads as a newline."""
    whole = text.read(SAMPLE_BYTES)
    if not (start := whole.lstrip()):
        raise TableError("The file is empty.")
    if start.startswith("<"):
        raise TableError(f"{_NOT_A_TABLE} {_SAVE_AS}")
    if "\0" in start or start.startswith(("%PDF", "{", "[{")):
        raise TableError(_NOT_A_TABLE)
    return whole


def as_text(data: bytes, encodings: Sequence[str] = ENCODINGS) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding_of([data], encodings))


def text_in(pieces: Iterable[bytes], encoding: str) -> TextIO:
    return io.TextIOWrapper(io.BufferedReader(_Joined(pieces)), encoding)


def encoding_of(pieces: Iterable[bytes], encodings: Sequence[str] = ENCODINGS) -> str:
    """The first that all of the file is valid in."""
    abridged = b"".join(map(_abridged, pieces))
    # With no sample to judge by, the library cannot take a lone € in UTF-8 for three letters of cp1252.
    match = charset_normalizer.from_bytes(
        abridged, steps=1, chunk_size=0, cp_isolation=list(encodings), preemptive_behaviour=False
    ).best()
    if match is None:
        raise TableError(_NOT_A_TABLE)
    return match.encoding.replace("utf_8", "utf_8_sig")


def sheets_of(data: bytes) -> dict[str, list[list[Cell]]]:
    """The visible ones. A formula's error is given as its text, such as #N/A."""
    if is_markup(data):
        return {name: each.rectangle() for name, each in _markup_sheets(data).items() if each.is_visible}
    try:
        if data.startswith(_ZIP):
            _refuse_bombs(zipfile.ZipFile(io.BytesIO(data)))
        workbook = python_calamine.load_workbook(io.BytesIO(data))
        sheets: dict[str, list[list[Cell]]] = {}
        cells = 0
        for about in workbook.sheets_metadata:
            if about.visible == python_calamine.SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                _refuse_extent(cells := cells + (sheet.total_height + 1) * (sheet.total_width + 1))
                sheets[about.name] = [
                    [cell.value if isinstance(cell, python_calamine.CellError) else cell for cell in row]
                    for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
                ]
        return sheets
    except python_calamine.PasswordError:
        raise TableError("The spreadsheet has a password. Save it without one.") from None
    except BaseException as error:
        # Some damage makes calamine panic, with an exception whose class cannot be imported.
        if isinstance(error, (python_calamine.CalamineError, *_BROKEN_ZIP)) or type(error).__name__ == "PanicException":
            raise TableError(_DAMAGED) from None
        raise


def hidden_sheets(data: bytes) -> list[str]:
    """Their names. `sheets_of` must have opened the file."""
    if is_markup(data):
        return [name for name, each in _markup_sheets(data).items() if not each.is_visible]
    sheets = python_calamine.load_workbook(io.BytesIO(data)).sheets_metadata
    return [each.name for each in sheets if each.visible != python_calamine.SheetVisibleEnum.Visible]


def hidden_in(data: bytes, sheet: str) -> Hidden:
    """By hand, by a filter, in a folded group, or by a size of nothing. `sheets_of` must have opened the file.

    The library that reads the cells does not tell.
    """
    if is_markup(data):
        found = _markup_sheets(data)[sheet]
        return Hidden(frozenset(found.hidden_rows), frozenset(found.hidden_columns))
    try:
        return _hidden_in_xlsx(data, sheet) if data.startswith(_ZIP) else _hidden_in_xls(data, sheet)
    except Exception as error:  # xlrd raises whatever a damaged record leads it to
        raise TableError(_DAMAGED) from error


def _markup_sheets(data: bytes) -> dict[str, MarkupSheet]:
    return markup_sheets(data, as_text(data), _refuse_extent)


def _abridged(data: bytes) -> bytes:
    """Valid in the very same encodings, since only runs of ASCII are cut short, each by an even number of bytes.

    The library decodes all that it is given, and one emoji makes Python hold each character in four bytes.
    """
    blocks = (data[start : start + SAMPLE_BYTES] for start in range(0, len(data), SAMPLE_BYTES))
    return b"".join(b" " * (2 + len(each) % 2) if each.isascii() else _ASCII_RUN.sub(b"  ", each) for each in blocks)


def _refuse_bombs(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():  # in ODS and XLSB, the extent shows only once it is in memory
        raise TableError(f"{_NOT_A_TABLE} {_SAVE_AS}")
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise TableError(_UNPACKS_TOO_FAR.format(MAX_UNPACKED_BYTES // 2**20))
    shared = b"".join(archive.read(name) for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml")
    lengths = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>", shared))))
    copied = 0  # a text is stored once, and copied to each cell that has it
    for name in archive.namelist():
        content = archive.read(name)
        if addresses := _CELL_ADDRESS.findall(content):
            letters, numbers = zip(*addresses, strict=True)
            _refuse_extent(max(map(int, set(numbers))) * max(map(_column_number, set(letters))))
        copied += sum(lengths.get(int(number), 0) for number in _SHARED_TEXT_USE.findall(content))
        if copied > MAX_UNPACKED_BYTES:
            raise TableError(_UNPACKS_TOO_FAR.format(MAX_UNPACKED_BYTES // 2**20))


def _column_number(letters: Iterable[int]) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _refuse_extent(cells: int) -> None:
    if cells > MAX_CELLS:
        raise TableError(f"A sheet spans more than {MAX_CELLS:,} cells. Look for a stray cell far from the table.")


def _hidden_in_xlsx(data: bytes, sheet: str) -> Hidden:
    content = _xml_of(zipfile.ZipFile(io.BytesIO(data)), sheet)
    rows, columns, number = set[int](), set[int](), 0
    if _HIDING.search(content):
        for tag, written in _ROW_OR_COLUMN.findall(content):
            attributes, is_hidden = dict(_ATTRIBUTE.findall(written)), _HIDING.search(written)
            if tag == b"row":
                number = int(attributes.get(b"r", number + 1))
                rows.update([number] if is_hidden else [])
            elif is_hidden:
                columns.update(
                    range(max(int(attributes[b"min"]) - 1, 0), min(int(attributes[b"max"]), MAX_SHEET_COLUMNS))
                )
    return Hidden(frozenset(rows), frozenset(columns))


def _xml_of(archive: zipfile.ZipFile, sheet: str) -> bytes:
    names = {name.lower(): name for name in archive.namelist()}
    parser = etree.XMLParser(resolve_entities=False)
    book, links = (
        etree.fromstring(archive.read(names[name]), parser)
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    about = next(each for each in book.iter("{*}sheet") if each.get("name") == sheet)
    link = next(value for name, value in about.items() if str(name).endswith("}id"))
    target = next(each.get("Target", "") for each in links if each.get("Id") == link)
    path = target if target.startswith("xl/") else posixpath.normpath(posixpath.join("/xl", target))
    return archive.read(names[path.lstrip("/").lower()])


def _hidden_in_xls(data: bytes, sheet: str) -> Hidden:
    with xlrd.open_workbook(file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO()) as book:
        found = book.sheet_by_name(sheet)
        return Hidden(
            frozenset(place + 1 for place, row in found.rowinfo_map.items() if row.hidden or not row.height),
            frozenset(place for place, column in found.colinfo_map.items() if column.hidden or not column.width),
        )
