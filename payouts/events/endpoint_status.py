"""How each endpoint is doing, and the test event that a person can send to one."""

import asyncio
import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from django.contrib.auth.models import User

from partners.http import open_session
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.ids import made_at
from payouts.base.periods import age_in_words, moment_in_words
from payouts.events import feed
from payouts.events.webhook_delivery import EndpointReply, post_event
from payouts.models import Endpoint, EndpointCursor
from payouts.store import db

TEST_EVENT = "endpoint.test"
MOST_COUNTED = 10_000  # rows of each kind, since a page waits for the count
BEHIND_AFTER = timedelta(minutes=1)  # an endpoint that keeps up takes an event within seconds

# An event waits in the feed until a worker queues it, and none does while its endpoint is disabled.
_STATUS = """
    SELECT given.id, queued.count, unread.read, unread.count, least(queued.oldest, unread.oldest),
        (SELECT id FROM payouts_webhook WHERE endpoint_id = given.id AND state = 'waiting' ORDER BY id LIMIT 1),
        failed.tried_at, failed.status, failed.error, taken.tried_at
    FROM json_to_recordset($1) AS given(id int, types jsonb, place bigint, payout uuid, sequence bigint),
    LATERAL (
        SELECT count(*), min(coalesce(failing_since, retry_at)) AS oldest FROM (
            SELECT failing_since, retry_at FROM payouts_webhook
            WHERE endpoint_id = given.id AND state IN ('waiting', 'retrying') LIMIT $2
        ) AS counted
    ) AS queued,
    LATERAL (
        SELECT count(*) AS read, count(*) FILTER (WHERE is_wanted), min(at) FILTER (WHERE is_wanted) AS oldest FROM (
            SELECT at, given.types ? type AND payload ->> 'imported' IS NULL AS is_wanted FROM payouts_event
            WHERE (feed_position, payout_id, sequence) > (given.place, given.payout, given.sequence)
                AND payload IS NOT NULL
            ORDER BY feed_position, payout_id, sequence LIMIT $2
        ) AS counted
    ) AS unread
    LEFT JOIN LATERAL (
        SELECT tried_at, status, error FROM payouts_webhook
        WHERE endpoint_id = given.id AND state = 'retrying' AND failing_since IS NOT NULL ORDER BY retry_at DESC LIMIT 1
    ) AS failed ON true
    LEFT JOIN LATERAL (
        SELECT tried_at FROM payouts_webhook
        WHERE endpoint_id = given.id AND state = 'delivered' ORDER BY id DESC LIMIT 1
    ) AS taken ON true
"""


@dataclass(frozen=True)
class EndpointStatus:
    endpoint: Endpoint
    waiting: int
    is_capped: bool  # so more may wait
    waiting_since: datetime | None
    failure: EndpointReply | None  # of an event that it has still not taken
    taken_at: datetime | None

    @property
    def is_behind(self) -> bool:
        return bool(self.waiting_since and self.waiting_since < clock.now() - BEHIND_AFTER)

    @property
    def needs_a_look(self) -> bool:
        return bool(self.failure or self.is_behind)

    @property
    def badge(self) -> tuple[str, str]:
        """The state whose colour it has, and its words."""
        if not self.endpoint.enabled:
            return "disabled", "Disabled"
        if self.failure:
            return "failed", "Failing"
        if self.is_behind:
            return "retrying", "Behind"
        return ("delivered", "Working") if self.taken_at else ("new", "Nothing delivered yet")

    @property
    def detail(self) -> str:
        said = []
        if self.waiting and self.waiting_since:
            count = f"{'At least ' if self.is_capped else ''}{self.waiting:,}"
            age = age_in_words(clock.now() - self.waiting_since)
            said.append(f"{count} {'event waits,' if self.waiting == 1 else 'events wait, the oldest'} for {age}.")
        elif self.taken_at:
            said.append(f"It last took an event on {moment_in_words(self.taken_at)}.")
        return " ".join([*said, str(self.failure or "")]).strip()


def statuses() -> dict[int, EndpointStatus]:
    """By each endpoint's id, in the order of their names."""
    cursors = list(EndpointCursor.objects.select_related("endpoint").order_by("endpoint__name"))
    given = [
        {"id": each.endpoint.id, "types": each.endpoint.event_types}
        | dict(zip(("place", "payout", "sequence"), feed.position_of(each.cursor), strict=True))
        for each in cursors
    ]
    rows = {row[0]: row[1:] for row in db.execute(_STATUS, [json.dumps(given), MOST_COUNTED])} if given else {}
    found = {}
    for endpoint in (each.endpoint for each in cursors):
        queued, read, unread, oldest, first_new, failed_at, status, error, taken_at = rows[endpoint.id]
        found[endpoint.id] = EndpointStatus(
            endpoint,
            waiting=queued + unread,
            is_capped=MOST_COUNTED in (queued, read),
            waiting_since=min(filter(None, [oldest, first_new and made_at(first_new)]), default=None),
            failure=EndpointReply(status, error) if failed_at else None,
            taken_at=taken_at,
        )
    return found


def send_test(endpoint: Endpoint, user: User) -> EndpointReply:
    """It is signed like any event, and is tried once. It has no payout, so no consumer can pay or refund on it."""

    async def post() -> EndpointReply:
        async with open_session() as session:
            return await post_event(session, endpoint, event)

    event = {"id": f"test_{uuid4().hex}", "type": TEST_EVENT, "at": clock.now()}
    reply = asyncio.run(post())
    audit.record(user, "endpoint.tested", endpoint.name, str(reply))
    return reply
