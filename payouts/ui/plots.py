"""Plotly figures, drawn from the same cells as the tables. A point's `customdata` is the address behind it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from html import escape
from math import ceil
from typing import Any, NamedTuple

from django.utils.dateformat import format as format_date

from partners.errors import ErrorCode
from payouts.base.calendar import HOUR, Interval
from payouts.base.periods import Period, duration_in_words, interval_in_words
from payouts.ui.panels import Cell

Figure = dict[str, Any]

# These show on both the light and the dark page.
GREY, PALE, FAINT = "#808899", "rgba(128,136,153,0.55)", "rgba(128,136,153,0.2)"
RED, BLUE, AMBER, GREEN = "#d0453a", "#4f63e0", "#d9820f", "#2f9e63"
# Warm for the partner's faults, blue for ours, purple for the recipient's. None is green, which means paid.
COLOURS = {
    ErrorCode.PARTNER_OUTAGE: "#c2362b",
    ErrorCode.TIMEOUT: "#e8821e",
    ErrorCode.TRANSIENT: "#e6c13d",
    ErrorCode.UNRECOGNISED: "#9a6b4a",
    ErrorCode.RATE_LIMIT: "#5aa9e6",
    ErrorCode.INSUFFICIENT_FUNDS: "#2b6cb0",
    ErrorCode.INVALID_REQUEST: "#a5c8f0",
    ErrorCode.AUTH: "#4456e0",
    ErrorCode.FATAL: "#d1509b",
    ErrorCode.INVALID_ACCOUNT: "#9b59d0",
    ErrorCode.RECIPIENT_LIMIT: "#cfa6ee",
    ErrorCode.DECLINED: "#71409a",
    ErrorCode.DUPLICATE: "#98a2b3",
}
MAX_TICKS = 8
BAR_SHARE = 0.84  # of its step
ROOMY_COLUMNS = 8  # a heat map with more has smaller text

_TIME_TICKS = [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60, 180, 600, 1800, 3600, 10_800, 43_200, 86_400, 604_800]
SHARES = {"tickformat": ",.2~%", "rangemode": "tozero"}
TIMES = {
    "type": "log",
    "tickvals": _TIME_TICKS,
    "ticktext": [duration_in_words(timedelta(seconds=seconds)) for seconds in _TIME_TICKS],
}


class Series(NamedTuple):
    name: str
    colour: str
    cells: Sequence[Cell]
    dash: str = "solid"
    heading: str = ""  # of its column in a file, where that is not its name


class Marks(NamedTuple):
    name: str
    intervals: Sequence[Interval]
    colour: str
    symbol: str


def plain(text: object) -> str:
    """Plotly renders markup in labels."""
    return escape(str(text), quote=False)


def _number(cell: Cell) -> float | None:
    return None if cell.value is None else float(str(cell.value))


def _hover(place: str, name: str, cell: Cell) -> str:
    return "<br>".join(plain(line) for line in (place, f"{name}: {cell.text}", cell.note) if line)


def trace_of(series: Series, places: Sequence[str], axis: str, **more: Any) -> Figure:
    return {
        "name": plain(series.name),
        axis: [_number(cell) for cell in series.cells],
        "customdata": [cell.link for cell in series.cells],
        "hovertext": [_hover(place, series.name, cell) for place, cell in zip(places, series.cells, strict=True)],
        "hoverinfo": "text",
        **more,
    }


def figure_of(traces: Iterable[Figure], height: int, xaxis: Figure, yaxis: Figure, **layout: Any) -> Figure:
    axis = {
        "automargin": True,
        "fixedrange": True,
        "gridcolor": FAINT,
        "zerolinecolor": GREY,
        "ticklabelstandoff": 6,
        "ticks": "",
    }
    return {
        "data": list(traces),
        "layout": {
            "height": height,
            "margin": {"l": 4, "r": 12, "t": 8, "b": 4},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "showlegend": True,
            "legend": {"orientation": "h", "traceorder": "normal", "x": 0, "y": 1.02, "yanchor": "bottom"},
            "xaxis": axis | xaxis,
            "yaxis": axis | yaxis,
            **layout,
        },
    }


def named_rows(names: Sequence[str]) -> Figure:
    """By number, since two rows may have one name."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [plain(name if len(name) <= 26 else f"{name[:25]}…") for name in names],
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }


def ranked_bars(names: Sequence[str], bars: Sequence[Series], limit: Series | None = None) -> Figure:
    """A row for each name, with a line across its bars at `limit`."""
    rows = list(range(len(names)))
    traces = [
        trace_of(each, names, "x", type="bar", orientation="h", y=rows, marker={"color": each.colour}) for each in bars
    ]
    if limit:
        marker = {"symbol": "line-ns-open", "size": 26, "color": limit.colour, "line": {"width": 2}}
        traces.append(trace_of(limit, names, "x", type="scatter", mode="markers", y=rows, marker=marker))
    return figure_of(traces, 90 + 46 * len(names), SHARES, named_rows(names), bargap=0.35)


