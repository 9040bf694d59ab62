"""Failing or cancelling a payout, after which its caller may refund it.

While partners are being asked whether they took it, the request is stored, and nothing is sent.
"""

from payouts.policy import start_checks
from payouts.policy.change import Change
from payouts.policy.decisions import lapse
from payouts.policy.derived_state import awaits_a_check
from payouts.policy.facts import NotAllowedError, Stop
from payouts.policy.operator_actions import DISPUTED, refuse_if_unseen, refuse_while_stopping
from payouts.policy.snapshot import StopRequest
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.policy.transfer_status import TransferStatus


def stop(change: Change, fact: Stop) -> None:
    payout, control = change.payout, change.payout.control
    is_repeat = payout.state is fact.state or (control.stop_request and control.stop_request.state is fact.state)
    if is_repeat and fact.seen is None:
        return  # a caller may repeat its request
    refuse_if_unseen(payout, fact.seen)
    refuse_while_stopping(payout)
    is_cancel = fact.state is State.CANCELLED
    allowed = (State.HELD, State.QUEUED, State.DEAD_LETTER) if is_cancel else (State.DEAD_LETTER,)
    # A payout that is held has a transfer only where a search found it.
    is_in_question = payout.state in NOT_OVER and (control.in_restore_search or bool(control.hold and change.live))
    if is_in_question and (is_cancel or payout.reason is Reason.RESTORED):
        allowed = (payout.state,)
    if change.disputed and not is_in_question and payout.state in NOT_OVER:
        raise NotAllowedError(DISPUTED)
    if payout.state not in allowed or (change.live and not is_in_question):
        raise NotAllowedError(f"A payout that is {payout.state.in_words} cannot be {fact.state}.")
    if not is_in_question and (refusal := _obstacle(change)):
        raise NotAllowedError(refusal)

    request = StopRequest(fact.state, fact.actor, fact.reason)
    if is_in_question or start_checks.begin(change, to_stop=True):
        store_request(change, request)
    else:
        _carry_out(change, request)


def store_request(change: Change, request: StopRequest) -> None:
    change.payout.control.stop_request = request
    change.record("payout.stop_stored", request.actor, f"To be {request.state}. {request.reason}")
    if change.payout.event_count:
        note = f"It is not sent again. It will be {request.state} once it is known that no partner has paid it."
        change.event("stop.stored", note=note)


def process_stop_request(change: Change) -> None:
    """Carries out a stored request as soon as that is safe, unless the payout has ended another way."""
    payout, control = change.payout, change.payout.control
    if (request := control.stop_request) is None:
        return
    statuses = {change.status(each) for each in payout.transfers}
    if control.paid_outside or control.stopped or statuses & {TransferStatus.PAID, TransferStatus.RETURNED}:
        control.stop_request = None
        note = f"{request.actor} asked for it to be {request.state}, but it was {control.stopped or 'paid'} first."
        change.event("stop.overtaken", note=note)
        change.record("payout.stop_overtaken", "", note)
    elif not (control.in_restore_search or control.start_check or change.live or _obstacle(change)):
        control.stop_request = None
        _carry_out(change, request)


def _obstacle(change: Change) -> str:
    payout = change.payout
    if any(awaits_a_check(change, transfer) for transfer in payout.transfers):
        return "The partner has yet to answer a check, so the money may have moved."
    if payout.control.resend_claim:
        return "Its sender has claimed a resend, so the money may have moved."
    if payout.control.is_said_to_be_paid:
        return "Someone has said that it was paid, and that is still open."
    return ""


def _carry_out(change: Change, request: StopRequest) -> None:
    change.payout.control.stopped = request.state
    change.record(f"payout.{request.state}", request.actor, request.reason)
    change.announce("cancel" if request.state is State.CANCELLED else "fail", request.actor, request.reason)
    lapse(change, f"The payout was {request.state}.")
