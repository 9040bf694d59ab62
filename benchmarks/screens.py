"""Times the screens and bulk actions over HTTP, on a large database. Run as `python -m benchmarks.screens`."""

import argparse
import csv
import io
import os
import re
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import psycopg

from benchmarks import large
from benchmarks.product import Product, wait_for
from project.home import socket_folder

REQUESTS = 20
PASSWORD = "only for this benchmark"


class Browser:
    def __init__(self, address: str, username: str) -> None:
        self.address, self._cookies, self.path = address, CookieJar(), ""
        handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self._cookies)]
        self._opener = urllib.request.build_opener(*handlers)
        self.get("/login/")
        self.post("/login/", username=username, password=PASSWORD)

    def get(self, path: str, data: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
        with self._opener.open(urllib.request.Request(self.address + path, data, headers or {})) as response:
            self.path = response.url.removeprefix(self.address)
            return bytes(response.read())

    def post(self, path: str, upload: str | None = None, **fields: str) -> None:
        parts = [(f'name="{name}"', value) for name, value in fields.items()]
        parts += [('name="file"; filename="answers.csv"', upload)] if upload else []
        body = "".join(f"--part\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n" for name, value in parts)
        token = next(cookie.value or "" for cookie in self._cookies if cookie.name == "csrftoken")
        headers = {"X-CSRFToken": token, "Content-Type": "multipart/form-data; boundary=part"}
        self.get(path, f"{body}--part--\r\n".encode(), headers)

    def wait_until_idle(self, path: str) -> str:
        wait_for(lambda: b"<progress" not in self.get(path), 600, 0.7)  # as often as the page asks
        return self.get(path).decode()


def screens(database: psycopg.Connection[Any]) -> dict[str, list[str]]:
    def one(sql: str) -> Any:
        return database.execute(f"{sql} LIMIT 1".encode()).fetchall()[0]

    (deep,) = one("SELECT id FROM payouts_payout ORDER BY id OFFSET 5000")
    (late,) = one("SELECT id FROM payouts_payout WHERE state = 'unsure' ORDER BY id DESC OFFSET 100")
    (early_entry,) = one("SELECT id FROM payouts_auditentry ORDER BY at OFFSET 100")
    transfer = one(
        "SELECT reference, short_reference, partner_reference, account FROM payouts_transfer "
        "WHERE partner_reference > '5'"
    )
    long_ago = f"{datetime.now(UTC) - timedelta(days=200):%F}"
    common, rare, last = large.NAMES[0], large.NAMES[-1], large.PARTNERS[-1]
    found = [
        *transfer,
        f"0{transfer[3][4:]}",
        "order-77-3",
        f"customer-{common}",
        common,
        f"{common} {large.NAMES[1]}",
        rare,
    ]
    found += [common[:3], f"{common[:4]} {rare[:3]}"]
    return {
        "Home": ["/"],
        "Queues, in groups": ["/unsure/", "/dead-letters/", "/unsure/?waits_for=person&partner=partner-01"],
        "Queues, as rows: sorted, filtered and deep": [
            f"/unsure/?view=payouts&{query}"
            for query in [
                "",
                "sort=largest",
                f"sort=reference&after={late}",
                f"after={late}",
                "waits_for=person",
                "assignee=null",
            ]
        ],
        "Payouts: filtered and deep": [
            f"/payouts/?{query}"
            for query in [
                *("", f"after={deep}", "state=paid", "state=failed", f"partner={last}", "error_code=declined"),
                *("watched=True", f"until={long_ago}", f"partner={last}&state=paid&watched=True&sort=oldest"),
            ]
        ],
        "Filters that match nothing": [
            *(
                f"/payouts/?{query}"
                for query in ["state=returned", "error_code=fatal", "state=paid&error_code=timeout"]
            ),
            *(f"/payouts/?{query}" for query in [f"partner=partner-01&watched=True&until={long_ago}", "partner=idle"]),
            *(f"/payouts/?{query}" for query in [f"partner={last}&watched=False", f"q={common}&partner=idle"]),
            *(f"/unsure/?{query}" for query in ["waits_for=partner&view=payouts", "error_code=fatal"]),
        ],
        "Search, with its redirect": [f"/search/?q={quote(text)}" for text in found],
        "Search that finds nothing": [
            f"/search/?q={quote(text)}" for text in ["nobody", "0999 999 999", f"{common} nobody"]
        ],
        "A payout, its form and its proof": [
            f"/payouts/{late}/",
            f"/payouts/{late}/mark_paid/",
            f"/payouts/{deep}/proof/",
        ],
        "Approvals, sending and alerts": ["/approvals/", "/sending/", "/alerts/"],
        "SLA": ["/sla/", "/sla/?period=30d"],
        "Audit log": [
            f"/audit/?{urlencode(query)}"
            for query in [
                {},
                {"after": early_entry},
                {"text": "order-77-3"},
                {"text": "operator paid"},
                {"text": "nothing"},
                {"kind": "roles"},
                {"kind": "sending"},
                {"until": long_ago},
            ]
        ],
    }


def time_screens(browser: Browser, named_paths: dict[str, list[str]], is_verbose: bool) -> None:
    print(f"The slowest address of each kind, over {REQUESTS} requests:")
    for name, paths in named_paths.items():
        results = []
        for path in paths:
            times = []
            for _ in range(REQUESTS):
                began = time.perf_counter()
                browser.get(path)
                times.append(1000 * (time.perf_counter() - began))
            results.append((statistics.quantiles(times, n=20, method="inclusive")[-1], statistics.median(times), path))
        for p95, median, path in results if is_verbose else [max(results)]:
            print(f"  {name}: median {median:.0f} ms, p95 {p95:.0f} ms ({path})")


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"  {name}: {time.perf_counter() - began:.2f} s")


