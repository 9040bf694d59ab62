"""The job that delivers webhooks. It is safe to lose, and to run twice at once."""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import aiohttp
import msgspec
import uvloop
from django.db import Error as DatabaseError

from partners.errors import PartnerError
from partners.http import Request, exchange, open_session
from payouts.base import clock
from payouts.events import outbox
from payouts.events.endpoints import signed_headers
from payouts.events.outbox import DueWebhook, WebhookAttempt
from payouts.jobs.database_thread import DatabaseThread
from payouts.jobs.worker import Worker
from payouts.models import Endpoint

log = logging.getLogger(__name__)

HOLD_EVERY_SECONDS = 1.0  # and so how soon a change in the admin takes effect
TIMEOUT_SECONDS = 15
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 900  # for one webhook
DOWN_AFTER = 20  # failures in a row
FIRST_PROBE_SECONDS, LONGEST_PROBE_SECONDS = 1, 30
BUSY_SECONDS, IDLE_SECONDS = 0.05, 0.25  # between two polls of the database
FETCH_AHEAD = 500  # more than can be sent between two polls
STOP_SECONDS = 2  # a request that takes longer is dropped, and made again by the next worker
MAX_ERROR_CHARACTERS = 200


class EndpointReply(NamedTuple):
    status: int | None
    text: str  # the start of its body, or why there was no reply

    @classmethod
    def of(cls, status: int | None, text: str) -> "EndpointReply":
        return cls(status, " ".join(text[:MAX_ERROR_CHARACTERS].replace("\0", "").split()))

    @property
    def is_taken(self) -> bool:
        return bool(self.status and 200 <= self.status < 300)

    def __str__(self) -> str:
        if self.status is None:
            return f"There was no answer: {self.text}"
        return f"It answered HTTP {self.status}{f': {self.text}' if self.text and not self.is_taken else '.'}"


def deliver_webhooks() -> None:
    """Runs until its worker is told to stop, so that connections to endpoints stay open."""
    worker = Worker.running()
    with Worker.beating():
        uvloop.run(deliver(lambda: worker.is_stopping))


async def deliver(should_stop: Callable[[], bool]) -> None:
    """Keeps a sender going for each endpoint that this worker holds."""
    holder, database = uuid4(), DatabaseThread()
    senders: dict[int, EndpointSender] = {}
    async with open_session() as session, asyncio.TaskGroup() as tasks:
        while not should_stop():
            try:
                held = {each.id: each for each in await database.run(partial(outbox.hold_endpoints, holder))}
            except DatabaseError as error:
                log.warning("Could not read the webhook endpoints: %r", error)
                held = {}  # another worker may be about to take them
            for endpoint_id in senders.keys() - held.keys():
                senders.pop(endpoint_id).is_stopping = True
            for endpoint_id, endpoint in held.items():
                if endpoint_id not in senders:
                    senders[endpoint_id] = EndpointSender(endpoint, session, database)
                    tasks.create_task(senders[endpoint_id].run())
                senders[endpoint_id].endpoint = endpoint
            await asyncio.sleep(HOLD_EVERY_SECONDS)
        for sender in senders.values():
            sender.is_stopping = True
    with suppress(DatabaseError):  # another worker then takes them once the hold has run out
        await database.run(partial(outbox.release_endpoints, holder))
    await database.close()


