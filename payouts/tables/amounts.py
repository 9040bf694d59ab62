"""Amounts as people write them. Whether 1.234 is one or a thousand is left open until the whole file is read."""

import re

import polars as pl

from partners.codes import EXPONENTS
from payouts.tables.cells import MAX_EXACT_DIGITS, grouped_digits

AMOUNT = pl.Decimal(22, 4)  # no currency has more decimals
MAX_WHOLE_DIGITS = 14

_CODES = {"€": "EUR", "£": "GBP", "₦": "NGN", "₹": "INR", "₱": "PHP", "₵": "GHS", "GH₵": "GHS", "US$": "USD"}
_CODES |= {"KSH": "KES", "KSHS": "KES", "USH": "UGX", "TSH": "TZS", "FRW": "RWF", "RP": "IDR", "ZŁ": "PLN"}
CURRENCY_BY_NAME = _CODES | {code: code for code in EXPONENTS}
# These name no one currency. Each has those that it may stand for.
_SHARED_NAMES = {"K": "ZMW MWK MMK PGK", "ZK": "ZMW", "MK": "MWK", "R": "ZAR", "N": "NGN", "RS": "INR PKR LKR NPR MUR"}
_SHARED_NAMES |= {"RF": "RWF MVR", "FR": "CHF XOF XAF RWF BIF CDF GNF", "KR": "SEK NOK DKK ISK", "SH": "KES UGX TZS"}
_SHARED_NAMES |= {"CFA": "XOF XAF", "FCFA": "XOF XAF", "$": "USD CAD AUD NZD SGD HKD MXN LRD NAD", "¥": "JPY CNY"}

_LETTER = "[A-Za-zł]"
_MINUS = r"\-\u2212\u2013"
_BEFORE = rf"(?:{_LETTER}{{1,4}}\.?|{_LETTER}{{0,2}}\p{{Sc}}) ?"
_AFTER = rf" ?(?:{_LETTER}{{2,4}}\.?|{_LETTER}{{0,2}}\p{{Sc}}|/=)"
_SIDE = r"(?i)([^a-z])(?:CR|DR)$"
_SIMPLE = rf"^-?[0-9]{{1,{MAX_WHOLE_DIGITS}}}(?:\.[0-9]{{1,2}})?$"
_SCIENTIFIC = r"^-?[0-9](?:\.[0-9]{1,14})?[Ee][-+]?[0-9]{1,2}$"
_EITHER = r"^[^0-9]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]*$"
_FINE = pl.Decimal(38, 20)
_MAX_NOISE = 1e-7


def _pattern(point: str, separator: str) -> str:
    whole = "|".join([*map(grouped_digits, (separator, " ", "'\u2019")), "[0-9]+"])
    number = rf"(?:(?:{whole})(?:[{point}][0-9]{{0,20}})?)"
    named, sign = f"(?:{_BEFORE}{number}|{number}(?:{_AFTER})?)", f"[{_MINUS}+] ?"
    spellings = (
        f"(?:{sign})?(?:{named}|[{point}][0-9]{{1,20}})",
        f"{_BEFORE}{sign}{number}",
        f"{named} ?(?:[{_MINUS}]|(?i:CR|DR))",
        rf"\({named}\)|{_BEFORE}\({number}\)|\({number}\){_AFTER}",
    )
    return f"^(?:{'|'.join(spellings)})$"


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")


