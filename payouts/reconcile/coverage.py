"""The times for which imported statements list everything that moved."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from partners.models import Partner
from partners.profiles import profile_of
from payouts.base.calendar import DAY, EARLIEST, LATEST
from payouts.base.intervals import within
from payouts.models import Section


class Span(NamedTuple):
    since: datetime
    until: datetime  # which is not part of it


def covered(slug: str, *, without: int = 0, adding: Sequence[Section] = ()) -> dict[str, list[Span]]:
    """By currency. An account that never pays anyone says nothing of payouts, where another does.

    A preview leaves out one statement, or adds the sections of one.
    """
    sections = Section.objects.filter(statement__partner=slug, statement__counts=True).exclude(statement=without)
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
    return {currency: [Span(*each) for each in within(own, EARLIEST, LATEST)] for currency, own in spans.items()}


def lag_of(partner: Partner) -> timedelta:
    return timedelta(seconds=profile_of(partner).settings.statement_lag_seconds)


def span_of_days(partner: Partner, first: date, last: date) -> Span:
    since, until = (datetime.combine(day, time(), partner.statement_zone) for day in (first, last + DAY))
    return Span(since, until)
