"""What a transfer's lines on statements come to, whatever the order in which the statements arrived."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from payouts.policy.change import Finding
from payouts.policy.facts import Movement
from payouts.policy.snapshot import Payout
from payouts.policy.states import PAYMENTS, RETURNS, AlertKind, DiscrepancyKind, LineKind, LineStatus
from payouts.policy.transfer_status import LIVE, TransferStatus

# Fees may be taken off a return, or added to it. Beyond this factor either way, it is something else.
RETURN_FACTOR = 2


class Return(NamedTuple):
    line: Movement
    went_out: Decimal

    @property
    def difference(self) -> Decimal:
        return abs(self.went_out - self.line.amount)

    def __str__(self) -> str:
        said = f"{self.line.amount:,} {self.line.currency} came back ({self.line.where})."
        way = "less" if self.line.amount < self.went_out else "more"
        return f"{said} That is {self.difference:,} {way} than went out." if self.difference else said


class Tally(NamedTuple):
    payout: Payout
    lines: Sequence[Movement]
    kept: list[Movement]  # the payments that no return undoes, with the one that fits best first
    returns: list[Return]
    odd_returns: list[Movement]  # they undo no payment

    @classmethod
    def of(cls, payout: Payout, lines: Sequence[Movement]) -> "Tally":
        tally = cls(payout, lines, [line for line in lines if line.kind in PAYMENTS], [], [])
        for line in lines:
            if line.kind in RETURNS:
                tally._give_back(line)
        tally.kept.sort(key=lambda line: (mismatch(payout, line) is not None, line.kind is LineKind.RESERVED))
        return tally

    def _give_back(self, back: Movement) -> None:
        """It undoes the earlier payment that is nearest in amount, and the latest of those."""
        earlier = [(place, line) for place, line in enumerate(self.kept) if line.day <= back.day]
        fitting = [
            (abs(line.amount - back.amount), -place)
            for place, line in earlier
            # Giving back what was paid too much leaves the payout paid.
            if _are_near(line, back) and line.amount - back.amount != self.payout.amount
        ]
        if fitting:
            self.returns.append(Return(back, self.kept.pop(-min(fitting)[1]).amount))
        elif not (earlier or self.returns) and _are_near(self.payout, back):  # no statement has had its payment
            self.returns.append(Return(back, self.payout.amount))
        else:
            self.odd_returns.append(back)

    @property
    def payment(self) -> Movement | None:
        return self.kept[0] if self.kept else None

    @property
    def denial(self) -> Movement | None:
        """A row that lists that very payment as failed."""
        if not ((payment := self.payment) and payment.partner_reference):
            return None
        failed = (line for line in self.lines if line.kind is LineKind.FAILED and line.latest >= payment.latest)
        return next((line for line in failed if line.partner_reference == payment.partner_reference), None)

    @property
    def proof(self) -> Movement | None:
        """The line that shows the payout paid as it was ordered."""
        line = self.payment
        return (
            line
            if line and line.kind is LineKind.PAYMENT and not (mismatch(self.payout, line) or self.denial)
            else None
        )

    @property
    def has_plain_payment(self) -> bool:
        """Whatever has become of it since."""
        return any(line.kind is LineKind.PAYMENT and not mismatch(self.payout, line) for line in self.lines)

    @property
    def has_other_payment(self) -> bool:
        """The payment is of another amount, currency or account."""
        line = self.payment
        return line is not None and line.kind is LineKind.PAYMENT and mismatch(self.payout, line) is not None

    @property
    def short_return(self) -> Decimal | None:
        """What came back, in the payout's currency, where that is not the whole of it."""
        if (back := self.undoing) is None:
            return None
        first, *rest = (
            {line.sent_currency: line.sent_amount, line.currency: line.amount}.get(self.payout.currency)
            for line in (back.line, *self.odd_returns)
        )
        amount = first and first + sum(filter(None, rest))  # it may come back in parts
        return amount if amount and amount < self.payout.amount else None

    @property
    def undoing(self) -> Return | None:
        """The return that brought the last of the money back."""
        return self.returns[-1] if self.returns and not self.kept else None

    def findings(self) -> Iterator[Finding]:
        """Those that last only as long as the lines say so."""
        # Numbered among all of the payments, so that a new one is not taken for one that was dealt with.
        for number, line in enumerate((line for line in self.lines if line.kind in PAYMENTS), 1):
            if any(line is each for each in self.kept[1:]):
                detail = f"The statements show another payment of this transfer ({line.where})."
                yield _about(line, DiscrepancyKind.PAID_TWICE, detail, AlertKind.PAID_TWICE, number)
        for number, line in enumerate(self.odd_returns, 1):
            detail = f"{line.amount:,} {line.currency} came back, which is not what went out ({line.where})."
            yield _about(line, DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.RETURNED, number)
        if denial := self.denial:
            detail = f"One row has it as paid, and another as failed ({denial.where})."
            yield _about(denial, DiscrepancyKind.MISSING_AT_PARTNER, detail, AlertKind.MISMATCH, 1)
        if (payment := self.payment) and (found := mismatch(self.payout, payment)):
            yield found

    def status(self, line: Movement, standing: TransferStatus, disputed: Sequence[Movement | None]) -> LineStatus:
        if any(line is each for each in (*self.kept[1:], *self.odd_returns, self.denial, *disputed)):
            return LineStatus.DIFFERS
        if line is self.payment:
            if mismatch(self.payout, line):
                return LineStatus.DIFFERS
            return (
                LineStatus.MATCHED if standing in (TransferStatus.PAID, TransferStatus.RETURNED) else LineStatus.WAITING
            )
        if line.kind is LineKind.PENDING:
            return LineStatus.RECORDED
        if line.kind is LineKind.FAILED and standing is TransferStatus.PAID and not self.kept:
            return LineStatus.DIFFERS
        return LineStatus.WAITING if standing in LIVE else LineStatus.MATCHED


def mismatch(payout: Payout, line: Movement) -> Finding | None:
    ours = f"{payout.amount:,} {payout.currency}"
    stated = {line.currency: line.amount, line.sent_currency: line.sent_amount}
    if (amount := line.amount if line.currency == payout.currency else stated.get(payout.currency)) is None:
        detail = f"The statement has {line.amount:,} {line.currency}, and not {ours} ({line.where})."
        return Finding(DiscrepancyKind.CURRENCY_MISMATCH, detail, AlertKind.MISMATCH, day=line.day)
    if payout.amount not in (amount, stated[payout.currency]):
        detail = f"The statement has {amount:,}, and not {ours} ({line.where})."
        difference = abs(amount - payout.amount)
        return Finding(DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.MISMATCH, amount=difference, day=line.day)
    if line.is_other_account:
        detail = f"The statement has another account ({line.where})."
        return Finding(DiscrepancyKind.ACCOUNT_MISMATCH, detail, AlertKind.MISMATCH, day=line.day)
    return None


def _are_near(out: Movement | Payout, back: Movement) -> bool:
    return out.currency == back.currency and out.amount / RETURN_FACTOR <= back.amount <= out.amount * RETURN_FACTOR


def _about(line: Movement, kind: DiscrepancyKind, detail: str, alert: AlertKind, occurrence: int) -> Finding:
    return Finding(kind, detail, alert, occurrence, line.amount, line.currency, line.day)
