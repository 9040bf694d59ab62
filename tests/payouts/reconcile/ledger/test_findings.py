"""Worked by hand, for a payout of 100 ZMW."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from payouts.policy.ledger import BookedAmount, EntryType, add_up
from payouts.policy.states import State
from payouts.reconcile.ledger.basis import usual_hours
from payouts.reconcile.ledger.coverage import days_spanned
from payouts.reconcile.ledger.findings import PayoutOutline, findings_of

MADE, LAG = datetime(2026, 12, 1, tzinfo=UTC), timedelta(days=3)


def totals(booked):
    """`c100 r40USD` is a charge of 100 ZMW and a refund of 40 USD."""
    types = {"c": EntryType.CHARGE, "r": EntryType.REFUND}
    entries = [
        BookedAmount(types[each[0]], Decimal(each[1:].removesuffix("USD")), "USD" if "USD" in each else "ZMW")
        for each in booked.split()
    ]
    return add_up(entries, "ZMW")


def found(state, booked, *, days=10, is_covered=True, **more):
    payout = state and PayoutOutline(State(state), Decimal(100), "ZMW", MADE, **{"ended_at": MADE} | more)
    possible = findings_of(totals(booked), payout, booked_at=MADE, is_covered=is_covered, lag=LAG)
    due = (each for each in possible if each.due_at <= MADE + timedelta(days=days))
    return next((f"{each.kind} {each.loss or each.amount} {each.currency}" for each in due), None)


@pytest.mark.parametrize(
    ("state", "booked", "expected"),
    [
        ("paid", "c100 r100", "refunded_but_paid 100 ZMW"),
        ("paid", "c100 r40", "refunded_but_paid 40 ZMW"),
        ("paid", "c105 r100", "refunded_but_paid 100 ZMW"),
        ("paid", "c100 c100 r100 r100", "refunded_but_paid 100 ZMW"),
        ("paid", "c100 r100 r100", "refunded_but_paid 200 ZMW"),
        ("paid", "c4USD r4USD", "refunded_but_paid 4 USD"),
        ("paid", "c4USD r100", "refunded_but_paid 4 USD"),
        ("paid", "r100", "refunded_but_paid 100 ZMW"),
        ("failed", "c100 r100 r100", "refunded_twice 100 ZMW"),
        ("pending", "c100 r130", "refunded_twice 30 ZMW"),
        ("failed", "r100", "refunded_twice 100 ZMW"),
        (None, "c100 r100 r100", "refunded_twice 100 ZMW"),
        ("failed", "c100", "refund_due 100 ZMW"),
        ("cancelled", "c105", "refund_due 105 ZMW"),
        ("returned", "c100 r60", "refund_due 40 ZMW"),
        ("failed", "c100 c100 r100", "refund_due 100 ZMW"),
        ("failed", "c100 r100 r-100", "refund_due 100 ZMW"),
        ("failed", "c4USD r1USD", "refund_due 3 USD"),
        (None, "c60 c40", "charged_not_sent 100 ZMW"),
        (None, "c100 r30", "charged_not_sent 70 ZMW"),
        ("paid", "", "paid_not_charged 100 ZMW"),
        ("paid", "c100 c-100", "paid_not_charged 100 ZMW"),
        ("paid", "c90", "ledger_mismatch 10 ZMW"),
        ("paid", "c100 c100", "ledger_mismatch -100 ZMW"),
        ("pending", "c110", "ledger_mismatch -10 ZMW"),
    ],
)
def test_a_loss_has_one_kind_and_its_amount(state, booked, expected):
    assert found(state, booked) == expected


def test_look_alikes_show_nothing():
    harmless = {
        "paid": [
            *("c100", "c60 c40", "c4USD", "c100 c-100 c100", "c100 r100 c100", "c100 c100 r100", "c105 r5"),
            *("c100 r100 r-100", "c4USD r4USD c4USD", "c100 c1USD"),
        ],
        "failed": ["", "c100 r100", "c100 r60 r40", "c105 r100", "c105 r105", "c100 c-100", "c21USD r20USD"],
        "pending": ["", "c100", "c100 r100"],
        "unsure": ["", "c100", "c100 r100"],
        "dead_letter": ["c100", "c100 r100"],
        None: ["c100 r100", "c100 c-100", "c105 r100", "c-100"],
    }
    assert [(state, each) for state, cases in harmless.items() for each in cases if found(state, each)] == []
    assert found("returned", "c100 r95", came_back=Decimal(95)) is None


def test_what_is_missing_waits_for_the_lag():
    for state, booked in [("failed", "c100"), (None, "c100"), ("paid", ""), ("failed", "r100"), (None, "r100")]:
        assert not found(state, booked, days=2.9)
        assert found(state, booked, days=3)
    assert not found("returned", "c100", days=10, ended_at=MADE + timedelta(days=8))
    assert found("paid", "c100 r100", days=0)
    assert found("failed", "c110", days=0) == "ledger_mismatch -10 ZMW"


def test_a_charge_may_be_from_a_time_that_the_ledger_does_not_cover():
    assert found("paid", "", is_covered=False) is None
    assert found("failed", "r100", is_covered=False) is None
    assert found(None, "r100", is_covered=False) is None
    assert found("failed", "r100 r100", is_covered=False) == "refunded_twice 100 ZMW"


def test_a_stray_late_charge_is_no_habit():
    assert [usual_hours(each) for each in ({}, {1: 1}, {15: 3}, {1: 900, 70: 1}, {9: 7, 14: 7})] == [0, 1, 0, 1, 14]


def test_a_source_covers_its_span_but_no_stray_entry_and_no_missing_month():
    def spanned(charges):
        days = days_spanned({date.fromisoformat(f"2026-{day}"): count for day, count in charges.items()})
        return f"{days[0]:%m-%d}", f"{days[-1]:%m-%d}", len(days)

    assert spanned({"12-01": 1, "12-20": 1}) == ("12-01", "12-20", 20)
    assert spanned({"11-15": 1, "12-01": 1, "12-03": 500, "12-04": 500, "12-30": 2}) == ("12-01", "12-04", 4)
    assert spanned({"10-30": 9, "10-31": 9, "12-01": 9}) == ("10-30", "12-01", 3)
