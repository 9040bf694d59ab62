"""Metrics, the banner for dead workers, and logs."""

import json
import logging
from datetime import timedelta

import pytest
from django.conf import settings
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from partners.sandbox.twins import pawapay
from payouts.api.keys import create_key
from payouts.base import clock
from payouts.dispatch.callback_addresses import callback_address
from project.devtools.harness import http, pawapay_partner, payout, wait_for
from project.logs import formatter
from tests.support.cluster import migrated_product
from tests.support.desk import TIMEOUT
from tests.support.sla import ACCEPTED, failed, report, transfer


def samples(text):
    families = text_string_to_metric_families(text)
    return {
        " ".join(
            [each.name.removeprefix("payoutdesk_"), *(value for _, value in sorted(each.labels.items()))]
        ): each.value
        for family in families
        for each in family.samples
    }


def test_metrics_need_a_key_and_a_read_only_one_can_do_no_more(desk):
    assert [Client(headers={"Authorization": given}).get("/metrics").status_code for given in ("", "Bearer x")] == [
        401
    ] * 2
    desk.partner()
    reader = Client(headers={"Authorization": f"Bearer {create_key('prometheus', ['read', 'metrics'])}"})
    assert reader.get("/metrics").status_code == reader.get("/api/v1/payouts").status_code == 200
    assert reader.post("/api/v1/payouts", payout(1), "application/json").status_code == 403


def test_metrics_tell_of_calls_payouts_and_ages(desk, skip_ahead):
    desk.partner(paused=True)
    desk.order()
    ago = clock.now() - timedelta(hours=2)
    report(desk, transfer(ago, TIMEOUT), transfer(ago, ACCEPTED, (5, failed("declined"))))
    skip_ahead(minutes=10)
    found = samples(desk.client.get("/metrics").text)
    assert found.pop("free_connections") > 0
    assert found.pop("disk_free_bytes", 0) <= found.pop("disk_size_bytes", 0)  # absent for an outside server
    assert {name: round(value, -2) if "seconds" in name else value for name, value in found.items() if value} == {
        "calls_total timeout send main": 1,
        "calls_total none send main": 1,  # a counter must not fall when the send later fails
        "calls_total declined check main": 1,
        "payouts queued": 1,
        "payouts unsure": 2,  # one until we have checked its sender's "failed"
        "oldest_due_seconds send main": 600,
        "oldest_due_seconds check main": 7800,
        "oldest_unsure_seconds main": 7800,
        "float_queued ZM ZMW main": 250.5,
        "partner_paused main": 1,
        "partner_status main paused": 1,
        "network_status ZM ZMW mobile_money main mtn": -1,
        "open_alerts notify": 1,
    }


def test_a_banner_shows_while_no_worker_is_alive(desk, signed_in, skip_ahead, monkeypatch):
    def says_so():
        return "Nothing is being sent or checked" in viewer.get("/payouts/").text

    viewer = signed_in("viewer")
    assert says_so()
    monkeypatch.setattr("payouts.jobs.heartbeats.HeartbeatWriter.stop", lambda self: None)  # as when it is killed
    desk.start()
    wait_for(lambda: not says_so())
    desk.stop()
    skip_ahead(seconds=21)
    assert says_so()


@pytest.mark.parametrize(
    "private",
    [
        "+260760000123",
        "amani.mfano@okaxis",
        "0760 000 123",
        "GB82WEST12345698765432",
        f"pd_{'ab' * 24}",
        "Bearer abcdefgh",
        "postgres://user:hunter@host",
        "DETAIL:  Failing row contains (Amani Mfano)",
        settings.ENCRYPTION_KEY,
        callback_address("main", "t").partition("main")[2],
    ],
    ids=range(10),
)
def test_a_log_line_keeps_ids_and_hides_secrets_and_accounts(private):
    payout_id = "01234567-1234-7234-8234-123456789012"
    error = ValueError(private)
    record = logging.LogRecord("x", logging.ERROR, "", 0, "%s: %s", (payout_id, private), (ValueError, error, None))
    line = json.loads(formatter().format(record))
    assert line["event"].startswith(payout_id)
    assert line["exception"].startswith("ValueError")
    assert private not in line["event"] + line["exception"]


def test_a_running_product_logs_json_and_counts_across_processes(tmp_path, sandbox):
    def scraped():
        return samples(
            http("GET", f"{product.address}/metrics", None, {"Authorization": f"Bearer {product.key}"}).body.decode()
        )

    product, slug = (
        migrated_product(tmp_path, PAYOUTDESK_LOG_LEVEL="debug", PAYOUTDESK_TIME_ZONE="Asia/Kolkata"),
        tmp_path.name[-20:],
    )
    with (tmp_path / "log").open("w") as product.log, product.serving("--workers=2"):
        product.load_partners(pawapay_partner(slug, sandbox, check_after_seconds=[0], max_in_flight=4))
        headers = {"Authorization": f"Bearer {product.key}", "X-Request-ID": "trace-0001"}
        payout_id = http("POST", f"{product.address}/api/v1/payouts", payout(99), headers).body["id"]
        product.api("POST", "/payouts/bulk", {"payouts": [payout(number) for number in range(19)]})
        product.api("GET", "/payouts?reference=260760000099")
        wait_for(lambda: scraped()[f"calls_total none check {slug}"] == 20, every=0.3)
        wait_for(lambda: scraped()["live_workers calls"] == 2)
        wanted = {
            f"calls_total none send {slug}": 20,
            "payouts paid": 20,
            "live_workers monitor": 1,
            "live_workers chores": 1,
        }
        assert all(wanted.items() <= scraped().items() for _ in range(6))
    text = (tmp_path / "log").read_text()
    lines = [json.loads(line) for line in text.splitlines()[1:]]  # after the command's own progress
    told = [
        (line.get("request_id"), line.get("kind"), line["partner"]) for line in lines if line.get("payout") == payout_id
    ]
    assert sorted(told, key=str) == [("trace-0001", None, slug), (None, "check", slug), (None, "send", slug)]
    assert [secret for secret in ("260760000099", pawapay.TOKEN, product.key) if secret in text] == []
