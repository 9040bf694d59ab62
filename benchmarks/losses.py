"""Times a month's losses from an empty home to the report, and checks the report against what was planted."""

import json
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd

from benchmarks.bench import Bench, Figure, connect
from benchmarks.browser import Browser, time_screens, timed
from benchmarks.commands import cost_of
from benchmarks.filling import PASSWORD, Database
from project.devtools.harness import Product
from project.devtools.samples.answer import expected_report, in_order
from project.devtools.samples.company import ZAMBEZI
from project.devtools.samples.month import DAYS, SampleFiles, write_month

PAYOUTS = 1_000_000
PARTNER = ZAMBEZI.slug
HISTORY_MUST, HISTORY_GOAL = 6_400, 9_600  # rows a second
_OURS = "SELECT reference, amount, currency, state FROM payouts_payout"


def with_pandas(database: Database, ledger: Path) -> float:
    """Fetches, reads, adds up each reference and merges, and stores nothing."""
    began = time.perf_counter()
    ours = pd.DataFrame(database.execute(_OURS).fetchall(), columns=["reference", "amount", "currency", "state"])
    sums = pd.read_csv(ledger).groupby(["reference", "type"])["amount"].sum().unstack().reset_index()
    sides = ours.merge(sums, on="reference", how="outer", indicator=True)["_merge"].value_counts().to_dict()
    print(f"pandas: {(seconds := time.perf_counter() - began):.1f} s, {sides}")
    return seconds


def wrong_rows(report: str, files: SampleFiles) -> int:
    found, planted = in_order(json.loads(report)["results"]), expected_report(files.losses)
    wrong = [f"Found, and not planted: {row}" for row in found if row not in planted]
    wrong += [f"Planted, and not found: {row}" for row in planted if row not in found]
    print("\n".join(wrong) or f"The report's {len(found)} rows are what was planted.")
    return len(wrong)


def screens(database: Database, today: date) -> dict[str, list[str]]:
    def first(sql: str) -> object:
        return database.execute(f"{sql} LIMIT 1".encode()).fetchall()[0][0]

    fees = first("SELECT id FROM payouts_discrepancy WHERE kind = 'fee_overcharged' ORDER BY payout_count DESC")
    refunded = "FROM payouts_discrepancy WHERE kind = 'refunded_but_paid'"
    middle, imports = today - timedelta(DAYS // 2), "/reconciliation/imports/"
    days = f"since={today - timedelta(10)}&until={today - timedelta(5)}"
    named = {
        "Home": "/",
        "Money owed": f"/owed/ /owed/?partner={PARTNER} /owed/?{days}",
        "Its lines": f"/owed/lines/ /owed/lines/?owed_by=partner&partner={PARTNER} /owed/lines/?{days}",
        "Fees": f"/reconciliation/fees/ /discrepancies/{fees}/ /discrepancies/{fees}/fees/",
        "The ledger": "/reconciliation/ledger/ /discrepancies/?side=ledger"
        f" /discrepancies/{first(f'SELECT id {refunded}')}/ /payouts/{first(f'SELECT payout_id {refunded}')}/",
        "Imports": f"{imports} {imports}{first('SELECT id FROM payouts_import')}/",
        "Claims": f"/claims/ /claims/new/ /claims/{first('SELECT id FROM payouts_claim')}/",
        "The overview": f"/reconciliation/ /reconciliation/?partner={PARTNER}",
        "Month end": f"/reconciliation/months/{middle:%Y-%m}/ /reconciliation/months/{middle:%Y-%m}/{PARTNER}/ZMW/",
    }
    return {name: paths.split() for name, paths in named.items()}


def measure(bench: Bench) -> list[Figure]:
    product, today = Product(bench.home, DJANGO_SUPERUSER_PASSWORD=PASSWORD), datetime.now(UTC).date()
    with timed("Writing the month's files"):
        files = write_month(bench.home / "month", today, payouts=bench.scaled(PAYOUTS, 1000))
    with files.history.open() as export:
        rows = sum(1 for _ in export) - 1
    with connect("postgres") as server:
        server.execute("DROP DATABASE IF EXISTS payoutdesk WITH (FORCE)")
        server.execute("CREATE DATABASE payoutdesk")
    costs = [
        cost_of(product, "loadpartners", files.partners),
        history := cost_of(product, "importhistory", files.history),
        *(cost_of(product, "reconcile", slug, file) for slug, file in files.statements.items()),
        ledger := cost_of(product, "importledger", files.ledger),
        report := cost_of(product, "owed", "--json"),
    ]
    wrong = wrong_rows(report.printed, files)
    cost_of(product, "owed", "--out", bench.home / "owed.xlsx")
    company = ["--company=Us", "--address=Here", "--contact=Finance", "--account=1"]
    cost_of(product, "claim", PARTNER, *company, "--out", bench.home / "claims")
    product.must_run("createsuperuser", "--noinput", "--username=first", "--email=")
    with connect() as database:
        peer = with_pandas(database, files.ledger)
        database.execute("VACUUM ANALYZE")
        with product.serving("--workers=0"):
            worst = time_screens(Browser(product.address, "first"), screens(database, today), bench.is_verbose)
    seconds, megabytes = sum(each.seconds for each in costs), max(each.megabytes for each in costs)
    return [
        Figure("A month's losses, from an empty home to the report", seconds, " s", 360, 120, is_limit=True),
        Figure("Its peak memory", megabytes, " MB", 1500, is_limit=True),
        Figure("Rows of the report that differ from what was planted", wrong, "", 0, 0, is_limit=True),
        Figure("Loading history", rows / history.seconds, " rows/s", HISTORY_MUST, HISTORY_GOAL),
        Figure("Its peak memory", history.megabytes, " MB", 1500, is_limit=True),
        Figure("A ledger of a million lines, against pandas", peer / ledger.seconds, " times", 0.75, 2),
        Figure("The slowest screen of money owed, p95", worst, " ms", 200, is_limit=True),
    ]
