"""A file's rows, each with what became of it."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import F, OuterRef, Q, QuerySet, Subquery

from payouts.batches.copies import left_over
from payouts.batches.earlier import Earlier
from payouts.models import Batch, BatchRowStatus, Transfer
from payouts.policy.states import State
from payouts.ui.paging import every_row

# By their name in a URL.
FILTERS = {
    **{status.value: Q(status=status) for status in BatchRowStatus},
    "warned": ~Q(warning=""),
    **{state.value: Q(status=BatchRowStatus.NEW, payout__state=state) for state in State},
}
EXPORTED = {
    "number": "Row",
    "reference": "Reference",
    "amount": "Amount",
    "currency": "Currency",
    "name": "Name",
    "account": "Account",
    "status": "Row status",
    "state": "State",
    "payout__error_code": "Error code",
    "payout__partner": "Partner",
    "receipt": "Receipt",
    "payout_uuid": "ID",
    "cause": "Cause",
    "warning": "Warning",
}
_EARLIER = {
    f"earlier_{name}": F("payout__course__batch" if name == "batch" else f"payout__{name}") for name in Earlier._fields
}


def rows_of(batch: Batch, wanted: str = "") -> QuerySet[Any]:
    rows = batch.rows.filter(FILTERS.get(wanted, Q()))
    if wanted == "left_over":
        rows = rows.filter(status=BatchRowStatus.NEW, reference__in=list(left_over(batch)))
    return rows.defer("order").annotate(state=F("payout__state"), payout_uuid=F("payout__id"), **_EARLIER)


def why_left_out(row: Mapping[str, Any]) -> str:
    """By the payout's state now, which may not be what it was when the file was read."""
    if row["status"] == BatchRowStatus.NEW or not row["state"]:
        return str(row["cause"])
    return Earlier(*(row[name] for name in _EARLIER)).in_words(row["cause"])


def exported_rows(batch: Batch) -> Iterator[list[object]]:
    paid = Transfer.objects.filter(payout=OuterRef("payout_uuid"), evidence__has_key="paid_at").order_by("number")
    rows = rows_of(batch).annotate(receipt=Subquery(paid.values("partner_reference")[:1]))
    for row in every_row(rows, ["place"], *EXPORTED, *_EARLIER):
        row["cause"] = row["cause"] and why_left_out(row)
        yield [row[name] for name in EXPORTED]
