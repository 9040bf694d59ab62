"""What one transfer's lines are found to have been charged, and which wrong rate explains many."""

import random
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

import polars as pl
import pytest

from payouts.reconcile.fees import charges, pricing
from payouts.reconcile.fees.rate_changes import FeeSample, find_changes
from payouts.reconcile.fees.wrong_rates import commonest_rate
from payouts.tables.amounts import AMOUNT
from tests.partners.test_tariffs import BANDS, tariff

DAY = date(2026, 12, 5)
CENT = Decimal("0.01")
RECORD = ("a", 1, DAY)


def line(kind, amount, fee=0, **changes):
    """Of a payout of 1,000.00, whose fee at 1% is 10.00."""
    ours = {"payout_id": "a", "transfer_number": 1, "our_amount": Decimal(1000), "our_currency": "ZMW"}
    place = {"statement_id": 1, "row": 1, "day": DAY, "currency": "ZMW", "is_recalled": False}
    return ours | place | {"kind": kind, "amount": Decimal(amount), "fee": Decimal(fee)} | changes


def payment(fee=0, amount=-1000, **changes):
    return line("payment", amount, fee, **changes)


def checked(lines, outcome="paid", **fields):
    found = charges.with_charges(pl.DataFrame(lines, charges.CHARGED_LINES))
    records = pl.DataFrame([(*RECORD, outcome)], charges.RECORDS, orient="row")
    transfers = charges.with_records(charges.by_transfer(found), records)
    priced = pricing.with_allowances(transfers, [tariff(**fields or {"percent": "1"})])
    return priced.filter(payout_id="a").row(0, named=True), pricing.fee_sums(found, priced)


OTHER = payment(10, payout_id="b")


@pytest.mark.parametrize(
    ("lines", "difference", "cause"),
    [
        ([payment(10)], 0, "rate"),
        ([payment("10.01")], "0.01", "rate"),
        ([payment("9.99")], 0, "rate"),
        ([payment("9.98")], "-0.02", "rate"),
        ([payment()], 0, "rate"),  # the statement has no fees at all
        ([payment(), OTHER], -10, "rate"),
        ([payment(), line("fee", -10), line("fee", "-1.60", statement_id=2)], "1.60", "rate"),
        ([payment(15), line("fee", 5)], 0, "rate"),
        ([payment(), line("fee", -10, 10)], 0, "rate"),
        ([payment(amount=-1015, sent_amount=Decimal(1000))], 5, "rate"),
        ([payment(11, amount=-1100)], 0, "rate"),
        ([payment(), line("fee", -99, currency="USD"), OTHER], 0, "rate"),
        ([payment(10), payment(10)], 10, "second_payment"),
        ([payment(15), payment()], 5, "rate"),
        ([payment(10), payment(10), line("return", 1000)], 10, "second_payment"),
        ([payment(10), line("return", 1000)], 10, "failure"),
        ([payment(10), line("return", 1000, -10)], 0, "failure"),
        ([payment(10), line("return", 1000, 3)], 13, "failure"),
        ([payment(10), line("return", 997, 3)], 10, "failure"),  # the 3 are owed as a short return
        ([payment(10), line("return", 1010)], 0, "failure"),
        ([payment(10), line("return", 1004)], 6, "failure"),
        ([payment(11, amount=-1100), line("return", 1100)], 11, "failure"),
        ([payment(15, is_recalled=True), line("return", 1000, is_recalled=True)], 5, "rate"),
        ([payment(10), line("return", 40)], 0, "rate"),
        ([line("failed", -1000, 10)], 10, "failure"),
        ([line("failed", -1000, 10), line("fee", -10)], 10, "failure"),
        ([line("failed", -1000, 10), line("fee", 10)], 0, "failure"),
        ([line("failed", -1000, 10), payment(10)], 10, "failure"),
        ([line("fee", 10)], 0, "rate"),  # the fee that this gives back is on no statement here
    ],
)
def test_what_a_transfer_was_charged_beyond_its_tariff(lines, difference, cause):
    found, _ = checked(lines)
    assert (found["difference"], found["cause"]) == (Decimal(difference), cause)


