"""The one clock that every process follows, since the money rules compare times from many machines.

`now` shows the database's time, but does not step when that does: `payouts.base.timekeeping` says how. `wall` is the
database's time as it stands, for what is compared with other people's clocks.
"""

import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import psycopg
from django.db import connection as default_connection
from django.db.backends.base.base import BaseDatabaseWrapper

from partners import clock as local
from payouts.base import timekeeping
from payouts.base.timekeeping import ClockRecord, ClockState

ALIGN_SECONDS = 0.5
LISTEN_SECONDS = 2.5  # for another machine to write, before this one concludes that it is alone
POLL_SECONDS = 0.1

_WALL = "date_part('epoch', clock_timestamp())"
_READ = f"SELECT {_WALL}, c.version, c.record::text FROM (SELECT) AS one LEFT JOIN payouts_clock AS c ON true"
_WRITE = """
    INSERT INTO payouts_clock AS c (id, version, record) VALUES (1, 1, %s)
    ON CONFLICT (id) DO UPDATE SET version = c.version + 1, record = excluded.record WHERE c.version = %s
"""


def _boot_id() -> str:
    """Without one, each process counts as a machine of its own."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return uuid4().hex
    with suppress(OSError):  # a container may have monotonic clocks of its own
        boot += "".join(Path("/proc/self/timens_offsets").read_text().split())
    return boot


_machine = _boot_id()
_record = ClockRecord(0, 0)
_NEVER = (float("-inf"), 0.0)
_aligned = _NEVER  # by this machine's monotonic and wall clocks
_aligning = threading.Lock()


def now() -> datetime:
    return local.now()


def wall() -> datetime:
    return now() + state().behind


def state() -> ClockState:
    """Never older than a `now` that was read before it."""
    reading, record = local.reading, _record
    at, wall_at = reading.at_and_wall(local.monotonic())
    plan, gaps = reading.catch_up, record.gaps
    if plan.jump_at is not None and at >= plan.jump_at:
        gaps = timekeeping.with_gap(record, plan.jump_at, plan.jump_at + plan.jump_by)
    is_off = abs(wall_at - at) > timekeeping.STEP_SECONDS
    return ClockState(
        behind=timedelta(seconds=wall_at - at if is_off else 0),
        gaps=tuple((datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC)) for start, end in gaps),
        slowed_until=_moment(record.slowed_until if plan.slow_from is None else at),
        lost_at=_moment(record.lost_at),
    )


def mark_stale() -> None:
    """The next `align` asks the database. Nothing else can show that this machine has just been paused."""
    global _aligned
    _aligned = _NEVER


def is_stale() -> bool:
    """Whether this process may have missed a jump, as after being frozen."""
    return local.monotonic() - _aligned[0] > timekeeping.NOTICE_SECONDS


def align(connection: BaseDatabaseWrapper | None = None, **_: object) -> None:
    """Call it before each piece of work. It asks the database only now and then, and never within a transaction."""
    global _aligned
    connection = connection or default_connection
    if connection.connection is None or connection.in_atomic_block or not _is_due():
        return
    with _aligning, suppress(psycopg.OperationalError):  # the work itself will meet a lost connection
        if _is_due():
            _align(connection.connection)
            _aligned = local.monotonic(), time.time()


def _is_due() -> bool:
    """A machine that was paused may know it only by its wall clock."""
    return max(local.monotonic() - _aligned[0], abs(time.time() - _aligned[1])) >= ALIGN_SECONDS


def _align(database: psycopg.Connection[Any]) -> None:
    global _record
    give_up_at = local.monotonic() + LISTEN_SECONDS
    while True:
        monotonic, wall_at, version, stored = _read(database)
        has_own = _record.at > 0  # which carries on if the record is lost
        record = stored or ClockRecord(local.reading.at_and_wall(monotonic)[0] if has_own else wall_at, wall_at)
        at = timekeeping.read(record, _machine, monotonic, wall_at)
        if must_restart := at is None:
            if monotonic < give_up_at:
                time.sleep(POLL_SECONDS)
                continue
            record = timekeeping.restart(record, wall_at)
        at = record.at if at is None else at
        if version is not None and timekeeping.is_due(record, _machine, monotonic):
            record = timekeeping.beat(record, _machine, monotonic, wall_at, at)
            if not _write(database, record, version) and (must_restart or record.catch_up != local.reading.catch_up):
                continue
        _record, local.reading = record, local.ClockReading(monotonic, at, wall_at, record.catch_up)
        return


def _read(database: psycopg.Connection[Any]) -> tuple[float, float, int | None, ClockRecord | None]:
    """The monotonic and wall clocks, and the record with its version. That is None before the table is made."""
    before = local.monotonic()
    try:
        ((wall_at, version, stored),) = database.execute(_READ).fetchall()
        version = version or 0
    except psycopg.errors.UndefinedTable:
        ((wall_at, version, stored),) = database.execute(f"SELECT {_WALL}, NULL, NULL").fetchall()
    after = local.monotonic()
    # Our estimate moves only as far as the reading proves it wrong, so that a slow reply adds no jitter.
    _, expected = local.reading.at_and_wall(after)
    wall_at = min(max(expected, wall_at), wall_at + after - before)
    return after, wall_at, version, msgspec.json.decode(stored, type=ClockRecord) if stored else None


def _write(database: psycopg.Connection[Any], record: ClockRecord, version: int) -> bool:
    """False where another process has written first. A server that takes no writes is no reason to try again."""
    with suppress(psycopg.errors.ReadOnlySqlTransaction):
        return database.execute(_WRITE, [msgspec.json.encode(record).decode(), version]).rowcount > 0
    return True


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
