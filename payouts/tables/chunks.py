"""A table of any size, a column at a time. Its rows come in chunks, so that only a few are in memory as text.

A reader passes `read_chunks` a function that turns one `Chunk` into a frame. What only the whole file can tell, it then
settles from the hints: see `amounts.settle_mark` and `dates.settle_order`.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import polars as pl

from partners.codes import RECORDED_EXPONENTS
from payouts.base.threads import map_on_threads
from payouts.tables.amount_grammar import CURRENCY_BY_NAME, currency_in_heading
from payouts.tables.amounts import marks_shown, read_amounts
from payouts.tables.cells import INVISIBLE, MAX_EXACT_DIGITS, PLACEHOLDERS, ROUNDED, Hint, Hints, NonDataRow, text_of
from payouts.tables.dates import split_dates, with_time
from payouts.tables.errors import CellRef, NeedsMappingError, TableError
from payouts.tables.grids import MAX_DATA_ROWS, STRAY_CELLS, SURPLUS, TOO_MANY_ROWS, typed
from payouts.tables.headers import Table
from payouts.tables.mappings import TableMapping

MAX_IDENTIFIER_CHARACTERS = 200
CURRENCY = pl.Enum(sorted(RECORDED_EXPONENTS))

# Spaces and figures of other widths, accents that are apart from their letters, and a cell that is forced to be text.
_NOT_PLAIN = f"{INVISIBLE.pattern}|[\u00a0\u2000-\u200a\u202f\uff00-\uffef\u0300-\u036f]"
_MAY_BE_FORCED = "^['=]"
_THOUSANDS_SPACES = "\u00a0\u202f"  # every amount may have one, which is too many to mend one at a time
_AS_A_NUMBER = r"^(?:[0-9]+\.0|[1-9][0-9]{0,2}(?:,[0-9]{3})+)$"
_SCIENTIFIC = f"(?i)^{ROUNDED.pattern}$"


class Chunk:
    """Some rows. `frame` has `row`, and the clean text of each field that is mapped. A bad cell refuses the file."""

    def __init__(self, raw: pl.DataFrame, table: Table, mapping: TableMapping[Any]) -> None:
        self.raw, self.table, self.mapping = raw, table, mapping
        self.hints: Hints = {}
        self.non_data_rows: list[NonDataRow] = []  # that `drop_non_data_rows` took out
        cleaned = {heading: clean_cells(self.column(heading)) for heading in set(mapping.columns.values())}
        self.frame = raw.select("row", **{str(field): cleaned[each] for field, each in mapping.columns.items()})
        self._parsed: dict[tuple[str, str], pl.DataFrame] = {}

    def column(self, heading: str) -> pl.Series:
        """As the file has it."""
        return self.raw[str(self.table.headings.index(heading))]

    def is_typed(self, field: str) -> pl.Series:
        """Whether a spreadsheet holds each cell as a number or a date."""
        name = typed(self.table.headings.index(self.mapping.columns[field]))
        return self.raw[name] if name in self.raw else pl.repeat(False, self.raw.height, eager=True)

    def written(self, field: str) -> pl.Series:
        """With "N/A" and "-" told from an empty cell, to which a mapping may give a meaning."""
        text = self.frame[field]
        return as_written(self.column(self.mapping.columns[field])) if text.has_nulls() else text

    def keep(self, where: pl.Series) -> None:
        """Only those rows, none of which may have more cells than the header."""
        if not where.all():
            self.raw, self.frame = self.raw.filter(where), self.frame.filter(where)
            self._parsed = {key: each.filter(where) for key, each in self._parsed.items()}
        if SURPLUS in self.raw and len(rows := self.raw["row"].filter(self.raw[SURPLUS].str.contains(r"\S"))):
            self.refuse_stray_cells(rows)

    def refuse_stray_cells(self, rows: pl.Series) -> None:
        raise TableError(STRAY_CELLS.format(rows[0]))

    def note(self, hint: Enum, field: str, where: pl.Series) -> None:
        if hint not in self.hints and (cell := self._first(field, where)):
            self.hints[hint] = cell

    def refuse(self, field: str, where: pl.Series, cause: str, error: type[TableError] = TableError) -> None:
        if cell := self._first(field, where):
            raise error(f"{cell} {cause}")

    def _first(self, field: str, where: pl.Series) -> CellRef | None:
        if not where.any():
            return None
        place, heading = where.arg_true()[0], self.mapping.columns[field]
        return CellRef(self.raw["row"][place], heading, text_of(self.column(heading)[place] or ""))

    def parsed(self, what: str, field: str, parse: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        """`parse` gives a row for each of the chunk's, and is called only the first time."""
        if (what, field) not in self._parsed:
            self._parsed[what, field] = parse()
        return self._parsed[what, field]

    def amounts(self, field: str) -> pl.DataFrame:
        """As `read_amounts` gives them. Once the rows are known to be data, `check_amounts` refuses what is none."""
        return self.parsed("amounts", field, lambda: read_amounts(self.frame[field], self.is_typed(field)))

    def has_amount(self, fields: Sequence[str]) -> pl.Series:
        return pl.select(pl.any_horizontal(self.amounts(each)["value"].is_not_null() for each in fields)).to_series()

    def check_amounts(self, field: str) -> None:
        found = self.amounts(field)
        is_bad = self.frame[field].is_not_null() & found["value"].is_null()
        self.refuse(field, is_bad, "is not an amount, or has more than four decimals.")
        for mark, where in marks_shown(found).items():
            self.note(mark, field, where)
        self.note(Hint.EITHER_MARK, field, found["is_open"])
        self.note(Hint.POINT_OR_THOUSANDS, field, found["is_open"] & found["has_point"])

    def dates(self, field: str) -> pl.DataFrame:
        """As `split_dates` gives them. Once the rows are known to be data, `check_dates` refuses what is none.

        A field named `date` takes its time from one named `time`.
        """
        text, has_time = self.frame[field], field == "date" and "time" in self.frame
        return self.parsed(
            "dates", field, lambda: split_dates(with_time(text, self.frame["time"]) if has_time else text)
        )

    def check_dates(self, field: str, is_needed: pl.Series | bool = True) -> None:
        """Where none is needed, the cell may be empty."""
        is_bad = self.dates(field)["hour"].is_null() & (self.frame[field].is_not_null() | is_needed)
        self.refuse(field, is_bad, "is not a date.")
        self.note(Hint.DATE_CELL, field, self.is_typed(field))

    def currencies(self, field: str, amount_fields: Sequence[str]) -> pl.Series:
        """Of each row: from its column, its amount, the amount's heading or the mapping, in that order."""
        column = [self.currency_codes(field)] if field in self.frame else []
        named = [self.amounts(each)["currency"].cast(CURRENCY) for each in amount_fields]
        usual = currency_in_heading(self.mapping.columns[amount_fields[0]]) or self.mapping.currency or None
        found = pl.select(pl.coalesce(*column, *named, pl.lit(usual, CURRENCY))).to_series()
        where, cause = (field, "is not a currency.") if column else (amount_fields[0], "has no currency.")
        self.refuse(where, found.is_null(), f"{cause} Give one in a mapping.", NeedsMappingError)
        for each in amount_fields:
            self.check_currency(each, found)
        return found

    def check_currency(self, field: str, wanted: pl.Series, currency_field: str = "") -> None:
        """An amount's own currency is in its own column for that, or else in its cell or its heading."""
        found, headed = self.amounts(field), currency_in_heading(self.mapping.columns[field])
        own = self.currency_codes(currency_field) if currency_field in self.frame else found["currency"].cast(CURRENCY)
        own = own.fill_null(headed) if headed and currency_field not in self.frame else own
        self.refuse(field, (own != wanted) & (found["value"] != 0), "is in another currency than its row.")

    def currency_codes(self, field: str) -> pl.Series:
        text = self.frame[field]
        codes = {name: CURRENCY_BY_NAME.get(name.upper()) for name in text.drop_nulls().unique()}
        found = text.replace_strict(codes, default=None, return_dtype=pl.String).cast(CURRENCY)
        self.refuse(field, text.is_not_null() & found.is_null(), "is not an ISO 4217 currency code, such as ZMW.")
        return found

    def references(self, field: str) -> pl.Series:
        text, is_rounded = self._as_entered(field)
        self.refuse(field, is_rounded, "has been rounded by a spreadsheet. Upload the file as it was exported.")
        if (is_typed := self.is_typed(field)).any():
            was_made_a_date = is_typed & text.str.contains("^[0-9]+[-:]")
            self.refuse(field, was_made_a_date, "has been made a date by a spreadsheet. Format the column as text.")
        return shortened(text, MAX_IDENTIFIER_CHARACTERS)

    def accounts(self, field: str) -> pl.Series:
        """To compare, and never to pay. A phone number is its digits, and one that was rounded is left out."""
        text, is_rounded = self._as_entered(field)
        if is_rounded.any():
            self.note(Hint.ROUNDED_ACCOUNT, field, is_rounded)
            text = text.set(is_rounded, None)
        whole = _joined(text)
        if ":" in whole or "+" in whole:  # a spreadsheet drops the plus
            text = text.str.strip_prefix("FRI:").str.strip_suffix("/MSISDN").str.strip_prefix("+")
        for dash in (each for each in "-\u2013" if each in whole):  # before a name
            number = text.str.splitn(f" {dash} ", 2).struct.field("field_0")
            text = number.zip_with(number.str.contains("^[0-9*]+$"), text)
        if " " in (whole := _joined(text)) or "." in whole:
            text = text.str.replace_all("[ .]", "").zip_with(text.str.contains("^[0-9][0-9 .]*$"), text)
        return shortened(text, MAX_IDENTIFIER_CHARACTERS)

    def _as_entered(self, field: str) -> tuple[pl.Series, pl.Series]:
        """The text, and where digits have been lost. 2.60760000123E+11 has lost none."""
        text, is_rounded = self.frame[field], self.is_typed(field)
        if is_rounded.any():
            is_rounded &= text.str.contains(f"^[0-9]{{{MAX_EXACT_DIGITS + 1},}}$").fill_null(False)
        if "." in (whole := _joined(text)) or "," in whole:
            digits = text.str.strip_suffix(".0").str.replace_all(",", "", literal=True)
            text = digits.zip_with(text.str.contains(_AS_A_NUMBER), text)
        if "+" in whole and text.str.contains(_SCIENTIFIC).any():
            digits = text.str.replace(r"(?i)E\+.*", "").str.replace("[.,]", "")
            length = text.str.extract(r"\+([0-9]+)$").cast(pl.Int32, strict=False) + 1
            is_scientific = text.str.contains(_SCIENTIFIC).fill_null(False)
            is_rounded |= is_scientific & ((digits.str.len_bytes() != length) | (length > MAX_EXACT_DIGITS))
            text = digits.zip_with(is_scientific, text)
        return text, is_rounded


