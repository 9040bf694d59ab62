"""Windows may not hide most of a partner's time, alone or together."""

from datetime import date, time

import pytest

from partners.models import MaintenanceWindow, Repeat
from payouts.base.calendar import DAY
from payouts.sla.maintenance import ignored_windows, maintenance_objection

WEEK_MINUTES = 7 * 24 * 60


def window(minutes, repeats=Repeat.NEVER, *, day=0, hour=0, last=None):
    first = date(2026, 6, 1)
    last_day = None if last is None else first + last * DAY
    return MaintenanceWindow(
        day=first + day * DAY, time=time(hour), minutes=minutes, repeats=repeats, last_day=last_day
    )


@pytest.mark.parametrize(
    ("windows", "ignored"),
    [
        ([window(720, Repeat.DAILY)], []),
        ([window(721, Repeat.DAILY)], [721]),
        ([window(1800, Repeat.DAILY, last=2), window(60, Repeat.WEEKLY)], [1800]),
        ([window(1800, Repeat.WEEKLY)], []),
        ([window(WEEK_MINUTES, Repeat.WEEKLY)], [WEEK_MINUTES]),
        ([window(WEEK_MINUTES)], []),
        ([window(WEEK_MINUTES), window(WEEK_MINUTES - 1, day=7)], [WEEK_MINUTES]),
        ([window(600, Repeat.DAILY), window(500, Repeat.DAILY, hour=12, day=900)], [600]),
        ([window(600, Repeat.DAILY), window(500, Repeat.DAILY, hour=1)], []),  # one lies within the other
        ([window(600, Repeat.DAILY, last=30), window(500, Repeat.DAILY, hour=12, day=31)], []),
        ([window(1440 - day, Repeat.WEEKLY, day=day) for day in range(4)], [1440]),
    ],
)
def test_windows_may_cover_half_of_the_time(windows, ignored):
    assert [each.minutes for each in ignored_windows(windows)] == ignored
    assert bool(maintenance_objection(windows)) == bool(ignored)
