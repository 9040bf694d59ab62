"""Writes each reply in a transaction of its own, and does not give up on one."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psycopg
from django.db import connection, transaction
from psycopg.pq import ExecStatus

from payouts import store
from payouts.base import clock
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


# The statements are planned once, perhaps while the tables are still small, and must go on using the indexes.
# One that meets a lock gives up, since all the others wait behind it.
_SESSION = """
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET lock_timeout = '50ms';
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off
"""


@dataclass(slots=True)
class _Sent:
    sql: str
    result: asyncio.Future[int]
    rows: int = 0
    error: str = ""


class Pipeline:
    def __init__(self, database: psycopg.Connection) -> None:
        self._database = database
        self._wire = database.pgconn
        self._socket = self._wire.socket
        self._sent = deque[_Sent]()
        self._prepared: dict[str, bytes] = {}
        self._statements = 0
        self._loop = asyncio.get_running_loop()
        self._wire.enter_pipeline_mode()
        self._loop.add_reader(self._socket, self._receive)

    @classmethod
    async def connect(cls) -> Self:
        parameters = connection.get_connection_params()

        def open_database() -> psycopg.Connection:
            database = psycopg.connect(**parameters, autocommit=True)
            database.execute(_SESSION)
            return database

        return cls(await asyncio.to_thread(open_database))

    @property
    def is_open(self) -> bool:
        return not self._database.closed

    async def execute(self, sql: str, parameters: Sequence[bytes]) -> int:
        """The number of rows, once committed. After `psycopg.Error` it is not known whether it was."""
        sent = _Sent(sql, self._loop.create_future())
        self._sent.append(sent)
        try:
            if sql not in self._prepared:
                self._statements += 1
                self._prepared[sql] = b"s%d" % self._statements
                self._wire.send_prepare(self._prepared[sql], sql.encode())
            self._wire.send_query_prepared(self._prepared[sql], parameters)
            self._wire.pipeline_sync()
            if self._wire.flush():
                self._loop.add_writer(self._socket, self._flush)
            self._collect()  # libpq reads while it writes, and the socket does not announce that again
        except psycopg.Error as error:
            self.close(str(error))
        return await sent.result

    def close(self, reason: str = "The pipeline was closed.") -> None:
        if self._socket >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket = -1
        self._database.close()
        while self._sent:
            self._sent.popleft().result.set_exception(psycopg.OperationalError(reason))

    def _flush(self) -> None:
        try:
            if not self._wire.flush():
                self._loop.remove_writer(self._socket)
            self._collect()
        except psycopg.Error as error:
            self.close(str(error))

    def _receive(self) -> None:
        try:
            self._wire.consume_input()
            self._collect()
        except psycopg.Error as error:
            self.close(str(error))

    def _collect(self) -> None:
        while self._sent and not self._wire.is_busy():
            sent, result = self._sent[0], self._wire.get_result()
            if self._wire.status == psycopg.pq.ConnStatus.BAD:
                raise psycopg.OperationalError(self._wire.get_error_message())
            if result is None:
                continue
            if result.status == ExecStatus.TUPLES_OK:
                sent.rows = result.ntuples
            elif result.status == ExecStatus.FATAL_ERROR:
                sent.error = result.get_error_message()
                self._prepared.pop(sent.sql, None)  # it may be the preparing that failed
            elif result.status == ExecStatus.PIPELINE_SYNC:
                self._sent.popleft()
                if sent.error:
                    sent.result.set_exception(psycopg.DatabaseError(sent.error))
                else:
                    sent.result.set_result(sent.rows)
