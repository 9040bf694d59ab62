"""A table as people save it reads as a clean one, or is refused with the cause."""

import gzip
import io
import zipfile
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from payouts.reconcile.formats import reading
from payouts.reconcile.formats.contents import ParsedSection
from payouts.tables import grids, opening
from payouts.tables.errors import NeedsMappingError
from project.devtools.harness import CHECKOUT
from tests.support.tables import HEADER, mapping, plain, read, refusal, seen, utc, workbook

TOP = f"{HEADER},status,fee,partner_reference,description"
FIRST, SECOND = "a-1,1250.50,ZMW,2026-03-04,paid,1.5,007,José", "a-2,20,ZMW,2026-03-14,failed,,8,"
CLEAN = f"{TOP}\n{FIRST}\n{SECOND}\n"
CELLS = [
    TOP.split(","),
    ["a-1", 1250.5, "ZMW", date(2026, 3, 4), "paid", 1.5, "007", "José"],
    ["a-2", 20, "ZMW", date(2026, 3, 14), "failed", None, 8],
]
FIELDS = "reference amount currency day at kind fee partner_reference text"


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,,\n")),
        CLEAN.strip(),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace(",8,", ",8.0,"),
        CLEAN.replace(",", ";")
        .replace("1250.50", "1.250,50")
        .replace("1.5;", "1,5;")
        .replace("2026-03-", "03/")
        .replace("03/04", "04.03.2026")
        .replace("03/14", "14.03.2026"),
        CLEAN.replace(TOP, TOP.upper().replace("_", " ")).replace("ZMW", "zmw").replace("paid", "SUCCESSFUL"),
        CLEAN.replace("amount", "Amount (ZMW)").replace("1250.50", '"K 1,250.50"').replace(",,8", ",N/A,8"),
        CLEAN.replace("007", '="007"').replace("a-1", "'a-1").replace("a-2", "\u200ba-2\u00a0"),
        "\n".join(", ".join(f'"{cell}"' for cell in row.split(",")) for row in CLEAN.splitlines()),
        f"sep=,\nAcme Ltd, Lusaka\nPrinted:,2026-04-01\n\n{CLEAN}",
        f"Acme Ltd,Page one\n{TOP}\n{FIRST}\nAcme Ltd,Page one\n{TOP}\n{SECOND}",
        f"{TOP}\n2026-03-04\n{FIRST}\nSubtotal,1250.50\n-----,-----\n{SECOND}",
        *(f"{CLEAN}{end}" for end in ("Total,1270.50", "TOTAL ZMW,1250.50,ZMW,2026-03-31", ",1270.50,,,,1.5")),
        *(f"{CLEAN}{end}" for end in ("End of report", "Count,2", "Made by the portal, 2026-04-01", "\x1a")),
        gzip.compress(CLEAN.encode()),
        workbook(CELLS),
        (CHECKOUT / "tests/files/statement.xls").read_bytes(),
        workbook([["Cover"]], [["Report"], [], *([None, *row] for row in CELLS), [None, "Total", 1270.5]]),
    ],
    ids=lambda data: "",
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(data):
    contents = read(data)
    assert seen(contents, FIELDS) == [
        "a-1 -1250.5 ZMW 2026-03-04 - payment 1.5 007 José",
        "a-2 -20 ZMW 2026-03-14 - failed 0 8 -",
    ]
    assert (contents.entries, contents.totals) == (1, {"ZMW": (Decimal("1250.50"), 0)})
    assert contents.sections == [ParsedSection("", "ZMW", utc(2026, 3, 3, 22), utc(2026, 3, 14, 22))]
    assert (contents.remarks, contents.mapping) == ((), None)


def test_a_batchs_total_is_a_line_only_if_it_has_a_date():
    assert seen(read(f"{HEADER}\nBatch total,5,ZMW,2026-03-04\nBatch total,5,ZMW"), "row") == ["2"]


def test_lines_that_are_alike_are_both_kept():
    assert seen(read(f"{TOP}\n{FIRST}\n{FIRST}"), "row reference") == ["2 a-1", "3 a-1"]


