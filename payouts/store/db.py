"""Raw SQL on Django's connection, telling its outages from our bugs, and advisory locks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from django.db import DataError, IntegrityError, InterfaceError, ProgrammingError, connection
from django.db import Error as DatabaseError
from django.db.backends.base.base import BaseDatabaseWrapper

_KEY = "hashtext($1), hashtext($2)"


def execute(sql: str, parameters: Sequence[object] = (), *, binary: bool = False) -> list[tuple[Any, ...]]:
    """Runs SQL with `$1` placeholders on Django's connection."""
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.RawCursor(connection.connection) as cursor:
        cursor.execute(sql.encode(), parameters, binary=binary)
        return cursor.fetchall() if cursor.description else []


def stream(sql: str, parameters: Sequence[object] = ()) -> Iterator[tuple[Any, ...]]:
    """As `execute`, with one row in memory at a time. The connection can do nothing else until the last."""
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.RawCursor(connection.connection) as cursor:
        yield from cursor.stream(sql.encode(), parameters, binary=True)


def analyze(table: str, *columns: str) -> None:
    """After a large load, or what follows is planned for a table without it. We may not be the table's owner."""
    execute("SELECT payouts_analyze($1::text::regclass, $2::text[])", [table, list(columns)])


def set_up_session(connection: BaseDatabaseWrapper, **_: object) -> None:
    """A frozen process must not keep payouts locked, or hold the event feed back, for long. And compiling a report's
    query, as PostgreSQL would by default, takes longer than running it."""
    with connection.cursor() as cursor:
        cursor.execute("SET idle_in_transaction_session_timeout = '15s'; SET jit = off")


def is_outage(error: Exception) -> bool:
    """Whether the database is at fault, and not the payout at hand."""
    is_ours = isinstance(error, DataError | IntegrityError | ProgrammingError)
    return isinstance(error, DatabaseError | InterfaceError) and not is_ours


@contextmanager
def session_lock(kind: str, name: str, *, wait_seconds: float = 0) -> Iterator[bool]:
    """Gives whether it was free in time. Take it outside any transaction.

    It belongs to the connection, so it spans transactions and ends with a process that dies.
    """
    pause = 0.05
    while not execute(f"SELECT pg_try_advisory_lock({_KEY})", [kind, name])[0][0]:
        if (wait_seconds := wait_seconds - pause) < 0:
            yield False
            return
        execute("SELECT pg_sleep($1)", [pause])
    try:
        yield True
    finally:
        with suppress(DatabaseError):  # a lost connection has let go of it already
            execute(f"SELECT pg_advisory_unlock({_KEY})", [kind, name])
