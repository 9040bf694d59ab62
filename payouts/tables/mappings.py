"""What a caller wants of a table (`Column`), and what a person has said about one (`TableMapping`)."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec
from django.db.models import TextChoices

from payouts.tables.cells import plain_words

MAX_HEADING_CHARACTERS = 100

_IN_BRACKETS = re.compile(r"\(.*?\)")
_NEGATIVE = re.compile(r"\s*[-\u2212\u2013][0-9]")

FieldName = TypeVar("FieldName", bound=str)


class DateOrder(TextChoices):
    DMY = "dmy", "Day first: 31/12/2026"
    MDY = "mdy", "Month first: 12/31/2026"
    YMD = "ymd", "Year first: 26/12/31"


class DecimalMark(TextChoices):
    POINT = ".", "Point: 1,234.50"
    COMMA = ",", "Comma: 1.234,50"


class Column(NamedTuple):
    """A field that a caller reads. Several headings may fit it, and a heading belongs to the first that it fits."""

    name: str
    pattern: str  # for a whole heading, as `plain_heading` gives it
    required: bool = False
    label: str = ""  # on the mapping screen
    choices: Sequence[tuple[str, str]] = ()  # for a column of a few words: what one can mean, with each label
    usual_meanings: Mapping[str, str] = {}  # of the words that need no mapping, as `word_in` gives them
    marks_table: bool = False  # a sheet with all such columns is meant as this table, whatever else it lacks
    # Each row uses one of several such columns, as with "Phone" and "IBAN". To map one of them keeps the others.
    may_be_split: bool = False
    is_check: bool = False  # it can show that a row is wrong, so a mapping can only add to the headings that fit it

    @property
    def can_be_mapped(self) -> bool:
        """The others are known only by their headings, with or without a mapping."""
        return self.required or bool(self.label)


class TableMapping(msgspec.Struct, Generic[FieldName], frozen=True, omit_defaults=True):
    """How to read a table. It is stored as JSON, so its fields keep their names."""

    name: str
    columns: dict[FieldName, str]  # the heading of each field, as in `Table.headings`
    headings: tuple[str, ...] = ()  # all those of the file that it was made for
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    in_minor_units: bool = False
    zone: str = ""  # of times that name none. By default, the caller's.
    currency: str = ""  # where the file names none
    meanings: dict[FieldName, dict[str, str]] = {}  # of the words in a column, as `word_in` gives them
    ignored: tuple[str, ...] = ()  # headings that look as if they mattered, and that a person says do not
    is_saved: bool = False  # so its date order and decimal mark are a person's word, and no mere habit of an export

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return msgspec.convert(settings, cls)

    @classmethod
    def from_json(cls, json: bytes) -> Self:
        return msgspec.json.decode(json, type=cls)

    def json(self) -> bytes:
        return msgspec.json.encode(self)

    def settings(self) -> dict[str, Any]:
        return msgspec.json.decode(self.json(), type=dict[str, Any])

    def fitted(self, headings: Sequence[str]) -> Self | None:
        """With the headings as this file spells them, if it has them all."""
        spelt = {heading_key(heading): heading for heading in headings}
        if any(heading_key(heading) not in spelt for heading in self.columns.values()):
            return None
        columns = {field: spelt[heading_key(heading)] for field, heading in self.columns.items()}
        ignored = tuple(spelt.get(heading_key(heading), heading) for heading in self.ignored)
        return msgspec.structs.replace(self, columns=columns, ignored=ignored)


def heading_key(heading: str) -> str:
    """In lower case, without spaces or punctuation. Two headings with one key are the same."""
    return plain_words(heading).replace(" ", "")


def plain_heading(heading: str) -> str:
    """Its key, without whatever is in brackets."""
    return heading_key(_IN_BRACKETS.sub("", heading[:MAX_HEADING_CHARACTERS]))


def word_in(cell: str) -> str:
    """As a mapping keeps it. A tick and a cross are two words, and neither is an empty cell. So are 1 and -1."""
    sign = "-" if _NEGATIVE.match(cell) else ""
    return sign + plain_words(cell) or cell.strip()
