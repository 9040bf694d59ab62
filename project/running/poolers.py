"""Refuses a pooler that passes one session between its clients, as PgBouncer does in transaction mode.

Our locks, settings and prepared statements belong to a session. Two processes could then both hold one lock.
"""

from typing import Any

import psycopg
from django.core.management import CommandError
from django.db import connection

Database = psycopg.Connection[Any]


def require_own_sessions() -> None:
    """Call it before Django connects, which would leave its settings in the pool."""
    with connection.wrap_database_errors, _connect() as first:
        if _session_of(first) == first.info.backend_pid:  # a pooler makes up the id that it gives at the start
            return
        with _connect() as second:
            if not keep_their_sessions(first, second):
                raise CommandError(
                    "DATABASE_URL: It leads to a pooler that shares sessions, such as PgBouncer in transaction mode. "
                    "Connect to PostgreSQL itself, or set pool_mode = session."
                )


def keep_their_sessions(first: Database, second: Database) -> bool:
    """In this order it shows whether the pool lends the session that was used last, or each in turn."""
    seen = {(each is first, _session_of(each)) for each in (first, first, second, second) * 3}
    return len(seen) == len({session for _, session in seen}) == 2


def _connect() -> Database:
    parameters: dict[str, Any] = connection.get_connection_params() | {"prepare_threshold": None}
    return psycopg.connect(**parameters, autocommit=True)


def _session_of(database: Database) -> int:
    ((process,),) = database.execute("SELECT pg_backend_pid()").fetchall()
    return int(process)
