"""Limits, the breaker, routing and isolation, with a real dispatcher."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, transaction

from partners import client, tokens
from partners.adapters.pawapay import PawaPay
from partners.models import Partner
from payouts import models
from payouts.dispatch import settling, throttle
from payouts.dispatch.settling import fallback_counts
from payouts.store import db
from project.devtools.harness import http
from tests.support.desk import closed_port, in_thread


@pytest.fixture
def replies(monkeypatch):
    """An event. Sends are made, but their replies reach the worker only while it is set."""
    arriving, send = threading.Event(), client.Client.send

    async def send_and_wait(*given, **more):
        reading = await send(*given, **more)
        while not arriving.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return reading

    monkeypatch.setattr(client.Client, "send", send_and_wait)
    yield arriving
    arriving.set()


def test_max_in_flight_holds_across_workers(desk):
    vendor = desk.partner(max_in_flight=7, check_after_seconds=[0])
    vendor.behave(reply_seconds=0.1)
    desk.order_many(60)
    desk.start(workers=3)
    desk.until(lambda: desk.count("paid") == 60)
    assert vendor.books["most_in_flight"] == 7
    assert len(vendor.requests("send")) == 60


def test_max_per_second_holds_across_workers_for_sends_and_checks_together(desk):
    vendor = desk.partner(max_per_second=20)
    desk.order_many(25)
    began = time.time()
    desk.start(workers=2)
    desk.until(lambda: desk.count("paid") == 25)
    for earlier, request in enumerate(vendor.books["requests"]):
        assert earlier <= 20 * (request["at"] - began) + 2


def test_the_whole_partner_waits_out_a_rate_limit(desk):
    vendor = desk.partner(max_in_flight=1)
    vendor.behave(sends={"next": ["rate_limit"]}, retry_after_seconds=1)
    desk.order_many(3)
    desk.start(workers=2)
    desk.until(lambda: desk.count("paid") == 3)
    refused, following = vendor.books["requests"][:2]
    assert following["at"] - refused["at"] >= 1
    assert len(vendor.payments) == 3


def test_the_breaker_opens_is_probed_with_a_check_and_lets_sends_through_one_at_a_time(desk, monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_PROBE_SECONDS", 0.05)
    monkeypatch.setattr(throttle, "LONGEST_PROBE_SECONDS", 0.2)
    vendor = desk.partner(max_in_flight=1, check_after_seconds=[3600])
    vendor.always("down", "sends", "checks")
    desk.order_many(15)
    desk.start(workers=2)
    desk.until(lambda: len(vendor.requests("check")) >= 1)
    assert len(vendor.requests("send")) == 5
    vendor.configure(max_in_flight=50)
    vendor.behave(sends={}, checks={}, reply_seconds=0.15)
    desk.until(lambda: desk.count("pending") == 10)
    first, second, third, fourth = [request["at"] for request in vendor.requests("send")[5:9]]
    assert min(second - first, third - second, fourth - third) >= 0.15
    assert vendor.books["most_in_flight"] > 1


def test_a_pause_stops_sends_while_checks_go_on(desk):
    vendor = desk.partner()
    vendor.next_sends("stall")
    first = desk.order()
    desk.start()  # it must notice both changes while it runs
    desk.wait(first, "pending")
    vendor.configure(paused=True)
    second = desk.order()
    desk.wait_for_checks(first, 4)
    assert desk.payout(second)["state"] == "queued"
    vendor.configure(paused=False)
    desk.wait(second, "paid")


def test_a_fallback_takes_over_from_a_partner_that_cannot_be_reached(desk):
    desk.partner("first", base_url=closed_port())
    fallback = desk.partner("fallback", adapter="mtn_momo", priority=2)
    ids, pinned = desk.order_many(20), desk.order(partner="first")
    assert {desk.wait(payout_id, "paid")["partner"] for payout_id in ids} == {"fallback"}
    assert len(fallback.payments) == 20
    assert desk.payout(pinned)["partner"] == "first"


def test_payouts_that_wait_for_a_paused_partner_move_to_its_fallback(desk):
    first, _ = desk.partner("first"), desk.partner("fallback", priority=2)
    payout_id = desk.order()
    first.configure(paused=True)
    assert desk.wait(payout_id, "paid")["partner"] == "fallback"
    assert first.books["requests"] == []


def test_a_payout_in_doubt_never_goes_to_the_fallback(desk):
    first, fallback = desk.partner("first"), desk.partner("fallback", priority=2)
    first.behave(sends={"next": ["html_502"]}, checks={"chances": {"down": 1}})
    payout_id = desk.order()
    desk.wait(payout_id, "unsure")
    first.configure(paused=True)
    assert desk.wait_for_checks(payout_id, 5)["state"] == "unsure"
    assert fallback.books["requests"] == []


def test_a_hanging_partner_holds_up_no_other(desk):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        desk.partner(
            "hung", max_in_flight=5, timeout_seconds=30, base_url=f"http://127.0.0.1:{silent.getsockname()[1]}"
        )
        desk.partner("well")
        desk.order_many(20, partner="hung")
        desk.start()
        desk.until(lambda: desk.count("sending") == 5)
        desk.wait(desk.order(partner="well"), "paid")
        assert desk.count("sending") == 5


def test_a_payout_expires_behind_a_paused_partner(desk, skip_ahead):
    desk.partner(paused=True)
    payout_id = desk.order(expires_at="2999-01-01T00:00:00Z")
    skip_ahead(days=366_000)
    assert desk.wait(payout_id, "dead_letter")["reason"] == "expired"


def test_stopping_lets_calls_in_flight_finish_and_leases_no_more(desk, replies):
    desk.partner(max_in_flight=3, check_after_seconds=[0])
    desk.order_many(10)
    desk.start()
    desk.until(lambda: desk.count("sending") == 3)
    threading.Timer(0.2, replies.set).start()
    desk.stop()
    assert (desk.count("pending"), desk.count("queued")) == (3, 7)
    assert models.PartnerThrottle.objects.get().holders == {}


def test_each_payout_settles_in_a_transaction_of_its_own(desk):
    desk.partner(check_after_seconds=[3600])
    desk.order_many(40)
    assert (desk.dispatch(), desk.count("pending")) == (40, 40)
    assert not any(fallback_counts().values())
    assert db.execute("SELECT count(DISTINCT xmin::text) FROM payouts_call") == [(40,)]


def test_replies_are_settled_through_the_pipeline_and_survive_its_loss(desk, replies, monkeypatch):
    reloaded, settle = [], settling._reload_and_settle
    monkeypatch.setattr(settling, "_reload_and_settle", lambda *given: reloaded.append(settle(*given)))
    desk.partner(check_after_seconds=[3600])
    desk.start()
    replies.set()
    desk.wait(desk.order(), "pending")
    assert reloaded == []
    replies.clear()
    desk.order_many(20)
    desk.until(lambda: desk.count("sending") == 20)
    assert db.execute("""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND query LIKE 'WITH written%' AND pid <> pg_backend_pid()""")
    replies.set()
    desk.until(lambda: desk.count("pending") == 21)
    assert models.Call.objects.count() == 21


def test_a_payout_that_cannot_be_read_is_parked_and_holds_up_no_other(desk, skip_ahead, signed_in):
    vendor = desk.partner()
    ids = desk.order_many(9)
    broken = models.Payout.objects.filter(id=ids[4])
    broken.update(control={"lease": "nonsense"})
    desk.until(lambda: desk.count("paid") == 8)
    assert (broken.get().state, broken.get().reason, desk.alerts()) == ("queued", "parked", [("fatal", "page")])
    assert "is set aside" in signed_in("operator").get(f"/payouts/{ids[4]}/").text
    broken.update(control={})
    skip_ahead(minutes=11)
    desk.wait(ids[4], "paid")
    assert len(vendor.payments) == 9


def test_a_payout_whose_request_cannot_be_built_is_a_dead_letter_and_holds_up_no_other(desk, monkeypatch):
    send = PawaPay.send
    monkeypatch.setattr(PawaPay, "send", lambda self, told, *more: 1 / 0 if told.narration else send(self, told, *more))
    desk.partner()
    bad, good = desk.order(narration="boom"), desk.order()
    desk.wait(good, "paid")
    assert desk.wait(bad, "dead_letter")["error_code"] == "fatal"
    assert desk.alerts() == [("fatal", "page")]


def test_the_database_refuses_a_second_open_transfer(desk):
    desk.partner().next_sends("stall")
    payout_id = desk.order()
    desk.wait(payout_id, "pending")
    transfer = models.Transfer.objects.get()
    transfer.number, transfer.reference = 2, "another"
    with pytest.raises(IntegrityError, match="one_open_transfer"):
        transfer.save(force_insert=True)


def test_lack_of_funds_that_the_balance_does_not_confirm_holds_nothing(desk):
    vendor = desk.partner(adapter="mtn_momo", max_in_flight=1)
    vendor.behave(balance="1000")
    large, small = desk.order(amount="5000"), desk.order(amount="10")
    desk.wait(large, "dead_letter")
    desk.wait(small, "paid")
    desk.until(lambda: not models.FloatHold.objects.exists())


def test_one_token_serves_many_calls_and_a_revoked_one_pages_nobody(desk, monkeypatch):
    vendor = desk.partner(adapter="mtn_momo")
    desk.order_many(20)
    desk.start()
    desk.until(lambda: desk.count("paid") == 20)
    assert len(vendor.requests("token")) == 1
    monkeypatch.setattr(tokens, "NEW_SECONDS", 0)
    http("DELETE", f"{vendor.url}/control/tokens")
    desk.wait(desk.order(), "paid")
    assert (len(vendor.requests("token")), desk.alerts()) == (2, [])


@pytest.mark.parametrize("key", ["wrong", "env:NO_SUCH_VARIABLE"])
def test_credentials_that_get_no_token_pause_the_partner_and_send_nothing(desk, key):
    vendor = desk.partner(adapter="mtn_momo")
    vendor.configure(credentials=vendor.settings["credentials"] | {"api_key": key})
    payout_id = desk.order()
    desk.until(lambda: Partner.objects.get().paused)
    assert (desk.payout(payout_id)["state"], vendor.requests("send")) == ("queued", [])


def test_a_slow_token_does_not_let_calls_pile_up_past_the_rate_limit(desk, monkeypatch):
    fetch = client.Client._fetch_token

    async def slow_fetch(*given):
        await asyncio.sleep(1)
        return await fetch(*given)

    monkeypatch.setattr(client.Client, "_fetch_token", slow_fetch)
    vendor = desk.partner(adapter="mtn_momo", max_per_second=20, check_after_seconds=[3600])
    desk.order_many(15)
    desk.start()
    desk.until(lambda: desk.count("pending") == 15)
    sends = vendor.requests("send")
    assert sends[-1]["at"] - sends[0]["at"] > 0.5


def test_a_locked_payout_holds_up_no_other_reply(desk, replies, caplog):
    desk.partner()
    locked = desk.order()
    desk.start()
    desk.wait(locked, "sending")
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        models.Payout.objects.select_for_update().get(id=locked)
        replies.set()
        desk.until(lambda: "Could not store a reply" in caplog.text)
        desk.wait(pool.submit(in_thread(desk.order)).result(), "paid")
    desk.wait(locked, "paid")
