import asyncio
import json
from decimal import Decimal

import pytest

from partners.adapters.base import Corridor, OptionsError, Wallet
from partners.adapters.registry import ADAPTERS
from partners.contract import AdapterContract
from partners.contract.suite import trial_of
from partners.readings import CallKind
from partners.rules import Response
from partners.sandbox.twins import airtel as twin
from partners.sandbox.vendor import rsa_public_key
from project.devtools.harness import http

OURS = "5d0c1b7e-3f62-4a0e-9b1d-2c8a7e64f901"
ON_THE_WIRE = "5d0c1b7e3f624a0e9b1d2c8a7e64f901"
PLAIN_PIN = {"encrypted_pin": "", "pin": twin.PIN, "public_key": rsa_public_key()}


def airtel(**options):
    return ADAPTERS["airtel"].configured(twin.Airtel.options | options)


def reply(code=None, status=None, about=ON_THE_WIRE, **outer):
    """Each family of codes has a field of its own."""
    if code and code.startswith("ROUTER"):
        body = {"status_code": code, "status_message": "No"}
    else:
        body = {
            "status": {"success": False, "response_code" if code and "DP" in code else "result_code": code, **outer}
        }
    return body | ({"data": {"transaction": {"id": about, "status": status}}} if status else {})


def meaning(kind, body, http_status=200, reference=OURS):
    reading = airtel().read(CallKind(kind), Response(http_status, json.dumps(body)), reference)
    return " ".join(filter(None, [reading.verdict, reading.code, reading.confirm and "confirm"]))


def codes(text):
    return [f"DP0090000{each}" if len(each) == 4 else each for each in text.split()]


@pytest.mark.parametrize(
    ("given", "code", "confirm"),
    [
        ("1003", "recipient_limit", ""),
        ("1004 1013 ESB000034 ESB000035 ROUTER003 ROUTER006 ROUTER112 ROUTER119", "invalid_request", ""),
        ("1007", "insufficient_funds", ""),
        ("1009 1012 ESB000033 ESB000036", "invalid_account", ""),
        ("1010 1016 1018 1019 ESB000039 ROUTER001 ROUTER005 ROUTER007 ROUTER110", "auth", ""),
        ("ROUTER114 ROUTER115 ROUTER116", "auth", ""),
        ("1005 ESB000011", "transient", " confirm"),
    ],
)
def test_codes_that_say_no(given, code, confirm):
    for each in codes(given):
        assert meaning("send", reply(each)) == meaning("send", reply(each), 400) == f"refused {code}{confirm}"
        assert meaning("send", reply(each), 500) == "unknown partner_outage"
        assert meaning("check", reply(each)) == f"unknown {code}"
        for kind in ("send", "check"):
            assert meaning(kind, reply(each, "TF")) == f"failed {code}{confirm}"
            assert meaning(kind, reply(each, "TS")) == meaning(kind, reply(each, "TIP")) == "unknown unrecognised"


@pytest.mark.parametrize(
    ("given", "to_a_send", "to_a_check"),
    [
        ("1000 ESB000001 ESB000004 ESB000008 ESB000014 0000900", "unknown transient", "unknown transient"),
        ("1014 ROUTER117", "unknown timeout", "unknown timeout"),
        ("1011 1017 ESB000041", "accepted duplicate", "unknown unrecognised"),
        ("1002 1008 DP00800001001 DP01000001007 521050", "unknown unrecognised", "unknown unrecognised"),
    ],
)
def test_codes_that_no_status_outweighs(given, to_a_send, to_a_check):
    for body in (reply(each, status) for each in codes(given) for status in (None, "TS", "TF")):
        assert (meaning("send", body), meaning("check", body)) == (to_a_send, to_a_check)


@pytest.mark.parametrize(
    ("body", "to_a_send", "to_a_check"),
    [
        (reply("DP00900001001", "TS"), "paid", "paid"),
        (reply("ESB000010", "TS"), "paid", "paid"),
        (reply("DP00900001001", "TS", OURS), "paid", "paid"),
        (reply("DP00900001001", "TS", "theirs"), "unknown unrecognised", "unknown unrecognised"),
        (reply("DP00900001001"), "paid", "unknown unrecognised"),
        (reply("ESB000010"), "unknown unrecognised", "unknown unrecognised"),
        (reply("DP00900001001", "TF"), "unknown unrecognised", "unknown unrecognised"),
        (reply("DP00900001001", "TIP"), "unknown unrecognised", "unknown unrecognised"),
        (reply("DP00900001001", "TA"), "unknown transient", "unknown transient"),
        (reply("DP00900001006", "TIP"), "accepted", "accepted"),
        (reply("DP00900001006"), "accepted", "accepted"),
        (reply("DP00900001006", "TF"), "unknown unrecognised", "unknown unrecognised"),
        (reply(None, "TI"), "accepted", "accepted"),
        (reply(None, "TF"), "failed transient confirm", "failed transient confirm"),
        (reply(None, "TE"), "failed transient confirm", "failed transient confirm"),
        (reply(None, "TR"), "unknown unrecognised", "unknown unrecognised"),
        (reply("DP00900001012", result_code="ESB000008"), "refused invalid_account", "unknown invalid_account"),
        (reply("DP00900001013", result_code="ESB000041"), "accepted duplicate", "unknown invalid_request"),
        (reply("DP00900001013", result_code="0000900"), "unknown transient", "unknown transient"),
        (reply("DP00900001005", result_code="ESB000004"), "unknown transient", "unknown transient"),
        (reply("DP00900001015", result_code="ESB000014"), "unknown transient", "unknown transient"),
        (reply("DP00900001001", result_code="ESB000010"), "paid", "unknown unrecognised"),
        (reply("DP00900001001", result_code="ESB000011"), "unknown unrecognised", "unknown unrecognised"),
        (reply("DP00900001015"), "unknown unrecognised", "not_found"),
        (reply("ESB000045"), "unknown unrecognised", "not_found"),
        (reply("DP00900001015", "TF"), "unknown unrecognised", "unknown unrecognised"),
    ],
)
def test_a_status_and_its_code_must_agree(body, to_a_send, to_a_check):
    assert (meaning("send", body), meaning("check", body)) == (to_a_send, to_a_check)
    assert meaning("callback", body) == "unknown unrecognised"


