"""From an API call to the partner's request: when idle, and while another partner hangs."""

import statistics
import time

from benchmarks import intake
from benchmarks.bench import BULK, Bench, Sandbox
from benchmarks.targets import Figure
from project.devtools.harness import payout

PAYOUTS = 100
APART_SECONDS = 0.13  # no multiple of the workers' polling


def _p95(sandbox: Sandbox, slug: str) -> float:
    sandbox.load_partner(slug)
    posted = []
    for number in range(PAYOUTS):
        posted.append(time.time())
        sandbox.product.api("POST", "/payouts", payout(number, slug) | {"partner": slug})
        time.sleep(APART_SECONDS)
    time.sleep(1)
    sent = [request["at"] for request in sandbox.books(slug)["requests"] if request["kind"] == "send"]
    delays = [1000 * (at - since) for at, since in zip(sent, posted, strict=True)]
    p95: float = statistics.quantiles(delays, n=20)[-1]
    print(f"{slug}: median {statistics.median(delays):.0f} ms, p95 {p95:.0f} ms")
    return p95


def measure(bench: Bench) -> list[Figure]:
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
