"""What takes two people and then a fresh check."""

from datetime import datetime

from msgspec.structs import replace

from partners.readings import Verdict
from payouts.policy.change import Change, DecisionRow
from payouts.policy.consequences import notice_payment
from payouts.policy.facts import Approve, NotAllowedError, Propose, Reject
from payouts.policy.outlook import Outlook
from payouts.policy.people import (
    askable,
    lack_of_route,
    obstacle_to_new_start,
    refuse_while_deciding,
    require,
    start_afresh,
)
from payouts.policy.snapshot import OpenDecision, Transfer
from payouts.policy.standing import (
    Standing,
    all_sends_ended,
    allows_new_transfer,
    last_active_at,
    later,
    not_found_counts_from,
)
from payouts.policy.states import DecisionKind, DecisionState, Reason, State

_OF_DEAD_LETTERS = (DecisionKind.PAID_OUTSIDE, DecisionKind.CORRECT_RECIPIENT)
_NOT_OVER = [state for state in State if state not in (State.PAID, State.DEAD_LETTER)]


def propose(change: Change, fact: Propose) -> None:
    payout, decision = change.payout, fact.decision
    require(change, fact.seen, *([State.DEAD_LETTER] if decision.kind in _OF_DEAD_LETTERS else _NOT_OVER))
    refuse_while_deciding(payout)
    if any(send.verdict is None for each in payout.transfers for send in each.evidence.sends):
        raise NotAllowedError("A send is in flight. Wait for its reply.")
    if obstacle := _obstacle(change, decision):
        raise NotAllowedError(obstacle)
    payout.course.decision = decision
    _record(change, DecisionState.PROPOSED, decision.proposed_by, fact.reason)
    if fact.alone:
        _approve(change, "", "Two-person approval is switched off.")


def approve(change: Change, fact: Approve) -> None:
    decision = _open_decision(change, fact.decision_id)
    if decision.approved_at:
        raise NotAllowedError("This decision is already approved.")
    if fact.actor == decision.proposed_by:
        raise NotAllowedError("Nobody approves their own decision.")
    _approve(change, fact.actor, fact.reason)


def reject(change: Change, fact: Reject) -> None:
    _open_decision(change, fact.decision_id)
    _end(change, DecisionState.REJECTED, fact.reason, fact.actor)


def lapse(change: Change, why: str) -> None:
    if change.payout.course.decision:
        _end(change, DecisionState.LAPSED, why)


def lapse_if_changed(change: Change, seen: Outlook) -> bool:
    """People decide on the payout as they saw it."""
    payout = change.payout
    is_same = seen.state is payout.state and payout.reason in (seen.reason, Reason.PARKED)
    if is_same or not payout.course.decision:
        return False
    payout.course.halted = True  # people were about to act on it, so it does not go out again behind their backs
    why = f" ({seen.reason.replace('_', ' ')})" if seen.reason else ""
    lapse(change, f"The payout has changed: it is now {seen.state.in_words}{why}.")
    return True


def fresh_checks_due(change: Change) -> list[tuple[datetime, Transfer]]:
    """The checks that an approved decision is waiting for, each with the time after which it must begin."""
    decision = change.payout.course.decision
    if not (decision and decision.approved_at):
        return []
    due = []
    for transfer in _in_question(change, decision):
        evidence, terms, at = transfer.evidence, change.terms(transfer), decision.approved_at
        if decision.kind is DecisionKind.NOT_PAID and not evidence.acknowledged_at:
            at = max(at, not_found_counts_from(evidence, terms) or at)
        if terms.can_check and not later(evidence.checked_at, at):
            due.append((at, transfer))
    return due


def conclude(change: Change) -> None:
    """Applies the open decision once its fresh checks are in, or lets it lapse."""
    payout, decision = change.payout, change.payout.course.decision
    if decision is None:
        return
    transfers = _in_question(change, decision)
    if any(change.standing(each) is Standing.PAID for each in payout.transfers):
        lapse(change, "The partner says that it paid.")
    elif decision.kind in _OF_DEAD_LETTERS and change.live:
        lapse(change, "A transfer may still be paid.")
    elif decision.kind not in _OF_DEAD_LETTERS and not transfers:
        payout.course.halted = True
        outcome = "The partner says that it did not pay."
        if decision.kind is DecisionKind.NOT_PAID and decision.approved_at:
            _end(change, DecisionState.APPLIED, outcome)
        else:
            lapse(change, outcome)
    elif decision.approved_at and not fresh_checks_due(change):
        vetoes = [*(_veto(change, decision, each) for each in transfers), _obstacle(change, decision)]
        if veto := next(filter(None, vetoes), None):
            payout.course.halted = payout.course.halted or decision.kind is DecisionKind.PAID
            lapse(change, veto)
        else:
            _apply(change, decision, transfers)


