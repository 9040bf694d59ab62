from decimal import Decimal

import msgspec
import pytest

from partners.adapters.base import Corridor
from partners.adapters.registry import ADAPTERS
from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from partners.rules import Rule
from partners.sandbox.bank_rail import id_of
from partners.sandbox.twins.flutterwave import SECRET_HASH, Flutterwave
from project.devtools.harness import http
from tests.partners.adapters.bank_rails import OURS, callback, meaning, order, partner, read, references, response, sent

FLUTTERWAVE = ADAPTERS["flutterwave"]
NO_ACCOUNT = "Account resolve failed"
PROCESSING = "Transaction is currently being processed"


def transfer(status, cause="", **more):
    return {"id": 88, "reference": OURS, "status": status, "complete_message": cause, "amount": 500, **more}


def retry(number, status, cause="", **more):
    return transfer(status, cause, id=88 + number, reference=f"{OURS}_RETRY_{number}", **more)


def success(data):
    total = len(data) if isinstance(data, list) else None
    return {"status": "success", "message": "Fetched", "meta": {"page_info": {"total": total}}, "data": data}


def error(message, data=None):
    return {"status": "error", "message": message, "data": data}


def checked(rows, retries, status=200, adapter=FLUTTERWAVE):
    """Both steps of a check."""
    first = response(200, success(rows))
    assert adapter.check_further(first, {}).path == "/v3/transfers/88/retries"
    return adapter.read(CallKind.CHECK, adapter.merge_checks(first, response(status, retries)), OURS)


@pytest.mark.parametrize(
    ("cause", "means"),
    [
        ("DISBURSE FAILED: Insufficient funds in customer wallet", "failed insufficient_funds"),
        ("DISBURSE FAILED: Insufficient funds in customer balance", "failed insufficient_funds"),
        ("DISBURSE FAILED: Insufficient funds", "failed insufficient_funds"),
        ("DISBURSE FAILED: You can only spend NGN 1000000.00 at once", "failed invalid_request"),
        ("DISBURSE FAILED: wallet currently restricted. please contact administrator", "failed auth"),
        ("DISBURSE FAILED: Invalid admin user passed", "failed auth"),
        ("DISBURSE FAILED: Unable to obtain user details", "failed invalid_request"),
        ("DISBURSE FAILED: A fatal error occured while proccesing your request.", "failed transient"),
        (NO_ACCOUNT, "failed invalid_account"),
        ("Beneficiary not found", "failed invalid_account"),
        ("beneficiary_name is required", "failed invalid_request"),
        ("Something new", "failed unrecognised"),
        (PROCESSING, "unknown unrecognised"),
    ],
)
def test_causes(cause, means):
    row = transfer("FAILED", cause, narration="Insufficient funds in customer wallet")
    assert meaning(checked([row], success([]))) == means
    for reading in (
        read("flutterwave", "send", 400, error("Transfer creation failed", row)),
        read("flutterwave", "callback", 200, {"event": "transfer.completed", "data": row}),
        read("flutterwave", "callback", 200, {"event.type": "Transfer", "transfer": row}),
    ):
        assert (meaning(reading), reading.confirm) == (means, reading.verdict == "failed")


