"""Applies observations to their payouts, and keeps those that a bug stops us from applying."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db import transaction
from psycopg.errors import UniqueViolation

from payouts import store
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from payouts.store import db


def apply_or_park(
    payouts: Mapping[str, Payout], replies: Mapping[str, Sequence[Reply]], context: PolicyContext, now: datetime
) -> dict[str, Payout] | None:
    """All by the payout's reference. Returns the payouts as they now are, or None if another writer got in first."""
    try:
        with transaction.atomic():
            changes = [decide(payouts[reference], its, context, now) for reference, its in replies.items()]
            if len(store.write(changes)) < len(changes):
                return None
            return {change.payout.reference: change.payout for change in changes}
    except Exception as error:
        # A kept reply holds no id or transfer against other payouts, so its clash would outlast every new start.
        has_kept = any(payouts[reference].course.kept_replies for reference in replies)
        is_race = isinstance(error.__cause__, UniqueViolation) and not has_kept
        if db.is_outage(error) or is_race:
            raise
        if len(replies) == 1:
            ((reference, its),) = replies.items()
            return _park(payouts[reference], its, error, context, now)
    items, half = list(replies.items()), len(replies) // 2
    first, second = (apply_or_park(payouts, dict(part), context, now) for part in (items[:half], items[half:]))
    return None if first is None or second is None else first | second


def _park(
    payout: Payout, replies: Sequence[Reply], error: Exception, context: PolicyContext, now: datetime
) -> dict[str, Payout] | None:
    if payout.version == 0:
        # It is stored with no event. Its first comes when its replies are heard.
        unjudged = payout.draft()
        unjudged.state, unjudged.partner = State.UNSURE, replies[0].partner
        if not store.write([Change(payout, unjudged, context, now)]):
            return None
    store.park(payout.id, error, replies)
    return {payout.reference: store.get(payout.id)}
