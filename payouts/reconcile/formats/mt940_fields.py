"""Splits an MT940 file into its tagged fields, without the envelopes and headers around its messages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from payouts.reconcile.formats.bank_text import MAX_ENTRY_CHARACTERS, numbered_lines, quoted
from payouts.reconcile.formats.contents import StatementError

END = "-"  # the tag of a field that stands for the end of a message

_END = re.compile(r"\s*-(?:\}|\s*$)")
_TAG = re.compile(r"(?:.*\{4:)?\s*:(?P<tag>2[0158]|13|34|6[01245]|86|90|NS)(?P<letter>[A-Z]?):")
# Text can wrap just before what looks like a tag, as in 14:20:05. Among movements, only these are tags.
_AMONG_MOVEMENTS = {"60", "61", "62", "86", "90", "NS"}
_TEXT_TAGS = ("86", "NS")
_SUBTAG = re.compile(r"^\d\d")  # on each line of an :NS:
_STRAY_MOVEMENT = re.compile(r"(?:^.{0,4}|:61:)\d{6}(?:\d{4})?R?[CD][A-Z]?\d+,\d*[NFS]")


class Field(NamedTuple):
    line_number: int
    tag: str
    letter: str
    lines: list[str]
    text: list[str]  # the lines of a movement's :86: and :NS: fields


def fields_of(data: bytes) -> Iterator[Field]:
    """A movement comes with its text. Other text, such as the :86: after a closing balance, is dropped."""
    field, tag, size = Field(0, "", "", [], []), "", 0
    may_have_ended = False  # text can have a dash on a line of its own too, so what comes next decides
    for number, line in _lines(data):
        if (size := size + len(line)) > MAX_ENTRY_CHARACTERS:
            raise StatementError(f"Line {number}: a field has more than {MAX_ENTRY_CHARACTERS:,} characters.")
        match = _TAG.match(line) if ":" in line else None
        if _END.match(line) or (may_have_ended and line.lstrip()[:1] in ("", "{")):
            may_have_ended = True
            if not match:
                continue
        if may_have_ended and match and match["tag"] == "20":
            yield field
            field = Field(number, END, "", [], [])
        may_have_ended = False
        if match and (field.tag != "61" or match["tag"] in _AMONG_MOVEMENTS):
            tag, line = match["tag"], line[match.end() :]
            if tag not in _TEXT_TAGS:
                if field.tag:
                    yield field
                field, size = Field(number, tag, match["letter"], [line], []), len(line)
                continue
        if "," in line and _STRAY_MOVEMENT.search(line):
            raise StatementError(f"Line {number}: {quoted(line)} has a movement that does not begin a line with :61:.")
        if field.tag == "61" and line.strip():
            (field.lines if tag == "61" else field.text).append(_SUBTAG.sub(" ", line) if tag == "NS" else line)
    if field.tag:
        yield field
    if may_have_ended:
        yield Field(number, END, "", [], [])


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    for number, line in numbered_lines(data):
        for each in line.split("@@"):  # a line break, in German banks' older files
            yield number, each
