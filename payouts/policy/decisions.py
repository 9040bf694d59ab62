"""A decision by two people: proposed, approved, checked afresh, and then applied or not.

A function that says what forbids one returns the reason in words for people, or nothing where there is none.
"""

from datetime import datetime

from msgspec.structs import replace

from partners.readings import Verdict
from payouts.policy.change import Change, DecisionRow
from payouts.policy.corrections import take_back_payment, take_back_return
from payouts.policy.derived_state import DerivedState
from payouts.policy.effects import flag_money_moved
from payouts.policy.facts import Approve, NotAllowedError, Propose, Reject
from payouts.policy.operator_actions import (
    DISPUTED,
    checkable_transfers,
    obstacle_to_new_start,
    obstacle_to_routing,
    refuse_if_unseen,
    refuse_while_deciding,
    require_state,
    start_afresh,
    takes_two_to_send,
)
from payouts.policy.snapshot import OpenDecision, Transfer
from payouts.policy.states import Debit, DecisionKind, DecisionState, Reason, State
from payouts.policy.transfer_status import (
    TransferStatus,
    all_sends_ended,
    allows_new_transfer,
    ask_again_soon_at,
    has_exhausted_checks,
    is_contested,
    is_debited,
    is_failure_confirmed,
    is_said_to_be_back,
    last_active_at,
    later,
    not_found_counts_from,
)

DEAD_LETTER_DECISIONS = (DecisionKind.PAID_OUTSIDE, DecisionKind.CORRECT_RECIPIENT, DecisionKind.SEND_AGAIN)


def propose(change: Change, fact: Propose) -> None:
    payout, kind = change.payout, fact.decision.kind
    refuse_if_unseen(payout, fact.seen)
    if kind in DEAD_LETTER_DECISIONS:
        require_state(payout, State.DEAD_LETTER)
    refuse_while_deciding(payout)
    if any(send.verdict is None for each in payout.transfers for send in each.evidence.sends):
        raise NotAllowedError("A send is in flight. Wait for its reply.")
    numbers = tuple(each.number for each in _transfers_in_question(change, kind, fact.transfer))
    decision = replace(
        fact.decision, transfers=numbers, proposed_at=change.now, is_repeat=payout.control.said_paid_outside
    )
    decision = replace(decision, corrects=_is_correction(change, kind))
    if numbers and fact.transfer and numbers != (fact.transfer,):
        raise NotAllowedError("The answer is about one transfer, and another is in question.")
    if refusal := _obstacle(change, decision) or (fact.in_bulk and _obstacle_to_bulk(change, kind, fact.transfer)):
        raise NotAllowedError(refusal)
    payout.control.decision = decision
    payout.control.said_paid_outside |= kind is DecisionKind.PAID_OUTSIDE
    _record(change, DecisionState.PROPOSED, decision.proposed_by, fact.reason)
    if fact.alone:
        _approve(change, "", "Two-person approval is switched off.")


def approve(change: Change, fact: Approve) -> None:
    decision = _open_decision(change, fact.decision_id)
    if decision.approved_at:
        raise NotAllowedError("This decision is already approved.")
    _approve(change, fact.actor, fact.reason)


def reject(change: Change, fact: Reject) -> None:
    decision = _open_decision(change, fact.decision_id)
    still_stands = fact.is_agreed or (decision.is_repeat and fact.is_own)
    if decision.kind is DecisionKind.PAID_OUTSIDE and not still_stands:
        change.payout.control.said_paid_outside = False
    _end(change, DecisionState.REJECTED, fact.reason, fact.actor)


def lapse(change: Change, why: str) -> None:
    """People were about to act on the payout, so it does not go out again behind their backs."""
    if change.payout.control.decision:
        change.payout.control.halted = True
        _end(change, DecisionState.LAPSED, why)


