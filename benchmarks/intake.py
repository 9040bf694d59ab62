"""Payouts and observations, through each way in."""

import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from benchmarks.bench import BULK, Bench, Figure, Sandbox
from benchmarks.browser import Browser, time_screens, timed
from project.devtools.harness import Product, payout, wait_for

FILE_ROWS = 100_000  # the most that one may have


def post_all(product: Product, path: str, key: str, items: Sequence[object]) -> float:
    """Returns the items a second, from one client that waits for each reply."""
    began = time.perf_counter()
    for at in range(0, len(items), BULK):
        results = product.api("POST", path, {key: items[at : at + BULK]}).body["results"]
        if (statuses := {result["status"] for result in results}) != {201}:
            raise RuntimeError(f"{path} answered {statuses}")
    return len(items) / (time.perf_counter() - began)


def order(product: Product, partner: str, count: int) -> float:
    payouts = [payout(number, partner) | {"partner": partner} for number in range(count)]
    return post_all(product, "/payouts/bulk", "payouts", payouts)


def observation(number: int, prefix: str, partner: str) -> dict[str, Any]:
    transfer = str(uuid4())
    return {
        "id": transfer,
        "payout": payout(number, prefix),
        "partner": partner,
        "transfer": transfer,
        "kind": "send",
        "at": datetime.now(UTC).isoformat(),
        "duration_ms": 200,
        "reply": {"status": 200, "body": json.dumps({"payoutId": transfer, "status": "ACCEPTED"})},
    }


def _by_command(product: Product, count: int, *command: str) -> float:
    began = time.perf_counter()
    product.must_run(*command)
    return count / (time.perf_counter() - began)


def payout_file(count: int, prefix: str, first_account: int) -> str:
    row = "{}-{},{:.2f},ZMW,Amani Mfano,ZM,mobile_money,076{:07},mtn\n"
    rows = (row.format(prefix, n, 1 + n * 7919 % 500_000 / 100, first_account + n) for n in range(count))
    return "reference,amount,currency,name,country,method,account,provider\n" + "".join(rows)


def _in_the_browser(product: Product, count: int) -> float:
    """Returns the payouts a second from the upload until they are held."""
    first, second = Browser(product.address, "first"), Browser(product.address, "second")
    text = payout_file(count, "wage", 7_000_001)
    began = time.perf_counter()
    with timed(f"A payout file of {count:,} rows, to its preview"):
        first.post("/payout-files/new/", text)
        first.wait_until_idle(path := first.path)
    with timed("  storing it"):
        first.post(f"{path}submit/")
        first.wait_until_idle(path)
    seconds = time.perf_counter() - began
    time_screens(first, {"Payout files": ["/payout-files/", path, f"{path}?rows=bad", "/approvals/"]}, False)
    with timed("  releasing it"):
        second.post(f"{path}approve/")
        wait_for(lambda: product.has_none("held"), 600, 0.2)
    for kind in ("csv", "xlsx"):
        with timed(f"  its results as {kind.upper()}"):
            first.get(f"{path}export.{kind}")
    return count / seconds


def measure(bench: Bench) -> list[Figure]:
    count = bench.backlog
    with bench.installation() as (product, _), Sandbox.running(product) as sandbox, product.serving():
        sandbox.load_partner("slow", paused=True, check_after_seconds=[86400])
        ordered = order(product, "slow", count)
        live = [observation(number, "live", "slow") for number in range(count)]
        observed = post_all(product, "/observations", "observations", live)
        history = product.home / "history.jsonl"
        history.write_text("".join(json.dumps(observation(number, "old", "slow")) + "\n" for number in range(count)))
        imported = _by_command(product, count, "importobservations", str(history))
        rows = bench.scaled(FILE_ROWS, BULK)
        uploaded = _in_the_browser(product, rows)
        (file := product.home / "payouts.csv").write_text(payout_file(rows, "bonus", 8_000_001))
        held = _by_command(product, rows, "importbatch", str(file))
    return [
        Figure("Payouts through the bulk API", ordered, "/s", 5_000, 20_000),
        Figure("Payouts through `importbatch`, start-up included", held, "/s", 5_000, 20_000),
        Figure("Payouts through an uploaded file", uploaded, "/s", 5_000, 20_000),
        Figure("Observations through the API", observed, "/s", 2_000, 5_000),
        Figure("`importobservations`, start-up included", imported, "/s", 2_000, 5_000),
    ]