def _obstacle(change: Change, decision: OpenDecision) -> str:
    payout = change.payout
    if decision.recipient == payout.recipient:
        return "The recipient is unchanged."
    if decision.kind is DecisionKind.CORRECT_RECIPIENT:
        corrected = decision.recipient and replace(payout, recipient=decision.recipient)
        return obstacle_to_new_start(change) or (lack_of_route(change, corrected) if corrected else "")
    if decision.kind is DecisionKind.PAID_OUTSIDE:
        return ""
    transfers = _in_question(change, decision)
    if not transfers:
        return "There is no transfer in question to decide on."
    if decision.transfer and [each.number for each in transfers] != [decision.transfer]:
        return "The answer is about one transfer, and another is in question."
    needs_word = decision.kind is DecisionKind.NOT_PAID and not all(change.terms(each).can_check for each in transfers)
    return (
        "The partner cannot be checked, so this needs its written word."
        if needs_word and not decision.written_word
        else ""
    )


def _veto(change: Change, decision: OpenDecision, transfer: Transfer) -> str:
    evidence = transfer.evidence
    answer = evidence.answer if later(evidence.checked_at, decision.approved_at) else None
    if decision.kind is DecisionKind.PAID:
        if evidence.mismatch_at and change.payout.reason is not Reason.MISMATCH:
            return "The partner says that it paid another amount, currency or account."
        return "The partner says that the transfer failed." if answer is Verdict.FAILED else ""
    if answer is Verdict.FAILED:
        return ""
    if later(evidence.acknowledged_at, decision.approved_at):
        return "The partner says that it has the transfer."
    if decision.written_word or decision.kind in _OF_DEAD_LETTERS:
        return ""
    if answer is not Verdict.NOT_FOUND:
        return "The partner could not be checked, so this needs its written word."
    if evidence.acknowledged_at:
        return "The partner once had the transfer, so “not found” proves nothing. This needs its written word."
    if not all_sends_ended(evidence):
        return "A send never reported back and may still arrive, so this needs the partner's written word."
    return ""


def _apply(change: Change, decision: OpenDecision, transfers: list[Transfer]) -> None:
    payout = change.payout
    if decision.kind is DecisionKind.PAID:
        (transfer,) = transfers
        transfer.evidence.paid_at = change.now
        transfer.partner_reference = decision.partner_reference
        notice_payment(change, transfer)
    elif decision.kind is DecisionKind.NOT_PAID:
        payout.course.halted = True
        for transfer in transfers:
            transfer.evidence.decided_unpaid = True
    elif decision.kind is DecisionKind.CORRECT_RECIPIENT:
        assert decision.recipient
        payout.recipient = decision.recipient
        start_afresh(change)
    else:
        payout.course.paid_outside = True
    _end(change, DecisionState.APPLIED, "")


def _approve(change: Change, actor: str, note: str) -> None:
    course = change.payout.course
    assert course.decision
    course.decision = replace(course.decision, approved_at=change.now)
    change.rows.append(DecisionRow(change.payout.id, course.decision.id, DecisionState.APPROVED, ""))
    _record(change, DecisionState.APPROVED, actor, note)


def _end(change: Change, state: DecisionState, outcome: str, actor: str = "") -> None:
    decision = change.payout.course.decision
    assert decision
    _record(change, state, actor, outcome)
    if state is DecisionState.APPLIED:
        change.announce(decision.kind, decision.proposed_by, decision.reason)
    change.payout.course.decision = None
    change.rows = [row for row in change.rows if not (isinstance(row, DecisionRow) and row.id == decision.id)]
    change.rows.append(DecisionRow(change.payout.id, decision.id, state, outcome))


def _record(change: Change, state: DecisionState, actor: str, note: str) -> None:
    assert change.payout.course.decision
    change.record(f"decision.{state}", actor, f"{change.payout.course.decision.kind.in_words}. {note}")


def _in_question(change: Change, decision: OpenDecision) -> list[Transfer]:
    live = change.live
    if decision.kind in _OF_DEAD_LETTERS:
        return askable(change, change.payout.transfers)
    if decision.kind is DecisionKind.PAID:
        named = [each for each in live if each.number == decision.transfer]
        return [max(named or live, key=last_active_at)] if live else []
    if change.payout.course.stopped:
        return live
    return live + [
        each
        for each in change.payout.transfers
        if change.standing(each) is Standing.UNMOVED and not allows_new_transfer(each, change.terms(each))
    ]


def _open_decision(change: Change, decision_id: str) -> OpenDecision:
    decision = change.payout.course.decision
    if decision is None or decision.id != decision_id:
        raise NotAllowedError("This decision is no longer open.")
    return decision
