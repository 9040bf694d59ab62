"""How to read a statement's table: its fields, what its words can mean, and the layout that says so."""

import hashlib
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Self

from django.db.models import TextChoices

from payouts.tables.mappings import TableMapping, heading_key
from payouts.tables.words import USUAL_STATUSES, meaning


class LineField(TextChoices):
    DATE = "date", "Date"
    TIME = "time", "Time, if apart from the date"
    AMOUNT = "amount", "Amount"
    PAID_OUT = "paid_out", "Money out"
    PAID_IN = "paid_in", "Money in"
    CURRENCY = "currency", "Currency"
    FEE = "fee", "Fee"
    FEE_CURRENCY = "fee_currency", "Currency of the fee"
    BALANCE = "balance", "Running balance"
    REFERENCE = "reference", "Our reference"
    PARTNER_REFERENCE = "partner_reference", "Partner's reference"
    LINKED_REFERENCE = "linked_reference", "Reference of the payment reversed"
    ACCOUNT = "account", "Recipient's account"
    PAYER = "payer", "Payer's account, for money in"
    TEXT = "text", "Description"
    STATUS = "status", "Status"
    TYPE = "type", "Type"
    DIRECTION = "direction", "Direction (in or out)"
    SENT_AMOUNT = "sent_amount", "Amount in the recipient's currency"
    SENT_CURRENCY = "sent_currency", "Recipient's currency"
    OTHER_REFERENCE = "other_reference", "Instruction ID"
    REASON = "reason", "Reason code"


NO_STATEMENT = "This is not a statement in camt, MT940 or BAI2."
OF_REPORTS = (LineField.OTHER_REFERENCE, LineField.REASON)  # no statement has these
MOVED = (LineField.AMOUNT, LineField.PAID_OUT, LineField.PAID_IN)
MONEY = (*MOVED, LineField.FEE, LineField.BALANCE, LineField.SENT_AMOUNT)


class LineHint(Enum):
    """Beside `cells.Hint`, what only the whole statement can judge."""

    NEGATIVE_OUT = auto()
    POSITIVE_OUT = auto()
    UNDATED = auto()
    SAYS_PAID = auto()  # a status that does so in words
    UNKNOWN_STATUS = auto()  # which neither we nor the mapping can explain


class Signs(TextChoices):
    WORDS = "words", "Out, unless its words say otherwise"
    NEGATIVE_OUT = "negative_out", "Negative is money out"
    POSITIVE_OUT = "positive_out", "Positive is money out"


class Fees(TextChoices):
    EXTRA = "extra", "On top of the amount"
    INCLUDED = "included", "Part of the amount"
    INCLUDED_OR_APART = "included_or_apart", "Part of it, or a row with the same ID"


# Headings that say whether a row is a payment at all. To ignore such a column could take a failure as paid.
WORD_HEADINGS = {
    LineField.STATUS: r"(?!http|.*(date|time|at$)).*(status|outcome|result).*"
    r"|(transaction|payment|payout|transfer)?state"
    r"|(is)?(paid|success|successful|failed|reversed)",
    LineField.TYPE: r"(transaction|txn|entry)?type",
    LineField.DIRECTION: r"direction|debitcredit|creditdebit|drcr|crdr|dc|cd|inout",
}


class StatusMeaning(TextChoices):
    PAID = "paid", "Paid"
    FAILED = "failed", "Failed: no money moved"
    PENDING = "pending", "Pending: no money has moved yet"
    RETURNED = "returned", "Returned: the row is the money coming back"
    PAID_AND_RETURNED = "paid_and_returned", "Paid, then returned: one row for both"
    NOTHING = "nothing", "Says nothing: leave the row out"


class TypeMeaning(TextChoices):
    PAYMENT = "payment", "Payout"
    RESERVED = "reserved", "Payout that may yet be refunded"
    REFUND = "refund", "Refund of a failed payout"
    RETURN = "return", "Return of a paid payout"
    FEE = "fee", "Fee"
    FEE_REFUND = "fee_refund", "Fee that is given back"
    TOP_UP = "top_up", "Top-up"
    SWEEP = "sweep", "Sweep to another of our accounts"
    BATCH = "batch", "Several payouts in one row"
    CREDIT = "credit", "Return or top-up"
    OTHER_IN = "other_in", "Other money in"
    OTHER_OUT = "other_out", "Other money out"


class DirectionMeaning(TextChoices):
    OUT = "out", "Money out"
    IN = "in", "Money in"
    OWN = "own", "To another of our accounts"


