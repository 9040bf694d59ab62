"""The drill's compressed time, in seconds, and its way of waiting."""

import asyncio
import inspect
import time
from collections.abc import Callable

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
POLL = 0.1


class StuckError(Exception):
    """The product never did what the drill was waiting for."""


async def until(condition: Callable[[], object], what: str, seconds: float = PATIENCE) -> None:
    """The condition may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while not (await result if inspect.isawaitable(result := condition()) else result):
        if time.monotonic() > deadline:
            raise StuckError(f"Waited {seconds:g} s for {what}.")
        await asyncio.sleep(POLL)
