"""A page is made of panels. Each is a table, which is also its CSV, and may be drawn as a chart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import ROUND_FLOOR, ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from partners.codes import in_decimals
from payouts.base.periods import duration_in_words
from payouts.models.fields import label, spelled_out

_SHARE = "share of 1"
_CSV_PLACES = Decimal("0.000001")


class Cell(NamedTuple):
    text: str
    value: object = None  # for the CSV
    link: str = ""
    note: str = ""  # under the text
    look: str = "number"  # its CSS classes
    code: str = ""  # an error code, to be shown in its colour
    unit: str = ""  # of the value, for the heading of its column in a file


NO_DATA = Cell("No data", look="number muted")
BLANK = Cell("")


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    note: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # a row of one cell is the heading of a section
    figure: dict[str, Any] | None = None
    is_chart: bool = False  # without a figure, it then has nothing to show
    clicked: str = ""  # what can be clicked in the chart
    empty: str = "No data in this period."
    file_headings: Sequence[str] = ()  # where a file keeps other headings than the screen's
    narrower: "Panel | None" = None  # the same figures for the screen, where the file has too many columns for one

    @property
    def exported_headings(self) -> Sequence[str]:
        return self.file_headings or self.headings

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each heading, and whether it is over numbers."""
        first = next((row for row in self.rows if len(row) > 1), [BLANK] * len(self.headings))
        return [(heading, "number" in cell.look) for heading, cell in zip(self.headings, first, strict=True)]

    @property
    def values(self) -> Iterator[list[object]]:
        return ([cell.value for cell in row] for row in self.rows if len(row) > 1)


def text(words: str, link: str = "", look: str = "") -> Cell:
    return Cell(words, words, link, look=look)


def named(stored: str, look: str = "") -> Cell:
    """A stored value, in the screens' words. Files spell it out, so that new words do not change them."""
    return Cell(label(stored), spelled_out(stored), look=look)


def definition(words: str) -> Cell:
    return text(words, look="definition")


def code_cell(code: str) -> Cell:
    return Cell(label(code), str(code), look="", code=code)


def count(number: int, link: str = "") -> Cell:
    return Cell(f"{number:,}", number, link if number else "")


def percent(share: Fraction | None, link: str = "", *, places: int = 2, down: bool = False) -> Cell:
    """Attainment is rounded `down`, so that a missed target never looks met."""
    if share is None:
        return NO_DATA
    exact, step = _decimal(share), Decimal(10) ** -places
    rounded = (100 * exact).quantize(step, ROUND_FLOOR if down else ROUND_HALF_UP)
    words = f"<{step}%" if share > 0 and not rounded else f"{rounded:,}%"
    return Cell(words, exact.quantize(_CSV_PLACES, ROUND_FLOOR if down else ROUND_HALF_UP), link, unit=_SHARE)


def rate(part: int, whole: int, link: str = "") -> Cell:
    if not whole:
        return NO_DATA
    return percent(Fraction(part, whole), link) if part else Cell("0%", 0, look="number muted", unit=_SHARE)


def duration(time: timedelta | None) -> Cell:
    if time is None:
        return NO_DATA
    return Cell(duration_in_words(time), Decimal(time // timedelta(milliseconds=1)) / 1000, unit="seconds")


def minutes(time: timedelta | None) -> Cell:
    if time is None:
        return NO_DATA
    exact = Decimal(time // timedelta(seconds=1)) / 60
    return Cell("<1" if time and exact < 1 else f"{exact:,.0f}", exact.quantize(Decimal("0.01")))


def amount(value: Decimal, currency: str, link: str = "") -> Cell:
    shown = in_decimals(value, currency)
    return Cell(f"{shown:,f} {currency}", shown, link if value else "", unit=currency)


def _decimal(share: Fraction) -> Decimal:
    return Decimal(share.numerator) / share.denominator
