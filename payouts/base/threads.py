"""Works through the parts of something large on two cores. Polars and PostgreSQL both let other threads run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

THREADS = 2

Part = TypeVar("Part")
Result = TypeVar("Result")


def map_on_threads(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Results and errors come in order, and only a few parts are in memory at a time. A lone part takes no thread."""
    remaining = iter(parts)
    if len(first := list(islice(remaining, 2))) < 2:
        yield from map(work, first)
        return
    started, opened = deque[Future[Result]](), list[BaseDatabaseWrapper]()

    def note_connection() -> None:
        """A thread has its own, which serves all its parts and is closed by the caller's thread."""
        opened.append(own := connections[DEFAULT_DB_ALIAS])
        own.inc_thread_sharing()

    try:
        with ThreadPoolExecutor(THREADS, initializer=note_connection) as threads:
            for part in chain(first, remaining):
                started.append(threads.submit(work, part))
                if len(started) > THREADS:
                    yield started.popleft().result()
            yield from (each.result() for each in started)
    finally:
        for each in opened:
            each.close()
