import json
import re
from decimal import Decimal

import pytest

from partners.adapters.base import Corridor, OptionsError, Wallet
from partners.adapters.registry import ADAPTERS
from partners.contract import AdapterContract
from partners.errors import PartnerError
from partners.models import Partner
from partners.readings import CallKind
from partners.rules import Response
from partners.sandbox.twins import mpesa as twin
from partners.sandbox.vendor import rsa_certificate
from payouts import models
from payouts.dispatch.callback_addresses import callback_address, read_address
from project.devtools.harness import http
from tests.support.desk import observation

MPESA = ADAPTERS["mpesa"].configured(twin.Mpesa.options)
OURS = "5d0c1b7e-3f62-4a0e-9b1d-2c8a7e64f901"
QUEUE = {"Key": "QueueTimeoutURL", "Value": "https://internal.example/submit"}
OCCASION = {"Key": "Occasion"}
BALANCES = "Working Account|KES|20.00|20.00|0.00|0.00&Utility Account|KES|482350.50|482310.50|40.00|0.00"
ECHO = {"OriginatorConversationID": OURS, "CommandID": "BusinessPayment", "SecurityCredential": "dGhlaXJz+w=="}


def error(code, message="No"):
    return {"requestId": "8a1f", "errorCode": code, "errorMessage": message}


def ack(code):
    return {"ConversationID": "AG_1", "OriginatorConversationID": OURS, "ResponseCode": code}


def result(code, named=QUEUE, outer=OURS, kind=0, **parameters):
    body = {"ResultType": kind, "ResultCode": code, "OriginatorConversationID": outer, "TransactionID": "UCA1EXAMPL"}
    if named:
        body["ReferenceData"] = {"ReferenceItem": named}
    if items := [{"Key": key, "Value": value} for key, value in parameters.items()]:
        body["ResultParameters"] = {"ResultParameter": items if len(items) > 1 else items[0]}
    return {"Result": body}


def status(word, about=OURS, **more):
    return result(0, OCCASION, TransactionStatus=word, OriginatorConversationID=about, **{"outer": "4410-1", **more})


PAID = result(0, TransactionAmount=1500, TransactionReceipt="UCA1EXAMPL")


def read(kind, body, http_status=200, reference=OURS):
    return MPESA.read(CallKind(kind), Response(http_status, json.dumps(body)), reference)


def meaning(*given):
    reading = read(*given)
    return " ".join(filter(None, [reading.verdict, reading.code, reading.confirm and "confirm"]))


@pytest.mark.parametrize(
    ("codes", "code"),
    [
        ("400.002.02 400.002.05 400.003.02", "invalid_request"),
        ("400.003.01 401.002.01 404.001.03 404.001.04 404.002.01 404.003.01 403.002.1001 405.001", "auth"),
        ("500.003.02 500.003.03", "rate_limit"),
    ],
)
def test_the_gateways_refusals(codes, code):
    for each in codes.split():
        assert meaning("send", error(each), int(each[:3])) == f"refused {code}"
        assert meaning("check", error(each), int(each[:3])) == f"unknown {code}"


@pytest.mark.parametrize(
    ("codes", "to_a_send", "to_a_check"),
    [
        ("0", "accepted", "asked"),
        ("15", "accepted duplicate", "unknown unrecognised"),
        ("24 25 29 100000005", "refused invalid_request", "unknown invalid_request"),
        ("26", "refused partner_outage", "unknown partner_outage"),
        ("100000002 100000011", "refused rate_limit", "unknown rate_limit"),
        ("100000010", "refused auth", "unknown auth"),
        ("17 100000000", "unknown transient", "unknown transient"),
        ("100000001 100000004 100000007 100000009", "unknown partner_outage", "unknown partner_outage"),
        ("1 77", "unknown unrecognised", "unknown unrecognised"),
    ],
)
def test_acknowledgements(codes, to_a_send, to_a_check):
    for code in codes.split():
        assert (meaning("send", ack(code)), meaning("check", ack(code))) == (to_a_send, to_a_check)


