"""Delivers a backlog of events to one endpoint."""

from benchmarks import intake
from benchmarks.bench import Bench, Sandbox
from benchmarks.browser import Browser, time_screens
from benchmarks.targets import Figure
from project.devtools.harness import wait_for

_DELIVERED = """
    SELECT count(*), extract(epoch FROM max(tried_at) - min(tried_at)) FROM payouts_webhook WHERE state = 'delivered'
"""


def measure(bench: Bench) -> list[Figure]:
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
