"""Cuts the connections that a library has opened, when it offers no way to.

A timeout on each read never ends a server that sends a byte now and then. Python's audit hook sees each connection
as it is made, whether it is for HTTP, for e-mail or for anything else.
"""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any


class _Connections:
    def __init__(self) -> None:
        self._handles: list[socket.socket] = []
        self._is_cut = False
        self._lock = threading.Lock()

    def add(self, opened: socket.socket) -> None:
        with self._lock:
            if self._is_cut:
                raise TimeoutError("The time for this message is over.")
            # A copy, since TLS takes the first one over.
            self._handles.append(socket.fromfd(opened.fileno(), opened.family, opened.type))

    def cut(self) -> None:
        with self._lock:
            self._is_cut = True
        for handle in self._handles:
            with handle, suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)


_current: ContextVar[_Connections | None] = ContextVar("connections", default=None)


@contextmanager
def cut_afterwards() -> Iterator[None]:
    """Threads that were given this context lose their connections at the end of it, and can open no more."""
    _watch_connections()
    token = _current.set(connections := _Connections())
    try:
        yield
    finally:
        _current.reset(token)
        connections.cut()


@cache
def _watch_connections() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect" and (connections := _current.get()):
            connections.add(arguments[0])

    sys.addaudithook(hook)
