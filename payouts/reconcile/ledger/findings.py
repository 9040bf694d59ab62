"""What the ledger and our records together show of one reference. It reads no database and no clock."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from partners.codes import money_words
from payouts.base.calendar import EARLIEST
from payouts.policy.ledger import ZERO, LedgerTotals
from payouts.policy.states import REFUNDABLE, DiscrepancyKind, State

LARGEST_FEE = Decimal("0.1")  # of a charge in another currency, where the payout's amount cannot show what was a fee
ONE_CHARGE = Decimal("1.5")  # times the price. Up to this is one charge with its fee, and more was charged again.


class PayoutOutline(NamedTuple):
    state: State
    amount: Decimal
    currency: str
    created_at: datetime
    ended_at: datetime | None = None
    came_back: Decimal | None = None  # where it was returned, and that is less than its amount


class LedgerFinding(NamedTuple):
    kind: DiscrepancyKind
    amount: Decimal  # at stake
    currency: str
    detail: str
    due_at: datetime = EARLIEST  # until then it may be only timing
    loss: Decimal | None = None


def findings_of(
    ledger: LedgerTotals,
    payout: PayoutOutline | None,
    *,
    booked_at: datetime,
    is_covered: bool,
    lag: timedelta,
    fee_share: Decimal = ZERO,
) -> list[LedgerFinding]:
    """The first that is due holds.

    `booked_at` is the time of its first entry. `is_covered` where the ledger would have its charge.
    """
    if payout is None:
        return list(_without_payout(ledger, booked_at + lag)) if ledger.charged or is_covered else []
    charge_due_at = payout.created_at + lag
    if ledger.charged:
        return list(_with_charge(ledger, payout, max(payout.ended_at or booked_at, booked_at) + lag, fee_share))
    if ledger.refunded:
        return list(_with_refund_alone(ledger, payout, charge_due_at if is_covered else None))
    if payout.state is State.PAID and is_covered:
        detail = f"We paid {money_words(payout.amount, payout.currency)}, and the ledger has no charge for it."
        return [LedgerFinding(DiscrepancyKind.PAID_NOT_CHARGED, payout.amount, payout.currency, detail, charge_due_at)]
    return []


def _without_payout(ledger: LedgerTotals, due_at: datetime) -> Iterator[LedgerFinding]:
    if ledger.kept < 0:
        yield _refunded_twice(ledger, EARLIEST if ledger.charged else due_at)
    elif ledger.kept > 0 and not _kept_only_a_fee(ledger):
        detail = f"{_in_words(ledger)}, and we have no payout with this reference."
        yield LedgerFinding(DiscrepancyKind.CHARGED_NOT_SENT, ledger.kept, ledger.currency, detail, due_at)


def _with_charge(
    ledger: LedgerTotals, payout: PayoutOutline, refund_due_at: datetime, fee_share: Decimal
) -> Iterator[LedgerFinding]:
    is_refunded = ledger.is_refunded(payout.amount, payout.currency)
    is_unpaid = payout.state in REFUNDABLE
    if is_refunded and payout.state is State.PAID:
        yield _refunded_but_paid(ledger, payout)
    elif ledger.kept < 0:
        yield _refunded_twice(ledger, EARLIEST)
    elif is_unpaid and ledger.kept and not _is_refunded_enough(ledger, payout):
        ending = "failed" if payout.state is State.FAILED else f"was {payout.state}"
        detail = f"{_in_words(ledger)}{'' if ledger.refunded else ' and no refund'}, and the payout {ending}."
        yield LedgerFinding(DiscrepancyKind.REFUND_DUE, ledger.kept, ledger.currency, detail, refund_due_at)
    short = payout.amount - ledger.kept
    if ledger.currency == payout.currency and not is_refunded and not 0 <= -short <= fee_share * payout.amount:
        detail = f"{_in_words(ledger)}, and the payout is for {money_words(payout.amount, payout.currency)}."
        yield LedgerFinding(DiscrepancyKind.LEDGER_MISMATCH, abs(short), ledger.currency, detail, loss=short)


def _with_refund_alone(
    ledger: LedgerTotals, payout: PayoutOutline, charge_due_at: datetime | None
) -> Iterator[LedgerFinding]:
    """Until the charge is known to be missing, it is taken to be from a time that the ledger does not cover."""
    if payout.state is State.PAID:
        yield _refunded_but_paid(ledger, payout)
        return
    if charge_due_at:
        yield _refunded_twice(ledger, charge_due_at)
    if ledger.currency == payout.currency and ledger.refunded >= ONE_CHARGE * payout.amount:
        refunded, amount = (money_words(each, ledger.currency) for each in (ledger.refunded, payout.amount))
        detail = f"The ledger has {refunded} refunded, and the payout is for {amount}."
        yield LedgerFinding(DiscrepancyKind.REFUNDED_TWICE, ledger.refunded - payout.amount, ledger.currency, detail)


def _refunded_but_paid(ledger: LedgerTotals, payout: PayoutOutline) -> LedgerFinding:
    price = ledger.price(payout.amount, payout.currency)
    owed = ledger.charged if ledger.charged <= ONE_CHARGE * price else price
    detail = f"{_in_words(ledger)}, and the recipient was paid."
    return LedgerFinding(DiscrepancyKind.REFUNDED_BUT_PAID, owed - ledger.kept, ledger.currency, detail)


def _refunded_twice(ledger: LedgerTotals, due_at: datetime) -> LedgerFinding:
    detail = f"{_in_words(ledger)}, so more was given back than was taken."
    return LedgerFinding(DiscrepancyKind.REFUNDED_TWICE, -ledger.kept, ledger.currency, detail, due_at)


def _is_refunded_enough(ledger: LedgerTotals, payout: PayoutOutline) -> bool:
    """The company may keep its fee, and what did not come back."""
    if ledger.currency == payout.currency:
        return ledger.refunded >= (payout.came_back or payout.amount) and ledger.kept < payout.amount
    return _kept_only_a_fee(ledger)


def _kept_only_a_fee(ledger: LedgerTotals) -> bool:
    return ledger.kept <= LARGEST_FEE * ledger.charged


def _in_words(ledger: LedgerTotals) -> str:
    booked = {"charged": ledger.charged, "refunded": ledger.refunded}
    said = [f"{money_words(amount, ledger.currency)} {what}" for what, amount in booked.items() if amount]
    return f"The ledger has {' and '.join(said)}"