@pytest.mark.parametrize(
    ("kind", "status", "body", "means"),
    [
        ("send", 200, success(transfer("NEW", requires_approval=1, is_approved=0)), "accepted"),
        ("send", 200, success(None), "unknown unrecognised"),
        ("send", 400, error("Payout with this ref already exists"), "accepted duplicate"),
        ("send", 400, error("amount is required"), "refused invalid_request"),
        ("send", 400, error("meta is required", transfer("PENDING")), "accepted"),
        ("send", 400, error("meta is required", transfer("HELD")), "unknown unrecognised"),
        ("send", 400, error("No account number or recipient identifier passed"), "refused invalid_request"),
        ("send", 400, error("Payout was made to a blacklisted account number"), "refused declined"),
        ("send", 400, error("merchant secret key required"), "refused auth"),
        ("send", 400, error("Please enable IP Whitelisting to access this service"), "refused auth"),
        ("send", 401, error("Authorization required"), "refused auth"),
        ("send", 400, error("Please contact your account administrator"), "unknown auth"),
        ("send", 400, error("Something new"), "unknown unrecognised"),
        ("send", 503, error("An error occurred. Please contact support"), "unknown partner_outage"),
        ("send", 500, {"code": "app_error"}, "unknown partner_outage"),
        ("check", 200, success([transfer("SUCCESSFUL")]), "paid"),
        ("check", 200, success(transfer("SUCCESSFUL")), "paid"),
        ("check", 200, success([transfer("PENDING", PROCESSING)]), "accepted"),
        ("check", 200, success([]), "not_found"),
        ("check", 200, success([]) | {"meta": {"page_info": {"total": 1}}}, "unknown unrecognised"),
        ("check", 404, error("Transfer not found"), "unknown unrecognised"),
        ("check", 200, "<pre>Cannot GET /v3/v3/transfers</pre>", "unknown unrecognised"),
        ("check", 401, error("Authorization required"), "unknown auth"),
        ("check", 200, success([transfer("SUCCESSFUL", reference=f"{OURS}-2")]), "unknown unrecognised"),
        ("check", 200, success([transfer("SUCCESSFUL"), retry(1, "SUCCESSFUL")]), "unknown unrecognised"),
        # A watched sender's check, which has not asked for retries.
        ("check", 200, success([transfer("FAILED", NO_ACCOUNT)]), "accepted"),
        ("check", 200, success(transfer("FAILED", NO_ACCOUNT)), "accepted"),
        ("callback", 200, {"event": "transfer.completed", "data": retry(2, "SUCCESSFUL")}, "paid"),
        ("callback", 200, {"event": "charge.completed", "data": transfer("SUCCESSFUL")}, "unknown unrecognised"),
        (
            "callback",
            200,
            {"event": "transfer.completed", "data": transfer("SUCCESSFUL", debit_currency="PSA")},
            "unknown unrecognised",
        ),
    ],
)
def test_replies(kind, status, body, means):
    assert meaning(read("flutterwave", kind, status, body)) == means


@pytest.mark.parametrize(
    ("retries", "means"),
    [
        ([retry(1, "FAILED")], "failed invalid_account"),
        ([retry(1, "FAILED"), retry(2, "NEW")], "accepted"),
        ([retry(1, "FAILED"), retry(2, "SUCCESSFUL")], "paid"),
        ([retry(1, "FAILED", PROCESSING)], "unknown unrecognised"),
        ([retry(1, "HELD")], "unknown unrecognised"),
        ([retry(1, "SUCCESSFUL"), retry(2, "SUCCESSFUL")], "unknown unrecognised"),
        ([retry(1, "SUCCESSFUL"), retry(2, "PENDING")], "unknown unrecognised"),
    ],
)
def test_a_failure_is_believed_only_with_no_retry_that_may_pay(retries, means):
    failed = transfer("FAILED", NO_ACCOUNT)
    own_rule = Rule(Verdict.FAILED, ErrorCode.INVALID_ACCOUNT, contains={"@.data[0].complete_message": NO_ACCOUNT})
    for adapter in (FLUTTERWAVE, FLUTTERWAVE.with_rules({CallKind.CHECK: [own_rule]})):
        for rows in ([failed], [*retries, failed]):
            assert meaning(checked(rows, success(retries), adapter=adapter)) == means


@pytest.mark.parametrize(
    ("status", "retries", "code"),
    [
        (200, success(None), "unrecognised"),
        (200, success([None]), "unrecognised"),
        (200, "<html>", "unrecognised"),
        (200, {}, "unrecognised"),
        (404, error("Transfer not found"), "unrecognised"),
        (401, error("Authorization required"), "auth"),
        (503, "<html>", "partner_outage"),
    ],
)
def test_retries_that_cannot_be_listed_leave_a_failure_unknown(status, retries, code):
    assert meaning(checked([transfer("FAILED", NO_ACCOUNT)], retries, status)) == f"unknown {code}"


def test_a_listed_retry_that_is_not_this_transfers_leaves_it_unknown():
    assert checked([transfer("FAILED", NO_ACCOUNT), retry(1, "SUCCESSFUL")], success([])).verdict == "unknown"


def test_a_paid_retry_gives_its_own_figures():
    reading = checked([transfer("FAILED")], success([retry(1, "SUCCESSFUL", amount=1019.99, currency="NGN")]))
    assert (reading.partner_reference, reading.amount, reading.currency) == ("89", Decimal("1019.99"), "NGN")


def test_the_hash_keeps_forgers_out_and_is_no_signature():
    real, forged = callback({}, {"verif-hash": SECRET_HASH}), callback({}, {})
    assert [FLUTTERWAVE.is_forged(each, Flutterwave.credentials) for each in (real, forged)] == [False, True]
    assert not FLUTTERWAVE.is_signed(real, Flutterwave.credentials)