@pytest.mark.parametrize("odd", ['"two\nlines, quoted"', '5" pipe', '5" by 3"'])
def test_rows_keep_their_numbers_and_text_across_chunks(odd, monkeypatch):
    monkeypatch.setattr(grids, "CHUNK_CHARACTERS", 70)
    texts = [odd if number % 4 == 3 else "x" for number in range(12)]
    rows = "".join(f"r{number},5,ZMW,2026-03-04,{text}\n\n" for number, text in enumerate(texts))
    lines = read(f'"A\ntitle"\n{HEADER},description\n{rows}').lines
    assert lines["row"].to_list() == list(range(3, 27, 2))
    assert lines["text"].to_list() == [text.strip('"') if text[0] == '"' else text for text in texts]


def test_the_encoding_is_found_however_late_it_shows(monkeypatch):
    monkeypatch.setattr(opening, "SAMPLE_BYTES", 200)
    for encoding in ("utf-8", "cp1252", "utf-16"):
        data = "\n".join([TOP, *[SECOND] * 20, FIRST]).encode(encoding)
        assert read(data).lines["text"][-1] == "José"


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        *((each, "1234.5") for each in ("1,234.50", "1.234,50", "1 234,5", "1'234.50", "1\u202f234,50", "+1234.5000")),
        *((each, "1234.5") for each in ("ZMW 1,234.50", "1234.50ZMW", "K1,234.50", "$1234.5", "1.2345E+03")),
        *(
            (each, "1234.5")
            for each in ("-1234.50", "(1,234.50)", "1234.50-", "\u22121234.5", "1,234.50 DR", "K-1234.5")
        ),
        ("12,34,567.00", "1234567"),
        ("1.234.567", "1234567"),
        ("Rs. 100", "100"),
        ("0,125", "0.125"),
        ("1234.567", "1234.567"),
        (".5", "0.5"),
        ("99999999999999.9999", "99999999999999.9999"),
    ],
)
def test_spellings_of_an_amount(written, amount):
    assert seen(read(plain(amounts=[written])), "amount") == [f"-{amount}"]


@pytest.mark.parametrize(
    "written",
    ["", "abc", "12k", "5 mn", "1O0", "1,2,3", "1.2.3", "12 34", "--5", "5%", "NaN", "0.12345", "1" * 15, "1E+30"],
)
def test_what_is_no_amount_refuses_the_file(written):
    said = refusal(plain(amounts=["5", written]))
    assert said.startswith(f"Row 3, column “amount”: {f'“{written}”' if written else 'an empty cell'} is not an amount")