RESULTS = {
    "1": "failed insufficient_funds",
    "2 3 24 25 29": "failed invalid_request",
    "4 8": "failed recipient_limit",
    "11 18 20 21 22 2001 2006 2028 8006": "failed auth",
    "2040 SFC_IC0003": "failed invalid_account",
    "26": "failed partner_outage",
    "7 2051 R003": "failed invalid_account confirm",
    "2020 R002": "failed invalid_request confirm",
    "14": "failed declined confirm",
    "2043": "failed auth confirm",
    "15": "accepted duplicate",
    "17 19 2029 9999 100000100": "unknown transient",
    "0 2033 31337": "unknown unrecognised",
}


@pytest.mark.parametrize(("codes", "means"), RESULTS.items())
def test_a_result_code_is_about_the_payout_only_in_the_payouts_own_result(codes, means):
    for code in [*codes.split(), *(int(each) for each in codes.split() if each.isdigit())]:
        assert meaning("callback", result(code)) == meaning("callback", result(code, [QUEUE])) == means
        of_a_query = [result(code, OCCASION), result(code, {"Key": "Occassion"}), result(code, outer="4410-1")]
        for body in (*of_a_query, result(code, outer=None), result(code, kind=1), result(code, kind=None)):
            assert read("callback", body).verdict == "unknown"
        for body in (*of_a_query, result(code)):
            assert read("check", body).verdict == ("not_found" if str(code) == "2033" else "unknown")


@pytest.mark.parametrize(
    ("kind", "http_status", "body", "means"),
    [
        ("send", 500, error("500.002.1001", "Duplicate OriginatorConversationID."), "accepted duplicate"),
        ("send", 500, error("500.002.1001", "System internal error."), "unknown partner_outage"),
        ("check", 500, error("500.002.1001", "Duplicate OriginatorConversationID."), "unknown partner_outage"),
        ("send", 500, error("500.003.1001"), "unknown partner_outage"),
        ("send", 400, error("400.002.02", "Bad Request - Invalid PartyB"), "refused invalid_account"),
        ("send", 400, error("400.002.02", "Bad Request - Invalid ResultURL"), "refused auth"),
        ("send", 400, error("400.009.09"), "unknown unrecognised"),
        ("send", 200, {"OriginatorCoversationID": OURS}, "unknown unrecognised"),
        ("send", 200, {"Envelope": {"Body": {"Fault": {"faultcode": "soap:Server"}}}}, "unknown unrecognised"),
        ("check", 200, status("Completed"), "paid"),
        ("check", 200, status("Completed", outer=OURS), "paid"),
        ("check", 200, result("0", kind="0", TransactionStatus="Completed"), "paid"),
        ("check", 200, status("Completed", about="theirs", outer=OURS), "unknown unrecognised"),
        ("check", 200, status("Completed", kind=1), "asked"),
        ("check", 200, status("Declined"), "failed transient"),
        ("check", 200, status("Expired"), "failed transient"),
        ("check", 200, status("Cancelled"), "failed declined"),
        *(("check", 200, status(word), "accepted") for word in ("Initiated", "Authorized", "Pending Authorized")),
        *(("check", 200, status(word), "unknown unrecognised") for word in ("Failed", "Reversed", "Rejected", None)),
        ("check", 200, result(2001, OCCASION), "unknown auth"),
        ("check", 200, PAID, "unknown unrecognised"),
        ("check", 200, result(0, AccountBalance=BALANCES), "unknown unrecognised"),
        ("check", 200, ECHO, "unknown timeout"),
        ("callback", 200, PAID, "paid"),
        ("callback", 200, result(0, [QUEUE, OCCASION], TransactionReceipt="UCA1EXAMPL"), "paid"),
        ("callback", 200, result(0, kind=1, TransactionReceipt="UCA1EXAMPL"), "unknown"),
        ("callback", 200, result(1, TransactionReceipt="UCA1EXAMPL"), "unknown unrecognised"),
        ("callback", 200, status("Completed", outer=OURS), "unknown unrecognised"),
        ("callback", 200, status("Declined", outer=OURS), "unknown unrecognised"),
        ("callback", 200, result(0, AccountBalance=BALANCES), "unknown unrecognised"),
        # Either might be a query's, so only a check can settle it.
        ("callback", 200, result(2001, None), "failed auth confirm"),
        ("callback", 200, result(2001, [QUEUE, OCCASION]), "failed auth confirm"),
        ("callback", 200, ECHO, "unknown timeout"),
    ],
)
def test_replies(kind, http_status, body, means):
    assert meaning(kind, body, http_status) == means


