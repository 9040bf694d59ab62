"""One import, withdrawal, match by hand or sign-off at a time, for each partner."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error as DatabaseError

from payouts import store
from payouts.policy.facts import NotAllowedError

_KEY = "hashtext('statements'), hashtext($1)"


class BusyError(NotAllowedError):
    def __init__(self) -> None:
        super().__init__("This partner's statements are being worked on. Try again in a moment.")


@contextmanager
def partner_locked(slug: str, *, wait_seconds: float = 3) -> Iterator[None]:
    """The lock belongs to the connection, so it spans transactions and ends with a process that dies.

    Take it outside any transaction. Raises `BusyError` if it is not free in time.
    """
    pause = 0.05
    while not store.execute(f"SELECT pg_try_advisory_lock({_KEY})", [slug])[0][0]:
        if (wait_seconds := wait_seconds - pause) < 0:
            raise BusyError
        store.execute("SELECT pg_sleep($1)", [pause])
    try:
        yield
    finally:
        with suppress(DatabaseError):  # a lost connection has let go of it already
            store.execute(f"SELECT pg_advisory_unlock({_KEY})", [slug])
