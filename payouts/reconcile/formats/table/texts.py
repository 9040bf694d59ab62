"""Text, references and accounts, a column at a time. `payouts.tables.cells` does the same for one cell."""

import polars as pl

from payouts.reconcile.formats.contents import MAX_REFERENCE_CHARACTERS
from payouts.reconcile.formats.table.layouts import Field
from payouts.reconcile.formats.table.spots import Cells, Clue, is_typed
from payouts.tables.cells import INVISIBLE, MAX_EXACT_DIGITS, ROUNDED

NOTHING = ["", "-", "--", "\u2013", "\u2014", "N/A", "n/a", "NA", "null", "NULL", "Null", "None", "none", "\\N"]

_SCIENTIFIC = f"(?i)^{ROUNDED.pattern}$"


def tidy(text: pl.Series) -> pl.Series:
    """Null where it is empty. Each step is taken only if some cell needs it, as most columns need none."""
    if (text.str.len_bytes() != text.str.len_chars()).any() or text.str.contains("\0", literal=True).any():
        text = text.str.normalize("NFKC").str.replace_all(INVISIBLE.pattern, "")
    if text.str.contains(r"^[\s'=]").any():
        text = text.str.strip_chars_start().str.strip_prefix("'")
        if (is_forced := text.str.starts_with('="')).any():
            text = text.str.strip_chars_end().str.slice(2).str.strip_suffix('"').zip_with(is_forced, text)
        text = text.str.strip_chars_start()
    if text.str.contains(r"\s$").any():
        text = text.str.strip_chars_end()
    is_nothing = text.str.len_bytes() <= max(map(len, NOTHING))
    return text.set(text.is_in(NOTHING).fill_null(False), None) if is_nothing.any() else text


def references(cells: Cells, field: Field) -> pl.Series:
    text, is_rounded = _as_entered(cells, field)
    cells.refuse(field, is_rounded, "has been rounded by a spreadsheet. Upload the file as the partner issued it.")
    was_made_a_date = is_typed(field) & pl.col(field).str.contains("^[0-9]+[-:]")
    cells.refuse(field, was_made_a_date, "has been made a date by a spreadsheet. Format the column as text.")
    return text.str.slice(0, MAX_REFERENCE_CHARACTERS)


def accounts(cells: Cells, field: Field) -> pl.Series:
    """A phone number is given as its digits, since a spreadsheet drops the plus. One that it rounded is left out."""
    text, is_rounded = _as_entered(cells, field)
    cells.note(Clue.ROUNDED_ACCOUNT, field, is_rounded)
    text = text.set(is_rounded, None).str.strip_prefix("FRI:").str.strip_suffix("/MSISDN").str.strip_prefix("+")
    if (has_name := text.str.contains(r"^[0-9*]+ - ")).any():
        text = text.str.splitn(" ", 2).struct.field("field_0").zip_with(has_name, text)
    if (is_spaced := text.str.contains(r"^[0-9]+( [0-9]+)+(\.0)?$|^[0-9]+\.0$")).any():
        text = text.str.strip_suffix(".0").str.replace_all(" ", "", literal=True).zip_with(is_spaced, text)
    return text.str.slice(0, MAX_REFERENCE_CHARACTERS)


def _as_entered(cells: Cells, field: Field) -> tuple[pl.Series, pl.Series]:
    """The text, and where digits have been lost. 2.60760000123E+11 has lost none."""
    text = pl.col(field)
    is_rounded = is_typed(field) & text.str.contains(f"^[0-9]{{{MAX_EXACT_DIGITS + 1},}}$")
    if cells.frame[field].str.contains(_SCIENTIFIC).any():
        digits = text.str.replace(r"(?i)E\+.*", "").str.replace("[.,]", "")
        length = text.str.extract(r"\+([0-9]+)$").cast(pl.Int32, strict=False) + 1
        is_scientific = text.str.contains(_SCIENTIFIC)
        is_rounded |= is_scientific & ((digits.str.len_bytes() != length) | (length > MAX_EXACT_DIGITS))
        text = pl.when(is_scientific).then(digits).otherwise(text)
    found = cells.frame.select(text=text, is_rounded=is_rounded.fill_null(False))
    return found["text"], found["is_rounded"]
