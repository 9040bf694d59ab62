"""The course of a decision: proposed, approved, checked afresh, and then applied or not."""

from datetime import datetime

from msgspec.structs import replace

from payouts.policy.change import Change, DecisionRow
from payouts.policy.corrections import take_back_payment, take_back_return
from payouts.policy.decision_rules import (
    OF_DEAD_LETTERS,
    in_question,
    is_correction,
    obstacle,
    outdated,
    too_tangled_for_bulk,
    veto,
)
from payouts.policy.derived_state import DerivedState
from payouts.policy.effects import notice_money
from payouts.policy.facts import Approve, NotAllowedError, Propose, Reject
from payouts.policy.operator_actions import refuse_if_unseen, refuse_while_deciding, require_state, start_afresh
from payouts.policy.schedule import ask_again_soon_at
from payouts.policy.snapshot import OpenDecision, Transfer
from payouts.policy.states import Debit, DecisionKind, DecisionState, Reason, State
from payouts.policy.transfer_status import (
    TransferStatus,
    is_beyond_asking,
    is_contested,
    is_said_to_be_back,
    later,
    not_found_counts_from,
)


def propose(change: Change, fact: Propose) -> None:
    payout, kind = change.payout, fact.decision.kind
    refuse_if_unseen(payout, fact.seen)
    if kind in OF_DEAD_LETTERS:
        require_state(payout, State.DEAD_LETTER)
    refuse_while_deciding(payout)
    if any(send.verdict is None for each in payout.transfers for send in each.evidence.sends):
        raise NotAllowedError("A send is in flight. Wait for its reply.")
    numbers = tuple(each.number for each in in_question(change, kind, fact.transfer))
    decision = replace(
        fact.decision, transfers=numbers, proposed_at=change.now, is_repeat=payout.control.said_paid_outside
    )
    decision = replace(decision, corrects=is_correction(change, kind))
    if numbers and fact.transfer and numbers != (fact.transfer,):
        raise NotAllowedError("The answer is about one transfer, and another is in question.")
    if refusal := obstacle(change, decision) or (fact.in_bulk and too_tangled_for_bulk(change, kind, fact.transfer)):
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
    if decision.kind is DecisionKind.PAID_OUTSIDE and not (decision.is_repeat and fact.is_own):
        change.payout.control.said_paid_outside = False
    _end(change, DecisionState.REJECTED, fact.reason, fact.actor)


def lapse(change: Change, why: str) -> None:
    """People were about to act on the payout, so it does not go out again behind their backs."""
    if change.payout.control.decision:
        change.payout.control.halted = True
        _end(change, DecisionState.LAPSED, why)


def lapse_if_changed(change: Change, seen: DerivedState) -> bool:
    """People decide on the payout as they saw it."""
    payout = change.payout
    is_same = seen.state is payout.state and payout.reason in (seen.reason, Reason.PARKED)
    if is_same or not (decision := payout.control.decision):
        return False
    # Word that a transfer was paid is not dropped for news of another, or for the partner's silence.
    is_its_own_news = seen.transfer and seen.transfer.number in decision.transfers and seen.transfer in change.live
    if decision.kind is DecisionKind.PAID and not is_its_own_news:
        return False
    why = f" ({seen.reason.replace('_', ' ')})" if seen.reason and seen.state is State.UNSURE else ""
    now_is = "known not to have moved" if seen.state in (State.QUEUED, State.DEAD_LETTER) else seen.state.in_words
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
        if not settings.can_check or later(evidence.answered_at, at) or (has_tried and is_beyond_asking(evidence)):
            continue
        due.append((ask_again_soon_at(transfer, settings) if later(evidence.asked_at, at) else at, transfer))
    return due


def _fresh_from(change: Change, decision: OpenDecision, transfer: Transfer) -> datetime:
    """A "not found" proves nothing while a send in doubt may still be on its way."""
    at, evidence = decision.approved_at, transfer.evidence
    assert at
    if decision.kind is DecisionKind.NOT_PAID and not evidence.acknowledged_at:
        return max(at, not_found_counts_from(evidence, change.settings(transfer)) or at)
    return at


def conclude(change: Change) -> None:
    """Applies the open decision once its fresh checks are in, or lets it lapse."""
    payout, decision = change.payout, change.payout.control.decision
    if decision is None:
        return
    if why := outdated(change, decision):
        lapse(change, why)
    elif decision.kind is DecisionKind.NOT_PAID and _is_borne_out(change, decision):
        payout.control.halted = True
        state = DecisionState.APPLIED if decision.approved_at else DecisionState.LAPSED
        _end(change, state, "The partner says that it did not pay.")
    elif decision.approved_at and not fresh_checks_due(change):
        transfers = [payout.transfer(number) for number in decision.transfers]
        refusals = [*(veto(change, decision, each) for each in transfers), obstacle(change, decision)]
        if refusal := next(filter(None, refusals), ""):
            lapse(change, refusal)
        else:
            _apply(change, decision, transfers)


def _is_borne_out(change: Change, decision: OpenDecision) -> bool:
    """By the partner, which cannot speak for a send that was never reported."""
    if decision.corrects:
        return any(change.status(change.payout.transfer(n)) is TransferStatus.RETURNED for n in decision.transfers)
    return not (change.payout.control.resend_claim or in_question(change, decision.kind))


def _apply(change: Change, decision: OpenDecision, transfers: list[Transfer]) -> None:
    payout, control = change.payout, change.payout.control
    if decision.kind is DecisionKind.CORRECT_RECIPIENT:
        assert decision.recipient
        payout.recipient = decision.recipient
        start_afresh(change)
    elif decision.kind is DecisionKind.SEND_AGAIN:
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
    notice_money(change, transfer, was)


def _mark_not_paid(change: Change, decision: OpenDecision, transfer: Transfer) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    if was is TransferStatus.PAID and is_said_to_be_back(evidence):
        evidence.returned = True
    else:
        if was is TransferStatus.PAID and not is_contested(evidence):
            take_back_payment(change, transfer)
        evidence.decided_unpaid_at = _fresh_from(change, decision, transfer)
    evidence.unchecked_since = None
    if evidence.statements:
        evidence.update_statements(debited_at=None)
    notice_money(change, transfer, was)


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
