"""Turns a row of a payout file into an order as the API takes it."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any

import pycountry

from payouts.batches.amounts import Amounts
from payouts.batches.columns import places_by_field
from payouts.intake.phones import phone_number
from payouts.tables.amounts import CURRENCY_BY_NAME, currency_in_heading
from payouts.tables.cells import Cell, CellError, identifier_of, plain_words, text_of
from payouts.tables.reading import Row

_OF_RECIPIENT = {"name", "country", "method", "account", "provider"}
_CODES = {"amount", "currency", "country", "method", "account", "provider", "partner", "expires_at"}
_METHODS = {
    **dict.fromkeys(["mobile money", "mobilemoney", "mobile", "momo", "mobile wallet"], "mobile_money"),
    **dict.fromkeys(["bank", "bank transfer", "bank account"], "bank"),
}
_FORMULA_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?]|#+)", re.IGNORECASE)
_ROUNDED_AND_WIDENED = re.compile("[1-9][0-9]{5}0{6,}")  # 2.60761E+11, once the column is formatted as a number
_FORMATTED_AS_NUMBER = re.compile(r"[0-9]+[.,]00?|[0-9]{1,3}(,[0-9]{3})+(\.00?)?")
_AS_NUMBER = (
    "A spreadsheet holds {} as a number, which drops leading zeros. Format the column as text, and enter it again."
)


class OrderReader:
    def __init__(self, rows: list[Row], decimal_mark: str) -> None:
        self._headings, self.places = rows[0].header.headings, places_by_field(rows[0].header)
        self._columns = [
            (field, place, field not in _CODES, _SPELLINGS.get(field))
            for field, places in self.places.items()
            for place in places
        ]
        self._headed = {currency_in_heading(self._headings[place]) for place in self.places["amount"]} - {None}
        self.amounts = Amounts([row.values[place] for row in rows for place in self.places["amount"]], decimal_mark)

    def read(self, row: Row) -> tuple[dict[str, Any], dict[str, str]]:
        """The order, and what is wrong with its cells, by field. Such a cell is in the order as it stands."""
        texts: dict[str, str] = {}
        cells: dict[str, Cell] = {}
        problems: dict[str, str] = {}
        for field, place, as_written, spelling in self._columns:
            if not (text := text_of(cell := row.values[place], as_written=as_written)):
                continue
            if spelling:
                text = spelling(text)
            elif field in ("amount", "account") or not isinstance(cell, str) or "+" in text:
                cells[field] = cell  # for a closer look, once the currency and the method are known
            if texts.setdefault(field, text) != text:
                headings = " and ".join(f"“{self._headings[at]}”" for at in self.places[field])
                problems[field] = f"The columns {headings} differ."
            elif text[0] == "#" and _FORMULA_ERROR.fullmatch(text):
                problems[field] = f"The cell has a spreadsheet's error, {text}."
            elif "\ufffd" in text:
                problems[field] = "A letter of it was lost. Save the file as CSV UTF-8, or as XLSX."
        for field, cell in cells.items():
            try:
                texts[field] = self._exact(field, cell, texts)
            except CellError as error:
                problems.setdefault(field, str(error))
        return _nested(texts), problems

    def _exact(self, field: str, cell: Cell, texts: dict[str, str]) -> str:
        if field == "amount":
            if other := self._headed - {currency := texts.get("currency", "")}:
                raise CellError(f"Its heading says {other.pop()}, and its currency is another.")
            return self.amounts.read(cell, currency)
        if field == "account":
            return _account(cell, texts)
        if isinstance(cell, date) and field not in ("reference", "provider"):
            return cell.isoformat()
        identifier_of(cell)
        if isinstance(cell, int | float) and field != "reference" and not field.startswith("metadata."):
            raise CellError(_AS_NUMBER.format(texts[field]))  # a bank's code, say
        return texts[field]


def _account(cell: Cell, texts: dict[str, str]) -> str:
    text, is_number = identifier_of(cell), isinstance(cell, int | float)
    if _ROUNDED_AND_WIDENED.fullmatch(text):
        raise CellError(
            f"{text} looks rounded by a spreadsheet. Enter it again as text, with a space in it if it is right."
        )
    if is_number and not (texts.get("method") == "mobile_money" and _is_whole_phone(text, texts.get("country", ""))):
        raise CellError(_AS_NUMBER.format(text))
    if _FORMATTED_AS_NUMBER.fullmatch(text):
        raise CellError(f"A spreadsheet has written {text} as a number. Format the column as text, and enter it again.")
    return text


def _is_whole_phone(digits: str, country: str) -> bool:
    """A dropped zero or plus does no harm if it is a phone number as it stands, and no other one with either."""
    numbers = {}
    for start in ("", "0", "+"):
        with suppress(ValueError, KeyError):
            numbers[start] = phone_number(start + digits, country)
    return "" in numbers and len(set(numbers.values())) == 1 and digits.isdigit()


def _nested(texts: dict[str, str]) -> dict[str, Any]:
    order: dict[str, Any] = {"recipient": {}}
    for field, text in texts.items():
        if field in _OF_RECIPIENT:
            order["recipient"][field] = text
        elif field.startswith("recipient.details."):
            order["recipient"].setdefault("details", {})[field.removeprefix("recipient.details.")] = text
        elif "." in field:
            owner, _, key = field.partition(".")
            order.setdefault(owner, {})[key] = text
        else:
            order[field] = text
    return order


@lru_cache(1000)
def _country(text: str) -> str:
    """Its exact name or three-letter code will do too."""
    find = pycountry.countries.get
    country = find(alpha_3=text) or find(name=text) or find(common_name=text)
    return str(country.alpha_2) if country else text.upper()


@lru_cache(1000)
def _method(text: str) -> str:
    return _METHODS.get(plain_words(text), text)


def _one_line(text: str) -> str:
    return text if text.isprintable() else " ".join(text.split())


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "currency": lambda text: CURRENCY_BY_NAME.get(text.upper(), text),
    "country": _country,
    "method": _method,
    "partner": str.lower,
    **dict.fromkeys(["name", "narration", "purpose"], _one_line),
}
