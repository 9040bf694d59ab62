"""Times single messages: from an API call to the partner's request, callbacks in, and webhooks out."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from benchmarks import intake
from benchmarks.bench import BULK, Bench, Figure, Sandbox
from benchmarks.browser import Browser, time_screens
from partners.sandbox.books import Entry, Status
from partners.sandbox.twins import pawapay
from project.devtools.harness import http, payout, wait_for

PAYOUTS = 100
APART_SECONDS = 0.13  # no multiple of the workers' polling
CALLBACKS = 4000
CONNECTIONS = 8

_DELIVERED = """
    SELECT count(*), extract(epoch FROM max(tried_at) - min(tried_at)) FROM payouts_webhook WHERE state = 'delivered'
"""


def measure_latency(bench: Bench) -> list[Figure]:
    """When idle, and while another partner hangs."""
    with bench.installation() as (product, _), Sandbox.running(product) as sandbox, product.serving():
        alone = _p95(sandbox, "alone")
        sandbox.behave("hung", reply_seconds=60)
        sandbox.load_partner("hung", max_in_flight=50, timeout_seconds=3)
        intake.order(product, "hung", BULK)
        beside = _p95(sandbox, "beside")
    return [
        Figure("From an API call to the partner's request, p95", alone, " ms", 250, 50, is_limit=True),
        Figure("What a hung partner adds to that", max(beside - alone, 0), " ms", 1000, 10, is_limit=True),
    ]


def measure_callbacks(bench: Bench) -> list[Figure]:
    """Settles pending payouts by signed callbacks, from several connections at once."""
    count, twin = bench.scaled(CALLBACKS, BULK), pawapay.PawaPay()
    with bench.installation() as (product, _), Sandbox.running(product) as sandbox, product.serving():
        credentials = {"token": pawapay.TOKEN, "callback_public_key": pawapay.PUBLIC_KEY}
        sandbox.load_partner("calling", check_after_seconds=[86400], credentials=credentials)
        intake.order(product, "calling", count)
        wait_for(lambda: product.has_none("queued", "sending"), 600)
        url = f"{product.address}/callbacks/calling/"

        def call_back(sent: dict[str, str]) -> int:
            entry = Entry(sent["reference"], Decimal(sent["amount"]), "ZMW", sent["account"], status=Status.PAID)
            document = twin.describe(entry)
            return http("POST", url, document, twin.callback_headers(url, json.dumps(document).encode())).status

        entries, began = sandbox.books("calling")["entries"], time.perf_counter()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            if (statuses := set(pool.map(call_back, entries))) != {200}:
                raise RuntimeError(f"Callbacks were answered {statuses}")
        wait_for(lambda: product.has_none("pending"), 600, 0.2)
        seconds = time.perf_counter() - began
    return [Figure("Signed callbacks, to the last `paid`", count / seconds, "/s")]


def measure_webhooks(bench: Bench) -> list[Figure]:
    """Delivers a backlog of events to one endpoint."""
    with bench.installation() as (product, database), Sandbox.running(product) as sandbox, product.serving():
        browser, count = Browser(product.address, "first"), bench.backlog
        settings = {"url": f"{sandbox.address}/inbox", "event_types": "payout.queued", "max_in_flight": "100"}
        browser.post("/admin/payouts/endpoint/add/", name="Ledger", **settings)
        sandbox.load_partner("slow", paused=True)
        intake.order(product, "slow", count)
        database.execute("UPDATE payouts_endpoint SET enabled = true")
        wait_for(lambda: database.execute(_DELIVERED).fetchall()[0][0] == count, 600, 1)
        ((_, seconds),) = database.execute(_DELIVERED)
        paths = ["/webhooks/", "/webhooks/?state=retrying", "/webhooks/?payout=slow-7"]
        time_screens(browser, {"Webhooks": paths}, bench.is_verbose)
    return [Figure("Webhooks to one endpoint", count / float(seconds), "/s")]


def _p95(sandbox: Sandbox, slug: str) -> float:
    sandbox.load_partner(slug)
    posted = []
    for number in range(PAYOUTS):
        posted.append(time.time())
        sandbox.product.api("POST", "/payouts", payout(number, slug) | {"partner": slug})
        time.sleep(APART_SECONDS)

    def sent_at() -> list[float]:
        return [request["at"] for request in sandbox.books(slug)["requests"] if request["kind"] == "send"]

    wait_for(lambda: len(sent_at()) >= PAYOUTS)
    delays = [1000 * (at - since) for at, since in zip(sent_at(), posted, strict=True)]
    p95: float = statistics.quantiles(delays, n=20)[-1]
    print(f"{slug}: median {statistics.median(delays):.0f} ms, p95 {p95:.0f} ms")
    return p95
