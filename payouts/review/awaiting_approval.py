"""What waits for a second person."""

from collections.abc import Iterable

import msgspec
from django.db.models import Q, QuerySet

from payouts.base.totals import Total, totals_by
from payouts.models import Batch, BatchState, BulkAction, BulkState, Decision, Payout
from payouts.models.review import AWAITING_APPROVAL
from payouts.policy.states import DecisionState
from payouts.review.bulk import action_of
from payouts.review.queues import HELD, sums


def single_decisions() -> QuerySet[Decision]:
    """Those of a bulk action are approved with it, unless approval was switched back on while it ran."""
    is_over = Q(bulk__state__in=[BulkState.DONE, BulkState.CANCELLED])  # or a bug stopped it
    proposed = Decision.objects.filter(Q(bulk=None) | is_over, state=DecisionState.PROPOSED)
    return proposed.select_related("payout", "proposed_by")


def bulk_actions() -> QuerySet[BulkAction]:
    return BulkAction.objects.filter(state__in=AWAITING_APPROVAL).select_related("proposed_by").order_by("id")


def batches() -> QuerySet[Batch]:
    waiting = Batch.objects.filter(state__in=[BatchState.HELD, BatchState.WITHDRAWN])
    return waiting.select_related("uploaded_by").order_by("id")


def held_payouts() -> QuerySet[Payout]:
    return Payout.objects.filter(HELD.condition)


def held_by_cause() -> dict[tuple[str], Total]:
    return totals_by(sums(held_payouts(), "reason"), "reason")


def described(bulks: Iterable[BulkAction]) -> list[tuple[BulkAction, str, Total]]:
    return [(bulk, action_of(bulk).title, msgspec.convert(bulk.included, Total)) for bulk in bulks]
