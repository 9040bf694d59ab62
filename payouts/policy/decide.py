from collections.abc import Iterable
from datetime import datetime
from typing import assert_never

from partners.readings import CallKind
from payouts.policy import (
    announcing,
    decisions,
    holds,
    not_found,
    operator_actions,
    parking,
    recovery,
    replies,
    rereads,
    scheduling,
    senders,
    statements,
    stopping,
)
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.derived_state import DerivedState, NextSend, outlook
from payouts.policy.facts import (
    Approve,
    ByPeople,
    CheckNow,
    ClaimResend,
    Due,
    Fact,
    Hold,
    MakeCurrent,
    Move,
    NeverSend,
    News,
    Propose,
    Reject,
    Release,
    Reply,
    Rereads,
    Retry,
    Review,
    Statements,
    Stop,
)
from payouts.policy.milestones import note_milestones
from payouts.policy.snapshot import Payout
from payouts.policy.states import ResendWith, State
from payouts.policy.transfer_status import LIVE, kind_of_reply


def decide(payout: Payout, facts: Iterable[Fact], context: PolicyContext, now: datetime) -> Change:
    """Raises `NotAllowedError` where a person asks for something that is not safe."""
    change = Change(payout, payout.draft(), context, now)
    send, is_judged = None, False
    facts = parking.unpark(change, facts)
    recovery.follow(change)
    for given in facts:
        fact = not_found.weigh(change, given)
        # A worker's own late reply says more than its silence, so it is heard first.
        if isinstance(fact, Reply):
            change.imported, change.news_at = fact.imported, fact.ended_at
            senders.note_how_reported(change, fact)
            recovery.hear(change, fact)
        replies.notice_silence(change)
        if isinstance(fact, Due):
            send = send if is_judged else _judge(change)
            send = _judge(change) if scheduling.start_due_call(change, fact, send) else send
        else:
            send = _take(change, fact)
        is_judged = True
    if payout.watched:
        scheduling.notice_second_transfer(change)
    not_found.note_credentials(change)
    scheduling.set_agenda(change, send)
    change.payout.tries = sum(1 + len(each.evidence.sends) for each in change.payout.transfers)
    stored = payout.transfers
    change.rows += [each for each in change.payout.transfers if each not in stored]
    return change


def _take(change: Change, fact: Review | Hold | News | ByPeople) -> NextSend | None:
    match fact:
        case Reply() if fact.observation_id:
            if fact.kind is CallKind.SEND:
                decisions.lapse(change, "The sender reported another send.")
            return _judge(change, afresh=True, at=min(fact.ended_at, change.now))
        case Reply() | Review():
            pass
        case Rereads():
            rereads.hear(change, fact)
        case Statements():
            statements.hear(change, fact)
        case Hold():
            holds.hold(change, fact)
        case Release():
            holds.release(change, fact)
        case Retry():
            operator_actions.retry(change, fact)
        case Move():
            operator_actions.move(change, fact)
        case NeverSend():
            operator_actions.never_send(change, fact)
        case MakeCurrent():
            senders.make_current(change, fact)
        case ClaimResend():
            _judge(change)  # time alone may have ended what was safe
            senders.claim_resend(change, fact)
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
    return _judge(change)


def _judge(change: Change, *, afresh: bool = False, at: datetime | None = None) -> NextSend | None:
    """Brings the payout into line with its evidence, with an event if it enters a state."""
    payout = change.payout
    decisions.conclude(change)
    recovery.follow(change)
    stopping.follow_request(change)
    afresh = afresh or payout.control.retried_at != change.before.control.retried_at
    seen = _restrained_outlook(change, afresh=afresh)
    if decisions.lapse_if_changed(change, seen):
        seen = _restrained_outlook(change, afresh=afresh)
    was, was_safe = payout.state if payout.event_count else None, payout.resend_with

    payout.state, payout.error_code, payout.reason = seen.state, seen.code, seen.reason
    payout.reply = kind_of_reply(seen.transfer, seen.code) if seen.transfer and seen.code else None
    # After a restore, the sender's later transfers may be missing from the books.
    resend_with = _resend_with(seen.send) if payout.watched and not change.context.is_recovering else None
    payout.resend_with = None if payout.control.is_history else resend_with
    if seen.send:
        payout.partner = seen.send.route.partner
    elif seen.transfer:
        payout.partner = seen.transfer.partner
    _close_what_is_over(change, seen, resend_with)
    note_milestones(change, at or change.now)

    announcing.announce(change, was, was_safe, at)
    return seen.send if recovery.allows_sending(payout) else None


def _restrained_outlook(change: Change, *, afresh: bool) -> DerivedState:
    restrain = senders.restrain if change.payout.watched else recovery.restrain
    return restrain(change, outlook(change, afresh=afresh))


def _resend_with(send: NextSend | None) -> ResendWith | None:
    if send is None or send.ask_first:
        return None
    return ResendWith.SAME_REFERENCE if send.resend else ResendWith.NEW_REFERENCE


def _close_what_is_over(change: Change, seen: DerivedState, resend_with: ResendWith | None) -> None:
    """A transfer that moved no money stays open only while it may be sent again under its own reference."""
    payout = change.payout
    if (seen.state is State.QUEUED and resend_with is None) or payout.control.in_restore_search:
        return
    for transfer in payout.transfers:
        if not transfer.closed and change.status(transfer) not in LIVE:
            transfer.closed = True
