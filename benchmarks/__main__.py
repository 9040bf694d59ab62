"""Times the whole product against the sandbox, in a throwaway home. Run as `python -m benchmarks`."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from project.harness import Product, http, pawapay_partner, payout, wait_for

BULK = 1000
REPLY_SECONDS = 0.2
IDLE_PAYOUTS = 100
LIMITS = {"max_in_flight": 1000, "check_after_seconds": [0, 5]}


class Run:
    def __init__(self, product: Product, sandbox: str, count: int) -> None:
        self.product, self.sandbox, self.count = product, sandbox, count

    def control(self, slug: str, behaviour: object = None) -> Any:
        return http("PATCH" if behaviour else "GET", f"{self.sandbox}/pawapay/{slug}/control", behaviour).body

    def partner(self, slug: str, **settings: object) -> None:
        self.product.load_partners(pawapay_partner(slug, self.sandbox, **{**LIMITS, **settings}))

    def post_all(self, path: str, key: str, item: Callable[[int], object]) -> float:
        """Returns the items a second."""
        batches = [[item(n) for n in range(at, min(at + BULK, self.count))] for at in range(0, self.count, BULK)]
        began = time.time()
        for batch in batches:
            statuses = {result["status"] for result in self.product.api("POST", path, {key: batch}).body["results"]}
            if statuses != {201}:
                raise RuntimeError(f"{path} answered {statuses}")
        return self.count / (time.time() - began)

    def settle(self, release: Callable[[], None], *states: str) -> float:
        """Returns the payouts a second, from the first request after `release` until none is left in `states`."""
        resumed = time.time()
        release()
        wait_for(lambda: self.product.has_none(*states), 3600, 0.1)
        ended, books = time.time(), self.control("backlog")
        if sum(entry["status"] == "paid" for entry in books["entries"]) != self.count:
            raise RuntimeError("The sandbox's books do not show each payout paid once.")
        return self.count / (ended - min(float(each["at"]) for each in books["requests"] if each["at"] > resumed))

    def sending(self) -> None:
        self.partner("backlog", paused=True)
        self.control("backlog", {"reply_seconds": REPLY_SECONDS})
        rate = self.post_all("/payouts/bulk", "payouts", lambda n: payout(n) | {"partner": "backlog"})
        print(f"Intake through the bulk API: {rate:,.0f} payouts/s")
        rate = self.settle(lambda: self.partner("backlog", paused=False), "queued", "sending", "pending")
        print(f"Sending, each with a check: {rate:,.0f} payouts/s")

    def confirming(self) -> None:
        """The transfers that were just paid are reported again as another sender's, with their replies lost."""
        entries = self.control("backlog")["entries"]

        def twin(**settings: object) -> None:
            toml = pawapay_partner("backlog", self.sandbox, **LIMITS, **settings)
            self.product.load_partners(toml.replace('slug = "backlog"', 'slug = "twin"'))

        def lost(number: int) -> dict[str, Any]:
            reported = self.observation(int(entries[number]["account"][-7:]), "lost")
            reply = {"verdict": "unknown", "code": "timeout"}
            return reported | {"partner": "twin", "transfer": entries[number]["reference"], "reply": reply}

        twin(max_per_second=0.001)
        self.post_all("/observations", "observations", lost)
        print(f"Confirming unsure payouts: {self.settle(twin, 'unsure'):,.0f} payouts/s")

    def observation(self, number: int, prefix: str) -> dict[str, Any]:
        transfer = str(uuid4())
        return {
            "id": transfer,
            "payout": payout(number, prefix),
            "partner": "watched",
            "transfer": transfer,
            "kind": "send",
            "at": datetime.now(UTC).isoformat(),
            "duration_ms": 200,
            "reply": {"status": 200, "body": json.dumps({"payoutId": transfer, "status": "ACCEPTED"})},
        }

    def watching(self) -> None:
        self.partner("watched", check_after_seconds=[86400])
        rate = self.post_all("/observations", "observations", lambda n: self.observation(n, "live"))
        print(f"Intake of observations through the API: {rate:,.0f}/s")
        history = self.product.home / "history.jsonl"
        history.write_text("".join(json.dumps(self.observation(n, "old")) + "\n" for n in range(self.count)))
        began = time.time()
        self.product.must_run("importobservations", str(history))
        print(f"importobservations, start-up included: {self.count / (time.time() - began):,.0f}/s")

    def latency(self, slug: str, label: str) -> None:
        self.partner(slug)
        posted = []
        for number in range(IDLE_PAYOUTS):
            posted.append(time.time())
            self.product.api("POST", "/payouts", payout(number, slug) | {"partner": slug})
            time.sleep(0.13)
        time.sleep(1)
        sent = [request["at"] for request in self.control(slug)["requests"] if request["kind"] == "send"]
        delays = [1000 * (at - since) for at, since in zip(sent, posted, strict=True)]
        p95 = statistics.quantiles(delays, n=20)[-1]
        print(f"API call to partner request, {label}: median {statistics.median(delays):.0f} ms, p95 {p95:.0f} ms")

    def hang(self) -> None:
        self.partner("hung", max_in_flight=50, timeout_seconds=3)
        self.control("hung", {"reply_seconds": 60})
        hung = [payout(number, "hung") | {"partner": "hung"} for number in range(BULK)]
        self.product.api("POST", "/payouts/bulk", {"payouts": hung})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payouts", type=int, default=20_000)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        product = Product(Path(home))
        with product.listening("sandbox", "--port=0") as (_, sandbox), product.serving(f"--workers={options.workers}"):
            run = Run(product, sandbox, options.payouts)
            run.sending()
            run.confirming()
            run.watching()
            run.latency("idle", "idle")
            run.hang()
            run.latency("beside", "while another partner hangs")


main()
