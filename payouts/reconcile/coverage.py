"""The times for which imported statements list everything that moved."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from partners.models import Partner
from partners.profiles import profile_of
from payouts.models import Section


class Span(NamedTuple):
    since: datetime
    until: datetime  # which is not part of it


def merged(spans: Iterable[tuple[datetime, datetime]]) -> list[Span]:
    """In order, and none touches the next."""
    joined: list[Span] = []
    for since, until in sorted(spans):
        if joined and since <= joined[-1].until:
            joined[-1] = Span(joined[-1].since, max(joined[-1].until, until))
        elif since < until:
            joined.append(Span(since, until))
    return joined


def covered(slug: str) -> dict[str, list[Span]]:
    """By currency. An account that never pays anyone says nothing of payouts, where another does."""
    sections = Section.objects.filter(statement__partner=slug, statement__counts=True)
    listed = sections.values_list("currency", "account", "since", "until", "has_payments")
    paying = {(currency, account) for currency, account, *_, has_payments in listed if has_payments}
    paid_in = {currency for currency, _ in paying}
    spans: dict[str, list[tuple[datetime, datetime]]] = {}
    for currency, account, since, until, _ in listed:
        if since and until and ((currency, account) in paying or currency not in paid_in):
            spans.setdefault(currency, []).append((since, until))
    return {currency: merged(each) for currency, each in spans.items()}


def lag_of(partner: Partner) -> timedelta:
    return timedelta(seconds=profile_of(partner).terms.statement_lag_seconds)


def span_of_days(partner: Partner, first: date, last: date) -> Span:
    since, until = (datetime.combine(day, time(), partner.statement_zone) for day in (first, last + timedelta(days=1)))
    return Span(since, until)
