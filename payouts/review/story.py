"""A payout in words."""

from datetime import datetime
from typing import NamedTuple

from partners.errors import ErrorCode
from payouts.models import Call, Event, Payout
from payouts.policy.states import Reason, ResendWith, State

_STATES = {
    State.HELD: "Waiting for approval.",
    State.QUEUED: "No money has moved. It is waiting to be sent.",
    State.SENDING: "A send is in flight.",
    State.PENDING: "The partner has it, and has not yet said how it ended.",
    State.PAID: "The recipient was paid.",
    State.RETURNED: "It was paid, and the money came back.",
    State.UNSURE: "The money may or may not have moved.",
    State.DEAD_LETTER: "No money has moved, and a person must decide what next.",
    State.FAILED: "It failed, and will not be sent again.",
    State.CANCELLED: "It was cancelled, and will not be sent.",
}
_REASONS = {
    Reason.IN_DOUBT: "No reply has shown whether the partner got it.",
    Reason.VANISHED: "The partner accepted it, and now cannot find it.",
    Reason.MISMATCH: "The partner says it paid another amount, currency or account.",
    Reason.UNCONFIRMED_FAILURE: "The partner said it failed, and a check has yet to confirm that.",
    Reason.REVIVED: "A transfer that we had closed may still be paid.",
    Reason.HALTED: "Sending stopped while people or the partner had it in question.",
    Reason.EXPIRED: "It expired before it could be paid.",
    Reason.OUT_OF_ATTEMPTS: "It has used all the attempts that the partner's settings allow.",
    Reason.FAILED_REPEATEDLY: "Three transfers failed.",
    Reason.NO_ROUTE: "No partner has a route for it any more.",
    Reason.PARKED: "It hit a bug in Payout Desk, and is set aside.",
}
_RESENDS = {
    ResendWith.SAME_REFERENCE: "Its sender may send it again, under the same reference only.",
    ResendWith.NEW_REFERENCE: "Its sender may send it again, under a new reference.",
}


class Line(NamedTuple):
    at: datetime
    call: Call | None = None
    event: Event | None = None


def summary(payout: Payout) -> str:
    sentences = [_STATES[State(payout.state)]]
    if payout.error_code:
        sentences.append(ErrorCode(payout.error_code).meaning)
    if payout.reason:
        sentences.append(_REASONS[Reason(payout.reason)])
    if payout.resend_with:
        sentences.append(_RESENDS[ResendWith(payout.resend_with)])
    if payout.send_at and payout.partner and payout.partner.paused:
        sentences.append(f"{payout.partner} is paused.")
    return " ".join(sentences)


def timeline(payout: Payout) -> list[Line]:
    """A call is placed at its end, just before whatever it led to."""
    calls = [Line(call.ended_at, call=call) for call in payout.calls.order_by("began_at", "id")]
    events = [Line(event.at, event=event) for event in payout.events.defer("payload").order_by("sequence")]
    return sorted([*calls, *events], key=lambda line: line.at)
