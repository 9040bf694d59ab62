import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest
from django.db import transaction
from standardwebhooks import Webhook, WebhookVerificationError

from payouts import models
from payouts.base import clock
from payouts.events import endpoint_status, endpoints, feed, outbox, webhook_delivery
from payouts.intake.observation_files import import_observations
from payouts.intake.orders import order_payouts
from payouts.jobs.heartbeats import live_workers
from payouts.store import db
from project.devtools.harness import payout, wait_for
from tests.support.admin import words
from tests.support.desk import closed_port, in_thread, observation
from tests.support.endpoint import Receiver, add_endpoint, delivering, wait_for_webhooks

ADMIN = "/admin/payouts/endpoint/"


@pytest.fixture(autouse=True)
def _quickly(desk, monkeypatch):
    desk.partner()
    monkeypatch.setattr(webhook_delivery, "HOLD_EVERY_SECONDS", 0.05)
    for name in ("FIRST_RETRY_SECONDS", "FIRST_PROBE_SECONDS", "BUSY_SECONDS", "IDLE_SECONDS", "STOP_SECONDS"):
        monkeypatch.setattr(webhook_delivery, name, 0.02)


@pytest.fixture
def receivers():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(receivers):
    return receivers().as_endpoint()


def queued(endpoint, count):
    def all_queued():
        outbox.queue_events(endpoint.id)
        return endpoint.webhooks.count() == count

    wait_for(all_queued)
    return list(endpoint.webhooks.order_by("id"))


def by_id(events):
    return sorted(events, key=lambda event: event["id"])


def test_each_is_signed_and_is_the_feeds_event_with_its_own_state(desk, receiver, receivers):
    endings = receivers().as_endpoint("Endings", event_types=["payout.paid"])
    desk.wait(payout_id := desk.order(narration="Für Zoë 🎁", metadata={"rate": 1.1}), "paid")
    events = desk.events(payout_id)
    with delivering():
        wait_for_webhooks(len(events) + 1)
    assert by_id(receiver.events) == by_id(events)
    assert [event["payout"]["state"] for event in events] == ["queued", "sending", "pending", "paid"]
    assert sorted(headers["webhook-id"] for _, headers, _ in receiver.requests) == sorted(each["id"] for each in events)
    assert endings.events == events[-1:]
    with pytest.raises(WebhookVerificationError):
        Webhook(endings.secret).verify(*receiver.requests[0][:2])


def test_an_endpoint_starts_when_it_is_added_and_gets_no_imported_history(desk, receivers):
    desk.events(older := desk.order())
    receiver = receivers().as_endpoint()
    line = observation(reply={"verdict": "failed", "code": "declined"})
    assert import_observations([json.dumps(line)]).new == 1
    desk.post(f"/payouts/{older}/cancel")
    with delivering():
        wait_for_webhooks(1, type="payout.cancelled")
    assert [event["type"] for event in receiver.events] == ["payout.cancelled"]


def test_a_transaction_that_commits_late_is_missed_neither_by_an_endpoint_nor_by_one_added_meanwhile(receiver):
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        order_payouts([payout(1)])
        pool.submit(in_thread(order_payouts), [payout(2)]).result()
        pool.submit(in_thread(outbox.queue_events), receiver.endpoint.id).result()
        added = pool.submit(in_thread(add_endpoint), receiver.url, "Added").result()
    for endpoint in (receiver.endpoint, added):
        assert [each.payout.reference for each in queued(endpoint, 2)] == ["order-1", "order-2"]


def test_disabling_and_enabling_loses_nothing(desk, receiver):
    with delivering():
        desk.order()
        wait_for_webhooks(1)
        models.Endpoint.objects.update(enabled=False)
        desk.events(desk.order_many(5)[-1])
        assert (outbox.queue_events(receiver.endpoint.id), outbox.hold_endpoints(uuid4())) == (False, [])
        assert models.Webhook.objects.count() == 1
        models.Endpoint.objects.update(enabled=True)
        wait_for_webhooks(6)
    assert len({event["id"] for event in receiver.events}) == 6


def test_a_failure_is_retried_alike_no_redirect_is_followed_and_an_endless_reply_is_cut(desk, receiver):
    replies = iter([(307, b""), (410, b"\0\xff"), (500, itertools.repeat(b"x" * 65536)), (200, b"ok")])
    errors, record = [], outbox.record_attempts
    receiver.answer = lambda event: next(replies)
    desk.order()
    with pytest.MonkeyPatch.context() as patch, delivering():
        patch.setattr(outbox, "record_attempts", lambda attempts: (errors.extend(attempts), record(attempts)))
        wait_for_webhooks(1, tries=4, status=200, error="", failing_since=None)
    assert [(each.status, each.error) for each in errors[1:3]] == [(410, "�"), (500, "x" * 200)]
    waits = [(each.retry_at - each.at).total_seconds() for each in errors[:3]]
    assert waits == [pytest.approx(0.0175 * 2**n, rel=0.15) for n in range(3)]
    assert len(receiver.events) == 4
    assert len({(body, headers["webhook-id"], path) for body, headers, path in receiver.requests}) == 1