def lapse_if_changed(change: Change, derived: DerivedState) -> bool:
    """People decide on the payout as they saw it."""
    payout = change.payout
    is_same = derived.state is payout.state and payout.reason in (derived.reason, Reason.PARKED)
    if is_same or not (decision := payout.control.decision):
        return False
    # Word that a transfer was paid is not dropped for news of another, or for the partner's silence.
    is_its_own_news = (
        derived.transfer and derived.transfer.number in decision.transfers and derived.transfer in change.live
    )
    if decision.kind is DecisionKind.PAID and not is_its_own_news:
        return False
    why = f" ({derived.reason.in_words.lower()})" if derived.reason and derived.state is State.UNSURE else ""
    now_is = "known not to have moved" if derived.state in (State.QUEUED, State.DEAD_LETTER) else derived.state.in_words
    lapse(change, f"The payout has changed: it is now {now_is}{why}.")
    return True


def fresh_checks_due(change: Change) -> list[tuple[datetime, Transfer]]:
    """The checks that an approved decision is waiting for, each with its time."""
    decision = change.payout.control.decision
    if not (decision and decision.approved_at):
        return []
    due = []
    for transfer in map(change.payout.transfer, decision.transfers):
        evidence, settings, at = transfer.evidence, change.settings(transfer), _fresh_from(change, decision, transfer)
        has_tried = later(evidence.checked_at, at)
        if not settings.can_check or later(evidence.answered_at, at) or (has_tried and has_exhausted_checks(evidence)):
            continue
        due.append((ask_again_soon_at(transfer, settings) if later(evidence.asked_at, at) else at, transfer))
    return due


def conclude(change: Change) -> None:
    """Applies the open decision once its fresh checks are in, or lets it lapse."""
    payout, decision = change.payout, change.payout.control.decision
    if decision is None:
        return
    if why := _why_outdated(change, decision):
        lapse(change, why)
    elif decision.kind is DecisionKind.NOT_PAID and _is_confirmed_by_partner(change, decision):
        payout.control.halted = True
        state = DecisionState.APPLIED if decision.approved_at else DecisionState.LAPSED
        needless = "" if decision.approved_at else ", so no decision was needed"
        _end(change, state, f"The partner says that it did not pay{needless}.")
    elif decision.approved_at and not fresh_checks_due(change):
        transfers = [payout.transfer(number) for number in decision.transfers]
        refusals = [*(_veto(change, decision, each) for each in transfers), _obstacle(change, decision)]
        if refusal := next(filter(None, refusals), ""):
            lapse(change, refusal)
        else:
            _apply(change, decision, transfers)


def _fresh_from(change: Change, decision: OpenDecision, transfer: Transfer) -> datetime:
    """A "not found" proves nothing while a send in doubt may still be on its way."""
    at, evidence = decision.approved_at, transfer.evidence
    assert at
    if decision.kind is DecisionKind.NOT_PAID and not evidence.acknowledged_at:
        return max(at, not_found_counts_from(evidence, change.settings(transfer)) or at)
    return at


def _is_confirmed_by_partner(change: Change, decision: OpenDecision) -> bool:
    """By the partner, which cannot speak for a send that was never reported."""
    if decision.corrects:
        return any(change.status(change.payout.transfer(n)) is TransferStatus.RETURNED for n in decision.transfers)
    return not (change.payout.control.resend_claim or _transfers_in_question(change, decision.kind))


def _apply(change: Change, decision: OpenDecision, transfers: list[Transfer]) -> None:
    payout, control = change.payout, change.payout.control
    if decision.kind in (DecisionKind.CORRECT_RECIPIENT, DecisionKind.SEND_AGAIN):
        payout.recipient, control.ledger_refund_noted = decision.recipient or payout.recipient, False
        start_afresh(change)
    elif decision.kind is DecisionKind.PAID_OUTSIDE:
        control.paid_outside = True
    elif decision.kind is DecisionKind.PAID:
        _mark_paid(change, decision, transfers[0])
    else:
        control.halted, control.resend_claim = True, None
        if decision.corrects and not transfers:
            control.paid_outside, control.said_paid_outside, control.paid_withdrawn = False, False, True
        for transfer in transfers:
            _mark_not_paid(change, decision, transfer)
    _end(change, DecisionState.APPLIED, "")


