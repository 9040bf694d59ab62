"""The amounts of a payout file. One that could be read in two ways is refused, unless the file shows which."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from partners.codes import EXPONENTS
from payouts.tables.amounts import may_be_in, read_amounts
from payouts.tables.cells import ROUNDED, Cell, text_of
from payouts.tables.errors import CellError

MAX_CHARACTERS = 40
MARKS = {".": "point", ",": "comma"}

_PLAIN = re.compile(r"[0-9]+(?:\.[0-9]+)?")


class _Found(NamedTuple):
    value: Decimal | None
    has_point: bool
    has_comma: bool
    is_open: bool  # its one mark has three digits after it


class Amounts:
    def __init__(self, cells: Sequence[Cell], chosen_mark: str) -> None:
        """`cells` are all that the file has. `chosen_mark` is the uploader's word, if they gave it."""
        texts = [
            text for text in {text_of(cell) for cell in cells if isinstance(cell, str)} if len(text) <= MAX_CHARACTERS
        ]
        found = read_amounts(pl.Series(texts, dtype=pl.String), pl.Series([False] * len(texts), dtype=pl.Boolean))
        self._found = dict(zip(texts, map(_Found._make, found.select(_Found._fields).iter_rows()), strict=True))
        sure = [
            each for text, each in self._found.items() if each.value and not each.is_open and "E+" not in text.upper()
        ]
        shown = {"," if each.has_comma else "." for each in sure if each.has_point or each.has_comma}
        self._chosen, self._mark = chosen_mark, chosen_mark or (shown.pop() if len(shown) == 1 else "")
        self.remark = ""

    def read(self, cell: Cell, currency: str) -> str:
        """As the API takes it. The API's own rules then judge its sign and its decimals."""
        text = text_of(cell)
        if isinstance(cell, int | float):
            return text
        found = self._found.get(text)
        if not (is_plain := _PLAIN.fullmatch(text)) and ROUNDED.fullmatch(text):
            return _without_exponent(text, currency)
        if found is None or found.value is None:
            if is_plain:
                return text
            raise CellError(f"“{text[:MAX_CHARACTERS]}” is not an amount.")
        if not is_plain and currency in EXPONENTS and not may_be_in(text, currency):
            raise CellError(f"“{text}” is not an amount of {currency}.")
        mark = "," if found.has_comma else "." if found.has_point else ""
        if found.is_open:
            return f"{self._settle(text, found.value, mark, currency):f}"
        if self._chosen and mark not in ("", self._chosen):
            raise CellError(f"“{text}” is not written with a decimal {MARKS[self._chosen]}, as was chosen.")
        return f"{found.value:f}"

    def _settle(self, text: str, small: Decimal, mark: str, currency: str) -> Decimal:
        large = small * 1000
        # Among amounts like 250.50, a lone 1.500 may still be a thousand and a half that someone typed their own way.
        is_odd = mark == self._mark and not self._chosen and EXPONENTS.get(currency, 0) < 3
        if not self._mark or is_odd:
            raise CellError(
                f"“{text}” could be {small.normalize():f} or {large:.0f}. "
                "Write it without separators, or choose the file's decimal mark."
            )
        value = small if mark == self._mark else large
        if not (self.remark or self._chosen):
            self.remark = (
                f"“{text}” is read as {value.normalize():f}, since other amounts show a decimal {MARKS[self._mark]}."
            )
        return value


def _without_exponent(text: str, currency: str) -> str:
    """Only if its digits reach the currency's last decimal place, so that none can have been rounded away."""
    amount = Decimal(text.replace(",", "."))
    if int(amount.as_tuple().exponent) > -EXPONENTS.get(currency, 2):
        raise CellError(f"A spreadsheet has rounded {text}. Format the column as a number, and save it again.")
    return f"{amount:f}"
