"""The web part: Django under gunicorn."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from project.middleware import body_limit

PROCESSES = 2
THREADS = 4
MAX_DRAINED_BYTES = 512 * 1024 * 1024  # beyond that a sender is cut off


def application() -> WSGIApplication:
    django_application = get_wsgi_application()
    get_resolver().check()  # imports every view now, and not during the first request

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        incoming = environ["wsgi.input"]
        # Django takes a body with no length for an empty one.
        if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
            environ.update(_with_length(incoming, body_limit(environ["PATH_INFO"], environ.get("CONTENT_TYPE", ""))))
        response = django_application(environ, start_response)
        return _DrainingResponse(response, incoming) if environ["REQUEST_METHOD"] in ("POST", "PUT") else response

    return respond


class _DrainingResponse:
    """Answers first, and then drops the rest of the body. A client that is still sending would otherwise see a broken
    connection, and not the reason for its refusal."""

    def __init__(self, response: Any, incoming: IO[bytes]) -> None:
        self._response, self._incoming = response, incoming

    def __iter__(self) -> Iterator[bytes]:
        yield from self._response

    def close(self) -> None:
        self._response.close()
        with suppress(OSError):  # the client has gone
            for _ in range(MAX_DRAINED_BYTES // io.DEFAULT_BUFFER_SIZE):
                if not self._incoming.read(io.DEFAULT_BUFFER_SIZE):
                    break


def _with_length(incoming: IO[bytes], limit: int) -> WSGIEnvironment:
    """A body that is cut off here is over the limit, and so is refused."""
    body = SpooledTemporaryFile(settings.DATA_UPLOAD_MAX_MEMORY_SIZE)  # noqa: SIM115
    while body.tell() <= limit and (piece := incoming.read(io.DEFAULT_BUFFER_SIZE)):
        body.write(piece)
    length = body.tell()
    body.seek(0)
    return {"wsgi.input": body, "CONTENT_LENGTH": str(length)}


class _SharedLog(Logger):  # type: ignore[misc]
    def setup(self, cfg: object) -> None:
        """Leaves gunicorn's messages to the product's own handler."""
        self.error_log.propagate = True


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, socket_handle: int) -> None:
        self.options: dict[str, Any] = {
            "bind": f"fd://{socket_handle}",
            "workers": PROCESSES,
            "worker_class": "gthread",
            "threads": THREADS,
            "preload_app": True,
            "graceful_timeout": 10,
            "logger_class": _SharedLog,
            "forwarded_allow_ips": "",  # the settings say which of a proxy's headers to believe
            "control_socket_disable": True,
        }
        connections.close_all()  # a connection does not survive the fork
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return application()
