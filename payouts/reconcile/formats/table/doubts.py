"""Rows that are read as paid, where something that is not read may say otherwise.

No list of words holds every partner's statuses, so a column is taken to be one unless it is plainly something else.
Such a row may agree with our books. It settles nothing until a person has looked.
"""

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto

import polars as pl

from payouts.policy.states import LineKind
from payouts.reconcile.formats.contents import DOUBTS
from payouts.reconcile.formats.table import unmapped
from payouts.reconcile.formats.table.headers import Table
from payouts.reconcile.formats.table.layouts import StatementField, StatementLayout
from payouts.reconcile.formats.table.texts import tidy
from payouts.tables.mappings import heading_key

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
_WENT_WELL = rf"{unmapped.PAID}|(?i)^(?:0+|20[01]|y|yes|true|ok)$|\bsuccess"


class Doubted(Enum):
    EVERY_ROW = auto()  # it has few values, so it may be the status
    IF_IT_SPEAKS_AGAINST = auto()  # it is prose, or the row has a status already
    IF_IT_NAMES_A_FAULT = auto()  # beside the status, such as "Reversed"
    UNLESS_IT_AGREES = auto()  # a second status


def doubted_columns(table: Table, layout: StatementLayout) -> dict[str, Doubted]:
    """By heading, whether or not the layout ignores them."""
    if layout.preset not in ("", "plain") or _lists_only_what_moved(layout):
        return {}
    read = {heading for field, heading in layout.columns.items() if field is not StatementField.TEXT}
    found = {heading: _how(table, layout, heading) for heading in table.headings if heading not in read}
    return {heading: how for heading, how in found.items() if how}


def in_columns(raw: pl.DataFrame, kinds: pl.Series, table: Table, columns: dict[str, Doubted]) -> pl.DataFrame:
    """Gives `DOUBTS`. `raw` has only the lines."""
    found = [pl.DataFrame(schema=DOUBTS)]
    for heading, how in columns.items():
        cells = tidy(raw[str(table.headings.index(heading))])
        rows = raw.select("row", heading=pl.lit(heading), cell=cells.fill_null("")).cast(DOUBTS)
        found.append(rows.filter(kinds.is_in(_MAY_BE_PAYMENTS) & _is_in_doubt(cells, how)))
    return pl.concat(found)


def in_titles(table: Table, layout: StatementLayout, asides: Iterable[Sequence[str]]) -> str:
    """A title such as "Failed transactions", where no column has the status."""
    if StatementField.STATUS in layout.columns or layout.preset not in ("", "plain") or _lists_only_what_moved(layout):
        return ""
    titles = [table.grid.name or "", *(" ".join(filter(None, cells)) for cells in (*table.titles, *asides))]
    return next((title for title in titles if re.search(_SPEAKS_AGAINST, title)), "")


def _lists_only_what_moved(layout: StatementLayout) -> bool:
    """As a bank's statement of an account does, and a portal's list of attempts does not."""
    has_balance = (
        StatementField.BALANCE in layout.columns
        or {StatementField.PAID_OUT, StatementField.PAID_IN} <= layout.columns.keys()
    )
    return has_balance and StatementField.STATUS not in layout.columns


def _how(table: Table, layout: StatementLayout, heading: str) -> Doubted | None:
    key, cells = heading_key(heading), unmapped.first_cells(table, heading)
    if unmapped.is_plainly_other(heading):
        return None
    is_text = heading == layout.columns.get(StatementField.TEXT)
    has_few_words = not is_text and len(set(cells)) <= unmapped.MAX_DIFFERENT_CELLS
    has_few_words &= not all(re.search(_FIGURE, cell) for cell in cells)
    if StatementField.STATUS in layout.columns:
        if re.fullmatch(_OF_A_FAULT, key):
            return Doubted.IF_IT_NAMES_A_FAULT
        if not is_text and key not in _OF_A_REGION and unmapped.look_of(heading, cells) is StatementField.STATUS:
            return Doubted.UNLESS_IT_AGREES
        return Doubted.IF_IT_SPEAKS_AGAINST if has_few_words else None
    return Doubted.EVERY_ROW if has_few_words else Doubted.IF_IT_SPEAKS_AGAINST


def _is_in_doubt(cells: pl.Series, how: Doubted) -> pl.Series:
    match how:
        case Doubted.EVERY_ROW:
            return ~cells.str.contains(unmapped.PAID).fill_null(False)
        case Doubted.IF_IT_SPEAKS_AGAINST:
            return cells.str.contains(_SPEAKS_AGAINST).fill_null(False)
        case Doubted.IF_IT_NAMES_A_FAULT:
            return ~cells.str.contains(_NO_FAULT).fill_null(True)
        case Doubted.UNLESS_IT_AGREES:
            return ~cells.str.contains(_WENT_WELL).fill_null(True)
