"""Times 30 days of SLA for 12 partners against the raw calls."""

from datetime import UTC, datetime, timedelta

from benchmarks.bench import Bench, Figure
from benchmarks.browser import Browser, milliseconds, time_screens, timed
from benchmarks.filling import Size

DAYS = 30
SIZE = Size(3_340_000, DAYS - 3)  # each has three calls
RAW_RUNS = 3

# The least that a count of the raw calls must do. It is wrong for a send that was accepted and later failed.
_PLAIN = "SELECT partner, code, count(*) FROM payouts_call WHERE kind = 'send' AND began_at >= %s GROUP BY 1, 2"
_RIGHT = """
    SELECT c.partner, coalesce(CASE WHEN verdict = 'accepted' THEN failure_code END, code), count(*)
    FROM payouts_call AS c LEFT JOIN payouts_transfer AS t
        ON (t.payout_id, t.number) = (c.payout_id, c.transfer_number) AND failure_code IS NOT NULL
    WHERE kind = 'send' AND began_at >= %s GROUP BY 1, 2
"""


def screens() -> dict[str, list[str]]:
    def behind(partner: str, what: str, days_ago: int, days: int) -> str:
        since = datetime.now(UTC) - timedelta(days=days_ago)
        return f"/payouts/?behind={partner},{what},{since:%FT%TZ},{since + timedelta(days=days):%FT%TZ}"

    periods = ("1h", "24h", "7d", "30d", "30d&country=ZM")
    return {
        "SLA scorecard": [f"/sla/?period={period}" for period in periods],
        "A partner's SLA, and its report": [
            *(f"/sla/partners/partner-01/?period={period}" for period in periods),
            "/sla/partners/partner-01/report/?period=30d",
        ],
        "Two partners side by side": ["/sla/compare/?period=30d&first=partner-01&second=partner-04"],
        "The payouts behind a figure": [
            behind(partner, what, ago, days)
            for partner in ("partner-01", "partner-11")
            for what in ("attempts", "timeout", "partner", "unsure", "late", "returned")
            for ago, days in [(30, 30), (25, 1)]
        ],
    }


def measure(bench: Bench) -> list[Figure]:
    figures = []
    with bench.installation(SIZE) as (product, database), product.serving("--workers=0"):
        since = datetime.now(UTC).replace(microsecond=0) - timedelta(days=DAYS)
        print(f"{database.execute('SELECT count(*) FROM payouts_call').fetchall()[0][0]:,} calls")
        path = f"/sla?since={since:%FT%TZ}"
        summed = {
            (result["partner"], code): error["count"]
            for result in product.api("GET", path).body["results"]
            for code, error in result["errors"].items()
        }
        if summed != {(slug, code): count for slug, code, count in database.execute(_RIGHT, [since]) if code}:
            raise RuntimeError("The sums differ from the raw calls.")

        browser = Browser(product.address, "first")
        _, plain = milliseconds(lambda: database.execute(_PLAIN, [since]), RAW_RUNS)
        _, right = milliseconds(lambda: database.execute(_RIGHT, [since]), RAW_RUNS)
        print(f"GROUP BY over the raw calls: {plain:,.0f} ms; with later failures, {right:,.0f} ms")
        for name, (_, median) in {
            "the API": milliseconds(lambda: product.api("GET", path)),
            "the scorecard": milliseconds(lambda: browser.get("/sla/?period=30d")),
        }.items():
            print(f"{name}: median {median:.0f} ms, {plain / median:.0f} and {right / median:.0f} times as fast")
            figures.append(Figure(f"30 days of SLA against `GROUP BY`: {name}", right / median, " times", 20, 50))
        time_screens(browser, screens(), bench.is_verbose)
        p95, median = milliseconds(lambda: browser.get("/metrics", headers={"Authorization": f"Bearer {product.key}"}))
        print(f"  Metrics: median {median:.0f} ms, p95 {p95:.0f} ms")
        with timed("Freezing the busiest partner's report"):
            browser.post("/sla/partners/partner-01/report/freeze/?period=30d")
    return figures
