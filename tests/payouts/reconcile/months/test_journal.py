"""Recoveries and write-offs in a month, and its journal."""

from decimal import Decimal
from uuid import uuid4

import pytest

from payouts import models
from payouts.base import clock
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.months.exports import freeze_exports
from tests.support.months import APRIL, MARCH, MAY, balance, day, discrepancy, figures, line, sign, stored
from tests.support.statements import PAID

FLOAT = "Float at main"


@pytest.fixture
def finance(desk, signed_in):
    desk.uncheckable()
    return signed_in("finance")


def post(finding, kind, amount, on, by="finance", **more):
    posting = models.Posting(finding=finding, kind=kind, amount=Decimal(amount), day=day(on), **more)
    postings.add([posting], by=by, reason="Agreed.")


def journal(person, path):
    """Each entry's day, debit, credit and amount, once it is seen to balance."""
    rows = person.table(f"{path}journal.csv")
    entries = list(zip(rows[::2], rows[1::2], strict=True))
    for debit, credit in entries:
        assert (debit["Entry"], debit["Debit"], debit["Credit"]) == (credit["Entry"], credit["Credit"], credit["Debit"])
    assert len({row["Entry"] for row in rows}) == len(entries)
    return [(debit["Date"][5:], debit["Account"], credit["Account"], debit["Debit"]) for debit, credit in entries]


def open_items(person, path):
    shown = ("Amount", "Owed at first", "Written off by the cut-off", "Recovered since")
    return [[row[name] for name in shown] for row in person.table(f"{path}open-items.csv")]


def test_a_part_that_is_written_off_shows_and_the_rest_stays_open(finance):
    stored("03-01", "06-01", opening=0, closing=0)
    twice = discrepancy("03-05", 150_000, kind="paid_twice")
    post(twice, "written_off", 100_000, "03-20")
    assert balance(finance, MARCH, "Written off") == {"Paid twice": "100000.00"}
    assert balance(finance, MARCH, "Discrepancies open at the cut-off") == {"Paid twice": "50000.00"}

    post(twice, "recovered", 70_000, "04-10")  # so 20,000 of the write-off is taken back
    assert open_items(finance, MARCH) == [["50000.00", "150000.00", "100000.00", "70000.00"]]
    assert "70,000.00 ZMW recovered after the cut-off" in finance.get(MARCH).text
    assert open_items(finance, APRIL) == []
    assert journal(finance, MARCH) == [("03-20", "Payout losses", "Owed by partners", "100000.00")]
    assert journal(finance, APRIL) == [
        ("04-10", "Owed by partners", "Payout losses", "20000.00"),
        ("04-10", FLOAT, "Owed by partners", "70000.00"),
    ]


def test_a_wrong_rate_is_open_only_for_the_fees_up_to_the_cut_off(finance):
    fees, statement = discrepancy("03-31", 24, kind="fee_overcharged"), stored("03-01", "06-01")
    same = {"amount": 2400, "charged": 36, "allowed": 24, "earlier": 0, "excess": 12, "refunded": 0, "row": 2}
    for on in ("03-31", "04-01"):
        fees.fee_lines.create(payout_id=uuid4(), transfer_number=1, day=day(on), statement=statement, **same)
    assert [open_items(finance, path)[0][0] for path in (MARCH, APRIL)] == ["12.00", "24.00"]


def test_each_posting_is_in_one_month_and_a_late_one_goes_to_the_next_open(finance):
    stored("03-01", "06-01", opening=0, closing=0)
    twice = discrepancy("01-05", 100, kind="paid_twice")
    post(twice, "recovered", 1, "01-20")  # before the first statement
    assert journal(finance, MARCH.replace("-03", "-01")) == []
    seen = figures(finance, MARCH).fingerprint
    post(twice, "recovered", 2, "03-20")
    assert "figures have changed" in finance.post(f"{MARCH}sign-off/", {"seen": seen}).text
    sign(finance, MARCH)
    post(twice, "recovered", 4, "03-21")  # before the files are made
    freeze_exports()
    post(twice, "recovered", 8, "05-02")
    amounts = [[(on, amount) for on, *_, amount in journal(finance, path)] for path in (MARCH, APRIL, MAY)]
    assert amounts == [[("03-01", "1.00"), ("03-20", "2.00")], [("04-01", "4.00")], [("05-02", "8.00")]]
    assert [open_items(finance, path)[0][0] for path in (MARCH, APRIL, MAY)] == ["97.00", "93.00", "85.00"]
    assert "1 of these is dated in an earlier month" in finance.get(APRIL).text
    sign(finance, APRIL)
    assert balance(finance, MAY, "Recovered") == {"Paid twice": "8.00"}


