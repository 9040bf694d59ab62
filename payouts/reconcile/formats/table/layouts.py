"""A layout says how to read a table. A saved mapping is one, and so is a preset once it is fitted to a file."""

import hashlib
import re
from collections.abc import Sequence
from typing import Self

from django.db.models import TextChoices

from payouts.tables.mappings import TableMapping, heading_key


class StatementField(TextChoices):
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


MOVED = (StatementField.AMOUNT, StatementField.PAID_OUT, StatementField.PAID_IN)
MONEY = (*MOVED, StatementField.FEE, StatementField.BALANCE, StatementField.SENT_AMOUNT)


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
    StatementField.STATUS: r"(?!http|.*(date|time|at$)).*(status|outcome|result).*"
    r"|(transaction|payment|payout|transfer)?state"
    r"|(is)?(paid|success|successful|failed|reversed)",
    StatementField.TYPE: r"(transaction|txn|entry)?type",
    StatementField.DIRECTION: r"direction|debitcredit|creditdebit|drcr|crdr|dc|cd|inout",
}


class StatementLayout(TableMapping[StatementField], frozen=True):
    signs: Signs = Signs.WORDS
    fees: Fees = Fees.EXTRA
    fee_phrases: tuple[str, ...] = ()  # a description with one of these makes a row a fee
    fees_come_back: bool = False  # in a fee row whose sign is not that of money out
    credits_are_targets: bool = False  # for money in, our side is in the columns for the recipient's currency
    preset: str = ""  # whose columns these are
    remarks: tuple[str, ...] = ()

    def description(self) -> str:
        columns = "; ".join(
            f"{field.label}: “{self.columns[field]}”" for field in StatementField if field in self.columns
        )
        notation = [each.label for each in (self.date_order, self.decimal_mark) if each]
        notation += [self.signs.label] if self.signs is not Signs.WORDS else []
        notation += [f"Ignores “{heading}”" for heading in self.ignored]
        notation += filter(None, ("Minor units" * self.in_minor_units, self.zone, self.currency))
        return "".join(f"{each}. " for each in (columns, *notation)).strip()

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
