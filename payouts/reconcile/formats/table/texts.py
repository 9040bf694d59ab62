"""Text, references and accounts, a column at a time. `payouts.tables.cells` does the same for one cell."""

from collections.abc import Sequence

import polars as pl

from payouts.reconcile.formats.contents import MAX_REFERENCE_CHARACTERS
from payouts.reconcile.formats.table.layouts import StatementField
from payouts.reconcile.formats.table.spots import Cells, Clue
from payouts.tables.cells import FORCED_TEXT, INVISIBLE, MAX_EXACT_DIGITS, ROUNDED

NOTHING = ["", "-", "--", "\u2013", "\u2014", "N/A", "n/a", "NA", "null", "NULL", "Null", "None", "none", "\\N"]

# Spaces and figures of other widths, and accents that are apart from their letters.
_ODD_CHARACTER = f"{INVISIBLE.pattern}|[\u00a0\u2000-\u200a\u202f\uff00-\uffef\u0300-\u036f]"
_AS_A_NUMBER = r"^(?:[0-9]+\.0|[1-9][0-9]{0,2}(?:,[0-9]{3})+)$"
_SCIENTIFIC = f"(?i)^{ROUNDED.pattern}$"


def tidy(text: pl.Series, nothing: Sequence[str] = NOTHING) -> pl.Series:
    """Null where it is empty. Most columns need no step, which a search of all their cells together soon shows."""
    whole = joined(text)
    if not whole.isascii() or "\0" in whole:
        if text.str.contains(_ODD_CHARACTER).any():
            text = text.str.replace_all(INVISIBLE.pattern, "").str.normalize("NFKC")
        text = text.str.strip_chars()
    elif " " in whole or "\t" in whole or "\n" in whole:
        text = text.str.strip_chars()
    if ("'" in whole or "=" in whole) and text.str.contains("^['=]").any():
        text = text.str.replace(f"(?s)^(?:{FORCED_TEXT.pattern})$", "$1$2").str.strip_chars()
    is_short = text.str.len_bytes() <= max(map(len, NOTHING))
    if is_short.any() and (is_nothing := text.is_in(nothing)).any():
        return text.set(is_nothing.fill_null(False), None)
    return text


def as_written(text: pl.Series) -> pl.Series:
    """With "N/A" and the like left in."""
    return tidy(text, [""])


def joined(text: pl.Series) -> str:
    return str(text.str.join("")[0])


def references(cells: Cells, field: StatementField) -> pl.Series:
    text, is_rounded = _as_entered(cells, field)
    cells.refuse(field, is_rounded, "has been rounded by a spreadsheet. Upload the file as the partner issued it.")
    if (is_typed := cells.is_typed(field)).any():
        was_made_a_date = is_typed & text.str.contains("^[0-9]+[-:]")
        cells.refuse(field, was_made_a_date, "has been made a date by a spreadsheet. Format the column as text.")
    return shortened(text, MAX_REFERENCE_CHARACTERS)


def accounts(cells: Cells, field: StatementField) -> pl.Series:
    """A phone number is given as its digits, since a spreadsheet drops the plus. One that it rounded is left out."""
    text, is_rounded = _as_entered(cells, field)
    if is_rounded.any():
        cells.note(Clue.ROUNDED_ACCOUNT, field, is_rounded)
        text = text.set(is_rounded, None)
    whole = joined(text)
    if ":" in whole or "+" in whole:
        text = text.str.strip_prefix("FRI:").str.strip_suffix("/MSISDN").str.strip_prefix("+")
    for dash in (each for each in "-\u2013" if each in whole):  # before a name
        number = text.str.splitn(f" {dash} ", 2).struct.field("field_0")
        text = number.zip_with(number.str.contains("^[0-9*]+$"), text)
    if " " in (whole := joined(text)) or "." in whole:
        text = text.str.replace_all("[ .]", "").zip_with(text.str.contains("^[0-9][0-9 .]*$"), text)
    return shortened(text, MAX_REFERENCE_CHARACTERS)


def shortened(text: pl.Series, characters: int) -> pl.Series:
    return text.str.slice(0, characters) if (text.str.len_bytes() > characters).any() else text


def _as_entered(cells: Cells, field: StatementField) -> tuple[pl.Series, pl.Series]:
    """The text, and where digits have been lost. 2.60760000123E+11 has lost none."""
    text, is_rounded = cells.frame[field], cells.is_typed(field)
    if is_rounded.any():
        is_rounded &= text.str.contains(f"^[0-9]{{{MAX_EXACT_DIGITS + 1},}}$").fill_null(False)
    if "." in (whole := joined(text)) or "," in whole:
        digits = text.str.strip_suffix(".0").str.replace_all(",", "", literal=True)
        text = digits.zip_with(text.str.contains(_AS_A_NUMBER), text)
    if "+" in whole and text.str.contains(_SCIENTIFIC).any():
        digits = text.str.replace(r"(?i)E\+.*", "").str.replace("[.,]", "")
        length = text.str.extract(r"\+([0-9]+)$").cast(pl.Int32, strict=False) + 1
        is_scientific = text.str.contains(_SCIENTIFIC).fill_null(False)
        is_rounded |= is_scientific & ((digits.str.len_bytes() != length) | (length > MAX_EXACT_DIGITS))
        text = digits.zip_with(is_scientific, text)
    return text, is_rounded
