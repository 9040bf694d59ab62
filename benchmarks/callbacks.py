"""Settles pending payouts by signed callbacks, from several connections at once."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from benchmarks import intake
from benchmarks.bench import BULK, Bench, Sandbox
from benchmarks.targets import Figure
from partners.sandbox.books import Entry, Status
from partners.sandbox.twins import pawapay
from project.devtools.harness import http, wait_for

CALLBACKS = 4000
CONNECTIONS = 8


def measure(bench: Bench) -> list[Figure]:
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
