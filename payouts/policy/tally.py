"""What a transfer's lines on statements come to, whatever the order in which the statements arrived."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from payouts.policy.change import Finding
from payouts.policy.facts import Movement
from payouts.policy.snapshot import Payout
from payouts.policy.standing import LIVE, Standing
from payouts.policy.states import PAYMENTS, RETURNS, AlertKind, DiscrepancyKind, LineKind, LineStatus

# Fees may be taken off a return, or added to it. Beyond this factor either way, it is something else.
RETURN_FACTOR = 2


class Tally(NamedTuple):
    payout: Payout
    lines: Sequence[Movement]
    kept: list[Movement]  # the payments that no return undoes, with the one that fits best first
    returns: list[Movement]
    odd_returns: list[Movement]  # too far from the payment to undo it

    @classmethod
    def of(cls, payout: Payout, lines: Sequence[Movement]) -> "Tally":
        payments = [line for line in lines if line.kind in PAYMENTS]
        payments.sort(key=lambda line: (mismatch(payout, line) is not None, line.kind is LineKind.RESERVED))
        returns, odd_returns = list[Movement](), list[Movement]()
        for line in lines:
            if line.kind in RETURNS:
                (odd_returns if _went_out_for(payout, lines, line) is None else returns).append(line)
        return cls(payout, lines, payments[: max(len(payments) - len(returns), 0)], returns, odd_returns)

    @property
    def payment(self) -> Movement | None:
        return self.kept[0] if self.kept else None

    @property
    def proof(self) -> Movement | None:
        """The line that shows the payout paid as it was ordered."""
        line = self.payment
        return line if line and line.kind is LineKind.PAYMENT and not mismatch(self.payout, line) else None

    @property
    def undoing(self) -> Movement | None:
        """The line that brought the last of the money back."""
        return self.returns[-1] if self.returns and not self.kept else None

    def shortfall(self, line: Movement) -> Decimal:
        """Of a return. It is negative where more came back than went out."""
        return (_went_out_for(self.payout, self.lines, line) or line.amount) - line.amount

    def describe_return(self, line: Movement) -> str:
        said = f"{line.amount} {line.currency} came back ({line.where})."
        if short := self.shortfall(line):
            return f"{said} That is {abs(short)} {'less' if short > 0 else 'more'} than went out."
        return said

    def findings(self, standing: Standing) -> Iterator[Finding]:
        """Those that last only as long as the lines say so."""
        for number, line in enumerate(self.kept[1:], 1):
            detail = f"The statements show another payment of this transfer ({line.where})."
            yield _about(line, DiscrepancyKind.PAID_TWICE, detail, AlertKind.PAID_TWICE, number)
        for number, line in enumerate(self.odd_returns, 1):
            detail = f"{line.amount} {line.currency} came back, which is far from what went out ({line.where})."
            yield _about(line, DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.RETURNED, number)
        if (payment := self.payment) and (found := mismatch(self.payout, payment)):
            yield found
        elif payment and standing is Standing.UNMOVED and payment.is_past_refund:
            detail = f"We have this transfer as unpaid, but its debit was never refunded ({payment.where})."
            yield _about(payment, DiscrepancyKind.PAID_BUT_NOT_RECORDED, detail, AlertKind.PAID_LATE, 0)

    def status(self, line: Movement, standing: Standing, *, was_disputed: bool) -> LineStatus:
        if any(line is each for each in (*self.kept[1:], *self.odd_returns)):
            return LineStatus.DIFFERS
        if line is self.payment:
            if was_disputed or mismatch(self.payout, line) or (standing is Standing.UNMOVED and line.is_past_refund):
                return LineStatus.DIFFERS
            return LineStatus.MATCHED if standing in (Standing.PAID, Standing.RETURNED) else LineStatus.WAITING
        if line.kind is LineKind.PENDING:
            return LineStatus.RECORDED
        if line.kind is LineKind.FAILED and standing is Standing.PAID and not self.kept:
            return LineStatus.DIFFERS
        return LineStatus.WAITING if standing in LIVE else LineStatus.MATCHED


def mismatch(payout: Payout, line: Movement) -> Finding | None:
    ours = f"{payout.amount} {payout.currency}"
    stated = {line.currency: line.amount, line.sent_currency: line.sent_amount}
    if (amount := line.amount if line.currency == payout.currency else stated.get(payout.currency)) is None:
        detail = f"The statement has {line.amount} {line.currency}, and not {ours} ({line.where})."
        return Finding(DiscrepancyKind.CURRENCY_MISMATCH, detail, AlertKind.MISMATCH, day=line.day)
    if payout.amount not in (amount, stated[payout.currency]):
        detail = f"The statement has {amount}, and not {ours} ({line.where})."
        difference = abs(amount - payout.amount)
        return Finding(DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.MISMATCH, amount=difference, day=line.day)
    if line.is_other_account:
        detail = f"The statement has another account ({line.where})."
        return Finding(DiscrepancyKind.ACCOUNT_MISMATCH, detail, AlertKind.MISMATCH, day=line.day)
    return None


def _went_out_for(payout: Payout, lines: Sequence[Movement], back: Movement) -> Decimal | None:
    """The amount that a return gives back, more or less."""
    out = [(line.amount, line.currency) for line in lines if line.kind in PAYMENTS] or [
        (payout.amount, payout.currency)
    ]
    near = [
        amount
        for amount, currency in out
        if currency == back.currency and amount <= RETURN_FACTOR * back.amount and back.amount <= RETURN_FACTOR * amount
    ]
    return min(near, key=lambda amount: abs(amount - back.amount), default=None)


def _about(line: Movement, kind: DiscrepancyKind, detail: str, alert: AlertKind, occurrence: int) -> Finding:
    return Finding(kind, detail, alert, occurrence, line.amount, line.currency, line.day)
