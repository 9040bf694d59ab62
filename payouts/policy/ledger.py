"""What the company's ledger says of one payout. It can stop a send, and is no evidence of what a partner did."""

from collections.abc import Iterable
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

ZERO = Decimal()


class EntryType(StrEnum):
    CHARGE = "charge"
    REFUND = "refund"


class BookedAmount(NamedTuple):
    type: EntryType
    amount: Decimal  # below zero for a reversal
    currency: str


class LedgerTotals(NamedTuple):
    """A reference's entries added up, in the currency in which the customer was charged."""

    currency: str
    charged: Decimal = ZERO
    refunded: Decimal = ZERO
    largest_charge: Decimal = ZERO

    @property
    def kept(self) -> Decimal:
        return self.charged - self.refunded

    def price(self, amount: Decimal, currency: str) -> Decimal:
        """What the customer should pay for this payout. In another currency, only the charges tell."""
        if currency == self.currency:
            return amount
        is_repeated = self.charged >= 2 * self.largest_charge
        return self.largest_charge if is_repeated else self.charged

    def is_refunded(self, amount: Decimal, currency: str) -> bool:
        """Even in part, but not where the refund only gave back a fee, or a charge that was made twice."""
        return self.refunded > 0 and self.kept < self.price(amount, currency)


def add_up(entries: Iterable[BookedAmount], payout_currency: str) -> LedgerTotals:
    by_currency: dict[str, LedgerTotals] = {}
    for type_, amount, currency in entries:
        _, charged, refunded, largest = by_currency.get(currency) or LedgerTotals(currency)
        if type_ == EntryType.CHARGE:
            by_currency[currency] = LedgerTotals(currency, charged + amount, refunded, max(largest, amount))
        else:
            by_currency[currency] = LedgerTotals(currency, charged, refunded + amount, largest)
    main, *others = sorted(
        by_currency.values() or [LedgerTotals(payout_currency)],
        key=lambda each: (each.charged <= 0, each.refunded <= 0, each.currency != payout_currency, each.currency),
    )
    # Currencies are never compared, so a refund in another one than the charge's is taken to be of all of it.
    is_refunded_otherwise = any(each.refunded > 0 >= each.charged for each in others)
    # A reversal may be of an entry from before the ledger's first day.
    charged = max(main.charged, ZERO)
    return main._replace(charged=charged, refunded=max(main.refunded, charged if is_refunded_otherwise else ZERO))
