"""What a statement has shown, as things stand now."""

from collections import Counter
from typing import Any

from django.db.models import Count, Sum
from django.http import QueryDict

from payouts.models import Statement
from payouts.policy.states import DiscrepancyKind, LineStatus
from payouts.reconcile.discrepancies.filters import Selection
from payouts.reconcile.effects import done_by


def counts_by_status(statement: Statement) -> Counter[str]:
    return Counter(dict(statement.sums.values_list("status").annotate(Sum("count")) if statement.counts else ()))


def open_discrepancies(statement: Statement) -> dict[str, int]:
    """By kind: those about its lines or their payouts, and the payouts that it should have had."""
    about = Selection(QueryDict(f"statement={statement.pk}")).discrepancies
    counts = dict(about.order_by().values_list("kind").annotate(Count("pk")))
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
        "effects": done.public() if (done := done_by(statement)) else [],
        "id": statement.pk,
        "partner": statement.partner_id,
        "name": statement.name,
        "format": statement.format,
        "state": statement.state,
        "percent": statement.percent if statement.is_busy else 100,
        "problem": statement.problem or None,
        "remarks": statement.remarks,
    }
