from datetime import timedelta

import pytest

from payouts import models
from payouts.base import clock
from tests.support.months import day, discrepancy, in_ledger, line, moment, stored
from tests.support.sla import PAID, UGANDA, failed, many, panel, report, transfer

PAGE, MARCH = "/reconciliation/", {"period": "2025-03"}


@pytest.fixture
def finance(desk, signed_in):
    desk.uncheckable()
    return signed_in("finance")


def by_day(person, **query):
    return {row["Day"][5:]: row for row in person.table(PAGE, csv="days", **MARCH | query)}


def test_with_no_statement_it_leads_to_the_upload_page(finance, signed_in):
    assert 'href="/reconciliation/statements/new/"' in finance.get(PAGE).text
    assert "No statement has been imported yet" in (page := signed_in("manager").get(PAGE).text)
    assert "/statements/new/" not in page
    assert signed_in("viewer").get(PAGE).status_code == 403


def test_it_sums_what_matched_and_what_is_open_in_each_currency(finance):
    statement = stored(
        *("03-01", "04-01", line("03-02", "payment", "-100.50", 2), line("03-02", "payment", -20)),
        *(line("03-02", "reserved", -7, status="waiting"), line("03-03", "payment", -30, status="unknown")),
        *(line("03-02", "top_up", 500), line("03-04", "return", 20), line("03-02", "failed", -9, status="matched")),
    )
    stored("03-01", "04-01", line("03-02", "payment", -5000), currency="UGX")
    withdrawn = stored("03-01", "04-01", line("03-02", "payment", -1), currency="KES", counts=False)
    discrepancy("03-03", 30, statement=statement, line_number=4)
    discrepancy("03-03", 1, statement=withdrawn, line_number=1)
    discrepancy("03-05", 9, outcome="written_off", posted=5)  # only proposed, after a part came back
    discrepancy("03-03", 8, outcome="explained", closed_at=clock.now())
    discrepancy("04-01", 16)

    shown = ("Currency", "Value matched", "Value waiting", "Value open", "Days with no statement")
    assert [[row[name] for name in shown] for row in finance.table(PAGE, csv="partners", **MARCH)] == [
        ["UGX", "5000", "0", "0", "0"],
        ["ZMW", "120.50", "7.00", "34.00", "0"],
    ]
    cells = panel(finance, PAGE, "partners", **MARCH).rows[1]
    assert [cell.note for cell in cells if cell.note] == ["2 payments", "2 discrepancies"]
    days = by_day(finance, currency="ZMW")
    assert (len(days), days["03-02"]["Value matched"], days["03-03"]["Value open"]) == (31, "120.50", "30.00")
    bars = {trace["name"]: trace for trace in panel(finance, PAGE, "days", currency="ZMW", **MARCH).figure["data"]}
    assert bars["Value open"]["y"][:5] == [0, 0, 30, 0, 4]
    address = "/discrepancies/?partner=main&currency=ZMW&since=2025-03-{:02}&until=2025-03-{:02}"
    assert bars["Value open"]["customdata"][2] == address.format(3, 3)
    assert {cell.link for cell in cells[2:]} == {"", address.format(1, 31)}
    assert models.AuditEntry.objects.filter(action="export.made").count() == 2


def test_gaps_are_in_the_partners_zone_and_show_what_we_paid_in_the_time_not_covered(desk, finance):
    desk.uncheckable(statement_time_zone="Asia/Kolkata")
    stored("03-01", "03-10")
    stored("03-13", "04-01").sections.update(since=moment("03-12T06:10"))
    report(
        desk,
        transfer(moment("03-09T18:29"), PAID, amount="1"),
        many(2, moment("03-09T18:31"), PAID, amount="10"),
        transfer(moment("03-11T12:00"), failed("invalid_account")),
        transfer(moment("03-12T06:09"), PAID, amount="300"),
        transfer(moment("03-12T06:11"), PAID, amount="4000"),
        transfer(moment("03-20T12:00"), PAID, **UGANDA),
    )
    days = by_day(finance, currency="ZMW").items()
    assert {
        name: (row["Statement"], row["Value paid with no statement"])
        for name, row in days
        if "03-09" <= name <= "03-13"
    } == {
        "03-09": ("Whole day", "0.00"),
        "03-10": ("None", "20.00"),
        "03-11": ("None", "0.00"),
        "03-12": ("Part of the day", "300.00"),
        "03-13": ("Whole day", "0.00"),
    }
    assert [(gaps.text, gaps.note, paid.text) for *_, gaps, paid in panel(finance, PAGE, "partners", **MARCH).rows] == [
        ("31", "1 with payouts", "5,000 UGX"),
        ("3", "2 with payouts", "320.00 ZMW"),
    ]


