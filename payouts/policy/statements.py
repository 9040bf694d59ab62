"""Adds what statements show to a transfer's evidence. Hearing the same lines again changes nothing.

A file is a witness: a line may settle a transfer that is in doubt. One that contradicts the partner, or what a caller
was told, opens a discrepancy and prompts a check, and the state follows only that check or two people.
"""

from collections.abc import Iterator

from payouts.policy.change import Change, Finding
from payouts.policy.corrections import take_back_payment, take_back_return
from payouts.policy.effects import notice_money, surprise_of_payment
from payouts.policy.facts import Movement, Statements
from payouts.policy.milestones import outcome_of
from payouts.policy.snapshot import Stated, Transfer
from payouts.policy.states import NOT_OVER, AlertKind, Debit, DiscrepancyKind, LineKind, LineStatus
from payouts.policy.tally import Return, Tally
from payouts.policy.transfer_status import (
    LIVE,
    NOT_TAKEN,
    TransferStatus,
    has_failed,
    is_debited,
    is_failure_outweighed,
    never_taken,
)

DIFFERENCE = 1  # a discrepancy's `occurrence`, since the same kind may be open for the return itself
LEAST_LINKING_CHARACTERS = 6  # a shorter reference of a bank's may be a mere count
_SETTLED = (TransferStatus.PAID, TransferStatus.RETURNED)


def hear(change: Change, fact: Statements) -> None:
    transfer, tally = change.payout.transfer(fact.transfer), Tally.of(change.payout, fact.lines)
    evidence = transfer.evidence
    before = evidence.update_statements()
    has_more = len(fact.lines) > before.lines
    _hear_withdrawal(change, transfer, tally)
    _hear_return(change, transfer, tally)
    if tally.payment:
        _hear_debit(change, transfer, tally, has_more=has_more)
    after = evidence.update_statements(lines=len(fact.lines))
    if tally.lines and (has_more or (after.debit, after.returned) != (before.debit, before.returned)):
        _prompt_if_in_doubt(change, transfer, tally)

    found = {(each.kind, each.occurrence): each for each in _findings(change, transfer, tally)}
    for key, finding in found.items():
        if key not in after.findings:
            change.discrepancy(transfer, finding)
    for key in after.findings:
        if key not in found and not _rests_on_a_reply(change, transfer, *key):
            change.clear(transfer, *key)
    evidence.update_statements(findings=tuple(found), outcome=outcome_of(transfer, change.status(transfer)))


def statuses(change: Change, fact: Statements) -> list[LineStatus]:
    """Of each line, once it has been heard."""
    transfer, tally = change.payout.transfer(fact.transfer), Tally.of(change.payout, fact.lines)
    stated, standing = _stated(transfer), change.status(transfer)
    disputed = [tally.payment] if stated.was_disputed or _disputed_debit(change, transfer, tally) else []
    disputed += [back.line] if (back := _disputed_return(change, transfer, tally)) else []
    return [tally.status(line, standing, disputed) for line in fact.lines]


def _stated(transfer: Transfer) -> Stated:
    return transfer.evidence.statements or Stated()


def _hear_withdrawal(change: Change, transfer: Transfer, tally: Tally) -> None:
    """By what the lines now say, and not by their number: a statement may be read again in another way."""
    evidence, stated, was = transfer.evidence, _stated(transfer), change.status(transfer)
    # Two people's "paid" outweighed the partner's "failed". If that went with a file, one person could cause a refund.
    is_overruling = stated.is_confirmed and is_failure_outweighed(evidence)
    lost_payment = stated.paid_at and not (tally.has_plain_payment or is_overruling)
    lost_debit = stated.debit in (Debit.FINAL, Debit.RESERVED) and not (tally.payment or tally.returns)
    lost_return = stated.told_of_return and not tally.returns
    if len(tally.lines) < stated.lines or (lost_payment and not stated.is_confirmed) or lost_debit or lost_return:
        change.event("statement.withdrawn", note="A statement that had this transfer was withdrawn.")
    if stated.mismatch_at and not tally.has_other_payment:
        evidence.mismatch_at = None if evidence.mismatch_at == stated.mismatch_at else evidence.mismatch_at
        evidence.update_statements(mismatch_at=None)
    if lost_return:
        take_back_return(change, transfer)
        evidence.prompted_at = change.now
        notice_money(change, transfer, was)

    is_taken_back = (
        lost_payment and not (stated.is_confirmed or evidence.paid_checked_at) and was is TransferStatus.PAID
    )
    if is_taken_back:
        take_back_payment(change, transfer)
    elif lost_payment:
        evidence.update_statements(paid_at=None, is_confirmed=False)
    if lost_debit or is_taken_back:
        # Or one person could clear the way for a second payment by withdrawing a true statement.
        may_be_sent = (change.payout.state in NOT_OVER or is_taken_back) and not change.payout.control.refund_signalled
        keeps_doubt = may_be_sent and stated.debited_at and not (never_taken(evidence) or has_failed(evidence))
        evidence.update_statements(
            debit=Debit.WITHDRAWN if keeps_doubt else None, debited_at=change.now if keeps_doubt else None
        )
        evidence.prompted_at = change.now if keeps_doubt or is_taken_back else evidence.prompted_at


