"""Reading statements that are tables."""

import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import xlsxwriter

from payouts.reconcile.formats.contents import LINES
from payouts.reconcile.formats.reading import read_statement
from payouts.tables.errors import NeedsMappingError, UnreadableFileError

LUSAKA = ZoneInfo("Africa/Lusaka")  # two hours ahead of UTC
HEADER = "reference,amount,currency,date"


def read(data, *mappings, zone=LUSAKA):
    contents = read_statement(data.encode() if isinstance(data, str) else data, zone, mappings)
    assert contents.lines.schema == LINES
    return contents


def refusal(data, *mappings, error=UnreadableFileError):
    with pytest.raises(UnreadableFileError) as raised:
        read(data, *mappings)
    assert isinstance(raised.value, NeedsMappingError) == (error is NeedsMappingError), raised.value
    return str(raised.value)


def seen(contents, names):
    """Each line as the text of those fields, with a dash for one that is empty."""
    rows = contents.lines.select(names.split()).rows()
    return [" ".join("-" if value is None else _text(value) for value in row) for row in rows]


def _text(value):
    return f"{value.normalize():f}" if hasattr(value, "normalize") else str(value).removesuffix("+00:00")


def plain(*, amounts=None, dates=None):
    count = len(amounts or dates)
    rows = zip(amounts or ["5"] * count, dates or ["2026-03-04"] * count, strict=True)
    return "\n".join([HEADER, *(f'r{n},"{amount}",ZMW,"{day}"' for n, (amount, day) in enumerate(rows, 2))])


def mapping(columns=None, **settings):
    columns = columns or {name: name for name in HEADER.split(",")}
    return {"name": "Ours", "columns": columns, "is_saved": True, **settings}


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def workbook(*sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()
