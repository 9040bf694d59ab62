"""How a table of statuses is laid out, and how it is told from a statement."""

from collections.abc import Iterator, Sequence

import polars as pl
from django.db.models import TextChoices

from partners.adapters.generic import iso20022
from payouts.reconcile.formats.table.layouts import STATUSES, LineField, StatementLayout, StatusMeaning
from payouts.reconcile.formats.table.presets import PLAIN, Preset
from payouts.tables import headers
from payouts.tables.headers import Table
from payouts.tables.mappings import heading_key, word_in
from payouts.tables.words import meaning


class ReportMeaning(TextChoices):
    """Each is the code of ISO 20022 that says the same."""

    ACCEPTED = "ACCP", "Accepted: it is not yet paid"
    PAID = "ACCC", "Paid: it has reached the recipient"
    REJECTED = "RJCT", "Rejected: it will never be paid"
    NOTHING = "NONE", "Says nothing"


# A mapping cannot change these.
FIXED_WORDS = {
    **{code.lower(): code for code in iso20022.STATUSES},
    **meaning("ACCP", "accepted, pending, processing, in progress, received, queued, enqueued, submitted, initiated"),
    **meaning("ACCC", "paid, credited"),
    **meaning("RJCT", "rejected, failed, failure, unsuccessful, declined, refused"),
    **meaning("CANC", "cancelled, canceled"),
    **meaning("NONE", "duplicate, returned, reversed, unknown"),
}
# These may be about the file or our own account, so it takes a mapping to make them mean paid.
USUAL_WORDS = meaning("ACCP", "success, successful, succeeded, completed, complete, settled, processed, executed, ok")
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
    is_plain = PLAIN.fitted(table.headings, table.first_rows) is not None
    has_money = any(word in key for key in keys for word in ("amount", "debit", "credit", "paid", "value", "withdr"))
    if not (is_plain or (has_money and table.has_dates())):
        return layout
    has_codes = False
    for statuses, reasons in _words_in(table, layout):
        has_codes |= any(each.upper() in iso20022.STATUSES for each in statuses)
        has_codes |= any(map(iso20022.reason_in, reasons))
        if any(STATUSES.get(word_in(each)) == StatusMeaning.PAID for each in statuses):
            return layout if has_codes and not is_plain else None
    return layout if has_codes or (LineField.REASON in layout.columns and not is_plain) else None


def _words_in(table: Table, layout: StatementLayout) -> Iterator[tuple[list[str], list[str]]]:
    """The statuses and the reasons in each part of it. A file may be sorted, so its first rows do not tell."""
    status = layout.columns[LineField.STATUS]
    reason = layout.columns.get(LineField.REASON) or layout.columns.get(LineField.TEXT)

    def cells(chunk: pl.DataFrame, heading: str) -> list[str]:
        return chunk[str(table.headings.index(heading))].drop_nulls().str.strip_chars().unique().to_list()

    for chunk in table.chunks():
        yield cells(chunk, status), cells(chunk, reason) if reason else []
