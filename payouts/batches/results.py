"""A file's rows, each with what became of it."""

from collections.abc import Iterator
from typing import Any

from django.db.models import F, OuterRef, Q, QuerySet, Subquery

from payouts.models import Batch, BatchRowStatus, Transfer
from payouts.paging import every_row
from payouts.policy.states import State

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


def rows_of(batch: Batch, wanted: str = "") -> QuerySet[Any]:
    rows = batch.rows.filter(FILTERS.get(wanted, Q())).defer("order")
    return rows.annotate(state=F("payout__state"), payout_uuid=F("payout__id"))


def exported_rows(batch: Batch) -> Iterator[list[object]]:
    paid = Transfer.objects.filter(payout=OuterRef("payout_uuid"), evidence__has_key="paid_at").order_by("number")
    rows = rows_of(batch).annotate(receipt=Subquery(paid.values("partner_reference")[:1]))
    return ([row[name] for name in EXPORTED] for row in every_row(rows, ["place"], *EXPORTED))
