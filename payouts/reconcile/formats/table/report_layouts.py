"""How a table of statuses is laid out, and how it is told from a statement."""

from collections.abc import Sequence

from django.db.models import TextChoices

from partners.adapters.generic import iso20022
from payouts.reconcile.formats.table.layouts import LineField, StatementLayout
from payouts.reconcile.formats.table.presets import Preset
from payouts.tables import headers
from payouts.tables.headers import Table
from payouts.tables.mappings import heading_key
from payouts.tables.words import meaning


class ReportMeaning(TextChoices):
    """Each is the code of ISO 20022 that says the same."""

    ACCEPTED = "ACCP", "Accepted: it is not yet paid"
    PAID = "ACCC", "Paid: it has reached the recipient"
    REJECTED = "RJCT", "Rejected: it will never be paid"
    NOTHING = "NONE", "Says nothing"


# A mapping cannot change these. "Completed", "success" and "settled" may be about the file or our own account.
FIXED_WORDS = {
    **{code.lower(): code for code in iso20022.STATUSES},
    **meaning("ACCP", "accepted, pending, processing, in progress, received, queued, submitted, initiated"),
    **meaning("ACCC", "paid, credited"),
    **meaning("RJCT", "rejected, failed, declined, refused"),
    **meaning("CANC", "cancelled, canceled"),
    **meaning("NONE", "duplicate, returned, reversed, unknown"),
}
_ORIGINAL = "(original|orgnl)?"
_A_REASON_CODE = "(status|reject|rejection)?reason(code|cd)|(reject|rejection|error|failure)code|rsncd"

USUAL_REPORT = Preset(
    StatementLayout(
        "Status report",
        {
            LineField.REFERENCE: f"{_ORIGINAL}(endtoend|e2e)(id|ref|reference|identification)? or reference or ref"
            " or (our|your|client|customer|payment|payout|transfer)ref(erence)?(no|number)?"
            f" or (transaction|txn)ref(erence)?(no|number)? or {_ORIGINAL}instr(uction)?id or {_ORIGINAL}uetr",
            LineField.STATUS: "status or (transaction|payment|payout|transfer|txn|tx)(status|sts)(code)? or statuscode",
        },
        preset="statuses",
        is_report=True,
    ),
    optional={
        LineField.OTHER_REFERENCE: f"{_ORIGINAL}instr(uction)?id",
        LineField.PARTNER_REFERENCE: f"{_ORIGINAL}uetr or (bank|partner)s?ref(erence)?",
        LineField.REASON: _A_REASON_CODE,
        LineField.TEXT: "(status|reject|rejection|failure)?reason(text|description|message)"
        " or (status|reject|rejection|failure)?reason or (error|status)(text|description|message)"
        " or additionalinfo(rmation)?|addtlinf or text or remarks? or message or description",
        LineField.AMOUNT: "(instructed)?amount",
        LineField.CURRENCY: "currency(code)?|ccy",
        LineField.DATE: "status(date|datetime|timestamp) or date or datetime|timestamp",
        LineField.TIME: "(status)?time",
        LineField.ACCOUNT: "(beneficiary|creditor|recipient)(account|iban)(no|number)?",
    },
    source="Columns reference and status, and perhaps reason code, reason, amount, currency and date.",
    is_confirmed=True,
)


def find_report(tables: Sequence[Table], saved: Sequence[StatementLayout]) -> tuple[Table, StatementLayout] | None:
    """With the first of the saved layouts that fits it, or else one of its usual headings."""
    if fits := headers.first_fits(tables, [*map(headers.by_mapping, saved), _by_its_headings]):
        return headers.only_fit(fits, "a status report")
    return None


def _by_its_headings(table: Table) -> StatementLayout | None:
    """A statement may have a reference and a status too, but it also has dates and amounts."""
    keys = [heading_key(heading) for heading in table.headings]
    if not (layout := USUAL_REPORT.fitted(table.headings, [])) or any("balance" in key or "fee" in key for key in keys):
        return None
    has_codes = any(cell.upper() in iso20022.STATUSES for cell in table.first_cells(layout.columns[LineField.STATUS]))
    has_money = any(word in key for key in keys for word in ("amount", "debit", "credit", "paid", "value", "withdr"))
    is_report = has_codes or LineField.REASON in layout.columns or not (has_money and table.has_dates())
    return layout if is_report else None
