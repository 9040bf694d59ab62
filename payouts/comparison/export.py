"""The comparison as one workbook, and each of its tables as CSV. A column has one unit, which its heading names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from payouts.base.networks import network_name
from payouts.comparison.answer import networks_in_words
from payouts.comparison.forms import ComparisonForm
from payouts.comparison.pairs import PartnerPair
from payouts.comparison.panels import detail_panels, summary_panels
from payouts.tables.workbooks import Sheet
from payouts.ui.panels import Cell, Panel, text

_LEAST_WIDTH = 14


class _CellTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Cell]]


def comparison_sheets(form: ComparisonForm, pair: PartnerPair, said: Sequence[str]) -> dict[str, Sheet]:
    """By the name of each one's panel. The details are of every compared network."""
    about = {
        "Corridor": str(form.corridor._replace(provider="")),
        "Networks compared": networks_in_words(pair.weights) or "None",
        "Period": str(form.shown_period),
        "Time zone": str(form.reader.calendar.zone),
    }
    tables = {each.name: _as_table(each) for each in summary_panels(pair)}
    for network in pair.weights:
        for panel in detail_panels(form, pair, network):
            title, headings, rows = _as_table(panel)
            table = tables.setdefault(panel.name, _CellTable(title.partition(":")[0], ["Network", *headings], []))
            table.rows.extend([text(network_name(network)), *row] for row in rows)
    lines = [("Answer", said[0]), *(("Why", each) for each in said[1:]), *about.items()]
    first = Sheet("Answer", {"About": 20, "Who should get this corridor?": 130}, lines)
    return {"answer": first} | {name: _sheet(table, about) for name, table in tables.items()}


def _as_table(panel: Panel) -> _CellTable:
    """A list of numbers has many units in each partner's column, so it is turned to give each partner a row."""
    rows = [list(row) for row in panel.rows if len(row) > 1]
    if panel.headings[0] != "Number":
        return _CellTable(panel.title, list(panel.exported_headings), rows)
    names, *columns, _definitions = zip(*rows, strict=True)
    turned = [[text(partner), *cells] for partner, cells in zip(panel.headings[1:-1], columns, strict=True)]
    return _CellTable(panel.title, ["Partner", *(each.text for each in names)], turned)


def _sheet(table: _CellTable, about: dict[str, str]) -> Sheet:
    headings = [*_with_units(table.headings, table.rows), *about]
    rows = [[*(cell.value for cell in row), *about.values()] for row in table.rows]
    widths = dict[str, int]()
    for place, heading in enumerate(headings):
        while heading in widths:  # two partners may have one name
            heading += " "
        widths[heading] = max(_LEAST_WIDTH, len(heading), *(len(str(row[place])) for row in rows)) + 2
    return Sheet(table.title, widths, rows)


def _with_units(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[str]:
    for place, heading in enumerate(headings):
        unit = next((row[place].unit for row in rows if row[place].unit), "")
        yield f"{heading} ({unit})" if unit else heading