@pytest.mark.parametrize("status", [401, 403])
def test_a_bad_token(status):
    assert meaning("send", {"error": "invalid_token"}, status) == "refused auth"
    assert airtel().refuses_token(Response(status, '{"error": "invalid_token"}'))
    assert airtel().read_token(Response(200, '{"access_token": "t"}')).lasts_seconds == 180


@pytest.mark.parametrize(
    ("version", "reference", "path"),
    [
        ("v1", OURS, f"/standard/v1/disbursements/{OURS}"),
        ("v2", OURS, f"/standard/v2/disbursements/{ON_THE_WIRE}?transactionType=B2C"),
        ("v3", ON_THE_WIRE, f"/standard/v3/disbursements/{ON_THE_WIRE}"),
        ("v3", "Order-1042", "/standard/v3/disbursements/Order-1042"),
    ],
)
def test_a_transfer_is_asked_about_as_it_was_sent(version, reference, path):
    assert airtel(version=version).check(reference, {}, "").path == path
    assert meaning("check", reply("DP00900001015"), 404, reference) == "not_found"


def test_not_found_proves_nothing_of_airtels_own_id():
    for airtels_own in (f"disbursement-X-{ON_THE_WIRE}", "disburs-X-1234"):
        assert meaning("check", reply("DP00900001015"), 200, airtels_own) == "unknown unrecognised"


class TestOtherCountries(AdapterContract):
    credentials = PLAIN_PIN

    @pytest.fixture(
        autouse=True,
        params=[{"version": "v1", "balance": "path"}, {"version": "v3", "signing": "on", "pin_padding": "oaep"}],
        ids=["v1", "v3 signed"],
    )
    def _each(self, request):
        self.twin, self.configured_adapter = twin.Airtel, lambda: airtel(**request.param)


@pytest.mark.parametrize(
    ("options", "credentials", "changes", "outcome"),
    [
        ({}, {}, {"account": "+254750000123"}, ("never_sent", "invalid_account", False)),
        ({"version": "v3"}, {}, {"currency": "USD"}, ("never_sent", "invalid_request", False)),
        ({}, {"encrypted_pin": ""}, {}, ("never_sent", "auth", False)),
        ({"signing": "on"}, {}, {}, ("never_sent", "auth", False)),
        ({}, PLAIN_PIN | {"pin": "0000"}, {}, ("refused", "auth", False)),
        ({}, {"client_secret": "not-the-secret"}, {}, ("never_sent", "auth", False)),
        (
            {"country": "zm", "currency": "zmw"},
            {},
            {"account": "+260970000123", "currency": "ZMW", "amount": "1019.99"},
            ("paid", None, True),
        ),
    ],
)
def test_a_send_must_fit_the_wallet_and_its_credentials(options, credentials, changes, outcome):
    async def send():
        async with trial_of(airtel(**options), twin.Airtel, twin.CREDENTIALS | credentials) as trial:
            reading = await trial.send(instruction := trial.instruction(**changes))
            entry = await trial.entry(instruction)
            return reading.verdict, reading.code, bool(entry) and entry.amount == instruction.amount

    assert asyncio.run(send()) == outcome


def test_a_wallet_has_one_corridor():
    with pytest.raises(ValueError, match="only UGX in UG"):
        airtel().demands(Corridor("ZM", "ZMW", "mobile_money"))
    with pytest.raises(OptionsError, match="country: Give the two-letter code: UG"):
        airtel(country="Uganda")


def test_the_balance_is_asked_for_only_in_a_way_that_someone_chose():
    def balance(figure, currency="UGX"):
        body = json.dumps({"data": {"balance": figure, "currency": currency}})
        return airtel().read_balance(Response(200, body), Wallet("UG", "UGX"), {})

    assert airtel(balance="").balance_request(Wallet("UG", "UGX"), {}, "") is None
    assert balance("918200.50") == balance("918,200.50") == balance(918200.5) == Decimal("918200.50")
    assert [balance("918200,50"), balance(None), balance("1", "USD")] == [None] * 3


def test_enquiries_settle_what_a_send_leaves_open(desk):
    vendor = desk.partner(adapter="airtel", max_in_flight=1)
    vendor.next_sends("none", "lose_callback", "drop_reply", "no_such_account", "glitch")
    at_once, ambiguous, dropped, nobody, retried = (desk.order(**vendor.payout) for _ in range(5))
    assert [call["verdict"] for call in desk.wait(at_once, "paid")["transfers"][0]["calls"]] == ["paid"]
    for payout_id in (ambiguous, dropped):
        desk.wait(payout_id, "paid")
        assert "unsure" in desk.states(payout_id)
    assert desk.wait(nobody, "dead_letter")["error_code"] == "invalid_account"
    assert len(desk.wait(retried, "paid")["transfers"]) == 2
    assert len(vendor.payments) == 4

    # A new id is called a duplicate of a similar payment, and no enquiry finds it.
    http("POST", f"{vendor.url}/control/refuse-similar", {})
    similar = desk.order(**vendor.payout)
    desk.wait(similar, "unsure")
    assert desk.wait_for_checks(similar)["state"] == "unsure"
    assert (len(vendor.requests("send")), len(vendor.payments)) == (7, 4)
