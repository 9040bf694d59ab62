"""What a decision is about, and what forbids it. Each reason is for people, and is empty where there is none."""

from msgspec.structs import replace

from partners.readings import Verdict
from payouts.policy.change import Change
from payouts.policy.operator_actions import DISPUTED, askable, lack_of_route, obstacle_to_new_start, takes_two_to_send
from payouts.policy.snapshot import OpenDecision, Transfer
from payouts.policy.states import Debit, DecisionKind, Reason, State
from payouts.policy.transfer_status import (
    TransferStatus,
    all_sends_ended,
    allows_new_transfer,
    is_contested,
    is_debited,
    is_read_enough,
    is_said_to_be_back,
    last_active_at,
    later,
)

OF_DEAD_LETTERS = (DecisionKind.PAID_OUTSIDE, DecisionKind.CORRECT_RECIPIENT, DecisionKind.SEND_AGAIN)


def in_question(change: Change, kind: DecisionKind, named: int | None = None) -> list[Transfer]:
    """Evidence that names a transfer as paid is heard even if we have closed it."""
    payout = change.payout
    if kind in OF_DEAD_LETTERS:
        return askable(change, payout.transfers)
    doubted = _doubted(change)
    if is_correction(change, kind):
        wrong = TransferStatus.RETURNED if kind is DecisionKind.PAID else TransferStatus.PAID
        found = [each for each in sorted(payout.transfers, key=last_active_at) if change.status(each) is wrong]
        return ([each for each in found if is_said_to_be_back(each.evidence)] or found)[-1:]
    if kind is DecisionKind.PAID and named:
        unpaid = [each for each in payout.transfers if change.status(each) is TransferStatus.UNMOVED]
        return [each for each in doubted + unpaid if each.number == named]
    if kind is DecisionKind.PAID:
        return sorted(doubted, key=last_active_at)[-1:]
    if payout.control.stopped or payout.state in (State.PAID, State.DEAD_LETTER):
        return doubted
    return doubted + [
        each
        for each in payout.transfers
        if change.status(each) is TransferStatus.UNMOVED and not allows_new_transfer(each, change.settings(each))
    ]


def is_correction(change: Change, kind: DecisionKind) -> bool:
    """People say that a payout is not what its evidence has made it."""
    overruled = {DecisionKind.PAID: State.RETURNED, DecisionKind.NOT_PAID: State.PAID}
    return change.payout.state is overruled.get(kind) and not _doubted(change)


def _doubted(change: Change) -> list[Transfer]:
    known = change.live + change.contested
    unchecked = [each for each in change.payout.transfers if each.evidence.unchecked_since and each not in known]
    return known + [each for each in unchecked if change.status(each) is TransferStatus.UNMOVED]


def obstacle(change: Change, decision: OpenDecision) -> str:
    """To proposing it, and later to applying it."""
    payout = change.payout
    if decision.recipient == payout.recipient:
        return "The recipient is unchanged."
    if decision.kind is DecisionKind.SEND_AGAIN:
        if not takes_two_to_send(payout):
            return "It needs no second person: one person can retry it."
        return obstacle_to_new_start(change) or lack_of_route(change, payout)
    if decision.kind is DecisionKind.CORRECT_RECIPIENT:
        corrected = decision.recipient and replace(payout, recipient=decision.recipient)
        return obstacle_to_new_start(change) or (lack_of_route(change, corrected) if corrected else "")
    if decision.kind is DecisionKind.PAID_OUTSIDE:
        return DISPUTED if change.disputed else ""
    if payout.state is State.SENDING:
        return "A send is in flight. Wait for its reply."
    needs_no_transfer = payout.control.paid_outside or payout.reason is Reason.CLAIMED
    if not (decision.transfers or (decision.kind is DecisionKind.NOT_PAID and needs_no_transfer)):
        return f"It is {payout.state.in_words}, with no transfer in question."
    unshown = [each for each in map(payout.transfer, decision.transfers) if not _is_shown_back(each)]
    if decision.kind is DecisionKind.NOT_PAID and not (change.context.can_check(unshown) or decision.written_word):
        return "The partner cannot be checked, so this needs its written word."
    return ""


def too_tangled_for_bulk(change: Change, kind: DecisionKind, named: int | None) -> str:
    """One piece of evidence for many payouts does not explain what is odd about one."""
    if any(each.evidence.mismatch_at for each in change.payout.transfers):
        return "The partner said that it paid another amount, currency or account. Decide it on its own page."
    if is_correction(change, kind):
        return f"It is {change.payout.state}. Correct that on its own page."
    if kind not in OF_DEAD_LETTERS and not named and (change.contested or len(change.live) > 1):
        return "The partner's replies disagree, or several transfers are in question. Decide it on its own page."
    return ""


