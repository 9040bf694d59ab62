"""The panels that are drawn as charts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from partners.errors import ErrorCode, FaultOwner
from payouts.base.periods import Period, interval_in_words
from payouts.models.fields import label, spelled_out
from payouts.sla import measures, tables
from payouts.sla.drilldown import drilldown_url
from payouts.sla.measures import Measure
from payouts.sla.numbers import PERCENTILES, Attainment, SlaNumbers
from payouts.ui import panels, plots
from payouts.ui.panels import Cell, Panel, named, text
from payouts.ui.plots import COLOURS, Marks, Series, Timeline

SIDES = (plots.BLUE, plots.AMBER)
_BY_PERCENTILE = (("#7f95f0", "solid"), (plots.BLUE, "solid"), ("#9b59b6", "dot"))


def _chart(
    name: str, title: str, note: str, first: tuple[str, Sequence[str]], series: Sequence[Series], clicked: str = ""
) -> Panel:
    """`first` is the heading of the first column, and its rows' names."""
    heading, names = first
    rows = [[text(name), *cells] for name, *cells in zip(names, *(each.cells for each in series), strict=True)]
    shown, exported = [each.name for each in series], [each.heading or each.name for each in series]
    panel = Panel(name, title, note, [heading, *shown], rows, is_chart=True, clicked=clicked)
    return replace(panel, file_headings=[heading, *exported])


def _attempts(all_numbers: Sequence[SlaNumbers]) -> Series:
    return Series("Attempts", "", [tables.attempts(each) for each in all_numbers])


def _by_code(all_numbers: Sequence[SlaNumbers], codes: Sequence[ErrorCode]) -> list[Series]:
    return [
        Series(
            label(code),
            COLOURS[code],
            [tables.code_rate(each, code) for each in all_numbers],
            heading=spelled_out(code),
        )
        for code in codes
    ]


def _faults(numbers: SlaNumbers) -> Cell:
    missed, judged = numbers.fault_free.missed, numbers.fault_free.judged
    return tables.rate_with_counts(missed, judged, drilldown_url(numbers.agreed_scope, FaultOwner.PARTNER))


def _allowed(attainment: Attainment) -> Cell:
    return tables.NO_TARGET if attainment.target is None else panels.percent(1 - attainment.target)


def faults_by_partner(now: Sequence[SlaNumbers], before: Sequence[SlaNumbers]) -> Panel:
    names = [str(each.scope.partner) for each in now]
    bars = Series("This period", plots.RED, [_faults(each) for each in now])
    previous = Series("Previous period", plots.PALE, [_faults(each) for each in before])
    allowed = Series("Allowed by its target", plots.BLUE, [_allowed(each.fault_free) for each in now])
    note = "The share of attempts that met an outage, a timeout or a temporary fault, outside agreed maintenance."
    panel = _chart("faults", "Each partner's own faults", note, ("Partner", names), [bars, previous, allowed], "bar")
    if not any(each.attempts for each in now):
        return panel
    return replace(panel, figure=plots.ranked_bars(names, [bars, previous], allowed))


def heat_map(now: Sequence[SlaNumbers], before: Sequence[SlaNumbers]) -> Panel:
    names, codes = [str(each.scope.partner) for each in now], tables.codes_met(now)
    columns, earlier = _by_code(now, codes), _by_code(before, codes)
    note = (
        "Each code's share of all the partner's attempts, maintenance included, above that of the previous period. "
        "The partner's own faults are red, and come first."
    )
    red = sum(code.fault is FaultOwner.PARTNER for code in codes)
    previous = [each._replace(name=f"{each.name}, previous", heading=f"{each.heading}, previous") for each in earlier]
    series = [_attempts(now), *columns, *previous]
    panel = _chart("heat-map", "Error codes by partner", note, ("Partner", names), series, "cell")
    rows = [row for periods in zip(now, before, strict=True) for row in _codes_of_partner(periods, codes)]
    narrower = replace(panel, headings=["Code", "This period", "Previous period"], rows=rows)
    panel = replace(panel, narrower=narrower)
    return _drawn(panel, plots.heat_map(names, columns, earlier, red) if columns else None, now)


def _codes_of_partner(periods: Sequence[SlaNumbers], codes: Sequence[ErrorCode]) -> list[list[Cell]]:
    """A section of a table, with a row for each code that the partner met in either period."""
    met = [code for code in codes if any(each.attempts[code] for each in periods)]
    rows = [[panels.code_cell(code), *(tables.code_rate(each, code) for each in periods)] for code in met]
    return [[text(str(periods[0].scope.partner))], *rows] if rows else []


