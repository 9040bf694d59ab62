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

import psycopg

from benchmarks import large
from benchmarks.product import Product, wait_for
from project.home import socket_folder

REQUESTS = 20
PASSWORD = "only for this benchmark"

# Bababa is the commonest name, and Wawawa among the rarest.
SCREENS = {
    "Home": "/",
    "Queues, in groups": "/unsure/ /dead-letters/ /unsure/?waits_for=person&partner=partner-01",
    "Queues, as rows: sorted, filtered and deep": """
        /unsure/?view=payouts /unsure/?view=payouts&sort=largest /unsure/?view=payouts&after={late}
        /unsure/?view=payouts&sort=reference&after={late} /unsure/?view=payouts&waits_for=person&assignee=null""",
    "Payouts: filtered and deep": """
        /payouts/ /payouts/?after={deep} /payouts/?state=paid /payouts/?state=failed /payouts/?partner=partner-12
        /payouts/?error_code=declined /payouts/?watched=True /payouts/?until={day}
        /payouts/?partner=partner-12&state=paid&watched=False&sort=oldest""",
    "Filters that match nothing": """
        /payouts/?state=returned /payouts/?error_code=fatal /payouts/?state=paid&error_code=timeout
        /payouts/?partner=partner-01&watched=False /payouts/?partner=partner-05&watched=True&state=paid
        /payouts/?partner=idle /payouts/?q=Bababa&partner=idle /payouts/?q=Bababa&partner=partner-01&watched=False
        /payouts/?q=Bababa&state=paid&error_code=declined /payouts/?state=failed&watched=False&partner=partner-01
        /unsure/?waits_for=partner&view=payouts /unsure/?error_code=fatal""",
    "Search, with its redirect": """
        /search/?q={reference} /search/?q={short_reference} /search/?q={partner_reference} /search/?q={phone}
        /search/?q=order-77-3 /search/?q=customer-Bababa /search/?q=Bababa /search/?q=Bababa+Babachi /search/?q=Wawawa
        /search/?q=Bab /search/?q=Baba+Waw""",
    "Search that finds nothing": "/search/?q=nobody /search/?q=0999+999+999 /search/?q=Bababa+Babachi+Babada",
    "A payout, its form and its proof": "/payouts/{late}/ /payouts/{late}/mark_paid/ /payouts/{deep}/proof/",
    "Approvals, sending and alerts": "/approvals/ /sending/ /alerts/",
    "SLA": "/sla/ /sla/?period=30d",
    "Audit log": """
        /audit/ /audit/?after={entry} /audit/?text=order-77-3 /audit/?text=operator+paid /audit/?text=nothing
        /audit/?text=zq /audit/?kind=roles /audit/?kind=sending /audit/?until={day}""",
}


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
        return database.execute(f"{sql} LIMIT 1".encode()).fetchall()[0][0]

    paid = "FROM payouts_transfer WHERE partner_reference > '5'"
    values = {
        "deep": one("SELECT id FROM payouts_payout WHERE state = 'paid' ORDER BY id OFFSET 5000"),
        "late": one("SELECT id FROM payouts_payout WHERE state = 'unsure' ORDER BY id DESC OFFSET 100"),
        "entry": one("SELECT id FROM payouts_auditentry ORDER BY at OFFSET 100"),
        "day": f"{datetime.now(UTC) - timedelta(days=200):%F}",
        "phone": one(f"SELECT '0' || substr(account, 5) {paid}"),
        **{name: one(f"SELECT {name} {paid}") for name in ("reference", "short_reference", "partner_reference")},
    }
    return {name: paths.format(**values).split() for name, paths in SCREENS.items()}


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


def see_through(first: Browser, second: Browser, **form: str) -> None:
    """Takes the bulk action that was just started to its end."""
    path = first.path
    with timed("  the rest of its preview"):
        first.wait_until_idle(path)
    with timed("  proposing it"):
        first.post(f"{path}confirm/", **form)
        first.wait_until_idle(path)
    with timed("  from its approval to its end"):
        second.post(f"{path}approve/")
        second.wait_until_idle(path)
    with timed("  its page"):
        page = second.get(path).decode()
    print(f"    {', '.join(re.findall(r'result=[a-z_]+.>([^<]+)', page))}")


def time_an_outage(first: Browser, second: Browser, partner: str) -> None:
    """Asks a partner about all that is unsure there, applies its answers, and retries those that were not paid."""
    with timed("The sheet for a partner, as XLSX"):
        first.get(f"/unsure/sheet/?partner={partner}")
    sheet = first.get(f"/unsure/sheet/?partner={partner}&format=csv").decode("utf-8-sig")
    (headings, *rows), answers = csv.reader(io.StringIO(sheet)), io.StringIO()
    csv.writer(answers).writerows([headings, *([row[0], "not paid", *row[2:]] for row in rows)])
    with timed(f"Uploading {len(rows):,} answers"):
        first.post("/answers/", answers.getvalue(), partner=partner)
    see_through(first, second, reason="Asked", evidence="Their sheet", written_word="on")
    with timed("Starting their retry"):
        first.post(f"/dead-letters/bulk/?partner={partner}&reason=marked_not_paid", action="retry")
    see_through(first, second)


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
                time_an_outage(first, second, "partner-04")
                with timed("Starting to mark every unsure payout paid"):
                    first.post("/unsure/bulk/", action="mark_paid")
                see_through(first, second, reason="Asked", evidence="Their report", partner_reference="R1")


main()
