"""Holding a new payout for approval, and releasing it."""

from payouts.policy.change import Change
from payouts.policy.facts import Hold, NotAllowedError, Release
from payouts.policy.operator_actions import refuse_if_unseen, require_state, start_afresh
from payouts.policy.states import NOT_OVER, State
from payouts.policy.stopping import refuse_while_stopping


def hold(change: Change, fact: Hold) -> None:
    payout = change.payout
    if payout.event_count or payout.watched:
        raise NotAllowedError("Only a payout that is being ordered can be held.")
    payout.control.hold, payout.control.batch = fact.why, fact.batch
    payout.partner = change.context.first_choice(payout)  # for the approver to see. It is chosen again on release.


def release(change: Change, fact: Release) -> None:
    payout = change.payout
    refuse_if_unseen(payout, fact.seen)
    # A search may have found a transfer of it, and then its state does not show that it is held.
    require_state(payout, *(NOT_OVER if payout.control.hold else [State.HELD]))
    if fact.batch != payout.control.batch:
        raise NotAllowedError("It is approved with the payout file that brought it.")
    refuse_while_stopping(payout)
    payout.control.hold = None
    if payout.state is State.HELD:
        start_afresh(change)  # so that the wait for approval does not make it overdue
    change.announce("release", fact.actor, fact.reason)
    if fact.batch is None:  # a file's approval is logged once
        change.record("payout.released", fact.actor, fact.reason)
