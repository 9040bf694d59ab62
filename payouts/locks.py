"""Locks that belong to the connection, so they span transactions and end with a process that dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error as DatabaseError

from payouts import store

_KEY = "hashtext($1), hashtext($2)"


@contextmanager
def session_lock(kind: str, name: str, *, wait_seconds: float = 0) -> Iterator[bool]:
    """Gives whether it was free in time. Take it outside any transaction."""
    pause = 0.05
    while not store.execute(f"SELECT pg_try_advisory_lock({_KEY})", [kind, name])[0][0]:
        if (wait_seconds := wait_seconds - pause) < 0:
            yield False
            return
        store.execute("SELECT pg_sleep($1)", [pause])
    try:
        yield True
    finally:
        with suppress(DatabaseError):  # a lost connection has let go of it already
            store.execute(f"SELECT pg_advisory_unlock({_KEY})", [kind, name])
