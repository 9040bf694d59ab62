"""The consumer in the docs, run as it stands there."""

import re
import sqlite3
import threading
from contextlib import closing
from itertools import permutations
from pathlib import Path
from wsgiref.simple_server import make_server

import pytest

from payouts import models
from payouts.events import endpoints, outbox, webhook_delivery
from payouts.events.endpoint_status import send_test
from project.devtools.harness import CHECKOUT, http, wait_for
from tests.support.endpoint import add_endpoint, delivering, wait_for_webhooks


@pytest.fixture
def consumer(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/events.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    return names


def rows(table):
    with closing(sqlite3.connect("books.db")) as books:
        return books.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()


def test_it_refunds_what_did_not_pay_once_and_only_when_told(desk, consumer, monkeypatch):
    monkeypatch.setattr(webhook_delivery, "HOLD_EVERY_SECONDS", 0.05)
    with make_server("127.0.0.1", 0, consumer["app"]) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        endpoint = add_endpoint(f"http://127.0.0.1:{server.server_port}/", max_in_flight=4)
        monkeypatch.setenv("WEBHOOK_SECRET", endpoints.secrets_of(endpoint)[0])
        desk.partner()
        desk.post(f"/payouts/{desk.order()}/cancel")
        desk.watch({"verdict": "unknown", "code": "timeout"}, [2])
        desk.watch({"verdict": "refused", "code": "invalid_account"}, [3])
        desk.watch({"verdict": "paid"}, [4])
        count = models.Event.objects.filter(payload__isnull=False).count()
        with delivering():
            wait_for_webhooks(count)
            outbox.replay(models.Webhook.objects.all(), "a test", "All")
            wait_for(lambda: not models.Webhook.objects.filter(tries=1).exists())
        assert send_test(endpoint, "a test").is_taken
        assert http("POST", endpoint.url, {}).status == 401
        server.shutdown()
    assert [row[::2] for row in rows("refunds")] == [("order-1", "ZMW")]
    assert [state for *_, state in rows("payouts")] == ["cancelled", "unsure", "dead_letter", "paid"]


@pytest.mark.parametrize(
    ("states", "refunded", "refunds"),
    [
        (["queued", "pending", "failed"], False, {1}),
        (["queued", "failed"], True, {0}),
        (["failed", "paid", "returned"], False, {1}),
        (["failed", "paid"], False, {0, 1}),
    ],
)
def test_it_ends_right_in_any_order_with_each_event_coming_twice(consumer, states, refunded, refunds):
    payout = {"reference": "order-1", "amount": "5.00", "currency": "ZMW", "refunded": refunded}
    events = [{"sequence": number, "payout": payout | {"state": state}} for number, state in enumerate(states, 1)]
    imported, counts = {"sequence": 9, "imported": True, "payout": payout | {"state": "cancelled"}}, set()
    for order in permutations(events):
        Path("books.db").unlink(missing_ok=True)
        for event in [*order, imported, *order]:
            consumer["apply"](event)
        assert rows("payouts") == [("order-1", len(states), states[-1])]
        assert len(rows("to_recover")) == (states[-1] == "paid" and order[0] is events[0])
        counts.add(len(rows("refunds")))
    assert counts == refunds