def _hear_return(change: Change, transfer: Transfer, tally: Tally) -> None:
    evidence, back = transfer.evidence, tally.undoing
    # A watched sender may use a reference again, and an old return says nothing of the new send.
    is_old = back and any(send.began_at > back.line.latest and send.verdict not in NOT_TAKEN for send in evidence.sends)
    returned = back is not None and not is_old
    is_first = returned and (_stated(transfer).was_first_with_return or change.status(transfer) is TransferStatus.PAID)
    evidence.update_statements(was_first_with_return=is_first)
    evidence.update_statements(returned=returned, returned_amount=tally.short_return if returned else None)
    if back:
        # A file alone ends the dispute, so no send follows by itself.
        change.payout.control.halted |= is_debited(evidence) and not (evidence.paid_at or has_failed(evidence))
        evidence.update_statements(debit=None, debited_at=None)
    is_repaid = tally.proof and tally.returns and change.status(transfer) is TransferStatus.RETURNED
    if not (is_repaid and _stated(transfer).repaid_at):
        evidence.update_statements(repaid_at=change.now if is_repaid else None)


def _hear_debit(change: Change, transfer: Transfer, tally: Tally, *, has_more: bool) -> None:
    evidence, stated, line = transfer.evidence, _stated(transfer), tally.payment
    assert line
    is_final = line.is_past_refund or (line.kind is LineKind.PAYMENT and not tally.denial)
    is_news = has_more or stated.debit in (None, Debit.WITHDRAWN)
    debited_at = change.now if is_news else stated.debited_at
    evidence.update_statements(debit=Debit.FINAL if is_final else Debit.RESERVED, debited_at=debited_at)

    was = change.status(transfer)
    if tally.proof and (was is TransferStatus.PAID or _settles(change, transfer)):
        if len(line.partner_reference) >= LEAST_LINKING_CHARACTERS:
            transfer.partner_reference = transfer.partner_reference or line.partner_reference
        if was is not TransferStatus.PAID:
            _settle(change, transfer, line)
    elif tally.has_other_payment and was not in _SETTLED and not stated.mismatch_at:
        evidence.mismatch_at, evidence.decided_unpaid_at = evidence.mismatch_at or change.now, None
        change.payout.control.halted = True
        evidence.update_statements(mismatch_at=change.now)


def _settles(change: Change, transfer: Transfer) -> bool:
    """Whether a line that plainly says paid contradicts nobody."""
    evidence = transfer.evidence
    is_open = change.status(transfer) in (TransferStatus.SENDING, TransferStatus.PENDING, TransferStatus.UNSURE)
    is_denied = has_failed(evidence) or evidence.mismatch_at or evidence.return_reported
    return is_open and not is_denied and not change.payout.control.refund_signalled


def _settle(change: Change, transfer: Transfer, line: Movement) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    evidence.paid_at, evidence.decided_unpaid_at, evidence.prompted_at = change.now, None, None
    evidence.update_statements(paid_at=change.now)
    how = f"A statement shows the payment ({line.where})."
    change.event("statement.paid", note=how)
    notice_money(change, transfer, was, line.day, how)


