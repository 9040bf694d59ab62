"""Times health at a million payouts a month, in a quarter of an hour ten times as busy as the average."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from benchmarks.bench import Bench, Figure
from benchmarks.browser import Browser, milliseconds
from benchmarks.filling import ORIGINALS, PARTNERS, Database, Size
from project.devtools.harness import payout, wait_for

PAYOUTS = 1_000_000
SEED = Size(2 * ORIGINALS, 27)
ATTEMPTS = 3500
AT_ONCE = 500
SPREAD_OVER = timedelta(minutes=10)
NETWORKS = ("mtn", "airtel", "zamtel")  # the last is down
FRESH_REQUESTS = 10
KEPT_SECONDS = 1.1  # a little longer than a reading of so many attempts is used again


def observation(number: int, now: datetime) -> dict[str, object]:
    sent, network = payout(number, "live"), NETWORKS[number // len(PARTNERS) % len(NETWORKS)]
    sent["recipient"]["provider"] = network
    return {
        "id": str(uuid4()),
        "payout": sent,
        "partner": PARTNERS[number % len(PARTNERS)],
        "transfer": str(uuid4()),
        "kind": "send",
        "at": (now - SPREAD_OVER * (1 - number / ATTEMPTS)).isoformat(),
        "duration_ms": 0,
        "reply": {"verdict": "refused", "code": "partner_outage"} if network == NETWORKS[-1] else {"verdict": "paid"},
    }


def multiply_counted(database: Database, payouts: int) -> None:
    """Health reads no other table that grows with the payouts, and these are far quicker to fill."""
    for table in ("payouts_countedattempt", "payouts_countedtransfer"):
        described = database.execute(f"SELECT * FROM {table} LIMIT 0".encode()).description or []
        values = ", ".join("md5(payout_id::text || n)::uuid" if c.name == "payout_id" else c.name for c in described)
        copies = f"generate_series(2, {payouts // SEED.payouts}) AS n"
        database.execute(f"INSERT INTO {table} SELECT {values} FROM {table}, {copies} ORDER BY at".encode())
        database.execute(f"VACUUM ANALYZE {table}".encode())


def measure(bench: Bench) -> list[Figure]:
    with replace(bench, scale=1).installation(SEED) as (product, database), product.serving("--workers=0"):
        multiply_counted(database, bench.scaled(PAYOUTS, SEED.payouts))
        now = datetime.now(UTC)
        for first in range(0, ATTEMPTS, AT_ONCE):
            observations = [observation(number, now) for number in range(first, first + AT_ONCE)]
            product.api("POST", "/observations", {"observations": observations})

        def counted() -> int:
            return sum(row["attempts"] for row in product.api("GET", "/health").body["results"])

        def afresh() -> float:
            time.sleep(KEPT_SECONDS)
            began = time.perf_counter()
            counted()
            return 1000 * (time.perf_counter() - began)

        wait_for(lambda: counted() >= ATTEMPTS, 120, 1)
        slowest = max(afresh() for _ in range(FRESH_REQUESTS))
        browser = Browser(product.address, "first")
        api, _ = milliseconds(counted)
        board, _ = milliseconds(lambda: browser.get("/health/"))
    named = {"the API, read afresh": slowest, "the API, asked without a pause": api, "the board": board}
    return [Figure(f"Health: {name}", value, " ms", 200, 100, is_limit=True) for name, value in named.items()]