class TableData(NamedTuple):
    rows: pl.DataFrame
    hints: Hints
    non_data_rows: list[NonDataRow]


def read_chunks(
    table: Table,
    mapping: TableMapping[Any],
    read: Callable[[Any], pl.DataFrame],
    chunk_of: Callable[[pl.DataFrame, Table, Any], Chunk] = Chunk,
) -> TableData:
    """Joins the frames that `read` makes in several threads. Of chunks with a fault, the first is named."""

    def read_one(raw: pl.DataFrame) -> TableData:
        chunk = chunk_of(raw, table, mapping)
        return TableData(read(chunk), chunk.hints, chunk.non_data_rows)

    parts = list(map_on_threads(read_one, table.chunks()))
    frames = [part.rows for part in parts if not part.rows.is_empty()]
    if sum(map(len, frames)) > MAX_DATA_ROWS:
        raise TableError(TOO_MANY_ROWS)
    hints = {kind: cell for part in reversed(parts) for kind, cell in part.hints.items()}
    others = [row for part in parts for row in part.non_data_rows]
    return TableData(pl.concat(frames or [pl.DataFrame()]), hints, others)


def clean_cells(text: pl.Series, placeholders: Sequence[str] = PLACEHOLDERS) -> pl.Series:
    """`text_of` each, or null where it says nothing. One search of all the cells shows that most need no step."""
    whole = _joined(text)
    is_ascii = whole.isascii() and "\0" not in whole
    for space in (each for each in _THOUSANDS_SPACES if each in whole):
        text = text.str.replace_all(space, " ", literal=True)
    if not is_ascii or " " in whole or "\t" in whole or "\n" in whole:
        text = text.str.strip_chars()
    odd = [_NOT_PLAIN] * (not is_ascii) + [_MAY_BE_FORCED] * ("'" in whole or "=" in whole)
    if odd and (is_odd := text.str.contains("|".join(odd))).any():
        text = text.clone().scatter(is_odd.arg_true(), list(map(text_of, text.filter(is_odd).to_list())))
    is_short = text.str.len_bytes() <= max(map(len, PLACEHOLDERS))
    if is_short.any() and (is_placeholder := text.is_in(placeholders)).any():
        return text.set(is_placeholder.fill_null(False), None)
    return text


def as_written(text: pl.Series) -> pl.Series:
    """With "N/A" and the like left in."""
    return clean_cells(text, [""])


def shortened(text: pl.Series, characters: int) -> pl.Series:
    return text.str.slice(0, characters) if (text.str.len_bytes() > characters).any() else text


def _joined(text: pl.Series) -> str:
    return str(text.str.join("")[0])
