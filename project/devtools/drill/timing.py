"""The drill's compressed time, in seconds, its way of waiting, and its steps of the clock."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

TIMEOUT = 1.5
LEASE = 2 * TIMEOUT
LATE = 2  # a slow reply outlasts the timeout, and a late landing comes after the resend
RESEND_AFTER = 0.5
NOT_FOUND_FINAL = 2 * LATE  # a vendor that documents this deadline keeps to it
CHECK_AFTER = (1, 1, 1, 2)
OVERDUE_AFTER = 10
STALLED_FOR = 3
STEP_FORWARD, STEP_BACK = 1200, -3600  # where the clock is put, from the true time

PATIENCE = 120  # far more than anything takes, even on a busy machine
# After a restart of the database, each of the drill's many partners is first asked for each waiting payout. And a
# network that is held is tried at the product's own pace, which no setting shortens.
HELD_BACK_FOR = 600
POLL = 0.1
SLOW_POLL = 0.5  # for a question that is costly, or that many ask at once

_CLOCKS = ("clock_timestamp", "statement_timestamp", "transaction_timestamp", "now")


class StuckError(Exception):
    """The product never did what the drill was waiting for."""


async def until(condition: Callable[[], object], what: str, seconds: float = PATIENCE, every: float = POLL) -> None:
    """The condition may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while not (await result if inspect.isawaitable(result := condition()) else result):
        if time.monotonic() > deadline:
            raise StuckError(f"Waited {seconds:g} s for {what}.")
        await asyncio.sleep(every)


def install_clock_steps(database: psycopg.Connection[Any]) -> None:
    """After migrating. Connections that are opened from then on find these functions before PostgreSQL's own."""
    step_database_clock(database, 0)
    name = Identifier(database.info.dbname)
    database.execute(SQL("ALTER DATABASE {} SET search_path = public, stepped, pg_catalog").format(name))


def step_database_clock(database: psycopg.Connection[Any], seconds: float) -> None:
    """From now on the wall clock that the database shows is this far ahead of the true time, or behind it.

    The machine's own clock is not touched.
    """
    database.execute("CREATE SCHEMA IF NOT EXISTS stepped")
    function = SQL("""
        CREATE OR REPLACE FUNCTION stepped.{0}() RETURNS timestamptz LANGUAGE sql
        RETURN pg_catalog.{0}() + make_interval(secs => {1})""")
    database.execute(SQL(";").join(function.format(Identifier(clock), seconds) for clock in _CLOCKS))


def remove_clock_steps(database: psycopg.Connection[Any]) -> None:
    database.execute(SQL("ALTER DATABASE {} RESET search_path").format(Identifier(database.info.dbname)))
    database.execute("DROP SCHEMA stepped CASCADE")
