"""Things that have gone wrong for people who pay out. Each runs against the sandbox, and is judged by its books."""

import asyncio
import threading
from datetime import timedelta

import pytest
from django.db import connection

from partners.adapters.base import Adapter
from partners.client import Client
from partners.models import Partner
from partners.sandbox.twins import mtn_momo
from partners.sandbox.vendor import Answer
from payouts import models, store
from payouts.dispatch.floats import holds
from payouts.policy.facts import CheckNow
from payouts.store import db
from project.devtools.harness import payout
from tests.support.desk import closed_port, history_unguarded

both_vendors = pytest.mark.parametrize("adapter", ["pawapay", "mtn_momo"])
NEVER = [3600]


def verdicts(desk, payout_id):
    calls = [call for transfer in desk.payout(payout_id)["transfers"] for call in transfer["calls"]]
    return [(call["kind"], call["verdict"]) for call in calls]


def send_and_forget(desk, vendor, fault):
    """The partner has a transfer of order-1, and we have no record of it. Returns the payout, ordered anew."""
    vendor.next_sends(fault)
    desk.post("/payouts", payout(1))
    desk.until(lambda: vendor.books["entries"])
    with history_unguarded():
        db.execute("TRUNCATE payouts_payout, payouts_transfer, payouts_call, payouts_event CASCADE")
    return desk.post("/payouts", payout(1)).json()["id"]


@both_vendors
@pytest.mark.parametrize("fault", ["drop_reply", "slow_reply", "strange_status"])
def test_the_partner_pays_and_the_reply_is_lost_late_or_strange(desk, adapter, fault):
    vendor = desk.partner(adapter=adapter, timeout_seconds=1)
    vendor.next_sends(fault)
    payout_id = desk.order()
    desk.start()  # so that a worker is free to send it again while the send hangs
    desk.wait(payout_id, "paid")
    assert desk.states(payout_id) == ["queued", "sending", "unsure", "paid"]
    assert len(vendor.requests("send")) == len(vendor.payments) == 1


def test_the_partner_pays_and_our_code_raises_while_reading_the_reply(desk, monkeypatch):
    read = Adapter.read
    monkeypatch.setattr(Adapter, "read", lambda self, kind, *more: 1 / 0 if kind == "send" else read(self, kind, *more))
    vendor, payout_id = desk.partner(), desk.order()
    desk.wait(payout_id, "paid")
    assert desk.states(payout_id) == ["queued", "sending", "unsure", "paid"]
    assert len(vendor.requests("send")) == 1
    assert desk.alerts() == [("fatal", "page")]
    assert "ACCEPTED" in models.Call.objects.get(kind="send").body


def test_no_request_leaves_while_the_database_is_read_only(desk, caplog):
    vendor, payout_id = desk.partner(), desk.order()
    name = connection.settings_dict["NAME"]
    db.execute(f'ALTER DATABASE "{name}" SET default_transaction_read_only = on')
    try:
        desk.start()
        desk.until(lambda: caplog.text.count("read-only transaction") >= 2)
        assert vendor.books["requests"] == []
    finally:
        db.execute(f'ALTER DATABASE "{name}" RESET default_transaction_read_only')
    desk.wait(payout_id, "paid")
    assert len(vendor.requests("send")) == 1


@both_vendors
@pytest.mark.parametrize(("fault", "code"), [("html_502", "partner_outage"), ("html_400", "unrecognised")])
def test_a_proxys_html_is_unsure_and_shown_apart_from_pending(desk, signed_in, adapter, fault, code):
    desk.partner(adapter=adapter, check_after_seconds=NEVER, max_in_flight=1).next_sends(fault)
    doubted, pending = desk.order(), desk.order()
    assert desk.wait(doubted, "unsure")["error_code"] == code
    desk.wait(pending, "pending")
    assert signed_in("operator").listed("/unsure/") == [desk.payout(doubted)["reference"]]


