"""Reads amounts as people write them. Whether 1.234 is one or a thousand is left open until the whole file is read."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from partners.codes import EXPONENTS, RECORDED_EXPONENTS
from payouts.tables import amount_grammar as grammar
from payouts.tables.amount_grammar import LETTER, MAX_WHOLE_DIGITS
from payouts.tables.cells import MAX_EXACT_DIGITS, ROUNDED, Cell, Hint, Hints, text_of
from payouts.tables.errors import CellError, NeedsMappingError, TableError
from payouts.tables.mappings import DecimalMark, TableMapping

AMOUNT = pl.Decimal(22, 4)  # no currency has more decimals
MAX_CHARACTERS = 40
MARK_NAMES = {mark.value: mark.name.lower() for mark in DecimalMark}

_FINE = pl.Decimal(38, 20)
_MAX_NOISE = 1e-7
_PLAIN = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def read_amounts(text: pl.Series, is_typed: pl.Series | None = None) -> pl.DataFrame:
    """`value` is null where it is no amount.

    `has_point` and `has_comma` say which decimal mark it was read with. Where it `is_open`, that mark could separate
    thousands instead. `currency` is the one that it names, and `is_credit` says that it ends in CR.
    """
    is_typed = pl.repeat(False, len(text), eager=True) if is_typed is None else is_typed
    cells, cell = pl.DataFrame({"text": text, "is_typed": is_typed}), pl.col("text")
    found = {
        "value": cell.cast(AMOUNT, strict=False),
        "has_point": cell.str.contains(".", literal=True) & ~pl.col("is_typed"),
        **dict.fromkeys(["has_comma", "is_open", "is_credit"], pl.lit(False)),
        "currency": pl.lit(None, pl.String),
    }
    if text.str.contains(grammar.SIMPLE).all():
        return cells.select(**found)

    is_text, value, is_open = ~pl.col("is_typed"), pl.col("value"), pl.col("is_open")
    cells = cells.with_columns(
        point=cell.str.contains(grammar.WITH_POINT),
        comma=cell.str.contains(grammar.WITH_COMMA) & is_text,
        is_open=cell.str.contains(grammar.EITHER) & is_text,
    )
    point, comma = pl.col("point"), pl.col("comma")
    digits, is_readable = cell, point | comma
    is_negative = cell.str.contains(f"[{grammar.MINUS}(]")
    if text.str.contains(rf"{LETTER}|\p{{Sc}}").any():
        named = cell.str.replace(grammar.SIDE, "$1") if text.str.contains(grammar.SIDE).any() else cell
        name = named.str.extract(rf"{LETTER}*\p{{Sc}}|{LETTER}+", 0)
        names = cells.select(name).to_series()
        upper = {each: each.upper() for each in names.drop_nulls().unique()}
        unknown = [each for each, name in upper.items() if not grammar.is_currency_name(name)]
        is_readable &= ~names.is_in(unknown).fill_null(False)
        codes = {each: grammar.CURRENCY_BY_NAME.get(name) for each, name in upper.items()}
        found["currency"] = pl.lit(names.replace_strict(codes, default=None, return_dtype=pl.String))
        found["is_credit"] = cell.str.contains("(?i)[^a-z]CR$")
        is_negative |= cell.str.contains("(?i)[^a-z]DR$")
    if text.str.contains("[^-0-9.,]").any():
        digits = cell.str.replace_all(rf"{LETTER}+\.?|[^0-9.,]", "")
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
    if text.str.contains(grammar.SCIENTIFIC).any():
        signed = pl.when(cell.str.contains(grammar.SCIENTIFIC)).then(cell.cast(_FINE, strict=False)).otherwise(signed)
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


def marks_shown(found: pl.DataFrame) -> dict[DecimalMark, pl.Series]:
    """The amounts that must have each."""
    is_sure = ~found["is_open"]
    return {DecimalMark.POINT: found["has_point"] & is_sure, DecimalMark.COMMA: found["has_comma"] & is_sure}


def proven_mark(*columns: pl.DataFrame) -> DecimalMark | None:
    """If the amounts, as `read_amounts` gives them, show one and not the other."""
    marks = {mark for found in columns for mark, where in marks_shown(found).items() if where.any()}
    return marks.pop() if len(marks) == 1 else None


def settle_mark(rows: pl.DataFrame, mapping: TableMapping[Any], hints: Hints) -> DecimalMark | None:
    """For a whole file, or None if no amount depends on it. `rows` have `currency`, `amount` and `amount open`."""
    shown = {mark: hints[mark] for mark in DecimalMark if mark in hints}
    if mapping.is_saved and mapping.decimal_mark:
        for other in shown.keys() - {mapping.decimal_mark}:
            name = MARK_NAMES[mapping.decimal_mark]
            raise NeedsMappingError(f"{shown[other]} is not written with a decimal {name}, as the mapping has it.")
        return mapping.decimal_mark
    either = hints.get(Hint.EITHER_MARK)
    if len(shown) > 1:
        if either:
            both = " and ".join(f"“{cell.text}” in row {cell.row}" for cell in shown.values())
            raise TableError(f"{either} could have decimals or thousands, and the file has both {both}.")
        return None
    # An export's habit explains 1,234. But 1.234 is likelier a thousand that a spreadsheet has written its own way.
    mark = next(iter(shown), None if Hint.POINT_OR_THOUSANDS in hints else mapping.decimal_mark)
    if either and not (mark or mapping.decimal_mark):
        mark = _mark_by_whole_units(rows)
    if either and not mark:
        raise NeedsMappingError(f"{either} could have decimals or thousands. Choose the decimal mark in a mapping.")
    return mark


def with_settled_amounts(
    rows: pl.DataFrame, field: str, mapping: TableMapping[Any], mark: DecimalMark | None, currency: str = "currency"
) -> pl.DataFrame:
    """In whole units. The column "<field> open", which is from `open_mark`, is dropped."""
    value = pl.col(field)
    if rows[f"{field} open"].is_not_null().any():
        value = _settled(value, pl.col(f"{field} open"), mark)
    if mapping.in_minor_units:
        if row := rows.filter(value != value.floor())["row"].first():
            cause = "has an amount with decimals, but the mapping has amounts in minor units."
            raise NeedsMappingError(f"Row {row!s} {cause}")
        units = {code: Decimal(1).scaleb(-exponent) for code, exponent in RECORDED_EXPONENTS.items()}
        value = (value * pl.col(currency).cast(pl.String).replace_strict(units, return_dtype=AMOUNT)).cast(AMOUNT)
    return rows.with_columns(value.alias(field)).drop(f"{field} open")


def one_amount(text: str, mark: DecimalMark | None) -> Decimal | None:
    """None if it is no amount, or could be two."""
    found = read_amounts(pl.Series([text]))
    if found["is_open"][0] and not mark:
        return None
    amount: Decimal | None = found.select(_settled(pl.col("value"), pl.lit(open_mark(found)), mark)).item()
    return amount


class _Found(NamedTuple):
    value: Decimal | None
    has_point: bool
    has_comma: bool
    is_open: bool  # its one mark has three digits after it


class CellAmounts:
    """Amounts one at a time, to be paid. One that could be read in two ways is refused, unless the file shows which."""

    def __init__(self, cells: Sequence[Cell], chosen_mark: str) -> None:
        """`cells` are all that the file has. `chosen_mark` is the uploader's word, if they gave it."""
        written = {text_of(cell) for cell in cells if isinstance(cell, str)}
        texts = pl.Series([text for text in written if len(text) <= MAX_CHARACTERS], dtype=pl.String)
        found = read_amounts(texts)
        self._found = dict(zip(texts, map(_Found._make, found.select(_Found._fields).iter_rows()), strict=True))
        # A spreadsheet may have written a zero or an exponent its own way.
        typed_by_hand = found.filter(pl.col("value") != 0, ~texts.str.contains("[Ee]\\+"))
        self._chosen, self._mark = chosen_mark, chosen_mark or proven_mark(typed_by_hand) or ""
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
        if not is_plain and currency in EXPONENTS and not grammar.may_be_in(text, currency):
            raise CellError(f"“{text}” is not an amount of {currency}.")
        mark = "," if found.has_comma else "." if found.has_point else ""
        if found.is_open:
            return f"{self._settle(text, found.value, mark, currency):f}"
        if self._chosen and mark not in ("", self._chosen):
            raise CellError(f"“{text}” is not written with a decimal {MARK_NAMES[self._chosen]}, as was chosen.")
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
            reason = f"other amounts show a decimal {MARK_NAMES[self._mark]}"
            self.remark = f"“{text}” is read as {value.normalize():f}, since {reason}."
        return value