def test_details_go_by_corridor():
    assert FLUTTERWAVE.demands(Corridor("UG", "UGX", "bank")).details == ("recipient.details.branch_code",)
    assert FLUTTERWAVE.demands(Corridor("UG", "UGX", "mobile_money")).details == ()
    assert "recipient.details.email" in FLUTTERWAVE.demands(Corridor("ZA", "ZAR", "bank")).details
    assert "meta" not in sent("flutterwave")
    people = {
        "sender": {"name": "Ada Obi", "country": "GB", "phone": "447700900123", "id": "kept to ourselves"},
        "details": {"phone": "27820000000", "branch_code": 130101, "meta": {"swift_code": "ABCDZAJJ"}},
    }
    bank, wallet = sent("flutterwave", **people), sent("flutterwave", method="mobile_money", account="+2547", **people)
    both = {"sender": "Ada Obi", "sender_country": "GB", "swift_code": "ABCDZAJJ"}
    assert (bank["meta"], bank["destination_branch_code"]) == ([both | {"mobile_number": "27820000000"}], "130101")
    assert (wallet["meta"], wallet["account_number"]) == ([both | {"mobile_number": "447700900123"}], "2547")


@pytest.mark.parametrize(
    ("corridor", "needed"),
    [
        ("KE KES mobile_money", {"sender.name", "sender.country", "sender.phone"}),
        ("KE KES bank", {"sender.name", "sender.country", "sender.phone"}),
        ("SN XOF bank", {"branch_code"}),
        ("SN XOF mobile_money", set()),
        ("US USD bank", {"routing_number", "swift_code", "bank_name", "address"}),
        ("NG USD bank", set()),
        (
            "GB GBP bank",
            {"routing_number", "swift_code", "bank_name", "postal_code", "street_number", "street_name", "city"},
        ),
    ],
)
def test_the_twin_takes_a_transfer_with_just_what_its_corridor_demands(corridor, needed):
    country, currency, method = corridor.split()
    demanded = FLUTTERWAVE.demands(Corridor(country, currency, method)).details
    assert {name.removeprefix("recipient.details.") for name in demanded} == needed
    given = {
        owner: {name.rpartition(".")[2]: "given" for name in demanded if f"{owner}." in name}
        for owner in ("sender", "details")
    }
    account = "GB29NWBK60161331926819" if currency == "GBP" else "0123400017"
    body = sent("flutterwave", country=country, currency=currency, method=method, account=account, **given)
    assert Flutterwave().read_transfer(None, msgspec.json.encode(body)).account == account


def test_fractions_are_an_option():
    corridor, option = Corridor("NG", "NGN", "bank"), {"amounts": "fractions"}
    assert [FLUTTERWAVE.configured(each).demands(corridor).decimals for each in ({}, option)] == [0, None]
    assert sent("flutterwave", option, amount="1019.99")["amount"] == Decimal("1019.99")


def test_end_to_end(desk, public_address):
    vendor = partner(desk, "flutterwave", public_address, "/v3")
    vendor.behave(late_seconds=0.01)
    headers = FLUTTERWAVE.headers(Flutterwave.credentials, "")

    # A watched sender is told FAILED twice, and knows nothing of a retry that paid.
    body = sent("flutterwave") | {"reference": "theirs"}
    vendor.next_sends("glitch")
    http("POST", f"{vendor.url}/v3/transfers", body, headers)
    failed = {"status": 200, "body": http("GET", f"{vendor.url}/v3/transfers?reference=theirs", None, headers).body}
    http("POST", f"{vendor.url}/v3/transfers/{id_of('theirs')}/retries", {}, headers)
    vendor.conclude("paid", "theirs_RETRY_1")
    payout = vendor.payout | {"reference": "watched"}
    (watched,) = desk.watch({"verdict": "accepted"}, payout=payout, transfer="theirs")
    for _ in range(2):
        desk.watch(failed, kind="check", payout=payout, transfer="theirs")
    assert desk.payout(watched)["state"] == "pending"
    desk.start()
    desk.wait(watched, "paid")

    timed_out, retried = order(desk, vendor, "slow_reply"), order(desk, vendor, "no_such_account")
    desk.wait(timed_out, "paid")
    assert desk.wait(retried, "dead_letter")["error_code"] == "invalid_account"

    # Someone retries it in Flutterwave's dashboard.
    (reference,) = references(retried)
    assert http("POST", f"{vendor.url}/v3/transfers/{id_of(reference)}/retries", {}, headers).status == 200
    vendor.conclude("paid", f"{reference}_RETRY_1")
    desk.wait(retried, "paid")
    assert len(vendor.payments) == 3

    vendor.conclude("failed", *references(timed_out))
    desk.wait(timed_out, "returned")

    vendor.behave(balance="1")
    assert desk.wait(order(desk, vendor), "dead_letter")["error_code"] == "insufficient_funds"
