"""Reuses connections to PostgreSQL. A new one must fill its caches first, which takes longer than a typical test.

Django closes its connection after every test, and each thread that a test starts opens another.
"""

from collections import defaultdict, deque
from contextlib import suppress

import psycopg
from django.db import connection
from django.db.backends.postgresql.base import DatabaseWrapper
from psycopg.pq import TransactionStatus

MAX_IDLE = 8
# A session takes these only as it starts.
_DEFAULTS = "SELECT array_agg(s::text ORDER BY s::text)::text FROM pg_db_role_setting AS s"


def another_connection(**changes):
    """Someone else's, to the same server."""
    return psycopg.connect(**connection.get_connection_params() | changes, autocommit=True)


def reuse_connections(patch):
    """Closing one still ends its locks, settings and temporary tables."""
    connect, close, idle = DatabaseWrapper.get_new_connection, DatabaseWrapper._close, defaultdict(deque)

    def take(wrapper, parameters):
        key = repr(sorted(parameters.items()))
        # The first error is for none being idle. The second is for one that a test has terminated.
        with suppress(IndexError, psycopg.OperationalError):
            database, defaults, isolation_level = idle[key].pop()
            if database.execute(_DEFAULTS).fetchone() == defaults:
                wrapper.isolation_level, wrapper.opened_with = isolation_level, (key, defaults)
                return database
            database.close()
        database = connect(wrapper, parameters)
        database.autocommit = True
        wrapper.opened_with = key, database.execute(_DEFAULTS).fetchone()
        return database

    def give_back(wrapper):
        database, (key, defaults) = wrapper.connection, getattr(wrapper, "opened_with", (None, None))
        is_clean = database.autocommit and database.info.transaction_status == TransactionStatus.IDLE
        if key and is_clean and not wrapper.errors_occurred and len(idle[key]) < MAX_IDLE:
            with suppress(psycopg.OperationalError):  # a test has terminated it
                database.execute("DISCARD ALL")
                idle[key].append((database, defaults, wrapper.isolation_level))
                return
        close(wrapper)

    patch.setattr(DatabaseWrapper, "get_new_connection", take)
    patch.setattr(DatabaseWrapper, "_close", give_back)
