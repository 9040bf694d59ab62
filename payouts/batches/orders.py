"""Turns a row of a payout file into an order as the API takes it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any

import pycountry

from partners.codes import country_code, currency_code
from payouts.batches.columns import PAYEE_ID, method_in, places_by_field
from payouts.batches.given import Given, bare_words
from payouts.intake.accounts import account_problem, phone_number
from payouts.tables.amount_grammar import CURRENCY_BY_NAME, currency_in_heading
from payouts.tables.amounts import CellAmounts
from payouts.tables.cells import Cell, identifier_of, text_of
from payouts.tables.errors import CellError
from payouts.tables.mappings import word_in
from payouts.tables.rows import TableRow
from payouts.tables.words import METHODS

_OF_RECIPIENT = {"name", "country", "method", "account", "provider"}
_CODES = {"amount", "currency", "country", "method", "account", "provider", "partner", "expires_at"}
# A blank in one of their columns is not filled from another, which may mean something else.
_NEVER_BORROWED = ("reference", "amount", "currency")
_FORMULA_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?]|#+)", re.IGNORECASE)
_ROUNDED_AND_WIDENED = re.compile("[1-9][0-9]{5}0{6,}")  # 2.60761E+11, once the column is formatted as a number
_FORMATTED_AS_NUMBER = re.compile(r"[0-9]+[.,]00?|[0-9]{1,3}(,[0-9]{3})+(\.00?)?")
_AS_NUMBER = (
    "A spreadsheet holds {} as a number, which drops leading zeros. Format the column as text, and enter it again."
)


class OrderReader:
    def __init__(
        self, rows: list[TableRow], decimal_mark: str, words: Mapping[str, Mapping[str, str]], given: Given
    ) -> None:
        """`words` are what a mapping says that the file's own words mean, by field."""
        header, meanings = rows[0].header, {**METHODS, **words.get("method", {})}
        self._headings, self.places = header.headings, places_by_field(header.headings, header.places)
        self._networks, self._given = words.get("provider", {}), given.values
        has_references = any(row.cells("reference") for row in rows)
        self.label = "" if has_references else given.label
        if self.label:
            self.places[PAYEE_ID.name] = header.places[PAYEE_ID.name][:1]
        self._method: Callable[[str], str] = lru_cache(1000)(lambda text: meanings.get(word_in(text)) or str(text))
        read = [at for places in self.places.values() for at in places]
        header.refuse_hidden(at for at in read if any(text_of(row.values[at]) for row in rows))
        self._methods = {place: method_in(self._headings[place]) for place in self.places["account"]}
        self._columns = {method: self._columns_for(method) for method in ("", *METHODS.values())}
        self._twice = {
            field: [at for at in places if field == "amount" or any(text_of(row.values[at]) for row in rows)]
            for field in _NEVER_BORROWED
            if len(places := self.places.get(field, [])) > 1
        }
        self._headed = {currency_in_heading(self._headings[place]) for place in self.places["amount"]} - {None}
        self.amounts = CellAmounts([row.values[place] for row in rows for place in self.places["amount"]], decimal_mark)

    def _columns_for(self, method: str) -> list[tuple[str, int, bool, Callable[[str], str] | None]]:
        """A phone number is never taken for a bank account, nor a bank for a network, nor the reverse."""
        places = dict(self.places)
        if method:
            places["account"] = [at for at, its in self._methods.items() if its in ("", method)]
            if method == "mobile_money" and method in self._methods.values():
                # Beside a phone's column, "Account number" is a bank's. The template's own heading is for both.
                places["account"] = [
                    at for at in places["account"] if self._methods[at] or self._headings[at] == "account"
                ]
            providers = {at: method_in(self._headings[at]) for at in places.get("provider", [])}
            if len(providers) > 1:  # a lone "Bank" column often names the networks too
                places["provider"] = [at for at, its in providers.items() if its in ("", method)]
        spellings = _SPELLINGS | {"method": self._method}
        return [(field, at, field not in _CODES, spellings.get(field)) for field in places for at in places[field]]

    def read(self, row: TableRow) -> tuple[dict[str, Any], dict[str, str]]:
        """The order, and what is wrong with its cells, by field. Such a cell is in the order as it stands."""
        texts: dict[str, str] = {}
        cells: dict[str, Cell] = {}
        problems: dict[str, str] = {}
        written = (text for at in self.places.get("method", []) if (text := text_of(row.values[at])))
        method = next(map(self._method, written), self._given.get("method", ""))
        for field, place, as_written, spelling in self._columns.get(method) or self._columns[""]:
            if not (text := text_of(cell := row.values[place], as_written=as_written)):
                continue
            if spelling:
                text = spelling(text)
            elif field in ("amount", "account") or not isinstance(cell, str) or "+" in text:
                cells[field] = cell  # for a closer look, once the currency and the method are known
            if texts.setdefault(field, text) != text:
                problems[field] = self._differ(self.places[field])
            elif text[0] == "#" and _FORMULA_ERROR.fullmatch(text):
                problems[field] = f"The cell has a spreadsheet's error, {text}."
            elif "\ufffd" in text:
                problems[field] = "A letter of it was lost. Save the file as CSV UTF-8, or as XLSX."
        if self._networks and (network := self._networks.get(word_in(texts.get("provider", "")))):
            texts["provider"] = network
        for field, value in self._given.items():
            if (own := texts.setdefault(field, value)) != value and bare_words(own) != bare_words(value):
                problems[field] = f"The row says {own[:40]}, but {value} was given for the whole file."
        for field, cell in cells.items():
            try:
                texts[field] = self._exact(field, cell, texts)
            except CellError as error:
                problems.setdefault(field, str(error))
        for field, places in self._twice.items():
            if field in texts and not all(text_of(row.values[at]) for at in places):
                problems[field] = self._differ(places)
        if (len(self._methods) > 1 or "account" not in texts) and (problem := self._other_account(row, texts)):
            problems.setdefault("account", problem)
        return _nested(texts), problems

    def own_details(self, order: dict[str, Any]) -> list[object]:
        """What the row itself says of its recipient. A row of totals is given the rest too."""
        given = {"details" if field.startswith("recipient.") else field for field in self._given}
        return [value for name, value in order["recipient"].items() if name not in given]

    def _differ(self, places: list[int]) -> str:
        return f"The columns {' and '.join(f'“{self._headings[at]}”' for at in places)} differ."

    def _other_account(self, row: TableRow, texts: dict[str, str]) -> str:
        """What the columns that this row's method does not use have to say."""
        filled = {at: text for at in self._methods if (text := text_of(row.values[at]))}
        method, country = texts.get("method", ""), texts.get("country", "")
        if filled and "account" not in texts:
            wanted = "a bank account" if method == "bank" else "a mobile number"
            return (
                f"The method is {method}, which needs {wanted}. “{self._headings[min(filled)]}” is not used for that."
            )
        if method == "mobile_money":
            # "Account" may be the wallet, and "Phone" only a way to reach its owner.
            mobiles = {at: as_mobile(text, country) for at, text in filled.items() if self._methods[at] != "bank"}
            if len(set(mobiles.values()) - {""}) > 1:
                return self._differ(list(mobiles))
        return ""

    def _exact(self, field: str, cell: Cell, texts: dict[str, str]) -> str:
        if field == "amount":
            if other := self._headed - {currency := texts.get("currency", "")}:
                raise CellError(f"Its heading says {other.pop()}, and its currency is another.")
            return self.amounts.read(cell, currency)
        if field == "account":
            return _account(cell, texts)
        if field == PAYEE_ID.name:
            return identifier_of(cell)
        if isinstance(cell, date) and field not in ("reference", "provider"):
            return cell.isoformat()
        identifier_of(cell)
        if isinstance(cell, int | float) and field != "reference" and not field.startswith("metadata."):
            raise CellError(_AS_NUMBER.format(texts[field]))  # a bank's code, say
        return texts[field]