def _mark_paid(change: Change, decision: OpenDecision, transfer: Transfer) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    if was is TransferStatus.RETURNED:
        take_back_return(change, transfer)
    evidence.paid_at, evidence.decided_unpaid_at, evidence.unchecked_since = change.now, None, None
    if evidence.statements and evidence.statements.debit is Debit.FINAL:
        evidence.update_statements(paid_at=change.now, is_confirmed=True)
    elif evidence.statements:
        evidence.update_statements(is_confirmed=True)
    transfer.partner_reference = decision.partner_reference or transfer.partner_reference
    flag_money_moved(change, transfer, was)


def _mark_not_paid(change: Change, decision: OpenDecision, transfer: Transfer) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    if was is TransferStatus.PAID and is_said_to_be_back(evidence):
        evidence.returned = True
    else:
        if was is TransferStatus.PAID and not is_contested(evidence):
            take_back_payment(change, transfer)
        evidence.decided_unpaid_at = _fresh_from(change, decision, transfer)
        transfer.failure_code = transfer.failure_code or decision.code
    evidence.unchecked_since = None
    if evidence.statements:
        evidence.update_statements(debited_at=None)
    flag_money_moved(change, transfer, was)


def _approve(change: Change, actor: str, note: str) -> None:
    control = change.payout.control
    assert control.decision
    control.decision = replace(control.decision, approved_at=change.now)
    for transfer in change.payout.transfers:
        transfer.evidence.misses = 0
    change.rows.append(DecisionRow(change.payout.id, control.decision.id, DecisionState.APPROVED, ""))
    _record(change, DecisionState.APPROVED, actor, note)


def _end(change: Change, state: DecisionState, outcome: str, actor: str = "") -> None:
    decision = change.payout.control.decision
    assert decision
    _record(change, state, actor, outcome)
    if state is DecisionState.APPLIED:
        change.announce(decision.kind, decision.proposed_by, decision.reason)
    change.payout.control.decision = None
    change.rows = [row for row in change.rows if not (isinstance(row, DecisionRow) and row.id == decision.id)]
    change.rows.append(DecisionRow(change.payout.id, decision.id, state, outcome))


def _record(change: Change, state: DecisionState, actor: str, note: str) -> None:
    assert change.payout.control.decision
    change.record(f"decision.{state}", actor, f"{change.payout.control.decision.kind.in_words}. {note}")


def _open_decision(change: Change, decision_id: str) -> OpenDecision:
    decision = change.payout.control.decision
    if decision is None or decision.id != decision_id:
        raise NotAllowedError("This decision is no longer open.")
    return decision


def _transfers_in_question(change: Change, kind: DecisionKind, named: int | None = None) -> list[Transfer]:
    """Evidence that names a transfer as paid counts even if we have closed it."""
    payout = change.payout
    if kind in DEAD_LETTER_DECISIONS:
        return checkable_transfers(change, payout.transfers)
    doubted = _transfers_in_doubt(change)
    if _is_correction(change, kind):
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


def _is_correction(change: Change, kind: DecisionKind) -> bool:
    """People say that a payout is not what its evidence has made it."""
    overruled = {DecisionKind.PAID: State.RETURNED, DecisionKind.NOT_PAID: State.PAID}
    return change.payout.state is overruled.get(kind) and not _transfers_in_doubt(change)


def _transfers_in_doubt(change: Change) -> list[Transfer]:
    known = change.live + change.contested
    unchecked = [each for each in change.payout.transfers if each.evidence.unchecked_since and each not in known]
    return known + [each for each in unchecked if change.status(each) is TransferStatus.UNMOVED]


