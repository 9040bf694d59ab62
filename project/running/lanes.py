"""Django's threads in a web process. Each kind of request has its own, so one kind cannot hold up another.

Only these threads use the database, and none of them ever waits for a client.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.http import FileResponse, HttpResponse, StreamingHttpResponse

# A thread starts when it is first needed, and may add a connection. Files get one thread to start them and one to
# write them, since every busy thread takes turns at the interpreter away from the others.
THREADS = {"callbacks": 2, "api": 4, "pages": 3, "files": 1, "streams": 1}


def lane_of(path: str) -> str:
    if path.startswith(("/callbacks/", "/healthz")):
        return "callbacks"
    if path.startswith(("/api/", "/metrics")):
        return "api"
    return "files" if path.endswith((".csv", ".xlsx", ".zip")) else "pages"


class Lanes:
    def __init__(self, django: WSGIApplication) -> None:
        self._django = django
        self._pools = {name: ThreadPoolExecutor(count, name) for name, count in THREADS.items()}
        self._idle = deque[BaseDatabaseWrapper]()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def respond() -> Iterable[bytes]:
            with _borrowing(self._idle):
                return self._respond(environ, start_response)

        return self._pools[lane_of(environ["PATH_INFO"])].submit(respond).result()

    def _respond(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = self._django(environ, start_response)
        if isinstance(response, HttpResponse):
            response.close()  # here, since it tidies this thread's connection
            return [response.content]
        if isinstance(response, StreamingHttpResponse) and not isinstance(response, FileResponse):
            return _Stream(response, self._pools["streams"])
        return response  # a file, which the server sends by itself


@contextmanager
def _borrowing(idle: deque[BaseDatabaseWrapper]) -> Iterator[None]:
    """An open connection if this process has one to spare, whichever thread this is. PostgreSQL may have no more."""
    try:
        borrowed = idle.pop()
    except IndexError:
        borrowed = connections.create_connection(DEFAULT_DB_ALIAS)
        borrowed.inc_thread_sharing()
    connections[DEFAULT_DB_ALIAS] = borrowed
    try:
        yield
    finally:
        idle.appendleft(borrowed) if borrowed.connection is None else idle.append(borrowed)


class _Stream:
    """Downloads take turns, a piece each. They share a connection, so none may keep a cursor from piece to piece."""

    def __init__(self, response: StreamingHttpResponse, pool: ThreadPoolExecutor) -> None:
        self._response, self._pool = response, pool

    def __iter__(self) -> Iterator[bytes]:
        pieces = iter(self._response)
        while (piece := self._pool.submit(next, pieces, None).result()) is not None:
            yield piece

    def close(self) -> None:
        self._pool.submit(self._finish).result()

    def _finish(self) -> None:
        self._response.close()
        connection.close()  # nothing would check it before the next download, which may be days away
