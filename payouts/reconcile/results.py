"""What a statement has shown, as things stand now."""

from collections import Counter
from typing import Any

from django.db.models import Sum

from payouts import store
from payouts.models import Statement
from payouts.policy.states import DiscrepancyKind, LineStatus

_OPEN_KINDS = """
    SELECT kind, count(*) FROM payouts_discrepancy AS d
    WHERE d.partner = $1 AND d.closed_at IS NULL AND CASE
        WHEN d.statement_id IS NOT NULL THEN d.statement_id = $2
        WHEN EXISTS (SELECT FROM payouts_line AS l WHERE l.payout_id = d.payout_id AND l.statement_id = $2) THEN true
        ELSE d.kind = 'missing_at_partner' AND EXISTS (
            SELECT FROM payouts_section AS s WHERE s.statement_id = $2 AND s.currency = d.currency
                AND d.day BETWEEN (s.since AT TIME ZONE $3)::date AND (s.until AT TIME ZONE $3 - interval '1 ms')::date)
        END
    GROUP BY kind
"""


def counts_by_status(statement: Statement) -> Counter[str]:
    return Counter(dict(statement.sums.values_list("status").annotate(Sum("count")) if statement.counts else ()))


def open_discrepancies(statement: Statement) -> dict[str, int]:
    """By kind: those about its lines or their payouts, and the payouts that it should have had."""
    given = [statement.partner_id, statement.pk, statement.partner.statement_zone.key]
    counts = dict(store.execute(_OPEN_KINDS, given) if statement.counts else ())
    return {kind.value: counts[kind] for kind in DiscrepancyKind if kind in counts}


def public(statement: Statement) -> dict[str, Any]:
    """As the command and the API give it."""
    counts, summary = counts_by_status(statement), statement.summary if statement.counts else {}
    return {
        "lines": statement.summary.get("lines", 0),
        "matched": counts[LineStatus.MATCHED] + summary.get("repeated_matches", 0),
        "discrepancies": open_discrepancies(statement),
        "waiting": counts[LineStatus.WAITING] + counts[LineStatus.NEW],
        "recorded": counts[LineStatus.RECORDED] + counts[LineStatus.ITEMISED],
        "repeated": summary.get("repeated", 0),
        "id": statement.pk,
        "partner": statement.partner_id,
        "name": statement.name,
        "format": statement.format,
        "state": statement.state,
        "percent": statement.percent if statement.is_busy else 100,
        "problem": statement.problem or None,
        "remarks": statement.remarks,
    }
