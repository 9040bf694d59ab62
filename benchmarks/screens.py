"""Times the screens and bulk actions over HTTP, on a large database."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg

from benchmarks import sla
from benchmarks.bench import Bench, Figure
from benchmarks.browser import Browser, time_screens, timed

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
    "Payouts by amount, country, network and metadata, with their totals": """
        /payouts/?amount=2,500 /payouts/?min_amount=4990 /payouts/?amount=1.23 /payouts/?country=KE
        /payouts/?country=KE&currency=ZMW /payouts/?provider=airtel&currency=UGX /payouts/?provider=nobody
        /payouts/?country=KE&partner=partner-01 /payouts/?country=KE&until={day} /unsure/?provider=mtn
        /payouts/?metadata=employer=Bababa /payouts/?metadata=employer=Wawawa /payouts/?metadata=employer=nobody
        /search/?q=2,500.00 /search/?q=123 /search/?q=...0123 /search/?q=050123""",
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
    "Approvals and alerts": "/approvals/ /alerts/ /held/ /recovery/",
    "Partners": "/partners/ /partners/partner-01/ /partners/replies/ /partners/drift/",
    "Partners in the admin": "/admin/partners/partner/ /admin/partners/partner/partner-01/change/",
    "Audit log": """
        /audit/ /audit/?after={entry} /audit/?text=order-77-3 /audit/?text=operator+paid /audit/?text=nothing
        /audit/?text=zq /audit/?kind=roles /audit/?kind=sending /audit/?until={day}""",
}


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
    return {name: paths.format(**values).split() for name, paths in SCREENS.items()} | sla.screens()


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
    print(f"    {', '.join(re.findall(r'remarks=[^>]+>([^<]+)', page))}")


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


def measure(bench: Bench) -> list[Figure]:
    with bench.installation() as (product, database), product.serving("--workers=0"):
        print(dict(database.execute("SELECT state, count(*) FROM payouts_payout GROUP BY state").fetchall()))
        first, second = Browser(product.address, "first"), Browser(product.address, "second")
        worst = time_screens(first, screens(database), bench.is_verbose)
        print("Exports and bulk actions:")
        with timed("Every unsure payout as CSV"):
            first.get("/unsure/export.csv")
        time_an_outage(first, second, "partner-04")
        with timed("Starting to mark the largest partner's unsure payouts paid"):
            first.post("/unsure/bulk/?partner=partner-01", action="mark_paid")
        see_through(first, second, reason="Asked", evidence="Their report", partner_reference="R1")
    return [Figure("The slowest screen, filter or search, p95", worst, " ms", 200, is_limit=True)]
