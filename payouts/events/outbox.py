"""Webhooks in the database. Each step is one statement, so a kill at any point loses none."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Q

from payouts.base import clock
from payouts.base.ids import new_id
from payouts.events import feed
from payouts.models import Bookmark, Endpoint
from payouts.store import db

HOLD_FOR = timedelta(seconds=10)  # how long a killed worker's endpoints wait for another
READ_AT_ONCE = 1000  # events of the feed


class Parcel(NamedTuple):
    id: str
    tries: int
    event: dict[str, Any]


class Outcome(msgspec.Struct):
    id: str
    at: datetime
    status: int | None
    error: str = ""
    retry_at: datetime | None = None  # None once it is delivered


# Whoever moves the bookmark queues the events, so two workers cannot both do it.
_QUEUE = """
    WITH moved AS (UPDATE payouts_bookmark SET cursor = $3 WHERE endpoint_id = $1 AND cursor = $2 RETURNING endpoint_id)
    INSERT INTO payouts_webhook (endpoint_id, id, payout_id, sequence, event_id, type)
    SELECT * FROM moved, json_to_recordset($4) AS r(id uuid, payout_id uuid, sequence int, event_id text, type text)
    ON CONFLICT DO NOTHING
"""
# New events and retries have a lane each, so that neither waits behind the other.
_DUE = """
    SELECT w.id::text, tries, event_id, e.type, at, sequence, payload::text FROM (
        SELECT * FROM payouts_webhook WHERE endpoint_id = $1 AND id NOT IN (SELECT unnest($2::uuid[])) AND {} LIMIT $3
    ) AS w JOIN payouts_event AS e USING (payout_id, sequence) ORDER BY w.id
"""
_OLDEST_NEW = _DUE.format("state = 'waiting' ORDER BY id")
_LATEST_NEW = _DUE.format("state = 'waiting' ORDER BY id DESC")
_RETRIES = _DUE.format("state = 'retrying' AND retry_at <= $4 ORDER BY retry_at")
# A failure that is reported late undoes neither a delivery nor a person's stop.
_RECORD = """
    UPDATE payouts_webhook AS w
    SET state = CASE WHEN r.retry_at IS NULL THEN 'delivered' ELSE 'retrying' END, tries = tries + 1, tried_at = r.at,
        status = r.status, error = r.error, retry_at = r.retry_at,
        failing_since = CASE WHEN r.retry_at IS NOT NULL THEN coalesce(failing_since, r.at) END
    FROM json_to_recordset($1) AS r(id uuid, at timestamptz, status smallint, error text, retry_at timestamptz)
    WHERE w.id = r.id AND (r.retry_at IS NULL OR state IN ('waiting', 'retrying'))
"""


def hold_endpoints(holder: UUID) -> list[Endpoint]:
    """Keeps those that it has, and takes any that nobody has. With one worker each, their limits hold everywhere."""
    now, enabled = clock.now(), Endpoint.objects.filter(enabled=True)
    free = Q(holder=holder) | Q(holder=None) | Q(held_until__lt=now)
    Bookmark.objects.filter(free, endpoint__in=enabled).update(holder=holder, held_until=now + HOLD_FOR)
    return list(enabled.filter(bookmark__holder=holder))


def let_go(holder: UUID) -> None:
    Bookmark.objects.filter(holder=holder).update(holder=None)


def queue_events(endpoint_id: int) -> bool:
    """Makes webhooks of the endpoint's next events. Returns whether the feed has more."""
    bookmark = Bookmark.objects.filter(endpoint=endpoint_id, endpoint__enabled=True)
    for cursor, types in bookmark.values_list("cursor", "endpoint__event_types"):
        if events := feed.read_events(cursor, READ_AT_ONCE):
            now = clock.now()
            rows = [
                {"id": new_id(now), "payout_id": event["payout"]["id"], "event_id": event["id"]}
                | {"sequence": event["sequence"], "type": event["type"]}
                for event in events
                if event["type"] in types and not event.get("imported")
            ]
            db.execute(_QUEUE, [endpoint_id, cursor, events[-1]["id"], _json(rows)])
            return len(events) == READ_AT_ONCE
    return False


def due(endpoint_id: int, in_hand: Collection[str], count: int) -> list[Parcel]:
    """Up to `count` of each lane."""
    given = [endpoint_id, _array(in_hand), count]
    return _parcels(_OLDEST_NEW, given) + _parcels(_RETRIES, [*given, clock.now()])


def probe(endpoint_id: int, in_hand: Collection[str]) -> list[Parcel]:
    """One webhook, as unlike those that failed as can be, since the fault may be theirs and not the endpoint's."""
    given = [endpoint_id, _array(in_hand), 1]
    return _parcels(_LATEST_NEW, given) or _parcels(_RETRIES, [*given, clock.now()])


def record(outcomes: Sequence[Outcome]) -> None:
    if outcomes:
        db.execute(_RECORD, [_json(outcomes)])


def _parcels(sql: str, parameters: Sequence[object]) -> list[Parcel]:
    return [Parcel(id_, tries, feed.event_of(*event)) for id_, tries, *event in db.execute(sql, parameters)]


def _array(ids: Collection[str]) -> str:
    return f"{{{','.join(ids)}}}"


def _json(rows: Sequence[object]) -> str:
    return msgspec.json.encode(rows).decode()
