"""Adds what statements show to a transfer's evidence. Applying the same lines again changes nothing.

A file is evidence, not a verdict: a line may settle a transfer that is in doubt. One that contradicts the partner, or
what a caller was told, opens a discrepancy and prompts a check, and the state follows only that check or two people.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from payouts.policy.change import Change, DiscrepancyFinding
from payouts.policy.corrections import take_back_payment, take_back_return
from payouts.policy.effects import discrepancy_of_payment, flag_money_moved
from payouts.policy.facts import MatchedLine, StatementLines
from payouts.policy.milestones import outcome_of
from payouts.policy.snapshot import Payout, StatementEvidence, Transfer
from payouts.policy.states import NOT_OVER, PAYMENTS, RETURNS, AlertKind, Debit, DiscrepancyKind, LineKind, LineStatus
from payouts.policy.transfer_status import (
    LIVE,
    NOT_TAKEN,
    TransferStatus,
    has_failed,
    is_debited,
    is_failure_overruled,
    never_taken,
)

# Fees may be taken off a return, or added to it. Beyond this factor either way, it is something else.
RETURN_FACTOR = 2

_DIFFERENCE = 1  # a discrepancy's `occurrence`, since the same kind may be open for the return itself
LEAST_LINKING_CHARACTERS = 6  # a shorter reference of a bank's may be a mere count
_SETTLED = (TransferStatus.PAID, TransferStatus.RETURNED)


class PairedReturn(NamedTuple):
    line: MatchedLine
    went_out: Decimal

    @property
    def shortfall(self) -> Decimal:
        return self.went_out - self.line.amount

    @property
    def difference(self) -> Decimal:
        return abs(self.shortfall)

    def __str__(self) -> str:
        said = f"{self.line.amount:,} {self.line.currency} came back ({self.line.where})."
        way = "less" if self.line.amount < self.went_out else "more"
        return f"{said} That is {self.difference:,} {way} than went out." if self.difference else said


class NettedLines(NamedTuple):
    """What a transfer's lines come to, whatever the order in which the statements arrived."""

    payout: Payout
    lines: Sequence[MatchedLine]
    kept: list[MatchedLine]  # the payments that no return undoes, with the one that fits best first
    returns: list[PairedReturn]
    odd_returns: list[MatchedLine]  # they undo no payment
    is_recalled: bool  # then any part may come back, as when the wrong recipient has spent the rest

    @classmethod
    def of(cls, payout: Payout, fact: StatementLines) -> "NettedLines":
        lines, is_recalled = fact.lines, payout.is_recalled(payout.transfer(fact.transfer))
        netted = cls(payout, lines, [line for line in lines if line.kind in PAYMENTS], [], [], is_recalled)
        for line in lines:
            if line.kind in RETURNS:
                netted._pair_return(line)
        netted.kept.sort(key=lambda line: (_mismatch(payout, line) is not None, line.kind is LineKind.RESERVED))
        return netted

    def _pair_return(self, back: MatchedLine) -> None:
        """It undoes the earlier payment that is nearest in amount, and the latest of those."""
        earlier = [(place, line) for place, line in enumerate(self.kept) if line.day <= back.day]
        fitting = [
            (abs(line.amount - back.amount), -place)
            for place, line in earlier
            # Giving back what was paid too much leaves the payout paid.
            if self._may_undo(line, back) and line.amount - back.amount != self.payout.amount
        ]
        if fitting:
            self.returns.append(PairedReturn(back, self.kept.pop(-min(fitting)[1]).amount))
        elif not (earlier or self.returns) and self._may_undo(self.payout, back):  # no statement has its payment
            self.returns.append(PairedReturn(back, self.payout.amount))
        elif (first := self.undoing) and self.is_recalled and _is_part_of(first.shortfall, first.line.currency, back):
            self.returns[-1] = first._replace(line=replace(first.line, amount=first.line.amount + back.amount))
        else:
            self.odd_returns.append(back)

    def _may_undo(self, out: MatchedLine | Payout, back: MatchedLine) -> bool:
        return _are_near(out, back) or (self.is_recalled and _is_part_of(out.amount, out.currency, back))

    @property
    def payment(self) -> MatchedLine | None:
        return self.kept[0] if self.kept else None

    @property
    def denial(self) -> MatchedLine | None:
        """A row that lists that very payment as failed."""
        if not ((payment := self.payment) and payment.partner_reference):
            return None
        failed = (line for line in self.lines if line.kind is LineKind.FAILED and line.latest >= payment.latest)
        return next((line for line in failed if line.partner_reference == payment.partner_reference), None)

    @property
    def proof(self) -> MatchedLine | None:
        """The line that shows the payout paid as it was ordered."""
        line = self.payment
        return (
            line
            if line and line.kind is LineKind.PAYMENT and not (_mismatch(self.payout, line) or self.denial)
            else None
        )

    @property
    def has_plain_payment(self) -> bool:
        """Whatever has become of it since."""
        return any(line.kind is LineKind.PAYMENT and not _mismatch(self.payout, line) for line in self.lines)

    @property
    def has_other_payment(self) -> bool:
        """The payment is of another amount, currency or account."""
        line = self.payment
        return line is not None and line.kind is LineKind.PAYMENT and _mismatch(self.payout, line) is not None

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
    def undoing(self) -> PairedReturn | None:
        """The return that brought the last of the money back."""
        return self.returns[-1] if self.returns and not self.kept else None

    def findings(self) -> Iterator[DiscrepancyFinding]:
        """Those that last only as long as the lines say so."""
        # Numbered among all of the payments, so that a new one is not taken for one that was dealt with.
        for number, line in enumerate((line for line in self.lines if line.kind in PAYMENTS), 1):
            if any(line is each for each in self.kept[1:]):
                detail = f"The statements show another payment of this transfer ({line.where})."
                yield _line_finding(line, DiscrepancyKind.PAID_TWICE, detail, AlertKind.PAID_TWICE, number)
        for number, line in enumerate(self.odd_returns, 1):
            detail = f"{line.amount:,} {line.currency} came back, which is not what went out ({line.where})."
            yield _line_finding(line, DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.RETURNED, number)
        if denial := self.denial:
            detail = f"One row has it as paid, and another as failed ({denial.where})."
            yield _line_finding(denial, DiscrepancyKind.MISSING_AT_PARTNER, detail, AlertKind.MISMATCH, 1)
        if (payment := self.payment) and (found := _mismatch(self.payout, payment)):
            yield found

    def line_status(
        self, line: MatchedLine, status: TransferStatus, disputed: Sequence[MatchedLine | None]
    ) -> LineStatus:
        if any(line is each for each in (*self.kept[1:], *self.odd_returns, self.denial, *disputed)):
            return LineStatus.DIFFERS
        if line is self.payment:
            if _mismatch(self.payout, line):
                return LineStatus.DIFFERS
            return (
                LineStatus.MATCHED if status in (TransferStatus.PAID, TransferStatus.RETURNED) else LineStatus.WAITING
            )
        if line.kind is LineKind.PENDING:
            return LineStatus.RECORDED
        if line.kind is LineKind.FAILED and status is TransferStatus.PAID and not self.kept:
            return LineStatus.DIFFERS
        return LineStatus.WAITING if status in LIVE else LineStatus.MATCHED


