"""Times a statement of a million lines against pandas."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from benchmarks.bench import Bench, Figure
from benchmarks.browser import Browser, time_screens, timed
from benchmarks.commands import cost_of
from benchmarks.filling import PARTNERS, Database, Size
from project.devtools.harness import Product

PARTNER = PARTNERS[0]
DAYS = 27
SIZE = Size(1_040_000, DAYS, partners=1)
ONE_IN = 2_000  # lines is left out. As many are doubled, have another amount, or are not ours.

_TRANSFERS = """
    SELECT t.reference, p.amount, p.currency, t.partner_reference, t.milestones ->> 'began_at' AS at,
        abs(hashtext(t.reference)) % {one_in} AS luck
    FROM payouts_transfer AS t JOIN payouts_payout AS p ON p.id = t.payout_id WHERE {condition}
"""
_STATEMENT = f"""
    COPY (
        SELECT CASE WHEN luck = 3 AND copy = 2 THEN md5(reference) ELSE reference END AS reference,
            amount + (luck = 2)::int AS amount, currency, left(at, 19) || 'Z' AS date, 'paid' AS status,
            CASE WHEN copy = 1 THEN partner_reference END AS partner_reference
        FROM ({_TRANSFERS}) AS ours,
            generate_series(1, CASE WHEN luck = 0 THEN 0 WHEN luck IN (1, 3) THEN 2 ELSE 1 END) AS copy
        ORDER BY at
    ) TO STDOUT (FORMAT csv, HEADER)
"""
_BUSIEST_DAY = "SELECT mode() WITHIN GROUP (ORDER BY left(milestones ->> 'began_at', 10)) FROM payouts_transfer"
_OURS = """
    SELECT t.reference, p.amount, p.currency, p.state
    FROM payouts_transfer AS t JOIN payouts_payout AS p ON p.id = t.payout_id WHERE t.partner = %s
"""


def write_statement(database: Database, file: Path, condition: str) -> Path:
    sql = _STATEMENT.format(one_in=ONE_IN, condition=condition)
    with file.open("wb") as written, database.cursor().copy(sql.encode()) as copy:
        written.writelines(copy)
    return file


def with_pandas(database: Database, file: Path) -> float:
    """Fetches, reads and merges, and stores nothing."""
    began = time.perf_counter()
    ours = pd.DataFrame(
        database.execute(_OURS, [PARTNER]).fetchall(), columns=["reference", "amount", "currency", "state"]
    )
    merged = ours.merge(pd.read_csv(file, dtype=str), on="reference", how="outer", indicator=True)
    sides = merged["_merge"].value_counts().to_dict()
    print(f"pandas: {(seconds := time.perf_counter() - began):.2f} s, {sides}")
    return seconds


def by_command(product: Product, name: str, file: Path) -> tuple[int, float, int]:
    """Returns the statement's id, the seconds from the start of the command to its end, and its peak memory."""
    seconds, megabytes, printed = cost_of(product, "reconcile", PARTNER, file, "--json")
    result = json.loads(printed)
    print(f"  {name}:", {key: result[key] for key in ("lines", "matched", "discrepancies")})
    return result["id"], seconds, megabytes


def screens(statement: int, discrepancy: int) -> dict[str, list[str]]:
    page, month = f"/reconciliation/statements/{statement}/", f"{datetime.now(UTC) - timedelta(days=DAYS // 2):%Y-%m}"
    return {
        "Statements": ["/reconciliation/statements/"],
        "A statement": [page, f"{page}?status=differs", f"{page}?status=matched&after=900000"],
        "Discrepancies": [
            "/discrepancies/",
            f"/discrepancies/?statement={statement}",
            f"/discrepancies/{discrepancy}/",
        ],
        "The overview": ["/reconciliation/", f"/reconciliation/?partner={PARTNER}"],
        "Month end": [f"/reconciliation/months/{month}/", f"/reconciliation/months/{month}/{PARTNER}/ZMW/"],
    }


def measure(bench: Bench) -> list[Figure]:
    with bench.installation(SIZE) as (product, database), product.serving("--workers=0"):
        browser = Browser(product.address, "first")

        def withdraw(name: str, statement: int) -> None:
            with timed(name):
                browser.post(f"/reconciliation/statements/{statement}/withdraw/", reason="It was timed.")
                browser.wait_until_idle(browser.path)

        paid, ((day,),) = "p.state = 'paid'", database.execute(_BUSIEST_DAY)
        whole = write_statement(database, product.home / "whole.csv", paid)
        peer = with_pandas(database, whole)
        statement, seconds, megabytes = by_command(product, "The command", whole)
        ((discrepancy,),) = database.execute("SELECT max(id) FROM payouts_discrepancy")
        database.execute("ANALYZE")
        worst = time_screens(browser, screens(statement, discrepancy), bench.is_verbose)

        one_day = write_statement(
            database, product.home / "day.csv", f"{paid} AND t.milestones ->> 'began_at' ^@ '{day}'"
        )
        withdraw("Withdrawing that", by_command(product, "One day of it again", one_day)[0])
        withdraw("Withdrawing the whole", statement)
        database.execute("VACUUM ANALYZE")
        withdraw("Withdrawing that", by_command(product, "One day, new", one_day)[0])
        with timed("The whole, uploaded in the browser, to its preview"):
            browser.post("/reconciliation/statements/new/", whole.read_text(), partner=PARTNER)
            (seen,) = re.findall(r'name="seen" value="([^"]+)"', browser.wait_until_idle(browser.path))
        with timed("Importing that"):
            browser.post(f"{browser.path}import/", seen=seen)
            browser.wait_until_idle(browser.path)
        unsure = write_statement(database, product.home / "unsure.csv", "p.state = 'unsure'")
        by_command(product, "A statement that settles every unsure payout", unsure)
    return [
        Figure("A statement of a million lines, against pandas", peer / seconds, " times", 0.5, 2),
        Figure("Its peak memory", megabytes, " MB", 1000, is_limit=True),
        Figure("The slowest screen of reconciliation, p95", worst, " ms", 200, is_limit=True),
    ]
