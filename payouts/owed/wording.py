"""What Money owed calls each debtor and each kind of finding."""

from typing import NamedTuple

from payouts.models.fields import label
from payouts.policy.states import DiscrepancyKind as Kind
from payouts.reconcile.discrepancies.debts import OwedBy


class DebtorWords(NamedTuple):
    title: str
    name: str  # in a column
    recovered: str
    to_do: str


DEBTOR_WORDS = {
    OwedBy.PARTNER: DebtorWords(
        "Partners owe us", "Partner", "Recovered", "Send each partner a claim, and record the money when it comes back."
    ),
    OwedBy.CUSTOMER: DebtorWords(
        "Customers owe us",
        "Customer",
        "Recovered",
        "Charge each customer, or write the amount off. A later charge in the ledger closes the line.",
    ),
    OwedBy.US: DebtorWords(
        "We owe customers", "Us", "Paid back", "Refund each customer. A later refund in the ledger closes the line."
    ),
    OwedBy.DISPUTED: DebtorWords(
        "Disputed, and not yet owed",
        "Nobody yet",
        "Recovered",
        "The records disagree, and it is not yet known whether money was lost. These are in no total of what is owed.",
    ),
}

_KINDS: dict[str, str] = {
    Kind.PAID_BUT_NOT_RECORDED: "Debited, though not paid",
    Kind.MISSING_AT_PARTNER: "Missing from the statement",
    Kind.UNKNOWN_LINE: "Unknown line on a statement",
    Kind.AMOUNT_MISMATCH: "Debited too much",
    Kind.CURRENCY_MISMATCH: "Paid in another currency",
    Kind.ACCOUNT_MISMATCH: "Paid to another account",
    Kind.RETURNED: "Returned short",
    Kind.REFUNDED_BUT_PAID: "Refunded, but paid",
    Kind.REFUND_DUE: "Not paid, and not refunded",
    Kind.CHARGED_NOT_SENT: "Charged, but never sent",
    Kind.PAID_NOT_CHARGED: "Paid, but never charged",
    Kind.LEDGER_MISMATCH: "Charged too little",
    Kind.FEE_OVERCHARGED: "Fees above the tariff",
    Kind.RECALL: "Recalled",
    Kind.SLA_CREDIT: "Service credit",
}
# Where a kind can go more than one way.
_BY_DEBTOR: dict[tuple[str, str], str] = {
    (Kind.LEDGER_MISMATCH, OwedBy.US): "Charged too much",
    (Kind.PAID_BUT_NOT_RECORDED, OwedBy.CUSTOMER): "Paid late, after a refund",
    (Kind.PAID_BUT_NOT_RECORDED, OwedBy.DISPUTED): "Paid, but not recorded",
    (Kind.AMOUNT_MISMATCH, OwedBy.DISPUTED): "Another amount came back",
    (Kind.REFUND_DUE, OwedBy.DISPUTED): "Not refunded, and may be paid",
}


def kind_in_words(kind: str, owed_by: str) -> str:
    return _BY_DEBTOR.get((kind, owed_by)) or _KINDS.get(kind) or label(kind)
