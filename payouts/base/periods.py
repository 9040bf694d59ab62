"""The period that a page is about and its charts' steps, and the one style of days, moments and spans of time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from django.utils import timezone
from django.utils.dateformat import format as format_date

from payouts.base.calendar import (
    DAY,
    HOUR,
    MINUTE,
    Calendar,
    Interval,
    TimeUnit,
    next_month,
    previous_month,
    round_down,
)

PRESETS = {"1h": "Last hour", "24h": "Last 24 hours", **{f"{days}d": f"Last {days} days" for days in (7, 30, 60)}}
DEFAULT = "7d"
MONTH = re.compile(r"(20[0-9]{2})-(0[1-9]|1[0-2])")

MINUTES_STEP = timedelta(minutes=5)
MAX_DAYS_BY_HOUR, MAX_DAYS_BY_DAY = 2, 120
_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": timedelta(seconds=1)}


@dataclass(frozen=True)
class Period:
    calendar: Calendar
    since: datetime
    until: datetime
    previous: Interval

    @classmethod
    def named(cls, name: str, calendar: Calendar, now: datetime) -> "Period":
        """A preset ends with the step that is under way, so that its steps are whole."""
        if month := MONTH.fullmatch(name):
            first = date(int(month[1]), int(month[2]), 1)
            return cls.of_days(first, next_month(first) - DAY, calendar)
        if name.endswith("d"):
            today = calendar.day_of(now)
            return cls.of_days(today - (int(name[:-1]) - 1) * DAY, today, calendar)
        lasts = int(name[:-1]) * HOUR
        until = (
            calendar.around(TimeUnit.HOUR, now).until if lasts > HOUR else round_down(now, MINUTES_STEP) + MINUTES_STEP
        )
        return cls(calendar, until - lasts, until, Interval(until - 2 * lasts, until - lasts))

    @classmethod
    def of_days(cls, first: date, last: date, calendar: Calendar) -> "Period":
        earlier = previous_month(first) if _is_a_month(first, last) else first - (last + DAY - first)
        since = calendar.start_of(first)
        return cls(calendar, since, calendar.start_of(last + DAY), Interval(calendar.start_of(earlier), since))

    def __str__(self) -> str:
        return interval_in_words(Interval(self.since, self.until), self.calendar)

    @property
    def previous_in_words(self) -> str:
        return interval_in_words(self.previous, self.calendar)

    @property
    def is_by_day(self) -> bool:
        return round((self.until - self.since) / DAY) > MAX_DAYS_BY_HOUR

    def steps(self, now: datetime) -> list[Interval]:
        """Those that have begun. A watched sender's clock may be an hour ahead, and so may its attempts."""
        steps: list[Interval] = []
        start, after = self.since, self._stepper()
        while start < min(self.until, now + HOUR) or not steps:
            steps.append(Interval(start, min(after(start), self.until)))
            start = steps[-1].until
        return steps

    def _stepper(self) -> Callable[[datetime], datetime]:
        if self.until - self.since <= HOUR:
            return lambda start: start + MINUTES_STEP
        if not self.is_by_day:
            return lambda start: self.calendar.around(TimeUnit.HOUR, start).until
        days = 1 if round((self.until - self.since) / DAY) <= MAX_DAYS_BY_DAY else 7
        return lambda start: self.calendar.start_of(self.calendar.day_of(start) + days * DAY)


def interval_in_words(interval: Interval, calendar: Calendar) -> str:
    since, until = interval
    first, after = calendar.day_of(since), calendar.day_of(until)
    if (calendar.start_of(first), calendar.start_of(after)) == interval and first < after:
        last = after - DAY
        if _is_a_month(first, last):
            return format_date(first, "F Y")
        from_ = format_date(first, "j M" if first.year == last.year else "j M Y")
        return f"{from_} to {format_date(last, 'j M Y')}" if first < last else format_date(last, "D j M Y")
    start, end = since.astimezone(calendar.zone), until.astimezone(calendar.zone)
    # Where the clocks change, a time alone does not say which hour is meant.
    offsets = {moment.astimezone(calendar.zone).utcoffset() for moment in (since - HOUR, until + HOUR)}
    zone = " T" if len(offsets) > 1 else ""
    to = format_date(end, ("H:i" if end.date() == start.date() else "j M, H:i") + zone)
    return f"{format_date(start, 'j M Y, H:i' + zone)} to {to}"


def day_in_words(day: date) -> str:
    """Such as "4 Jan 2027"."""
    return f"{day.day} {day:%b %Y}"


def month_in_words(day: date) -> str:
    """Such as "January 2027"."""
    return f"{day:%B %Y}"


def moment_in_words(at: datetime, zone: tzinfo | None = None, *, seconds: bool = False, with_zone: bool = False) -> str:
    """Such as "4 Jan 2027, 17:05", in the reader's zone unless one is given."""
    local = timezone.localtime(at, zone)
    return (
        f"{day_in_words(local)}, {local:%H:%M}{f':{local:%S}' if seconds else ''}{f' {local:%Z}' if with_zone else ''}"
    )


def days_in_words(first: date, last: date) -> str:
    """Such as "from 1 to 31 Dec 2026", or "on 1 Dec 2026"."""
    if first == last:
        return f"on {day_in_words(last)}"
    start = "%-d %b %Y" if first.year != last.year else "%-d %b" if first.month != last.month else "%-d"
    return f"from {first:{start}} to {day_in_words(last)}"


def duration_in_words(duration: timedelta) -> str:
    """Such as "850 ms" or "2 h 5 min"."""
    if (seconds := duration.total_seconds()) < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.3g} s"
    return " ".join(_in_units(duration)[:2])


def age_in_words(age: timedelta) -> str:
    """In its largest unit alone, such as "2 h"."""
    return next(iter(_in_units(max(age, timedelta()))), "0 s")


def rough_duration(duration: timedelta) -> str:
    """For an estimate, such as "about 90 min"."""
    if duration >= 365 * DAY:
        return "over a year"
    if duration < MINUTE:
        return "under a minute"
    name, unit = ("days", DAY) if duration >= 2 * DAY else ("h", HOUR) if duration >= 2 * HOUR else ("min", MINUTE)
    return f"about {duration // unit} {name}"


def _in_units(duration: timedelta) -> list[str]:
    parts = []
    for name, unit in _UNITS.items():
        whole, duration = divmod(duration, unit)
        parts += [f"{whole} {name}"] if whole else []
    return parts


def _is_a_month(first: date, last: date) -> bool:
    return first.day == 1 and last + DAY == next_month(first)
