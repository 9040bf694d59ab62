"""This process's reading of the shared clock, which `payouts.base.clock` keeps in line with every other process's.

The clock follows the wall clock, but only as fast as a monotonic clock shows that time passes. So a step of the wall
clock does not move it. Times here are seconds since 1970.
"""

import time
from datetime import UTC, datetime

from msgspec import Struct

DRIFT = 0.001  # the most by which two machines' monotonic clocks may disagree
SLOWDOWN = 0.1  # while it is ahead of the wall clock, since it never goes back
JITTER_SECONDS = 1  # a correction up to this is waited out, so that times are issued in order
_TICK = 2e-6  # which survives rounding to microseconds

_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # the first also counts a laptop's sleep


class CatchUp(Struct, frozen=True, omit_defaults=True):
    """How the clock rejoins a wall clock that has stepped. It is agreed ahead, so that all processes move together."""

    slow_from: float | None = None
    jump_at: float | None = None
    jump_by: float = 0

    def bounds(self, start: float, elapsed: float) -> tuple[float, float]:
        """The least and the most that the clock can read, `elapsed` seconds after it read `start`."""
        least, most = start + elapsed * (1 - DRIFT), start + elapsed * (1 + DRIFT)
        if self.slow_from is not None:
            least -= SLOWDOWN * max(start + elapsed - max(start, self.slow_from), 0)
        if self.jump_at is not None and start < self.jump_at <= most:
            return most + self.jump_by, most + self.jump_by
        return least, most

    def advance(self, start: float, elapsed: float, toward: float) -> float:
        least, most = self.bounds(start, elapsed)
        return min(max(toward, least), most)


class ClockReading(Struct, frozen=True):
    """Three clocks at one moment."""

    monotonic: float
    at: float
    wall: float
    catch_up: CatchUp = CatchUp()

    def at_and_wall(self, monotonic: float) -> tuple[float, float]:
        elapsed = monotonic - self.monotonic
        return self.catch_up.advance(self.at, elapsed, self.wall + elapsed), self.wall + elapsed


def monotonic() -> float:
    """The same in every process of a machine, until it reboots."""
    return time.clock_gettime(_MONOTONIC)


def _own_reading() -> ClockReading:
    return ClockReading(monotonic(), time.time(), time.time())


reading = _own_reading()
_issued = 0.0


def reset() -> None:
    """For a forked process, whose parent may have read this machine's clocks long ago."""
    global reading, _issued
    reading, _issued = _own_reading(), 0.0


def now() -> datetime:
    global _issued
    at, _ = reading.at_and_wall(monotonic())
    _issued = at = _issued + _TICK if -_TICK < _issued - at < JITTER_SECONDS else at
    return datetime.fromtimestamp(at, UTC)