class EndpointSender:
    """Delivers to one endpoint: many requests at once while it takes them, and one now and then while it does not."""

    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession, database: DatabaseThread) -> None:
        self.endpoint = endpoint
        self.is_stopping = False
        self._session, self._database = session, database
        self._ready = deque[DueWebhook]()
        self._in_flight: dict[str, asyncio.Task[None]] = {}
        self._attempts: list[WebhookAttempt] = []
        self._failures = self._probes = 0  # since the last success
        self._probe_at = 0.0

    @property
    def _is_down(self) -> bool:
        return self._failures >= DOWN_AFTER

    async def run(self) -> None:
        while not self.is_stopping:
            try:
                is_busy = await self._poll()
            except Exception as error:
                log.warning("Could not fetch the webhooks of %s: %r", self.endpoint, error)
                await asyncio.sleep(1)
            else:
                await asyncio.sleep(BUSY_SECONDS if is_busy else IDLE_SECONDS)
        if self._in_flight:
            await asyncio.wait(self._in_flight.values(), timeout=STOP_SECONDS)
        for task in self._in_flight.values():
            task.cancel()
        try:
            await self._record()
        except Exception as error:
            log.warning("Some webhooks of %s will be sent again: %r", self.endpoint, error)

    async def _poll(self) -> bool:
        """Records what was tried, and fetches more. Returns whether work is flowing."""
        endpoint_id, run = self.endpoint.id, self._database.run
        is_busy = bool(self._attempts)
        await self._record()
        is_busy |= await run(partial(outbox.queue_events, endpoint_id))
        fetched = [*self._in_flight, *(each.id for each in self._ready), *(each.id for each in self._attempts)]
        if self._is_down:
            if not self._in_flight and time.monotonic() >= self._probe_at:
                for webhook in await run(partial(outbox.probe_webhook, endpoint_id, fetched)):
                    self._probes += 1
                    self._start(webhook)
        elif len(self._ready) < FETCH_AHEAD:
            self._ready += await run(partial(outbox.due_webhooks, endpoint_id, fetched, FETCH_AHEAD))
            is_busy |= bool(self._ready) and not self._in_flight
            self._start_more()
        return is_busy

    async def _record(self) -> None:
        attempts = list(self._attempts)
        await self._database.run(partial(outbox.record_attempts, attempts))
        del self._attempts[: len(attempts)]

    def _start_more(self) -> None:
        if self._is_down or self.is_stopping:
            self._ready.clear()
        while self._ready and len(self._in_flight) < self.endpoint.max_in_flight:
            self._start(self._ready.popleft())

    def _start(self, webhook: DueWebhook) -> None:
        self._in_flight[webhook.id] = asyncio.create_task(self._deliver(webhook))

    async def _deliver(self, webhook: DueWebhook) -> None:
        reply = await post_event(self._session, self.endpoint, webhook.event)
        attempt = WebhookAttempt(webhook.id, clock.now(), reply.status)
        if reply.is_taken:
            self._failures = self._probes = 0
        else:
            wait = _doubled(FIRST_RETRY_SECONDS, webhook.tries, LONGEST_RETRY_SECONDS) * random.uniform(0.75, 1)
            attempt.retry_at = attempt.at + timedelta(seconds=wait)
            attempt.error = reply.text
            self._failures += 1
            self._probe_at = time.monotonic() + _doubled(FIRST_PROBE_SECONDS, self._probes, LONGEST_PROBE_SECONDS)
            if self._failures == DOWN_AFTER:
                log.warning("%s is not taking webhooks. They wait, and one is tried now and then.", self.endpoint)
        self._attempts.append(attempt)
        del self._in_flight[webhook.id]
        self._start_more()


async def post_event(session: aiohttp.ClientSession, endpoint: Endpoint, event: dict[str, Any]) -> EndpointReply:
    try:
        body = msgspec.json.encode(event)
        request = Request("POST", "", signed_headers(endpoint, event["id"], body), body=body)
        reply = await exchange(session, endpoint.url, request, TIMEOUT_SECONDS)
    except PartnerError as error:
        return EndpointReply.of(None, error.message)
    except Exception as error:
        log.exception("A webhook raised", extra={"payout": event.get("payout", {}).get("id")})
        return EndpointReply.of(None, f"Could not be sent ({type(error).__name__}). The log has the details.")
    return EndpointReply.of(reply.status, reply.body)


def _doubled(first: float, times: int, longest: float) -> float:
    return min(first * 2.0 ** min(times, 20), longest)
