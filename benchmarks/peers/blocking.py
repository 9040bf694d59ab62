"""The two jobs, for queues that run each in a thread or a process. Connections are kept between jobs."""

import threading
from functools import cache
from http.client import HTTPConnection
from urllib.parse import urlsplit

import msgspec
import psycopg
from psycopg_pool import ConnectionPool

from benchmarks.peers import work

MAX_CONNECTIONS = 8  # to PostgreSQL, from one process

_partner, _thread = urlsplit(work.PARTNER), threading.local()


def send(payout: int) -> None:
    ((reference, account),) = _execute(work.INTEND, payout, "sending")
    reply = _request("POST", "/v2/payouts", msgspec.json.encode(work.send_body(reference, account)))
    _execute(work.SETTLE, payout, work.STATES[msgspec.json.decode(reply)["status"]], reply)


def check(payout: int) -> None:
    ((reference, _),) = _execute(work.INTEND, payout, "checking")
    reply = _request("GET", f"/v2/payouts/{reference}")
    _execute(work.SETTLE, payout, work.STATES[msgspec.json.decode(reply)["data"]["status"]], reply)


@cache
def _pool() -> ConnectionPool:
    options = {"autocommit": True, "cursor_factory": psycopg.RawCursor}
    return ConnectionPool(work.DATABASE, min_size=1, max_size=MAX_CONNECTIONS, kwargs=options, open=True)


def _execute(sql: str, *parameters: object) -> list[tuple[str, str]]:
    with _pool().connection() as database:
        cursor = database.execute(sql.encode(), parameters, prepare=True)
        return cursor.fetchall() if cursor.description else []


def _request(method: str, path: str, body: bytes | None = None) -> str:
    if not hasattr(_thread, "partner"):
        _thread.partner = HTTPConnection(_partner.netloc)
    _thread.partner.request(method, _partner.path + path, body, work.HEADERS)
    return str(_thread.partner.getresponse().read().decode())
