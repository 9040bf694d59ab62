"""The company's ledger: the ways in which a payout is booked, rightly and wrongly."""

from collections.abc import Callable
from datetime import timedelta
from enum import Enum, auto
from itertools import count
from typing import IO

from project.devtools.samples.answer import PlantedLoss
from project.devtools.samples.company import SamplePayout, written
from project.devtools.samples.sheets import DatedSheet

HEADINGS = ["id", "date", "reference", "type", "amount", "currency", "description"]


class PayoutEnding(Enum):
    """By the company's own records."""

    PAID = auto()
    UNPAID = auto()
    NEVER_SENT = auto()


class SampleLedger(DatedSheet):
    def __init__(self, file: IO[str], losses: list[PlantedLoss]) -> None:
        super().__init__(file, HEADINGS)
        self._losses, self._ids = losses, count(100_001)

    def enter(self, payout: SamplePayout, type_: str, amount: int, description: str, days_later: int = 0) -> None:
        at, currency = payout.sent_at + timedelta(days_later), payout.currency
        id_ = f"J-{next(self._ids)}"
        self.add(at, id_, at.date(), payout.reference, type_, written(amount, currency), currency, description)

    def charge(self, payout: SamplePayout, amount: int | None = None) -> None:
        self.enter(payout, "charge", amount or payout.amount, f"Payout to {payout.name}")

    def refund(self, payout: SamplePayout, days_later: int = 0) -> None:
        self.enter(payout, "refund", payout.amount, "Refund to the customer", days_later)

    def plant(self, payout: SamplePayout, kind: str, owed_by: str, amount: int | None = None) -> None:
        partner = None if kind == "charged_not_sent" else payout.partner
        loss = PlantedLoss(kind, owed_by, partner, payout.currency, payout.reference, amount or payout.amount)
        self._losses.append(loss)


Bookkeeping = Callable[[SampleLedger, SamplePayout], None]


def charged(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)


def refunded(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)
    ledger.refund(payout, days_later=1)


def _charged_in_halves(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout, payout.amount // 2)
    ledger.charge(payout, payout.amount - payout.amount // 2)


def _charged_with_our_fee(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)
    ledger.enter(payout, "fee", payout.amount // 50, "Transfer fee")


def _charged_again_after_a_slip(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout, 10 * payout.amount)
    ledger.enter(payout, "charge", -10 * payout.amount, "Wrong amount")
    ledger.charge(payout)


def _refund_reversed(ledger: SampleLedger, payout: SamplePayout) -> None:
    refunded(ledger, payout)
    ledger.enter(payout, "refund", -payout.amount, "Refunded by mistake", days_later=2)


def _second_refund_reversed(ledger: SampleLedger, payout: SamplePayout) -> None:
    _refund_reversed(ledger, payout)
    ledger.refund(payout, days_later=1)


def _charge_reversed(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)
    ledger.enter(payout, "charge", -payout.amount, "Charged by mistake")


def _refunded_but_paid(ledger: SampleLedger, payout: SamplePayout) -> None:
    refunded(ledger, payout)
    ledger.plant(payout, "refunded_but_paid", "customer")


def _paid_not_charged(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.plant(payout, "paid_not_charged", "customer")


def _charged_too_little(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout, payout.amount // 10)
    ledger.plant(payout, "ledger_mismatch", "customer", payout.amount - payout.amount // 10)


def _charged_twice(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)
    ledger.charge(payout)
    ledger.plant(payout, "ledger_mismatch", "us")


def _refunded_twice(ledger: SampleLedger, payout: SamplePayout) -> None:
    refunded(ledger, payout)
    ledger.refund(payout, days_later=2)
    ledger.plant(payout, "refunded_twice", "customer")


def _refund_due(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)
    ledger.plant(payout, "refund_due", "us")


def _charged_not_sent(ledger: SampleLedger, payout: SamplePayout) -> None:
    ledger.charge(payout)
    ledger.plant(payout, "charged_not_sent", "us")


USUAL_BOOKKEEPING: dict[PayoutEnding, Bookkeeping] = {
    PayoutEnding.PAID: charged,
    PayoutEnding.UNPAID: refunded,
    PayoutEnding.NEVER_SENT: refunded,
}
HARMLESS_BOOKKEEPING: dict[PayoutEnding, list[Bookkeeping]] = {
    PayoutEnding.PAID: [_charged_in_halves, _charged_with_our_fee, _charged_again_after_a_slip, _refund_reversed],
    PayoutEnding.UNPAID: [_second_refund_reversed, _charge_reversed],
    PayoutEnding.NEVER_SENT: [refunded, _charge_reversed],
}
WRONG_BOOKKEEPING: dict[PayoutEnding, list[Bookkeeping]] = {
    PayoutEnding.PAID: [_refunded_but_paid, _paid_not_charged, _charged_too_little, _charged_twice],
    PayoutEnding.UNPAID: [_refunded_twice, _refund_due],
    PayoutEnding.NEVER_SENT: [_charged_not_sent],
}
