"""A month's fees, recoveries and write-offs as journal entries, each of one debit and one credit."""

from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import OuterRef, Q, QuerySet, Subquery, Sum

from partners.codes import in_decimals
from payouts.base.calendar import DAY, next_month
from payouts.base.periods import day_in_words
from payouts.models import Posting, PostingKind, StatementLine
from payouts.models.fields import spelled_out
from payouts.policy.states import LEDGER_KINDS, UNBOOKED, LineKind, LineStatus
from payouts.reconcile.months.figures import Debt, Month
from payouts.reconcile.months.posted import DEBT
from payouts.ui.lists import every_row

HEADINGS = ["Entry", "Date", "Account", "Debit", "Credit", "Currency", "Description", "Reference", "Partner"]

FEES, LOSSES, GAINS, CUSTOMER_FUNDS = "Payout fees", "Payout losses", "Amounts written back", "Customer funds"
_ACCOUNTS = {
    Debt.BY_PARTNER: "Owed by partners",
    Debt.FEES: "Overcharged fees",
    Debt.CREDIT: "Service credits",
    Debt.BY_CUSTOMER: "Owed by customers",
    Debt.TO_CUSTOMER: "Owed to customers",
    Debt.TO_PARTNER: "Owed to partners",
}
_FIELDS = (
    *(
        "kind",
        "amount",
        "debt",
        "statement__partner",
        "line_kind",
        "reason",
        "posted_by",
        "reverses__posted_by",
        "finding",
    ),
    *(
        "finding__kind",
        "finding__currency",
        "finding__partner",
        "finding__payout__reference",
        "finding__ledger_reference",
    ),
)


class JournalEntry(NamedTuple):
    day: date
    debit: str
    credit: str
    amount: Decimal  # below zero, the two accounts change places
    currency: str
    description: str
    reference: str
    partner: str | None


def journal_rows(entries: Iterable[JournalEntry], prefix: str, first: date) -> Iterator[list[object]]:
    """Every date is in the month, since the accounts of the months before it may be closed."""
    for number, entry in enumerate(entries, 1):
        day, description = min(max(entry.day, first), next_month(first) - DAY), entry.description
        if day != entry.day:
            description += f" (of {day_in_words(entry.day)})"
        debit, credit = (entry.debit, entry.credit) if entry.amount > 0 else (entry.credit, entry.debit)
        amount = in_decimals(abs(entry.amount), entry.currency)
        name, rest = (
            f"{prefix}-{first:%Y-%m}-{number:04}",
            [entry.currency, description, entry.reference, entry.partner],
        )
        yield [name, day, debit, amount, None, *rest]
        yield [name, day, credit, None, amount, *rest]


def fee_entries(month: Month) -> Iterator[JournalEntry]:
    """One for each statement and day. What later changes a signed-off month's fees is summed in the next open one."""
    booked = month.sums.filter(month=month.first).exclude(kind__in=UNBOOKED).exclude(status=LineStatus.ITEMISED)
    on_rows = Sum("amount", filter=Q(kind=LineKind.FEE), default=0)
    keys, slug = ("day", "statement", "statement__name"), month.partner.slug
    for day, _, name, in_column, moved in (
        booked.values_list(*keys).annotate(Sum("fee"), on_rows=on_rows).order_by(*keys)
    ):
        if amount := in_column - moved:
            words = "Fees" if amount > 0 else "Fees given back"
            yield JournalEntry(day, FEES, _float(slug), amount, month.currency, words, name, slug)


def posting_entries(postings: QuerySet[Posting]) -> Iterator[JournalEntry]:
    """Without the recoveries that the company's own ledger showed, which are in its books already."""
    its_line = StatementLine.objects.filter(statement=OuterRef("statement"), number=OuterRef("line_number"))
    described = postings.annotate(debt=DEBT, line_kind=Subquery(its_line.values("kind")))
    for row in every_row(described, ["day", "id"], *_FIELDS):
        is_automatic = not (row["posted_by"] if row["amount"] > 0 else row["reverses__posted_by"])
        if is_automatic and row["kind"] == PostingKind.RECOVERED and row["finding__kind"] in LEDGER_KINDS:
            continue
        number = f"Discrepancy {row['finding']}"
        yield JournalEntry(
            row["day"],
            *_accounts(row),
            row["amount"],
            row["finding__currency"],
            f"{_what(row)}: {spelled_out(row['finding__kind']).lower()}, {number.lower()}. {row['reason']}".strip(),
            row["finding__payout__reference"] or row["finding__ledger_reference"] or number,
            row["finding__partner"],
        )


def _accounts(row: dict[str, Any]) -> tuple[str, str]:
    """The one to debit, and the one to credit."""
    debt = Debt(row["debt"])
    if row["kind"] == PostingKind.WRITTEN_OFF:
        return (_ACCOUNTS[debt], GAINS) if debt.is_ours else (LOSSES, _ACCOUNTS[debt])
    if debt in (Debt.BY_CUSTOMER, Debt.TO_CUSTOMER):
        money = CUSTOMER_FUNDS
    elif row["line_kind"] == LineKind.FEE or (debt in (Debt.FEES, Debt.CREDIT) and not row["statement__partner"]):
        money = FEES  # the fees of the day on which a statement shows it put it into the float
    else:
        money = _float(row["statement__partner"] or row["finding__partner"])  # either of two partners may return it
    return (_ACCOUNTS[debt], money) if debt.is_ours else (money, _ACCOUNTS[debt])


def _what(row: dict[str, Any]) -> str:
    if row["kind"] == PostingKind.WRITTEN_OFF:
        return "Written off" if row["amount"] > 0 else "Write-off reversed"
    if Debt(row["debt"]).is_ours:
        return "Paid back" if row["amount"] > 0 else "Repayment reversed"
    return "Recovered" if row["amount"] > 0 else "Recovery reversed"


def _float(slug: str) -> str:
    return f"Float at {slug}"
