"""A file that would take minutes or gigabytes is refused before it does."""

import io
import json
from itertools import chain, repeat

import pytest
import xlsxwriter
from django.core.management import CommandError, call_command

from partners import strict_json
from payouts.models import FilePart
from payouts.tables import opening, rows
from payouts.tables.errors import TableError
from payouts.tables.grids import grids_in
from payouts.tables.mappings import Column

COLUMNS = [Column("name", "name", required=True), Column("amount", "amount", required=True)]
START = b"Name,Amount\nAnn,5\n"


def read(data):
    return [row.values for row in rows.read_rows(data, COLUMNS, max_rows=10)]


def workbook(last_column):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["Name", "Ann"])
        sheet.write_column(0, 1, ["Amount", 0])
        sheet.write(5, last_column, "stray")
    return content.getvalue()


@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (lambda: b"Name,Amount" + b"," * 16_000 + b"\nAnn,5" * 100, "more than 200 columns"),
        (lambda: b"x," * 16_000 + START, "more than 200 columns"),
        (lambda: workbook(200), "more than 200 columns"),
        (lambda: START + b"\n" * 2_001_000, "Empty rows count too"),
        (lambda: START + b"\r" * 2_001_000, "Empty rows count too"),
        (lambda: START + b"," * 1_000_001, "A row has more than 1,000,000 characters"),
        (lambda: START + (b'"\n"' + b"," * 1000) * 1000, "A row has more than 1,000,000 characters"),
        (lambda: START + b"Name,Amount\n" * 6, "More than 5 rows hold nothing"),
        (lambda: START + "\u200b,\n".encode() * 6, "More than 5 rows hold nothing"),
    ],
)
def test_a_table_past_a_limit_is_refused(monkeypatch, make, refusal):
    monkeypatch.setattr(rows, "MAX_PASSED_OVER", 5)
    with pytest.raises(TableError, match=refusal):
        read(make())


def test_a_table_at_the_limits_is_read(monkeypatch):
    monkeypatch.setattr(rows, "MAX_PASSED_OVER", 5)
    assert [each[:2] for each in read(b"Name,Amount" + b"," * 198 + b"\n, ,\n" * 99 + b"Ann,5")] == [["Ann", "5"]]
    assert [each[:2] for each in read(workbook(199))] == [["Ann", 0]]


@pytest.mark.parametrize(
    ("first", "filler", "refusal"),
    [(START, b"x", "A row has more"), (START, b"\n", "2,000,000 rows"), (b"PK\x03\x04", b"x", "larger than 2 MB")],
)
def test_a_huge_file_is_not_read_to_its_end(monkeypatch, first, filler, refusal):
    monkeypatch.setattr(opening, "MAX_WORKBOOK_BYTES", 2 * 2**20)
    pieces = chain([first], repeat(filler * 2**20, 20))
    with pytest.raises(TableError, match=refusal):
        grids_in(lambda: pieces)
    assert len(list(pieces)) > 10


def test_a_command_refuses_a_huge_history_without_storing_it(db, tmp_path):
    (path := tmp_path / "history").write_bytes(START + b"\n" * 2_001_000)
    with pytest.raises(CommandError, match="more than 2,000,000 rows"):
        call_command("importledger", path)
    assert not FilePart.objects.exists()
    with pytest.raises(CommandError, match="up to 500,000 lines"):
        call_command("importobservations", path)
    with path.open("ab") as file:
        file.truncate(2**30)
    with pytest.raises(CommandError, match="larger than 512 MB"):
        call_command("importobservations", path)


def test_a_json_object_may_have_a_thousand_keys():
    assert len(strict_json.loads(json.dumps(dict.fromkeys(range(1000))))) == 1000
    with pytest.raises(ValueError, match="An object has more than 1,000 keys"):
        strict_json.loads(json.dumps({"payouts": [dict.fromkeys(range(1001))]}))
