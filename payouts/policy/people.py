"""What people may do to a payout, alone or in pairs."""

from datetime import datetime

from msgspec.structs import replace

from partners.readings import Verdict
from payouts.policy.change import Change, DecisionRow
from payouts.policy.consequences import notice_payment
from payouts.policy.facts import Approve, CheckNow, NotAllowedError, Propose, Reject, Retry, Stop
from payouts.policy.outlook import awaits_a_check
from payouts.policy.snapshot import OpenDecision, Transfer
from payouts.policy.standing import (
    LIVE,
    Standing,
    all_sends_ended,
    allows_new_transfer,
    has_left,
    last_active_at,
    later,
    not_found_counts_from,
)
from payouts.policy.states import DecisionKind, DecisionState, State


def check_now(change: Change, fact: CheckNow) -> None:
    transfers = [
        each
        for each in change.payout.transfers
        if change.terms(each).can_check and (has_left(each.evidence) or not each.evidence.sends)
    ]
    if not transfers:
        raise NotAllowedError("There is no transfer that a partner can be asked about.")
    for transfer in _live(change) or transfers:
        transfer.evidence.prompted_at = change.now
    change.event("check.requested", actor=fact.actor)


def retry(change: Change, fact: Retry) -> None:
    payout = change.payout
    _refuse_if_unseen(change, fact.seen_events)
    if payout.state is not State.DEAD_LETTER:
        raise NotAllowedError("Only a dead letter can be retried.")
    if payout.course.refund_signalled:
        raise NotAllowedError("The caller was already told that this payout is over, and may have refunded it.")
    if payout.expires_at and change.now >= payout.expires_at:
        raise NotAllowedError("The payout has expired.")
    if not (payout.watched or change.world.offers(payout)):
        raise NotAllowedError("No partner has a route for this payout.")
    payout.course.halted, payout.course.retried_at, payout.course.retry_at = False, change.now, None


def stop(change: Change, fact: Stop) -> None:
    payout = change.payout
    if payout.state is fact.state:
        return
    _refuse_if_unseen(change, fact.seen_events)
    allowed = (State.HELD, State.QUEUED, State.DEAD_LETTER) if fact.state is State.CANCELLED else (State.DEAD_LETTER,)
    if payout.state not in allowed or _live(change):
        raise NotAllowedError(f"A payout that is {payout.state.replace('_', ' ')} cannot be {fact.state}.")
    if any(awaits_a_check(change, transfer) for transfer in payout.transfers):
        raise NotAllowedError("The partner has yet to answer a check, so the money may have moved.")
    payout.course.stopped = fact.state
    if payout.course.decision:
        _end(change, DecisionState.LAPSED, f"The payout was {fact.state}.")


def propose(change: Change, fact: Propose) -> None:
    payout, decision = change.payout, fact.decision
    _refuse_if_unseen(change, fact.seen_events)
    if payout.course.decision:
        raise NotAllowedError("Another decision on this payout is still open.")
    if _is_sending(change):
        raise NotAllowedError("A send is in flight. Wait for its reply.")
    if payout.state in (State.PAID, State.DEAD_LETTER) or not _in_question(change, decision):
        raise NotAllowedError("There is no transfer in question to decide on.")
    payout.course.decision = decision
    change.event("decision.proposed", actor=decision.proposed_by, note=_wording(decision))


def approve(change: Change, fact: Approve) -> None:
    decision = _open_decision(change, fact.decision_id)
    if decision.approved_at:
        raise NotAllowedError("This decision is already approved.")
    if fact.actor == decision.proposed_by:
        raise NotAllowedError("Nobody approves their own decision.")
    change.payout.course.decision = replace(decision, approved_at=change.now)
    change.rows.append(DecisionRow(change.payout.id, decision.id, DecisionState.APPROVED, ""))
    change.event("decision.approved", actor=fact.actor, note=_wording(decision))


def reject(change: Change, fact: Reject) -> None:
    _open_decision(change, fact.decision_id)
    _end(change, DecisionState.REJECTED, "", fact.actor)


def sent_again(change: Change) -> None:
    if change.payout.course.decision:
        _end(change, DecisionState.LAPSED, "The sender reported another send.")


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


