"""Columns that a layout does not read, and that look like a status or a type. To ignore one could pay a failure."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import polars as pl

from payouts.policy.states import PAYMENTS, UNBOOKED
from payouts.reconcile.formats.table import words
from payouts.reconcile.formats.table.headers import Table
from payouts.reconcile.formats.table.layouts import WORD_HEADINGS, StatementField, StatementLayout
from payouts.reconcile.formats.table.texts import NOTHING, tidy
from payouts.reconcile.formats.table.words import DirectionMeaning, StatusMeaning
from payouts.tables.cells import plain_words
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.mappings import heading_key

MAX_DIFFERENT_CELLS = 12  # in the first rows. A column with more holds names or numbers, and is not worth watching.
LEAST_SHARE_OF_STATUSES = 1 / 3  # the rest may be the partner's own words for why it failed


def _whole_cell(phrases: Iterable[str]) -> str:
    return rf"(?i)^\W*(?:{'|'.join(phrases).replace(' ', '[^a-z]*')})\W*$"


def _meaning(*statuses: StatusMeaning) -> list[str]:
    return [word for word, status in words.STATUSES.items() if status in statuses]


PAID = _whole_cell(_meaning(StatusMeaning.PAID))
_UNPAID = _whole_cell(
    [*_meaning(StatusMeaning.FAILED, StatusMeaning.PENDING), "fail", "error", "time out", "timed out"]
)
_RETURNED = _whole_cell(_meaning(StatusMeaning.RETURNED))
_NAMES_A_FAILURE = r"(?i)(?:^|[^a-z])(?:fail(?:ed|ure)|unsuccessful|rejected|declined|insufficient)(?:$|[^a-z])"
_STATUSES = (PAID, _UNPAID, _RETURNED, _NAMES_A_FAILURE, r"(?i)^ok$|\bsuccess(?:ful(?:ly)?)?\b")
_STATUS_HEADING = (
    rf"{WORD_HEADINGS[StatementField.STATUS]}|(?!.*(date|time|at|id)$).*(response|error|failure|rejection).*"
    r"|(?!dat[ae]).*(statut|situa[cç]|résultat).*|[ée]tat|estado|hali|matokeo"
)
_OTHER_HEADING = (
    r".*(name|country|currency|phone|msisdn|mobile|email|account|iban|amount|fees?|rate|batch|reference)(no|number|id)?"
    r"|(network|provider|operator|mno|bank|branch|country|currency)(code)?|(payment|payout)?(method|channel)"
    r"|recipient|beneficiary|payee|customer|purpose|category|department|project|city|region|nom|nome|jina|pays|país"
)
_PLAIN_TYPES = {"payout", "payment", "transfer", "disbursement", "debit", "dr", "credit", "return", "reversal"}
_NO_PAYOUT = _whole_cell(["credit", "return", "reversal", "top up", "sweep"])


class Unmapped(NamedTuple):
    heading: str
    looks_like: StatementField | None
    is_filled_when_paid: bool = False  # unlike a column for errors


def is_plainly_other(heading: str) -> bool:
    key = heading_key(heading)
    is_telling = any(re.fullmatch(pattern, key) for pattern in (_STATUS_HEADING, *WORD_HEADINGS.values()))
    return not is_telling and bool(re.fullmatch(_OTHER_HEADING, key))


def look_of(heading: str, cells: Sequence[str]) -> StatementField | None:
    """By its heading, or by its first cells that are not empty."""
    key, said = heading_key(heading), [plain_words(cell) for cell in cells]
    statuses = sum(any(re.search(pattern, cell) for pattern in _STATUSES) for cell in cells)
    # Someone may be named Success, and a payout's purpose may be "Commission".
    if is_plainly_other(heading) and not 0 < statuses == len(cells):
        return None
    # "IN" alone may be a country, and "C" a grade.
    if {words.DIRECTIONS.get(word) for word in said} == {DirectionMeaning.IN, DirectionMeaning.OUT}:
        return StatementField.DIRECTION
    if (statuses and statuses >= len(cells) * LEAST_SHARE_OF_STATUSES) or re.fullmatch(_STATUS_HEADING, key):
        return StatementField.STATUS
    types = sum(words.usual_type(word, is_money_in=False) is not None for word in said)
    if _PLAIN_TYPES.intersection(said) and 2 * types > len(said):
        return StatementField.TYPE
    return next((field for field, pattern in WORD_HEADINGS.items() if re.fullmatch(pattern, key)), None)


def unmapped_columns(table: Table, layout: StatementLayout) -> list[Unmapped]:
    """Those that could contradict a row. One has `looks_like` only if the layout has no column for that."""
    is_an_export = layout.preset not in ("", "plain")  # whose own columns are known to be neither
    has_type = bool(layout.columns.keys() & {StatementField.TYPE, StatementField.DIRECTION})
    read = {heading for field, heading in layout.columns.items() if field is not StatementField.TEXT or is_an_export}
    found = []
    for heading in (each for each in table.headings if each not in read):
        cells = first_cells(table, heading)
        field = None if heading in layout.columns.values() else look_of(heading, cells)
        is_lacking = field not in layout.columns and (field is StatementField.STATUS or not has_type)
        if field or len(set(cells)) <= MAX_DIFFERENT_CELLS:
            says_paid = any(re.search(PAID, cell) for cell in cells)
            found.append(Unmapped(heading, field if is_lacking else None, says_paid))
    return found


def watched_columns(table: Table, layout: StatementLayout) -> list[Unmapped]:
    return [each for each in unmapped_columns(table, layout) if each.heading not in layout.ignored]


def is_suspect(column: Unmapped, cells: pl.Series, layout: StatementLayout) -> bool:
    """Whether a person should be asked about it."""
    return bool(column.looks_like) or any(each.any() for each in _against(cells, column, layout))


def with_telling_columns(table: Table, layout: StatementLayout) -> StatementLayout:
    """Reads as a status, type or direction the only column that looks like one."""
    found = [each for each in watched_columns(table, layout) if first_cells(table, each.heading)]
    alike = {field: [each.heading for each in found if each.looks_like is field] for field in WORD_HEADINGS}
    added = {field: headings[0] for field, headings in alike.items() if len(headings) == 1}
    return msgspec.structs.replace(layout, columns=layout.columns | added)


def refuse_contradictions(
    raw: pl.DataFrame, kinds: pl.Series, table: Table, layout: StatementLayout, columns: Sequence[Unmapped]
) -> None:
    """Where a row is read as money that moved, and one of these columns says otherwise. `raw` has only the lines."""
    for column in columns:
        cells = raw[str(table.headings.index(column.heading))]
        different = cells.unique()
        unpaid, no_payout = (different.filter(each) for each in _against(tidy(different), column, layout))
        if unpaid.is_empty() and no_payout.is_empty():
            continue
        # Beside a status that says "returned", "Rejected" is the reason.
        is_open = kinds.is_in(PAYMENTS) if StatementField.STATUS in layout.columns else ~kinds.is_in(UNBOOKED)
        where = is_open & cells.is_in(unpaid.implode(), nulls_equal=True)
        where |= kinds.is_in(PAYMENTS) & cells.is_in(no_payout.implode(), nulls_equal=True)
        if where.any():
            place = where.arg_true()[0]
            raise NeedsMappingError(
                f"{CellRef(raw['row'][place], column.heading, (cells[place] or '').strip())} suggests that this row is "
                "not a completed payout, but that column is not read as a status or a type. In a mapping, choose it "
                "as one, or say to ignore it."
            )


def _against(cells: pl.Series, column: Unmapped, layout: StatementLayout) -> tuple[pl.Series, pl.Series]:
    """Which cells say that no money moved, and which say that it was no payout."""

    def has(pattern: str) -> pl.Series:
        return cells.str.contains(pattern).fill_null(False)

    unpaid, no_payout = has(_UNPAID), has(_RETURNED)
    is_our_own = layout.preset in ("", "plain") and column.heading not in layout.columns.values()
    if column.looks_like is StatementField.STATUS:
        unpaid = (~has(PAID) & ~no_payout) & (cells.is_not_null() | column.is_filled_when_paid)
    elif is_our_own and StatementField.STATUS not in layout.columns:
        unpaid |= has(_NAMES_A_FAILURE)
    if column.looks_like in (StatementField.TYPE, StatementField.DIRECTION):
        known = words.TYPES | words.DIRECTIONS
        is_out = [
            known.get(plain_words(cell or "")) in (words.TypeMeaning.PAYMENT, DirectionMeaning.OUT) for cell in cells
        ]
        no_payout |= ~pl.Series(is_out, dtype=pl.Boolean)
    elif is_our_own and not layout.columns.keys() & {StatementField.TYPE, StatementField.DIRECTION}:
        no_payout |= has(_NO_PAYOUT)
    return unpaid, no_payout


def first_cells(table: Table, heading: str) -> list[str]:
    place = table.headings.index(heading)
    cells = (row[place].strip() for row in table.first_rows if place < len(row))
    return [cell for cell in cells if cell not in NOTHING and cell != heading]