@both_vendors
@pytest.mark.parametrize(("fault", "alerts"), [("down", []), ("bad_credentials", [("auth", "page")])])
def test_a_check_that_fails_after_a_good_send_changes_nothing(desk, adapter, fault, alerts):
    desk.partner(adapter=adapter).always(fault, "checks")
    payout_id = desk.order()
    assert desk.wait_for_checks(payout_id)["error_code"] is None
    assert desk.states(payout_id) == ["queued", "sending", "pending"]
    assert desk.alerts() == alerts


@both_vendors
def test_duplicate_reference_where_the_first_transfer_had_failed(desk, adapter):
    vendor = desk.partner(adapter=adapter)
    payout_id = send_and_forget(desk, vendor, "no_such_account")
    assert desk.wait(payout_id, "dead_letter")["error_code"] == "invalid_account"
    assert models.Call.objects.get(kind="send").code == "duplicate"
    assert vendor.payments == []


def test_duplicate_reference_with_advice_to_use_a_new_one(desk, monkeypatch):
    advice = (409, "RESOURCE_ALREADY_EXIST", "Duplicated reference id. Retry with a new reference.")
    monkeypatch.setitem(mtn_momo._ERRORS, Answer.DUPLICATE, advice)
    mtn = desk.partner(adapter="mtn_momo")
    payout_id = send_and_forget(desk, mtn, "none")
    assert len(desk.wait(payout_id, "paid")["transfers"]) == 1
    assert "new reference" in models.Call.objects.get(kind="send").body
    assert verdicts(desk, payout_id) == [("send", "accepted"), ("check", "paid")]
    assert len(mtn.payments) == 1


@both_vendors
def test_accepted_and_then_not_found(desk, adapter):
    vendor = desk.partner(adapter=adapter, resend_after_seconds=0, not_found_final_seconds=0)
    vendor.next_sends("vanish")
    payout_id = desk.order()
    assert desk.wait_for_checks(payout_id, 4)["state"] == "unsure"
    assert len(vendor.requests("send")) == 1


@both_vendors
def test_the_first_request_lands_after_the_resend(desk, adapter):
    vendor = desk.partner(adapter=adapter, resend_after_seconds=0)
    later = desk.partner("later", priority=2, check_after_seconds=NEVER)
    for each in (vendor, later):
        each.behave(sends={"next": ["land_late"]}, late_seconds=2)
    payout_id = desk.order()
    assert desk.dispatch() == 1
    desk.order(partner="later")  # once this has landed, so has the first
    desk.wait(payout_id, "paid")
    first, second = vendor.requests("send")
    assert (first["reference"], first["body"]) == (second["reference"], second["body"])
    desk.until(lambda: later.payments)
    assert len(vendor.payments) == 1


@both_vendors
def test_a_send_refused_for_a_missing_permission(desk, adapter, skip_ahead):
    vendor = desk.partner(adapter=adapter, max_in_flight=1)
    vendor.always("not_permitted", "sends")
    ids = desk.order_many(3)
    desk.until(lambda: Partner.objects.get().paused)
    skip_ahead(seconds=5)  # past the wait before a retry
    desk.dispatch_all()
    assert (desk.count("queued"), len(vendor.requests("send"))) == (3, 1)
    assert desk.alerts() == [("auth", "page")]
    vendor.next_sends()
    vendor.configure(paused=False)
    for payout_id in ids:
        desk.wait(payout_id, "paid")
    assert len(vendor.payments) == 3
    desk.until(lambda: desk.alerts() == [])


@pytest.mark.parametrize("freezes", ["before its last look at the lease", "after it"])
def test_a_worker_freezes_before_sending_and_wakes_after_the_deadline(desk, monkeypatch, freezes):
    vendor = desk.partner(timeout_seconds=0.5, not_found_final_seconds=0.1, resend_after_seconds=3600)
    fallback = desk.partner("fallback", priority=2)
    thaw, send = threading.Event(), Client.send

    async def frozen_send(self, instruction, address, may_leave):
        await asyncio.to_thread(thaw.wait, 30)
        return await send(self, instruction, address, may_leave if freezes != "after it" else lambda: True)

    monkeypatch.setattr(Client, "send", frozen_send)
    payout_id = desk.order()
    desk.start(workers=2)
    desk.wait(payout_id, "unsure")
    assert desk.wait_for_checks(payout_id, 5)["state"] == "unsure"
    thaw.set()
    desk.wait(payout_id, "paid")
    assert len(vendor.payments + fallback.payments) == 1
    assert (("send", "never_sent") in verdicts(desk, payout_id)) == (freezes != "after it")