def test_an_endpoint_that_hangs_delays_no_other_and_gets_only_its_requests_at_once_from_two_workers(
    desk, receiver, receivers
):
    slow = receivers().as_endpoint("Slow", max_in_flight=7)
    slow.answers.clear()
    add_endpoint(closed_port(), "Gone")
    desk.order_many(60)
    with delivering(workers=2):
        wait_for_webhooks(60, endpoint=receiver.endpoint)
        wait_for(lambda: len(slow.requests) >= 7)
        assert len(slow.requests) == 7
        slow.answers.set()
        wait_for_webhooks(120)
        wait_for(models.Webhook.objects.filter(error__startswith="Could not connect").exists)
    assert (len(receiver.events), by_id(receiver.events)) == (60, by_id(slow.events))


def test_a_dead_endpoint_is_only_probed_and_gets_its_whole_backlog_once_it_is_back(desk, receivers, monkeypatch):
    monkeypatch.setattr(outbox, "READ_AT_ONCE", 70)
    receiver = receivers().as_endpoint(max_in_flight=5)
    receiver.answer, times = lambda event: (times.append(clock.now()), (503, b""))[1], []
    desk.order_many(200)
    burst = webhook_delivery.DOWN_AFTER + 4
    with delivering():
        wait_for(lambda: len(times) >= burst + 5)
        assert (times[burst + 4] - times[burst + 3]).total_seconds() >= 0.02 * 2**4
        receiver.answer = lambda event: (200, b"")
        wait_for_webhooks(200)
    assert len(receiver.requests) == 200 + len(times)


def test_events_that_always_fail_block_no_other(desk, receivers):
    receiver = receivers().as_endpoint(max_in_flight=2)
    receiver.answer = lambda event: (500 if event["type"] == "payout.queued" else 200, b"")
    ids = desk.order_many(100)
    with delivering():
        for count, payout_id in enumerate(ids[:2], 1):
            desk.post(f"/payouts/{payout_id}/cancel")
            wait_for_webhooks(count)


def test_a_killed_workers_endpoint_is_taken_over_and_its_late_word_undoes_nothing(desk, receiver, skip_ahead):
    desk.order()
    killed, (webhook,) = uuid4(), queued(receiver.endpoint, 1)
    assert outbox.hold_endpoints(killed) == [receiver.endpoint]
    assert outbox.hold_endpoints(uuid4()) == []
    skip_ahead(seconds=11)
    with delivering():
        wait_for_webhooks(1)
    outbox.record_attempts([outbox.WebhookAttempt(str(webhook.id), clock.now(), 500, "late", clock.now())])
    assert models.Webhook.objects.get().state == "delivered"


def test_two_workers_that_read_the_same_events_queue_them_once(desk, receiver, monkeypatch):
    desk.events(desk.order_many(3)[-1])
    both, read = threading.Barrier(2), feed.read_events
    monkeypatch.setattr(feed, "read_events", lambda *given: (read(*given), both.wait())[0])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(in_thread(outbox.queue_events), [receiver.endpoint.id] * 2))
    assert models.Webhook.objects.count() == 3


def test_delivery_goes_on_after_the_database_connection_is_lost(desk, receiver):
    others = "datname = current_database() AND pid <> pg_backend_pid() AND query LIKE '%payouts_%'"
    with delivering():
        desk.order()
        wait_for_webhooks(1)
        assert db.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        desk.order()
        wait_for_webhooks(2)


@pytest.mark.parametrize("is_tried", [True, False])
def test_a_person_is_alerted_until_nothing_is_late(desk, receiver, skip_ahead, signed_in, is_tried):
    desk.order()
    (webhook,) = queued(receiver.endpoint, 1)
    if is_tried:
        outbox.record_attempts([outbox.WebhookAttempt(str(webhook.id), clock.now(), 500, "", clock.now())])
    for minutes, alerts in [(4, []), (2, [("webhooks_failing", "notify")]), (2, [("webhooks_failing", "notify")])]:
        skip_ahead(minutes=minutes)
        endpoints.process_endpoints()
        assert desk.alerts() == alerts
    assert "Ledger has not taken some events" in signed_in("viewer").get("/alerts/").text
    outbox.record_attempts([outbox.WebhookAttempt(str(webhook.id), clock.now(), 200)])
    endpoints.process_endpoints()
    assert desk.alerts() == []


