"""Failing or cancelling a payout, after which its caller may refund it."""

from payouts.policy.change import Change
from payouts.policy.decisions import lapse
from payouts.policy.facts import NotAllowedError, Stop
from payouts.policy.outlook import awaits_a_check
from payouts.policy.people import refuse_if_unseen
from payouts.policy.states import State


def stop(change: Change, fact: Stop) -> None:
    payout = change.payout
    if payout.state is fact.state and fact.seen is None:
        return  # a caller may repeat its request
    refuse_if_unseen(payout, fact.seen)
    is_cancel = fact.state is State.CANCELLED
    allowed = (State.HELD, State.QUEUED, State.DEAD_LETTER) if is_cancel else (State.DEAD_LETTER,)
    if payout.state not in allowed or change.live:
        raise NotAllowedError(f"A payout that is {payout.state.in_words} cannot be {fact.state}.")
    if payout.course.is_sought:
        raise NotAllowedError("It is still being looked for after a restore, so the money may have moved.")
    if any(awaits_a_check(change, transfer) for transfer in payout.transfers):
        raise NotAllowedError("The partner has yet to answer a check, so the money may have moved.")
    if payout.course.is_said_to_be_paid:
        raise NotAllowedError("Someone has said that it was paid, and that is still open.")
    payout.course.stopped = fact.state
    change.record(f"payout.{fact.state}", fact.actor, fact.reason)
    change.announce("cancel" if is_cancel else "fail", fact.actor, fact.reason)
    lapse(change, f"The payout was {fact.state}.")
