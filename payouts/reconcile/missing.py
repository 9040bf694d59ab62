"""Payouts that we have as paid, and that the partner's statements should show and do not.

Absence is no evidence, so this opens and clears discrepancies and changes no payout.
"""

from partners.models import Partner
from payouts.base import clock
from payouts.reconcile.coverage import Span, covered, lag_of
from payouts.store import db
from payouts.store.sql import CLEARED

AT_ONCE = 5_000
NOT_LISTED = "We have it as paid, and the statements that cover its time do not show it."
LISTED_AS_FAILED = "We have it as paid, and the statement lists it as failed."

_LINES_OF_C = "payouts_line AS l WHERE (l.payout_id, l.transfer_number) = (c.payout_id, c.number)"
_IS_UNSHOWN = f"""c.outcome = 'paid' AND NOT EXISTS (
    SELECT FROM {_LINES_OF_C} AND l.kind IN ('payment', 'reserved', 'return', 'refund'))"""
_IS_LISTED_AS_FAILED = f"EXISTS (SELECT FROM {_LINES_OF_C} AND l.kind = 'failed')"
# It was paid at some time between its send and our hearing of it, and all of that must be covered.
_IS_DUE = """EXISTS (
    SELECT FROM unnest($4::text[], $5::timestamptz[], $6::timestamptz[]) AS span(currency, since, until)
    WHERE span.currency = c.currency AND span.since <= c.at
        AND c.at + coalesce(c.final_ms, 0) * interval '1 ms' < least(span.until, $7::timestamptz))"""
_MAY_BE_ON_A_LINE = """(
    EXISTS (
        SELECT FROM payouts_suggestion AS g JOIN payouts_discrepancy AS u ON u.id = g.discrepancy_id
        WHERE (g.payout_id, g.transfer_number) = (c.payout_id, c.number) AND u.closed_at IS NULL)
    OR EXISTS (
        SELECT FROM batches AS b WHERE b.currency = c.currency AND -b.amount >= c.amount
            AND b.day BETWEEN (c.at AT TIME ZONE $2)::date AND ((c.at + $3::interval) AT TIME ZONE $2)::date))"""
_BATCHES = """batches AS MATERIALIZED (
    SELECT l.day, l.currency, min(l.amount) AS amount
    FROM payouts_statement AS s JOIN payouts_line AS l ON l.statement_id = s.id
    WHERE s.partner = $1 AND s.counts AND l.status = 'recorded' AND l.kind = 'batch' GROUP BY 1, 2)"""
_IS_MISSING = f"({_IS_LISTED_AS_FAILED} OR ({_IS_DUE} AND NOT {_MAY_BE_ON_A_LINE}))"

_FIND = f"""
    WITH {_BATCHES}, unshown AS MATERIALIZED (
        SELECT c.* FROM payouts_countedtransfer AS c
        WHERE c.partner = $1 AND c.at >= $8 AND c.at < $9 AND {_IS_UNSHOWN}
        UNION
        SELECT c.* FROM payouts_line AS f JOIN payouts_countedtransfer AS c
            ON (c.payout_id, c.number) = (f.payout_id, f.transfer_number)
        WHERE f.status = 'differs' AND f.kind = 'failed' AND c.partner = $1 AND {_IS_UNSHOWN})
    SELECT c.payout_id, c.number, {_IS_LISTED_AS_FAILED} FROM unshown AS c
    WHERE {_IS_MISSING} AND NOT EXISTS (
        SELECT FROM payouts_discrepancy AS d WHERE (d.payout_id, d.transfer_number) = (c.payout_id, c.number)
            AND d.kind = 'missing_at_partner' AND d.outcome <> 'cleared')
    ORDER BY c.at
"""
_OPEN = """
    INSERT INTO payouts_discrepancy
        (partner, kind, payout_id, transfer_number, detail, amount, currency, day, opened_at)
    SELECT c.partner, 'missing_at_partner', payout_id, number, detail, amount, currency, (at AT TIME ZONE $4)::date, $5
    FROM unnest($1::uuid[], $2::int[], $3::text[]) AS r(payout_id, number, detail)
        JOIN payouts_countedtransfer AS c USING (payout_id, number)
    ORDER BY at ON CONFLICT DO NOTHING
"""
_FOUND_SINCE = f"""
    WITH {_BATCHES}
    SELECT d.id FROM payouts_discrepancy AS d
        JOIN payouts_countedtransfer AS c ON (c.payout_id, c.number) = (d.payout_id, d.transfer_number)
    WHERE d.partner = $1 AND d.closed_at IS NULL AND d.kind = 'missing_at_partner' AND d.occurrence = 0
        AND NOT ({_IS_UNSHOWN} AND {_IS_MISSING})
"""
_CLEAR = f"UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $2 WHERE id = ANY($1::bigint[]) AND closed_at IS NULL"


def look_for_missing(partner: Partner, period: Span | None) -> None:
    """Among the transfers that began in the period. Those that were missing are all looked at again."""
    now, lag, zone = clock.now(), lag_of(partner), partner.statement_zone.key
    spans = [(currency, *span) for currency, each in covered(partner.slug).items() for span in each]
    given = [partner.slug, zone, lag, *([span[place] for span in spans] for place in range(3)), now - lag]

    found = [id_ for (id_,) in db.execute(_FOUND_SINCE, given)]
    for start in range(0, len(found), AT_ONCE):
        db.execute(_CLEAR, [found[start : start + AT_ONCE], now])
    since, until = period or (now, now)
    missing = db.execute(_FIND, [*given, since, min(until, now - lag)])
    for start in range(0, len(missing), AT_ONCE):
        ids, numbers, have_failed = zip(*missing[start : start + AT_ONCE], strict=True)
        details = [LISTED_AS_FAILED if has_failed else NOT_LISTED for has_failed in have_failed]
        db.execute(_OPEN, [list(ids), list(numbers), details, zone, now])
