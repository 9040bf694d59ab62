"""How each day stands for each partner and currency: our records against the statement, and against the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum

from django.db.models import Case, Count, OuterRef, Q, Subquery, Sum, When

from partners.models import Partner
from payouts.base.calendar import DAY
from payouts.models import LedgerDay, LineSum, Payout, StatementSection
from payouts.policy.states import LEDGER_KINDS, PAYMENTS, QUEUED_KINDS, LineStatus
from payouts.reconcile import coverage
from payouts.reconcile.coverage import Gap, currencies_sent, gaps_in
from payouts.reconcile.discrepancies.queries import UNPOSTED, counted_discrepancies
from payouts.reconcile.ledger.coverage import covered_days, days_without_history, ledger_lag, start_of
from payouts.sla.reading import SumsReader

_SHOWN = (LineStatus.MATCHED, LineStatus.WAITING, LineStatus.NEW)


class DayStatus(StrEnum):
    """The first that holds. Those of the ledger are only for an installation that has one."""

    BOTH_DIFFER = "Statement and ledger differ"
    STATEMENT_DIFFERS = "Statement differs"
    LEDGER_DIFFERS = "Ledger differs"
    PAID_WITHOUT_STATEMENT = "No statement, and we paid"
    NO_STATEMENT = "No statement"
    NO_LEDGER = "No ledger for this day"
    NO_HISTORY = "Charges, and no payouts"
    NOT_DUE = "Statement not due yet"
    WAITING = "Has lines waiting"
    LEDGER_NOT_DUE = "Ledger not due yet"
    STATEMENT_AGREES = "Statement agrees"
    ALL_AGREE = "All three agree"


@dataclass
class DayFigures:
    # What the ledger's coverage alone makes of the day. None in an installation that has no ledger.
    ledger: DayStatus | None = None
    matched: int = 0
    value_matched: Decimal = Decimal()
    value_waiting: Decimal = Decimal()
    open_on_statement: int = 0
    open_in_ledger: int = 0
    value_open: Decimal = Decimal()
    has_other_currency: bool = False  # a finding's amount is in the ledger's, and so is not in `value_open`
    gap: Gap | None = None

    @property
    def open(self) -> int:
        return self.open_on_statement + self.open_in_ledger

    @property
    def statement_status(self) -> DayStatus:
        if self.open_on_statement:
            return DayStatus.STATEMENT_DIFFERS
        if self.gap is None:
            return DayStatus.WAITING if self.value_waiting else DayStatus.STATEMENT_AGREES
        if not self.gap.is_late:
            return DayStatus.NOT_DUE
        return DayStatus.PAID_WITHOUT_STATEMENT if self.gap.payouts else DayStatus.NO_STATEMENT

    @property
    def ledger_status(self) -> DayStatus | None:
        return DayStatus.LEDGER_DIFFERS if self.open_in_ledger else self.ledger

    @property
    def status(self) -> DayStatus:
        return combined(self.statement_status, self.ledger_status)


def worst(statuses: Iterable[DayStatus]) -> DayStatus:
    return min(statuses, key=list(DayStatus).index)


def combined(statement: DayStatus, ledger: DayStatus | None) -> DayStatus:
    if (statement, ledger) == (DayStatus.STATEMENT_DIFFERS, DayStatus.LEDGER_DIFFERS):
        return DayStatus.BOTH_DIFFER
    if ledger is None:
        return statement
    return ledger if statement is DayStatus.STATEMENT_AGREES else worst([statement, ledger])


@dataclass(frozen=True)
class AccountDays:
    """All that we hold at one partner in one currency."""

    partner: Partner
    currency: str
    days: dict[date, DayFigures]

    def __str__(self) -> str:
        return f"{self.partner}, {self.currency}"

    @property
    def late_gaps(self) -> list[Gap]:
        return [day.gap for day in self.days.values() if day.gap and day.gap.is_late]


@dataclass(frozen=True)
class Overview:
    ledger: dict[date, DayStatus | None]  # for each day, as `DayFigures.ledger`
    accounts: list[AccountDays]
    without_partner: dict[str, dict[date, DayFigures]]  # the ledger's findings that have none, by currency

    @property
    def has_ledger(self) -> bool:
        return any(self.ledger.values())

    @property
    def currencies(self) -> set[str]:
        return {*self.without_partner, *(account.currency for account in self.accounts)}

    def in_currency(self, currency: str) -> "Overview":
        accounts = [account for account in self.accounts if account.currency == currency]
        return Overview(
            self.ledger, accounts, {name: days for name, days in self.without_partner.items() if name == currency}
        )


def overview_of(reader: SumsReader, partners: Sequence[Partner], days: Sequence[date], *, is_all: bool) -> Overview:
    """Of the accounts that have ever had a statement, or had transfers or discrepancies on these days."""
    ledger = _ledger_coverage(days, reader)
    found = defaultdict[tuple[str, str], dict[date, DayFigures]](lambda: {day: DayFigures(ledger[day]) for day in days})
    period = (days[0], days[-1])
    ours = {"statement__partner__in": partners, "statement__counts": True}

    sums = LineSum.objects.filter(**ours, day__range=period, kind__in=PAYMENTS, status__in=_SHOWN)
    grouped = sums.values_list("statement__partner", "currency", "day", "status")
    for slug, currency, day, status, lines, value in grouped.annotate(Sum("count"), Sum("amount")):
        figures = found[slug, currency][day]
        if status == LineStatus.MATCHED:
            figures.matched, figures.value_matched = lines, -value
        else:
            figures.value_waiting -= value

    # The ledger may be in another currency. Its finding is shown with the payout all the same.
    unresolved = counted_discrepancies().filter(kind__in=QUEUED_KINDS, day__range=period, closed_at=None)
    unresolved = unresolved.filter(Q() if is_all else Q(partner__in=partners)).annotate(
        of_ledger=Q(kind__in=LEDGER_KINDS)
    )
    its_payouts = Payout.objects.filter(id=OuterRef("payout")).values("currency")
    unresolved = unresolved.annotate(paid_in=Case(When(of_ledger=True, then=Subquery(its_payouts))))
    by_day = unresolved.values_list("partner", "paid_in", "currency", "day", "of_ledger")
    for slug, paid_in, currency, day, of_ledger, opened, value in by_day.annotate(Count("id"), value=Sum(UNPOSTED)):
        shown_in = (slug and paid_in) or currency
        figures = found[slug or "", shown_in][day]
        figures.open_in_ledger += opened if of_ledger else 0
        figures.open_on_statement += 0 if of_ledger else opened
        figures.value_open += value if currency == shown_in else 0
        figures.has_other_currency |= currency != shown_in

    stated = StatementSection.objects.filter(**ours).values_list("statement__partner", "currency").distinct()
    pairs, accounts = sorted({*found, *stated, *currencies_sent(reader, partners, *period)}), []
    for partner in partners:
        covered = coverage.covered_spans(partner.slug)
        for currency in (currency for slug, currency in pairs if slug == partner.slug):
            accounts.append(account := AccountDays(partner, currency, found[partner.slug, currency]))
            for gap in gaps_in(reader, partner, currency, days, covered.get(currency, [])):
                account.days[gap.day].gap = gap
    return Overview(ledger, accounts, {currency: found[slug, currency] for slug, currency in pairs if not slug})


def _ledger_coverage(days: Sequence[date], reader: SumsReader) -> dict[date, DayStatus | None]:
    """Until the lag has passed, a missing charge or refund is not reported, so agreement would be a guess."""
    if not LedgerDay.objects.exists():
        return dict.fromkeys(days)
    covered, due_to = covered_days(), reader.now - ledger_lag()
    past = {day: DayStatus.ALL_AGREE if day in covered else DayStatus.NO_LEDGER for day in days}
    past |= dict.fromkeys(days_without_history(), DayStatus.NO_HISTORY)
    return {day: DayStatus.LEDGER_NOT_DUE if start_of(day + DAY) > due_to else past[day] for day in days}