def _prompt_if_in_doubt(change: Change, transfer: Transfer, tally: Tally) -> None:
    is_, line = change.status(transfer), tally.payment or (tally.undoing.line if tally.undoing else tally.lines[-1])
    is_unpaid = is_ not in _SETTLED
    doubts = {
        LineKind.PAYMENT: is_unpaid
        or bool(_stated(transfer).repaid_at or (tally.denial and is_ is TransferStatus.PAID)),
        LineKind.RESERVED: is_unpaid,
        LineKind.PENDING: is_ is TransferStatus.UNMOVED,
        LineKind.FAILED: is_ in (*LIVE, TransferStatus.PAID),
    }
    if doubts.get(line.kind, tally.undoing is not None and is_ in (*LIVE, TransferStatus.PAID)):
        transfer.evidence.prompted_at = change.now
        change.event("statement.prompted", note=f"A statement has it as “{line.kind}” ({line.where}).")


def _findings(change: Change, transfer: Transfer, tally: Tally) -> Iterator[Finding]:
    yield from tally.findings()
    if line := _disputed_debit(change, transfer, tally):
        yield _finding_of_debit(change, transfer, line)
    if disputed := _disputed_return(change, transfer, tally):
        detail = f"A statement shows a return that nobody has confirmed. {disputed}"
        yield Finding(DiscrepancyKind.RETURNED, detail, AlertKind.RETURNED, day=disputed.line.day)
    # A return that statements were the first to show has a discrepancy already, which gives its difference.
    stated = _stated(transfer)
    is_told = disputed or (tally.undoing and (stated.was_first_with_return or stated.told_of_return))
    others = tally.returns[:-1] if is_told else tally.returns
    if back := next((each for each in others if each.difference), None):
        currency, day = back.line.currency, back.line.day
        yield Finding(DiscrepancyKind.RETURNED, str(back), None, DIFFERENCE, back.difference, currency, day)


def _disputed_debit(change: Change, transfer: Transfer, tally: Tally) -> Movement | None:
    """One of a transfer that we do not have as paid. Two people's "not paid" leaves it, as money that we are owed."""
    stated, is_ = _stated(transfer), change.status(transfer)
    if is_ in _SETTLED or tally.has_other_payment:
        return tally.proof if stated.repaid_at else None
    is_unexplained = is_ in (TransferStatus.DISPUTED, TransferStatus.UNMOVED) and not has_failed(transfer.evidence)
    is_final = stated.debit is Debit.FINAL and (tally.proof or is_ in (TransferStatus.DISPUTED, TransferStatus.UNMOVED))
    return tally.payment if is_final or is_unexplained else None


def _disputed_return(change: Change, transfer: Transfer, tally: Tally) -> Return | None:
    """Of a transfer that we have as paid, or that is open and that no check will settle."""
    is_ = change.status(transfer)
    is_open = is_ is TransferStatus.PAID or (is_ in LIVE and not change.settings(transfer).can_check)
    return tally.undoing if is_open and _stated(transfer).returned else None


def _finding_of_debit(change: Change, transfer: Transfer, line: Movement) -> Finding:
    surprise = surprise_of_payment(change, transfer)
    if surprise and surprise.kind is DiscrepancyKind.PAID_TWICE:
        kind, alert = DiscrepancyKind.PAID_TWICE, AlertKind.PAID_TWICE
        detail = f"The payout was paid another way, and a statement shows a debit for this transfer too ({line.where})."
    else:
        kind, alert = DiscrepancyKind.PAID_BUT_NOT_RECORDED, AlertKind.PAID_LATE
        detail = f"We do not have this transfer as paid, and a statement shows a debit with no refund ({line.where})."
    return Finding(kind, detail, alert, 0, line.amount, line.currency, line.day)


def _rests_on_a_reply(change: Change, transfer: Transfer, kind: DiscrepancyKind, occurrence: int) -> bool:
    """The partner or two people have since said the same, and that shares the statement's discrepancy."""
    is_ = change.status(transfer)
    if occurrence:
        return False
    if kind is DiscrepancyKind.RETURNED:
        return is_ is TransferStatus.RETURNED
    if kind in (DiscrepancyKind.PAID_BUT_NOT_RECORDED, DiscrepancyKind.PAID_TWICE):
        return is_ is TransferStatus.PAID and _stated(transfer).was_disputed
    return transfer.evidence.mismatch_at not in (None, _stated(transfer).mismatch_at)
