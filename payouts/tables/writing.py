"""Tables for download. Text stays text: no cell can become a formula."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from typing import IO

import xlsxwriter
from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from payouts.tables.cells import FORMULA_STARTS

ROWS_PER_PIECE = 1000
EMPTY_SHEET_ROWS = 100_000  # that offer a list, in a template
CSV = "text/csv; charset=utf-8"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

Rows = Iterable[Sequence[object]]


def csv_pieces(headings: Sequence[str], rows: Rows) -> Iterator[str]:
    yield "\ufeff"  # or Excel reads it in a local code page
    yield _as_csv([headings])
    for piece in _in_pieces(rows):
        yield _csv_piece(piece)


def copied_to_csv(file: IO[str], headings: Sequence[str], rows: Rows) -> Iterator[Sequence[object]]:
    """Passes each row on, so that a second file can be written in the same pass."""
    file.writelines(csv_pieces(headings, []))
    for piece in _in_pieces(rows):
        file.write(_csv_piece(piece))
        yield from piece


class CsvResponse(StreamingHttpResponse):
    """It keeps its rows, so that their cells can be masked before any is written."""

    def __init__(self, name: str, headings: Sequence[str], rows: Rows) -> None:
        super().__init__(csv_pieces(headings, rows), CSV, headers=as_download(name))
        self.headings, self.rows = headings, rows


def csv_response(name: str, headings: Sequence[str], rows: Rows) -> StreamingHttpResponse:
    return CsvResponse(name, headings, rows)


def xlsx_response(name: str, widths: Mapping[str, int], rows: Rows, choices: Mapping[str, list[str]]) -> HttpResponse:
    """`widths` has the headings, and `choices` the columns that offer a list. Every column is formatted as text."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet, as_text = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        sheet.write_row(0, 0, list(widths), workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 1)
        number = 0
        for number, row in enumerate(rows, 1):
            for place, value in enumerate(row):
                if text := _text(value):
                    sheet.write_string(number, place, text)
        for place, (heading, width) in enumerate(widths.items()):
            sheet.set_column(place, place, width, as_text)
            if heading in choices:
                sheet.data_validation(
                    1, place, number or EMPTY_SHEET_ROWS, place, {"validate": "list", "source": choices[heading]}
                )
    return HttpResponse(content.getvalue(), XLSX, headers=as_download(name))


def as_download(name: str) -> dict[str, str]:
    return {"Content-Disposition": content_disposition_header(True, name) or "attachment"}


def _in_pieces(rows: Rows) -> Iterator[Rows]:
    remaining = iter(rows)
    while piece := list(islice(remaining, ROWS_PER_PIECE)):
        yield piece


def _csv_piece(rows: Rows) -> str:
    return _as_csv([_inert(value) if isinstance(value, str) else _text(value) for value in row] for row in rows)


def _as_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a cell.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(" ", "seconds").removesuffix("+00:00")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


def _inert(text: str) -> str:
    return f"'{text}" if text.startswith(FORMULA_STARTS) or text.lstrip().startswith(FORMULA_STARTS) else text
