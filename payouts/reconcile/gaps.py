"""The days that no statement covers, and what we paid on them."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from partners.models import Partner
from payouts.base import intervals
from payouts.base.calendar import DAY, Calendar
from payouts.policy.states import Outcome
from payouts.reconcile.coverage import Span, lag_of
from payouts.sla import measures
from payouts.sla.reading import Reader
from payouts.sla.scope import Corridor, Scope

_MOVED_MONEY = (Outcome.PAID, Outcome.RETURNED)


class Gap(NamedTuple):
    day: date
    is_partial: bool  # a statement covers some of the day
    is_late: bool  # the partner's lag has passed
    payouts: int  # that we paid in the time that none covers
    value: Decimal


def days_from(first: date, last: date) -> list[date]:
    return [first + number * DAY for number in range((last - first).days + 1)]


def calendar_of(partner: Partner) -> Calendar:
    return Calendar(partner.statement_zone.key)


def gaps_in(reader: Reader, partner: Partner, currency: str, days: Sequence[date], spans: Sequence[Span]) -> list[Gap]:
    """`spans` are the times that are covered. A day that has not begun is no gap."""
    calendar, scopes = calendar_of(partner), dict[date, Scope]()
    for day in days:
        since, until = calendar.start_of(day), calendar.start_of(day + DAY)
        covered = tuple(intervals.within(spans, since, until))
        if since <= reader.now and covered != ((since, until),):
            scopes[day] = Scope(partner, since, until, Corridor(currency=currency), covered)
    if not scopes:
        return []

    def paid(tally: Counter[str]) -> int:
        return sum(tally[f"{outcome}:{currency}"] for outcome in _MOVED_MONEY)

    counts, values = (reader.tallies(list(scopes.values()), each) for each in (measures.TRANSFERS, measures.VALUE))
    due_to = reader.now - lag_of(partner)
    return [
        Gap(day, bool(scope.left_out), scope.until <= due_to, int(paid(count)), Decimal(paid(value)))
        for (day, scope), count, value in zip(scopes.items(), counts, values, strict=True)
    ]


def currencies_sent(reader: Reader, partners: Sequence[Partner], first: date, last: date) -> set[tuple[str, str]]:
    """Each partner's slug, with each currency that it had transfers in."""
    calendars = [calendar_of(partner) for partner in partners]
    scopes = [
        Scope(partner, calendar.start_of(first), calendar.start_of(last + DAY))
        for partner, calendar in zip(partners, calendars, strict=True)
    ]
    tallies = zip(partners, reader.tallies(scopes, measures.TRANSFERS), strict=True)
    return {(partner.slug, key.partition(":")[2]) for partner, tally in tallies for key in tally}