def apply_lines(change: Change, fact: StatementLines) -> None:
    transfer, netted = change.payout.transfer(fact.transfer), NettedLines.of(change.payout, fact)
    evidence = transfer.evidence
    before = evidence.update_statements()
    has_more = len(fact.lines) > before.lines
    _apply_withdrawal(change, transfer, netted)
    _apply_return(change, transfer, netted)
    if netted.payment:
        _apply_debit(change, transfer, netted, has_more=has_more)
    after = evidence.update_statements(lines=len(fact.lines))
    if netted.lines and (has_more or (after.debit, after.returned) != (before.debit, before.returned)):
        _prompt_if_in_doubt(change, transfer, netted)

    found = {(each.kind, each.occurrence): each for each in _findings(change, transfer, netted)}
    for key, finding in found.items():
        if key not in after.findings:
            change.discrepancy(transfer, finding)
    for key in after.findings:
        if key not in found and not _rests_on_a_reply(change, transfer, *key):
            change.clear(transfer, *key)
    evidence.update_statements(findings=tuple(found), outcome=outcome_of(transfer, change.status(transfer)))


def line_statuses(change: Change, fact: StatementLines) -> list[LineStatus]:
    """Of each line, once it has been applied."""
    transfer, netted = change.payout.transfer(fact.transfer), NettedLines.of(change.payout, fact)
    statements, status = _statement_evidence(transfer), change.status(transfer)
    disputed = [netted.payment] if statements.was_disputed or _disputed_debit(change, transfer, netted) else []
    disputed += [back.line] if (back := _disputed_return(change, transfer, netted)) else []
    return [netted.line_status(line, status, disputed) for line in fact.lines]


