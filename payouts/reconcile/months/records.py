"""What is stored about one month of several partners and currencies, read in the same few queries for any number."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Min

from partners.models import Partner
from payouts.base.calendar import DAY, next_month, start_of
from payouts.models import LineSum, Posting, SignOff, StatementSection
from payouts.reconcile.coverage import calendar_of
from payouts.reconcile.months.figures import Month, StatedBalance

PartnerAndCurrency = tuple[str, str]

KEY = ("statement__partner", "currency")


class StatedSection(NamedTuple):
    """A section of a statement that gives a balance."""

    account: str
    since: datetime
    until: datetime
    id: int  # in the file's order, which tells the pages of one day apart
    opening: Decimal | None
    closing: Decimal | None
    moved_by_month: dict[str, str]
    statement_id: int
    statement__name: str

    def moves(self, day: date, *, before: bool) -> list[Decimal]:
        moved = self.moved_by_month.items()
        return [Decimal(amount) for month, amount in moved if (month < f"{day:%Y-%m}") is before]

    def balance(self, day: date, *, from_opening: bool) -> StatedBalance:
        """At the start of a month. It is worked out from the balance that is asked for, if the section has that."""
        if self.opening is not None and (from_opening or self.closing is None):
            amount = self.opening + sum(self.moves(day, before=True))
        else:
            assert self.closing is not None
            amount = self.closing - sum(self.moves(day, before=False))
        return StatedBalance(amount, self.statement_id, self.statement__name)


@dataclass
class MonthRecords:
    month: Month
    sign_off: SignOff | None = None
    signed_before: SignOff | None = None  # the latest
    signed_after: SignOff | None = None  # the very next month's
    sections: list[StatedSection] = field(default_factory=list)  # in or near the month
    # Of any month:
    covered_since: datetime | None = None
    oldest_line: date | None = None
    first_month: date | None = None  # that holds a line
    oldest_posting: date | None = None

    @property
    def opens_with(self) -> date | None:
        """The first month on a statement or, in a currency that only the ledger has, the first with a posting."""
        if self.first_month:
            return self.first_month
        since = self.covered_since
        day = calendar_of(self.month.partner).day_of(since) if since else self.oldest_posting
        return day and day.replace(day=1)

    @property
    def due(self) -> date | None:
        """The next to sign off. Statements older than the first sign-off have months that hold up no later one."""
        return next_month(self.signed_before.month) if self.signed_before else self.opens_with


def records_of(month: Month) -> MonthRecords:
    found = read_records(month.first, [month.partner], [(month.partner.slug, month.currency)])
    return next(each for each in found if each.month.currency == month.currency)


def read_records(first: date, partners: Sequence[Partner], more: Iterable[PartnerAndCurrency]) -> list[MonthRecords]:
    """Of each partner and currency that has ever had a statement, a posting or a sign-off, and of `more`."""
    by_slug, after = {each.slug: each for each in partners}, next_month(first)
    found = defaultdict[PartnerAndCurrency, dict[str, Any]](dict)
    counted = {"statement__partner__in": partners, "statement__counts": True}
    sections, signed = StatementSection.objects.filter(**counted), SignOff.objects.filter(partner__in=partners)

    latest = signed.filter(month__lt=first).order_by("partner_id", "currency", "-month")
    for each in (*latest.distinct("partner_id", "currency"), *signed.filter(month__in=[first, after])):
        name = {first: "sign_off", after: "signed_after"}.get(each.month, "signed_before")
        found[each.partner_id, each.currency][name] = each
    for slug, currency, since in sections.values_list(*KEY).annotate(Min("since")):
        found[slug, currency]["covered_since"] = since
    oldest = LineSum.objects.filter(**counted).values_list(*KEY).annotate(Min("day"), Min("month"))
    for slug, currency, day, month in oldest:
        found[slug, currency] |= {"oldest_line": day, "first_month": month}
    posted = Posting.objects.filter(finding__partner__in=partners).values_list("finding__partner", "finding__currency")
    for slug, currency, day in posted.annotate(Min("day")):
        found[slug, currency]["oldest_posting"] = day
    near = sections.filter(since__lte=start_of(after + 2 * DAY), until__gte=start_of(first - 2 * DAY))  # in any zone
    for slug, currency, *fields in near.exclude(opening=None, closing=None).values_list(*KEY, *StatedSection._fields):
        found[slug, currency].setdefault("sections", []).append(StatedSection(*fields))

    return [
        MonthRecords(Month(by_slug[slug], currency, first), **found[slug, currency])
        for slug, currency in sorted({*found, *more})
    ]