def test_a_day_is_not_late_until_the_lag_has_passed_since_its_end(desk, finance, monkeypatch):
    desk.uncheckable(statement_lag_seconds=86_400)
    stored("03-01", "03-08")
    for now, late in [(moment("03-10") - timedelta(seconds=1), "0"), (moment("03-10"), "1")]:
        monkeypatch.setattr(clock, "now", lambda now=now: now)
        assert finance.table(PAGE, csv="partners", **MARCH)[0]["Days with no statement"] == late
    assert [row["Statement"] for row in by_day(finance).values()][6:] == ["Whole day", "None", *2 * ["Not due yet"]]


def test_each_day_says_whether_the_three_sides_agree(desk, finance, monkeypatch):
    stored("03-01", "03-06"), stored("03-07", "04-01")
    report(desk, *(transfer(moment(f"03-0{n}T12:00"), PAID, reference=f"p{n}", amount="10") for n in range(2, 8)))
    discrepancy("03-04", 1), discrepancy("03-05", 2), discrepancy("03-02", 4, kind="sla_credit")
    assert (
        "ledger"
        not in str([each.headings + list(each.values) for each in finance.get(PAGE, MARCH).context["panels"]]).lower()
    )
    assert [by_day(finance)[each]["Result"] for each in ("03-02", "03-04")] == ["Statement agrees", "Statement differs"]

    charges = [(f"p{n}", f"03-0{n}", "charge", 1, "GBP") for n in range(2, 8)]
    refunds = [(f"p{n}", f"03-0{n}", "refund", 1, "GBP") for n in (3, 5)]
    in_ledger(*charges, *refunds, ("never-sent", "03-07", "charge", 3, "GBP"))
    monkeypatch.setattr(clock, "now", lambda: moment("03-12T12:00"))
    days = {row["Day"][8:]: list(row.values())[1:] for row in finance.table(PAGE, csv="sides", **MARCH)}
    assert [days[f"0{n}"] for n in range(2, 10)] == [
        ["All three agree", "Agrees", "Agrees", "0"],
        ["Ledger differs", "Agrees", "1 discrepancy", "0"],
        ["Statement differs", "1 discrepancy", "Agrees", "0"],
        ["Statement and ledger differ", "1 discrepancy", "1 discrepancy", "0"],
        ["No statement, and we paid", "No statement, and we paid", "Agrees", "0"],
        ["Ledger differs", "Agrees", "1 discrepancy", "1"],
        ["No ledger for this day", "Agrees", "No ledger for this day", "0"],
        ["Ledger not due yet", "Agrees", "Not due yet", "0"],
    ]
    own = by_day(finance)  # the pounds are neither added to the kwacha, nor an account at the partner
    assert [own[each][name] for each in ("03-05", "03-07") for name in ("Open", "Value open", "Result")] == [
        *("2", "2.00", "Statement and ledger differ", "0", "0.00", "All three agree")
    ]
    shown = [
        (row["Partner"], row["Currency"], row["Value open"]) for row in finance.table(PAGE, csv="partners", **MARCH)
    ]
    assert shown == [("main", "ZMW", "3.00"), ("No partner", "GBP", "3.00")]

    def kinds_behind(cell):
        return [each.kind for each in finance.get(cell.link).context["page"].rows]

    rows = {row[0].value.day: row for row in panel(finance, PAGE, "sides", currency="ZMW", **MARCH).rows}
    assert list(map(kinds_behind, rows[5][2:4])) == [["unknown_line"], ["refunded_but_paid"]]
    assert kinds_behind(panel(finance, PAGE, "partners", **MARCH).rows[1][4]) == ["charged_not_sent"]


def test_a_name_stays_text_and_an_amount_is_never_rounded(desk, finance):
    desk.uncheckable(name="=<b>1</b>")
    stored("03-01", "04-01", line("03-02", "payment", "-1.2340"))
    stored("03-01", "04-01", line("03-02", "payment", "-2.5000"), currency="DEM")
    rows = finance.table(PAGE, csv="partners", **MARCH)
    assert [(row["Partner"], row["Value matched"]) for row in rows] == [("'=<b>1</b>", "2.50"), ("'=<b>1</b>", "1.234")]
    assert "<b>1" not in finance.get(PAGE, MARCH).text
    assert "<b>1" not in str(panel(finance, PAGE, "days", **MARCH).figure)


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"partner": "nobody"}, "No partner has this slug."),
        ({"since": day("01-01"), "until": day("06-01"), "csv": "days"}, "A period may be up to 92 days long."),
        ({"since": "soon"}, "Enter a valid date."),
        ({"currency": "EUR"}, "Nothing to show"),
        ({"period": "2099-12"}, "By partner"),
    ],
)
def test_an_odd_filter_gets_a_plain_answer(finance, query, said):
    stored("03-01", "04-01")
    assert said in finance.get(PAGE, query).text