def test_the_journal_has_the_fees_once_and_each_debt_in_its_own_accounts(finance):
    statement = stored(
        *("03-01", "04-01", line("03-02", "payment", -100, "1.50"), line("03-02", "fee", "-0.25")),
        *(line("03-02", "failed", -100, 9), line("03-03", "fee", 4), line("03-04", "return", 5, status="unknown")),
        name="=march.csv",
    )
    fees = discrepancy("03-01", 10, kind="fee_overcharged")
    post(fees, "recovered", 4, "03-03", statement=statement, line_number=4)
    post(fees, "written_off", 6, "03-04")
    post(discrepancy("03-04", 5, statement=statement, line_number=5), "written_off", 5, "03-05")
    post(discrepancy("03-01", 7, kind="refunded_but_paid"), "recovered", 7, "03-06")
    post(discrepancy("03-01", 8, kind="ledger_mismatch", loss=-8), "recovered", 8, "03-07")
    post(discrepancy("03-01", 9, kind="refund_due"), "recovered", 9, "03-08", by="")  # the ledger showed it
    post(discrepancy("03-01", 3, kind="sla_credit"), "recovered", 3, "03-09")
    discrepancy("03-01", 2, kind="fee_undercharged", outcome="explained", closed_at=clock.now())
    assert journal(finance, MARCH) == [
        ("03-02", "Payout fees", FLOAT, "1.75"),
        ("03-03", FLOAT, "Payout fees", "4.00"),
        ("03-03", "Payout fees", "Overcharged fees", "4.00"),
        ("03-04", "Payout losses", "Overcharged fees", "6.00"),
        ("03-05", "Owed to partners", "Amounts written back", "5.00"),
        ("03-06", "Customer funds", "Owed by customers", "7.00"),
        ("03-07", "Owed to customers", "Customer funds", "8.00"),
        ("03-09", "Payout fees", "Service credits", "3.00"),  # the float gets it when a statement shows it
    ]
    assert finance.table(f"{MARCH}journal.csv")[0]["Reference"] == "'=march.csv"
    assert (balance(finance, MARCH)["Fees"], open_items(finance, MARCH)) == ("2.25", [])
    shown = next(panel for panel, _ in finance.get(MARCH).context["panels"] if panel.name == "postings")
    assert [row[2:] for row in shown.values if row[0].startswith("All")] == [[14, 6], [17, 5]]


def test_the_debtor_is_the_one_that_money_owed_names(desk, finance):
    stored("03-01", "04-01")
    (failed,), (paid,) = desk.watch({"verdict": "failed", "code": "declined"}, [1]), desk.watch(PAID, [2])
    models.Payout.objects.filter(id=failed).update(control={"refunded": True}, state="failed")
    desk.uncheckable("other")
    its_line = {"statement": stored("03-01", "04-01", line("03-06", "return", 9), partner="other"), "line_number": 1}
    post(discrepancy("03-01", 9, kind="paid_but_not_recorded", payout_id=failed), "recovered", 9, "03-06", **its_line)
    assert journal(finance, MARCH) == [("03-06", "Float at other", "Owed by partners", "9.00")]
    for kind in ("paid_but_not_recorded", "refunded_but_paid"):
        discrepancy("03-01", 7, kind=kind, payout_id=paid)
    assert [row["Owed by"] for row in finance.table(f"{MARCH}open-items.csv")] == [
        "Counted in another item",
        "Customer",
    ]


def test_postings_with_no_statement_or_no_partner_reach_a_journal_too(finance):
    post(discrepancy("03-01", 7, kind="refunded_but_paid", currency="GBP"), "written_off", 7, "03-06")
    (row,) = finance.get("/reconciliation/months/2025-03/").context["rows"]
    assert "is signed off" in sign(finance, row.month.url, "Only the ledger is in pounds")

    post(discrepancy("03-01", 9, kind="charged_not_sent", partner_id=None), "written_off", 9, "03-06")
    now = f"/reconciliation/months/{clock.now():%Y-%m}/"
    assert "9.00 ZMW" in finance.get(now).text
    assert journal(finance, now) == [(f"{clock.now():%m}-01", "Owed to customers", "Amounts written back", "9.00")]
