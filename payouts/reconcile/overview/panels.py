"""The overview's tables, and the charts that are drawn from them."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from urllib.parse import urlencode

from django.urls import reverse

from payouts.reconcile.coverage import Gap
from payouts.reconcile.overview import charts
from payouts.reconcile.overview.days import Account, Day
from payouts.ui.panels import Cell, Panel, amount, count, text

_FIGURES = ["Matched", "Value matched", "Value waiting", "Open", "Value open"]
_UNSEEN = "Value paid with no statement"
DEFINITIONS = {
    "Matched": "Payments on statements that agree with our books, without their fees.",
    "Waiting": "Payments of ours on statements, which a check or a later statement has yet to settle.",
    "Open": "Discrepancies that are open now, on the day when the money moved or should have.",
    "No statement": "Days that statements do not wholly cover, once the partner's lag has passed.",
}


def by_partner(accounts: Sequence[Account], query: dict[str, str]) -> Panel:
    rows = []
    for account in accounts:
        matched, value_matched, value_waiting, opened, value_open = _figures(account, list(account.days))
        gaps, address = account.late_gaps, _own_page(account, query) if len(accounts) > 1 else ""
        with_payouts, unseen = sum(1 for gap in gaps if gap.payouts), _unseen(gaps, account.currency)
        rows.append(
            [
                text(str(account.partner), address, "name"),
                text(account.currency),
                value_matched._replace(note=_so_many(matched, "payment", "payments")),
                value_waiting,
                value_open._replace(note=_so_many(opened, "discrepancy", "discrepancies")),
                _quiet(count(len(gaps)))._replace(note=f"{with_payouts} with payouts" if with_payouts else ""),
                unseen._replace(look="number caution") if unseen.value else _quiet(unseen),
            ]
        )
    headings = [
        "Partner",
        "Currency",
        "Value matched",
        "Value waiting",
        "Value open",
        "Days with no statement",
        _UNSEEN,
    ]
    return Panel("partners", "By partner", "", headings, rows)


def _so_many(number: Cell, one: str, several: str) -> str:
    return f"{number.text} {one if number.value == 1 else several}" if number.value else ""


def by_day(accounts: Sequence[Account], query: dict[str, str]) -> Panel:
    tables = [[_row(account, day) for day in account.days] for account in accounts]
    headings = ["Partner", "Currency", "Day", "Statement", *_FIGURES, _UNSEEN]
    columns = [dict(zip(headings, zip(*rows, strict=True), strict=True)) for rows in tables]
    if not accounts:
        return Panel("days", "By day", "", headings, [])
    if len(accounts) == 1:
        note, figure = "Click a red bar for its discrepancies.", charts.values(accounts[0], columns[0])
    else:
        note = "Click a day for its discrepancies or, if it has none, for the partner's values."
        figure = charts.standings(accounts, columns, [_own_page(account, query) for account in accounts])
    note = f"Days are in each partner's statement zone. {note}"
    return Panel("days", "By day", note, headings, [row for rows in tables for row in rows], figure)


def _row(account: Account, day: date) -> list[Cell]:
    gap = account.days[day].gap
    return [
        *(text(str(account.partner)), text(account.currency), Cell(f"{day.day} {day:%b %Y}", day, look="")),
        text(_statement(account.days[day])),
        *_figures(account, [day]),
        _quiet(_unseen([gap] if gap and gap.is_late else [], account.currency)),
    ]


def _statement(day: Day) -> str:
    if day.gap is None:
        return "Whole day"
    if not day.gap.is_late:
        return "Not due yet"
    return "Part of the day" if day.gap.is_partial else "None"


def _figures(account: Account, days: Sequence[date]) -> list[Cell]:
    figures, currency = [account.days[day] for day in days], account.currency
    opened, address = sum(day.open for day in figures), ""
    if opened:
        filters = {"partner": account.partner.slug, "currency": currency, "since": days[0], "until": days[-1]}
        address = f"{reverse('discrepancies')}?{urlencode(filters)}"
    return [
        _quiet(count(sum(day.matched for day in figures))),
        _quiet(amount(_total(day.value_matched for day in figures), currency)),
        _quiet(amount(_total(day.value_waiting for day in figures), currency)),
        _quiet(count(opened, address)),
        _quiet(amount(_total(day.value_open for day in figures), currency, address)),
    ]


def _unseen(gaps: Iterable[Gap], currency: str) -> Cell:
    return amount(_total(gap.value for gap in gaps), currency)


def _total(values: Iterable[Decimal]) -> Decimal:
    return sum(values, Decimal())


def _own_page(account: Account, query: dict[str, str]) -> str:
    return f"?{urlencode(query | {'partner': account.partner.slug, 'currency': account.currency})}"


def _quiet(cell: Cell) -> Cell:
    return cell if cell.value else Cell(cell.text, cell.value, look="number muted")