def test_a_slow_not_found_closes_nothing_when_the_partner_pays_meanwhile(desk):
    vendor = desk.partner(not_found_final_seconds=1.5, resend_after_seconds=1.5)
    fallback = desk.partner("fallback", priority=2)
    vendor.behave(sends={"next": ["land_late"]}, checks={"next": ["slow_reply"]}, late_seconds=2)
    payout_id = desk.order()
    desk.start()  # so that a worker is free to send it elsewhere while the check hangs
    desk.wait(payout_id, "paid")
    assert verdicts(desk, payout_id) == [("send", "unknown"), ("check", "not_found"), ("check", "paid")]
    assert (len(vendor.payments), fallback.books["requests"]) == (1, [])


def test_every_partner_is_down_for_a_weekend(desk, skip_ahead):
    first = desk.partner("first", max_in_flight=5, check_after_seconds=[1, 3600])
    second = desk.partner("second", priority=2, max_in_flight=5, base_url=closed_port())
    first.always("down", "sends", "checks")
    desk.order_many(40)
    desk.until(lambda: models.PartnerThrottle.objects.filter(breaker="open").count() == 2)
    for _ in range(3):
        skip_ahead(hours=20)
        checks = len(first.requests("check"))
        desk.until(lambda checks=checks: len(first.requests("check")) > checks)
    assert desk.count("queued") + desk.count("unsure") == 40
    assert len(first.requests("send")) < 20

    first.behave(sends={}, checks={})
    second.configure(base_url=second.url)
    first.configure(check_after_seconds=[0.05])
    skip_ahead(hours=2)
    desk.until(lambda: desk.count("paid") == 40)
    accounts = [entry["account"] for entry in first.payments + second.payments]
    assert len(accounts) == len(set(accounts)) == 40


def test_our_float_runs_dry_ten_rows_into_a_batch_of_three_thousand(desk, monkeypatch):
    monkeypatch.setattr(holds, "ASK_WHILE_HELD", timedelta(milliseconds=200))
    vendor = desk.partner(max_in_flight=1, check_after_seconds=NEVER)
    vendor.behave(balance="1050")
    desk.order_many(3000, amount="100")
    desk.start()
    desk.until(lambda: models.FloatHold.objects.filter(balance=50).exists())
    assert (desk.count("pending"), desk.count("dead_letter"), desk.count("queued")) == (10, 1, 2989)
    assert desk.alerts() == [("insufficient_funds", "notify")]

    vendor.configure(max_in_flight=50)
    vendor.behave(balance="2050")
    desk.until(lambda: desk.count("pending") == 30)
    assert sorted(int(entry["account"][-7:]) for entry in vendor.payments) == [*range(1, 11), *range(12, 32)]

    vendor.behave(balance="1000000")
    desk.until(lambda: desk.count("pending") == 2999, 90)
    assert (desk.count("dead_letter"), models.FloatHold.objects.count()) == (1, 0)
    order = [int(entry["account"][-7:]) for entry in vendor.payments]
    assert all(abs(number - position) < 200 for position, number in enumerate(order))


def test_a_dry_float_turns_away_only_the_sends_that_were_in_flight(desk):
    vendor = desk.partner(check_after_seconds=NEVER)
    vendor.behave(balance="1050", reply_seconds=0.3)
    desk.order_many(500, amount="100")
    desk.start(workers=2)
    desk.until(lambda: models.FloatHold.objects.filter(balance=50).exists() and not desk.count("sending"))
    assert desk.count("pending") == 10
    assert (desk.count("dead_letter"), desk.count("queued")) == (1, 489)
    assert len(vendor.requests("send")) <= 60


def test_the_callback_never_comes(desk, public_address):
    vendor = desk.partner()
    vendor.sign_callbacks(public_address)
    vendor.behave(sends={"next": ["lose_callback"]}, settle_seconds=0.3)
    payout_id = desk.order()
    desk.wait(payout_id, "paid")
    assert {kind for kind, _ in verdicts(desk, payout_id)} == {"send", "check"}


