"""A list of payouts as a CSV file. Scripts read it, so a new column goes at the end."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from django.db.models import TextField
from django.db.models.functions import Cast
from django.http import HttpRequest

from partners.codes import in_decimals
from payouts.models import Payout
from payouts.policy.states import State
from payouts.store import db
from payouts.ui.access import may, shown_account, shown_text
from payouts.ui.lists import EXPORT_PAGE_SIZE, Row, Selection, every_row

_OF_PAYOUT = {
    "id": "ID",
    "reference": "Reference",
    "amount": "Amount",
    "currency": "Currency",
    "state": "State",
    "error_code": "Error code",
    "reason": "Cause",
    "reply": "Kind of reply",
    "partner": "Partner",
    "watched": "Watched",
    "overdue": "Overdue",
    "created_at": "Created (UTC)",
    "case__assignee__username": "Assigned to",
    "case__ticket": "Ticket",
}
_OF_RECIPIENT = ("name", "country", "method", "provider", "account")
HEADINGS = [
    *_OF_PAYOUT.values(),
    *(name.capitalize() for name in _OF_RECIPIENT),
    *("Paid (UTC)", "Receipt", "Fee", "Fee currency", "Transfer reference", "Metadata"),
]

# The transfer is the one that paid, or else the last. Where only a statement says that it was paid, or loaded history
# gave no time, our own record of the time is not the payment's. The line's is given then, if there is one.
_SETTLEMENTS = """
    SELECT coalesce(outside.proposed_at, CASE WHEN t.is_untimed THEN shown.at ELSE t.paid_at END),
        CASE WHEN t.is_untimed AND shown.at IS NULL THEN shown.day END,
        coalesce(outside.partner_reference, nullif(t.partner_reference, ''), shown.receipt),
        shown.fees, shown.currencies, t.reference
    FROM unnest($1::uuid[]) WITH ORDINALITY AS given(id, place)
    LEFT JOIN LATERAL (
        SELECT reference, partner_reference, (evidence ->> 'paid_at')::timestamptz AS paid_at,
            evidence -> 'stated' ? 'paid_at' OR milestones @> '{"is_timed": false}' AS is_untimed
        FROM payouts_transfer WHERE payout_id = given.id
        ORDER BY milestones ->> 'outcome' = 'paid' IS TRUE DESC, paid_at, number DESC LIMIT 1) AS t ON true
    LEFT JOIN (
        SELECT DISTINCT ON (payout_id) payout_id, partner_reference, proposed_at FROM payouts_decision
        WHERE payout_id = ANY($1::uuid[]) AND kind = 'paid_outside' AND state = 'applied' ORDER BY payout_id, id DESC
    ) AS outside ON outside.payout_id = given.id AND t.paid_at IS NULL,
    LATERAL (
        SELECT min(at) AS at, min(day) AS day, min(receipt) AS receipt,
            string_agg(fee::text, ' ' ORDER BY currency) AS fees,
            string_agg(currency, ' ' ORDER BY currency) AS currencies
        FROM (
            SELECT currency, sum(CASE WHEN kind = 'fee' THEN fee - amount ELSE fee END) AS fee,
                min(at) FILTER (WHERE kind = 'payment') AS at, min(day) FILTER (WHERE kind = 'payment') AS day,
                min(partner_reference) FILTER (WHERE kind = 'payment') AS receipt
            FROM payouts_line WHERE payout_id = given.id AND kind NOT IN ('failed', 'pending', 'no_status')
                AND statement_id NOT IN (SELECT id FROM payouts_statement WHERE NOT counts)
            GROUP BY currency) AS by_currency) AS shown
    ORDER BY place
"""


def headings(selection: Selection[Payout]) -> list[str]:
    behind = selection.form.cleaned_data.get("behind")
    return [*HEADINGS, *(behind.headings if behind else ())]


def exported_rows(request: HttpRequest, selection: Selection[Payout]) -> Iterator[list[object]]:
    sees_all, behind = may(request, "view_account"), selection.form.cleaned_data.get("behind")
    # Read as text, the metadata's numbers stay exact.
    payouts = selection.rows.annotate(metadata_text=Cast("metadata", TextField()))
    rows = every_row(payouts, selection.order, *_OF_PAYOUT, "recipient", "metadata_text")
    while page := list(islice(rows, EXPORT_PAGE_SIZE)):
        ids = [row["id"] for row in page]
        settlements, counted = db.execute(_SETTLEMENTS, [ids]), behind.exported(ids) if behind else {}
        for row, (paid_at, paid_on, receipt, fees, currencies, transfer) in zip(page, settlements, strict=True):
            yield [
                *(row[name] for name in _OF_PAYOUT),
                *_recipient(request, row, sees_all=sees_all),
                (paid_on or paid_at) if row["state"] in (State.PAID, State.RETURNED) else None,
                *(receipt, *_fee(fees, currencies), transfer, row["metadata_text"] if sees_all else None),
                *counted.get(row["id"], ()),
            ]


def _recipient(request: HttpRequest, row: Row, *, sees_all: bool) -> list[str]:
    name, *corridor, account = (row["recipient"][field] for field in _OF_RECIPIENT)
    if not sees_all:
        name, account = shown_text(request, name), shown_account(request, account)
    return [name, *corridor, account]


def _fee(fees: str | None, currencies: str | None) -> tuple[Decimal | str | None, str | None]:
    """Fees in two currencies are written out, since they cannot be added."""
    if not (fees and currencies):
        return None, None
    each = [(in_decimals(Decimal(fee), code), code) for fee, code in zip(fees.split(), currencies.split(), strict=True)]
    return each[0] if len(each) == 1 else (" and ".join(f"{fee} {code}" for fee, code in each), None)