def test_a_payment_has_the_payouts_receipt_and_amount():
    for reading in (read("callback", PAID), read("check", status("Completed", ReceiptNo="UCA1EXAMPL", Amount=1500.0))):
        assert (reading.partner_reference, reading.amount, reading.currency) == ("UCA1EXAMPL", 1500, "KES")


@pytest.mark.parametrize("second", [("TransactionStatus", "Declined"), ("OriginatorConversationID", "theirs")])
def test_a_status_that_says_two_things_is_unknown(second):
    body = status("Completed")
    body["Result"]["ResultParameters"]["ResultParameter"].append({"Key": second[0], "Value": second[1]})
    assert read("check", body).verdict == "unknown"


def test_not_found_is_never_final_and_proves_nothing_of_safaricoms_own_id():
    assert MPESA.defaults.not_found_final_seconds is None
    verdicts = [read("check", result(2033), 200, each).verdict for each in ("600111_order-7", "AG_20260310_2010aa")]
    assert verdicts == ["not_found", "unknown"]


def test_a_bad_token_comes_with_three_statuses():
    codes = ["400.003.01", "401.002.01", "404.001.03", "400.002.02", "404.002.01"]
    refuses = [MPESA.refuses_token(Response(int(code[:3]), json.dumps(error(code)))) for code in codes]
    assert refuses == [True, True, True, False, False]


def test_no_token_is_fetched_without_the_consumer_key():
    assert MPESA.token_request({"initiator": "api", "security_credential": "x"}) is None


def test_the_balance_is_the_utility_accounts_available_funds():
    def balance(body, currency="KES"):
        return MPESA.read_balance(Response(200, json.dumps(body)), Wallet("KE", currency), {})

    assert balance(result(0, AccountBalance=BALANCES)) == Decimal("482310.50")
    assert balance(result(0, AccountBalance=BALANCES), "USD") is None
    for body in (ack("0"), PAID, result(2001), result(0, AccountBalance=BALANCES.partition("&")[0]), [], 7):
        assert balance(body) is None


def test_it_takes_a_short_code_and_whole_shillings_in_kenya():
    assert MPESA.demands(Corridor("KE", "KES", "mobile_money")).decimals == 0
    with pytest.raises(ValueError, match="only KES in Kenya"):
        MPESA.demands(Corridor("TZ", "TZS", "mobile_money"))
    with pytest.raises(OptionsError, match="short_code: Give 5 to 9 digits"):
        MPESA.configured({"short_code": "600 111"})


class TestWithAPlainPassword(AdapterContract):
    credentials = {"security_credential": "", "password": twin.PASSWORD, "certificate": rsa_certificate()}
    adapter, twin = MPESA, twin.Mpesa


@pytest.mark.parametrize(
    ("given", "problem"),
    [({}, "Set the security credential"), ({"password": "p", "certificate": "no PEM"}, "not an RSA one")],
)
def test_nothing_is_built_without_a_way_to_prove_the_initiator(given, problem):
    with pytest.raises(PartnerError, match=f"auth: .*{problem}"):
        MPESA.check(OURS, {"initiator": "api", **given}, "https://desk.example/")


def story(payout):
    return [(call["kind"], call["verdict"]) for call in payout["transfers"][0]["calls"]]


def test_results_settle_payouts_and_checks_stand_in_for_lost_ones(desk, public_address):
    vendor = desk.partner(adapter="mpesa", check_after_seconds=[0.4, 0.1], max_in_flight=1)
    vendor.next_sends("lose_callback", "drop_reply", "lose_request", "no_such_account", "blocked", "wrong_amount")
    lost, dropped, resent, nobody, blocked, wrong = (desk.order(**vendor.payout) for _ in range(6))
    too_little = desk.order(**vendor.payout | {"amount": "9"})
    assert {("check", "asked"), ("check", "paid")} < set(story(desk.wait(lost, "paid")))
    assert ("send", "unknown") in story(desk.wait(dropped, "paid"))
    assert ("check", "not_found") in story(desk.wait(resent, "paid"))
    assert desk.wait(nobody, "dead_letter")["error_code"] == "invalid_account"
    assert desk.wait(too_little, "dead_letter")["error_code"] == "invalid_request"
    assert ("check", "failed") in story(desk.wait(blocked, "failed"))
    desk.wait(wrong, "unsure")
    assert len(vendor.payments) == 4
    assert len(vendor.requests("token")) == 1


