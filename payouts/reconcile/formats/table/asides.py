"""Rows that are no movement: titles, totals, balances and notes, and what they say about the statement."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from partners.codes import EXPONENTS
from payouts.reconcile.formats.table.stamps import Stamp, read_stamp
from payouts.tables.mappings import heading_key

MAX_CELLS_IN_A_NOTE = 3
MAX_TITLE_CHARACTERS = 300

_WHAT = "paid|in|out|amounts?|debits?|credits?|fees?|withdrawn|payouts?|for|page|general|(?-i:[A-Z]{3})|[-0-9/.]+"
_SUM = "totals?|totaal|sum|summe|gesamt(?:summe|betrag)?"
TOTAL = rf"(?i)^(?:grand |page |sub[- ]?)?(?:{_SUM})(?: (?:{_WHAT}))*(?: \(.*\))? ?:?$"
_OPENING = r"(?:opening|starting|beginning) balance|(?:balance )?(?:brought forward|b/f)"
_CLOSING = r"(?:closing|ending) balance|(?:balance )?(?:carried forward|c/f)"
BALANCE = rf"(?i)^(?:{_OPENING}|{_CLOSING})(?: \(.*\))? ?:?$"
_COUNT = re.compile(r"(?i)(row |record )?count|rows|records|(no\.?|number) of .*")
_MADE = re.compile(r"(?i)(report |date )?(generated|printed|exported|downloaded)( on| at)?|created (on|at)")
_DATE = re.compile(
    r"(?i)(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}(?:st|nd|rd|th)?[- ][^\W\d]{3,9}[- ,]+\d{2,4}"
    r"|[a-z]{3,9} \d{1,2},? \d{4})"
    r"(?:[T ]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M\b)?(?: ?(?:Z|UTC|GMT)\b)?(?:[-+]\d\d:\d\d)?)?"
)
_BETWEEN = re.compile(r"(?i)[\s:,]*(?:-|\u2013|to|to date|end date|until|through|and|bis|au)[\s:,]*")
_ZONE = re.compile(r"(?i:time ?zone|times (?:are )?in)\W+(UTC\b(?! ?[-+])|[A-Z][a-z]+/[A-Za-z_/]+)")


class Aside(NamedTuple):
    row: int
    cells: list[str]
    total: str = ""  # the text of its amount, if it is a totals row
    is_labelled: bool = True


class Titles(NamedTuple):
    period: tuple[Stamp, ...]  # its first and last day or time, or nothing
    opening: str
    closing: str
    currency: str
    zone: ZoneInfo | None


def is_aside(cells: Sequence[str], known: Iterable[Sequence[str]], *, has_date: bool, has_amount: bool) -> bool:
    """For a row that lacks a date or an amount. `known` are the header and the titles, which a file may repeat."""
    filled = [cell for cell in cells if any(map(str.isalnum, cell))]
    if not filled or any(re.search(BALANCE, cell) for cell in filled):
        return True
    if any(list(map(heading_key, filled)) == [key for cell in row if (key := heading_key(cell))] for row in known):
        return True
    first = filled[0]
    if first.endswith(":") or (not has_date and _COUNT.fullmatch(first)):
        return True
    if len(filled) == 1:  # unless it could be all that is left of a line
        return bool(read_stamp(first)) or not any(map(str.isdigit, first)) or (" " in first and not has_amount)
    if _MADE.fullmatch(first) and read_stamp(filled[1]):
        return not has_amount and len(filled) <= MAX_CELLS_IN_A_NOTE
    is_prose = len(first.split()) > 2 or not any(map(str.isdigit, "".join(filled)))
    return is_prose and not has_date and not has_amount and len(filled) <= MAX_CELLS_IN_A_NOTE


def read_titles(rows: Iterable[Sequence[str]]) -> Titles:
    """What the rows say in two different ways is taken as not said."""
    said: dict[str, set[str]] = {name: set() for name in ("from", "to", "opening", "closing", "currency", "zone")}
    for cells in {tuple(cell[:MAX_TITLE_CHARACTERS] for cell in row if cell) for row in rows}:
        line = " ".join(cells)[:MAX_TITLE_CHARACTERS]
        dates = list(_DATE.finditer(line))
        if len(dates) == 2 and _BETWEEN.fullmatch(line[dates[0].end() : dates[1].start()]):
            said["from"].add(dates[0][0])
            said["to"].add(dates[1][0])
        elif len(dates) == 1:
            for name, label in (("from", "from|start"), ("to", "to|end")):
                if re.fullmatch(rf"(?i)(period |date )?({label})( date)?\W*", line[: dates[0].start()]):
                    said[name].add(dates[0][0])
        for name, label in (("opening", _OPENING), ("closing", _CLOSING), ("currency", "currency")):
            said[name].update(_values_of(label, cells))
        said["zone"].update(_ZONE.findall(line))
    one = {name: values.pop() if len(values) == 1 else "" for name, values in said.items()}
    since, until, zone = read_stamp(one["from"]), read_stamp(one["to"]), None
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        zone = ZoneInfo(one["zone"])
    currency = one["currency"].upper() if one["currency"].upper() in EXPONENTS else ""
    return Titles((since, until) if since and until else (), one["opening"], one["closing"], currency, zone)


def _values_of(label: str, cells: Sequence[str]) -> Iterable[str]:
    """What follows the label: in its own cell, or in the next that is not a currency or a date."""
    for place, cell in enumerate(cells):
        if found := re.fullmatch(rf"(?i)(?:{label})(?: \(.*\))? ?(?::(.*))?", cell):
            values = [each for each in ((found[1] or "").strip(), *cells[place + 1 :]) if each]
            if label != "currency":
                values = [each for each in values if each.upper() not in EXPONENTS and not _DATE.fullmatch(each)]
            yield from values[:1]
