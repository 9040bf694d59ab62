import hmac

import pytest

from partners.adapters.base import Corridor
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.sandbox.twins.paystack import SECRET_KEY, UNRESOLVABLE
from payouts import models
from tests.partners.adapters.bank_rails import (
    OURS,
    callback,
    instruction,
    meaning,
    order,
    partner,
    read,
    references,
    response,
)

PAYSTACK = ADAPTERS["paystack"]
DUPLICATE = "Please provide a unique reference. Reference already exists on a transfer"


def transfer(status, **more):
    return {"status": True, "data": {"reference": OURS, "status": status, "amount": 4525050, "currency": "NGN", **more}}


def error(code=None, message="No", **more):
    return {"status": False, "code": code, "message": message, **more}


@pytest.mark.parametrize(
    ("status", "means"),
    [
        *((status, "accepted") for status in ("pending", "otp", "received")),
        ("success", "paid"),
        ("failed", "failed transient"),
        ("reversed", "failed transient"),
        ("abandoned", "failed invalid_request"),
        ("blocked", "failed invalid_request"),
        ("rejected", "failed declined"),
        ("on_hold", "unknown unrecognised"),
    ],
)
def test_statuses(status, means):
    event = {"event": f"transfer.{status}", "data": transfer(status)["data"]}
    for kind, body in (("send", transfer(status)), ("check", transfer(status)), ("callback", event)):
        assert meaning(read("paystack", kind, 200, body)) == means


@pytest.mark.parametrize(
    ("kind", "status", "body", "means"),
    [
        ("send", 400, error("duplicate_transfer_reference"), "accepted duplicate"),
        ("send", 404, error(message=DUPLICATE), "accepted duplicate"),
        ("send", 400, error("invalid_transfer_recipient"), "refused invalid_account"),
        ("send", 400, error("missing_params"), "refused invalid_request"),
        ("send", 400, error("insufficient_balance", status="false"), "refused insufficient_funds"),
        ("send", 400, error(message="Your balance is not enough to fulfil this request"), "refused insufficient_funds"),
        ("send", 400, error("transfer_unavailable"), "refused auth"),
        ("send", 401, error(), "refused auth"),
        ("send", 429, error("rate_limited"), "refused rate_limit"),
        ("send", 400, error(type="processor_error"), "unknown transient"),
        ("send", 400, error("a_new_code"), "unknown unrecognised"),
        ("send", 500, error("missing_params"), "unknown partner_outage"),
        ("send", 200, {"status": True, "message": "Transfer has been queued"}, "unknown unrecognised"),
        ("send", 200, transfer("success", reason=DUPLICATE), "paid"),
        ("check", 404, error(message="Transfer not found"), "not_found"),
        ("check", 404, error(message="Transaction reference not found"), "unknown unrecognised"),
        ("check", 401, error(), "unknown auth"),
        ("check", 200, transfer("success") | {"status": "false"}, "unknown unrecognised"),
        ("check", 200, transfer("pending", transferred_at="2026-03-02T09:15:30.000Z"), "accepted"),
        ("callback", 200, {"event": "charge.success", "data": transfer("success")["data"]}, "unknown unrecognised"),
    ],
)
def test_replies(kind, status, body, means):
    assert meaning(read("paystack", kind, status, body)) == means


@pytest.mark.parametrize(("kind", "account"), [("nuban", "0551234987"), ("mobile_money", "")])
def test_only_a_bank_account_is_compared(kind, account):
    recipient = {"type": kind, "details": {"account_number": "0551234987"}}
    assert read("paystack", "check", 200, transfer("success", recipient=recipient)).account == account


def test_a_wallet_is_registered_in_local_form():
    wallet = instruction("paystack", country="GH", currency="GHS", method="mobile_money", account="+233551234987")
    body = PAYSTACK.recipient_request(wallet, {}).json
    assert (body["type"], body["account_number"]) == ("mobile_money", "0551234987")
    with pytest.raises(ValueError, match="wallets in GH and KE"):
        PAYSTACK.demands(Corridor("NG", "NGN", "mobile_money"))


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (422, error(message="Could not resolve account name. Check parameters or try again."), "invalid_account"),
        (400, error(message="Account number is invalid"), "invalid_account"),
        (400, error(message="Bank is invalid"), "invalid_request"),
        (400, error(type="processor_error"), "transient"),
        (401, error(), "auth"),
        (429, error("rate_limited"), "rate_limit"),
        (502, "<html>", "partner_outage"),
        (400, "<html>", "unrecognised"),
        (200, {"status": True}, "unrecognised"),
        (200, {"data": {"recipient_code": "RCP_1", "details": {"bank_code": "044"}}}, "invalid_account"),
    ],
)
def test_a_registration_that_goes_wrong(status, body, code):
    with pytest.raises(PartnerError) as raised:
        PAYSTACK.read_recipient(response(status, body), instruction("paystack"))
    assert raised.value.code == code


@pytest.mark.parametrize(("event", "is_signed"), [("transfer.success", True), ("charge.success", False)])
def test_only_a_transfers_event_counts_as_signed(event, is_signed):
    body = {"event": event, "data": transfer("success")["data"]}
    signature = hmac.digest(SECRET_KEY.encode(), callback(body, {}).body, "sha512").hex()
    signed = callback(body, {"x-paystack-signature": signature})
    assert PAYSTACK.is_signed(signed, {"secret_key": SECRET_KEY}) is is_signed
    assert not PAYSTACK.is_signed(signed, {"secret_key": "another"})


def test_end_to_end(desk, public_address):
    vendor = partner(desk, "paystack", public_address)
    returned, bounced = order(desk, vendor), order(desk, vendor, "no_such_account")
    desk.wait(bounced, "paid")
    assert len(references(bounced)) == 2
    desk.wait(returned, "paid")
    vendor.conclude("failed", *references(returned))
    desk.wait(returned, "returned")

    # The first send is paid, its reply is lost, and the check misses it. The resend is told to use a new reference.
    vendor.behave(callback_url="", checks={"chances": {"vanish": 1}})
    repeated = order(desk, vendor, "drop_reply")
    desk.until(lambda: models.Call.objects.filter(payout=repeated, code="duplicate").exists())
    vendor.behave(checks={})
    desk.wait(repeated, "paid")
    assert len(references(repeated)) == 1

    recipient = vendor.payout["recipient"] | {"account": UNRESOLVABLE}
    unregistered = desk.order(**vendor.payout | {"recipient": recipient})
    assert desk.wait(unregistered, "dead_letter")["error_code"] == "invalid_account"
    assert len(vendor.payments) == 2
