"""Workbooks for an accountant: amounts are numbers, days are dates, and text is never a formula."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from payouts.tables.writing import Rows

ROWS_PER_WORKSHEET = 1_000_000  # Excel has room for few more


class Sheet(NamedTuple):
    name: str
    widths: Mapping[str, int]  # by heading
    rows: Rows
    notes: Sequence[str] = ()  # below the table


def write_workbook(target: IO[bytes] | Path, sheets: Iterable[Sheet]) -> None:
    """In little memory. An amount is shown with the decimals that it has."""
    with TemporaryDirectory() as folder, Workbook(target, {"constant_memory": True, "tmpdir": folder}) as workbook:
        for sheet in sheets:
            _write_sheet(workbook, sheet)


def _write_sheet(workbook: Workbook, sheet: Sheet) -> None:
    @cache
    def with_decimals(places: int) -> Format:
        return workbook.add_format({"num_format": f"#,##0.{'0' * places}".rstrip(".")})

    as_day = workbook.add_format({"num_format": "yyyy-mm-dd", "align": "left"})
    worksheet, row, part = _add_worksheet(workbook, sheet.name, sheet.widths), 0, 1
    for values in sheet.rows:
        if row == ROWS_PER_WORKSHEET:
            row, part = 0, part + 1
            worksheet = _add_worksheet(workbook, f"{sheet.name}, part {part}", sheet.widths)
        row += 1
        for column, value in enumerate(values):
            if isinstance(value, Decimal):
                worksheet.write_number(row, column, value, with_decimals(max(-int(value.as_tuple().exponent), 0)))
            elif isinstance(value, int):
                worksheet.write_number(row, column, value)
            elif isinstance(value, date):
                worksheet.write_datetime(row, column, value, as_day)
            elif value:
                worksheet.write_string(row, column, str(value))
    worksheet.autofilter(0, 0, row, len(sheet.widths) - 1)
    for place, note in enumerate(sheet.notes, row + 2):
        worksheet.write_string(place, 0, note)


def _add_worksheet(workbook: Workbook, name: str, widths: Mapping[str, int]) -> Worksheet:
    worksheet = workbook.add_worksheet(name)
    for column, width in enumerate(widths.values()):
        worksheet.set_column(column, column, width)
    worksheet.write_row(0, 0, list(widths), workbook.add_format({"bold": True}))
    worksheet.freeze_panes(1, 0)
    return worksheet
