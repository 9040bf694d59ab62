import csv
import io
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from decimal import Decimal

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from payouts.tables import opening
from payouts.tables.amount_grammar import possible_amounts
from payouts.tables.cells import identifier_of, text_of
from payouts.tables.errors import CellError, NeedsMappingError, TableError
from payouts.tables.mappings import Column, TableMapping
from payouts.tables.rows import read_rows
from payouts.tables.writing import csv_pieces, xlsx_response

COLUMNS = [
    Column("reference", "ref(erence)?", required=True),
    Column("name", "name", required=True),
    Column("note", "note", label="Note"),
]
CLEAN = "Reference,Name\n007,José\n8,Amani\n"
EXPECTED = [["007", "José", ""], ["8", "Amani", ""]]


def read(data, mapping=None):
    rows = read_rows(data.encode() if isinstance(data, str) else data, COLUMNS, mapping, max_rows=10)
    return [["|".join(map(text_of, row.cells(column.name))) for column in COLUMNS] for row in rows]


def workbook(*sheets, stray=None):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
        if stray:
            sheet.write(stray, "x")
    return content.getvalue()


TABLE = [["Report"], [], ["Reference", "Name"], ["007", "José"], [8, "Amani"]]


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,\n")),
        f"sep=,\nOur answers, as asked\n\n{CLEAN}",
        'NAME (full),Other, ref. \nJosé,"a,\nb",="007"\n\u200bAmani\u00a0,,8',
        "Reference,Name\n'007,José\nReference,Name\n8,Amani",
        workbook(TABLE),
        workbook([["Cover"]], [], TABLE),
    ],
    ids=lambda data: repr(data[:10]),
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(data):
    assert read(data) == EXPECTED


def test_every_column_of_a_kind_is_given():
    assert read("Ref,Name,name,Reference\n1,A,B,") == [["1", "A|B", ""]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["€", "é", "a,€5", "\x01Zoë", "Encoding: cp1252, é"])
def test_even_a_short_text_is_read_in_its_own_encoding(text, encoding):
    assert opening.as_text(text.encode(encoding)).read() == text


@given(
    st.sampled_from([b"", b"\xff\xfe"]),
    st.lists(st.sampled_from([b"a", b"a" * 16, b"a" * 33, b"\xc9", b"\x80", b"\x81", b"\xd8", b"\xdc", "😀".encode()])),
)
def test_the_encoding_is_the_first_that_the_whole_file_is_valid_in(start, pieces):
    data, expected, found = start + b"".join(pieces), None, None
    for encoding in ("cp1252", "utf_16" if start else "utf_8_sig"):
        with suppress(UnicodeDecodeError):
            expected = data.decode(encoding)
    with suppress(TableError):
        found = opening.as_text(data).read()
    assert found == expected


@pytest.mark.parametrize(("ending", "encoding"), [("😀", "utf-8"), ("é", "cp1252"), ("😀", "utf-16")])
def test_a_late_letter_decides_the_encoding_and_the_file_is_not_held_as_text(ending, encoding, monkeypatch):
    monkeypatch.setattr(opening, "SAMPLE_BYTES", 4096)
    data = ("a,1\n" * 250_000 + ending).encode(encoding)
    tracemalloc.start()
    text = opening.as_text(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (text.read()[-2:], peak < len(data) / 2) == (f"\n{ending}", True)


def test_a_mapping_overrides_the_headings_that_would_be_recognised():
    data, columns = "Acme\nRef,Code,Name,Who,Note\n1,2,A,B,hi", {"reference": "CODE", "name": "Who"}
    assert read(data, TableMapping("Ours", columns)) == [["2", "B", "hi"]]
    for left_out in ("headings", "ignored"):
        assert read(data, TableMapping("Ours", columns, **{left_out: ("Note",)})) == [["2", "B", ""]]
    with pytest.raises(NeedsMappingError, match="headed “Remark”"):
        read(data, TableMapping("Ours", columns | {"note": "Remark"}))
    with pytest.raises(TableError, match="minor units"):
        read(data, TableMapping("Ours", columns, in_minor_units=True))


def test_a_web_process_holds_no_polars_until_it_reads_a_file():
    script = "import sys, django; django.setup(); import project.urls; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False"]


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    for data in (workbook(TABLE), f"Report\n\n{CLEAN}".encode()):
        assert [row.number for row in read_rows(data, COLUMNS, max_rows=10)] == [4, 5]


def zipped(name, content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        ("Reference,Name\n", "no rows"),
        ("Reference,Who\n1,A", "headed “Name”.*Row 1.*“Reference”, “Who”"),
        ("Reference,Name\n1,Mfano, Amani", "Row 2 has more cells"),
        ('Reference,Name\n1,A\n2,"B\n3,C', "Row 3 cannot be read"),
        ("Reference,Name\n" + "1,A\n" * 11, "more than 10 rows"),
        *((data, "not a CSV") for data in [b"%PDF-1.7\n", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "<data><row>"]),
        (zipped("content.xml", "<a/>"), "save it from there as XLSX"),
        (workbook(TABLE)[:900], "damaged"),
        (workbook(TABLE, TABLE), "Several sheets"),
        (workbook(TABLE, stray="XFD6000"), "stray cell"),
        (zipped("xl/workbook.xml", " " * 300_000), "unpacks to more"),
    ],
    ids=lambda value: repr(value[:10]),  # short of a ZIP's time
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, cause, monkeypatch):
    monkeypatch.setattr(opening, "MAX_UNPACKED_BYTES", 200_000)
    with pytest.raises(TableError, match=cause):
        read(data)


@pytest.mark.parametrize("cell", ["2.6076E+11", "2,6076E+11", 1.2345678901234568e17])
def test_an_identifier_that_a_spreadsheet_rounded_is_refused(cell):
    assert identifier_of(260760000123.0) == "260760000123"
    with pytest.raises(CellError, match="rounded"):
        identifier_of(cell)


@pytest.mark.parametrize(
    ("cells", "amounts"),
    [
        (
            ["1234.50", "1,234.50", "1.234,50", "1 234,5", "1'234.50", "ZMW 1,234.50", "-1234.5", "(1,234.50)", 1234.5],
            ["1234.5"],
        ),
        (["Ksh. 1,234.50", "1,234.50 KES", "K1234.50", "1.2345E+03", "\uff11234.50"], ["1234.5"]),
        (["1.234", "1,234"], ["1.234", "1234"]),
        (["12,34,567.00"], ["1234567"]),
        ([0.1 + 0.2, "0,300", ".3"], ["0.3"]),
        (["", "n/a", "1.2.3", "1,2,3", "12-34"], []),
    ],
)
def test_an_amount_has_every_reading_that_its_spelling_allows(cells, amounts):
    for cell in cells:
        assert possible_amounts(cell) == set(map(Decimal, amounts)), cell


@given(st.text(st.sampled_from("=+-@\t\r\n ,;\"'a1"), max_size=6))
def test_no_exported_cell_is_a_formula(text):
    _, (cell,) = csv.reader(io.StringIO("".join(csv_pieces(["Heading"], [[text]])), newline=""))
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(tuple("=+-@"))


def test_a_spreadsheet_keeps_text_as_text():
    content = xlsx_response("a.xlsx", {"Reference": 9, "Name": 9}, [["007", "=1+1"], ["+260", "{=A1}"]], {}).content
    assert read(content) == [["007", "=1+1", ""], ["+260", "{=A1}", ""]]
    assert b"<f" not in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")