@settings(max_examples=20)
@given(st.lists(st.decimals("0.01", 10**9, places=2), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_amounts_are_exact_in_any_notation(amounts, marks):
    written = [f"{amount:,}".translate(str.maketrans(",.", marks)) for amount in amounts]
    assert read(plain(amounts=written)).lines["amount"].to_list() == [-amount for amount in amounts]


@pytest.mark.parametrize(
    ("amounts", "mark", "first"),
    [
        (["1.234", "2,50"], None, "-1234"),
        (["1.234", "2.50"], None, "-1.234"),
        (["1,234", "1,234,567"], None, "-1234"),
        (["1.234"], ",", "-1234"),
        (["1,234"], ",", "-1.234"),
    ],
)
def test_the_rest_of_the_column_or_the_mapping_settles_the_decimal_mark(amounts, mark, first, monkeypatch):
    monkeypatch.setattr(grids, "CHUNK_CHARACTERS", 1)
    assert seen(read(plain(amounts=amounts), mapping(decimal_mark=mark)), "amount")[0] == first


def test_a_decimal_mark_is_never_guessed():
    said = refusal(plain(amounts=["5", "1.234"]), error=NeedsMappingError)
    assert said.startswith("Row 3, column “amount”: “1.234” could have decimals or thousands")
    assert "both “2.50” in row 3 and “2,50” in row 4" in refusal(plain(amounts=["1.234", "2.50", "2,50"]))
    assert "decimal comma" in refusal(plain(amounts=["2.50"]), mapping(decimal_mark=","), error=NeedsMappingError)


def test_numeric_cells_are_unchanged_under_a_decimal_comma_mapping():
    rows = [[f"r{n}", amount, "KWD", "2026-03-04"] for n, amount in enumerate([1.234, "1.234", 0.1 + 0.2, "2,5"])]
    contents = read(workbook([HEADER.split(","), *rows]), mapping(decimal_mark=","))
    assert seen(contents, "amount") == ["-1.234", "-1234", "-0.3", "-2.5"]


def test_minor_units_follow_the_currency():
    data, saved = f"{HEADER}\na,1050,NGN,2026-03-04\nb,1050,UGX,2026-03-04", mapping(in_minor_units=True)
    assert seen(read(data, saved), "amount") == ["-10.5", "-1050"]
    assert "Row 2 has an amount with decimals" in refusal(plain(amounts=["10.50"]), saved, error=NeedsMappingError)


@pytest.mark.parametrize(
    "written",
    [
        *(
            "2026/3/14",
            "14/03/2026",
            "3/14/2026",
            "14.03.26",
            "14-MAR-26",
            "Saturday, March 14th, 2026",
            "14 März 2026",
        ),
        *("20260314", "14032026", "46095", "2026-03-14 00:00:00"),
    ],
)
def test_spellings_of_a_day(written):
    assert seen(read(plain(dates=[written])), "day at") == ["2026-03-14 -"]


@pytest.mark.parametrize(
    "written",
    [
        *("2026-03-14T23:05:00Z", "2026-03-14 23:05 UTC", "2026-03-15T04:35:00+05:30", "2026-03-14 19:35:00-0330"),
        *("2026-03-15 01:05:00.000", "15/03/2026 1:05", "3/15/2026 1:05:00 AM", "14 Mar 2026, 11:05 pm GMT"),
        *("2026-03-15 02:05 EAT", "Sun Mar 15 01:05:00 2026", "15.03.2026 01.05.00", "20260315010500"),
        *("1773529500", "1773529500000", "46096.0451389"),
    ],
)
def test_spellings_of_a_time_whose_day_is_the_partners(written):
    assert seen(read(plain(dates=[written])), "day at") == ["2026-03-15 2026-03-14 23:05:00"]


def test_a_time_may_be_in_its_own_column_or_in_a_zone_that_the_file_names():
    expected = ["2026-03-04 08:30:15.250000"]
    assert seen(read(f"{HEADER},time\na,5,ZMW,2026-03-04,10:30:15.25"), "at") == expected
    assert seen(read(f"{HEADER} (UTC)\na,5,ZMW,2026-03-04 08:30:15.25"), "at") == expected
    assert seen(read(f"Time zone:,Africa/Lagos\n{HEADER}\na,5,ZMW,2026-03-04 09:30:15.25"), "at") == expected
    assert seen(read(plain(dates=["2026-03-04 11:30:15.25"]), mapping(zone="Africa/Nairobi")), "at") == expected


def test_summer_time():
    contents = read(plain(dates=["2026-03-29 01:30", "2026-03-29 03:30"]), zone=ZoneInfo("Europe/Berlin"))
    assert seen(contents, "at") == ["2026-03-29 00:30:00", "2026-03-29 01:30:00"]


@pytest.mark.parametrize(
    "written", ["", "soon", "2026-02-30", "2026-03-04 25:00", "2026-03-04 10:61", "1970-01-01", "7"]
)
def test_what_is_no_date_refuses_the_file(written):
    said = refusal(plain(dates=["2026-03-04", written]))
    assert said.startswith("Row 3, column “date”")
    assert said.endswith("is not a date.")


def test_the_column_the_period_or_the_mapping_settles_the_order_of_dates():
    assert seen(read(plain(dates=["03/04/2026", "13/04/2026"])), "day")[0] == "2026-04-03"
    assert seen(read(plain(dates=["03/04/2026", "03/14/2026"])), "day")[0] == "2026-03-04"
    assert seen(read(f"From 03/01/2026 to 03/31/2026\n{plain(dates=['03/04/2026'])}"), "day") == ["2026-03-04"]
    for order, day in {"dmy": "2027-04-03", "mdy": "2027-03-04", "ymd": "2003-04-27"}.items():
        assert seen(read(plain(dates=["03/04/27"]), mapping(date_order=order)), "day") == [day]
    dotted = read(plain(dates=["03.04.2026"]))
    assert (seen(dotted, "day"), len(dotted.remarks)) == (["2026-04-03"], 1)


def test_the_order_of_dates_is_never_guessed():
    said = refusal(plain(dates=["04/04/2026", "03/04/2026"]), error=NeedsMappingError)
    assert said.startswith("Row 3, column “date”: “03/04/2026” could be 4 March 2026 or 3 April 2026")
    assert "26 March 2025 or 25 March 2026" in refusal(plain(dates=["25/03/26"]), error=NeedsMappingError)
    assert "another order than “13/04/2026” in row 2" in refusal(plain(dates=["13/04/2026", "04/13/2026"]))
    assert "Row 2" in refusal(plain(dates=["13/04/2026"]), mapping(date_order="mdy"), error=NeedsMappingError)
    half_converted = [HEADER.split(","), ["a", 5, "ZMW", date(2026, 12, 4)], ["b", 5, "ZMW", "13/04/2026"]]
    assert "swapped days and months" in refusal(workbook(half_converted))


def test_phone_numbers_that_a_spreadsheet_made_numbers():
    phones = ["+260760000123", "260760000123.0", "2.60760000123E+11", "+260 76 000 0123"]
    phones += ['"260,760,000,123"', "260.760.000.123", "260760000123 \u2013 Amani", "2.6076E+11"]
    contents = read("\n".join([f"{HEADER},account", *(f"a,5,ZMW,2026-03-04,{phone}" for phone in phones)]))
    assert seen(contents, "account") == ["260760000123"] * 7 + ["-"]
    assert contents.remarks[0].startswith("Row 9, column “account”: “2.6076E+11” has been rounded")
    cells = [
        [*HEADER.split(","), "account"],
        [1042, 5, "ZMW", datetime.fromisoformat("2026-03-04 10:00"), 260760000123],
    ]
    assert seen(read(workbook(cells)), "reference account at") == ["1042 260760000123 2026-03-04 08:00:00"]


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("Completed,payout", "payment -5"),
        ("in_progress,whatever", "pending -5"),
        ("Reversed,payout", "return 5"),
        ("paid,Transfer fee", "fee -5"),
        ("paid,Top-up", "top_up 5"),
        ("paid,CREDIT", "credit 5"),
    ],
)
def test_words_say_what_a_row_is(words, line):
    assert seen(read(f"{HEADER},Payment status,Type\na,5,ZMW,2026-03-04,{words}"), "kind amount") == [line]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"{HEADER},status\na,5,ZMW,2026-03-04,Sent", "Row 2, column “status”: “Sent” is not a known status"),
        (f"{HEADER},outcome\na,5,ZMW,2026-03-04,", "an empty cell is not a known status"),
        (f"{HEADER},Status (final)\na,5,ZMW,2026-03-04,Held", "“Held” is not a known status"),
        (f"{HEADER},Paid?\na,5,ZMW,2026-03-04,no", "“no” is not a known status"),
        (f"{HEADER},type\na,5,ZMW,2026-03-04,Refund", "“Refund” is not a known type"),
        (f"{HEADER},amount\na,5,ZMW,2026-03-04,6", "“amount”, “currency”, “date”, “amount (2)”"),
        (f"{HEADER},Bank status,Our status\na,5,ZMW,2026-03-04,paid,failed", "No preset or saved mapping fits"),
        (f"{HEADER}\na,5,,2026-03-04", "Row 2, column “currency”"),
        (plain(amounts=["5", "-6"]), "“-6” is negative, but “5” in row 2 is not"),
        (plain(amounts=["5 CR"]), "is a credit"),
        ("Acme\nWhen;Who;How much\n2026-03-04;A;5", "headings in row 2: “When”, “Who”, “How much”"),
    ],
)
def test_what_a_mapping_could_settle_asks_for_one(data, cause):
    assert cause in refusal(data, error=NeedsMappingError)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def with_member(data, name, change):
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = {each: archive.read(each) for each in archive.namelist()}
    return zipped(**members | {name: change(members[name])})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n", "This is a PDF"),
        (b"\x89PNG\r\n\x1a\n", "This is an image"),
        (b'{"lines": []}', "This is JSON"),
        (b"<?xml version='1.0'?><Document><CstmrCdtTrfInitn/></Document>", "XML of another kind"),
        (b"<html><table></table></html>", "a web page with no table"),
        (zipped(**{"a.csv": CLEAN}), "a ZIP archive"),
        (zipped(**{"word/document.xml": ""}), "a Word document"),
        (gzip.compress(gzip.compress(CLEAN.encode())), "an archive"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (workbook(CELLS)[:-40], "damaged"),
        (bytes(range(256)), "not a CSV file"),
        ("Dear Amani,\nthe statement, as you asked, is attached.", "This is not a statement"),
        (f"{FIRST}\n{SECOND}", "a row of headings"),
        ("reference,amount,currency,name,country,method,account,provider\na,5,ZMW,A,ZM,bank,1,b", "a payout file"),
        (f"{TOP}\n\nTotal,0", "no line under the headings in row 1"),
        (workbook(CELLS, CELLS), "Several sheets hold a statement: Sheet1, Sheet2"),
        (f"{CLEAN}a-3", "Row 4"),
        (f"{CLEAN}a-3,12", "Row 4"),
        (f"{CLEAN}Total Energies,12,ZMW,,paid", "Row 4, column “date”"),
        (f"{CLEAN},12", "Row 4 has the amount 12 but no date, and is not the total"),
        (f'{CLEAN}a-3,"12,ZMW,2026-03-04\n', "Row 4 cannot be read"),
        (f"{HEADER}\na,1,250.50,ZMW,2026-03-04", "Row 2 has more cells than the header"),
        (f"{HEADER}\na,5,\x1b[1mZMW,2026-03-04", "“ [1mZMW” is not"),
        (f"{HEADER}\na,5,Kwacha,2026-03-04", "“Kwacha” is not an ISO 4217"),
        (plain(amounts=["€5"]), "“€5” is in another currency"),
        (f"{HEADER}\n1.23457E+17,5,ZMW,2026-03-04", "Row 2, column “reference”: “1.23457E+17” has been rounded"),
        (workbook([CELLS[0], [123456789012345678, *CELLS[1][1:]]]), "has been rounded"),
        (workbook([CELLS[0], [date(2026, 1, 2), *CELLS[1][1:]]]), "has been made a date"),
        (
            with_member(
                workbook(CELLS),
                "xl/worksheets/sheet1.xml",
                lambda xml: xml.replace(b'"F2"><v>1.5', b'"F2" t="e"><v>#N/A'),
            ),
            "column “fee”: “#N/A” is not an amount",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(data, cause):
    assert cause in refusal(data)


def test_past_a_limit_a_file_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_STATEMENT_BYTES", 2**20)
    monkeypatch.setattr(opening, "MAX_UNPACKED_BYTES", 2**20)
    assert "larger than 1 MB" in refusal(b"x" * (2**20 + 1))
    assert "unpacks to more than 1 MB" in refusal(gzip.compress(b"x" * 2**21))
    assert "unpacks to more than 1 MB" in refusal(with_member(workbook(CELLS), "xl/styles.xml", lambda _: " " * 2**21))
    assert "unpacks to more than 1 MB" in refusal(workbook([CELLS[0], *[["x" * 30_000]] * 40]))
    assert "more than 200 columns" in refusal(f"{HEADER}{',x' * 300}\n{FIRST}")
    monkeypatch.setattr(grids, "MAX_ROWS", 5)
    for end in "\n\r":
        assert "rows. Split it." in refusal(end.join([TOP, *[FIRST] * 9]))


def test_entities_in_a_spreadsheet_are_not_expanded():
    def with_entity(xml):
        return xml.replace(b"<sst", b'<!DOCTYPE sst [<!ENTITY a "boom">]><sst').replace(b"a-1", b"&a;")

    assert "damaged" in refusal(with_member(workbook(CELLS), "xl/sharedStrings.xml", with_entity))


def test_what_looks_wrong_but_can_be_read_is_remarked_on():
    assert read(f"{CLEAN}Total,999").remarks[0].startswith("The total in row 4 is 999")
    assert read(f"{CLEAN}a-3,5,ZMW,,pending").remarks[0].startswith("Row 4 moved no money and has no date")
    (remark,) = read(plain(amounts=["1000.005"])).remarks
    assert "Row 2 has more decimals than ZMW" in remark


@pytest.mark.parametrize(
    ("title", "dates", "since", "until"),
    [
        ("", ["2026-03-04 12:00:30", "2026-03-04 10:00:00"], (4, 8), (4, 10, 0, 31)),
        ("Period: 1 March 2026 - 9 March 2026", ["2026-03-04 10:00"], (0, 22), (9, 22)),
        ("From:,02/03/2026\nTo:,13/03/2026", ["2026-03-04"], (1, 22), (13, 22)),
        ("02/03/2026 to 09/03/2026", ["2026-03-04"], (3, 22), (4, 22)),
        ("From,2026-03-04 09:00,To,2026-03-04 23:59", ["2026-03-04 10:00"], (4, 7), (4, 22)),
        ("Period: 2026-03-01 to 2026-03-03", ["2026-03-04"], (3, 22), (4, 22)),
        ("Opened 2026-01-01; printed 2026-04-01", ["2026-03-04"], (3, 22), (4, 22)),
    ],
)
def test_a_table_covers_its_period_or_else_its_lines(title, dates, since, until):
    (section,) = read(f"{title}\n{plain(dates=dates)}").sections
    assert section.since == (utc(2026, 3, *since) if since[0] else utc(2026, 2, 28, 22))
    assert section.until == utc(2026, 3, *until)


LEDGER = ["a,10,ZMW,2026-03-04,89,1", "b,20,ZMW,2026-03-04,69,", "c,30,ZMW,2026-03-05,39,", "d,40,ZMW,2026-03-05,-1,"]


@pytest.mark.parametrize(
    "rows",
    [
        LEDGER,
        LEDGER[::-1],
        [LEDGER[place] for place in (3, 1, 2, 0)],
        [row.replace(",89,", ",,").replace(",39,", ",,") for row in LEDGER],
        ["Opening balance,100,ZMW,2026-03-04", "a,101,ZMW,2026-03-04", "Closing balance:,(1.00)"],
    ],
)
def test_balances_come_from_a_running_balance_or_from_their_own_rows(rows):
    (section,) = read("\n".join([f"{HEADER},balance,fee", *rows])).sections
    assert (section.opening, section.closing) == (100, -1)


def test_each_currency_is_a_section():
    contents = read(f"{HEADER},balance\na,5,ZMW,2026-03-04,95\nb,7,KES,2026-03-04,3")
    assert [(each.currency, each.opening, each.closing) for each in contents.sections] == [
        ("KES", 10, 3),
        ("ZMW", 100, 95),
    ]
    assert seen(contents, "section currency") == ["1 ZMW", "0 KES"]
    assert contents.totals == {"KES": (7, 0), "ZMW": (5, 0)}


def test_the_first_mapping_that_fits_is_used_unless_the_file_has_a_new_status_column():
    columns = {"date": "When", "amount": "How much"}
    other, signed = mapping({"date": "When", "amount": "Sum"}), mapping(columns, currency="ZMW", signs="positive_out")
    contents = read("WHEN,how much,Note\n2026-03-04,5,\n2026-03-04,-6,", other, signed, mapping(columns))
    assert (contents.mapping, contents.format, seen(contents, "kind amount")) == (
        signed,
        "Ours",
        ["payment -5", "credit 6"],
    )
    assert "No preset" in refusal("When,How much,Status\n2026-03-04,5,failed", signed, error=NeedsMappingError)


def in_currency(currency, *amounts):
    return plain(amounts=amounts).replace("ZMW", currency)


@pytest.mark.parametrize("amounts", [("50,000", "1,250", "900"), ("50.000", "1.250", "900")])
def test_a_currency_with_no_decimals_shows_the_thousands_separator(amounts):
    assert read(in_currency("UGX", *amounts)).totals["UGX"].debit == 52_150


@pytest.mark.parametrize("cells", [("UGX", "50,000"), ("UGX", "1,250", "1.250"), ("ZMW", "1,250"), ("KWD", "1.234")])
def test_an_amount_that_could_be_two_still_asks(cells):
    assert "decimals or thousands" in refusal(in_currency(*cells), error=NeedsMappingError)


def test_only_a_floats_noise_is_dropped_from_an_amount():
    noisy = ["250.50000000000003", "250.49999999999997", "0.30000000000000004", "1250000,1000000001"]
    assert seen(read(plain(amounts=noisy)), "amount") == ["-250.5", "-250.5", "-0.3", "-1250000.1"]
    for fine in ("250.500000001", "123456789012.12345", "33.333333333333336"):
        assert "more than four decimals" in refusal(plain(amounts=[fine]))


def test_a_footer_with_a_date_is_left_out_unless_it_could_be_a_line():
    for footer in ("Generated,2026-03-06", "Printed on,06/03/2026 10:15,Amani", "Exported,,,2026-03-06"):
        assert read(f"{CLEAN}{footer}\n").lines.equals(read(CLEAN).lines)
    for damaged in ("a-3,2026-03-06", "rent,2026-03-06", "Generated,5,ZMW", "Generated,,ZMW,2026-03-06,paid"):
        assert "Row 4" in refusal(f"{CLEAN}{damaged}\n")
