"""Alerts about our own database: its disk, its connections, and a transaction that holds the event feed back."""

from collections.abc import Iterator
from datetime import timedelta

from django.template.defaultfilters import filesizeformat

from payouts.alerts.incidents import Condition, keep_open
from payouts.policy.states import AlertKind
from payouts.store import server

GB = 2**30
# Each opens below this share of the disk or these bytes, whichever is less. Prometheus's rule has the first too.
DISK_LIMITS = {AlertKind.DISK_LOW: (0.2, 10 * GB), AlertKind.DISK_FULL: (0.05, 2 * GB)}
FEW_CONNECTIONS = 0.1  # of those allowed
CLEARS_AT = 1.25  # times the limit, so that a figure that hovers there opens one alert
FEED_HELD_FOR = timedelta(minutes=2)


def check_database() -> None:
    kinds = [*DISK_LIMITS, AlertKind.FEW_CONNECTIONS, AlertKind.FEED_HELD]
    keep_open(kinds, [*_disk(), *_connections(), *_feed()])


def _disk() -> Iterator[Condition]:
    if disk := server.disk_bytes():
        message = f"{filesizeformat(disk.free)} of {filesizeformat(disk.size)} is free. A full disk stops all payouts."
        for kind, (share, most) in DISK_LIMITS.items():
            yield from _if_below(disk.free, min(share * disk.size, most), kind, message)


def _connections() -> Iterator[Condition]:
    free, allowed = server.connections()
    message = f"{free} of {allowed} are free. What is connected carries on, but a process that starts may have to wait."
    yield from _if_below(free, FEW_CONNECTIONS * allowed, AlertKind.FEW_CONNECTIONS, message)


def _if_below(free: int, limit: float, kind: AlertKind, message: str) -> Iterator[Condition]:
    if free < limit * CLEARS_AT:
        yield Condition(kind, "", message, may_open=free < limit)


def _feed() -> Iterator[Condition]:
    if server.feed_lag() >= FEED_HELD_FOR:
        message = "A write transaction is still open in our database. Events and webhooks wait until it ends."
        yield Condition(AlertKind.FEED_HELD, "", message)