def test_failures_cost_what_the_tariff_says():
    assert [checked([line("fee", -10)], each)[0]["difference"] for each in ("paid", "open", "unpaid")] == [0, 0, 10]
    for lines, difference in (
        ([line("failed", -1000, 12)], 2),
        ([line("failed", -1000), OTHER], 0),
        ([payment(10), line("return", 1000), payment(10)], 0),
        ([payment(10), payment(10)], 10),
    ):
        assert checked(lines, percent="1", charged_on_failure=True)[0]["difference"] == difference


def test_what_cannot_be_checked_is_summed_by_its_reason_and_never_guessed():
    unnamed = line("fee", -7, payout_id=None, our_amount=None, our_currency=None)
    early = payment(3, payout_id="b", day=date(2026, 11, 30))
    found, sums = checked([payment(99), line("fee", -2, currency="USD"), unnamed, unnamed, early], bands="999.99: 1")
    assert (found["allowed"], found["difference"]) == (None, 0)
    assert sorted(sums.select("status", "currency", "count", "amount").rows()) == [
        ("beyond_bands", "ZMW", 1, 99),
        ("no_payout", "ZMW", 2, 14),
        ("no_tariff", "ZMW", 1, 3),
        ("other_currency", "USD", 1, 2),
    ]


def charged_by(price, amounts):
    return [
        (amount, fee.quantize(CENT, ROUND_HALF_UP))
        for amount, fee in zip(amounts, price.exact_fees(amounts), strict=True)
    ]


def amounts_from(rng, count, most=5000):
    return [rng.randint(100, 100 * most) * CENT for _ in range(count)]


@pytest.mark.parametrize("wrong", [{"percent": "1.5"}, {"percent": "1.125"}, {"fixed": "0.75"}, {"percent": "0.8"}])
def test_the_wrong_rate_is_found_through_rounding_limits_and_tax(wrong):
    terms = {"percent": "1", "fixed": "0.50", "minimum": "2", "maximum": "45", "tax_percent": "16"}
    right, fees = tariff(**terms).price, charged_by(tariff(**terms | wrong).price, amounts_from(random.Random(1), 300))
    lines = pl.DataFrame(fees, {"amount": AMOUNT, "charged": AMOUNT}, orient="row")
    rate = commonest_rate(lines, right)
    assert rate == tuple(Decimal((terms | wrong)[name]) for name in ("percent", "fixed"))
    assert rate.explains(lines, right).all()
    assert commonest_rate(lines.with_columns(pl.col("charged").shuffle(1) + 50), right) is None


def changes(price_on, count_on=lambda day: 30, most_on=lambda day: 5000, seed=0):
    rng, days = random.Random(seed), {}
    for day in range(30):
        fees = charged_by(tariff(**price_on(day)).price, amounts_from(rng, count_on(day), most_on(day)))
        days[DAY + timedelta(day)] = [
            FeeSample(amount, fee + (rng.random() < 0.01) * 9, 1) for amount, fee in fees if fee
        ]
    return [((day - DAY).days, shift.is_dearer) for day, shift in find_changes(days, "ZMW")]


def test_the_day_on_which_a_price_changed_is_found():
    assert changes(lambda day: {"percent": "1.5" if 10 <= day < 20 else "1"}) == [(10, True), (20, False)]
    assert changes(lambda day: {"fixed": "5" if day < 15 else "6"}, count_on=lambda day: 1) == [(15, True)]
    seldom = [changes(lambda day: {"percent": "1" if day < 15 else "1.1"}, lambda day: 1, seed=n) for n in range(20)]
    assert seldom.count([(15, True)]) >= 12
    assert changes(
        lambda day: {"bands": BANDS.replace(": 5", ": 5" if day < 9 else ": 7")}, most_on=lambda day: 3000
    ) == [(9, True)]


@pytest.mark.parametrize("price", [{"fixed": "5"}, {"bands": BANDS}, {"percent": "1", "fixed": "2", "maximum": "20"}])
def test_another_mix_of_amounts_and_a_few_mistakes_are_no_change_of_price(price):
    assert changes(lambda day: price, most_on=lambda day: 200 if day < 15 else 5000) == []
    assert not any(changes(lambda day: price, lambda day: 4, seed=seed) for seed in range(40))
