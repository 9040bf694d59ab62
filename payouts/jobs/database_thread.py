"""The database, for the jobs that run an event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.db import connection

T = TypeVar("T")


class DatabaseThread:
    """A thread with a connection of its own, since Django's ORM cannot run in an event loop."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)

    async def run(self, work: Callable[[], T]) -> T:
        def reconnecting() -> T:
            try:
                return work()
            except Exception:
                connection.close()
                raise

        return await asyncio.get_running_loop().run_in_executor(self._thread, reconnecting)

    async def close(self) -> None:
        await self.run(lambda: connection.close())
        self._thread.shutdown()
