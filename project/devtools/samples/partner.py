"""What a partner does with a payout, rightly and wrongly, as the company's export and the statement each show it."""

from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import count
from math import ceil, floor
from random import Random
from typing import IO, cast

from project.devtools.samples.answer import PlantedLoss
from project.devtools.samples.company import Contract, SamplePayout, written
from project.devtools.samples.ledger import PayoutEnding
from project.devtools.samples.sheets import Cells, DatedSheet

EXPORT_HEADINGS = [
    *("payout_ref", "transfer_id", "vendor", "state", "payout_amount", "ccy", "submitted_at", "completed_at"),
    *("partner_reference", "failure_reason", "beneficiary_name", "msisdn", "country", "method"),
]
SETTLES_IN, RESENT_IN, RETURNS_IN = timedelta(seconds=20), timedelta(minutes=5), timedelta(hours=20)


class SampleStatement(DatedSheet):
    """Each row is added with what it does to the balance as its last cell."""

    def __init__(self, file: IO[str], contract: Contract) -> None:
        fee = [] if contract.has_fee_rows else ["fee"]
        headings = ["date", "reference", "partner_reference", "type", "status", "currency", "amount", *fee, "balance"]
        super().__init__(file, headings)
        self._contract, self._balance = contract, 0

    def book(self, at: datetime, names: tuple[str, str], type_: str, status: str, amount: int, fee: int = 0) -> None:
        """Money out is negative, and so is its fee."""
        currency, moved = self._contract.currency, 0 if status == "failed" else amount
        if not self._contract.has_fee_rows:
            amounts = written(amount, currency), written(fee, currency)
            self.add(at, at, *names, type_, status, currency, *amounts, moved + fee)
            return
        self.add(at, at, *names, type_, status, currency, written(amount, currency), moved)
        if fee:
            self.add(at, at, *names, "fee", "completed", currency, written(fee, currency), fee)

    def _finished(self, cells: Cells) -> Cells:
        self._balance += cast(int, cells[-1])
        return *cells[:-1], written(self._balance, self._contract.currency)


class PayingPartner:
    def __init__(
        self, contract: Contract, file: IO[str], export: DatedSheet, losses: list[PlantedLoss], random: Random
    ) -> None:
        self.contract, self.statement, self.random = contract, SampleStatement(file, contract), random
        self.rate = contract.fee
        self._export, self._losses, self._receipts = export, losses, count(70_000_001)

    def record(self, payout: SamplePayout, state: str, *, error: str = "", is_resent: bool = False) -> tuple[str, str]:
        """In the company's export. Returns the transfer's reference and its receipt."""
        at = payout.sent_at + is_resent * RESENT_IN
        transfer, receipt = payout.reference.replace("PAY-", "TX") + "R" * is_resent, self.new_receipt()
        self._export.add(
            *(at, payout.reference, transfer, self.contract.name, state),
            *(written(payout.amount, payout.currency), payout.currency),
            *(at, at + (RETURNS_IN if state == "REVERSED" else SETTLES_IN), "" if error else receipt, error),
            *(payout.name, payout.account, self.contract.country, "mobile_money"),
        )
        return transfer, receipt

    def new_receipt(self) -> str:
        return f"{self.contract.slug[0].upper()}{next(self._receipts)}"

    def fee_for(self, amount: int) -> int:
        """Either way of rounding is within the contract."""
        return (ceil if self.random.random() < 0.5 else floor)(self.rate(amount))

    def debit(
        self, payout: SamplePayout, names: tuple[str, str], *, extra: int = 0, after: timedelta = SETTLES_IN
    ) -> None:
        amount = payout.amount + extra
        fee = self.fee_for(amount)
        self.statement.book(payout.sent_at + after, names, "payout", "completed", -amount, -fee)
        if self.rate is not self.contract.fee and (excess := fee - ceil(self.contract.fee(amount))) > 0:
            self.plant(payout, "fee_overcharged", excess)

    def plant(self, payout: SamplePayout, kind: str, amount: int) -> None:
        self._losses.append(PlantedLoss(kind, "partner", payout.partner, payout.currency, payout.reference, amount))


Fate = Callable[[PayingPartner, SamplePayout], None]


