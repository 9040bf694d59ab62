"""The database's time. The money rules compare times from many machines, so all of them follow one clock."""

import time
from datetime import UTC, datetime

from django.db.backends.base.base import BaseDatabaseWrapper

_offset_seconds = 0.0


def now() -> datetime:
    return datetime.fromtimestamp(time.time() + _offset_seconds, UTC)


def align(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Moves our clock only as far as the database's reading proves it wrong, so that a slow reply adds no jitter."""
    global _offset_seconds
    with connection.cursor() as cursor:
        before = time.time()
        cursor.execute("SELECT date_part('epoch', clock_timestamp())")
        after = time.time()
        (reading,) = cursor.fetchone()
    _offset_seconds = min(max(_offset_seconds, reading - after), reading - before)
