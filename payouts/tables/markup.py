"""Tables that are written as a web page or as Excel's 2003 XML. Banks' portals export both under the name `.xls`."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import TextIO

from lxml import etree

from payouts.tables.cells import Cell
from payouts.tables.errors import TableError

START_BYTES = 16 * 1024
CHUNK_CHARACTERS = 2**20
MAX_SPAN = 1000  # columns of one cell, as in a browser. No table that is read is so wide.
MIN_LIST_COLUMNS = 3  # a table with fewer filled cells in a row may only be the page's layout

_FIRST_TAG = re.compile(rb"\s*(?:<!--.*?-->\s*|<[?!][^>]*>\s*)*+<(?:\w+:)?(\w+)", re.DOTALL)
_PAGE_TAGS = re.compile(
    rb"html|head|meta|title|link|style|script|body|table|div|span|center|form|font|p|b|br|h\d", re.I
)
_DECLARATION = re.compile(r"\A\s*(<\?xml\s[^>]*>)?")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*(hidden|collapse)", re.IGNORECASE)
_BREAKS = {"br", "p", "div", "li", "caption", "table", "tr", "td", "th", "h1", "h2", "h3", "h4", "h5", "h6"}
_ROW_GROUPS = {"table", "thead", "tbody", "tfoot"}  # no cell reaches down out of one
_UNSHOWN = {"title", "style", "script", "xml", "select", "template"}
_EXCEL = "{urn:schemas-microsoft-com:office:spreadsheet}"
_DAMAGED = "The spreadsheet is damaged or cut short. Download it again."

ExtentCheck = Callable[[int], None]  # is given a number of cells, and raises if they are too many


@dataclass
class MarkupSheet:
    rows: list[list[Cell]] = field(default_factory=list)
    width: int = 0
    is_visible: bool = True
    hidden_rows: set[int] = field(default_factory=set)  # from 1
    hidden_columns: set[int] = field(default_factory=set)  # from 0

    def add(self, cells: Mapping[int, Cell], check: ExtentCheck, number: int = 0) -> None:
        """A row, from its cells by their places. `number` is for one that comes after empty rows."""
        number, width = max(number, len(self.rows) + 1), max(cells, default=-1) + 1
        self.width = max(self.width, width)
        check(number * max(self.width, 1))
        self.rows += [[] for _ in range(number - len(self.rows) - 1)]
        self.rows.append([cells.get(place, "") for place in range(width)])

    def rectangle(self) -> list[list[Cell]]:
        for row in self.rows:
            row += [""] * (self.width - len(row))
        return self.rows


def is_markup(data: bytes) -> bool:
    tag = _first_tag(data)
    return tag == b"Workbook" or bool(_PAGE_TAGS.fullmatch(tag))


def markup_sheets(data: bytes, text: TextIO, check: ExtentCheck) -> dict[str, MarkupSheet]:
    """`text` is `data`, decoded."""
    try:
        return _excel_sheets(text, check) if _first_tag(data) == b"Workbook" else {"Sheet1": _page(text, check)}
    except (etree.LxmlError, ValueError):
        raise TableError(_DAMAGED) from None


def _first_tag(data: bytes) -> bytes:
    found = _FIRST_TAG.match(data[:START_BYTES].translate(None, b"\0\xef\xbb\xbf\xfe\xff"))
    return found[1] if found else b""


def _page(text: TextIO, check: ExtentCheck) -> MarkupSheet:
    page, unclosed, tail = _PageReader(check), False, ""
    parser = etree.HTMLParser(target=page)  # type: ignore[arg-type]
    while chunk := text.read(CHUNK_CHARACTERS):
        parser.feed(chunk)
        # The parser closes whatever is left open, so it would take half an amount for a whole one.
        if tags := re.findall(r"<(/table|/html|t[dhr]\b)", tail + chunk, re.IGNORECASE):
            unclosed = not tags[-1].startswith("/")
        tail = chunk[-8:]
    parser.close()
    if unclosed:
        raise TableError(_DAMAGED)
    if not page.has_cells:
        raise TableError("This is a web page with no table. If you saved it from a portal, sign in and export again.")
    return page.sheet


class _PageReader:
    """Lays a page out as Excel does: its tables one below the other, and any text between them as rows of one cell.

    A table inside a row of a list is only that cell's text, since the row's amount may follow it.
    """

    def __init__(self, check: ExtentCheck) -> None:
        self.sheet, self.has_cells, self._check = MarkupSheet(), False, check
        self._open: list[tuple[bool, bool]] = [(False, False)]  # for each element, whether it is unshown, and hidden
        self._text: list[str] = []
        self._cells: dict[int, Cell] = {}
        self._place, self._span = 0, 0  # the span is 0 outside a cell
        self._taken_until: dict[int, int] = {}  # by place, the last row that a cell from above reaches down to
        self._row = 0  # it counts those with no cell too
        self._is_hidden = self._is_list = False
        self._inner_tables = 0  # that are open, and are read as text

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        is_unshown, was_hidden = self._open[-1]
        hides = bool(attributes) and ("hidden" in attributes or bool(_HIDING_STYLE.search(attributes.get("style", ""))))
        if tag == "table" and self._is_list and self._span and self._place:
            self._inner_tables += 1
        self._break_at(tag)
        self._open.append((is_unshown or tag in _UNSHOWN, was_hidden or hides))
        if self._inner_tables:
            return
        if tag in _ROW_GROUPS:
            self._taken_until.clear()
        elif tag == "tr":
            self._row += 1
        elif tag in ("td", "th"):
            self._start_cell(_count(attributes.get("colspan")), _count(attributes.get("rowspan")))
            if hides and not was_hidden:
                self.sheet.hidden_columns.add(self._place)

    def data(self, text: str) -> None:
        is_unshown, is_hidden = self._open[-1]
        if not is_unshown:
            self._text.append(text)
            self._is_hidden |= is_hidden and not text.isspace() and self._place not in self.sheet.hidden_columns

    def end(self, tag: str) -> None:
        self._open.pop()
        self._break_at(tag)
        if tag == "table" and self._inner_tables:
            self._inner_tables -= 1

    def close(self) -> None:
        self._break_at("table")

    def _start_cell(self, columns: int, rows: int) -> None:
        while self._taken_until.get(self._place, -1) >= self._row:
            self._place += 1
        self.has_cells, self._span = True, columns
        self._check(self._place + columns)
        if rows > 1:
            self._taken_until |= dict.fromkeys(range(self._place, self._place + columns), self._row + rows - 1)

    def _break_at(self, tag: str) -> None:
        if tag not in _BREAKS:
            return
        if self._inner_tables or (self._span and tag not in ("table", "tr", "td", "th")):
            self._text.append(" ")
            return
        text, is_title = " ".join("".join(self._text).split()), not (self._span or self._cells)
        if self._span or (text and is_title):
            self._cells[self._place] = text
        self._text, self._place, self._span = [], self._place + self._span, 0
        if self._cells and (is_title or tag in ("table", "tr")):
            self.sheet.add(self._cells, self._check)
            self.sheet.hidden_rows.update([len(self.sheet.rows)] if self._is_hidden else [])
            self._is_list |= sum(map(bool, self._cells.values())) >= MIN_LIST_COLUMNS
            self._cells, self._place, self._is_hidden = {}, 0, False
        self._is_list &= tag != "table"


def _count(span: str | None) -> int:
    """As a browser reads it, which passes over what follows the digits."""
    digits = re.match(r"\s*([0-9]{1,9})", span) if span else None
    return min(max(int(digits[1]), 1), MAX_SPAN) if digits else 1


def _excel_sheets(text: TextIO, check: ExtentCheck) -> dict[str, MarkupSheet]:
    wanted = [f"{{*}}{name}" for name in ("Column", "Row", "Visible", "Worksheet")]
    parser = etree.XMLPullParser(["end"], tag=wanted, resolve_entities=False, remove_comments=True)
    sheets, sheet, column, earlier = dict[str, MarkupSheet](), MarkupSheet(), 0, 0
    chunk = _DECLARATION.sub("", text.read(CHUNK_CHARACTERS))
    if "<!DOCTYPE" in chunk:  # which may define entities
        raise TableError(_DAMAGED)
    while chunk:
        parser.feed(chunk)
        for _, element in parser.read_events():
            assert isinstance(element, etree._Element)
            match etree.QName(element).localname:
                case "Column":
                    first = _number(element, "Index") or column + 1
                    check(column := first + _number(element, "Span"))
                    sheet.hidden_columns.update(
                        range(first - 1, min(column, MAX_SPAN)) if _hides(element, "Width") else []
                    )
                case "Row":
                    sheet.add(_excel_cells(element), check, _number(element, "Index"))
                    sheet.hidden_rows.update([len(sheet.rows)] if _hides(element, "Height") else [])
                case "Visible":
                    sheet.is_visible = "Hidden" not in (element.text or "")
                case _:
                    name = _attribute(element, "Name")
                    sheets[name if name and name not in sheets else f"{name} ({len(sheets) + 1})"] = sheet
                    check(earlier := earlier + len(sheet.rows) * max(sheet.width, 1))
                    sheet, column = MarkupSheet(), 0
            element.clear()
        chunk = text.read(CHUNK_CHARACTERS)
    parser.close()
    return sheets


def _excel_cells(row: etree._Element) -> dict[int, Cell]:
    cells, place = dict[int, Cell](), 0
    for cell in row.iterchildren("{*}Cell"):
        place = max(place, _number(cell, "Index") - 1)
        if (data := next(cell.iterchildren("{*}Data"), None)) is not None:  # not that of a comment on it
            cells[place] = _excel_value("".join(map(str, data.itertext())), _attribute(data, "Type"))
        place += 1 + _number(cell, "MergeAcross")
    return cells


def _excel_value(text: str, kind: str) -> Cell:
    with suppress(ValueError):  # it is then text, whatever it is said to be
        if kind == "Number" and math.isfinite(number := float(text)):
            return number
        if kind == "DateTime":
            at = datetime.fromisoformat(text.strip())
            return at.time() if at.year < 1900 else at.date() if at.time() == time() else at
    return text == "1" if kind == "Boolean" else text


def _attribute(element: etree._Element, name: str) -> str:
    return element.get(_EXCEL + name) or element.get(name) or ""


def _number(element: etree._Element, name: str) -> int:
    return max(int(_attribute(element, name) or 0), 0)


def _hides(element: etree._Element, size: str) -> bool:
    return _attribute(element, "Hidden") == "1" or _attribute(element, size) == "0"
