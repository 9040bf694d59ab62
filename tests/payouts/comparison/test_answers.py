"""Who should get a corridor, from counts and fees alone."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from math import comb

import pytest

from partners.models import Partner, Tariff
from payouts.base.calendar import DAY, HOUR
from payouts.comparison.answer import answer, reasons
from payouts.comparison.estimates import estimate_share
from payouts.comparison.pairs import Carrier, PartnerPair, ranked_pairs
from payouts.comparison.prices import EndedTransfer, costs_alike, pricing_of
from payouts.comparison.reliability import Reliability
from payouts.sla.reading import CorridorFilter, Scope
from payouts.sla.scorecard import main_cause

AT = datetime(2026, 6, 8, tzinfo=UTC)
HUNDREDS = {Decimal(100): 1}


def scope(name):
    return Scope(Partner(slug=name.lower(), name=name), AT, AT + 30 * DAY, CorridorFilter("ZM", "ZMW", "mobile_money"))


def tariff(charged_on_failure=False, **terms):
    terms = {name: Decimal(value) for name, value in terms.items()}
    return Tariff(currency="ZMW", since=date(2020, 1, 1), charged_on_failure=charged_on_failure, **terms)


def ended(amount, fee=None, *, count=1, is_paid=True):
    return EndedTransfer(Decimal(amount), is_paid, count, None if fee is None else Decimal(fee))


def carrier(name, fee=None, **networks):
    """Each network has its payouts, and how many of them met a fault."""
    pricing = dict.fromkeys(networks, pricing_of([ended(100)], tariff(fixed=fee))) if fee else {}
    counts = {network: Reliability(*each, *each) for network, each in networks.items()}
    return Carrier(scope(name), counts, pricing, dict.fromkeys(networks, HUNDREDS))


@pytest.mark.parametrize(
    ("first", "second", "low", "high"),
    [((56, 70), (48, 80), 0.0524, 0.3339), ((10, 10), (0, 10), 0.6075, 1), ((0, 10), (0, 20), -0.1611, 0.2775)],
)
def test_a_difference_has_newcombes_interval(first, second, low, high):
    difference = estimate_share(*first).minus(estimate_share(*second))
    assert (float(difference.low), float(difference.high)) == pytest.approx((low, high), abs=0.00005)


@pytest.mark.parametrize(("payouts", "rate"), [((10, 10), 0.1), ((40, 400), 0.01), ((300, 300), 0.02)])
def test_equal_partners_are_seldom_told_apart(payouts, rate):
    first, second = ({(n, k): comb(n, k) * rate**k * (1 - rate) ** (n - k) for k in range(min(n, 16))} for n in payouts)
    wrong = sum(
        first[a] * second[b]
        for a in first
        for b in second
        if PartnerPair(carrier("A", mtn=a), carrier("B", mtn=b)).more_reliable()
    )
    assert 0 < wrong < 0.06


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        # Over all its networks, A has 97.6% against 98.4%.
        (
            carrier("A", mtn=(1000, 4), airtel=(250, 26)),
            carrier("B", mtn=(1000, 16)),
            "A should get this corridor on MTN: it is more reliable than B.",
        ),
        # Simpson's paradox: A is better on each network, and has 91.8% against 95.2% over both.
        (
            carrier("A", 2, mtn=(500, 5), airtel=(4500, 405)),
            carrier("B", 1, mtn=(4500, 135), airtel=(500, 105)),
            "A should get this corridor: it is more reliable than B, although it costs more.",
        ),
        (
            carrier("A", 2, mtn=(3000, 90), airtel=(9000, 0)),
            carrier("B", 1, mtn=(3000, 9), airtel=(1, 0)),
            "B should get this corridor on MTN: it is more reliable than A, and cheaper.",
        ),
        (
            carrier("A", 1, mtn=(20, 0)),
            carrier("B", 2, mtn=(20, 2)),
            "There are too few payouts to tell whether A or B is more reliable, but A is cheaper.",
        ),
        (
            carrier("A", 1, mtn=(2000, 21)),
            carrier("B", 2, mtn=(2000, 19)),
            "A should get this corridor: the two are equally reliable, and A is cheaper.",
        ),
        (
            carrier("A", "1.50", mtn=(10**6, 1000)),
            carrier("B", "1.51", mtn=(10**6, 1500)),
            "A and B are equally reliable, and cost the same.",
        ),
        (
            carrier("A", 1, mtn=(500, 0)),
            carrier("B", mtn=(500, 0)),
            "A and B are equally reliable, but their costs cannot be compared yet.",
        ),
        (
            replace(carrier("A", mtn=(5000, 5)), stopped=9 * HOUR),
            carrier("B", mtn=(5000, 50)),
            "A should get this corridor: it is more reliable than B; but we could not send to it for 9 h.",
        ),
        (
            carrier("A", mtn=(500, 0)),
            carrier("B", airtel=(500, 99)),
            "A and B share no network on this corridor, so they cannot be compared like for like.",
        ),
    ],
)
def test_the_answer_is_one_sentence(first, second, said):
    assert answer(PartnerPair(first, second)) == said
    assert PartnerPair(second, first).better is PartnerPair(first, second).better


def test_the_reasons_say_how_sure_it_is_and_what_is_left_out():
    first = carrier("A", 1, mtn=(4000, 16), airtel=(400, 40), zamtel=(9, 0))
    assert list(reasons(PartnerPair(first, carrier("B", "1.25", mtn=(4000, 160), airtel=(400, 4))))) == [
        "The share of payouts that met no fault on MTN and Airtel, weighted alike, was 98.72% at A, and 96.27% at B.",
        "We are 95% sure that in 1,000 payouts, 18 to 31 fewer meet a fault at A.",
        "But B is more reliable on Airtel.",
        "On the same amounts, a successful payout costs 1.00 ZMW at A (from its tariff), "
        "and 1.25 ZMW at B (from its tariff).",
        "B had no payouts on Zamtel, so those of A there are not compared.",
    ]


def test_the_best_two_on_the_busiest_network_come_first():
    carriers = [
        carrier("Busy", mtn=(9000, 900)),
        carrier("Good", mtn=(2000, 60), airtel=(100, 50)),
        carrier("Elsewhere", airtel=(100, 0)),
        carrier("Best", mtn=(1000, 2)),
    ]
    assert [str(each) for each in ranked_pairs(carriers)[0].both] == ["Good", "Best"]


@pytest.mark.parametrize(
    ("transfers", "terms", "source", "cost", "on_failures"),
    [
        ([ended(1000, count=9), ended(5, is_paid=False)], tariff(percent=1), "its tariff", "1", "0"),
        ([ended(1000, count=10), ended(5, is_paid=False)], tariff(True, percent=1), "its tariff", "1.1", "0.1"),
        ([ended(1000, 12), ended(1000, count=9)], tariff(percent=1), "its tariff", "1", "0"),
        ([ended(1000, 0)], tariff(percent=1), "its tariff", "1", "0"),  # its fees are invoiced apart
        ([ended(1000, 12, count=10), ended(1000, 10, is_paid=False)], tariff(percent=1), "statements", "1.3", "0.1"),
        ([ended(50, 1), ended(250, 5), ended(70, count=8)], None, "statements", "2", "0"),
    ],
)
def test_a_payout_of_100_is_priced_whatever_the_partner_paid(transfers, terms, source, cost, on_failures):
    pricing = pricing_of(transfers, terms)
    assert (pricing.source, *costs_alike([pricing], HUNDREDS)[0]) == (source, Decimal(cost), Decimal(on_failures))


def test_no_price_is_guessed():
    assert pricing_of([ended(100, 0)], None) is None
    assert costs_alike([pricing_of([ended(1000, 10)], None)], HUNDREDS) is None


@pytest.mark.parametrize(
    ("mtn", "airtel", "said"),
    [
        ({"": 996, "timeout": 4}, {"": 224, "timeout": 26, "declined": 99}, "Timeout: 26 on Airtel"),
        ({"": 990, "timeout": 10}, {"": 99, "timeout": 1}, "Timeout: 11 of 1,100"),
        ({"": 8, "timeout": 2}, {}, "Timeout: 2 of 10"),
        ({"": 8, "auth": 2}, {}, "Credentials refused: 2 of 10. Our faults"),
        ({"": 8}, {}, "No errors"),
    ],
)
def test_a_main_cause_names_a_network_only_if_it_stands_out(mtn, airtel, said):
    by_network = {CorridorFilter(provider="mtn"): Counter(mtn), CorridorFilter(provider="airtel"): Counter(airtel)}
    assert main_cause(scope("A"), by_network).value == said
