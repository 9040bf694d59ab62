"""The text of a bank's file: opening it, and keeping our references whole where the bank wraps them."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from payouts.reconcile.formats.contents import (
    MAX_LINES,
    MAX_REFERENCE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    StatementError,
)
from payouts.reconcile.limits import MAX_FILE_BYTES
from payouts.tables.opening import encoding_of

ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # whichever it is, figures and references are ASCII
START_BYTES = 64 * 1024  # room for a bank's comments and envelopes
MAX_ENTRY_CHARACTERS = 100_000  # in MT940 and BAI2, whose standards allow a few hundred
MAX_TEXT_LINES = 10 * MAX_LINES
MAX_RESCUED_REFERENCES = 5

FRAMING = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\ufeff]")  # what networks and editors put around a message

_OURS = re.compile(r"\b(?:(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})|[A-Z2-7]{16}|[a-z2-7]{16})\b")
_LONGEST_OURS = 36
_NO_REFERENCE = re.compile(r"NOT ?PROVIDED|NON?REF|N/A|[-0 ]*", re.IGNORECASE)


def start_of(data: bytes) -> bytes:
    """Fit to be searched for ASCII, whatever the encoding."""
    return data[:START_BYTES].translate(None, b"\0\xef\xbb\xbf\xfe\xff")


def is_preamble(text: bytes) -> bool:
    """A bank's header lines may come before a message. A table's may not: the message is then only text in a cell."""
    return len(re.findall(rb"[,;\t|]", text.strip())) < 3


def opened(data: bytes) -> io.TextIOWrapper:
    if len(data) > MAX_FILE_BYTES:
        raise StatementError(f"The file is larger than {MAX_FILE_BYTES // 2**20} MB. Export a shorter period.")
    if max(map(data.count, (b"\n", b"\r", b"@@"))) > MAX_TEXT_LINES:
        raise StatementError(f"The file has more than {MAX_TEXT_LINES:,} lines of text. Export a shorter period.")
    if not (encoding := encoding_of(data, ENCODINGS)):
        raise StatementError("The file is not text.")
    return io.TextIOWrapper(io.BytesIO(data), encoding, "replace")


def numbered_lines(data: bytes) -> Iterator[tuple[int, str]]:
    for number, raw in enumerate(opened(data), 1):
        line = FRAMING.sub("", raw).strip("\0\n")
        if "\0" in line:
            raise StatementError(f"Line {number}: the file is damaged (it has zero bytes). Download it again.")
        yield number, line


def unwrapped(pieces: Sequence[str], *, full: int) -> str:
    """A piece of at least `full` characters runs on into the next, unless one of our references shows otherwise."""
    joined, before = list(pieces[:1]), ""
    for previous, piece in pairwise(pieces):
        before, after = (before + joined[-1]).rstrip()[-_LONGEST_OURS - 1 :], piece[: _LONGEST_OURS + 1]
        if any(each.start() < len(before) < each.end() for each in _OURS.finditer(before + after)):
            joined[-1], runs_on = joined[-1].rstrip(), True
        elif _OURS.match(after) or any(each.end() == len(before) for each in _OURS.finditer(before)):
            runs_on = False
        else:
            runs_on = len(previous) >= full
        if joined[-1][-1:].isspace():
            before += " "
        joined.append(piece if runs_on else f" {piece}")
    return "".join(joined)


def reference_in(text: str | None) -> str | None:
    reference = " ".join(text.split())[:MAX_REFERENCE_CHARACTERS] if text else ""
    return reference if reference and not _NO_REFERENCE.fullmatch(reference) else None


def narrative(*pieces: str | None) -> str | None:
    """On one line. If it has to be cut short, whatever may be a reference of ours is kept."""
    text = " ".join(" ".join(dict.fromkeys(filter(None, pieces))).split())
    if len(text) <= MAX_TEXT_CHARACTERS:
        return text or None
    surely_kept = MAX_TEXT_CHARACTERS - MAX_RESCUED_REFERENCES * (_LONGEST_OURS + 1) - 1
    rescued = dict.fromkeys(each[0] for each in _OURS.finditer(text) if each.end() > surely_kept)
    ending = " ".join(["…", *list(rescued)[:MAX_RESCUED_REFERENCES]])
    return text[: MAX_TEXT_CHARACTERS - len(ending)] + ending


def quoted(text: str) -> str:
    return f"“{' '.join(text[:60].split())}”"
