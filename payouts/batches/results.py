"""A file's rows, each with what became of it.

A row may have the reference of a payout that exists. Its reader is never told that this is unpaid, unless it is.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Case, DateTimeField, F, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce, TruncDate
from django.utils.formats import date_format
from django.utils.timezone import get_current_timezone, localtime

from partners.codes import money_words
from payouts.batches.copies import left_over
from payouts.models import Batch, BatchRowStatus, Decision, Transfer
from payouts.policy.snapshot import Payout
from payouts.policy.states import REFUNDABLE, DecisionKind, DecisionState, State
from payouts.ui.lists import every_row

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
    "amount_paid": "Amount paid",
    "paid_on": "Paid on",
    "payee_id": "Payee's ID",
}

_OPENINGS = {
    State.PAID: "Already paid",
    State.HELD: "Already held for approval",
    State.UNSURE: "May already be paid",
    State.DEAD_LETTER: "Already waiting under Dead letters",
    State.FAILED: "Failed earlier",
    State.CANCELLED: "Cancelled earlier",
    State.RETURNED: "Paid, and then returned",
}
_TO_CHANGE = {
    State.HELD: "To change it, reject that payout on its page, and {}.",
    State.DEAD_LETTER: "Correct it on its own page.",
}
_ANOTHER_LABEL = "pay this row alone, under another label"  # since the whole file would pay everyone again
_OF_RECIPIENT = {name: name for name in ("name", "account", "provider", "country", "method")} | {
    "details": "recipient's details"
}
_OF_PAYOUT = {name: name for name in ("amount", "currency", "narration", "purpose", "sender", "metadata")} | {
    "pinned_partner": "partner",
    "expires_at": "expiry",
}


class ExistingPayout(NamedTuple):
    state: str
    amount: Decimal
    currency: str
    created_at: datetime
    watched: bool
    batch: int | None

    @classmethod
    def of(cls, payout: Payout) -> "ExistingPayout":
        return cls(
            payout.state, payout.amount, payout.currency, payout.created_at, payout.watched, payout.control.batch
        )

    def in_words(self, cause: str = "", has_label: bool = False) -> str:
        """`cause` is how the row differs, if it does."""
        state, day = State(self.state), date_format(localtime(self.created_at), "j M Y")
        source = f"by file {self.batch}" if self.batch else "from another sender" if self.watched else "through the API"
        opening = _OPENINGS.get(state, "Already on its way")
        anew = _ANOTHER_LABEL if has_label else "give this row a new reference"
        advice = _TO_CHANGE.get(state, "").format(anew) if cause and not self.watched else ""
        if state in REFUNDABLE:
            advice = f"If it is still owed, {_ANOTHER_LABEL if has_label else 'give it a new reference'}."
        elif has_label and ("name" in cause or "account" in cause) and "differ" in cause and not advice:
            advice = f"If this is someone else, {anew}."
        said = f"{opening}: {money_words(self.amount, self.currency)}, ordered on {day} {source}."
        return " ".join(filter(None, [said, cause, advice]))


_EXISTING = {
    f"existing_{name}": F("payout__control__batch" if name == "batch" else f"payout__{name}")
    for name in ExistingPayout._fields
}


def rows_of(batch: Batch, wanted: str = "") -> QuerySet[Any]:
    rows = batch.rows.filter(FILTERS.get(wanted, Q()))
    if wanted == "left_over":
        rows = rows.filter(status=BatchRowStatus.NEW, reference__in=list(left_over(batch)))
    return rows.defer("order").annotate(state=F("payout__state"), payout_uuid=F("payout__id"), **_EXISTING)


def why_left_out(row: Mapping[str, Any], batch: Batch) -> str:
    """By the payout's state now, which may not be what it was when the file was read."""
    if row["status"] == BatchRowStatus.NEW or not row["state"]:
        return str(row["cause"])
    return ExistingPayout(*(row[name] for name in _EXISTING)).in_words(row["cause"], bool(batch.label))


def exported_rows(batch: Batch) -> Iterator[list[object]]:
    paid = Transfer.objects.filter(payout=OuterRef("payout_uuid"), evidence__has_key="paid_at").order_by("number")
    outside = Decision.objects.filter(
        payout=OuterRef("payout_uuid"), kind=DecisionKind.PAID_OUTSIDE, state=DecisionState.APPLIED
    )
    paid_at = paid.values(at=Cast(KT("evidence__paid_at"), DateTimeField()))
    when = Coalesce(Subquery(paid_at[:1]), Subquery(outside.order_by("-id").values("proposed_at")[:1]))
    rows = rows_of(batch).annotate(
        receipt=Subquery(paid.values("partner_reference")[:1]),
        amount_paid=Case(When(state=State.PAID, existing_currency=F("currency"), then="existing_amount")),
        paid_on=Case(When(state=State.PAID, then=TruncDate(when, tzinfo=get_current_timezone()))),
    )
    counted = set[str]()
    for row in every_row(rows, ["place"], *EXPORTED, *_EXISTING):
        row["cause"] = row["cause"] and why_left_out(row, batch)
        if row["reference"] in counted:  # a second row for one payout
            row["amount_paid"] = None
        elif row["amount_paid"]:
            counted.add(row["reference"])
        yield [row[name] for name in EXPORTED]


def difference(row: Payout, stored: Payout) -> str:
    """Of a row that is not what was ordered under its reference."""
    if stored.watched:
        return "That payout is watched, so we never send it."
    names = [
        *(said for name, said in _OF_PAYOUT.items() if getattr(row, name) != getattr(stored, name)),
        *(said for name, said in _OF_RECIPIENT.items() if _detail(row, name) != _detail(stored, name)),
    ]
    if not names:
        return "It was first ordered with other details, and corrected since."
    *others, last = names
    if others:
        return f"The {', '.join(others)} and {last} differ."
    return f"The {last} {'differ' if last.endswith('details') else 'differs'}."


def _detail(payout: Payout, name: str) -> object:
    return payout.recipient.provider.casefold() if name == "provider" else getattr(payout.recipient, name)
