"""Ids are UUIDs of version 7: they sort by time, and none is reused after a restore."""

import itertools
import secrets
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from uuid import UUID

_counter = itertools.count()  # keeps the order of ids made in the same microsecond


def new_id(at: datetime) -> str:
    return _format(at, next(_counter) % 2**20 << 42 | secrets.randbits(42))


def first_id(at: datetime) -> str:
    """Sorts before every id made for this time or later."""
    return _format(at, 0)


def made_at(id_: UUID) -> datetime:
    since = timedelta(milliseconds=int(id_.hex[:12], 16), microseconds=int(id_.hex[13:16], 16) // 4)
    return datetime.fromtimestamp(0, UTC) + since


def _format(at: datetime, tail: int) -> str:
    digits = f"{2 << 62 | tail:016x}"
    return f"{_time_part(at.timestamp())}-{digits[:4]}-{digits[4:]}"


@lru_cache(1)  # the payouts of one request or file share a time
def _time_part(seconds: float) -> str:
    milliseconds, microseconds = divmod(max(round(seconds * 1_000_000), 0), 1000)
    digits = f"{milliseconds:012x}7{microseconds * 4:03x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:]}"
