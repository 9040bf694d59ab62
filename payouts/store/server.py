"""How the PostgreSQL server itself stands: its disk, its connections and its open transactions."""

import shutil
from datetime import timedelta
from typing import NamedTuple

from django.conf import settings

from payouts.base import clock
from payouts.store import db
from payouts.store.sql import HORIZON, OLDEST_OPEN_HERE

FULL_BYTES = 16 * 2**20  # one file of PostgreSQL's write-ahead log. It stops when it cannot add the next.

# A write to a table could fit in a page that is there already. These rows outgrow the memory allowed, and so need a
# new file of 140 KB, which shows a full disk on a server that we cannot look at.
_WRITABLE = """
    SET LOCAL work_mem = '64kB';
    SELECT FROM payouts_installation, (SELECT count(*) FROM generate_series(1, 10000)) AS spilt
"""
_CONNECTIONS = """
    SELECT sum(numbackends), current_setting('max_connections')::int
        - current_setting('superuser_reserved_connections')::int
    FROM pg_stat_database WHERE datid <> 0
"""
# An event may be dated in the past, so the transaction's own start counts too. Another user's is hidden from us.
_FIRST_HELD = f"""
    SELECT at, began_at FROM (
        SELECT at FROM payouts_event WHERE feed_position >= {HORIZON} AND payload IS NOT NULL
        ORDER BY feed_position LIMIT 1) AS held, (
        SELECT backend_xid, xact_start FROM pg_stat_activity WHERE datname = current_database()
        UNION ALL SELECT transaction, prepared FROM pg_prepared_xacts) AS open (id, began_at)
    WHERE id = {OLDEST_OPEN_HERE}::text::xid8::xid
"""


class Room(NamedTuple):
    free: int
    size: int


def disk_bytes() -> Room | None:
    """None for an outside server, since PostgreSQL does not tell."""
    if (home := settings.PRIVATE_DATABASE_HOME) is None:
        return None
    usage = shutil.disk_usage(home / "postgres")
    return Room(usage.free, usage.total)


def connections() -> Room:
    """Of the whole server, whoever holds them."""
    ((used, allowed),) = db.execute(_CONNECTIONS)
    return Room(max(allowed - used, 0), allowed)


def feed_lag() -> timedelta:
    """How long the next event has been kept from readers by an open transaction."""
    for at, began_at in db.execute(_FIRST_HELD):
        return max(min(clock.now() - at, clock.wall() - (began_at or at)), timedelta())
    return timedelta()


def can_be_written_to() -> bool:
    """It may also raise the database's own error."""
    if (disk := disk_bytes()) and disk.free < FULL_BYTES:
        return False
    db.execute(_WRITABLE)
    return db.execute("SHOW transaction_read_only") == [("off",)]
