"""The web part: Django under gunicorn.

gunicorn's many threads only wait for clients. Each receives a whole request, hands it to one of Django's few
threads, and sends the answer. So a slow client holds up nobody else.
"""

import io
import socket
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import TConn, ThreadWorker

from project.middleware import BODY_AWAITED, SMALL_BYTES, body_limit
from project.running.lanes import Lanes

PROCESSES = 2
CLIENTS = 1000  # that one process serves at once. A thread starts only when all the others are busy.
SILENCE_SECONDS = 60  # a client that sends or takes nothing for so long is cut off
LINGER_SECONDS = 2.0  # for a client to take its last answer and hang up
SWITCH_SECONDS = 0.001  # beside an export, a request waits this long after each query. Python's own is 0.005.
PIECE_BYTES = 64 * 1024
MAX_BYTES_IN_MEMORY = 1024 * 1024  # of one body
MAX_DRAINED_BYTES = 512 * 1024 * 1024  # beyond that a sender is cut off


def application() -> WSGIApplication:
    lanes = Lanes(get_wsgi_application())
    get_resolver().check()  # imports every view now, and not during the first request

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/healthz":  # a load balancer asks by this machine's own address
            environ["HTTP_HOST"] = "localhost"
        response = _receive_and_answer(lanes, environ, start_response)
        has_body = environ["REQUEST_METHOD"] in ("POST", "PUT")
        return _DrainingResponse(response, environ["wsgi.input"]) if has_body else response

    return respond


def _receive_and_answer(lanes: Lanes, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    incoming, stated = environ["wsgi.input"], int(environ.get("CONTENT_LENGTH") or 0)
    with SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as body:
        if stated <= SMALL_BYTES:
            _receive(incoming, body, SMALL_BYTES)
        if (length := max(stated, body.tell())) > SMALL_BYTES:
            if (refusal := _refusal_unread(lanes, environ, length, start_response)) is not None:
                return refusal
            _receive(incoming, body, body_limit(environ["PATH_INFO"], environ.get("CONTENT_TYPE", "")))
        if (length := body.tell()) < stated:
            start_response("400 Bad Request", [("Content-Type", "text/plain")])
            return [b"The body is shorter than its Content-Length."]
        body.seek(0)
        # A chunked body has no length, and Django would take it for an empty one.
        return lanes({**environ, "wsgi.input": body, "CONTENT_LENGTH": str(length)}, start_response)


def _receive(incoming: IO[bytes], body: IO[bytes], limit: int) -> None:
    """A body that is cut off here is over the limit."""
    while body.tell() <= limit and (piece := incoming.read(PIECE_BYTES)):
        body.write(piece)


def _refusal_unread(
    lanes: Lanes, environ: WSGIEnvironment, length: int, start_response: StartResponse
) -> Iterable[bytes] | None:
    """Asks Django whether it wants a large body, so that a stranger's takes no room."""
    started: list[Any] = []
    asking = {**environ, "wsgi.input": io.BytesIO(), "CONTENT_LENGTH": str(length), BODY_AWAITED: True}
    response = lanes(asking, lambda *given: started.extend(given))  # type: ignore[arg-type]
    if started[0].startswith(str(HTTPStatus.CONTINUE.value)):
        return None
    start_response(*started)
    return response


class _DrainingResponse:
    """Answers first, and then drops the rest of the body. A client that is still sending would otherwise see a broken
    connection, and not the reason for its refusal."""

    def __init__(self, response: Any, incoming: IO[bytes]) -> None:
        self._response, self._incoming = response, incoming

    def __iter__(self) -> Iterator[bytes]:
        yield from self._response

    def close(self) -> None:
        if hasattr(self._response, "close"):
            self._response.close()
        with suppress(OSError):  # the client has gone
            for _ in range(MAX_DRAINED_BYTES // PIECE_BYTES):
                if not self._incoming.read(PIECE_BYTES):
                    break


def _cut_off_silent_clients(socket_handle: int) -> None:
    """gunicorn has no such limit. Each connection inherits these from the socket that accepted it."""
    listener = socket.socket(fileno=socket_handle)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        listener.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", SILENCE_SECONDS, 0))
    listener.detach()


class _Worker(ThreadWorker):  # type: ignore[misc]
    def handle(self, conn: TConn) -> object:
        """Waits here for the client to hang up. gunicorn would wait on the thread that lets all the others in."""
        if not (is_kept := super().handle(conn)):
            with suppress(OSError):  # the client has gone
                close_graceful(conn.sock.dup(), LINGER_SECONDS)
                conn.sock.shutdown(socket.SHUT_RD)
        return is_kept


class _SharedLog(Logger):  # type: ignore[misc]
    def setup(self, cfg: object) -> None:
        """Leaves gunicorn's messages to the product's own handler."""
        self.error_log.propagate = True

    def exception(self, *message: object, **options: object) -> None:
        if not isinstance(sys.exception(), BlockingIOError):  # which is only a silent client being cut off
            super().exception(*message, **options)


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, socket_handle: int) -> None:
        self.options: dict[str, Any] = {
            "bind": f"fd://{socket_handle}",
            "workers": PROCESSES,
            "worker_class": _Worker,
            "threads": CLIENTS,
            "worker_connections": 2 * CLIENTS,  # the others are kept alive between requests
            "sendfile": False,  # it would wait for a silent client for ever
            "preload_app": True,
            "graceful_timeout": 10,
            "logger_class": _SharedLog,
            "forwarded_allow_ips": "",  # the settings say which of a proxy's headers to believe
            "control_socket_disable": True,
        }
        _cut_off_silent_clients(socket_handle)
        sys.setswitchinterval(SWITCH_SECONDS)
        connections.close_all()  # a connection does not survive the fork
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return application()