def conclude_decision(change: Change) -> None:
    """Applies the open decision once its fresh checks are in, or lets it lapse."""
    payout, decision = change.payout, change.payout.course.decision
    if decision is None:
        return
    transfers = _in_question(change, decision)
    if any(change.standing(each) is Standing.PAID for each in payout.transfers):
        _end(change, DecisionState.LAPSED, "The partner says that it paid.")
    elif not transfers:
        # People were about to act on this payout, so it does not go out again behind their backs.
        payout.course.halted = True
        agrees = decision.kind is DecisionKind.NOT_PAID and decision.approved_at
        _end(change, DecisionState.APPLIED if agrees else DecisionState.LAPSED, "The partner says that it did not pay.")
    elif decision.approved_at and not fresh_checks_due(change):
        if veto := next(filter(None, (_veto(change, decision, each) for each in transfers)), None):
            payout.course.halted = payout.course.halted or decision.kind is DecisionKind.PAID
            _end(change, DecisionState.LAPSED, veto)
        else:
            _apply(change, decision, transfers)


def _veto(change: Change, decision: OpenDecision, transfer: Transfer) -> str | None:
    evidence = transfer.evidence
    answer = evidence.answer if later(evidence.checked_at, decision.approved_at) else None
    if decision.kind is DecisionKind.PAID:
        return "The partner says that the transfer failed." if answer is Verdict.FAILED else None
    if answer is Verdict.FAILED:
        return None
    if later(evidence.acknowledged_at, decision.approved_at):
        return "The partner says that it has the transfer."
    if decision.written_word:
        return None
    if answer is not Verdict.NOT_FOUND:
        return "The partner could not be checked, so this needs its written word."
    if evidence.acknowledged_at:
        return "The partner once had the transfer, so “not found” proves nothing. This needs its written word."
    if not all_sends_ended(evidence):
        return "A send never reported back and may still arrive, so this needs the partner's written word."
    return None


def _apply(change: Change, decision: OpenDecision, transfers: list[Transfer]) -> None:
    if decision.kind is DecisionKind.PAID:
        (transfer,) = transfers
        transfer.evidence.paid_at = change.now
        transfer.partner_reference = decision.partner_reference
        notice_payment(change, transfer)
    else:
        change.payout.course.halted = True
        for transfer in transfers:
            transfer.evidence.decided_unpaid = True
    _end(change, DecisionState.APPLIED, "")


def _end(change: Change, state: DecisionState, outcome: str, actor: str = "") -> None:
    decision, change.payout.course.decision = change.payout.course.decision, None
    assert decision
    change.rows = [row for row in change.rows if not (isinstance(row, DecisionRow) and row.id == decision.id)]
    change.rows.append(DecisionRow(change.payout.id, decision.id, state, outcome))
    change.event(f"decision.{state}", actor=actor, note=f"{_wording(decision)} {outcome}".strip())


def _in_question(change: Change, decision: OpenDecision) -> list[Transfer]:
    live = _live(change)
    if decision.kind is DecisionKind.PAID:
        return [max(live, key=last_active_at)] if live else []
    if change.payout.course.stopped:
        return live
    return live + [
        each
        for each in change.payout.transfers
        if change.standing(each) is Standing.UNMOVED and not allows_new_transfer(each, change.terms(each))
    ]


def _live(change: Change) -> list[Transfer]:
    return [each for each in change.payout.transfers if change.standing(each) in LIVE]


def _is_sending(change: Change) -> bool:
    return any(send.verdict is None for each in change.payout.transfers for send in each.evidence.sends)


def _open_decision(change: Change, decision_id: str) -> OpenDecision:
    decision = change.payout.course.decision
    if decision is None or decision.id != decision_id:
        raise NotAllowedError("This decision is no longer open.")
    return decision


def _refuse_if_unseen(change: Change, seen_events: int | None) -> None:
    if seen_events not in (None, change.payout.event_count):
        raise NotAllowedError("The payout has changed since you looked at it. Look again.")


def _wording(decision: OpenDecision) -> str:
    return "Mark paid." if decision.kind is DecisionKind.PAID else "Mark not paid."
