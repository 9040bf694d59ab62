"""Times 30 days of SLA for 12 partners against the raw calls. Run as `python -m benchmarks.sla`."""

from datetime import UTC, datetime, timedelta

from benchmarks import large
from benchmarks.browser import Browser, milliseconds, time_screens, timed

DAYS = 30
RAW_RUNS = 3

# The least that a count of the raw calls must do. It is wrong for a send that was accepted and later failed.
_PLAIN = "SELECT partner, code, count(*) FROM payouts_call WHERE kind = 'send' AND began_at >= %s GROUP BY 1, 2"
_RIGHT = """
    SELECT c.partner, coalesce(CASE WHEN verdict = 'accepted' THEN failure_code END, code), count(*)
    FROM payouts_call AS c LEFT JOIN payouts_transfer AS t
        ON (t.payout_id, t.number) = (c.payout_id, c.transfer_number) AND failure_code IS NOT NULL
    WHERE kind = 'send' AND began_at >= %s GROUP BY 1, 2
"""


def main() -> None:
    options = large.options(__doc__, 3_340_000)
    apart = timedelta(days=DAYS - 3) / (options.payouts // large.ORIGINALS)
    with large.installation(options, apart) as (product, database):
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
            "The API": milliseconds(lambda: product.api("GET", path)),
            "The scorecard": milliseconds(lambda: browser.get("/sla/?period=30d")),
        }.items():
            print(f"{name}: median {median:.0f} ms, {plain / median:.0f} and {right / median:.0f} times as fast")
        time_screens(browser, large.sla_screens(), options.verbose)
        p95, median = milliseconds(lambda: browser.get("/metrics", headers={"Authorization": f"Bearer {product.key}"}))
        print(f"  Metrics: median {median:.0f} ms, p95 {p95:.0f} ms")
        with timed("Freezing the busiest partner's report"):
            browser.post("/sla/partners/partner-01/report/freeze/?period=30d")


main()
