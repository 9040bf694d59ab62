"""What one cell of a user's table holds, and what a reader notes of cells and rows as it goes."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from payouts.tables.errors import CellError, CellRef

Cell = str | int | float | bool | date | time | timedelta

MAX_EXACT_DIGITS = 15  # a spreadsheet rounds a longer number
PLACEHOLDERS = ["", "-", "--", "\u2013", "\u2014", "N/A", "n/a", "NA", "null", "NULL", "Null", "None", "none", "\\N"]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

INVISIBLE = re.compile("[\0\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_INVISIBLE_BUT_JOINERS = re.compile(f"(?![\u200c\u200d]){INVISIBLE.pattern}")
ROUNDED = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]{1,3}", re.IGNORECASE)
_FORCED_TEXT = re.compile('="(.*)"|\'(.+)', re.DOTALL)  # the two ways to make a spreadsheet keep text as it is


class Hint(Enum):
    """What only the whole file can judge. A `DecimalMark` is a hint too: of an amount that must have that mark."""

    EITHER_MARK = auto()  # an amount such as 1.234
    POINT_OR_THOUSANDS = auto()  # such an amount, where its mark is a point
    DATE_CELL = auto()  # which a spreadsheet holds as a date
    ROUNDED_ACCOUNT = auto()


Hints = dict[Enum, CellRef]  # the first cell of each kind. A reader may add kinds of its own.


class NonDataRow(NamedTuple):
    """A title, a total, a balance or a note."""

    number: int
    cells: Sequence[str]
    total: Cell = ""  # its amount, if it is a row of totals
    currency: str = ""
    is_labelled: bool = True  # a row with nothing but an amount is a total only if it adds up


def text_of(cell: Cell, *, as_written: bool = False) -> str:
    """`as_written` is for a name or the like, whose every letter and joiner may matter."""
    if isinstance(cell, str) and cell.isascii() and "\0" not in cell and (text := cell.strip())[:1] not in ("=", "'"):
        return text  # as below, but most cells are so plain
    if isinstance(cell, float):
        return f"{Decimal(f'{cell:.{MAX_EXACT_DIGITS}g}'):f}"
    dropped = _INVISIBLE_BUT_JOINERS if as_written else INVISIBLE
    text = dropped.sub("", unicodedata.normalize("NFC" if as_written else "NFKC", str(cell))).strip()
    return (forced[1] or forced[2] or "").strip() if (forced := _FORCED_TEXT.fullmatch(text)) else text


def plain_words(text: str) -> str:
    """In lower case, with one space for any punctuation."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def identifier_of(cell: Cell) -> str:
    """A reference or an account, unless a spreadsheet took it for a number and lost digits of it."""
    text = text_of(cell)
    if ROUNDED.fullmatch(text) or (isinstance(cell, int | float) and abs(cell) >= 10**MAX_EXACT_DIGITS):
        raise CellError(f"A spreadsheet has rounded {text}. Format the column as text, and enter it again.")
    if isinstance(cell, date | time | timedelta):
        raise CellError(f"A spreadsheet has made a date or time of {text}. Format the column as text.")
    return text
