"""How one month stands at every partner."""

from datetime import date
from typing import NamedTuple

from partners.models import Partner
from payouts.base.calendar import DAY
from payouts.base.periods import next_month
from payouts.models import LineSum, Section, SignOff
from payouts.reconcile.coverage import currencies_sent
from payouts.reconcile.months import signing
from payouts.reconcile.months.balance import balance_of
from payouts.reconcile.months.figures import Balance, Figures
from payouts.reconcile.months.month import Month
from payouts.reconcile.months.panels import money
from payouts.sla.reading import Reader
from payouts.ui.panels import Cell


class Listed(NamedTuple):
    month: Month
    balance: Balance
    sign_off: SignOff | None = None
    due: date | None = None  # the next month to sign off

    @property
    def amounts(self) -> list[Cell]:
        balance = self.balance
        return [money(each, self.month.currency) for each in (balance.opening, balance.closing, balance.difference)]

    @property
    def waits_for(self) -> Month | None:
        return self.month._replace(first=self.due) if self.due and self.due < self.month.first else None

    @property
    def objection(self) -> str:
        return signing.objection(self.month, self.due)


def listed(first: date, reader: Reader) -> list[Listed]:
    """Each partner and currency that has ever had a statement, or had transfers in the month."""
    partners = {partner.slug: partner for partner in Partner.objects.all()}
    signed = {(each.partner_id, each.currency): each for each in SignOff.objects.filter(month=first)}
    pairs = {*signed, *currencies_sent(reader, list(partners.values()), first, next_month(first) - DAY)}
    for table in (Section.objects, LineSum.objects):
        pairs.update(table.filter(statement__counts=True).values_list("statement__partner", "currency").distinct())

    rows = []
    for slug, currency in sorted(pairs):
        month = Month(partners[slug], currency, first)
        if sign_off := signed.get((slug, currency)):
            rows.append(Listed(month, Figures.of(sign_off).balance, sign_off))
        else:
            rows.append(Listed(month, balance_of(month), due=signing.next_to_sign(month)))
    return rows
