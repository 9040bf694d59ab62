"""Splits an MT940 file into its tagged fields, without the envelopes and headers around its messages."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from payouts.reconcile.formats.bank_text import FRAMING, MAX_ENTRY_CHARACTERS
from payouts.reconcile.formats.contents import StatementError

_TAG = re.compile(r"(?:.*\{4:)?\s*:(?P<tag>2[0158]|13|34|6[01245]|86|90|NS)(?P<letter>[A-Z]?):")
# Text can wrap just before what looks like a tag, as in 14:20:05. Among movements, only these are tags.
_AMONG_MOVEMENTS = {"60", "61", "62", "86", "90", "NS"}
_TEXT_TAGS = ("86", "NS")


class Field(NamedTuple):
    line_number: int
    tag: str
    letter: str
    lines: list[str]  # those of the :86: and :NS: fields of a movement are in `text`
    text: list[str]


def fields_of(file: TextIO) -> Iterator[Field]:
    """A movement comes with its text. Other text, such as the :86: after a closing balance, is dropped."""
    field, size = Field(0, "", "", [], []), 0
    lines = field.lines
    for number, line in _lines(file):
        match = _TAG.match(line) if ":" in line else None
        if match and field.tag == "61" and match["tag"] not in _AMONG_MOVEMENTS:
            match = None
        if match and match["tag"] in _TEXT_TAGS:
            lines = field.text
        elif match:
            if field.tag:
                yield field
            field, size = Field(number, match["tag"], match["letter"], [], []), 0
            lines = field.lines
        if (field.tag == "61" and line.strip()) or match:
            lines.append(line[match.end() :] if match else line)
            if (size := size + len(line)) > MAX_ENTRY_CHARACTERS:
                raise StatementError(f"Line {number}: a field has more than {MAX_ENTRY_CHARACTERS:,} characters.")
    if field.tag:
        yield field


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file, 1):
        # German banks' older files have @@ for a line break.
        for each in FRAMING.sub("", line).replace("\0", "").rstrip("\n").split("@@"):
            yield number, each
