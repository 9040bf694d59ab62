import json

import pytest
from django.db import OperationalError
from django.test import Client

from partners.adapters.pawapay import PawaPay
from partners.adapters.registry import ADAPTERS
from partners.errors import ErrorCode
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable
from payouts import models
from payouts.base import clock
from payouts.dispatch import unsigned_callbacks
from payouts.dispatch.callbacks import apply_callbacks
from tests.support.desk import observation

NEVER = [3600]


def post(path, document):
    return Client(enforce_csrf_checks=True).post(path, json.dumps(document), "application/json")


@pytest.fixture
def pending(desk):
    vendor = desk.partner(check_after_seconds=NEVER)
    vendor.next_sends("stall")
    payout_id = desk.order()
    return vendor, payout_id, desk.wait(payout_id, "pending")["transfers"][0]["reference"]


@pytest.mark.parametrize("path", ["/callbacks/main/", "/callbacks/main", "/callbacks/main/forged.token/"])
def test_a_forged_callback_only_prompts_a_check(desk, pending, path):
    vendor, payout_id, reference = pending
    assert post(path, {"payoutId": reference, "status": "COMPLETED"}).status_code == 200
    desk.until(lambda: models.Call.objects.filter(kind="check").exists())
    assert desk.payout(payout_id)["state"] == "pending"
    assert len(vendor.requests("check")) == 1


def test_a_signed_callback_settles_the_payout_and_may_come_twice(desk, pending, public_address):
    vendor, payout_id, _ = pending
    vendor.sign_callbacks(public_address)
    vendor.conclude("paid")
    vendor.conclude("paid")
    desk.until(lambda: models.Call.objects.filter(kind="callback").count() == 2)
    assert desk.states(payout_id) == ["queued", "sending", "pending", "paid"]
    assert vendor.requests("check") == []


def test_mtn_calls_back_at_the_transfers_own_address_and_is_checked(desk, public_address):
    vendor = desk.partner(adapter="mtn_momo", check_after_seconds=NEVER)
    vendor.configure(credentials=vendor.settings["credentials"] | {"callback_host": "localhost"})
    vendor.behave(settle_seconds=0.2)
    payout_id = desk.order()
    calls = desk.wait(payout_id, "paid")["transfers"][0]["calls"]
    assert [call["kind"] for call in calls] == ["send", "callback", "check"]


def test_a_check_can_answer_by_callback(desk, monkeypatch):
    addresses = []

    class AnswersLater(PawaPay):
        trusts_address = (CallKind.CHECK,)
        tables = PawaPay.tables | {
            CallKind.CHECK: RuleTable(
                CallKind.CHECK,
                {"result": "result"},
                [
                    Rule(Verdict.FAILED, ErrorCode.DECLINED, when={"result": "declined"}),
                    Rule(Verdict.ASKED, http=[200]),
                ],
            )
        }

        def check(self, reference, credentials, callback_url):
            addresses.append(callback_url)
            return Request("GET", "/v2/wallet-balances")

    monkeypatch.setitem(ADAPTERS, "pawapay", AnswersLater())
    desk.partner().next_sends("lose_request")
    payout_id = desk.order()
    assert desk.wait_for_checks(payout_id, 1)["state"] == "unsure"
    (address,) = addresses
    post(address[:-2] + "x/", {"result": "declined"})
    post(address, {"result": "declined"})
    asked, answer = desk.wait(payout_id, "failed")["transfers"][0]["calls"][1:]
    assert (asked["verdict"], answer["kind"], answer["began_at"]) == ("asked", "check", asked["began_at"])


def test_a_callback_that_comes_before_its_observation_is_kept(desk, skip_ahead):
    desk.partner()
    sent = observation()
    post("/callbacks/main/", {"payoutId": sent["transfer"], "status": "COMPLETED"})
    apply_callbacks()
    desk.observe(sent)
    skip_ahead(seconds=3)
    apply_callbacks()
    assert sorted(models.Call.objects.values_list("kind", flat=True)) == ["callback", "send"]
    assert not models.StoredCallback.objects.exists()


@pytest.mark.parametrize("body", [b"", b"\xff\0", b"[" * 5000, b'{"payoutId": "\\u0000"}', b'{"payoutId": {"a": 1}}'])
def test_junk_is_stored_only_if_it_names_something_and_then_for_a_day(desk, skip_ahead, body):
    desk.partner()
    assert Client().put("/callbacks/main/", body).status_code == 200
    apply_callbacks()
    assert models.StoredCallback.objects.exists() == (b"payoutId" in body)
    skip_ahead(hours=25)
    apply_callbacks()
    assert not models.StoredCallback.objects.exists()


def test_a_stranger_who_knows_a_transfer_adds_a_few_small_calls_and_one_check(desk, pending, skip_ahead):
    vendor, payout_id, reference = pending
    for padding in [60_000, *[0] * 19]:
        assert post("/callbacks/main/", {"payoutId": reference, "x": "x" * padding}).status_code == 200
        apply_callbacks()
    desk.until(lambda: vendor.requests("check") and not models.Payout.objects.filter(check_at__lte=clock.now()))
    assert models.StoredCallback.objects.count() == 1

    vendor.conclude("paid")
    assert post("/callbacks/main/", {"payoutId": reference, "status": "COMPLETED"}).status_code == 200
    skip_ahead(minutes=5)
    desk.wait(payout_id, "paid")
    bodies = models.Call.objects.filter(kind="callback").values_list("body", flat=True)
    assert (len(bodies), max(map(len, bodies)) < 100, len(vendor.requests("check"))) == (5, True, 2)


def test_strangers_take_little_room_and_none_from_real_callbacks(
    desk, pending, public_address, skip_ahead, monkeypatch
):
    vendor, payout_id, reference = pending
    monkeypatch.setattr(unsigned_callbacks, "MAX_WAITING", 3)
    waiting = models.StoredCallback.objects.order_by("received_at").values_list("transfer_reference", flat=True)

    def statuses(*references):
        return [post("/callbacks/main/", {"payoutId": each}).status_code for each in references]

    assert statuses("", "a", "b", "c", "d", reference) == [200, 200, 200, 200, 429, 200]
    vendor.sign_callbacks(public_address)
    vendor.conclude("paid")
    desk.until(lambda: models.Call.objects.filter(kind="callback", authenticated=True).exists())
    desk.wait(payout_id, "paid")

    monkeypatch.setattr(PawaPay, "is_signed", lambda self, callback, credentials: "early" in callback.text)
    assert statuses(*["early"] * 7) == [200] * 7
    skip_ahead(minutes=11)
    assert statuses("d", "e", "f", "g") == [200, 200, 200, 429]
    assert list(waiting.all()) == [*["early"] * 7, "d", "e", "f"]
    skip_ahead(hours=25)
    apply_callbacks()
    assert list(waiting.all()) == ["early"] * 7


def test_an_unknown_partner_or_a_huge_body_is_refused(desk):
    desk.partner()
    assert post("/callbacks/other/", {}).status_code == 404
    assert post("/callbacks/main/", "x" * 70_000).status_code == 413
    assert not models.StoredCallback.objects.exists()


def test_a_callback_that_cannot_be_stored_is_asked_for_again(desk, monkeypatch):
    desk.partner()

    def go_down(*_, **__):
        raise OperationalError("the database system is shutting down")

    monkeypatch.setattr(models.StoredCallback, "save", go_down)
    assert post("/callbacks/main/", {"payoutId": "x"}).status_code == 503
