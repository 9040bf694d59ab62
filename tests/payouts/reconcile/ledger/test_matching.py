from collections import Counter
from datetime import datetime
from decimal import Decimal

from payouts.models import AuditEntry, Discrepancy, Installation, LedgerSum, Posting
from payouts.reconcile.ledger import coverage
from payouts.reconcile.ledger.matching import follow_ledger, match_ledger
from tests.support import history
from tests.support.desk import observation
from tests.support.discrepancies import step
from tests.support.ledger import book, charge, open_findings, refund, refunded
from tests.support.statements import PAID, days_ago, import_rows, row, sent

DECLINED = {"verdict": "failed", "code": "declined"}
EVERY_KIND = [
    *(*refunded(1), *refunded(5), refund(5, ago=9), charge(6), charge("lost"), charge(3, "200.00")),
    *(charge(4, "200.00"), charge(4, "50.50"), *refunded(7), *refunded("dropped")),
]
FOUND = {
    "theirs-1": ("refunded_but_paid", "250.50"),
    "theirs-2": ("paid_not_charged", "250.50"),
    "theirs-3": ("ledger_mismatch", "50.50"),
    "theirs-5": ("refunded_twice", "250.50"),
    "theirs-6": ("refund_due", "250.50"),
    "lost": ("charged_not_sent", "250.50"),
}


def pay_and_fail(desk):
    sent(desk, PAID, [1, 2, 3, 4])
    sent(desk, PAID, [8], ago=20)
    sent(desk, DECLINED, [5, 6, 7])


def test_each_finding_is_in_the_queue_with_its_three_sides(desk, signed_in):
    desk.uncheckable()
    pay_and_fail(desk)
    import_rows(row(1), row(2), row(3), row(4))
    book(desk, *EVERY_KIND)
    assert open_findings() == FOUND
    match_ledger(everything=True)
    assert (open_findings(), Discrepancy.objects.count()) == (FOUND, 6)
    assert list(LedgerSum.objects.values_list("partner", "charges", "charged", "refunds", "refunded")) == [
        ("main", 6, Decimal("1452.50"), 3, Decimal("1002.00"))
    ]

    (lost,) = desk.get("/discrepancies", kind="charged_not_sent")["results"]
    assert (lost["reference"], lost["payout"], lost["partner"]) == ("lost", None, None)
    finance = signed_in("finance")
    pages = {each.kind: finance.get(each.get_absolute_url()).text for each in Discrepancy.objects.all()}
    for said in ("250.50 ZMW charged and 250.50 ZMW refunded", "ask the customer", "statement.csv", "Payout theirs-1"):
        assert said in pages["refunded_but_paid"]
    assert "No payout has this reference" in pages["charged_not_sent"]
    assert all(reference in finance.get("/discrepancies/").text for reference in FOUND)
    exported = {each["Ledger reference"]: each for each in finance.table("/discrepancies/export.csv")}
    assert [exported["theirs-3"][name] for name in ("Charged", "Refunded", "Row")] == ["200.00", "0.00", "4"]
    assert "In the ledger" in finance.get(Discrepancy.objects.get(kind="refund_due").payout.get_absolute_url()).text
    assert f"{days_ago(10):%-d %b %Y}" in finance.get("/reconciliation/ledger/").text


def test_nobody_is_told_to_refund_what_a_statement_shows_as_paid(desk, signed_in):
    desk.uncheckable()
    sent(desk, DECLINED, [1])
    sent(desk, PAID, [2])
    import_rows(row(1), row(2), row(reference="lost"))
    book(desk, charge(1), charge(2), charge("lost"))
    finance = signed_in("finance")
    for kind in ("refund_due", "charged_not_sent"):
        page = finance.get(Discrepancy.objects.get(kind=kind).get_absolute_url()).text
        assert "ask the partner before you do anything" in page
        assert "statement.csv" in page


def test_history_after_the_ledger_clears_what_it_explains_until_it_is_withdrawn(desk):
    desk.uncheckable()
    book(desk, *EVERY_KIND)
    alone = open_findings()
    assert Counter(kind for kind, _ in alone.values()) == {"charged_not_sent": 4, "refunded_twice": 1}
    failed = [history.past(number, "failed") for number in (5, 6, 7)]
    upload = history.load(*map(history.past, range(1, 5)), *failed)
    assert open_findings() == FOUND
    history.withdraw(upload)
    assert open_findings() == alone