STATUSES: dict[str, str] = {word: StatusMeaning(each) for word, each in USUAL_STATUSES.items()}
STATUSES["refunded"] = StatusMeaning.RETURNED
TYPES = {
    **meaning(TypeMeaning.PAYMENT, "payout, payment, transfer, disbursement, debit, dr, d, out, mobile money, bank"),
    **meaning(TypeMeaning.CREDIT, "credit, cr, in"),
    **meaning(TypeMeaning.RETURN, "return, reversal"),
    **meaning(TypeMeaning.SWEEP, "sweep"),
}
DIRECTIONS = {
    **meaning(DirectionMeaning.OUT, "out, outgoing, debit, dr, d, db, dbit"),
    **meaning(DirectionMeaning.IN, "in, incoming, credit, cr, c, crdt"),
}
# These two depend on whose account is meant.
CREDITS, DEBITS = ("credit", "cr", "c", "crdt"), ("debit", "dr", "d", "db", "dbit")
_FEE = re.compile(r"^(fee|charge)s?$|^fee |\b(fees?|charges?|commission|levy|(excise|stamp) duty|vat|tax)$")
_TOP_UP = re.compile(r"^(wallet |float |account )?(top ?up|funding)$")
_RETURN = re.compile(r"\b(revers(al|ed)|return(ed)?|refund(ed)?)\b")
# "Refund fee" may as well be what a refund costs.
_FEE_GIVEN_BACK = re.compile(
    r"\b(fee|charge|commission|vat|tax)s? (refund|revers)|^(refund|reversal) of .*(fee|charge)"
)


def usual_type(word: str, *, is_money_in: bool) -> str | None:
    """What a type means if no mapping says. Money that is known to come in can be no payout, whatever its name."""
    if word in TYPES:
        return TYPES[word]
    if _FEE_GIVEN_BACK.search(word):
        return TypeMeaning.FEE_REFUND
    if _FEE.search(word):
        return TypeMeaning.FEE
    if _TOP_UP.search(word):
        return TypeMeaning.TOP_UP
    if is_money_in:
        return TypeMeaning.RETURN if _RETURN.search(word) else TypeMeaning.CREDIT
    return None


class StatementLayout(TableMapping[LineField], frozen=True):
    """A saved mapping is one, and so is a preset once it is fitted to a file."""

    signs: Signs = Signs.WORDS
    fees: Fees = Fees.EXTRA
    fee_phrases: tuple[str, ...] = ()  # a description with one of these makes a row a fee
    fees_come_back: bool = False  # in a fee row whose sign is not that of money out
    unpaid_is_free: bool = False  # the fee on a row that failed, or was refunded, is only what it would have cost
    credits_are_targets: bool = False  # for money in, our side is in the columns for the recipient's currency
    is_report: bool = False  # it reads a status report
    preset: str = ""  # whose columns these are
    remarks: tuple[str, ...] = ()

    def description(self) -> str:
        columns = "; ".join(f"{field.label}: “{self.columns[field]}”" for field in LineField if field in self.columns)
        notation = [each.label for each in (self.date_order, self.decimal_mark) if each]
        notation += [self.signs.label] if self.signs is not Signs.WORDS else []
        notation += [f"Ignores “{heading}”" for heading in self.ignored]
        notation += ["A status report"] if self.is_report else []
        words = self.meanings.get(LineField.STATUS, {}) if self.is_report else {}
        notation += [f"“{word}” means {code}" for word, code in words.items()]
        notation += filter(None, ("Minor units" * self.in_minor_units, self.zone, self.currency))
        return "".join(f"{each}. " for each in (columns, *notation)).strip()

    @property
    def is_known_export(self) -> bool:
        """So that none of its other columns can be a status or a type."""
        return self.preset not in ("", "plain")

    @property
    def key(self) -> str:
        columns = sorted((field.value, heading_key(heading)) for field, heading in self.columns.items())
        return self.preset or f"table {hashlib.sha256(repr(columns).encode()).hexdigest()[:12]}"

    def fitted(self, headings: Sequence[str]) -> Self | None:
        """Not if the file has a new heading that could not be ignored."""
        new = set(map(heading_key, headings)) - set(map(heading_key, (*self.headings, *self.columns.values())))
        unmapped = WORD_HEADINGS.keys() - self.columns.keys()
        if any(re.fullmatch(WORD_HEADINGS[field], key) for field in unmapped for key in new):
            return None
        return super().fitted(headings)
