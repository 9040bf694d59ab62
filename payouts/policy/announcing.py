"""The events that tell other systems what has become of a payout."""

from datetime import datetime
from typing import Any

from payouts.policy.change import Change
from payouts.policy.states import REFUNDABLE, ResendWith, State

CLOSED = "payout.closed"  # in place of an ending on which a caller would refund, where it must not


def announce(change: Change, was: State | None, was_safe: ResendWith | None, at: datetime | None) -> None:
    """`was` is None for a new payout."""
    payout, control = change.payout, change.payout.control
    short = None if payout.returned_amount == payout.amount else payout.returned_amount
    told, control.told_short_return = control.told_short_return, short
    if payout.state is not was:
        _enter_state(change, was, at)
    elif short != told:
        control.refunded = True
        change.event(CLOSED, payload=_payload(change) | {"corrects": True})
    elif payout.resend_with not in (None, was_safe):
        change.event("payout.safe_to_resend", at=at, payload=_payload(change))
    elif change.announcement:
        change.event("payout.decided", payload=_payload(change))
    elif was_safe and not payout.resend_with:
        change.event("payout.not_safe_to_resend", payload=_payload(change))


def _enter_state(change: Change, was: State | None, at: datetime | None) -> None:
    state, control = change.payout.state, change.payout.control
    if state is State.PAID:
        corrects, control.stopped = control.refund_signalled, None
    else:
        corrects = was in (State.PAID, State.RETURNED) and state is not State.RETURNED
    type_ = f"payout.{state}"
    if state in REFUNDABLE:
        control.refunded |= control.refund_signalled
        type_ = CLOSED if control.refunded or control.is_history or change.imported else type_
        control.refund_signalled, control.stopped = True, state
    change.event(type_, at=at, payload=_payload(change) | ({"corrects": True} if corrects else {}))


def _payload(change: Change) -> dict[str, Any]:
    payload: dict[str, Any] = {"payout": change.payout.public()}
    if change.imported or change.payout.control.is_history:
        payload["imported"] = True
    return payload
