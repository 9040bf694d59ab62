"""The reconciliation overview: how each day stands for each partner and currency, as tables and as charts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from math import ceil
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.db.models import Count, Sum
from django.http import Http404, HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import render
from django.urls import reverse

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import periods
from payouts.base.calendar import DAY, days_from
from payouts.models import LineSum, Statement, StatementSection
from payouts.policy.states import PAYMENTS, LineStatus
from payouts.reconcile import coverage
from payouts.reconcile.coverage import Gap, currencies_sent, gaps_in
from payouts.reconcile.discrepancies.queries import counted_discrepancies
from payouts.sla.forms import PeriodForm, open_choice_field, period_field
from payouts.sla.reading import SumsReader, read_sums
from payouts.tables.writing import csv_response
from payouts.ui import plots
from payouts.ui.access import needs, user_of
from payouts.ui.panels import Cell, Panel, amount, count, text
from payouts.ui.plots import Figure, Series, figure_of, plain, trace_of

_SHOWN = (LineStatus.MATCHED, LineStatus.WAITING, LineStatus.NEW)

PRESETS = {name: words for name, words in periods.PRESETS.items() if name.endswith("d")}

_FIGURES = ["Matched", "Value matched", "Value waiting", "Open", "Value open"]
_WITHOUT_STATEMENT = "Value paid with no statement"
DEFINITIONS = {
    "Matched": "Payments on statements that agree with our books, without their fees.",
    "Waiting": "Payments of ours on statements, which a check or a later statement has yet to settle.",
    "Open": "Discrepancies that are open now, on the day when the money moved or should have.",
    "No statement": "Days that statements do not wholly cover, once the partner's lag has passed.",
}

Columns = Mapping[str, Sequence[Cell]]  # one account's cells, by heading

_BARS = {
    "Value matched": (plots.GREEN, ""),
    "Value waiting": (plots.BLUE, "."),
    "Value open": (plots.RED, "x"),
    _WITHOUT_STATEMENT: (plots.AMBER, "/"),
}


class DayStatus(StrEnum):
    """The first that holds."""

    OPEN = "Has open discrepancies"
    PAID_WITHOUT_STATEMENT = "No statement, and we paid"
    NO_STATEMENT = "No statement"
    NOT_DUE = "Statement not due yet"
    WAITING = "Has lines waiting"
    AGREES = "Nothing open"


_MARKS = {
    DayStatus.AGREES: (plots.GREEN, "square"),
    DayStatus.WAITING: (plots.BLUE, "hourglass"),
    DayStatus.OPEN: (plots.RED, "x"),
    DayStatus.PAID_WITHOUT_STATEMENT: (plots.AMBER, "triangle-up"),
    DayStatus.NO_STATEMENT: (plots.AMBER, "triangle-up-open"),
    DayStatus.NOT_DUE: (plots.PALE, "circle-open"),
}


@dataclass
class DayFigures:
    matched: int = 0
    value_matched: Decimal = Decimal()
    value_waiting: Decimal = Decimal()
    open: int = 0
    value_open: Decimal = Decimal()
    gap: Gap | None = None

    @property
    def status(self) -> DayStatus:
        if self.open:
            return DayStatus.OPEN
        if self.gap is None:
            return DayStatus.WAITING if self.value_waiting else DayStatus.AGREES
        if not self.gap.is_late:
            return DayStatus.NOT_DUE
        return DayStatus.PAID_WITHOUT_STATEMENT if self.gap.payouts else DayStatus.NO_STATEMENT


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


class OverviewForm(PeriodForm):
    default_period = "30d"
    max_days, max_in_words = 92, "92 days"  # the longest quarter

    period = period_field(PRESETS)
    partner = open_choice_field(r"[-\w]+")
    currency = open_choice_field("[A-Z]{3}")

    def __init__(self, query: QueryDict, reader: SumsReader) -> None:
        self._all_partners = {partner.slug: partner for partner in Partner.objects.all()}
        super().__init__(query, reader)
        self.fields["partner"].widget.choices = [("", "Any"), *self._all_partners.items()]
        self.offer_currencies(set())

    def clean_partner(self) -> Partner | None:
        slug = self.cleaned_data["partner"]
        if slug and slug not in self._all_partners:
            raise ValidationError("No partner has this slug.")
        return self._all_partners.get(slug)

    def offer_currencies(self, currencies: set[str]) -> None:
        offered = sorted({*currencies, self.given.get("currency", "")} - {""})
        self.fields["currency"].widget.choices = [("", "Any"), *((each, each) for each in offered)]

    @property
    def partners(self) -> list[Partner]:
        return [chosen] if (chosen := self.given.get("partner")) else list(self._all_partners.values())

    @property
    def days(self) -> list[date]:
        """Those that have begun, or else the first."""
        calendar = self.reader.calendar
        first, last = calendar.day_of(self.shown_period.since), calendar.day_of(self.shown_period.until) - DAY
        return days_from(first, max(first, min(last, calendar.day_of(self.reader.now))))


@needs("view_account")
def overview(request: HttpRequest) -> HttpResponseBase:
    # A large import leaves many payouts to be counted again, and this page must not wait for that.
    with read_sums(catches_up=False) as reader:
        form = OverviewForm(request.GET, reader)
        accounts = _accounts_of(reader, form.partners, form.days) if form.is_valid() else []
    form.offer_currencies({account.currency for account in accounts})
    accounts = [account for account in accounts if form.given["currency"] in ("", account.currency)]
    query, makers = form.query(form.fields), {"partners": _partners_panel, "days": _days_panel}

    if form.is_valid() and (wanted := request.GET.get("csv")):
        if wanted not in makers:
            raise Http404
        panel, name = makers[wanted](accounts, query), f"reconciliation-{wanted}-{form.days[0]}.csv"
        audit.record(user_of(request), "export.made", f"Reconciliation: {wanted}", urlencode(query))
        return csv_response(name, panel.headings, panel.values)

    context = {
        "form": form,
        "presets": PRESETS,
        "query": urlencode(query),
        "panels": [make(accounts, query) for make in makers.values()] if accounts else [],
        "definitions": DEFINITIONS,
        "has_statements": Statement.objects.filter(counts=True).exists(),
    }
    return render(request, "reconcile/overview.html", context)


def _accounts_of(reader: SumsReader, partners: Sequence[Partner], days: Sequence[date]) -> list[AccountDays]:
    """Those that have ever had a statement, or had transfers or discrepancies on these days."""
    found = defaultdict[tuple[str, str], dict[date, DayFigures]](lambda: {day: DayFigures() for day in days})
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

    unresolved = counted_discrepancies().filter(partner__in=partners, day__range=period, closed_at=None)
    by_day = unresolved.values_list("partner", "currency", "day").annotate(Count("id"), Sum("amount"))
    for slug, currency, day, opened, value in by_day:
        figures = found[slug, currency][day]
        figures.open, figures.value_open = opened, value

    stated = StatementSection.objects.filter(**ours).values_list("statement__partner", "currency").distinct()
    pairs, accounts = sorted({*found, *stated, *currencies_sent(reader, partners, *period)}), []
    for partner in partners:
        covered = coverage.covered_spans(partner.slug)
        for currency in (currency for slug, currency in pairs if slug == partner.slug):
            accounts.append(account := AccountDays(partner, currency, found[partner.slug, currency]))
            for gap in gaps_in(reader, partner, currency, days, covered.get(currency, [])):
                account.days[gap.day].gap = gap
    return accounts


def _partners_panel(accounts: Sequence[AccountDays], query: dict[str, str]) -> Panel:
    rows = []
    for account in accounts:
        matched, value_matched, value_waiting, opened, value_open = _figures(account, list(account.days))
        gaps, address = account.late_gaps, _own_page(account, query) if len(accounts) > 1 else ""
        with_payouts, unstated = sum(1 for gap in gaps if gap.payouts), _value_without_statement(gaps, account.currency)
        rows.append(
            [
                text(str(account.partner), address, "name"),
                text(account.currency),
                value_matched._replace(note=_count_note(matched, "payment", "payments")),
                value_waiting,
                value_open._replace(note=_count_note(opened, "discrepancy", "discrepancies")),
                _muted_if_zero(count(len(gaps)))._replace(note=f"{with_payouts} with payouts" if with_payouts else ""),
                unstated._replace(look="number caution") if unstated.value else _muted_if_zero(unstated),
            ]
        )
    values = ["Value matched", "Value waiting", "Value open"]
    headings = ["Partner", "Currency", *values, "Days with no statement", _WITHOUT_STATEMENT]
    return Panel("partners", "By partner", "", headings, rows)


def _count_note(number: Cell, one: str, several: str) -> str:
    return f"{number.text} {one if number.value == 1 else several}" if number.value else ""


def _days_panel(accounts: Sequence[AccountDays], query: dict[str, str]) -> Panel:
    tables = [[_row(account, day) for day in account.days] for account in accounts]
    headings = ["Partner", "Currency", "Day", "Statement", *_FIGURES, _WITHOUT_STATEMENT]
    columns = [dict(zip(headings, zip(*rows, strict=True), strict=True)) for rows in tables]
    if not accounts:
        return Panel("days", "By day", "", headings, [])
    if len(accounts) == 1:
        note, figure = "Click a red bar for its discrepancies.", _value_chart(accounts[0], columns[0])
    else:
        note = "Click a day for its discrepancies or, if it has none, for the partner's values."
        figure = _status_chart(accounts, columns, [_own_page(account, query) for account in accounts])
    note = f"Days are in each partner's statement zone. {note}"
    return Panel("days", "By day", note, headings, [row for rows in tables for row in rows], figure)


def _row(account: AccountDays, day: date) -> list[Cell]:
    gap = account.days[day].gap
    return [
        *(text(str(account.partner)), text(account.currency), Cell(periods.day_in_words(day), day, look="")),
        text(_statement(account.days[day])),
        *_figures(account, [day]),
        _muted_if_zero(_value_without_statement([gap] if gap and gap.is_late else [], account.currency)),
    ]


def _statement(day: DayFigures) -> str:
    if day.gap is None:
        return "Whole day"
    if not day.gap.is_late:
        return "Not due yet"
    return "Part of the day" if day.gap.is_partial else "None"


def _figures(account: AccountDays, days: Sequence[date]) -> list[Cell]:
    figures, currency = [account.days[day] for day in days], account.currency
    opened, address = sum(day.open for day in figures), ""
    if opened:
        filters = {"partner": account.partner.slug, "currency": currency, "since": days[0], "until": days[-1]}
        address = f"{reverse('discrepancies')}?{urlencode(filters)}"
    return [
        _muted_if_zero(count(sum(day.matched for day in figures))),
        _muted_if_zero(amount(_total(day.value_matched for day in figures), currency)),
        _muted_if_zero(amount(_total(day.value_waiting for day in figures), currency)),
        _muted_if_zero(count(opened, address)),
        _muted_if_zero(amount(_total(day.value_open for day in figures), currency, address)),
    ]


def _value_without_statement(gaps: Iterable[Gap], currency: str) -> Cell:
    return amount(_total(gap.value for gap in gaps), currency)


def _total(values: Iterable[Decimal]) -> Decimal:
    return sum(values, Decimal())


def _own_page(account: AccountDays, query: dict[str, str]) -> str:
    return f"?{urlencode(query | {'partner': account.partner.slug, 'currency': account.currency})}"


def _muted_if_zero(cell: Cell) -> Cell:
    return cell if cell.value else Cell(cell.text, cell.value, look="number muted")


def _value_chart(account: AccountDays, columns: Columns) -> Figure:
    """A bar for each day, under a strip of marks that shows a small discrepancy or a quiet gap as well."""
    days, names = list(account.days), [cell.text for cell in columns["Day"]]
    bars = [
        trace_of(Series(name, colour, columns[name]), names, "y", type="bar", x=list(range(len(days))))
        | {"marker": {"color": colour, "pattern": {"shape": pattern, "fillmode": "overlay", "size": 6}}}
        for name, (colour, pattern) in _BARS.items()
        if any(cell.value for cell in columns[name])
    ]
    marks = [
        each | {"yaxis": "y2"}
        for each in _marks([account], [columns], [""])
        if not (bars and each["name"] in (DayStatus.AGREES, DayStatus.WAITING))
    ]
    yaxis = {
        "domain": [0, 0.9],
        "rangemode": "tozero",
        "tickformat": ",~f",
        "ticksuffix": f" {plain(account.currency)}",
    }
    strip = {"domain": [0.92, 1], "visible": False, "fixedrange": True}
    layout = {"barmode": "stack", "bargap": 1 - plots.BAR_SHARE, "yaxis2": strip, "meta": _width(days)}
    return figure_of([*bars, *marks], 380, _axis(days), yaxis | {"visible": bool(bars)}, **layout)


def _status_chart(accounts: Sequence[AccountDays], columns: Sequence[Columns], addresses: Sequence[str]) -> Figure:
    """A row of marks for each account, since values in different currencies share no axis."""
    days = list(accounts[0].days)
    rows = plots.named_rows([f"{account.currency} · {account.partner}" for account in accounts])
    return figure_of(
        _marks(accounts, columns, addresses), 100 + 30 * len(accounts), _axis(days), rows, meta=_width(days)
    )


def _marks(accounts: Sequence[AccountDays], columns: Sequence[Columns], addresses: Sequence[str]) -> list[Figure]:
    points: dict[DayStatus, list[tuple[int, int, str, str]]] = {status: [] for status in _MARKS}
    for row, (account, cells, address) in enumerate(zip(accounts, columns, addresses, strict=True)):
        for place, day in enumerate(account.days.values()):
            shown = [f"{name}: {cells[name][place].text}" for name in _BARS if cells[name][place].value]
            hover = "<br>".join(map(plain, [f"{account.partner}, {cells['Day'][place].text}", day.status, *shown]))
            points[day.status].append((place, row, hover, cells["Open"][place].link or address))
    return [
        {
            "type": "scatter",
            "mode": "markers",
            "name": status,
            "marker": {"color": colour, "symbol": symbol, "size": 12},
            "hoverinfo": "text",
            "cliponaxis": False,
            **dict(zip(("x", "y", "hovertext", "customdata"), zip(*points[status], strict=True), strict=True)),
        }
        for status, (colour, symbol) in _MARKS.items()
        if points[status]
    ]


def _axis(days: Sequence[date]) -> Figure:
    places = range(0, len(days), ceil(len(days) / plots.MAX_TICKS))
    return {
        "tickvals": list(places),
        "ticktext": [f"{days[place].day} {days[place]:%b}" for place in places],
        "range": [-0.5, len(days) - 0.5],
        "showgrid": False,
        "zeroline": False,
    }


def _width(days: Sequence[date]) -> Figure:
    return {"least_width": max(560, 190 + 14 * len(days))}
