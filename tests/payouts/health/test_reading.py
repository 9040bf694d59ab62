"""From observations to the API and the board."""

import json

from payouts import models
from payouts.intake.observation_files import import_observations
from tests.payouts.health.conftest import ACCEPTED, OUTAGE, PAID, board
from tests.support.desk import observation

OK, NO_DATA = ("ok", None), ("no_data", None)


def test_the_api_tells_a_network_from_a_partner(desk, report):
    for slug in "ab":
        desk.uncheckable(slug)
        report(slug, "Airtel", OUTAGE, 9)
        report(slug, "airtel", ACCEPTED, 1)
        report(slug, "mtn", ACCEPTED)
    report("a", "zamtel", OUTAGE)
    report("b", "zamtel", ACCEPTED)

    assert board(desk) == {
        "a airtel": ("down", "network"),
        "a mtn": OK,
        "a zamtel": ("down", "partner"),
        "b airtel": ("down", "network"),
        "b mtn": OK,
        "b zamtel": OK,
    }
    where = {"partner": "a", "country": "ZM", "currency": "ZMW", "method": "mobile_money", "provider": "airtel"}
    figures = {"status": "down", "cause": "network", "attempts": 10, "fault_rate": 0.9}
    assert desk.get("/health", **where | {"provider": "AIRTEL"})["results"] == [where | figures]
    assert board(desk, country="UG") == {}
    assert [desk.get("/health", **bad)["status"] for bad in ({"partner": "c"}, {"method": "pigeon"})] == [422, 422]


def test_what_is_no_sign_of_an_outage(desk, report):
    desk.uncheckable()
    report("main", "recipients", {"verdict": "refused", "code": "invalid_account"})
    report("main", "ours", {"verdict": "refused", "code": "insufficient_funds"})
    report("main", "retried", OUTAGE, 1, sends=12)
    report("main", "retried", ACCEPTED, 1)
    report("main", "old", OUTAGE, ago=16 * 60)
    loaded = [observation(reply=OUTAGE, number=number) for number in range(100, 106)]
    assert import_observations([json.dumps(each) for each in loaded], lambda *_: None)[0] == 6
    report("main", "", ACCEPTED, ago=14 * 60)  # this sender never reports an outcome

    assert board(desk) == {"main recipients": OK, "main ours": OK, "main retried": OK, "main old": NO_DATA, "main ": OK}


def test_a_network_that_accepts_sends_and_then_fails_them_or_leaves_them_hanging(desk, report):
    desk.uncheckable()
    report("main", "mtn", ACCEPTED, 20, ago=600, then=PAID)
    report("main", "mtn", ACCEPTED, ago=30)
    report("main", "fails", ACCEPTED, ago=600, then={"verdict": "failed", "code": "transient"})
    report("main", "hangs", ACCEPTED, ago=600)
    for provider in ("fails", "hangs"):
        report("main", provider, ACCEPTED, 7, ago=100)
    assert [status for status, _ in board(desk).values()] == ["down", "down", "ok"]

    report("main", "hangs", ACCEPTED, 8, then=PAID)
    assert board(desk)["main hangs"] == OK


def test_payouts_that_we_are_late_to_ask_about_are_not_hanging(desk, report):
    desk.partner()
    report("main", "mtn", ACCEPTED, 20, ago=700, then=PAID)
    report("main", "mtn", ACCEPTED, ago=600)
    assert board(desk) == {"main mtn": OK}


def test_an_open_breaker_is_down_with_no_attempts(desk):
    desk.partner()
    assert board(desk) == {"main ": NO_DATA}
    models.PartnerThrottle.objects.create(partner_id="main", breaker="open")
    (row,) = desk.get("/health")["results"]
    assert (row["status"], row["cause"], row["attempts"], row["fault_rate"]) == ("down", "partner", 0, None)
