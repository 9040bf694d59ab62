"""A file's totals. They are kept with it, so that its page takes no longer for a large one."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Count, F, Q, QuerySet, Sum, TextField
from django.db.models.functions import Cast

from payouts.base import clock
from payouts.base.totals import Total, total
from payouts.models import Batch, BatchRow, BatchRowStatus

COUNTED_ON_SIGHT = 2000  # rows. A job counts the outcomes of a larger file.
RECOUNT_AFTER = timedelta(seconds=3)

Sums = list[dict[str, Any]]


def sum_rows(batch: Batch) -> Sums:
    return _summed(batch.rows.all(), "status", "partner", is_warned=~Q(warning=""))


def count_outcomes(batch: Batch) -> None:
    batch.counted_at, batch.wants_counting = clock.now(), False
    new, has_expired = batch.rows.filter(status=BatchRowStatus.NEW), Q(payout__expires_at__lte=batch.counted_at)
    batch.outcomes = _summed(new, state=F("payout__state"), has_expired=has_expired)
    batch.save(update_fields=["outcomes", "counted_at", "wants_counting"])


def outcomes(batch: Batch) -> Sums:
    """Of a large file they are as last counted, and counted again only while someone looks."""
    if batch.size <= COUNTED_ON_SIGHT:
        count_outcomes(batch)
    elif not batch.counted_at or clock.now() - batch.counted_at > RECOUNT_AFTER:
        Batch.objects.filter(pk=batch.pk, wants_counting=False).update(wants_counting=True)
    return with_decimals(batch.outcomes)


def with_decimals(sums: Sums) -> Sums:
    return [row | {"value": row["value"] and Decimal(row["value"])} for row in sums]


def to_pay(batch: Batch) -> Total:
    return total(row for row in with_decimals(batch.sums) if row["status"] == BatchRowStatus.NEW)


def _summed(rows: QuerySet[BatchRow], *keys: str, **worked_out: Any) -> Sums:
    grouped = rows.values("currency", *keys, **worked_out)
    return list(grouped.annotate(count=Count("*"), value=Cast(Sum("amount"), TextField())))