def _mismatch(payout: Payout, line: MatchedLine) -> DiscrepancyFinding | None:
    ours = f"{payout.amount:,} {payout.currency}"
    amounts = {line.currency: line.amount, line.sent_currency: line.sent_amount}
    if (amount := line.amount if line.currency == payout.currency else amounts.get(payout.currency)) is None:
        detail = f"The statement has {line.amount:,} {line.currency}, and not {ours} ({line.where})."
        return DiscrepancyFinding(DiscrepancyKind.CURRENCY_MISMATCH, detail, AlertKind.MISMATCH, day=line.day)
    if payout.amount not in (amount, amounts[payout.currency]):
        detail = f"The statement has {amount:,}, and not {ours} ({line.where})."
        loss = amount - payout.amount
        return DiscrepancyFinding(
            DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.MISMATCH, amount=abs(loss), day=line.day, loss=loss
        )
    if line.is_other_account:
        detail = f"The statement has another account ({line.where})."
        return DiscrepancyFinding(DiscrepancyKind.ACCOUNT_MISMATCH, detail, AlertKind.MISMATCH, day=line.day)
    return None


def _are_near(out: MatchedLine | Payout, back: MatchedLine) -> bool:
    return out.currency == back.currency and out.amount / RETURN_FACTOR <= back.amount <= out.amount * RETURN_FACTOR


def _is_part_of(amount: Decimal, currency: str, back: MatchedLine) -> bool:
    return back.currency == currency and back.amount <= amount


def _line_finding(
    line: MatchedLine, kind: DiscrepancyKind, detail: str, alert: AlertKind, occurrence: int
) -> DiscrepancyFinding:
    return DiscrepancyFinding(kind, detail, alert, occurrence, line.amount, line.currency, line.day)


def _statement_evidence(transfer: Transfer) -> StatementEvidence:
    return transfer.evidence.statements or StatementEvidence()


def _apply_withdrawal(change: Change, transfer: Transfer, netted: NettedLines) -> None:
    """By what the lines now say, and not by their number: a statement may be read again in another way."""
    evidence, statements, was = transfer.evidence, _statement_evidence(transfer), change.status(transfer)
    # Two people's "paid" overruled the partner's "failed". If that went with a file, one person could cause a refund.
    is_overruling = statements.is_confirmed and is_failure_overruled(evidence)
    lost_payment = statements.paid_at and not (netted.has_plain_payment or is_overruling)
    lost_debit = statements.debit in (Debit.FINAL, Debit.RESERVED) and not (netted.payment or netted.returns)
    lost_return = statements.told_of_return and not netted.returns
    if (
        len(netted.lines) < statements.lines
        or (lost_payment and not statements.is_confirmed)
        or lost_debit
        or lost_return
    ):
        change.event("statement.withdrawn", note="A statement that had this transfer was withdrawn.")
    if statements.mismatch_at and not netted.has_other_payment:
        evidence.mismatch_at = None if evidence.mismatch_at == statements.mismatch_at else evidence.mismatch_at
        evidence.update_statements(mismatch_at=None)
    if lost_return:
        take_back_return(change, transfer)
        evidence.prompted_at = change.now
        flag_money_moved(change, transfer, was)

    is_taken_back = (
        lost_payment and not (statements.is_confirmed or evidence.paid_checked_at) and was is TransferStatus.PAID
    )
    if is_taken_back and evidence.reports and evidence.reports.says_paid:  # it rests on the report from now on
        is_taken_back = False
        evidence.update_reports(paid_at=evidence.paid_at)
    if is_taken_back:
        take_back_payment(change, transfer)
    elif lost_payment:
        evidence.update_statements(paid_at=None, is_confirmed=False)
    if lost_debit or is_taken_back:
        # Or one person could clear the way for a second payment by withdrawing a true statement.
        may_be_sent = (change.payout.state in NOT_OVER or is_taken_back) and not change.payout.control.refund_signalled
        keeps_doubt = may_be_sent and statements.debited_at and not (never_taken(evidence) or has_failed(evidence))
        evidence.update_statements(
            debit=Debit.WITHDRAWN if keeps_doubt else None, debited_at=change.now if keeps_doubt else None
        )
        evidence.prompted_at = change.now if keeps_doubt or is_taken_back else evidence.prompted_at


