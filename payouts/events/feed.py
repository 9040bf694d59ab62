"""Events in an order in which a reader misses none.

Transactions commit out of order, so the feed is sorted by transaction id, and stops below the oldest that is open
in our database. After a restore the ids may be lower than those that readers have seen, so an epoch is added.
"""

import json
import re
from datetime import datetime
from typing import Any

from django.db import transaction

from payouts.policy.states import CLOSED_EVENT, REFUNDABLE, State
from payouts.store import db
from payouts.store.sql import HORIZON

_EVENT_NAMES = (*State, "safe_to_resend", "not_safe_to_resend", "decided")
EVENT_TYPES = [f"payout.{name}" for name in _EVENT_NAMES] + [CLOSED_EVENT]
ENDINGS = [f"payout.{state}" for state in (State.PAID, *REFUNDABLE)] + [CLOSED_EVENT]

START = "0"
_CURSOR = re.compile(r"([0-9]{1,18})_([0-9a-f]{32})_([0-9]{1,10})")

_OLDEST_OPEN = "pg_snapshot_xmin(pg_current_snapshot())::text::bigint"
_AFTER = f"""
    SELECT feed_position, payout_id, sequence, type, at, payload::text FROM payouts_event
    WHERE (feed_position, payout_id, sequence) > ($1::bigint, $2::uuid, $3::bigint) AND payload IS NOT NULL
        AND feed_position < {HORIZON}
    ORDER BY feed_position, payout_id, sequence LIMIT $4
"""
_LAST = f"""
    SELECT feed_position, payout_id, sequence FROM payouts_event WHERE feed_position < {HORIZON}
    ORDER BY feed_position DESC, payout_id DESC, sequence DESC LIMIT 1
"""
# What was lost left no trace, and one backup may be restored twice, so only the clock is sure to be ahead of it:
# positions grow by less than one a microsecond, and a payout's sequence by less than one a second.
_RAISE = f"""
    UPDATE payouts_installation SET
        feed_epoch = greatest(
            (extract(epoch FROM clock_timestamp()) * 1e6)::bigint, (SELECT max(feed_position) + 1 FROM payouts_event)
        ) - {_OLDEST_OPEN},
        sequence_floor = greatest(extract(epoch FROM clock_timestamp() - '2026-01-01Z')::int, sequence_floor + 1000)
"""


def read_events(after: str, limit: int) -> list[dict[str, Any]]:
    """An event's id is also the cursor that follows it."""
    return [
        event_of(f"{place}_{payout.hex}_{sequence}", type_, at, sequence, payload)
        for place, payout, sequence, type_, at, payload in db.execute(_AFTER, [*position_of(after), limit])
    ]


def position_of(cursor: str) -> tuple[str, str, str]:
    """Its place in the feed, its payout and its sequence."""
    if cursor == START:
        return "0", "0" * 32, "0"
    if match := _CURSOR.fullmatch(cursor):
        return match[1], match[2], match[3]
    raise ValueError("Not a cursor that this feed gave out.")


def event_of(id_: str, type_: str, at: datetime, sequence: int, payload: str) -> dict[str, Any]:
    return {"id": id_, "type": type_, "at": at, "sequence": sequence, **json.loads(payload)}


def end_cursor() -> str:
    """The cursor of a reader who has read all that there is."""
    last = db.execute(_LAST)
    return next((f"{place}_{payout.hex}_{sequence}" for place, payout, sequence in last), START)


@transaction.atomic
def raise_epoch() -> None:
    """Puts every event from now on after all that a reader can have seen, in the feed and within its payout."""
    db.execute("LOCK TABLE payouts_payout IN EXCLUSIVE MODE")  # a write under the old epoch must not commit later
    db.execute(_RAISE)
