"""Status and cause, with no database."""

from datetime import timedelta
from random import Random

import pytest

from payouts.base.networks import NO_NETWORK, PartnerNetwork
from payouts.health.judging import Assessment, AttemptResult, HealthStatus, Votes, causes, judge

RESULTS = {".": AttemptResult.GOOD, "x": AttemptResult.FAULT, "?": AttemptResult.WAITING, "o": AttemptResult.OUR_ERROR}
STANDS = {
    "down": Assessment(HealthStatus.DOWN, 0.9),
    "poor": Assessment(HealthStatus.DEGRADED, 0.4),
    "mild": Assessment(HealthStatus.DEGRADED, 0.08),
    "ok": Assessment(HealthStatus.OK, is_proven=True),
    "thin": Assessment(HealthStatus.OK),
}


def spread(results, minutes=14, **marks):
    """The oldest first, evenly, in steps of 15 seconds."""
    ages = [(len(results) - 1 - place) * minutes * 4 // len(results) for place in range(len(results))]
    return [Votes(timedelta(seconds=15 * age), RESULTS[each], **marks) for age, each in zip(ages, results, strict=True)]


@pytest.mark.parametrize(
    ("results", "status"),
    [
        ("", "no_data"),
        ("xxxx", "no_data"),
        (".", "ok"),
        ("x.xx", "ok"),
        ("xxxxx", "down"),
        ("x.xx.xx.", "degraded"),
        (".xxxx" * 40, "down"),
        ("x...." * 40, "degraded"),
        (("." * 49 + "x") * 8, "ok"),
        ("o" * 200, "ok"),
        ("ox" * 10, "down"),
        ("." * 280 + "x" * 20, "down"),  # it has only just begun
        ("x" * 280 + "." * 20, "ok"),
        ("x" * 200 + "x...." * 20, "degraded"),
        ("x" * 30 + "....", "down"),
        ("x" * 30 + ".....", "ok"),
        ("x" * 100 + "?" * 200, "down"),  # the newest have not had time to hang
        (("?" * 19 + "x") * 10, "ok"),  # failures come sooner than payments
    ],
)
def test_status(results, status):
    assert judge(spread(results)).status == status


def test_retries_show_a_recovery_and_never_an_outage():
    assert judge(spread("x.") + spread("x" * 50, is_retry=True)).status == "ok"
    failed = spread("x" * 20, minutes=1)
    earlier = [each._replace(age=each.age + timedelta(minutes=5)) for each in failed]
    assert judge(earlier).status == "down"
    assert judge(earlier + spread("." * 6, minutes=1, is_retry=True)).status == "ok"


def test_a_few_good_seconds_are_no_recovery():
    assert judge(spread("x" * 160 + "." * 40, minutes=1)).status == "down"


def test_what_was_down_needs_new_proof_and_what_has_mended_needs_new_faults():
    before = spread("." * 200 + "xxxxx", is_new=False)
    assert judge(before, was_down=True).status == "down"
    assert judge(before + spread("....", minutes=1), was_down=True).status == "down"
    assert judge(before + spread(".....", minutes=1), was_down=True).status == "ok"
    assert judge(spread("x"), was_down=True).status == "down"
    assert judge(spread("."), was_down=True).status == "ok"
    assert judge([], was_down=True).status == "no_data"
    assert judge(spread("x" * 100, is_new=False) + spread(".....x", minutes=1)).status == "ok"


@pytest.mark.parametrize(("rate", "expected"), [(0.01, {"ok"}), (0.25, {"degraded"}), (0.9, {"down"})])
def test_chance_does_not_change_a_steady_networks_status(rate, expected):
    random = Random(1)
    windows = ("".join(random.choices("x.", [rate, 1 - rate], k=300)) for _ in range(30))
    assert {judge(spread(each)).status for each in windows} == expected


@pytest.mark.parametrize(
    ("board", "expected"),
    [
        # Each partner's Airtel, MTN and Zamtel, and the cause of each that fails.
        ("down ok | down ok", "network network"),
        ("down | down", "network network"),
        ("down ok | poor ok", "network network"),
        ("down ok | ok ok", "partner"),
        ("down | ok", "partner"),
        ("down down", "partner partner"),
        ("down down | down down", "partner partner partner partner"),
        ("down down | down ok", "partner partner network"),
        ("down down | down ok | ok", "partner partner partner"),
        ("down down ok | down down ok", "network network network network"),
        ("down down ok", "partner partner"),
        ("down ok | mild ok", "partner network"),
        ("down mild | down mild", "network partner network partner"),
        ("down", "None"),
        ("down ok", "None"),
        ("down ok | thin ok", "None"),
    ],
)
def test_cause(board, expected):
    judged = {
        PartnerNetwork(f"p{number}", "ZM", "ZMW", "mobile_money", network): STANDS[stands]
        for number, partner in enumerate(board.split("|"))
        for network, stands in zip(["airtel", "mtn", "zamtel"], partner.split(), strict=False)
    }
    assert " ".join(map(str, causes(judged).values())) == expected


@pytest.mark.parametrize(("country", "provider"), [("UG", "airtel"), ("ZM", NO_NETWORK)])
def test_another_countrys_network_or_an_unnamed_one_is_no_witness(country, provider):
    keys = [PartnerNetwork(slug, each, "USD", "mobile_money", provider) for slug, each in (("a", "ZM"), ("b", country))]
    assert set(causes(dict.fromkeys(keys, STANDS["down"])).values()) == {None}
