"""Webhooks in the database: what a worker does with them, and what people can.

Each of a worker's steps is one statement, so a kill at any point loses none.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet

from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.events import feed
from payouts.models import Endpoint, EndpointCursor, Webhook, WebhookState
from payouts.models.webhooks import UNDELIVERED
from payouts.policy.facts import NotAllowedError
from payouts.store import db

HOLD_FOR = timedelta(seconds=10)  # how long a killed worker's endpoints wait for another
READ_AT_ONCE = 1000  # events of the feed
MAX_AT_ONCE = 10_000  # changing more would hold the event feed back for too long

# Whoever moves the cursor queues the events, so two workers cannot both do it.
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


class DueWebhook(NamedTuple):
    id: str
    tries: int
    event: dict[str, Any]


class WebhookAttempt(msgspec.Struct):
    id: str
    at: datetime
    status: int | None
    error: str = ""
    retry_at: datetime | None = None  # None once it is delivered


def hold_endpoints(holder: UUID) -> list[Endpoint]:
    """Keeps those that it has, and takes any that nobody has. With one worker each, their limits hold everywhere."""
    now, enabled = clock.now(), Endpoint.objects.filter(enabled=True)
    free = Q(holder=holder) | Q(holder=None) | Q(held_until__lt=now)
    EndpointCursor.objects.filter(free, endpoint__in=enabled).update(holder=holder, held_until=now + HOLD_FOR)
    return list(enabled.filter(endpointcursor__holder=holder))


def release_endpoints(holder: UUID) -> None:
    EndpointCursor.objects.filter(holder=holder).update(holder=None)


def queue_events(endpoint_id: int) -> bool:
    """Makes webhooks of the endpoint's next events. Returns whether the feed has more."""
    stored = EndpointCursor.objects.filter(endpoint=endpoint_id, endpoint__enabled=True)
    for cursor, types in stored.values_list("cursor", "endpoint__event_types"):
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


def due_webhooks(endpoint_id: int, fetched: Collection[str], count: int) -> list[DueWebhook]:
    """Up to `count` of each lane."""
    given = [endpoint_id, _array(fetched), count]
    return _fetch(_OLDEST_NEW, given) + _fetch(_RETRIES, [*given, clock.now()])


def probe_webhook(endpoint_id: int, fetched: Collection[str]) -> list[DueWebhook]:
    """One webhook, as unlike those that failed as can be, since the fault may be theirs and not the endpoint's."""
    given = [endpoint_id, _array(fetched), 1]
    return _fetch(_LATEST_NEW, given) or _fetch(_RETRIES, [*given, clock.now()])


def record_attempts(attempts: Sequence[WebhookAttempt]) -> None:
    if attempts:
        db.execute(_RECORD, [_json(attempts)])


def replay(webhooks: QuerySet[Webhook], user: User, which: str) -> int:
    """Sends them again as soon as can be, with the same ids and bodies."""
    return _update_and_audit(
        webhooks, user, "webhook.replayed", which, state=WebhookState.RETRYING, retry_at=clock.now()
    )


def stop(webhooks: QuerySet[Webhook], user: User, which: str) -> int:
    """For events that an endpoint will never take. They can still be replayed."""
    undelivered = webhooks.filter(state__in=UNDELIVERED)
    return _update_and_audit(
        undelivered, user, "webhook.stopped", which, state=WebhookState.STOPPED, failing_since=None
    )


def check_count(count: int) -> None:
    """Of the webhooks that a person would act on."""
    if count > MAX_AT_ONCE:
        raise NotAllowedError(f"Nothing was done, since more than {MAX_AT_ONCE:,} match. Narrow the filters.")
    if not count:
        raise NotAllowedError("Nothing was done, since it applies to none of them.")


def _fetch(sql: str, parameters: Sequence[object]) -> list[DueWebhook]:
    return [DueWebhook(id_, tries, feed.event_of(*event)) for id_, tries, *event in db.execute(sql, parameters)]


def _array(ids: Collection[str]) -> str:
    return f"{{{','.join(ids)}}}"


def _json(rows: Sequence[object]) -> str:
    return msgspec.json.encode(rows).decode()


@transaction.atomic
def _update_and_audit(webhooks: QuerySet[Webhook], user: User, action: str, which: str, **values: object) -> int:
    # Waiting for the rows that a worker is recording could deadlock with it.
    free = webhooks.select_for_update(skip_locked=True)
    ids = list(free.order_by("-id").values_list("id", flat=True)[: MAX_AT_ONCE + 1])
    check_count(len(ids))
    count = webhooks.filter(id__in=ids).update(**values)
    audit.record(user, action, f"{count:,} webhook{'' if count == 1 else 's'}", which)
    return count
