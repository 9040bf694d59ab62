"""A paid payout that we ask to have back. Asking moves no money: only the partner's word makes it returned."""

from decimal import Decimal

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.policy.change import Change, DiscrepancyFinding
from payouts.policy.facts import AskBack, NotAllowedError, NoteReplacement, Reply, WithdrawRecall
from payouts.policy.operator_actions import refuse_if_unseen, refuse_while_deciding, require_state
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import DiscrepancyKind, State, TransferOutcome
from payouts.policy.transfer_status import TransferStatus, is_said_to_be_back


def ask_back(change: Change, fact: AskBack) -> None:
    """One that is returned already was asked back outside the desk, and its reversal was taken for a fault."""
    payout = change.payout
    refuse_if_unseen(payout, fact.seen)
    require_state(payout, State.PAID, State.RETURNED)
    refuse_while_deciding(payout)
    if payout.control.recalled:
        raise NotAllowedError("It is already recalled.")
    transfer = _paid_transfer(change) if payout.state is State.PAID else _returned_transfer(change)
    payout.control.recalled = transfer.number
    if payout.state is State.RETURNED:
        transfer.failure_code = payout.error_code = None
        change.clear(transfer, DiscrepancyKind.RETURNED)
    detail = "It went to the wrong account, and we ask the partner to reverse it."
    change.discrepancy(transfer, DiscrepancyFinding(DiscrepancyKind.RECALL, detail))
    change.record("payout.recalled", fact.actor, fact.reason)
    change.announce("recall", fact.actor, fact.reason)


def _paid_transfer(change: Change) -> Transfer:
    """The first that was paid. Any later one is owed already, as paid twice."""
    if not change.paid:
        raise NotAllowedError("It was paid another way, so there is no partner to ask.")
    transfer = min(change.paid, key=lambda each: each.evidence.paid_at or change.now)
    if change.contested or is_said_to_be_back(transfer.evidence):
        raise NotAllowedError("The money may have come back already. Settle that first, and then mark it as recalled.")
    return transfer


def _returned_transfer(change: Change) -> Transfer:
    returned = [each for each in change.payout.transfers if change.status(each) is TransferStatus.RETURNED]
    if not returned:
        raise NotAllowedError("Its return is in question. Settle that first.")
    return returned[-1]


def withdraw(change: Change, fact: WithdrawRecall) -> None:
    control = change.payout.control
    require_state(change.payout, State.PAID)
    if not control.recalled:
        raise NotAllowedError("It is not recalled.")
    if control.replaced_by:  # or one person would undo what two approved
        raise NotAllowedError(f"{control.replaced_by} replaces it. Take that link away first.")
    change.clear(change.payout.transfer(control.recalled), DiscrepancyKind.RECALL)
    control.recalled = 0
    change.record("payout.recall_withdrawn", fact.actor, fact.reason)
    change.announce("withdraw_recall", fact.actor, fact.reason)


def note_replacement(change: Change, fact: NoteReplacement) -> None:
    control = change.payout.control
    if not (control.recalled or control.replaced_by):
        raise NotAllowedError("It is not recalled.")
    if fact.reference == change.payout.reference:
        raise NotAllowedError("A payout cannot replace itself.")
    if fact.reference != control.replaced_by:
        control.replaced_by = fact.reference
        change.record("payout.replaced" if fact.reference else "payout.not_replaced", fact.actor, fact.reference)
        change.announce("replace", fact.actor, fact.reason)


def amount_back(payout: Payout) -> Decimal:
    """Of a recalled one, also where only a statement shows it as yet."""
    if not payout.control.recalled:
        return Decimal()
    transfer = payout.transfer(payout.control.recalled)
    evidence = transfer.evidence
    statements = evidence.statements
    if statements and statements.repaid_at:  # they show the money out still, as after one of two debits came back
        return Decimal()
    is_back = transfer.milestones.outcome is TransferOutcome.RETURNED or (statements and statements.returned)
    return evidence.short_recall or payout.amount if is_back else Decimal()


def without_fault(change: Change, transfer: Transfer, reply: Reply) -> Reply:
    """Many vendors report a reversal as a failure. One that we asked for is nobody's fault."""
    reading = reply.reading
    is_reversal = reply.kind is not CallKind.SEND and reading.verdict in (Verdict.FAILED, Verdict.RETURNED)
    if not (is_reversal and change.payout.control.recalled and transfer.evidence.paid_at):
        return reply
    is_weak = reading.confirm or reading.code is ErrorCode.UNRECOGNISED
    return replace(reply, reading=replace(reading, error=None, confirm=is_weak))