def _obstacle(change: Change, decision: OpenDecision) -> str:
    """To proposing it, and later to applying it."""
    payout = change.payout
    if decision.recipient == payout.recipient:
        return "The recipient is unchanged."
    if decision.kind is DecisionKind.SEND_AGAIN:
        if not takes_two_to_send(payout):
            return "It needs no second person: one person can retry it."
        return obstacle_to_new_start(change) or obstacle_to_routing(change, payout)
    if decision.kind is DecisionKind.CORRECT_RECIPIENT:
        corrected = decision.recipient and replace(payout, recipient=decision.recipient)
        return obstacle_to_new_start(change) or (obstacle_to_routing(change, corrected) if corrected else "")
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


def _obstacle_to_bulk(change: Change, kind: DecisionKind, named: int | None) -> str:
    """One piece of evidence for many payouts does not explain what is odd about one."""
    if any(each.evidence.mismatch_at for each in change.payout.transfers):
        return "The partner said that it paid another amount, currency or account. Decide it on its own page."
    if _is_correction(change, kind):
        return f"It is {change.payout.state}. Correct that on its own page."
    if kind not in DEAD_LETTER_DECISIONS and not named and (change.contested or len(change.live) > 1):
        return "The partner's replies disagree, or several transfers are in question. Decide it on its own page."
    return ""


def _why_outdated(change: Change, decision: OpenDecision) -> str:
    """By news since it was proposed."""
    payout = change.payout
    about = (
        payout.transfers if decision.kind in DEAD_LETTER_DECISIONS else [payout.transfer(n) for n in decision.transfers]
    )
    is_paid = any(change.status(each) is TransferStatus.PAID and not is_contested(each.evidence) for each in about)
    if is_paid and not (decision.corrects and decision.kind is DecisionKind.NOT_PAID):
        needless = ", so no decision was needed" if decision.kind is DecisionKind.PAID else ""
        return f"The partner says that it paid{needless}."
    if decision.kind in DEAD_LETTER_DECISIONS:
        return "A transfer may still be paid." if change.live else ""
    if decision.kind is DecisionKind.PAID:
        return "The partner says that the transfer failed." if _is_denied(decision, about[0]) else ""
    if any(
        each.evidence.statements and later(each.evidence.statements.debited_at, decision.proposed_at) for each in about
    ):
        return "A statement has since shown a debit for it, or been withdrawn."
    if decision.corrects:
        return "A transfer is now in question." if change.live else ""
    others = [each for each in _transfers_in_question(change, decision.kind) if each.number not in decision.transfers]
    return "Another transfer is now in question too." if others else ""


def _is_denied(decision: OpenDecision, transfer: Transfer) -> bool:
    """A partner that only repeats itself does not overrule two people and its own statement."""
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


def _veto(change: Change, decision: OpenDecision, transfer: Transfer) -> str:
    """By the fresh check, or the lack of one."""
    evidence = transfer.evidence
    answer = evidence.answer if later(evidence.checked_at, decision.approved_at) else None
    if decision.kind is DecisionKind.PAID:
        return _veto_paid(change, decision, transfer, answer)
    if answer is Verdict.FAILED:
        return "" if is_failure_confirmed(evidence) else "The partner says that it failed, but that must be read twice."
    is_old_word = answer is Verdict.PAID and decision.corrects and is_said_to_be_back(evidence)
    if later(evidence.acknowledged_at, decision.approved_at) and not is_old_word:
        return f"The partner says that it {'paid' if answer is Verdict.PAID else 'has the transfer'}."
    if decision.written_word or decision.kind in DEAD_LETTER_DECISIONS or _is_shown_back(transfer):
        return ""
    if is_old_word:
        return "The partner says that it paid, so this needs its written word that the money came back."
    if answer is not Verdict.NOT_FOUND and (unproven := change.payout.control.unproven_not_found):
        return f"The partner says “not found”, but {unproven.why.in_words}. This needs its written word."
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
    # A receipt overrules "not found", until the partner's own deadline has made that final.
    has_receipt = decision.partner_reference and change.status(transfer) is not TransferStatus.UNMOVED
    return "" if has_receipt else "The partner cannot find the transfer, so this needs its written word."
