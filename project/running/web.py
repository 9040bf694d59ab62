"""The web part."""

import io
import socket
import urllib.request
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from payouts.reconcile.limits import MAX_UPLOAD_BYTES

PROCESSES = 2
THREADS = 4
MAX_DRAINED_BYTES = 2 * MAX_UPLOAD_BYTES


def application() -> WSGIApplication:
    django_application = get_wsgi_application()
    get_resolver().check()  # imports every view now, and not during the first request

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        incoming = environ["wsgi.input"]
        # Django takes a body with no length for an empty one.
        if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
            environ.update(_with_length(incoming))
        response = django_application(environ, start_response)
        # A client that is still sending would see a broken connection, and not the reason for its refusal.
        if environ["REQUEST_METHOD"] in ("POST", "PUT"):
            for _ in range(MAX_DRAINED_BYTES // io.DEFAULT_BUFFER_SIZE):
                if not incoming.read(io.DEFAULT_BUFFER_SIZE):
                    break
        return response

    return respond


def _with_length(incoming: IO[bytes]) -> WSGIEnvironment:
    """A body that is cut off here is still too large for any view."""
    body = SpooledTemporaryFile(settings.DATA_UPLOAD_MAX_MEMORY_SIZE)  # noqa: SIM115
    while body.tell() <= MAX_UPLOAD_BYTES and (piece := incoming.read(io.DEFAULT_BUFFER_SIZE)):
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
            "control_socket_disable": True,
        }
        connections.close_all()  # a connection does not survive the fork
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return application()


def address_of(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def is_healthy(address: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/healthz", timeout=1):
            return True
    except OSError:
        return False
