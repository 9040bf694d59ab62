from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import pycountry

from partners.models import MaintenanceWindow, Partner
from payouts.base import intervals
from payouts.base.calendar import DAY, Calendar
from payouts.base.intervals import Stretch
from payouts.models.fields import label


class Corridor(NamedTuple):
    """An empty part takes any."""

    country: str = ""
    currency: str = ""
    method: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, [country_name(self.country), self.currency, label(self.method).lower()]))


def country_name(code: str) -> str:
    country = pycountry.countries.get(alpha_2=code) if code else None
    return str(getattr(country, "common_name", country.name)) if country else code


@dataclass(frozen=True)
class Scope:
    """What a number is about."""

    partner: Partner
    since: datetime
    until: datetime
    corridor: Corridor = Corridor()  # noqa: RUF009
    left_out: tuple[Stretch, ...] | None = None  # set where maintenance is left out

    @property
    def stretches(self) -> list[Stretch]:
        return intervals.without((self.since, self.until), self.left_out or ())

    def in_currency(self, currency: str) -> "Scope":
        return replace(self, corridor=self.corridor._replace(currency=currency))

    def outside_maintenance(self, calendar: Calendar) -> "Scope":
        windows = self.partner.maintenance_windows.all()
        times = [each for window in windows for each in _times(window, self, calendar)]
        return replace(self, left_out=tuple(intervals.within(times, self.since, self.until)))


def _times(window: MaintenanceWindow, scope: Scope, calendar: Calendar) -> list[Stretch]:
    """It may give a few that lie outside the scope."""
    lasts, days = timedelta(minutes=window.minutes), [window.day]
    if window.repeats:
        first = max((calendar.day_of(scope.since - lasts) - DAY - window.day).days, 0)
        last = min(calendar.day_of(scope.until), window.last_day or calendar.day_of(scope.until))
        offsets = range(first - first % window.repeats, (last - window.day).days + 1, window.repeats)
        days = [window.day + offset * DAY for offset in offsets]
    return [(start := calendar.at(day, window.time), start + lasts) for day in days]
