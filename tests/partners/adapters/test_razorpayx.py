import pytest

from partners.adapters.base import Corridor
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.readings import CallKind
from payouts import models
from tests.partners.adapters.bank_rails import OURS, meaning, order, partner, read, references, response, sent

RAZORPAYX = ADAPTERS["razorpayx"]
NO_SUCH_URL = "The requested URL was not found on the server."
OTHER_BODY = "Different request body sent for the same Idempotency Header."


def payout(status, reason=None, **more):
    details = reason and {"reason": reason}
    return {"entity": "payout", "reference_id": OURS, "status": status, "status_details": details, **more}


def collection(*items):
    return {"entity": "collection", "count": len(items), "items": items}


def error(description="No", reason="NA", field=None):
    return {"error": {"code": "BAD_REQUEST_ERROR", "description": description, "reason": reason, "field": field}}


def readings(row):
    event = {"event": f"payout.{row['status']}", "payload": {"payout": {"entity": row}}}
    calls = (("check", collection(row)), ("check", row), ("callback", event))
    return [read("razorpayx", kind, 200, body) for kind, body in calls]


@pytest.mark.parametrize(
    ("status", "reason", "means"),
    [
        ("pending", "pending_approval", "accepted"),
        ("queued", "low_balance", "accepted"),
        ("scheduled", None, "accepted"),
        ("processing", "beneficiary_bank_confirmation_pending", "accepted"),
        ("processing", "bank_account_closed", "accepted"),
        ("processed", None, "paid"),
        ("cancelled", None, "failed declined"),
        ("rejected", None, "failed declined"),
    ],
)
def test_statuses(status, reason, means):
    row = payout(status, reason, error={"description": None, "reason": "NA"})
    assert set(map(meaning, readings(row))) == {means}
    assert meaning(read("razorpayx", "send", 200, row)) == "accepted"


@pytest.mark.parametrize(
    ("reason", "code", "wait"),
    [
        ("bank_account_closed", "invalid_account", None),
        ("invalid_ifsc_code", "invalid_account", None),
        ("transaction_limit_exceeded", "recipient_limit", None),
        ("amount_limit_exhausted", "invalid_request", None),
        ("imps_not_allowed", "invalid_request", None),
        ("insufficient_funds", "insufficient_funds", None),
        ("gateway_down", "partner_outage", None),
        ("server_error_temporary", "transient", None),
        ("beneficiary_bank_offline", "transient", 1800),
        ("gateway_timeout", "transient", 1800),
        ("server_error", "unrecognised", None),
        ("payout_bank_processing", "unrecognised", None),
        (None, "unrecognised", None),
    ],
)
def test_failed_and_reversed_are_the_same_failure(reason, code, wait):
    both = readings(payout("failed", reason)) + readings(payout("reversed", reason, utr="606109884412"))
    assert {(each.verdict, each.code, each.error.retry_after) for each in both} == {("failed", code, wait)}


@pytest.mark.parametrize(
    ("kind", "status", "body", "means"),
    [
        ("send", 200, payout("failed", "bank_account_closed"), "accepted"),
        ("send", 400, error(OTHER_BODY, "input_validation_failed"), "accepted duplicate"),
        ("send", 400, error(reason="input_validation_failed"), "refused invalid_request"),
        ("send", 400, error("Invalid IFSC Code in Bank Account", "input_validation_failed"), "refused invalid_account"),
        ("send", 400, error(reason="input_validation_failed", field="ifsc"), "refused invalid_account"),
        ("send", 400, error(reason="insufficient_funds"), "refused insufficient_funds"),
        ("send", 400, error("Your account does not have enough balance to pay."), "refused insufficient_funds"),
        ("send", 400, error("Idempotency key is missing."), "refused invalid_request"),
        ("send", 403, error("Transactions from this IP are not allowed."), "refused auth"),
        ("send", 400, error(NO_SUCH_URL, None), "refused auth"),
        ("send", 401, error("Authentication failed"), "refused auth"),
        ("send", 400, error("Something new"), "unknown unrecognised"),
        ("send", 500, error(reason="server_error"), "unknown partner_outage"),
        ("check", 200, collection(), "not_found"),
        ("check", 200, {"items": []}, "unknown unrecognised"),
        ("check", 400, error(NO_SUCH_URL), "unknown auth"),
        ("check", 400, error("The id provided does not exist"), "unknown unrecognised"),
        ("check", 200, collection(payout("failed"), payout("processed")), "unknown unrecognised"),
        ("check", 200, collection(payout("failed")) | {"count": 2}, "unknown unrecognised"),
        ("check", 200, collection(payout("processed", reference_id=None)), "unknown unrecognised"),
        ("callback", 200, {"payload": {"payout.downtime": {"entity": payout("failed")}}}, "unknown unrecognised"),
    ],
)
def test_replies(kind, status, body, means):
    assert meaning(read("razorpayx", kind, status, body)) == means


def test_not_found_proves_nothing_of_razorpayxs_own_id():
    assert RAZORPAYX.read(CallKind.CHECK, response(200, collection()), "pout_Qx7Lm2Vb9Kc4Ta").verdict == "unknown"


@pytest.mark.parametrize(
    ("chosen", "amount", "mode"), [("", "500000.00", "IMPS"), ("", "500000.01", "RTGS"), ("NEFT", "10", "NEFT")]
)
def test_the_mode(chosen, amount, mode):
    assert sent("razorpayx", {"mode": chosen}, amount=amount)["mode"] == mode


@pytest.mark.parametrize(
    ("name", "cleaned"),
    [
        ("Zoë D'Souza & Co, <Ltd>", "Zoe D'Souza Co Ltd"),
        ("Raj", "Raj."),
        ("Acme (India) -", "Acme (India"),
        ("A" * 49 + "-", "A" * 49),
        ("Acme Ltd.", "Acme Ltd."),
        ("मीरा", "mira"),
    ],
)
def test_a_name_is_cleaned(name, cleaned):
    account = sent("razorpayx", name=name)["fund_account"]
    assert account["bank_account"]["name"] == account["contact"]["name"] == cleaned


def test_the_ifsc_is_demanded_and_judged():
    assert RAZORPAYX.demands(Corridor("IN", "INR", "bank")).details == ("recipient.details.ifsc",)
    assert sent("razorpayx", details={"ifsc": "hdfc 0009876"})["fund_account"]["bank_account"]["ifsc"] == "HDFC0009876"
    for wrong in ({"details": {}}, {"details": {"ifsc": "HDFC9876"}}, {"name": "???"}):
        with pytest.raises(PartnerError, match="invalid_account"):
            sent("razorpayx", **wrong)


def test_end_to_end(desk, public_address):
    vendor = partner(desk, "razorpayx", public_address, "/v1")
    returned, bounced = order(desk, vendor, "drop_reply"), order(desk, vendor, "no_such_account")
    told_twice = order(desk, vendor, "glitch")
    assert desk.wait(bounced, "dead_letter")["error_code"] == "invalid_account"
    desk.wait(told_twice, "paid")
    failures = models.Call.objects.filter(payout=told_twice, kind="callback", verdict="failed", authenticated=True)
    desk.until(lambda: failures.count() == 2)
    assert (desk.payout(told_twice)["state"], len(references(told_twice))) == ("paid", 2)

    desk.wait(returned, "paid")
    vendor.conclude("failed", *references(returned))
    desk.wait(returned, "returned")
    assert len(vendor.payments) == 1
