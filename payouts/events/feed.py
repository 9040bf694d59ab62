"""Events in an order in which a reader misses none.

Transactions commit out of order, so the feed is sorted by transaction id, and stops below the oldest that is open.
"""

import json
import re
from datetime import datetime
from typing import Any

from payouts import store

START = "0"
_CURSOR = re.compile(r"([0-9]{1,18})_([0-9a-f]{32})_([0-9]{1,9})")

_AFTER = """
    SELECT feed_position, payout_id, sequence, type, at, payload::text FROM payouts_event
    WHERE (feed_position, payout_id, sequence) > ($1::bigint, $2::uuid, $3::int) AND payload IS NOT NULL
        AND feed_position < pg_snapshot_xmin(pg_current_snapshot())::text::bigint
    ORDER BY feed_position, payout_id, sequence LIMIT $4
"""
_LAST = """
    SELECT feed_position, payout_id, sequence FROM payouts_event
    WHERE feed_position < pg_snapshot_xmin(pg_current_snapshot())::text::bigint
    ORDER BY feed_position DESC, payout_id DESC, sequence DESC LIMIT 1
"""


def read_events(after: str, limit: int) -> list[dict[str, Any]]:
    """An event's id is also the cursor that follows it."""
    if after == START:
        position = ("0", "0" * 32, "0")
    elif match := _CURSOR.fullmatch(after):
        position = (match[1], match[2], match[3])
    else:
        raise ValueError("Not a cursor that this feed gave out.")
    return [
        event_of(f"{place}_{payout.hex}_{sequence}", type_, at, sequence, payload)
        for place, payout, sequence, type_, at, payload in store.execute(_AFTER, [*position, limit])
    ]


def event_of(id_: str, type_: str, at: datetime, sequence: int, payload: str) -> dict[str, Any]:
    return {"id": id_, "type": type_, "at": at, "sequence": sequence, **json.loads(payload)}


def end() -> str:
    """The cursor of a reader who has read all that there is."""
    last = store.execute(_LAST)
    return next((f"{place}_{payout.hex}_{sequence}" for place, payout, sequence in last), START)