def given_value(field: str, text: str) -> str:
    """As a cell would be read. Raises `ValueError` for one that no row could use."""
    if not (text := _SPELLINGS.get(field, str)(text.strip())):
        raise ValueError("Give it a value.")
    if field == "method":
        if word_in(text) not in METHODS:
            raise ValueError("Write “mobile money” or “bank”.")
        return METHODS[word_in(text)]
    return currency_code(text) if field == "currency" else country_code(text) if field == "country" else text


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
    """A dropped zero or plus does no harm if it is a mobile number as it stands, and no other one with either."""
    numbers = {as_mobile(start + digits, country) for start in ("0", "+")} - {""}
    return digits.isdigit() and bool(number := as_mobile(digits, country)) and numbers <= {number}


def as_mobile(text: str, country: str) -> str:
    """Nothing, if it is none."""
    with suppress(ValueError, KeyError):  # it is no phone number, or its country is unknown
        number = phone_number(text, country, of_any_length=True)
        return "" if account_problem(number, country, "mobile_money") else number
    return ""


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


def _one_line(text: str) -> str:
    return text if text.isprintable() else " ".join(text.split())


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "currency": lambda text: CURRENCY_BY_NAME.get(text.upper(), text),
    "country": _country,
    "partner": str.lower,
    **dict.fromkeys(["name", "narration", "purpose"], _one_line),
}
