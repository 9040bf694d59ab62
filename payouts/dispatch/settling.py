"""Writes each reply in a transaction of its own, and does not give up on one."""

import asyncio
import logging
import time
from contextlib import suppress

import psycopg
from django.db import transaction

from payouts import store
from payouts.base import clock
from payouts.dispatch.pipeline import Pipeline
from payouts.jobs.database_thread import DatabaseThread
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Fact, Reply
from payouts.policy.snapshot import Payout
from payouts.store import db, sql

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
GIVE_UP_SECONDS = 10  # once stopping; the reply is then lost, and a check takes its place


class Settler:
    def __init__(self) -> None:
        self.thread = DatabaseThread()
        self._pipeline: Pipeline | None = None
        self._give_up_at = float("inf")

    async def connect(self) -> None:
        """Without the pipeline, replies are still settled, one after another."""
        if not (self._pipeline and self._pipeline.is_open):
            with suppress(psycopg.Error):
                self._pipeline = await Pipeline.connect()

    def hurry(self) -> None:
        self._give_up_at = time.monotonic() + GIVE_UP_SECONDS

    async def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        await self.thread.close()

    async def settle(self, payout: Payout, reply: Reply, then: list[Fact], context: PolicyContext) -> Change | None:
        """Returns the change if it was written at once, on the snapshot from the lease. Only then has `then` been."""
        if self._pipeline and self._pipeline.is_open and not reply.lacks_funds:
            # Whatever goes wrong here goes wrong again below, and is dealt with there.
            with suppress(Exception):
                change = decide(payout, [reply, *then], context, clock.now())
                if await self._pipeline.execute(*sql.build([change])):
                    change.payout.version += 1
                    return change
        while True:
            try:
                await self.thread.run(lambda: _reload_and_settle(payout.id, reply))
            except Exception as error:
                log.warning("Could not store a reply: %s", error)
                if time.monotonic() < self._give_up_at:
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
            return None


@transaction.atomic
def _reload_and_settle(payout_id: str, reply: Reply) -> None:
    db.execute("SET LOCAL lock_timeout = '50ms'")  # other replies are waiting for this thread
    store.apply_reply(payout_id, reply)