def paid(partner: PayingPartner, payout: SamplePayout) -> None:
    partner.debit(payout, partner.record(payout, "SUCCESS"))


def failed(partner: PayingPartner, payout: SamplePayout) -> None:
    _fail(partner, payout, is_charged=partner.contract.is_charged_on_failure)


def paid_at_the_second_try(partner: PayingPartner, payout: SamplePayout) -> None:
    failed(partner, payout)
    partner.debit(payout, partner.record(payout, "SUCCESS", is_resent=True), after=RESENT_IN + SETTLES_IN)


def returned(partner: PayingPartner, payout: SamplePayout, short_by: int = 0) -> None:
    names, fee = partner.record(payout, "REVERSED"), partner.fee_for(payout.amount)
    given_back = 0 if partner.contract.is_charged_on_failure else fee
    book = partner.statement.book
    book(payout.sent_at + SETTLES_IN, names, "payout", "completed", -payout.amount, -fee)
    book(payout.sent_at + RETURNS_IN, names, "reversal", "completed", payout.amount - short_by, given_back)


def never_sent(partner: PayingPartner, payout: SamplePayout) -> None:
    """Neither the export nor the statement has it."""


def paid_but_recorded_as_failed(partner: PayingPartner, payout: SamplePayout) -> None:
    partner.debit(payout, partner.record(payout, "FAILED", error="DECLINED"))
    partner.plant(payout, "paid_but_not_recorded", payout.amount)


def _fail(partner: PayingPartner, payout: SamplePayout, *, is_charged: bool) -> None:
    names = partner.record(payout, "FAILED", error=partner.random.choice(["INVALID_ACCOUNT", "DECLINED"]))
    fee = partner.fee_for(payout.amount) if is_charged else 0
    partner.statement.book(payout.sent_at + SETTLES_IN, names, "payout", "failed", -payout.amount, -fee)
    if fee and not partner.contract.is_charged_on_failure:
        partner.plant(payout, "fee_overcharged", fee)


def _failed_with_a_fee(partner: PayingPartner, payout: SamplePayout) -> None:
    _fail(partner, payout, is_charged=True)


def _debited_twice(partner: PayingPartner, payout: SamplePayout) -> None:
    transfer, _ = names = partner.record(payout, "SUCCESS")
    fee = partner.fee_for(payout.amount)
    for after, each in [(SETTLES_IN, names), (RESENT_IN, (transfer, partner.new_receipt()))]:
        partner.statement.book(payout.sent_at + after, each, "payout", "completed", -payout.amount, -fee)
    partner.plant(payout, "paid_twice", payout.amount)
    partner.plant(payout, "fee_overcharged", 2 * fee - ceil(partner.contract.fee(payout.amount)))


def _paid_by_both_tries(partner: PayingPartner, payout: SamplePayout) -> None:
    partner.debit(payout, partner.record(payout, "FAILED", error="DECLINED"))
    partner.debit(payout, partner.record(payout, "SUCCESS", is_resent=True), after=RESENT_IN + SETTLES_IN)
    partner.plant(payout, "paid_twice", payout.amount)


def _debited_too_much(partner: PayingPartner, payout: SamplePayout) -> None:
    extra = partner.random.choice([900, 5_000, 9 * payout.amount])
    partner.debit(payout, partner.record(payout, "SUCCESS"), extra=extra)
    partner.plant(payout, "amount_mismatch", extra)


def _returned_short(partner: PayingPartner, payout: SamplePayout) -> None:
    short_by = payout.amount // partner.random.choice([5, 10, 20])
    returned(partner, payout, short_by)
    partner.plant(payout, "returned", short_by)


USUAL_FATES: dict[PayoutEnding, Fate] = {
    PayoutEnding.PAID: paid,
    PayoutEnding.UNPAID: failed,
    PayoutEnding.NEVER_SENT: never_sent,
}
RARE_FATES: dict[PayoutEnding, list[Fate]] = {
    PayoutEnding.PAID: [paid_at_the_second_try, _debited_twice, _paid_by_both_tries, _debited_too_much],
    PayoutEnding.UNPAID: [returned, _returned_short, _failed_with_a_fee],
    PayoutEnding.NEVER_SENT: [],
}
