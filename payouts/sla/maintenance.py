"""When a partner's maintenance windows fall, and the limit that stops them from hiding most of its time."""

from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from partners.models import MaintenanceWindow, Partner
from payouts.base.calendar import DAY, Calendar, Interval, clip_intervals, total_length
from payouts.base.periods import day_in_words, duration_in_words

SPAN = 14 * DAY  # windows may cover half of any span this long, so a single one may last a week
_WALL_CLOCK = Calendar("UTC")  # the limit is the same in every zone


class WindowSchedule(NamedTuple):
    minutes: int
    day: date
    time: time
    repeats: int
    last_day: date | None

    @classmethod
    def of(cls, window: MaintenanceWindow) -> "WindowSchedule":
        return cls(window.minutes, window.day, window.time, window.repeats, window.last_day)

    @property
    def lasts(self) -> timedelta:
        return timedelta(minutes=self.minutes)

    def times(self, interval: Interval, calendar: Calendar) -> list[Interval]:
        """It may give a few that lie outside the interval."""
        days = [self.day]
        if self.repeats:
            first = max((calendar.day_of(interval.since - self.lasts) - DAY - self.day).days, 0)
            last = min(calendar.day_of(interval.until), self.last_day or date.max)
            offsets = range(first - first % self.repeats, (last - self.day).days + 1, self.repeats)
            days = [self.day + offset * DAY for offset in offsets]
        return [Interval(start := calendar.at(day, self.time), start + self.lasts) for day in days]

    def __str__(self) -> str:
        return f"{duration_in_words(self.lasts)} from {day_in_words(self.day)}, {self.time:%H:%M}"


def maintenance_times(partner: Partner, interval: Interval, calendar: Calendar) -> list[Interval]:
    """What the partner's targets leave out of the interval."""
    return _covered(_within_limit(_schedules(partner.maintenance_windows.all())), interval, calendar)


def ignored_windows(windows: Iterable[MaintenanceWindow]) -> list[WindowSchedule]:
    """Those that are over the limit, and so excuse nothing. Only an earlier release stored any."""
    schedules = _schedules(windows)
    return [each for each in schedules if each not in _within_limit(schedules)]


def maintenance_objection(windows: Iterable[MaintenanceWindow]) -> str:
    """Why these windows cannot be saved together, if they cannot."""
    return _objection(_schedules(windows))


def _schedules(windows: Iterable[MaintenanceWindow]) -> tuple[WindowSchedule, ...]:
    return tuple(map(WindowSchedule.of, windows))


def _covered(schedules: Iterable[WindowSchedule], interval: Interval, calendar: Calendar) -> list[Interval]:
    return clip_intervals((each for schedule in schedules for each in schedule.times(interval, calendar)), *interval)


@lru_cache
def _within_limit(schedules: tuple[WindowSchedule, ...]) -> Sequence[WindowSchedule]:
    """The shortest are kept, as the likeliest to have been agreed."""
    if not _objection(schedules):
        return schedules
    kept: list[WindowSchedule] = []
    for schedule in sorted(schedules, key=lambda each: (each.minutes, each.day, each.time)):
        if not _objection([*kept, schedule]):
            kept.append(schedule)
    return kept


def _objection(schedules: Sequence[WindowSchedule]) -> str:
    for each in schedules:
        if each.repeats and each.lasts > (most := each.repeats * DAY / 2):
            return (
                f"The window of {each} would hide most of the partner's faults. One that repeats this often may last "
                f"up to {most // timedelta(minutes=1):,} minutes, which is half of the time."
            )
    # Repeats come round each week, so the fullest span lies near the first day of some window.
    for day in sorted({each.day for each in schedules}):
        start = _WALL_CLOCK.start_of(day)
        times = _covered(schedules, Interval(start - SPAN, start + 2 * SPAN), _WALL_CLOCK)
        for since, _ in times:
            if (covered := total_length(clip_intervals(times, since, since + SPAN))) > SPAN / 2:
                return (
                    f"Together these windows cover {duration_in_words(covered)} of the {SPAN.days} days from "
                    f"{day_in_words(since)}, and would hide most of the partner's faults. They may cover up to half."
                )
    return ""
