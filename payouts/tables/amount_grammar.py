"""How an amount and its currency may be written. `amounts` reads columns by these patterns; this needs no polars."""

import re
from decimal import Decimal

from partners.codes import RECORDED_EXPONENTS
from payouts.tables.cells import ROUNDED, Cell, text_of

MAX_WHOLE_DIGITS = 14

_CODES = {"€": "EUR", "£": "GBP", "₦": "NGN", "₹": "INR", "₱": "PHP", "₵": "GHS", "GH₵": "GHS", "US$": "USD"}
_CODES |= {"KSH": "KES", "KSHS": "KES", "USH": "UGX", "TSH": "TZS", "FRW": "RWF", "RP": "IDR", "ZŁ": "PLN"}
CURRENCY_BY_NAME = _CODES | {code: code for code in RECORDED_EXPONENTS}
# These name no one currency. Each has those that it may stand for.
_SHARED_NAMES = {"K": "ZMW MWK MMK PGK", "ZK": "ZMW", "MK": "MWK", "R": "ZAR", "N": "NGN", "RS": "INR PKR LKR NPR MUR"}
_SHARED_NAMES |= {"RF": "RWF MVR", "FR": "CHF XOF XAF RWF BIF CDF GNF", "KR": "SEK NOK DKK ISK", "SH": "KES UGX TZS"}
_SHARED_NAMES |= {"CFA": "XOF XAF", "FCFA": "XOF XAF", "$": "USD CAD AUD NZD SGD HKD MXN LRD NAD", "¥": "JPY CNY"}

LETTER = "[A-Za-zł]"
MINUS = r"\-\u2212\u2013"
SIDE = r"(?i)([^a-z])(?:CR|DR)$"
SIMPLE = rf"^-?[0-9]{{1,{MAX_WHOLE_DIGITS}}}(?:\.[0-9]{{1,2}})?$"
SCIENTIFIC = r"^-?[0-9](?:\.[0-9]{1,14})?[Ee][-+]?[0-9]{1,2}$"
EITHER = r"^[^0-9]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]*$"  # its one mark may be decimal, or separate thousands

_BEFORE = rf"(?:{LETTER}{{1,4}}\.?|{LETTER}{{0,2}}\p{{Sc}}) ?"
_AFTER = rf" ?(?:{LETTER}{{2,4}}\.?|{LETTER}{{0,2}}\p{{Sc}}|/=)"
_AROUND_NUMBER = re.compile(r"^(?![.,][0-9])[^0-9]+|[^0-9]+$")
_SPACERS = re.compile(r"[\s'\u2019]")


def _number(point: str, separator: str) -> str:
    """Its whole part may be in thousands, or in India's groups of two."""
    grouped = (rf"[1-9][0-9]{{0,2}}(?:[{each}][0-9]{{2,3}})*[{each}][0-9]{{3}}" for each in (separator, " ", "'\u2019"))
    return rf"(?:(?:{'|'.join(grouped)}|[0-9]+)(?:[{point}][0-9]{{0,20}})?)"


def _amount(point: str, separator: str) -> str:
    number = _number(point, separator)
    named, sign = f"(?:{_BEFORE}{number}|{number}(?:{_AFTER})?)", f"[{MINUS}+] ?"
    spellings = (
        f"(?:{sign})?(?:{named}|[{point}][0-9]{{1,20}})",
        f"{_BEFORE}{sign}{number}",
        f"{named} ?(?:[{MINUS}]|(?i:CR|DR))",
        rf"\({named}\)|{_BEFORE}\({number}\)|\({number}\){_AFTER}",
    )
    return f"^(?:{'|'.join(spellings)})$"


WITH_POINT, WITH_COMMA = _amount(".", ","), _amount(",", ".")
_NUMBERS = {marks: re.compile(_number(*marks)) for marks in ((".", ","), (",", "."))}


def possible_amounts(cell: Cell) -> set[Decimal]:
    """Each way to read its number, whatever is around it, to compare with a known amount. 1.234 has two."""
    if isinstance(cell, int | float):
        return {abs(Decimal(text_of(float(cell))))}
    if ROUNDED.fullmatch(text := text_of(cell)):
        return {Decimal(text.replace(",", "."))}
    number = _SPACERS.sub("", _AROUND_NUMBER.sub("", text))
    number = f"0{number}" if number.startswith((".", ",")) else number
    return {
        Decimal(number.replace(separator, "").replace(point, "."))
        for (point, separator), pattern in _NUMBERS.items()
        if pattern.fullmatch(number)
    }


def is_currency_name(name: str) -> bool:
    """For a sign, or letters in capitals."""
    return not name.isalpha() or name in CURRENCY_BY_NAME or name in _SHARED_NAMES


def may_be_in(text: str, currency: str) -> bool:
    """Whether any sign or name in an amount can stand for that currency."""
    name = re.sub(r"[-+0-9\s.,'\u2019()/=]", "", text).upper()
    return not name or currency in (CURRENCY_BY_NAME.get(name), *_SHARED_NAMES.get(name, "").split())


def currency_in_heading(heading: str) -> str | None:
    """As in "Amount (KES)". Some codes are words too, so one that is not in brackets must be the only capitals."""
    found = re.search(r"\((\w{3}|\W)\)", heading) or re.search(r"[a-z][ _]([A-Z]{3})$", heading)
    return CURRENCY_BY_NAME.get(found[1].upper()) if found else None
