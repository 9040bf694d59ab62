"""The overview's charts. A day's mark has a shape and a name, and not only a colour."""

from collections.abc import Mapping, Sequence
from datetime import date
from math import ceil

from payouts.reconcile.overview.days import AccountDays, DayStatus
from payouts.ui import plots
from payouts.ui.panels import Cell
from payouts.ui.plots import Figure, Series, figure_of, plain, trace_of

WITHOUT_STATEMENT = "Value paid with no statement"

Columns = Mapping[str, Sequence[Cell]]  # one account's cells, by heading

_BARS = {
    "Value matched": (plots.GREEN, ""),
    "Value waiting": (plots.BLUE, "."),
    "Value open": (plots.RED, "x"),
    WITHOUT_STATEMENT: (plots.AMBER, "/"),
}
_MARKS = {
    DayStatus.ALL_AGREE: (plots.GREEN, "square"),
    DayStatus.STATEMENT_AGREES: (plots.GREEN, "square"),
    DayStatus.WAITING: (plots.BLUE, "hourglass"),
    DayStatus.STATEMENT_DIFFERS: (plots.RED, "x"),
    DayStatus.LEDGER_DIFFERS: (plots.RED, "diamond"),
    DayStatus.BOTH_DIFFER: (plots.RED, "star"),
    DayStatus.PAID_WITHOUT_STATEMENT: (plots.AMBER, "triangle-up"),
    DayStatus.NO_STATEMENT: (plots.AMBER, "triangle-up-open"),
    DayStatus.NO_LEDGER: (plots.AMBER, "diamond-open"),
    DayStatus.NO_HISTORY: (plots.AMBER, "diamond"),
    DayStatus.NOT_DUE: (plots.PALE, "circle-open"),
    DayStatus.LEDGER_NOT_DUE: (plots.PALE, "square-open"),
}


def value_chart(account: AccountDays, columns: Columns) -> Figure:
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
        if not (bars and each["name"] in (DayStatus.STATEMENT_AGREES, DayStatus.WAITING))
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


def status_chart(accounts: Sequence[AccountDays], columns: Sequence[Columns], addresses: Sequence[str]) -> Figure:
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
