"""The overview's tables, which are its CSV files too."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from urllib.parse import urlencode

from django.urls import reverse

from payouts.base import periods
from payouts.reconcile.coverage import Gap
from payouts.reconcile.overview.charts import WITHOUT_STATEMENT, status_chart, value_chart
from payouts.reconcile.overview.days import AccountDays, DayFigures, DayStatus, Overview, combined, worst
from payouts.ui.lists import NONE
from payouts.ui.panels import BLANK, Cell, Panel, amount, count, text

_FIGURES = ["Matched", "Value matched", "Value waiting", "Open", "Value open"]
# For a column that is about one side. A status that is not here needs a person, and keeps its own words.
_OF_ONE_SIDE = {
    DayStatus.STATEMENT_AGREES: "Agrees",
    DayStatus.ALL_AGREE: "Agrees",
    DayStatus.NOT_DUE: "Not due yet",
    DayStatus.LEDGER_NOT_DUE: "Not due yet",
}
_LOOKS = {
    **dict.fromkeys([DayStatus.BOTH_DIFFER, DayStatus.STATEMENT_DIFFERS, DayStatus.LEDGER_DIFFERS], "problem"),
    **dict.fromkeys([DayStatus.PAID_WITHOUT_STATEMENT, DayStatus.NO_STATEMENT, DayStatus.NO_LEDGER], "caution"),
    DayStatus.NO_HISTORY: "caution",
    **dict.fromkeys([DayStatus.NOT_DUE, DayStatus.LEDGER_NOT_DUE], "muted"),
}
MAX_NAMED = 2  # accounts under a day's result


def partners_panel(overview: Overview, query: dict[str, str]) -> Panel:
    rows, accounts = [], overview.accounts
    for account in accounts:
        matched, value_matched, value_waiting, opened, value_open = _figures(
            account.partner.slug, account.currency, account.days
        )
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
    for currency, days in overview.without_partner.items():
        *_, opened, value_open = _figures(NONE, currency, days)
        name = text("No partner")._replace(note="Only in the ledger")
        value_open = value_open._replace(note=_count_note(opened, "discrepancy", "discrepancies"))
        rows.append([name, text(currency), BLANK, BLANK, value_open, BLANK, BLANK])
    values = ["Value matched", "Value waiting", "Value open"]
    headings = ["Partner", "Currency", *values, "Days with no statement", WITHOUT_STATEMENT]
    return Panel("partners", "By partner", "", headings, rows)


def _count_note(number: Cell, one: str, several: str) -> str:
    return f"{number.text} {one if number.value == 1 else several}" if number.value else ""


def days_panel(overview: Overview, query: dict[str, str]) -> Panel:
    accounts = overview.accounts
    tables = [[_row(account, day) for day in account.days] for account in accounts]
    headings = ["Partner", "Currency", "Day", "Statement", *_FIGURES, WITHOUT_STATEMENT, "Result"]
    headings += ["Ledger"] if overview.has_ledger else []
    columns = [dict(zip(headings, zip(*rows, strict=True), strict=True)) for rows in tables]
    if not accounts:
        return Panel("days", "By day", "", headings, [])
    if len(accounts) == 1:
        note, figure = "Click a red bar for its discrepancies.", value_chart(accounts[0], columns[0])
    else:
        note = "Click a day for its discrepancies or, if it has none, for the partner's values."
        figure = status_chart(accounts, columns, [_own_page(account, query) for account in accounts])
    note = f"Days are in each partner's statement zone. {note}"
    return Panel("days", "By day", note, headings, [row for rows in tables for row in rows], figure)


def _row(account: AccountDays, day: date) -> list[Cell]:
    figures, filters = account.days[day], {"partner": account.partner.slug, "currency": account.currency}
    gap, ledger = figures.gap, figures.ledger_status
    filters = (_without_currency(filters) if figures.has_other_currency else filters) | {"side": "ledger"}
    return [
        text(str(account.partner), look="name"),
        *(text(account.currency), Cell(periods.day_in_words(day), day, look="")),
        text(_statement(figures)),
        *_figures(account.partner.slug, account.currency, {day: figures}),
        _muted_if_zero(_value_without_statement([gap] if gap and gap.is_late else [], account.currency)),
        _result(figures.status),
        *([_side(ledger, figures.open_in_ledger, filters, day)] if ledger else []),
    ]


def _statement(day: DayFigures) -> str:
    if day.gap is None:
        return "Whole day"
    if not day.gap.is_late:
        return "Not due yet"
    return "Part of the day" if day.gap.is_partial else "None"


def _figures(slug: str, currency: str, days: Mapping[date, DayFigures]) -> list[Cell]:
    figures, filters = days.values(), {"partner": slug, "currency": currency}
    opened, value_open = sum(day.open for day in figures), amount(_total(day.value_open for day in figures), currency)
    filters = _without_currency(filters) if any(day.has_other_currency for day in figures) else filters
    address = _queue(filters, list(days)) if opened else ""
    return [
        _muted_if_zero(count(sum(day.matched for day in figures))),
        _muted_if_zero(amount(_total(day.value_matched for day in figures), currency)),
        _muted_if_zero(amount(_total(day.value_waiting for day in figures), currency)),
        _muted_if_zero(count(opened, address)),
        value_open._replace(link=address) if opened else _muted_if_zero(value_open),
    ]


def _value_without_statement(gaps: Iterable[Gap], currency: str) -> Cell:
    return amount(_total(gap.value for gap in gaps), currency)


def _total(values: Iterable[Decimal]) -> Decimal:
    return sum(values, Decimal())


def _own_page(account: AccountDays, query: dict[str, str]) -> str:
    return f"?{urlencode(query | {'partner': account.partner.slug, 'currency': account.currency})}"


def _muted_if_zero(cell: Cell) -> Cell:
    return cell if cell.value else Cell(cell.text, cell.value, look="number muted")


def sides_panel(overview: Overview, query: dict[str, str]) -> Panel:
    """A row for each day, over all the accounts that are shown."""
    rows, filters = [], {name: query[name] for name in ("partner", "currency") if query.get(name)}
    for day, coverage in reversed(overview.ledger.items()):
        figures = [account.days[day] for account in overview.accounts]
        unowned = [days[day] for days in overview.without_partner.values()]
        statement = worst([each.statement_status for each in figures] or [DayStatus.NO_STATEMENT])
        in_ledger = sum(each.open_in_ledger for each in (*figures, *unowned))
        ledger = DayStatus.LEDGER_DIFFERS if in_ledger else coverage
        where = [str(account) for account in overview.accounts if account.days[day].statement_status is statement]
        on_statement = _side(
            statement, sum(each.open_on_statement for each in figures), filters | {"side": "statement"}, day
        )
        if len(where) < len(figures):
            more = f" and {len(where) - MAX_NAMED} more" if len(where) > MAX_NAMED else ""
            on_statement = on_statement._replace(note="; ".join(where[:MAX_NAMED]) + more)
        row = [Cell(periods.day_in_words(day), day, look=""), _result(combined(statement, ledger)), on_statement]
        if overview.has_ledger and ledger:
            kept = _without_currency(filters) if any(each.has_other_currency for each in figures) else filters
            row.append(_side(ledger, in_ledger, kept | {"side": "ledger"}, day))
            address = _queue(filters | {"partner": NONE}, [day])
            row.append(_muted_if_zero(count(sum(each.open for each in unowned), address)))
        rows.append(row)
    headings = ["Day", "Result", "Statement"]
    if not overview.has_ledger:
        return Panel("sides", "Does the statement agree?", "Each day is compared with our records.", headings, rows)
    note = "The statement and the ledger are each compared with our records."
    return Panel(
        "sides", "Do all three sides agree?", note, [*headings, "Ledger", "Ledger findings with no partner"], rows
    )


def _result(status: DayStatus) -> Cell:
    return text(str(status), look=f"name {_LOOKS[status]}" if status in _LOOKS else "")


def _side(status: DayStatus, opened: int, filters: dict[str, str], day: date) -> Cell:
    if opened:
        return text(_count_note(count(opened), "discrepancy", "discrepancies"), _queue(filters, [day]))
    return text(_OF_ONE_SIDE.get(status, str(status)), look=_LOOKS.get(status, ""))


def _queue(filters: Mapping[str, str], days: Sequence[date]) -> str:
    return f"{reverse('discrepancies')}?{urlencode({**filters, 'since': days[0], 'until': days[-1]})}"


def _without_currency(filters: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in filters.items() if name != "currency"}
