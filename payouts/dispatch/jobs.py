"""The RQ job that runs the dispatcher. It is safe to lose, and to run twice at once."""

import asyncio
import logging
import sys
from contextlib import suppress

import redis.asyncio
import uvloop
from django.conf import settings

from payouts.dispatch.dispatcher import Dispatcher
from payouts.jobs.queues import DUE_CHANNEL
from payouts.jobs.worker import Worker

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 30
RECONNECT_SECONDS = 1
THREAD_SWITCH_SECONDS = 0.0005  # the leasing thread holds locks, and should not wait long behind the event loop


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