def test_the_callback_comes_before_the_sends_reply(desk, public_address):
    vendor = desk.partner(check_after_seconds=NEVER)
    vendor.sign_callbacks(public_address)
    vendor.behave(sends={"next": ["early_callback"]}, late_seconds=1)
    payout_id = desk.order()
    desk.start()
    desk.until(lambda: len(verdicts(desk, payout_id)) == 2)
    assert verdicts(desk, payout_id) == [("send", "accepted"), ("callback", "paid")]
    assert desk.states(payout_id) == ["queued", "sending", "paid"]


@pytest.fixture
def paid_by_callback(desk, public_address):
    vendor = desk.partner(check_after_seconds=NEVER)
    vendor.sign_callbacks(public_address)
    vendor.next_sends("stall")
    payout_id = desk.order()
    desk.wait(payout_id, "pending")
    vendor.conclude("paid")
    desk.wait(payout_id, "paid")
    return vendor, payout_id


def test_pending_arrives_after_paid(desk, paid_by_callback):
    vendor, payout_id = paid_by_callback
    vendor.conclude("pending")
    desk.until(lambda: verdicts(desk, payout_id)[-1] == ("callback", "accepted"))
    assert desk.states(payout_id) == ["queued", "sending", "pending", "paid"]


def test_failed_arrives_days_after_paid(desk, paid_by_callback, skip_ahead):
    vendor, payout_id = paid_by_callback
    skip_ahead(days=3)
    vendor.conclude("failed")
    desk.wait(payout_id, "returned")
    assert verdicts(desk, payout_id)[-2:] == [("callback", "failed"), ("check", "failed")]
    desk.until(lambda: desk.get("/events")["results"][-1]["type"] == "payout.returned")
    assert desk.alerts() == [("returned", "notify")]
    assert len(vendor.requests("send")) == 1


@pytest.mark.parametrize(
    ("fault", "state"), [("no_such_account", "dead_letter"), ("blocked", "failed"), ("glitch", "queued")]
)
def test_a_failure_found_by_check_now_takes_the_same_next_step(desk, fault, state):
    desk.partner("scheduled").next_sends(fault)
    desk.partner("asked", check_after_seconds=NEVER).next_sends(fault)
    scheduled, asked = desk.order(partner="scheduled"), desk.order(partner="asked")
    desk.wait(asked, "pending")
    store.apply(asked, CheckNow("operator"))
    desk.until(lambda: min(len(desk.states(scheduled)), len(desk.states(asked))) >= 4)
    assert desk.states(scheduled)[:4] == desk.states(asked)[:4] == ["queued", "sending", "pending", state]


def test_the_checks_have_run_for_days_with_no_answer(desk, skip_ahead):
    vendor = desk.partner()
    vendor.behave(sends={"next": ["lose_request"]}, checks={"chances": {"down": 1}})
    payout_id = desk.order()
    desk.wait_for_checks(payout_id)
    assert desk.alerts() == []
    skip_ahead(days=5)
    assert desk.wait_for_checks(payout_id, 3)["state"] == "unsure"
    assert desk.alerts() == [("overdue", "notify")]
    assert len(vendor.requests("send")) == 1


def test_the_caller_repeats_a_request_whose_payout_has_failed(desk):
    vendor = desk.partner()
    vendor.next_sends("blocked")
    payout_id = desk.order()
    desk.wait(payout_id, "failed")
    again = desk.post("/payouts", payout(1))
    assert (again.status_code, again.json()["id"], again.json()["state"]) == (200, payout_id, "failed")
    desk.wait(desk.order(), "paid")
    assert len(vendor.requests("send")) == 2


def test_an_event_read_after_the_state_has_changed_carries_its_own_state(desk):
    desk.partner()
    payout_id = desk.order()
    desk.wait(payout_id, "paid")
    desk.until(lambda: len(desk.get("/events")["results"]) == 4)
    events = [(event["type"], event["payout"]["state"]) for event in desk.get("/events")["results"]]
    assert events == [(f"payout.{state}", state) for state in ("queued", "sending", "pending", "paid")]