def codes_side_by_side(pair: Sequence[SlaNumbers]) -> Panel:
    codes = tables.codes_met(pair)
    names = [label(code) for code in codes]
    bars = [
        Series(str(each.scope.partner), colour, [tables.code_rate(each, code) for code in codes])
        for each, colour in zip(pair, SIDES, strict=True)
    ]
    panel = _chart("codes", "Error codes", "Each bar is a share of attempts.", ("Code", names), bars, "bar")
    rows = [[named(code), *row[1:]] for code, row in zip(codes, panel.rows, strict=True)]
    panel = replace(panel, rows=rows)
    return _drawn(panel, plots.ranked_bars(names, bars) if codes else None, pair)


def _drawn(panel: Panel, figure: plots.Figure | None, all_numbers: Sequence[SlaNumbers]) -> Panel:
    has_traffic = any(each.attempts for each in all_numbers)
    return replace(panel, figure=figure, empty="No errors in this period." if has_traffic else panel.empty)


class OverTime:
    """The charts that have a point for each step of a period."""

    def __init__(self, period: Period, steps: Sequence[SlaNumbers]) -> None:
        intervals = [each.scope.interval for each in steps]
        names = [interval_in_words(each, period.calendar) for each in intervals]
        self._steps, self._first, self._timeline = steps, ("When", names), Timeline(period, intervals, names)

    def errors(self, whole: SlaNumbers) -> Panel:
        bars, timeline = _by_code(self._steps, tables.codes_met([whole])), self._timeline
        down = Series("Minutes down", "", [panels.minutes(each.down) for each in self._steps])
        note = (
            "Each bar is a share of its attempts, with the partner's own faults at the bottom. "
            "It includes maintenance, which the target leaves out."
        )
        panel = _chart("errors", "Errors over time", note, self._first, [_attempts(self._steps), *bars, down], "bar")
        marks = [
            Marks("Down", whole.outages, plots.RED, "triangle-down"),
            Marks("Agreed maintenance", whole.agreed_scope.left_out or (), plots.GREY, "square-open"),
        ]
        shapes = []
        if (target := whole.fault_free.target) is not None:
            shapes.append(
                timeline.level(f"Faults allowed at {tables.target_words(whole.fault_free)}", float(1 - target))
            )
        return _drawn(panel, timeline.stacked_bars(bars, marks, shapes) if bars else None, [whole])

    def reply_times(self) -> Panel:
        return self._times("reply-times", "Reply time", "From a send's start to its reply.", measures.REPLY_MS)

    def final_times(self) -> Panel:
        note = "From the first send until we heard how it ended."
        return self._times("final-times", "Time to final state", note, measures.FINAL_MS)

    def _times(self, name: str, title: str, note: str, measure: Measure) -> Panel:
        lines = [
            Series(f"p{rank}", colour, [tables.time_taken(each, measure, rank) for each in self._steps], dash)
            for rank, (colour, dash) in zip(PERCENTILES, _BY_PERCENTILE, strict=True)
        ]
        return self._lines(_chart(name, title, note, self._first, lines), lines, plots.TIMES)

    def burn_down(self, whole: SlaNumbers) -> Panel:
        targets = {
            "Faults": (whole.fault_free, [each.fault_free for each in self._steps]),
            "Late or unpaid": (whole.paid_in_time, [each.paid_in_time for each in self._steps]),
        }
        lines = []
        for (name, (of_all, steps)), colour in zip(targets.items(), SIDES, strict=True):
            if of_all.allowed is not None:
                so_far = [panels.count(each) for each in accumulate(step.missed for step in steps)]
                allowed = [panels.count(of_all.allowed)] * len(steps)
                lines += [Series(f"{name} so far", colour, so_far), Series(f"{name} allowed", colour, allowed, "dash")]
        note = "Above the dashed line, the target is missed. That line is what the target allows in the whole period."
        panel = _chart("burn-down", "Faults against the number allowed", note, self._first, lines)
        if all(of_all.target is None for of_all, _ in targets.values()):
            panel = replace(panel, empty="It has no target. An administrator can set one.")
        return self._lines(panel, lines, {"tickformat": ",~r", "rangemode": "tozero"})

    def faults_side_by_side(self, others: Sequence[SlaNumbers]) -> Panel:
        lines = [
            Series(str(steps[0].scope.partner), colour, [_faults(each) for each in steps], dash)
            for steps, colour, dash in zip((self._steps, others), SIDES, ("solid", "dot"), strict=True)
        ]
        note = "Each point is a share of attempts, outside agreed maintenance."
        panel = _chart("faults", "Their own faults over time", note, self._first, lines, "point")
        return self._lines(panel, lines, plots.SHARES)

    def _lines(self, panel: Panel, lines: Sequence[Series], yaxis: plots.Figure) -> Panel:
        has_points = any(cell.value is not None for line in lines for cell in line.cells)
        return replace(panel, figure=self._timeline.lines(lines, yaxis)) if has_points else panel