def test_the_ledger_may_come_first_and_findings_follow_the_payouts(desk):
    desk.uncheckable()
    book(desk, *EVERY_KIND)
    pay_and_fail(desk)
    desk.until(lambda: follow_ledger() or open_findings() == FOUND)

    desk.observe(observation("check", PAID, number=6), observation("check", {"verdict": "returned"}, number=1))
    desk.until(lambda: follow_ledger() or open_findings().keys() == FOUND.keys() - {"theirs-1", "theirs-6"})
    assert not Posting.objects.exists()


def test_a_later_entry_amends_settles_or_clears_a_finding(desk):
    desk.uncheckable()
    pay_and_fail(desk)
    book(desk, *EVERY_KIND)
    due = Discrepancy.objects.get(kind="refund_due")
    book(desk, refund(6, "50.50", ago=0), charge(2), refund(3, "200.00"))
    due.refresh_from_db()
    assert (due.amount, due.closed_at, open_findings()["theirs-3"]) == (200, None, ("refunded_but_paid", "200.00"))
    assert Discrepancy.objects.get(kind="paid_not_charged").outcome == "cleared"

    book(desk, refund(6, "200.00", ago=0))
    due.refresh_from_db()
    assert (due.outcome, list(Posting.objects.values_list("finding", "amount"))) == ("cleared", [(due.id, 200)])
    book(desk, refund(6, "-200.00", ago=0))
    assert open_findings()["theirs-6"] == ("refund_due", "200.00")
    assert sum(Posting.objects.values_list("amount", flat=True)) == 0


def test_what_people_closed_opens_again_only_for_more(desk, signed_in):
    Installation.objects.update(two_people=False)
    book(desk, charge("lost"))
    step(signed_in("finance"), Discrepancy.objects.get(), "outcome", outcome="explained", reason="It was paid in cash.")
    match_ledger(everything=True)
    assert open_findings() == {}
    book(desk, charge("lost", "10.00"))
    assert open_findings() == {"lost": ("charged_not_sent", "260.50")}


def test_a_finding_opens_when_the_lag_runs_out_and_the_lag_and_a_fee_are_settings(desk, signed_in, skip_ahead):
    desk.uncheckable()
    sent(desk, PAID, [1, 3, 4], ago=1)
    sent(desk, DECLINED, [2], ago=1)
    book(desk, charge(2, ago=1), charge("lost", ago=1), charge(3, "255.51", ago=1), charge(4, "255.52", ago=1))
    assert open_findings().keys() == {"theirs-3", "theirs-4"}
    skip_ahead(days=3)
    follow_ledger()
    assert open_findings().keys() == {"theirs-1", "theirs-2", "theirs-3", "theirs-4", "lost"}

    administrator = signed_in("administrator")
    assert "less than or equal to 90" in administrator.post("/reconciliation/ledger/settings/", {"lag_days": 91}).text
    administrator.post("/reconciliation/ledger/settings/", {"lag_days": 7, "fee_percent": "2"})
    follow_ledger()
    assert open_findings().keys() == {"theirs-4"}
    assert AuditEntry.objects.get(action="ledger.settings_changed").detail == "3 days and 0% → 7 days and 2%"


def test_a_busy_day_with_no_payout_at_all_waits_for_its_history(desk, monkeypatch):
    monkeypatch.setattr(coverage, "BUSY_DAY", 2)
    desk.uncheckable()
    book(desk, charge(1), charge("lost"))
    assert open_findings() == {}
    history.load(history.past(2, "failed", sent_at=days_ago(11)))
    assert (open_findings(), coverage.days_without_history()) == ({}, [days_ago(10).date()])
    history.load(history.past(3, "failed", sent_at=days_ago(8)))  # so sending was down
    assert open_findings().keys() == {"theirs-1", "lost"}


def test_a_charge_may_be_just_before_the_first_day_where_others_show_that(desk):
    def paid(number, ago, time):
        return history.past(number, sent_at=datetime.fromisoformat(f"{days_ago(ago).date()}T{time}Z"))

    desk.uncheckable()
    history.load(paid(1, 10, "00:01"), paid(2, 10, "09:00"), paid(3, 9, "00:02"), paid(4, 8, "23:59"))
    lone = refund("early", ago=9), refund("late", ago=8)
    book(desk, charge(3), charge("dropped"), refund("dropped", ago=8), *refunded("last", ago=8), *lone)
    assert open_findings().keys() == {"theirs-2", "theirs-4", "late"}
    book(desk, *refunded("first", ago=11))
    assert open_findings().keys() == {"theirs-1", "theirs-2", "theirs-4", "early", "late"}
