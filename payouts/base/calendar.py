"""The days and hours that sums are kept by. Hours count from the start of their day, so they fit it in any zone."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from django.utils import timezone

QUARTER = timedelta(minutes=15)  # every zone's days start on one
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
EARLIEST, LATEST = datetime(1969, 12, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


class TimeUnit(StrEnum):
    DAY = "day"
    HOUR = "hour"


def round_down(moment: datetime, step: timedelta, origin: datetime = EARLIEST) -> datetime:
    return moment - (moment - origin) % step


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

    def around(self, span: TimeUnit, moment: datetime) -> tuple[datetime, datetime]:
        day = self.day_of(moment)
        start, end = self.start_of(day), self.start_of(day + DAY)
        if span is TimeUnit.DAY:
            return start, end
        hour = round_down(moment, HOUR, start)
        return hour, min(hour + HOUR, end)

    def cover(
        self, since: datetime, until: datetime, spans: Sequence[TimeUnit]
    ) -> Iterator[tuple[TimeUnit | None, datetime, datetime]]:
        """Cuts a stretch of time into runs of the longest spans that fit, and the ends that none does."""
        if since >= until:
            return
        if not spans:
            yield None, since, until
            return
        span, *finer = spans
        start, end = self.around(span, since)
        first, last = since if start == since else end, self.around(span, until)[0]
        if first >= last:
            yield from self.cover(since, until, finer)
            return
        yield from self.cover(since, first, finer)
        yield span, first, last
        yield from self.cover(last, until, finer)


FIRST_DAY, LAST_DAY = date(1970, 1, 2), date(9000, 1, 1)  # within what times and ids can hold in any zone


def start_of(day: date) -> datetime:
    return datetime.combine(min(max(day, FIRST_DAY), LAST_DAY), time(), timezone.get_current_timezone())


def end_of(day: date) -> datetime:
    return datetime.combine(start_of(day).date(), time.max, timezone.get_current_timezone())


Interval = tuple[datetime, datetime]


def clip_intervals(stretches: Iterable[Interval], since: datetime, until: datetime) -> list[Interval]:
    """Cut to fit, in order, and joined where they meet."""
    joined: list[Interval] = []
    for start, end in sorted((max(start, since), min(end, until)) for start, end in stretches):
        if start >= end:
            continue
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def subtract_intervals(stretch: Interval, gaps: Iterable[Interval]) -> list[Interval]:
    since, until = stretch
    edges = [since, *(edge for gap in clip_intervals(gaps, since, until) for edge in gap), until]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def total_length(stretches: Iterable[Interval]) -> timedelta:
    return sum((end - start for start, end in stretches), timedelta())
