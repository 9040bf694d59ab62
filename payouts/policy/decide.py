"""The policy's entry point: applies each fact, derives the state, and publishes the event that tells callers of it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, assert_never

from partners.readings import CallKind
from payouts.policy import (
    decisions,
    erased,
    history,
    not_found,
    operator_actions,
    parking,
    recalls,
    replies,
    reports,
    restore_search,
    scheduling,
    statements,
    stopping,
    watched_senders,
)
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.derived_state import DerivedState, NextSend, derive_state
from payouts.policy.facts import (
    Approve,
    AskBack,
    CallSlot,
    CheckNow,
    ClaimResend,
    Fact,
    HistoryFact,
    HoldForApproval,
    LoadHistory,
    MakeCurrent,
    MoveToPartner,
    NeverSend,
    NoteReplacement,
    OperatorFact,
    PartnerNews,
    Propose,
    Reevaluate,
    Reject,
    Release,
    Reply,
    ReportedStatuses,
    Rereads,
    Retry,
    StatementLines,
    Stop,
    WithdrawHistory,
    WithdrawRecall,
)
from payouts.policy.milestones import note_milestones
from payouts.policy.snapshot import Payout
from payouts.policy.states import CLOSED_EVENT, NOT_OVER, REFUNDABLE, ResendWith, State
from payouts.policy.transfer_status import LIVE, kind_of_reply


def decide(payout: Payout, facts: Iterable[Fact], context: PolicyContext, now: datetime) -> Change:
    """Raises `NotAllowedError` where a person asks for something that is not safe."""
    change = Change(payout, payout.draft(), context, now)
    send, is_updated = None, False
    facts = parking.unpark(change, facts)
    restore_search.process_lookups(change)
    for given in facts:
        fact = not_found.discount_if_unproven(change, given)
        # A worker's own late reply says more than its silence, so it is applied first.
        if isinstance(fact, Reply):
            change.imported, change.news_at = fact.imported, fact.ended_at
            watched_senders.note_how_reported(change, fact)
            if payout.watched:
                history.note_reply(change, fact)
            restore_search.apply_reply(change, fact)
        replies.expire_unanswered_calls(change)
        if isinstance(fact, CallSlot):
            send = send if is_updated else _update_state(change)
            send = _update_state(change) if scheduling.start_due_call(change, fact, send) else send
        else:
            send = _apply_fact(change, fact)
        is_updated = True
    if payout.watched:
        scheduling.notice_second_transfer(change)
    not_found.note_credentials(change)
    _note_ledger_refund(change)
    scheduling.set_due_times(change, send)
    change.payout.tries = sum(1 + len(each.evidence.sends) for each in change.payout.transfers)
    if payout.control.erased_at:
        erased.keep_erased(change)
    stored = payout.transfers
    change.rows += [each for each in change.payout.transfers if each not in stored]
    return change


def _apply_fact(
    change: Change, fact: Reevaluate | HoldForApproval | PartnerNews | HistoryFact | OperatorFact
) -> NextSend | None:
    match fact:
        case LoadHistory() | WithdrawHistory():
            at = history.load(change, fact) if isinstance(fact, LoadHistory) else history.withdraw(change, fact)
            send = _update_state(change, afresh=True, at=at)
            history.keep_ending(change.payout)
            return send
        case Reply() if fact.observation_id:
            if fact.kind is CallKind.SEND:
                decisions.lapse(change, "The sender reported another send.")
            return _update_state(change, afresh=True, at=min(fact.ended_at, change.now))
        case Reply() | Reevaluate():
            pass
        case Rereads():
            for reply in fact.replies:
                history.note_reply(change, reply)
            replies.apply_rereads(change, fact)
        case StatementLines():
            statements.apply_lines(change, fact)
        case ReportedStatuses():
            reports.apply_statuses(change, fact)
        case HoldForApproval():
            operator_actions.hold(change, fact)
        case Release():
            operator_actions.release(change, fact)
        case Retry():
            operator_actions.retry(change, fact)
        case MoveToPartner():
            operator_actions.move(change, fact)
        case NeverSend():
            operator_actions.never_send(change, fact)
        case MakeCurrent():
            watched_senders.make_current(change, fact)
        case ClaimResend():
            _update_state(change)  # time alone may have ended what was safe
            watched_senders.claim_resend(change, fact)
        case AskBack():
            recalls.ask_back(change, fact)
        case WithdrawRecall():
            recalls.withdraw(change, fact)
        case NoteReplacement():
            recalls.note_replacement(change, fact)
        case Stop():
            stopping.stop(change, fact)
        case CheckNow():
            operator_actions.check_now(change, fact)
        case Propose():
            decisions.propose(change, fact)
        case Approve():
            decisions.approve(change, fact)
        case Reject():
            decisions.reject(change, fact)
        case _:
            assert_never(fact)
    return _update_state(change)


def _update_state(change: Change, *, afresh: bool = False, at: datetime | None = None) -> NextSend | None:
    """Brings the payout into line with its evidence, with an event if it enters a state."""
    payout = change.payout
    decisions.conclude(change)
    restore_search.process_lookups(change)
    stopping.process_stop_request(change)
    afresh = afresh or payout.control.retried_at != change.before.control.retried_at
    derived = _derive_within_limits(change, afresh=afresh)
    if decisions.lapse_if_changed(change, derived):
        derived = _derive_within_limits(change, afresh=afresh)
    was, was_safe = payout.state if payout.event_count else None, payout.resend_with

    payout.state, payout.error_code, payout.reason = derived.state, derived.code, derived.reason
    payout.reply = kind_of_reply(derived.transfer, derived.code) if derived.transfer and derived.code else None
    # After a restore, the sender's later transfers may be missing from the records.
    resend_with = _resend_with(derived.send) if payout.watched and not change.context.is_recovering else None
    payout.resend_with = None if payout.control.is_history else resend_with
    if derived.send:
        payout.partner = derived.send.route.partner
    elif derived.transfer:
        payout.partner = derived.transfer.partner
    _close_what_is_over(change, derived, resend_with)
    note_milestones(change, at or change.now)

    _publish_event(change, was, was_safe, at)
    return derived.send if restore_search.allows_sending(payout) else None


def _note_ledger_refund(change: Change) -> None:
    """It also changes the version, so a worker that read the payout before the refund has to read it again."""
    payout, control = change.payout, change.payout.control
    if payout.state is State.PAID:  # from here, sending it again takes two people anyway
        control.ledger_refund_noted = False
    elif payout.is_refunded_in_ledger and not control.ledger_refund_noted and payout.state in NOT_OVER:
        control.ledger_refund_noted = True
        change.event("ledger.refunded", note=operator_actions.REFUNDED_IN_LEDGER)


def _derive_within_limits(change: Change, *, afresh: bool) -> DerivedState:
    limit = watched_senders.limit_state if change.payout.watched else restore_search.limit_state
    return limit(change, derive_state(change, afresh=afresh))


def _resend_with(send: NextSend | None) -> ResendWith | None:
    if send is None or send.ask_first:
        return None
    return ResendWith.SAME_REFERENCE if send.resend else ResendWith.NEW_REFERENCE


def _close_what_is_over(change: Change, derived: DerivedState, resend_with: ResendWith | None) -> None:
    """A transfer that moved no money stays open only while it may be sent again under its own reference."""
    payout = change.payout
    if (derived.state is State.QUEUED and resend_with is None) or payout.control.in_restore_search:
        return
    for transfer in payout.transfers:
        if not transfer.closed and change.status(transfer) not in LIVE:
            transfer.closed = True


def _publish_event(change: Change, was: State | None, was_safe: ResendWith | None, at: datetime | None) -> None:
    """`was` is None for a new payout."""
    payout, control = change.payout, change.payout.control
    short = None if payout.returned_amount == payout.amount else payout.returned_amount
    told, control.told_short_return = control.told_short_return, short
    if was is None and payout.loaded_by and payout.state not in NOT_OVER:
        _arrive_finished(change, at)
    elif payout.state is not was:
        _enter_state(change, was, at)
    elif short != told:
        control.refunded = True
        change.event(CLOSED_EVENT, payload=_payload(change) | {"corrects": True})
    elif payout.resend_with not in (None, was_safe):
        change.event("payout.safe_to_resend", at=at, payload=_payload(change))
    elif change.announcement:
        change.event("payout.decided", payload=_payload(change))
    elif was_safe and not payout.resend_with:
        change.event("payout.not_safe_to_resend", payload=_payload(change))


def _arrive_finished(change: Change, at: datetime | None) -> None:
    """Callers are told nothing of it. Nearly all are paid, and those have their time in their evidence."""
    if change.payout.state is State.PAID:
        change.payout.event_count = 1
    else:
        change.event(CLOSED_EVENT, at=at)


def _enter_state(change: Change, was: State | None, at: datetime | None) -> None:
    state, control = change.payout.state, change.payout.control
    if state is State.PAID:
        corrects, control.stopped = control.refund_signalled, None
    else:
        corrects = change.corrects or (was in (State.PAID, State.RETURNED) and state is not State.RETURNED)
    type_ = f"payout.{state}"
    if state in REFUNDABLE:
        control.refunded |= control.refund_signalled or (change.payout.may_be_refunded and not control.is_history)
        type_ = CLOSED_EVENT if change.payout.is_made_good or control.is_history or change.imported else type_
        control.refund_signalled, control.stopped = True, state
    change.event(type_, at=at, payload=_payload(change) | ({"corrects": True} if corrects else {}))


def _payload(change: Change) -> dict[str, Any]:
    payload: dict[str, Any] = {"payout": change.payout.public()}
    if change.imported or change.payout.control.is_history:
        payload["imported"] = True
    return payload
