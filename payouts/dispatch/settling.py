"""Writes each reply in a transaction of its own, and does not give up on one.

The fast path decides on the snapshot from the lease, and writes through a pipeline. A reply that it cannot store falls
back to the slow path, which reloads the payout and takes one reply at a time. Fallbacks are counted by their cause.
"""

import asyncio
import json
import logging
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import psycopg
from django.db import connection, transaction
from psycopg.errors import LockNotAvailable
from psycopg.pq import ExecStatus

from payouts import store
from payouts.base import clock
from payouts.jobs.database_thread import DatabaseThread
from payouts.models import SettlerFallback
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Fact, Reply
from payouts.policy.snapshot import Payout
from payouts.store import db, sql

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
GIVE_UP_SECONDS = 10  # once stopping; the reply is then lost, and a check takes its place
SAVE_COUNTS_SECONDS = 5  # a killed worker loses the counts of this long
LOG_EVERY_SECONDS = 60  # for each kind of line, since every reply may meet the same trouble

# In one order, so that two workers do not deadlock.
_ADD_COUNTS = """
    INSERT INTO payouts_settlerfallback AS f (cause, count) SELECT key, value::bigint FROM json_each_text($1) ORDER BY 1
    ON CONFLICT (cause) DO UPDATE SET count = f.count + excluded.count
"""
# The statements are planned once, perhaps while the tables are still small, and must go on using the indexes.
# One that meets a lock gives up, since all the others wait behind it.
_PIPELINE_SESSION = """
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET lock_timeout = '50ms';
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off
"""


class FallbackCause(StrEnum):
    """Why a reply took the slow path."""

    RACE = "race"  # another writer had changed the payout since its lease, or had it locked
    NO_PIPELINE = "no_pipeline"
    ERROR = "error"
    LACK_OF_FUNDS = "lack_of_funds"  # by design: what follows depends on the wallet's hold, which the store reads


class Settler:
    def __init__(self) -> None:
        self.thread = DatabaseThread()
        self._pipeline: Pipeline | None = None
        self._give_up_at = float("inf")
        self._unsaved = Counter[FallbackCause]()
        self._save_at = 0.0
        self._log_at: dict[object, float] = {}

    async def connect(self) -> None:
        """Without the pipeline, replies are still settled, one after another."""
        if not (self._pipeline and self._pipeline.is_open):
            try:
                self._pipeline = await Pipeline.connect()
            except psycopg.Error as error:
                if self._may_log("connect"):
                    log.warning("Could not connect the pipeline. Replies take the slow path meanwhile: %r", error)

    async def settle(self, payout: Payout, reply: Reply, then: list[Fact], context: PolicyContext) -> Change | None:
        """Returns the change if it took the fast path. Only then has `then` been applied too."""
        if reply.lacks_funds:
            self._note_fallback(FallbackCause.LACK_OF_FUNDS)
        elif not (self._pipeline and self._pipeline.is_open):
            self._note_fallback(FallbackCause.NO_PIPELINE)
        else:
            try:
                change = decide(payout, [reply, *then], context, clock.now())
                if await self._pipeline.execute(*sql.build([change])):
                    change.payout.version += 1
                    return change
                self._note_fallback(FallbackCause.RACE)
            except LockNotAvailable:
                self._note_fallback(FallbackCause.RACE)
            except Exception as error:
                # It may have been committed all the same. The store does not apply a reply twice.
                self._note_fallback(FallbackCause.ERROR, error)
        await self._settle_slowly(payout.id, reply)
        return None

    async def save_counts(self, database: DatabaseThread, *, at_once: bool = False) -> None:
        """Adds this worker's fallbacks to the installation's, now and then. With none, it writes nothing."""
        if not self._unsaved or not (at_once or time.monotonic() >= self._save_at):
            return
        counts, self._save_at = self._unsaved.copy(), time.monotonic() + SAVE_COUNTS_SECONDS
        try:
            await database.run(lambda: _add_counts(counts))
        except Exception as error:
            log.warning("Could not save the count of replies that took the slow path: %r", error)
        else:
            self._unsaved -= counts

    def hurry(self) -> None:
        self._give_up_at = time.monotonic() + GIVE_UP_SECONDS

    async def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        await self.thread.close()

    async def _settle_slowly(self, payout_id: str, reply: Reply) -> None:
        while True:
            try:
                return await self.thread.run(lambda: _reload_and_settle(payout_id, reply))
            except Exception as error:
                if time.monotonic() >= self._give_up_at:
                    log.warning("Gave up on storing a reply. A check will take its place: %s", error)
                    return None
                log.warning("Could not store a reply: %s", error)
            await asyncio.sleep(RETRY_SECONDS)

    def _note_fallback(self, cause: FallbackCause, error: Exception | None = None) -> None:
        self._unsaved[cause] += 1
        if not self._may_log((cause, type(error))):
            return
        if error and not isinstance(error, psycopg.OperationalError):
            level = logging.ERROR
        elif error or cause is FallbackCause.NO_PIPELINE:
            level = logging.WARNING
        else:
            level = logging.INFO
        log.log(level, "A reply took the slow path (%s). For a minute, others are only counted.", cause, exc_info=error)

    def _may_log(self, kind: object) -> bool:
        if (now := time.monotonic()) < self._log_at.get(kind, 0):
            return False
        self._log_at[kind] = now + LOG_EVERY_SECONDS
        return True


def fallback_counts() -> dict[FallbackCause, int]:
    """Of all the workers that there have been."""
    stored = dict(SettlerFallback.objects.values_list("cause", "count"))
    return {cause: stored.get(cause, 0) for cause in FallbackCause}


@transaction.atomic
def _add_counts(counts: Counter[FallbackCause]) -> None:
    db.execute("SET LOCAL lock_timeout = '50ms'")  # the next lease is waiting for this thread
    db.execute(_ADD_COUNTS, [json.dumps(counts)])


@transaction.atomic
def _reload_and_settle(payout_id: str, reply: Reply) -> None:
    db.execute("SET LOCAL lock_timeout = '50ms'")  # other replies are waiting for this thread
    store.apply_reply(payout_id, reply)


@dataclass(slots=True)
class _SentStatement:
    sql: str
    result: asyncio.Future[int]
    rows: int = 0
    error: psycopg.Error | None = None


class Pipeline:
    """Runs statements on one connection without waiting for each, every one in a transaction of its own.

    psycopg's own pipeline shares a transaction until a sync, and waits at every sync. libpq's does not have to wait.
    """

    def __init__(self, database: psycopg.Connection) -> None:
        self._database = database
        self._wire = database.pgconn
        self._socket = self._wire.socket
        self._sent = deque[_SentStatement]()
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
            database.execute(_PIPELINE_SESSION)
            return database

        return cls(await asyncio.to_thread(open_database))

    @property
    def is_open(self) -> bool:
        return not self._database.closed

    async def execute(self, sql: str, parameters: Sequence[bytes]) -> int:
        """The number of rows, once committed. After `psycopg.Error` it is not known whether it was."""
        sent = _SentStatement(sql, self._loop.create_future())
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
                sent.error = psycopg.errors.error_from_result(result)
                self._prepared.pop(sent.sql, None)  # it may be the preparing that failed
            elif result.status == ExecStatus.PIPELINE_SYNC:
                self._sent.popleft()
                if sent.error:
                    sent.result.set_exception(sent.error)
                else:
                    sent.result.set_result(sent.rows)
