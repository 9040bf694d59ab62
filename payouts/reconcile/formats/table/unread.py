"""Columns that a layout does not read, and that may be a status or a type. To ignore one could pay a failure.

Where such a column plainly contradicts a row, the file needs a mapping. But no list of words holds every partner's
statuses, so any column is suspect unless it is plainly something else. A row with a suspect cell may agree with our
records, and settles nothing until a person has looked.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import msgspec
import polars as pl

from payouts.policy.states import PAYMENTS, UNBOOKED, LineKind
from payouts.reconcile.formats.contents import SUSPECT_CELLS
from payouts.reconcile.formats.table import layouts
from payouts.reconcile.formats.table.layouts import (
    WORD_HEADINGS,
    DirectionMeaning,
    LineField,
    StatementLayout,
    StatusMeaning,
)
from payouts.tables.cells import plain_words
from payouts.tables.chunks import Chunk, clean_cells
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.headers import Table
from payouts.tables.mappings import heading_key

MAX_DIFFERENT_CELLS = 12  # in the first rows. A column with more holds names or numbers, and is not worth watching.
LEAST_SHARE_OF_STATUSES = 1 / 3  # the rest may be the partner's own words for why it failed


def _whole_cell(phrases: Iterable[str]) -> str:
    return rf"(?i)^\W*(?:{'|'.join(phrases).replace(' ', '[^a-z]*')})\W*$"


def _meaning(*statuses: StatusMeaning) -> list[str]:
    return [word for word, status in layouts.STATUSES.items() if status in statuses]


_PAID = _whole_cell(_meaning(StatusMeaning.PAID))
_UNPAID = _whole_cell(
    [*_meaning(StatusMeaning.FAILED, StatusMeaning.PENDING), "fail", "error", "time out", "timed out"]
)
_RETURNED = _whole_cell(_meaning(StatusMeaning.RETURNED))
_NAMES_A_FAILURE = r"(?i)(?:^|[^a-z])(?:fail(?:ed|ure)|unsuccessful|rejected|declined|insufficient)(?:$|[^a-z])"
_STATUSES = (_PAID, _UNPAID, _RETURNED, _NAMES_A_FAILURE, r"(?i)^ok$|\bsuccess(?:ful(?:ly)?)?\b")
_STATUS_HEADING = (
    rf"{WORD_HEADINGS[LineField.STATUS]}|(?!.*(date|time|at|id)$).*(response|error|failure|rejection).*"
    r"|(?!dat[ae]).*(statut|situa[cç]|résultat).*|[ée]tat|estado|hali|matokeo"
)
_OTHER_HEADING = (
    r".*(name|country|currency|phone|msisdn|mobile|email|account|iban|amount|fees?|rate|batch|reference)(no|number|id)?"
    r"|(network|provider|operator|mno|bank|branch|country|currency)(code)?|(payment|payout)?(method|channel)"
    r"|recipient|beneficiary|payee|customer|purpose|category|department|project|city|region|nom|nome|jina|pays|país"
)
_PLAIN_TYPES = {"payout", "payment", "transfer", "disbursement", "debit", "dr", "credit", "return", "reversal"}
_NO_PAYOUT = _whole_cell(["credit", "return", "reversal", "top up", "sweep"])
_SPEAKS_AGAINST = (
    r"(?i)\b(?:fail|unsucc|reject|declin|insuffi|cancel|pending|revers|returned|invalid|error|expired|time.?out|timed"
    r"|not\b|unpaid|undeliver|on hold|awaiting|[ée]ch(?:ou|ec)|rejet|refus|annul|attente|non\b|falh|fall(?:id|[oó])"
    r"|recus|rechaz|rejeit|pendi?ente|estorn|n[aã]o\b|\w*shindwa|\w*kataliwa|\w*sitishwa|hai\w*fanikiwa|\w*subiri)"
)
_MAY_BE_PAYMENTS = (LineKind.PAYMENT, LineKind.SWEEP, LineKind.BATCH)  # if they have our reference
_FIGURE = r"(?:\d.*){6}|\d[.,]\d"  # a date, an amount, a receipt or an account
_OF_A_FAULT = r".*(error|fail|reject|revers|cancel|returned).*"
_OF_A_REGION = ("state", "estado", "état", "etat")
_NO_FAULT = r"(?i)^(?:0+|no?|false|none|ok)$|\bsuccess"
_WENT_WELL = rf"{_PAID}|(?i)^(?:0+|20[01]|y|yes|true|ok)$|\bsuccess"


class UnreadColumn(NamedTuple):
    heading: str
    looks_like: LineField | None
    is_filled_when_paid: bool = False  # unlike a column for errors


class SuspectWhen(Enum):
    EVERY_ROW = auto()  # it has few values, so it may be the status
    IF_IT_SPEAKS_AGAINST = auto()  # it is prose, or the row has a status already
    IF_IT_NAMES_A_FAULT = auto()  # beside the status, such as "Reversed"
    UNLESS_IT_AGREES = auto()  # a second status


class UnreadCheck:
    """Holds each chunk of a table against the columns that its layout neither reads nor ignores."""

    def __init__(self, table: Table, layout: StatementLayout, *, may_ask: bool) -> None:
        self._layout, self._may_ask, self._watched = layout, may_ask, _watched_columns(table, layout)
        self._suspect = {k: when for k, when in suspect_columns(table, layout).items() if k not in layout.ignored}
        self._found: dict[int, pl.DataFrame] = {}  # by each chunk's first row, since chunks are read in any order

    def check(self, chunk: Chunk, kinds: pl.Series) -> None:
        _refuse_contradictions(chunk, kinds, self._layout, self._watched if self._may_ask else [])
        found = [pl.DataFrame(schema=SUSPECT_CELLS)]
        for heading, when in self._suspect.items():
            cells = clean_cells(chunk.column(heading))
            rows = chunk.raw.select("row", heading=pl.lit(heading), cell=cells.fill_null("")).cast(SUSPECT_CELLS)
            found.append(rows.filter(kinds.is_in(_MAY_BE_PAYMENTS) & _is_suspect(cells, when)))
        self._found[chunk.raw["row"][0]] = pl.concat(found)

    def suspect_cells(self) -> pl.DataFrame:
        return pl.concat(self._found[row] for row in sorted(self._found))

    def remarks(self) -> Iterator[str]:
        alike = {each.heading: each.looks_like.value for each in self._watched if each.looks_like}
        for heading, field in alike.items():
            yield f"The column “{heading}” looks like a {field}, but it is not read as one."
        for row in self.suspect_cells().unique("heading", keep="first", maintain_order=True).rows():
            if (cell := CellRef(*row)).heading not in alike:
                yield f"{cell} may be a status, but that column is not read as one."


def unread_columns(table: Table, layout: StatementLayout) -> list[UnreadColumn]:
    """Those that could contradict a row. One has `looks_like` only if the layout has no column for that."""
    has_type = bool(layout.columns.keys() & {LineField.TYPE, LineField.DIRECTION})
    read = {
        heading for field, heading in layout.columns.items() if field is not LineField.TEXT or layout.is_known_export
    }
    found = []
    for heading in (each for each in table.headings if each not in read):
        cells = table.first_cells(heading)
        field = None if heading in layout.columns.values() else _field_resembled(heading, cells)
        is_lacking = field not in layout.columns and (field is LineField.STATUS or not has_type)
        if field or len(set(cells)) <= MAX_DIFFERENT_CELLS:
            says_paid = any(re.search(_PAID, cell) for cell in cells)
            found.append(UnreadColumn(heading, field if is_lacking else None, says_paid))
    return found


def should_ask_about(column: UnreadColumn, cells: pl.Series, layout: StatementLayout) -> bool:
    return bool(column.looks_like) or any(each.any() for each in _against(cells, column, layout))


def with_word_columns(table: Table, layout: StatementLayout) -> StatementLayout:
    """Reads as a status, type or direction the only column that looks like one."""
    found = [each for each in _watched_columns(table, layout) if table.first_cells(each.heading)]
    alike = {field: [each.heading for each in found if each.looks_like is field] for field in WORD_HEADINGS}
    added = {field: headings[0] for field, headings in alike.items() if len(headings) == 1}
    return msgspec.structs.replace(layout, columns=layout.columns | added)


def suspect_columns(table: Table, layout: StatementLayout) -> dict[str, SuspectWhen]:
    """By heading, whether or not the layout ignores them."""
    if layout.is_known_export or _lists_only_what_moved(layout):
        return {}
    read = {heading for field, heading in layout.columns.items() if field is not LineField.TEXT}
    found = {heading: _suspect_when(table, layout, heading) for heading in table.headings if heading not in read}
    return {heading: when for heading, when in found.items() if when}


def suspect_title(table: Table, layout: StatementLayout, notes: Iterable[Sequence[str]]) -> str:
    """A title such as "Failed transactions", where no column has the status."""
    if LineField.STATUS in layout.columns or layout.is_known_export or _lists_only_what_moved(layout):
        return ""
    titles = [table.grid.name or "", *(" ".join(filter(None, cells)) for cells in (*table.titles, *notes))]
    return next((title for title in titles if re.search(_SPEAKS_AGAINST, title)), "")


def _watched_columns(table: Table, layout: StatementLayout) -> list[UnreadColumn]:
    return [each for each in unread_columns(table, layout) if each.heading not in layout.ignored]


def _refuse_contradictions(
    chunk: Chunk, kinds: pl.Series, layout: StatementLayout, columns: Sequence[UnreadColumn]
) -> None:
    """Where a row is read as money that moved, and one of these columns says otherwise."""
    for column in columns:
        cells = chunk.column(column.heading)
        different = cells.unique()
        unpaid, no_payout = (different.filter(each) for each in _against(clean_cells(different), column, layout))
        if unpaid.is_empty() and no_payout.is_empty():
            continue
        # Beside a status that says "returned", "Rejected" is the reason.
        is_open = kinds.is_in(PAYMENTS) if LineField.STATUS in layout.columns else ~kinds.is_in(UNBOOKED)
        where = is_open & cells.is_in(unpaid.implode(), nulls_equal=True)
        where |= kinds.is_in(PAYMENTS) & cells.is_in(no_payout.implode(), nulls_equal=True)
        if where.any():
            place = where.arg_true()[0]
            cell = CellRef(chunk.raw["row"][place], column.heading, (cells[place] or "").strip())
            raise NeedsMappingError(
                f"{cell} suggests that this row is not a completed payout, but that column is not read as a status "
                "or a type. In a mapping, choose it as one, or say to ignore it."
            )


def _field_resembled(heading: str, cells: Sequence[str]) -> LineField | None:
    """By its heading, or by its first cells that are not empty."""
    key, said = heading_key(heading), [plain_words(cell) for cell in cells]
    statuses = sum(any(re.search(pattern, cell) for pattern in _STATUSES) for cell in cells)
    # Someone may be named Success, and a payout's purpose may be "Commission".
    if _is_plainly_other(heading) and not 0 < statuses == len(cells):
        return None
    # "IN" alone may be a country, and "C" a grade.
    if {layouts.DIRECTIONS.get(word) for word in said} == {DirectionMeaning.IN, DirectionMeaning.OUT}:
        return LineField.DIRECTION
    if (statuses and statuses >= len(cells) * LEAST_SHARE_OF_STATUSES) or re.fullmatch(_STATUS_HEADING, key):
        return LineField.STATUS
    types = sum(layouts.usual_type(word, is_money_in=False) is not None for word in said)
    if _PLAIN_TYPES.intersection(said) and 2 * types > len(said):
        return LineField.TYPE
    return next((field for field, pattern in WORD_HEADINGS.items() if re.fullmatch(pattern, key)), None)


def _is_plainly_other(heading: str) -> bool:
    key = heading_key(heading)
    is_telling = any(re.fullmatch(pattern, key) for pattern in (_STATUS_HEADING, *WORD_HEADINGS.values()))
    return not is_telling and bool(re.fullmatch(_OTHER_HEADING, key))


def _against(cells: pl.Series, column: UnreadColumn, layout: StatementLayout) -> tuple[pl.Series, pl.Series]:
    """Which cells say that no money moved, and which say that it was no payout."""

    def has(pattern: str) -> pl.Series:
        return cells.str.contains(pattern).fill_null(False)

    unpaid, no_payout = has(_UNPAID), has(_RETURNED)
    is_our_own = not layout.is_known_export and column.heading not in layout.columns.values()
    if column.looks_like is LineField.STATUS:
        unpaid = (~has(_PAID) & ~no_payout) & (cells.is_not_null() | column.is_filled_when_paid)
    elif is_our_own and LineField.STATUS not in layout.columns:
        unpaid |= has(_NAMES_A_FAILURE)
    if column.looks_like in (LineField.TYPE, LineField.DIRECTION):
        known = layouts.TYPES | layouts.DIRECTIONS
        is_out = [
            known.get(plain_words(cell or "")) in (layouts.TypeMeaning.PAYMENT, DirectionMeaning.OUT) for cell in cells
        ]
        no_payout |= ~pl.Series(is_out, dtype=pl.Boolean)
    elif is_our_own and not layout.columns.keys() & {LineField.TYPE, LineField.DIRECTION}:
        no_payout |= has(_NO_PAYOUT)
    return unpaid, no_payout


def _lists_only_what_moved(layout: StatementLayout) -> bool:
    """As a bank's statement of an account does, and a portal's list of attempts does not."""
    has_balance = (
        LineField.BALANCE in layout.columns or {LineField.PAID_OUT, LineField.PAID_IN} <= layout.columns.keys()
    )
    return has_balance and LineField.STATUS not in layout.columns


def _suspect_when(table: Table, layout: StatementLayout, heading: str) -> SuspectWhen | None:
    key, cells = heading_key(heading), table.first_cells(heading)
    if _is_plainly_other(heading):
        return None
    is_text = heading == layout.columns.get(LineField.TEXT)
    has_few_words = not is_text and len(set(cells)) <= MAX_DIFFERENT_CELLS
    has_few_words &= not all(re.search(_FIGURE, cell) for cell in cells)
    if LineField.STATUS in layout.columns:
        if re.fullmatch(_OF_A_FAULT, key):
            return SuspectWhen.IF_IT_NAMES_A_FAULT
        if not is_text and key not in _OF_A_REGION and _field_resembled(heading, cells) is LineField.STATUS:
            return SuspectWhen.UNLESS_IT_AGREES
        return SuspectWhen.IF_IT_SPEAKS_AGAINST if has_few_words else None
    return SuspectWhen.EVERY_ROW if has_few_words else SuspectWhen.IF_IT_SPEAKS_AGAINST


def _is_suspect(cells: pl.Series, when: SuspectWhen) -> pl.Series:
    match when:
        case SuspectWhen.EVERY_ROW:
            return ~cells.str.contains(_PAID).fill_null(False)
        case SuspectWhen.IF_IT_SPEAKS_AGAINST:
            return cells.str.contains(_SPEAKS_AGAINST).fill_null(False)
        case SuspectWhen.IF_IT_NAMES_A_FAULT:
            return ~cells.str.contains(_NO_FAULT).fill_null(True)
        case SuspectWhen.UNLESS_IT_AGREES:
            return ~cells.str.contains(_WENT_WELL).fill_null(True)