def test_with_no_endpoint_no_worker_is_woken_or_missed(monkeypatch, skip_ahead):
    woken = []
    monkeypatch.setattr("payouts.jobs.queues.enqueue_once", lambda queue, job: woken.append(queue))
    endpoints.process_endpoints()
    assert (woken, live_workers().get("webhooks")) == ([], None)
    add_endpoint(closed_port())
    skip_ahead(seconds=30)
    endpoints.process_endpoints()
    assert (woken, live_workers().get("webhooks")) == (["webhooks"], 0)


def test_the_admin_shows_a_secret_once_rotates_it_and_logs_each_change(desk, receivers, signed_in, skip_ahead):
    admin, receiver = signed_in("administrator", is_staff=True), receivers()
    fields = {
        "name": "Ledger",
        "url": receiver.url,
        "event_types": ["payout.queued"],
        "max_in_flight": 9,
        "enabled": "1",
    }

    def secret_after(path, **more):
        return re.search(r"whsec_[^\"]+", admin.post(path, fields | more, follow=True).text)[0]

    for url in ("http://receiver.example/hooks", "ftp://127.0.0.1/", "https://me:pw@receiver.example/", "receiver"):
        assert "Give an HTTPS address" in words(admin.post(f"{ADMIN}add/", fields | {"url": url}))
    first = secret_after(f"{ADMIN}add/")
    endpoint = models.Endpoint.objects.get()
    page = f"{ADMIN}{endpoint.id}/change/"
    assert "whsec_" not in admin.get(page).text + endpoint.encrypted_credentials
    assert admin.get(f"{ADMIN}{endpoint.id}/delete/").status_code == 200
    secrets = [first, secret_after(page, _rotate="1"), secret_after(page, _rotate="1")]
    desk.order()
    with delivering():
        wait_for_webhooks(1)
    assert len(set(secrets)) == 3
    assert all(Webhook(secret).verify(*receiver.requests[0][:2]) for secret in secrets)
    skip_ahead(hours=25)
    assert endpoints.signed_headers(models.Endpoint.objects.get(), "id", b"")["webhook-signature"].count("v1,") == 1

    assert admin.post(f"{ADMIN}{endpoint.id}/delete/", {"post": "yes"}).status_code == 403
    admin.post(page, fields | {"enabled": ""})
    logged = admin.get("/audit/", {"kind": "webhooks"}).context["page"].rows
    assert [(each.actor, each.action) for each in logged[::3]] == [
        ("administrator", f"endpoint.{what}") for what in ("changed", "added")
    ]
    assert logged[0].detail == "enabled: true → false"
    assert logged[1].detail.startswith("encrypted_credentials: (not shown), rotated_at")


def test_the_screen_filters_replays_and_stops(desk, receiver, signed_in, monkeypatch):
    receiver.answer = lambda event: (500, b"<b>No</b>") if event["payout"]["reference"] == "order-3" else (200, b"")
    first, *_ = desk.order_many(3)
    operator = signed_in("operator")

    def listed(query):
        return [each.payout.reference for each in operator.get(f"/webhooks/?{query}").context["page"].rows]

    with delivering():
        wait_for_webhooks(2)
        wait_for_webhooks(1, "retrying")
        assert "&lt;b&gt;No" in operator.get("/webhooks/").text
        assert listed(f"endpoint={receiver.endpoint.id}&state=delivered&since=2020-01-01") == ["order-2", "order-1"]
        assert listed("until=2020-01-01") == listed("endpoint=x") == listed("payout=%00") == []
        assert listed(re.search(r'/webhooks/\?([^"]+)', operator.get(f"/payouts/{first}/").text)[1]) == ["order-1"]

        one, _, bad = models.Webhook.objects.order_by("id")
        assert operator.submit("/webhooks/act/", action="replay", only=one.id).startswith("1 webhook will be sent")
        wait_for_webhooks(1, tries=2)
        assert "Tick those" in operator.submit("/webhooks/act/", action="stop")
        wait_for(
            lambda: "1 webhook will be tried" in operator.submit("/webhooks/act/", action="stop", only=[one.id, bad.id])
        )
        assert listed("state=stopped") == ["order-3"]
        receiver.answer = lambda event: (200, b"")
        said = operator.submit("/webhooks/act/?state=stopped", action="replay", newest=bad.id, count=1)
        assert said.startswith("1 webhook will be sent")
        wait_for_webhooks(3)
    assert len({body for body, _, _ in receiver.requests}) == 3
    logged = models.AuditEntry.objects.filter(action="webhook.replayed").order_by("id").values_list("detail", flat=True)
    assert list(logged) == ["payout.queued of order-1 to Ledger", "state=stopped"]

    monkeypatch.setattr(outbox, "MAX_AT_ONCE", 2)
    assert "more than 2 match" in operator.submit("/webhooks/act/", action="replay")
    assert "none of them" in operator.submit("/webhooks/act/?state=nonsense", action="replay")
    assert operator.post("/webhooks/act/", {"action": "replay", "only": "x"}).status_code == 400
    assert models.Webhook.objects.filter(state="delivered").count() == 3


