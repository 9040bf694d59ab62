"""When partners were down: while a breaker was open, and through a run of failed attempts, ours or watched."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import msgspec
from django.db.models import Q

from partners.errors import OUTAGE_CODES
from partners.models import Partner
from payouts.base.calendar import Interval
from payouts.dispatch.throttle import BAD_SENDS_TO_OPEN
from payouts.models import Outage
from payouts.store import db

LONGEST_SILENCE = timedelta(minutes=15)  # within a run; failures further apart do not show that it was down between

# For the statement that counts attempts again, whose `moved` has the rows that came and went.
TIMES_MOVED = """
    SELECT json_agg(each)::text FROM (
        SELECT partner, min(at) AS since, max(at) AS until FROM moved
        GROUP BY partner, date_bin('15 minutes', at, 'epoch')) AS each
"""
_GOOD = "SELECT at FROM payouts_countedattempt WHERE partner = r.partner AND code <> ALL($2::text[])"
# Each interval is first widened to the good attempts on either side, so that no run crosses its ends.
_RECOMPUTE = f"""
    WITH widened AS (
        SELECT partner, unnest(range_agg(tstzrange(
            coalesce(({_GOOD} AND at < r.since ORDER BY at DESC LIMIT 1), '-infinity'),
            coalesce(({_GOOD} AND at > r.until ORDER BY at LIMIT 1), 'infinity'), '[]'))) AS times
        FROM jsonb_to_recordset($1) AS r(partner text, since timestamptz, until timestamptz) GROUP BY partner),
    dropped AS (
        DELETE FROM payouts_outage AS o USING widened AS w
        WHERE o.partner = w.partner AND NOT by_breaker AND began_at BETWEEN lower(times) AND upper(times))
    INSERT INTO payouts_outage (partner, by_breaker, began_at, ended_at)
    SELECT w.partner, false, began_at, ended_at FROM widened AS w, LATERAL (
        SELECT min(at) AS began_at, max(at) AS ended_at FROM (
            SELECT *, count(*) FILTER (WHERE starts_anew) OVER (ORDER BY at) AS run FROM (
                SELECT at, count(*) AS attempts, bool_and(code = ANY($2)) AS is_bad,
                    NOT bool_and(code = ANY($2)) OR at - lag(at) OVER (ORDER BY at) > $3 AS starts_anew
                FROM payouts_countedattempt
                WHERE partner = w.partner AND at BETWEEN lower(times) AND upper(times) GROUP BY at) AS moments
        ) AS runs WHERE is_bad GROUP BY run HAVING sum(attempts) >= $4) AS found
"""
# The same runs among one corridor's or network's attempts, which are not stored. Only its failures are read whole.
_IN_CORRIDOR = """
    partner = $1 AND $2 IN ('', country) AND $3 IN ('', currency) AND $4 IN ('', method) AND $5 IN ('', provider)"""
_RUNS_IN_CORRIDOR = f"""
    WITH bad AS (
        SELECT at, count(*) AS attempts, lag(at) OVER (ORDER BY at) AS previous FROM payouts_countedattempt
        WHERE {_IN_CORRIDOR} AND NOT code = '' AND code = ANY($8::text[]) AND at BETWEEN $6 AND $7 GROUP BY at),
    runs AS (
        SELECT bad.*, good.at AS good_at,
            count(*) FILTER (WHERE good.at IS NOT NULL OR bad.at - previous > $9) OVER (ORDER BY bad.at) AS run
        FROM bad LEFT JOIN LATERAL (
            SELECT at FROM payouts_countedattempt
            WHERE {_IN_CORRIDOR} AND code <> ALL($8) AND at BETWEEN greatest(previous, bad.at - $9) AND bad.at
            ORDER BY at DESC LIMIT 1) AS good ON true)
    SELECT min(at), max(at) FROM runs WHERE good_at IS DISTINCT FROM at GROUP BY run HAVING sum(attempts) >= $10
"""


def recompute_outages(intervals: str) -> None:
    """`intervals` is JSON, as `TIMES_MOVED` gives it."""
    db.execute(_RECOMPUTE, [intervals, [code.value for code in OUTAGE_CODES], LONGEST_SILENCE, BAD_SENDS_TO_OPEN])


def recompute_all_outages(since: datetime, until: datetime) -> None:
    slugs = Partner.objects.values_list("slug", flat=True)
    intervals = [{"partner": slug, "since": since, "until": until} for slug in slugs]
    recompute_outages(msgspec.json.encode(intervals).decode())


def failing_runs(partner: str, corridor: Sequence[str], since: datetime, until: datetime) -> list[Interval]:
    """Among the attempts that a `CorridorFilter` takes. They are exact within the interval, and may reach beyond it."""
    margin, codes = BAD_SENDS_TO_OPEN * LONGEST_SILENCE, [code.value for code in OUTAGE_CODES]
    given = [partner, *corridor, since - margin, until + margin, codes, LONGEST_SILENCE, BAD_SENDS_TO_OPEN]
    return [Interval(*run) for run in db.execute(_RUNS_IN_CORRIDOR, given)]


def outages_of(
    partners: Collection[str], since: datetime, now: datetime, *, breakers_only: bool = False
) -> dict[str, list[Interval]]:
    found = defaultdict[str, list[Interval]](list)
    outages = Outage.objects.filter(Q(ended_at=None) | Q(ended_at__gt=since), partner__in=partners)
    if breakers_only:
        outages = outages.filter(by_breaker=True)
    for partner, began_at, ended_at in outages.values_list("partner", "began_at", "ended_at"):
        found[partner].append(Interval(began_at, ended_at or now))
    return found