def heat_map(names: Sequence[str], columns: Sequence[Series], earlier: Sequence[Series], red: int) -> Figure:
    """The first `red` columns are red, and the rest grey. Shades go by the square root, so that small shares show."""
    rows = [[(column.name, column.cells[row]) for column in columns] for row in range(len(names))]
    shades = [
        [
            (1 if place < red else -1) * (_number(cell) or 0) ** 0.5 if cell.link else None
            for place, (_, cell) in enumerate(row)
        ]
        for row in rows
    ]
    font = {"size": 12 if len(columns) <= ROOMY_COLUMNS else 10}
    trace = {
        "type": "heatmap",
        "z": shades,
        "text": [
            [_with_earlier(now.cells[row], before.cells[row]) for now, before in zip(columns, earlier, strict=True)]
            for row in range(len(names))
        ],
        "texttemplate": "%{text}",
        "textfont": font,
        "customdata": [[cell.link for _, cell in row] for row in rows],
        "hovertext": [[_hover(name, *pair) for pair in row] for name, row in zip(names, rows, strict=True)],
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [
            [0, PALE],
            [0.5, "rgba(128,136,153,0.04)"],
            [0.5, "rgba(208,69,58,0.04)"],
            [1, "rgba(208,69,58,0.62)"],
        ],
        "zmid": 0,
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
    }
    xaxis = {
        "side": "top",
        "tickvals": list(range(len(columns))),
        "ticktext": [plain(column.name).replace(" ", "<br>") for column in columns],
        "tickangle": 0,
        "tickfont": font,
        "showgrid": False,
        "zeroline": False,
    }
    meta = {"least_width": 190 + 56 * len(columns)}  # every error code fits a screen of 1280 px
    return figure_of([trace], 60 + 46 * len(names), xaxis, named_rows(names), showlegend=False, meta=meta)


def _with_earlier(now: Cell, before: Cell) -> str:
    was = "" if before.value is None else f'<br><span style="font-size:0.85em">was {plain(before.text)}</span>'
    return f"<b>{plain(now.text)}</b>{was}" if now.link else ""


class Timeline:
    """Its axis counts hours from the period's start. One of dates would lose an hour where the clocks go back."""

    HEIGHT = 300

    def __init__(self, period: Period, steps: Sequence[Interval], names: Sequence[str]) -> None:
        self._period, self._steps, self._names = period, steps, names
        self._middles = [(self._x(start) + self._x(end)) / 2 for start, end in steps]

    def stacked_bars(self, bars: Sequence[Series], marks: Sequence[Marks], shapes: Sequence[Figure]) -> Figure:
        """Each mark is a band, and a symbol above the bars, so that ten minutes show on a chart of two months."""
        widths = [BAR_SHARE * (end - start) / HOUR for start, end in self._steps]
        traces = [
            *(
                trace_of(
                    each, self._names, "y", type="bar", x=self._middles, width=widths, marker={"color": each.colour}
                )
                for each in bars
            ),
            *(self._symbols(each) for each in marks if each.intervals),
        ]
        bands = [self._band(interval, each.colour) for each in marks for interval in each.intervals]
        strip = {"domain": [0.93, 1], "visible": False, "fixedrange": True}
        layout = {"barmode": "stack", "shapes": [*bands, *shapes], "yaxis2": strip, "meta": {"least_width": 560}}
        return figure_of(traces, self.HEIGHT + 50, self._axis(), SHARES | {"domain": [0, 0.93]}, **layout)

    def lines(self, lines: Sequence[Series], yaxis: Figure) -> Figure:
        traces = (
            trace_of(
                each,
                self._names,
                "y",
                type="scatter",
                mode="lines+markers",
                x=self._middles,
                line={"color": each.colour, "width": 2, "dash": each.dash},
                marker={"size": 4},
                cliponaxis=False,
            )
            for each in lines
        )
        return figure_of(traces, self.HEIGHT, self._axis(), yaxis)

    def level(self, name: str, share: float) -> Figure:
        line = {"color": GREY, "width": 2, "dash": "dash"}
        across = {"xref": "paper", "x0": 0, "x1": 1, "y0": share, "y1": share}
        return {"type": "line", **across, "line": line, "name": plain(name), "showlegend": True}

    def _symbols(self, marks: Marks) -> Figure:
        return {
            "type": "scatter",
            "mode": "markers",
            "name": marks.name,
            "x": [(self._x(start) + self._x(end)) / 2 for start, end in marks.intervals],
            "y": [0] * len(marks.intervals),
            "yaxis": "y2",
            "marker": {"symbol": marks.symbol, "size": 11, "color": marks.colour},
            "hovertext": [
                f"{marks.name}<br>{interval_in_words(each, self._period.calendar)}" for each in marks.intervals
            ],
            "hoverinfo": "text",
            "cliponaxis": False,
        }

    def _band(self, interval: Interval, colour: str) -> Figure:
        place = {"x0": self._x(interval[0]), "x1": self._x(interval[1]), "yref": "paper", "y0": 0, "y1": 0.93}
        look = {"fillcolor": colour, "line": {"color": colour, "width": 1}, "opacity": 0.2, "layer": "below"}
        return {"type": "rect", **place, **look}

    def _x(self, moment: datetime) -> float:
        return (moment - self._period.since) / HOUR

    def _axis(self) -> Figure:
        every, by_day = ceil(len(self._steps) / MAX_TICKS), self._period.is_by_day
        starts = [start for start, _ in self._steps[::every]]
        local = [start.astimezone(self._period.calendar.zone) for start in starts]
        return {
            "tickvals": self._middles[::every] if by_day else [self._x(start) for start in starts],
            "ticktext": [format_date(start, "j M" if by_day else "H:i") for start in local],
            "range": [0, self._x(self._steps[-1][1])],
            "showgrid": False,
            "zeroline": False,
        }
