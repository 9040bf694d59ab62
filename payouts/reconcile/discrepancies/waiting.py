"""Which discrepancies are in the queue, and which wait for a second person."""

from typing import Any

from django.db.models import Case, Count, Min, Q, QuerySet, Sum, When

from payouts.models import Discrepancy, DiscrepancyOutcome, Statement, StatementState
from payouts.policy.states import DiscrepancyKind

Discrepancies = QuerySet[Discrepancy]

OPEN = Q(closed_at=None)
PROPOSED = OPEN & Q(outcome__gt="")
CHANGES_NO_LINE = Q(recorded_as="", match_payout=None)
URGENT_FIRST = ["can_wait", "id"]


def visible() -> Discrepancies:
    """Not those of a statement that is on its way in or out. A withdrawn one's are closed, and stay on record."""
    return Discrepancy.objects.exclude(statement__in=_unsettled())


def open_ones() -> Discrepancies:
    return visible().filter(OPEN)


def open_count() -> int:
    """Every page shows it. Counted in two parts, it reads indexes, and not every row."""
    stored = Discrepancy.objects.filter(OPEN)
    hidden = stored.filter(statement__in=list(_unsettled()))
    return max(stored.count() - hidden.exclude(outcome=DiscrepancyOutcome.CLEARED).count(), 0)


def proposed() -> Discrepancies:
    return visible().filter(PROPOSED)


def for_rows() -> Discrepancies:
    shown = Discrepancy.objects.select_related("payout", "partner", "owner")
    return shown.annotate(suggested=Count("suggestions"), first_suggested=Min("suggestions__payout__reference"))


def sums(discrepancies: Discrepancies) -> list[dict[str, Any]]:
    """A row for each kind and currency, as `review.queues.totals_by` takes them."""
    rows = discrepancies.order_by().values("kind", "currency").annotate(count=Count("*"), value=Sum("amount"))
    return [dict(row) for row in rows]


def ranked(discrepancies: Discrepancies) -> Discrepancies:
    """So that they can be put in the order `URGENT_FIRST`."""
    return discrepancies.annotate(can_wait=Case(When(kind=DiscrepancyKind.PAID_TWICE, then=0), default=1))


def _unsettled() -> QuerySet[Statement, int]:
    return Statement.objects.filter(counts=False).exclude(state=StatementState.WITHDRAWN).values_list("id", flat=True)
