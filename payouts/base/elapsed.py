"""How much time has really passed between two readings of our clock.

A wait before a resend takes the least that it can be. A deadline, such as a vendor's memory, takes the most.
"""

from datetime import datetime, timedelta

from msgspec import Struct

from partners.clock import SLOWDOWN


class ClockState(Struct, frozen=True):
    """Where the clock may have differed from real time. By default it never has."""

    gaps: tuple[tuple[datetime, datetime], ...] = ()  # it jumped over these on the wall clock's word, oldest first
    behind: timedelta = timedelta()  # the wall clock. This much may have passed unseen, as in a paused machine.
    slowed_until: datetime | None = None
    lost_at: datetime | None = None  # any amount of time may have passed unseen before this

    def surely_after(self, since: datetime, wait: timedelta) -> datetime:
        """The reading at which `wait` has passed, without counting any gap."""
        at = since + wait
        for start, end in self.gaps:
            if start < at and end > since:
                at += end - max(start, since)
        return at

    def most_passed(self, since: datetime, now: datetime) -> timedelta:
        if self.lost_at and self.lost_at > since:
            return timedelta.max
        slowed = max(min(self.slowed_until or since, now) - since, timedelta())
        return now - since + max(self.behind, timedelta()) + slowed * (SLOWDOWN / (1 - SLOWDOWN))
