"""The times for which imported statements list everything that moved, and what we paid in the gaps between them."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from partners.models import Partner
from partners.profiles import profile_of
from payouts.base.calendar import DAY, EARLIEST, LATEST, Calendar, Interval, clip_intervals
from payouts.models import StatementSection
from payouts.policy.states import TransferOutcome
from payouts.sla import measures
from payouts.sla.reading import CorridorFilter, Scope, SumsReader

_MOVED_MONEY = (TransferOutcome.PAID, TransferOutcome.RETURNED)


def covered_spans(slug: str, *, without: int = 0, adding: Sequence[StatementSection] = ()) -> dict[str, list[Interval]]:
    """By currency. An account that never pays anyone says nothing of payouts, where another does.

    A preview leaves out one statement, or adds the sections of one.
    """
    sections = StatementSection.objects.filter(statement__partner=slug, statement__counts=True).exclude(
        statement=without
    )
    listed = [
        *sections.values_list("currency", "account", "since", "until", "has_payments"),
        *((each.currency, each.account, each.since, each.until, each.has_payments) for each in adding),
    ]
    paying = {(currency, account) for currency, account, *_, has_payments in listed if has_payments}
    paid_in = {currency for currency, _ in paying}
    spans: dict[str, list[tuple[datetime, datetime]]] = {}
    for currency, account, since, until, _ in listed:
        if since and until and ((currency, account) in paying or currency not in paid_in):
            spans.setdefault(currency, []).append((since, until))
    return {currency: clip_intervals(own, EARLIEST, LATEST) for currency, own in spans.items()}


def statement_lag(partner: Partner) -> timedelta:
    return timedelta(seconds=profile_of(partner).settings.statement_lag_seconds)


def span_of_days(partner: Partner, first: date, last: date) -> Interval:
    since, until = (datetime.combine(day, time(), partner.statement_zone) for day in (first, last + DAY))
    return Interval(since, until)


class Gap(NamedTuple):
    day: date
    is_partial: bool  # a statement covers some of the day
    is_late: bool  # the partner's lag has passed
    payouts: int  # that we paid in the time that none covers
    value: Decimal


def calendar_of(partner: Partner) -> Calendar:
    return Calendar(partner.statement_zone.key)


def gaps_in(
    reader: SumsReader, partner: Partner, currency: str, days: Sequence[date], spans: Sequence[Interval]
) -> list[Gap]:
    """`spans` are the times that are covered. A day that has not begun is no gap."""
    calendar, scopes = calendar_of(partner), dict[date, Scope]()
    for day in days:
        since, until = calendar.start_of(day), calendar.start_of(day + DAY)
        covered = tuple(clip_intervals(spans, since, until))
        if since <= reader.now and covered != ((since, until),):
            scopes[day] = Scope(partner, since, until, CorridorFilter(currency=currency), covered)
    if not scopes:
        return []

    def paid(tally: Counter[str]) -> int:
        return sum(tally[f"{outcome}:{currency}"] for outcome in _MOVED_MONEY)

    counts, values = (reader.tallies(list(scopes.values()), each) for each in (measures.TRANSFERS, measures.VALUE))
    due_to = reader.now - statement_lag(partner)
    return [
        Gap(day, bool(scope.left_out), scope.until <= due_to, int(paid(count)), Decimal(paid(value)))
        for (day, scope), count, value in zip(scopes.items(), counts, values, strict=True)
    ]


def currencies_sent(reader: SumsReader, partners: Sequence[Partner], first: date, last: date) -> set[tuple[str, str]]:
    """Each partner's slug, with each currency that it had transfers in."""
    calendars = [calendar_of(partner) for partner in partners]
    scopes = [
        Scope(partner, calendar.start_of(first), calendar.start_of(last + DAY))
        for partner, calendar in zip(partners, calendars, strict=True)
    ]
    tallies = zip(partners, reader.tallies(scopes, measures.TRANSFERS), strict=True)
    return {(partner.slug, key.partition(":")[2]) for partner, tally in tallies for key in tally}
