"""The RQ jobs behind webhooks. Each is safe to lose, and to run twice at once."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from uuid import uuid4

import uvloop
from django.db import Error as DatabaseError

from partners.http import open_session
from payouts.events import outbox
from payouts.events.webhook_delivery import Courier
from payouts.jobs.database_thread import DatabaseThread
from payouts.jobs.worker import Worker

log = logging.getLogger(__name__)

HOLD_EVERY_SECONDS = 1.0  # and so how soon a change in the admin takes effect


def deliver_webhooks() -> None:
    """Runs until its worker is told to stop, so that connections to endpoints stay open."""
    worker = Worker.running()
    with Worker.beating():
        uvloop.run(deliver(lambda: worker.is_stopping))


async def deliver(should_stop: Callable[[], bool]) -> None:
    """Keeps a courier going for each endpoint that this worker holds."""
    holder, database = uuid4(), DatabaseThread()
    couriers: dict[int, Courier] = {}
    async with open_session() as session, asyncio.TaskGroup() as tasks:
        while not should_stop():
            try:
                held = {each.id: each for each in await database.run(partial(outbox.hold_endpoints, holder))}
            except DatabaseError as error:
                log.warning("Could not read the webhook endpoints: %r", error)
                held = {}  # another worker may be about to take them
            for endpoint_id in couriers.keys() - held.keys():
                couriers.pop(endpoint_id).is_stopping = True
            for endpoint_id, endpoint in held.items():
                if endpoint_id not in couriers:
                    couriers[endpoint_id] = Courier(endpoint, session, database)
                    tasks.create_task(couriers[endpoint_id].run())
                couriers[endpoint_id].endpoint = endpoint
            await asyncio.sleep(HOLD_EVERY_SECONDS)
        for courier in couriers.values():
            courier.is_stopping = True
    with suppress(DatabaseError):
        await database.run(partial(outbox.let_go, holder))
    await database.close()
