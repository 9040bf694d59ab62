"""The sandbox's remaining faults, and its strictness about the wire format."""

import re

import pytest

from payouts import models
from project.devtools.harness import http
from tests.support.desk import CREDENTIALS


@pytest.mark.parametrize("adapter", ["pawapay", "mtn_momo"])
@pytest.mark.parametrize(
    ("fault", "state", "payments"),
    [
        ("provider_closed", "paid", 1),
        ("glitch", "paid", 1),
        ("bad_request", "dead_letter", 0),
        ("blocked", "failed", 0),
    ],
)
def test_a_fault_ends_as_the_books_have_it(desk, skip_ahead, adapter, fault, state, payments):
    vendor = desk.partner(adapter=adapter)
    vendor.next_sends(fault)
    payout_id = desk.order()
    desk.until(models.Call.objects.exclude(code=None).exists)
    skip_ahead(seconds=5)  # past the wait before a retry
    desk.wait(payout_id, state)
    assert len(vendor.payments) == payments


def test_paying_another_amount_leaves_the_payout_unsure(desk):
    desk.partner().next_sends("wrong_amount")
    payout_id = desk.order()
    assert desk.wait(payout_id, "unsure")["reason"] == "mismatch"
    assert re.search(r"paid 251\.50.* 250\.50 ZMW", models.Discrepancy.objects.get().detail)


def test_a_reversal_returns_the_payout_even_if_its_callback_is_unsigned(desk, public_address):
    vendor = desk.partner()
    vendor.behave(sends={"next": ["reverse"]}, callback_url=f"{public_address}/callbacks/main/", late_seconds=3)
    payout_id = desk.order()
    desk.wait(payout_id, "returned")
    assert vendor.books["entries"][0]["status"] == "reversed"


@pytest.mark.parametrize(("change", "status"), [({}, 200), ({"amount": "250.50"}, 400), ({"surprise": 1}, 400)])
def test_the_pawapay_twin_refuses_what_pawapay_would(desk, change, status):
    account = {"phoneNumber": "260760000123", "provider": "MTN_MOMO_ZMB"}
    body = {
        "payoutId": "5d0c1b7e-3f62-4a0e-9b1d-2c8a7e64f901",
        "amount": "250.5",
        "currency": "ZMW",
        "recipient": {"type": "MMO", "accountDetails": account},
    }
    headers = {"Authorization": f"Bearer {CREDENTIALS['pawapay']['token']}"}
    assert http("POST", f"{desk.partner().url}/v2/payouts", body | change, headers).status == status


def test_an_unknown_fault_is_refused_by_name(desk):
    reply = http("PATCH", f"{desk.partner().url}/control", {"sends": {"next": ["explode"]}})
    assert (reply.status, "explode" in reply.body["error"]) == (400, True)