def _settled(value: pl.Expr, is_comma: pl.Expr, mark: DecimalMark | None) -> pl.Expr:
    return pl.when(is_comma != (mark is DecimalMark.COMMA)).then((value * 1000).cast(AMOUNT)).otherwise(value)


def _mark_by_whole_units(rows: pl.DataFrame) -> DecimalMark | None:
    """Where nothing else shows the decimal mark, 1,250 UGX does: nobody can be paid one and a quarter."""
    without_decimals = [code for code, exponent in RECORDED_EXPONENTS.items() if not exponent]
    is_whole_only = pl.col("currency").cast(pl.String).is_in(without_decimals)
    amount, is_comma = pl.col("amount"), pl.col("amount open")
    separators = rows.select(is_comma.filter(is_whole_only, amount != amount.floor()).drop_nulls()).to_series()
    if separators.is_empty() or rows.select(is_comma.drop_nulls().n_unique()).item() != 1:
        return None
    return DecimalMark.POINT if separators[0] else DecimalMark.COMMA


def _without_exponent(text: str, currency: str) -> str:
    """Only if its digits reach the currency's last decimal place, so that none can have been rounded away."""
    amount = Decimal(text.replace(",", "."))
    if int(amount.as_tuple().exponent) > -EXPONENTS.get(currency, 2):
        raise CellError(f"A spreadsheet has rounded {text}. Format the column as a number, and save it again.")
    return f"{amount:f}"
