"""A payout on which the policy or its write raises is parked, and keeps its replies until they can be applied.

They are part of the snapshot, so no decision on the payout can pass them by.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from partners.errors import ErrorCode, PartnerError
from partners.readings import Verdict
from payouts.policy.change import Change
from payouts.policy.facts import Fact, NotAllowedError, OperatorAction, Reply
from payouts.policy.states import Reason, State


def keep(replies: Iterable[Reply]) -> dict[str, str]:
    """Each is ASCII text, which the database takes whatever the reply holds."""
    return {_key(reply): json.dumps(msgspec.to_builtins(reply, enc_hook=_encode_error)) for reply in replies}


def kept(stored: Mapping[str, str]) -> list[Reply]:
    """Oldest first."""
    replies = [msgspec.convert(json.loads(text), Reply, dec_hook=_decode_error) for text in stored.values()]
    return sorted(replies, key=lambda reply: reply.began_at)


def unpark(change: Change, facts: Iterable[Fact]) -> Iterable[Fact]:
    """The kept replies, then the facts. A payment goes first, so that no caller is told to refund what was paid."""
    payout, control = change.payout, change.payout.control
    if payout.reason is Reason.PARKED:
        payout.overdue = False  # parking set it, and it would silence the alert for a payout that is overdue by now
    if payout.reason is Reason.PARKED and (control.parked_reason or payout.state is State.DEAD_LETTER):
        payout.reason, control.parked_reason = control.parked_reason, None
    if not (stored := control.kept_replies):
        return facts
    new = [fact for fact in facts if not (isinstance(fact, Reply) and _key(fact) in stored)]
    if any(isinstance(fact, OperatorAction) for fact in new):
        raise NotAllowedError("A reply from the partner has yet to be applied, so the money may have moved.")
    control.kept_replies = {}
    return sorted([*kept(stored), *new], key=lambda fact: not _is_payment(fact))


def _is_payment(fact: Fact) -> bool:
    return isinstance(fact, Reply) and fact.reading.verdict is Verdict.PAID


def _key(reply: Reply) -> str:
    return reply.observation_id or reply.id


def _encode_error(error: PartnerError) -> list[object]:
    return [error.code, error.message, error.retry_after, error.raw]


def _decode_error(_: type, stored: Any) -> PartnerError:
    code, message, retry_after, raw = stored
    return PartnerError(ErrorCode(code), message, retry_after=retry_after, raw=raw)