def outdated(change: Change, decision: OpenDecision) -> str:
    """By news since it was proposed."""
    payout = change.payout
    about = payout.transfers if decision.kind in OF_DEAD_LETTERS else [payout.transfer(n) for n in decision.transfers]
    is_paid = any(change.status(each) is TransferStatus.PAID and not is_contested(each.evidence) for each in about)
    if is_paid and not (decision.corrects and decision.kind is DecisionKind.NOT_PAID):
        return "The partner says that it paid."
    if decision.kind in OF_DEAD_LETTERS:
        return "A transfer may still be paid." if change.live else ""
    if decision.kind is DecisionKind.PAID:
        return "The partner says that the transfer failed." if _is_denied(decision, about[0]) else ""
    if any(
        each.evidence.statements and later(each.evidence.statements.debited_at, decision.proposed_at) for each in about
    ):
        return "A statement has since shown a debit for it, or been withdrawn."
    if decision.corrects:
        return "A transfer is now in question." if change.live else ""
    others = [each for each in in_question(change, decision.kind) if each.number not in decision.transfers]
    return "Another transfer is now in question too." if others else ""


def _is_denied(decision: OpenDecision, transfer: Transfer) -> bool:
    """A partner that only repeats itself does not outweigh two people and its own statement."""
    evidence, since = transfer.evidence, decision.proposed_at
    is_shown = evidence.statements is not None and evidence.statements.debit is Debit.FINAL
    if decision.corrects:
        says_returned = evidence.answer is Verdict.RETURNED and later(evidence.checked_at, since)
        return not is_shown and (says_returned or later(evidence.failed_at, since))
    return evidence.returned or later(evidence.first_failed_at if is_shown else evidence.failed_at, since)


def _is_shown_back(transfer: Transfer) -> bool:
    """A statement's return is the partner's written word."""
    evidence = transfer.evidence
    return bool(evidence.paid_at and evidence.statements and evidence.statements.returned)


def veto(change: Change, decision: OpenDecision, transfer: Transfer) -> str:
    """By the fresh check, or the lack of one."""
    evidence = transfer.evidence
    answer = evidence.answer if later(evidence.checked_at, decision.approved_at) else None
    if decision.kind is DecisionKind.PAID:
        return _veto_paid(change, decision, transfer, answer)
    if answer is Verdict.FAILED:
        return "" if is_read_enough(evidence) else "The partner says that it failed, but that must be read twice."
    is_old_word = answer is Verdict.PAID and decision.corrects and is_said_to_be_back(evidence)
    if later(evidence.acknowledged_at, decision.approved_at) and not is_old_word:
        return f"The partner says that it {'paid' if answer is Verdict.PAID else 'has the transfer'}."
    if decision.written_word or decision.kind in OF_DEAD_LETTERS or _is_shown_back(transfer):
        return ""
    if is_old_word:
        return "The partner says that it paid, so this needs its written word that the money came back."
    if answer is not Verdict.NOT_FOUND and (disbelief := change.payout.control.unproven_not_found):
        return f"The partner says “not found”, but {disbelief.why.in_words}. This needs its written word."
    if answer is not Verdict.NOT_FOUND:
        return "The partner could not be checked, so this needs its written word."
    if evidence.acknowledged_at:
        return "The partner once had the transfer, so “not found” proves nothing. This needs its written word."
    if is_debited(evidence) and evidence.statements and evidence.statements.debit is not Debit.WITHDRAWN:
        return "A statement shows a debit, so “not found” proves nothing. This needs the partner's written word."
    if not all_sends_ended(evidence):
        return "A send never reported back and may still arrive, so this needs the partner's written word."
    return ""


def _veto_paid(change: Change, decision: OpenDecision, transfer: Transfer, answer: Verdict | None) -> str:
    evidence = transfer.evidence
    stated_at = evidence.statements.mismatch_at if evidence.statements else None
    was_stated = stated_at == evidence.mismatch_at and later(decision.proposed_at, stated_at)
    if evidence.mismatch_at and not (was_stated or change.payout.reason is Reason.MISMATCH):
        return "The partner says that it paid another amount, currency or account."
    if answer is not Verdict.NOT_FOUND or decision.written_word:
        return ""
    # A receipt outweighs "not found", until the partner's own deadline has made that final.
    has_receipt = decision.partner_reference and change.status(transfer) is not TransferStatus.UNMOVED
    return "" if has_receipt else "The partner cannot find the transfer, so this needs its written word."
