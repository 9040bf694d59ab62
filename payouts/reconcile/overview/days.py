"""How each day stands, for each partner and currency."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from django.db.models import Count, Sum

from partners.models import Partner
from payouts.models import LineSum, Section
from payouts.policy.states import PAYMENTS, LineStatus
from payouts.reconcile import coverage
from payouts.reconcile.coverage import Gap, currencies_sent, gaps_in
from payouts.reconcile.discrepancies.queries import counted_discrepancies
from payouts.sla.reading import Reader

_SHOWN = (LineStatus.MATCHED, LineStatus.WAITING, LineStatus.NEW)


class Standing(StrEnum):
    """The first that holds."""

    OPEN = "Has open discrepancies"
    PAID_UNSEEN = "No statement, and we paid"
    NO_STATEMENT = "No statement"
    NOT_DUE = "Statement not due yet"
    WAITING = "Has lines waiting"
    AGREES = "Nothing open"


@dataclass
class Day:
    matched: int = 0
    value_matched: Decimal = Decimal()
    value_waiting: Decimal = Decimal()
    open: int = 0
    value_open: Decimal = Decimal()
    gap: Gap | None = None

    @property
    def standing(self) -> Standing:
        if self.open:
            return Standing.OPEN
        if self.gap is None:
            return Standing.WAITING if self.value_waiting else Standing.AGREES
        if not self.gap.is_late:
            return Standing.NOT_DUE
        return Standing.PAID_UNSEEN if self.gap.payouts else Standing.NO_STATEMENT


class Account(NamedTuple):
    """All that we hold at one partner in one currency."""

    partner: Partner
    currency: str
    days: dict[date, Day]

    def __str__(self) -> str:
        return f"{self.partner}, {self.currency}"

    @property
    def late_gaps(self) -> list[Gap]:
        return [day.gap for day in self.days.values() if day.gap and day.gap.is_late]


def accounts_of(reader: Reader, partners: Sequence[Partner], days: Sequence[date]) -> list[Account]:
    """Those that have ever had a statement, or had transfers or discrepancies on these days."""
    found = defaultdict[tuple[str, str], dict[date, Day]](lambda: {day: Day() for day in days})
    period = (days[0], days[-1])
    ours = {"statement__partner__in": partners, "statement__counts": True}

    sums = LineSum.objects.filter(**ours, day__range=period, kind__in=PAYMENTS, status__in=_SHOWN)
    grouped = sums.values_list("statement__partner", "currency", "day", "status")
    for slug, currency, day, status, count, amount in grouped.annotate(Sum("count"), Sum("amount")):
        figures = found[slug, currency][day]
        if status == LineStatus.MATCHED:
            figures.matched, figures.value_matched = count, -amount
        else:
            figures.value_waiting -= amount

    unresolved = counted_discrepancies().filter(partner__in=partners, day__range=period, closed_at=None)
    by_day = unresolved.values_list("partner", "currency", "day").annotate(Count("id"), Sum("amount"))
    for slug, currency, day, count, amount in by_day:
        figures = found[slug, currency][day]
        figures.open, figures.value_open = count, amount

    stated = Section.objects.filter(**ours).values_list("statement__partner", "currency").distinct()
    pairs, accounts = sorted({*found, *stated, *currencies_sent(reader, partners, *period)}), []
    for partner in partners:
        covered = coverage.covered(partner.slug)
        for currency in (currency for slug, currency in pairs if slug == partner.slug):
            accounts.append(account := Account(partner, currency, found[partner.slug, currency]))
            for gap in gaps_in(reader, partner, currency, days, covered.get(currency, [])):
                account.days[gap.day].gap = gap
    return accounts
