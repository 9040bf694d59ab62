from datetime import date, datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.urls import reverse

from partners.models import Partner
from payouts.base.calendar import DAY
from payouts.base.periods import next_month
from payouts.models import LineSum, Section, SignOff
from payouts.reconcile.coverage import calendar_of, days_from


def previous_month(first: date) -> date:
    return (first - DAY).replace(day=1)


class Month(NamedTuple):
    """Of one partner, in one currency."""

    partner: Partner
    currency: str
    first: date

    def __str__(self) -> str:
        return f"{self.partner}, {self.currency}, {self.first:%B %Y}"

    @property
    def url(self) -> str:
        return reverse("month", args=[self.first, self.partner.slug, self.currency])

    @property
    def after(self) -> date:
        return next_month(self.first)

    @property
    def days(self) -> list[date]:
        return days_from(self.first, self.after - DAY)

    @property
    def start(self) -> datetime:
        return calendar_of(self.partner).start_of(self.first)

    @property
    def cut_off(self) -> datetime:
        return calendar_of(self.partner).start_of(self.after)

    # These are the partner's in this currency, of any month.
    @property
    def sign_offs(self) -> QuerySet[SignOff]:
        return SignOff.objects.filter(partner=self.partner, currency=self.currency)

    @property
    def sums(self) -> QuerySet[LineSum]:
        return LineSum.objects.filter(statement__partner=self.partner, statement__counts=True, currency=self.currency)

    @property
    def sections(self) -> QuerySet[Section]:
        return Section.objects.filter(statement__partner=self.partner, statement__counts=True, currency=self.currency)