def test_a_timeout_only_prompts_a_check_and_leaves_no_secret(desk, public_address):
    vendor = desk.partner(adapter="mpesa", check_after_seconds=[3600])
    vendor.behave(late_seconds=0, sends={"next": ["stall"]})
    payout_id = desk.order(**vendor.payout)
    desk.wait(payout_id, "pending")
    desk.until(lambda: ("check", "accepted") in story(desk.payout(payout_id)))
    sent, echo = json.loads(vendor.requests("send")[0]["body"]), models.Call.objects.get(kind="callback")
    assert json.loads(echo.body)["PartyB"] == sent["PartyB"]
    assert not [name for name in ("SecurityCredential", "ResultURL") if sent[name] in echo.body]

    reply = http("POST", sent["QueueTimeOutURL"], result(1, outer=sent["OriginatorConversationID"]))
    assert reply.body["ResultCode"] == "0"
    assert desk.wait_for_checks(payout_id)["state"] == "pending"


def test_a_watched_senders_security_credential_is_not_stored(desk):
    desk.partner(adapter="mpesa")
    desk.observe(observation("callback", {"status": 200, "body": json.dumps(ECHO)}, transfer=OURS))
    assert json.loads(models.Call.objects.get().body) == ECHO | {"SecurityCredential": "[secret]"}


def test_a_wrong_password_pauses_the_partner_and_fails_no_payout(desk, public_address):
    vendor = desk.partner(adapter="mpesa", check_after_seconds=[3600])
    vendor.configure(credentials=twin.CREDENTIALS | {"security_credential": "d3Jvbmc="})
    payout_id = desk.order(**vendor.payout)
    desk.until(lambda: desk.payout(payout_id)["error_code"] == "auth")
    assert (desk.payout(payout_id)["state"], desk.alerts(), vendor.payments) == ("queued", [("auth", "page")], [])

    vendor.configure(credentials=twin.CREDENTIALS, paused=False)
    paid = desk.wait(payout_id, "paid")
    assert (len(paid["transfers"]), story(paid)[-1]) == (2, ("check", "not_found"))
    assert len(vendor.payments) == 1


def test_checks_stop_at_a_refused_password_before_they_lock_it(desk, public_address):
    vendor = desk.partner(adapter="mpesa", check_after_seconds=[0.2, 0.02])
    vendor.next_sends("stall")
    vendor.behave(late_seconds=3600)
    payout_id = desk.order(**vendor.payout)
    desk.wait(payout_id, "pending")
    vendor.configure(credentials=twin.CREDENTIALS | {"security_credential": "d3Jvbmc="})
    withheld = models.Call.objects.filter(kind="check", verdict="never_sent")
    desk.until(withheld.exists)
    asked = len(vendor.requests("check"))
    desk.until(lambda: withheld.count() > twin.WRONG_TRIES_TO_LOCK)
    assert (len(vendor.requests("check")), desk.payout(payout_id)["state"]) == (asked, "pending")

    vendor.configure(credentials=twin.CREDENTIALS, paused=False)
    desk.until(lambda: len(vendor.requests("check")) > asked)
    assert Partner.objects.get().paused_reason == ""


def test_only_a_refusal_of_the_password_itself_stops_checks():
    bodies = [result(2001), result("8006", OCCASION), result(18), result(21), result(2028), PAID, error("401.002.01")]
    refuses = [MPESA.refuses_password(Response(200, json.dumps(body))) for body in bodies]
    assert refuses == [True] * 3 + [False] * 4


def test_no_callback_address_holds_a_word_that_safaricom_shuns(desk, public_address):
    vendor = desk.partner("mpesa-ke", adapter="mpesa", check_after_seconds=[3600])
    desk.wait(desk.order(**vendor.payout), "paid")
    for about in ("5d0c1b7e", "xxrgA"):  # the second has "cmd" in its Base64
        address = callback_address("M-Pesa", about)
        assert not re.search("pesa|cmd", address, re.IGNORECASE)
        assert read_address("M-Pesa", address.split("/")[-2]).about == about