def _apply_return(change: Change, transfer: Transfer, netted: NettedLines) -> None:
    evidence, back = transfer.evidence, netted.undoing
    # A watched sender may use a reference again, and an old return says nothing of the new send.
    is_old = back and any(send.began_at > back.line.latest and send.verdict not in NOT_TAKEN for send in evidence.sends)
    returned = back is not None and not is_old
    is_first = returned and (
        _statement_evidence(transfer).was_first_with_return or change.status(transfer) is TransferStatus.PAID
    )
    evidence.update_statements(was_first_with_return=is_first)
    evidence.update_statements(returned=returned, returned_amount=netted.short_return if returned else None)
    if back:
        # A file alone ends the dispute, so no send follows by itself.
        change.payout.control.halted |= is_debited(evidence) and not (evidence.paid_at or has_failed(evidence))
        evidence.update_statements(debit=None, debited_at=None)
    is_repaid = netted.proof and netted.returns and change.status(transfer) is TransferStatus.RETURNED
    if not (is_repaid and _statement_evidence(transfer).repaid_at):
        evidence.update_statements(repaid_at=change.now if is_repaid else None)


def _apply_debit(change: Change, transfer: Transfer, netted: NettedLines, *, has_more: bool) -> None:
    evidence, statements, line = transfer.evidence, _statement_evidence(transfer), netted.payment
    assert line
    is_final = line.is_past_refund or (line.kind is LineKind.PAYMENT and not netted.denial)
    is_news = has_more or statements.debit in (None, Debit.WITHDRAWN)
    debited_at = change.now if is_news else statements.debited_at
    evidence.update_statements(debit=Debit.FINAL if is_final else Debit.RESERVED, debited_at=debited_at)

    was = change.status(transfer)
    if netted.proof and (was is TransferStatus.PAID or may_be_settled(change, transfer)):
        if len(line.partner_reference) >= LEAST_LINKING_CHARACTERS:
            transfer.partner_reference = transfer.partner_reference or line.partner_reference
        if was is not TransferStatus.PAID:
            _settle(change, transfer, line)
    elif netted.has_other_payment and was not in _SETTLED and not statements.mismatch_at:
        evidence.mismatch_at, evidence.decided_unpaid_at = evidence.mismatch_at or change.now, None
        change.payout.control.halted = True
        evidence.update_statements(mismatch_at=change.now)


def may_be_settled(change: Change, transfer: Transfer) -> bool:
    """Whether a file that plainly says paid contradicts nobody."""
    evidence = transfer.evidence
    is_open = change.status(transfer) in (TransferStatus.SENDING, TransferStatus.PENDING, TransferStatus.UNSURE)
    is_denied = has_failed(evidence) or evidence.mismatch_at or evidence.return_reported
    return is_open and not is_denied and not change.payout.control.refund_signalled


def _settle(change: Change, transfer: Transfer, line: MatchedLine) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    evidence.paid_at, evidence.decided_unpaid_at, evidence.prompted_at = change.now, None, None
    evidence.update_statements(paid_at=change.now)
    how = f"A statement shows the payment ({line.where})."
    change.event("statement.paid", note=how)
    flag_money_moved(change, transfer, was, line.day, how)


def _prompt_if_in_doubt(change: Change, transfer: Transfer, netted: NettedLines) -> None:
    status = change.status(transfer)
    line = netted.payment or (netted.undoing.line if netted.undoing else netted.lines[-1])
    is_unpaid = status not in _SETTLED
    doubts = {
        LineKind.PAYMENT: is_unpaid
        or bool(_statement_evidence(transfer).repaid_at or (netted.denial and status is TransferStatus.PAID)),
        LineKind.RESERVED: is_unpaid,
        LineKind.PENDING: status is TransferStatus.UNMOVED,
        LineKind.FAILED: status in (*LIVE, TransferStatus.PAID),
    }
    if doubts.get(line.kind, netted.undoing is not None and status in (*LIVE, TransferStatus.PAID)):
        transfer.evidence.prompted_at = change.now
        change.event("statement.prompted", note=f"A statement has it as “{line.kind}” ({line.where}).")