def read_amounts(text: pl.Series, is_typed: pl.Series) -> pl.DataFrame:
    """`value` is null where it is no amount.

    `has_point` and `has_comma` say which decimal mark it was read with. Where it `is_open`, that mark could separate
    thousands instead. `currency` is the one that it names, and `is_credit` says that it ends in CR.
    """
    cells, cell = pl.DataFrame({"text": text, "is_typed": is_typed}), pl.col("text")
    found = {
        "value": cell.cast(AMOUNT, strict=False),
        "has_point": cell.str.contains(".", literal=True) & ~pl.col("is_typed"),
        **dict.fromkeys(["has_comma", "is_open", "is_credit"], pl.lit(False)),
        "currency": pl.lit(None, pl.String),
    }
    if text.str.contains(_SIMPLE).all():
        return cells.select(**found)

    is_text, value, is_open = ~pl.col("is_typed"), pl.col("value"), pl.col("is_open")
    cells = cells.with_columns(
        point=cell.str.contains(_WITH_POINT),
        comma=cell.str.contains(_WITH_COMMA) & is_text,
        is_open=cell.str.contains(_EITHER) & is_text,
    )
    point, comma = pl.col("point"), pl.col("comma")
    digits, is_readable = cell, point | comma
    is_negative = cell.str.contains(f"[{_MINUS}(]")
    if text.str.contains(rf"{_LETTER}|\p{{Sc}}").any():
        named = cell.str.replace(_SIDE, "$1") if text.str.contains(_SIDE).any() else cell
        name = named.str.extract(rf"{_LETTER}*\p{{Sc}}|{_LETTER}+", 0)
        names = cells.select(name).to_series()
        upper = {each: each.upper() for each in names.drop_nulls().unique()}
        unknown = [k for k, v in upper.items() if v.isalpha() and v not in CURRENCY_BY_NAME and v not in _SHARED_NAMES]
        is_readable &= ~names.is_in(unknown).fill_null(False)
        codes = {each: CURRENCY_BY_NAME.get(name) for each, name in upper.items()}
        found["currency"] = pl.lit(names.replace_strict(codes, default=None, return_dtype=pl.String))
        found["is_credit"] = cell.str.contains("(?i)[^a-z]CR$")
        is_negative |= cell.str.contains("(?i)[^a-z]DR$")
    if text.str.contains("[^-0-9.,]").any():
        digits = cell.str.replace_all(rf"{_LETTER}+\.?|[^0-9.,]", "")
    digits = digits.str.strip_chars("-")
    cells = cells.with_columns(
        digits=digits, has_comma=comma & (~point | is_open & cell.str.contains(",", literal=True))
    )
    digits, has_comma = pl.col("digits"), pl.col("has_comma")
    with_point = digits.str.replace_all(",", "", literal=True)
    if cells["has_comma"].any():
        swapped = digits.str.replace_all(".", "", literal=True).str.replace_all(",", ".", literal=True)
        with_point = pl.when(has_comma).then(swapped).otherwise(with_point)
    size = with_point.cast(_FINE, strict=False)
    signed: pl.Expr = pl.when(is_readable).then(pl.when(is_negative).then(-value).otherwise(value))
    if text.str.contains(_SCIENTIFIC).any():
        signed = pl.when(cell.str.contains(_SCIENTIFIC)).then(cell.cast(_FINE, strict=False)).otherwise(signed)
    short = value.round(4).cast(AMOUNT, strict=False)
    # A spreadsheet may write a float with more digits than it holds, as in 250.50000000000003.
    noise = (value.abs().cast(pl.Float64) / 10**MAX_EXACT_DIGITS).clip(upper_bound=_MAX_NOISE)
    is_short = (short.cast(_FINE) - value).abs().cast(pl.Float64) <= noise
    found |= {
        "value": pl.when(is_short & (short.abs() < 10**MAX_WHOLE_DIGITS)).then(short),
        "has_point": is_text & point & ~has_comma & (~comma | is_open),
        "has_comma": has_comma,
        "is_open": is_open,
    }
    return cells.with_columns(value=size).with_columns(value=signed).select(**found)


def open_mark(found: pl.DataFrame) -> pl.Series:
    """Null for a sure amount, and otherwise whether its mark is a comma."""
    return found.select(pl.when("is_open").then("has_comma")).to_series()


def may_be_in(text: str, currency: str) -> bool:
    """Whether any sign or name in an amount can stand for that currency."""
    name = re.sub(r"[-+0-9\s.,'\u2019()/=]", "", text).upper()
    return not name or currency in (CURRENCY_BY_NAME.get(name), *_SHARED_NAMES.get(name, "").split())


def currency_in_heading(heading: str) -> str | None:
    """As in "Amount (KES)". Some codes are words too, so one that is not in brackets must be the only capitals."""
    found = re.search(r"\((\w{3}|\W)\)", heading) or re.search(r"[a-z][ _]([A-Z]{3})$", heading)
    return CURRENCY_BY_NAME.get(found[1].upper()) if found else None
