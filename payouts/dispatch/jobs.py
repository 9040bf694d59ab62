"""The RQ jobs that move payouts along. Each is safe to lose, and to run twice at once."""

import asyncio
import logging
import sys
from contextlib import suppress

import redis.asyncio
import uvloop
from django.conf import settings

from payouts import store
from payouts.dispatch.dispatcher import Dispatcher
from payouts.dispatch.network_holds import PROVIDER
from payouts.jobs.queues import DUE_CHANNEL, wake_dispatchers
from payouts.jobs.worker import Worker
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Reevaluate
from payouts.store.registry import load_registry

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 30
RECONNECT_SECONDS = 1
REROUTE_BATCH = 500
THREAD_SWITCH_SECONDS = 0.0005  # the leasing thread holds locks, and should not wait long behind the event loop

# In a corridor, those that a route takes ($6), of one network or any ($7), but not of those that are down there ($8).
_MAY_MOVE = f"""
    WHERE partner = $1 AND send_at IS NOT NULL AND state = 'queued' AND pinned_partner = '' AND id > $2
        AND (recipient ->> 'country', currency, recipient ->> 'method') = ($3, $4, $5)
        AND lower($6) IN ('', lower(recipient ->> 'provider'))
        AND $7 IN ('', {PROVIDER}) AND {PROVIDER} <> ALL($8::text[])
    ORDER BY p.id LIMIT $9
"""


def dispatch() -> None:
    """Runs until its worker is told to stop, so that connections to partners stay open."""
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    uvloop.run(_dispatch(Worker.running()))


async def _dispatch(worker: Worker) -> None:
    dispatcher = Dispatcher(lambda: worker.is_stopping)
    tasks = [asyncio.create_task(_listen(dispatcher.wake)), asyncio.create_task(_beat(worker))]
    await dispatcher.run()
    for task in tasks:
        task.cancel()


async def _listen(wake: asyncio.Event) -> None:
    while True:
        with suppress(redis.RedisError, OSError):  # while Redis is away, the dispatcher finds its work by polling
            async with redis.asyncio.from_url(settings.REDIS_URL) as client, client.pubsub() as channel:
                await channel.subscribe(DUE_CHANNEL)
                while True:
                    if await channel.get_message(timeout=HEARTBEAT_SECONDS):
                        wake.set()
        await asyncio.sleep(RECONNECT_SECONDS)


async def _beat(worker: Worker) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        with suppress(redis.RedisError):  # the heartbeat that counts is in PostgreSQL, and the leaser writes it
            await asyncio.to_thread(worker.beat)


def reroute() -> None:
    """Moves the payouts that wait for a partner, or for their network there, to another, where the rules allow."""
    context = load_registry().context
    for corridor, routes in context.routes.items():
        down = [(key.partner, key.provider) for key in context.down_networks if key[1:-1] == corridor]
        waiting = [*((partner, "") for partner in context.unavailable), *down]
        for route in routes:
            if route.partner not in context.unavailable:
                also_down = [provider for partner, provider in down if partner == route.partner]
                for partner, provider in waiting:
                    if partner != route.partner and provider not in also_down:
                        _reroute(context, partner, [*corridor, route.provider, provider, also_down])


def _reroute(context: PolicyContext, waiting_at: str, which: list[object]) -> None:
    after = "00000000-0000-0000-0000-000000000000"
    while rows := store.select(_MAY_MOVE, [waiting_at, after, *which, REROUTE_BATCH]):
        if store.apply_to_all(rows, Reevaluate(), context):
            wake_dispatchers()
        after = rows[-1][0]
