from decimal import Decimal

import pytest

from partners.adapters.base import Corridor
from partners.adapters.listings import SEVERAL
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.sandbox.twins.xendit import CALLBACK_TOKEN, Xendit
from project.devtools.harness import http
from tests.partners.adapters.bank_rails import OURS, callback, meaning, order, partner, read, references, sent

XENDIT = ADAPTERS["xendit"]


def payout(status, failure_code=None, **more):
    return {"id": "disb-1", "reference_id": OURS, "status": status, "failure_code": failure_code, **more}


@pytest.mark.parametrize(
    ("status", "failure_code", "means"),
    [
        *((each, None, "accepted") for each in ("ACCEPTED", "PENDING_COMPLIANCE_ASSESSMENT", "REQUESTED", "READY")),
        ("LOCKED", None, "accepted"),
        ("SUCCEEDED", None, "paid"),
        ("REVERSED", "INVALID_DESTINATION", "returned"),
        ("COMPLIANCE_REJECTED", None, "failed declined"),
        ("CANCELLED", None, "failed declined"),
        ("EXPIRED", None, "failed invalid_request"),
        ("FAILED", "INSUFFICIENT_BALANCE", "failed insufficient_funds"),
        ("FAILED", "INVALID_DESTINATION", "failed invalid_account"),
        ("FAILED", "ACCOUNT_NAME_MISMATCH", "failed invalid_account"),
        ("FAILED", "REJECTED_BY_CHANNEL", "failed transient"),
        ("FAILED", "DESTINATION_MAXIMUM_LIMIT", "failed recipient_limit"),
        ("FAILED", "TEMPORARY_TRANSFER_ERROR", "failed transient"),
        ("FAILED", "TRANSFER_ERROR", "failed invalid_request"),
        ("FAILED", "A_NEW_CAUSE", "failed unrecognised"),
        ("FAILED", "UNKNOWN_BANK_NETWORK_ERROR", "unknown unrecognised"),
    ],
)
def test_statuses(status, failure_code, means):
    row = payout(status, failure_code)
    for body in ([row], {"data": [row], "has_more": False}, row):
        assert meaning(read("xendit", "check", 200, body)) == means
    assert meaning(read("xendit", "callback", 200, {"event": f"payout.{status.lower()}", "data": row})) == means
    assert meaning(read("xendit", "send", 200, row)) == "accepted"


@pytest.mark.parametrize(
    ("kind", "status", "body", "means"),
    [
        ("send", 400, {"error_code": "DUPLICATE_ERROR"}, "accepted duplicate"),
        ("send", 409, {"error_code": "DUPLICATE_TRANSACTION_ERROR"}, "accepted duplicate"),
        ("send", 400, {"error_code": "API_VALIDATION_ERROR"}, "refused invalid_request"),
        ("send", 400, {"error_code": "MAXIMUM_TRANSFER_LIMIT_ERROR"}, "refused invalid_request"),
        ("send", 400, {"error_code": "RECIPIENT_ACCOUNT_NUMBER_ERROR"}, "refused invalid_account"),
        ("send", 403, {"error_code": "REQUEST_FORBIDDEN_ERROR"}, "refused auth"),
        ("send", 429, {"error_code": "RATE_LIMIT_EXCEEDED"}, "refused rate_limit"),
        ("send", 500, {"error_code": "SERVER_ERROR"}, "unknown partner_outage"),
        ("send", 400, {"error_code": "A_NEW_ERROR"}, "unknown unrecognised"),
        ("send", 200, payout("ON_HOLD"), "unknown unrecognised"),
        ("check", 200, [], "not_found"),
        ("check", 200, {"data": [], "has_more": False}, "not_found"),
        ("check", 200, {"data": [], "has_more": True}, "unknown unrecognised"),
        ("check", 200, {"data": None}, "unknown unrecognised"),
        ("check", 404, [], "unknown unrecognised"),
        ("check", 404, {"error_code": "DATA_NOT_FOUND"}, "unknown unrecognised"),
        ("check", 401, {"error_code": "INVALID_API_KEY"}, "unknown auth"),
        ("check", 200, [payout("SUCCEEDED", reference_id="theirs")], "unknown unrecognised"),
        ("check", 200, [payout("SUCCEEDED", reference_id=None)], "unknown unrecognised"),
        ("callback", 200, {"event": "payment.succeeded", "data": payout("SUCCEEDED")}, "unknown unrecognised"),
    ],
)
def test_replies(kind, status, body, means):
    assert meaning(read("xendit", kind, status, body)) == means


@pytest.mark.parametrize(
    "body",
    [[payout("SUCCEEDED")] * 2, {"data": [payout("FAILED")] * 2}, {"data": [payout("FAILED")], "has_more": True}],
)
def test_several_rows_are_a_possible_double_payment(body):
    reading = read("xendit", "check", 200, body)
    assert (reading.verdict, reading.error.message) == ("unknown", SEVERAL)


def test_a_network_fault_is_retried_after_an_hour():
    assert read("xendit", "check", 200, [payout("FAILED", "TEMPORARY_TRANSFER_ERROR")]).error.retry_after == 3600


def test_rupiah_are_whole_and_a_bank_account_is_sent_as_it_is():
    bank = {"country": "ID", "currency": "IDR", "method": "bank", "account": "0012345678"}
    assert XENDIT.demands(Corridor("ID", "IDR", "bank")).decimals == 0
    body = sent("xendit", amount="150000.00", details={"account_type": "BANK_ACCOUNT"}, **bank)
    assert repr(body["amount"]) == "150000"
    assert list(body["channel_properties"].values()) == ["Amani Mfano", "0012345678", "BANK_ACCOUNT"]
    with pytest.raises(PartnerError, match="whole"):
        sent("xendit", amount="150000.50", **bank)
    with pytest.raises(ValueError, match="own currency"):
        XENDIT.demands(Corridor("ID", "PHP", "bank"))
    assert sent("xendit")["amount"] == Decimal("5600.75")


def test_the_token_keeps_forgers_out_and_is_no_signature():
    def judged(token, credentials=Xendit.credentials):
        made = callback({}, {"x-callback-token": token} if token else {})
        return XENDIT.is_forged(made, credentials), XENDIT.is_signed(made, credentials)

    assert [judged(CALLBACK_TOKEN), judged("", {})] == [(False, False)] * 2
    assert [judged(""), judged("wrong"), judged("é")] == [(True, False)] * 3


def test_end_to_end(desk, public_address):
    vendor = partner(desk, "xendit", public_address, "/v2")
    returned, doubled = order(desk, vendor, "drop_reply"), order(desk, vendor, "stall")
    desk.wait(returned, "paid")
    vendor.conclude("failed", *references(returned))
    desk.wait(returned, "returned")

    # Someone else sends the same reference under another key, and it is paid.
    headers = XENDIT.headers(Xendit.credentials, "") | {"Idempotency-key": "another"}
    again = sent("xendit", amount="5600") | {"reference_id": references(doubled)[0]}
    assert http("POST", f"{vendor.url}/v2/payouts", again, headers).status == 200
    assert desk.wait_for_checks(doubled)["state"] == "pending"
    assert "unrecognised" in " ".join(kind for kind, _ in desk.alerts())

    vendor.behave(balance="1")
    assert desk.wait(order(desk, vendor), "dead_letter")["error_code"] == "insufficient_funds"
