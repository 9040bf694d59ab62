"""Days, months and intervals of time, in a zone."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.utils import timezone

QUARTER = timedelta(minutes=15)  # every zone's days start on one
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
EARLIEST, LATEST = datetime(1969, 12, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)

FIRST_DAY, LAST_DAY = date(1970, 1, 2), date(9000, 1, 1)  # within what times and ids can hold in any zone


class Interval(NamedTuple):
    since: datetime
    until: datetime  # which is not part of it


class TimeUnit(StrEnum):
    """What sums are kept by. Hours count from the start of their day, so they fit it in any zone."""

    DAY = "day"
    HOUR = "hour"


class Calendar:
    """It returns times in UTC, since Python adds to others by the wall clock."""

    def __init__(self, zone: str) -> None:
        self.zone = ZoneInfo(zone)

    def at(self, day: date, wall_time: time) -> datetime:
        return datetime.combine(day, wall_time, self.zone).astimezone(UTC)

    def start_of(self, day: date) -> datetime:
        return round_down(self.at(day, time()), QUARTER)

    def day_of(self, moment: datetime) -> date:
        """Where the clocks go back across midnight, the new day has begun all the same."""
        day = moment.astimezone(self.zone).date()
        return next(each for each in (day + DAY, day, day - DAY) if self.start_of(each) <= moment)

    def around(self, unit: TimeUnit, moment: datetime) -> Interval:
        day = self.day_of(moment)
        start, end = self.start_of(day), self.start_of(day + DAY)
        if unit is TimeUnit.DAY:
            return Interval(start, end)
        hour = round_down(moment, HOUR, start)
        return Interval(hour, min(hour + HOUR, end))

    def cover(
        self, since: datetime, until: datetime, units: Sequence[TimeUnit]
    ) -> Iterator[tuple[TimeUnit | None, datetime, datetime]]:
        """Cuts an interval into runs of the longest units that fit, and the ends that none does."""
        if since >= until:
            return
        if not units:
            yield None, since, until
            return
        unit, *finer = units
        start, end = self.around(unit, since)
        first, last = since if start == since else end, self.around(unit, until).since
        if first >= last:
            yield from self.cover(since, until, finer)
            return
        yield from self.cover(since, first, finer)
        yield unit, first, last
        yield from self.cover(last, until, finer)


def round_down(moment: datetime, step: timedelta, origin: datetime = EARLIEST) -> datetime:
    return moment - (moment - origin) % step


def days_from(first: date, last: date) -> list[date]:
    return [first + number * DAY for number in range((last - first).days + 1)]


def next_month(first: date) -> date:
    return (first + 31 * DAY).replace(day=1)


def previous_month(first: date) -> date:
    return (first - DAY).replace(day=1)


def start_of(day: date) -> datetime:
    """In the zone of the request, for a filter by day."""
    return datetime.combine(min(max(day, FIRST_DAY), LAST_DAY), time(), timezone.get_current_timezone())


def end_of(day: date) -> datetime:
    return datetime.combine(start_of(day).date(), time.max, timezone.get_current_timezone())


def clip_intervals(intervals: Iterable[tuple[datetime, datetime]], since: datetime, until: datetime) -> list[Interval]:
    """Cut to fit, in order, and joined where they meet."""
    joined: list[Interval] = []
    for start, end in sorted((max(start, since), min(end, until)) for start, end in intervals):
        if start >= end:
            continue
        if joined and start <= joined[-1].until:
            start, end = joined[-1].since, max(end, joined.pop().until)
        joined.append(Interval(start, end))
    return joined


def subtract_intervals(interval: Interval, gaps: Iterable[Interval]) -> list[Interval]:
    since, until = interval
    edges = [since, *(edge for gap in clip_intervals(gaps, since, until) for edge in gap), until]
    return [Interval(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def total_length(intervals: Iterable[Interval]) -> timedelta:
    return sum((end - start for start, end in intervals), timedelta())