def test_a_replay_with_nothing_ticked_counts_first_and_takes_no_more_than_it_counted(desk, receiver, signed_in):
    def counted(query=""):
        page = operator.post(f"/webhooks/act/{query}", {"action": "replay"})
        return words(page), page.context["form"].initial | {"action": "replay"}

    operator, webhooks = signed_in("operator"), receiver.endpoint.webhooks.order_by("id")
    desk.order_many(2)
    queued(receiver.endpoint, 2)
    webhooks.filter(id=webhooks.last().id).update(state="delivered")
    (said, of_all), (_, of_delivered) = counted(), counted("?state=delivered")
    assert all(each in said for each in ("Replay 2 webhooks?", "1 was delivered already", "LedgerWaiting1"))
    assert not webhooks.filter(state="retrying").exists()

    desk.order()
    queued(receiver.endpoint, 3)
    webhooks.update(state="delivered")
    said = words(operator.post("/webhooks/act/?state=delivered", of_delivered))
    assert "More webhooks match than when they were counted" in said
    assert "Replay 3 webhooks?" in said
    assert operator.submit("/webhooks/act/", **of_all) == "2 webhooks will be sent again."
    assert [each.state for each in webhooks.all()] == ["retrying", "retrying", "delivered"]


def test_a_test_event_is_signed_is_about_no_payout_and_is_tried_once(receiver, signed_in):
    admin, test = signed_in("administrator", is_staff=True), f"/webhooks/endpoints/{receiver.endpoint.id}/test/"
    assert test in admin.get(f"{ADMIN}{receiver.endpoint.id}/change/").text
    assert admin.submit(test) == "Ledger took the test event. It answered HTTP 204."
    receiver.answer = lambda event: (401, b"Bad\nsignature")
    assert admin.submit(test) == "Ledger did not take the test event. It answered HTTP 401: Bad signature"
    models.Endpoint.objects.update(url=f"http://127.0.0.1:{closed_port()}/")
    assert "There was no answer" in admin.submit(test)
    assert [(each["type"], set(each)) for each in receiver.events] == [("endpoint.test", {"id", "type", "at"})] * 2
    assert not models.Webhook.objects.exists()
    assert words(admin.get(f"{ADMIN}{receiver.endpoint.id}/history/", follow=True)).count("Endpoint tested") == 3


def test_an_endpoint_shows_that_it_is_failing_or_has_events_waiting(desk, signed_in, skip_ahead, monkeypatch):
    def status():
        (found,) = endpoint_status.statuses().values()
        return found.badge[1], found.detail

    def answered(code, retry_at):
        ids = endpoint.webhooks.values_list("id", flat=True)
        outbox.record_attempts([outbox.WebhookAttempt(str(each), clock.now(), code, "Oh", retry_at) for each in ids])

    admin = signed_in("administrator", is_staff=True)
    endpoint = add_endpoint("https://ledger.example/hooks", event_types=["payout.queued"], enabled=False)
    assert status() == ("Disabled", "")
    desk.post(f"/payouts/{desk.order_many(2)[0]}/cancel")
    skip_ahead(minutes=5)
    assert status() == ("Disabled", "2 events wait, the oldest for 5 min.")
    with monkeypatch.context() as patch:
        patch.setattr(endpoint_status, "MOST_COUNTED", 2)
        assert status()[1].startswith("At least 2 events")
    models.Endpoint.objects.update(enabled=True)
    assert "Ledger is behind. 2 events wait" in words(admin.get("/webhooks/"))
    queued(endpoint, 2)
    answered(500, clock.now())
    skip_ahead(hours=2)
    assert status() == ("Failing", "2 events wait, the oldest for 2 h. It answered HTTP 500: Oh")
    assert all("HTTP 500" in admin.get(path).text for path in (ADMIN, f"{ADMIN}{endpoint.id}/change/"))
    answered(200, None)
    assert status()[0] == "Working"
    assert "Ledger is" not in words(admin.get("/webhooks/"))