def time_an_outage(first: Browser, second: Browser, partner: str) -> None:
    """Asks a partner about all that is unsure there, applies its answers, and retries those that were not paid."""
    with timed("The sheet, as XLSX"):
        first.get(f"/unsure/sheet/?partner={partner}")
    headings, *rows = csv.reader(
        io.StringIO(first.get(f"/unsure/sheet/?partner={partner}&format=csv").decode("utf-8-sig"))
    )
    answers = io.StringIO()
    csv.writer(answers).writerows([headings, *([row[0], "not paid", *row[2:]] for row in rows)])

    def see_through(name: str, **form: str) -> None:
        path = first.path
        with timed(f"{name}: the rest of the preview"):
            first.wait_until_idle(path)
        with timed(f"{name}: proposing"):
            first.post(f"{path}confirm/", **form)
            first.wait_until_idle(path)
        with timed(f"{name}: from approval to the end"):
            second.post(f"{path}approve/")
            page = second.wait_until_idle(path)
        print(f"    {', '.join(re.findall(r'result=[a-z_]+.>([^<]+)', page))}")

    with timed(f"Uploading {len(rows):,} answers"):
        first.post("/answers/", answers.getvalue(), partner=partner)
    see_through("Answers", reason="Asked", evidence="Their sheet", written_word="on")
    with timed("Starting a bulk retry"):
        first.post(f"/dead-letters/bulk/?partner={partner}&reason=halted", action="retry")
    see_through("Retry")


def fill(product: Product, database: psycopg.Connection[Any], payouts: int) -> None:
    product.load_partners(
        "".join(f'[[partner]]\nslug = "{slug}"\nadapter = "none"\n' for slug in [*large.PARTNERS, "idle"])
    )
    for name in ("first", "second"):
        product.must_run("createsuperuser", "--noinput", f"--username={name}", "--email=")
    (history := product.home / "history.jsonl").write_text("\n".join(large.history_lines()))
    product.must_run("importobservations", str(history))
    large.multiply(database, payouts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payouts", type=int, default=1_000_000)
    parser.add_argument("--home", type=Path, help="keep the filled database here, and use it again")
    parser.add_argument("--verbose", action="store_true", help="print every address")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        product = Product(options.home or Path(scratch), DJANGO_SUPERUSER_PASSWORD=PASSWORD)
        os.environ["PAYOUTDESK_HOME"] = str(product.home)
        with (
            product.serving("--workers=0"),
            psycopg.connect(host=str(socket_folder()), user="payoutdesk", autocommit=True) as database,
        ):
            if not database.execute("SELECT FROM payouts_payout LIMIT 1").rowcount:
                fill(product, database, options.payouts)
            print(dict(database.execute("SELECT state, count(*) FROM payouts_payout GROUP BY state").fetchall()))
            first, second = Browser(product.address, "first"), Browser(product.address, "second")
            time_screens(first, screens(database), options.verbose)
            print("Exports and bulk actions:")
            with timed("Every unsure payout as CSV"):
                first.get("/unsure/export.csv")
            if not options.home:  # these change the data
                for partner in large.PARTNERS[3], large.PARTNERS[0]:
                    time_an_outage(first, second, partner)


main()
