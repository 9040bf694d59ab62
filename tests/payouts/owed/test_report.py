"""The screen, its lines, the workbook, the API and the command agree."""

import json
from datetime import timedelta
from decimal import Decimal
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest
from django.core.management import CommandError, call_command
from python_calamine import CalamineWorkbook

from payouts.models import FeeLine
from payouts.owed.filters import today
from tests.support.discrepancies import discrepancy, statement
from tests.support.owed import figures, post
from tests.support.statements import PAID, sent

FEES = ("partner", "fee_overcharged")


def ago(days):
    return today() - timedelta(days=days)


@pytest.fixture
def findings(desk):
    desk.uncheckable(), desk.uncheckable("other")
    payouts, on = sent(desk, PAID, range(1, 8)), statement(name="=1+1.csv")
    for payout_id, days in zip(payouts, (0, 30, 31, 60, 61, 90, 91), strict=True):
        twice = discrepancy("paid_twice", payout_id, "100", day=ago(days), occurrence=2)
    post(twice, "recovered", "30"), post(twice, "written_off", "5")
    discrepancy("sla_credit", amount="1500", currency="UGX", partner_id="other", day=ago(3))
    discrepancy("charged_not_sent", amount="9.9", partner_id=None, ledger_reference="007", detail="=A1", day=ago(3))
    discrepancy("unknown_line", amount="7", day=ago(3))
    fees = discrepancy("fee_overcharged", amount="84", day=ago(7), payout_count=7)
    amounts = {"amount": 2400, "charged": 36, "allowed": 24, "earlier": 0, "excess": 12, "refunded": 0}
    FeeLine.objects.bulk_create(
        FeeLine(finding=fees, payout_id=each, transfer_number=1, day=ago(days), statement=on, row=days, **amounts)
        for days, each in enumerate(payouts, 1)
    )
    return fees


def owed(*arguments):
    call_command("owed", *arguments, stdout=(printed := StringIO()), stderr=StringIO())
    return printed.getvalue()


def sheets_of(file):
    book = CalamineWorkbook.from_object(file)
    return {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}


def test_every_figure_opens_lines_that_add_up_to_it(findings, signed_in):
    viewer = signed_in("viewer")
    sections = viewer.get("/owed/").context["sections"]
    totals = {each.owed_by: {total.row.currency: total.row.amount for total in each.totals} for each in sections}
    assert totals == {"partner": {"UGX": 1500, "ZMW": 749}, "us": {"ZMW": Decimal("9.9")}, "disputed": {"ZMW": 7}}
    whole, (twice, _) = sections[0].groups[0]
    assert [figure.amount for figure in twice.figures] == [665, 200, 200, 200, 65, 30, 5]

    cut = viewer.get("/owed/", {"since": ago(3), "partner": "main"}).context["sections"][0].totals[0].figures[0]
    assert cut.amount == 136
    firsts = [section.groups[-1][0].figures[0] for section in sections]
    for figure in (*twice.figures, whole.figures[1], cut, *firsts):
        lines = viewer.get(figure.link).context
        assert sum(each.figure for each in lines["page"].rows) == figure.amount
        assert lines["total"].amounts == {figure.currency: figure.amount}
    assert viewer.get("/owed/lines/").context["total"] is None  # or it would add what we owe to what we are owed
    for path in ("/owed/", "/owed/lines/"):
        assert "cannot be before" in viewer.get(path, {"since": ago(1), "until": ago(2)}).text


def test_the_api_and_the_command_give_the_same_rows_for_a_period(findings, desk, tmp_path):
    fees = {"kind": "fee_overcharged", "owed_by": "partner", "partner": "main", "currency": "ZMW"}
    assert fees | {"count": 7, "amount": "84.00"} in desk.get("/owed")["results"]
    period = {"partner": "main", "since": str(ago(5)), "until": str(ago(4))}
    printed = owed("--json", *(f"--{name}={value}" for name, value in period.items()))
    assert json.loads(printed) == desk.get("/owed", **period) == {"results": [fees | {"count": 2, "amount": "24.00"}]}
    assert "Partners owe us: 749.00 ZMW" in owed()

    post(findings, "recovered", "30")  # of the oldest fees, so that periods still add up
    assert [figures(query)[FEES][0] for query in (f"until={ago(5)}", f"since={ago(4)}", "")] == ["6", "48", "54"]
    post(findings, "written_off", "10")
    assert [
        figures(query)[FEES] for query in (f"until={ago(5)}", f"since={ago(4)}", f"since={ago(6)}&until={ago(6)}")
    ] == [
        ("0", "30", "6"),
        ("44", "0", "4"),
        ("0", "12", "0"),
    ]
    owed(f"--since={ago(4)}", "--out", str(tmp_path / "cut.xlsx"))
    _, *posted = sheets_of(tmp_path / "cut.xlsx")["Recovered and written off"]
    assert [sum(each[column] for each in posted) for column in (8, 9)] == [0, 4]
    assert desk.get("/owed", partner="nobody")["errors"][0]["field"] == "partner"
    for wrong, said in {"--partner=x": "No partner", "--since=May": "valid date", "--out=a.csv": "xlsx"}.items():
        with pytest.raises(CommandError, match=said):
            owed(wrong)


def test_the_workbook_has_numbers_that_add_up_and_text_that_stays_text(findings, signed_in, tmp_path):
    owed("--out", str(tmp_path / "owed.xlsx"))
    downloaded = BytesIO(signed_in("finance").get("/owed/workbook.xlsx").getvalue())
    book, same = sheets_of(tmp_path / "owed.xlsx"), sheets_of(downloaded)
    assert book == same
    with ZipFile(downloaded) as parts:
        assert not [name for name in parts.namelist() if b"<f>" in parts.read(name)]

    def column(sheet, heading, kind=None):
        headings, *rows = book[sheet]
        rows = [dict(zip(headings, each, strict=True)) for each in rows if each[2]]
        return [each[heading] for each in rows if kind in (None, each.get("Kind"))]

    assert column("Summary", "Still open") == [665, 84, 1500, 9.9]
    assert column("Lines", "Still open", "paid_twice") == [100] * 6 + [65]
    assert [column("Lines", name, "charged_not_sent") for name in ("Payout", "Detail")] == [["007"], ["=A1"]]
    assert column("Fees above the tariff", "Too much") == [12] * 7
    assert column("Recovered and written off", "Recovered") == [30, 0]
    assert column("Disputed", "Still open") == [7]


def test_a_new_installation_says_which_files_to_bring(desk, signed_in):
    page = signed_in("finance").get("/owed/").text
    assert [words for words in ("What to bring", "Import history", "Ask an administrator") if words not in page] == []
    assert owed().startswith("Nothing is owed")