def _findings(change: Change, transfer: Transfer, netted: NettedLines) -> Iterator[DiscrepancyFinding]:
    yield from netted.findings()
    if line := _disputed_debit(change, transfer, netted):
        yield _finding_of_debit(change, transfer, line)
    if disputed := _disputed_return(change, transfer, netted):
        detail = f"A statement shows a return that nobody has confirmed. {disputed}"
        is_short = disputed.shortfall > 0 and disputed.line.currency == change.payout.currency
        loss = disputed.shortfall if is_short else None
        yield DiscrepancyFinding(DiscrepancyKind.RETURNED, detail, AlertKind.RETURNED, day=disputed.line.day, loss=loss)
    # A return that statements were the first to show has a discrepancy already, which gives its difference.
    statements = _statement_evidence(transfer)
    # What a recall has yet to bring back is owed under the recall.
    is_told = disputed or (
        netted.undoing and (statements.was_first_with_return or statements.told_of_return or netted.is_recalled)
    )
    others = netted.returns[:-1] if is_told else netted.returns
    if back := next((each for each in others if each.difference), None):
        currency, day = back.line.currency, back.line.day
        yield DiscrepancyFinding(
            DiscrepancyKind.RETURNED, str(back), None, _DIFFERENCE, back.difference, currency, day, back.shortfall
        )


def _disputed_debit(change: Change, transfer: Transfer, netted: NettedLines) -> MatchedLine | None:
    """One of a transfer that we do not have as paid. Two people's "not paid" leaves it, as money that we are owed."""
    statements, status = _statement_evidence(transfer), change.status(transfer)
    if status in _SETTLED or netted.has_other_payment:
        return netted.proof if statements.repaid_at else None
    is_unexplained = status in (TransferStatus.DISPUTED, TransferStatus.UNMOVED) and not has_failed(transfer.evidence)
    is_final = statements.debit is Debit.FINAL and (
        netted.proof or status in (TransferStatus.DISPUTED, TransferStatus.UNMOVED)
    )
    return netted.payment if is_final or is_unexplained else None


def _disputed_return(change: Change, transfer: Transfer, netted: NettedLines) -> PairedReturn | None:
    """Of a transfer that we have as paid, or that is open and that no check will settle."""
    status = change.status(transfer)
    is_open = status is TransferStatus.PAID or (status in LIVE and not change.settings(transfer).can_check)
    return netted.undoing if is_open and _statement_evidence(transfer).returned else None


def _finding_of_debit(change: Change, transfer: Transfer, line: MatchedLine) -> DiscrepancyFinding:
    finding = discrepancy_of_payment(change, transfer)
    if finding and finding.kind is DiscrepancyKind.PAID_TWICE:
        kind, alert = DiscrepancyKind.PAID_TWICE, AlertKind.PAID_TWICE
        detail = f"The payout was paid another way, and a statement shows a debit for this transfer too ({line.where})."
    else:
        kind, alert = DiscrepancyKind.PAID_BUT_NOT_RECORDED, AlertKind.PAID_LATE
        detail = f"We do not have this transfer as paid, and a statement shows a debit with no refund ({line.where})."
    return DiscrepancyFinding(kind, detail, alert, 0, line.amount, line.currency, line.day)


def _rests_on_a_reply(change: Change, transfer: Transfer, kind: DiscrepancyKind, occurrence: int) -> bool:
    """The partner or two people have since said the same, and that shares the statement's discrepancy."""
    status = change.status(transfer)
    if occurrence:
        return False
    if kind is DiscrepancyKind.RETURNED:
        return status is TransferStatus.RETURNED
    if kind in (DiscrepancyKind.PAID_BUT_NOT_RECORDED, DiscrepancyKind.PAID_TWICE):
        return status is TransferStatus.PAID and _statement_evidence(transfer).was_disputed
    return transfer.evidence.mismatch_at not in (None, _statement_evidence(transfer).mismatch_at)
