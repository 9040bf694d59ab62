"""What every reader of a statement gives, whatever the format."""

from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP
from payouts.tables.errors import UnreadableFileError

MAX_LINES = 2_000_000
MAX_TEXT_CHARACTERS = 500
MAX_REFERENCE_CHARACTERS = 200


# A row for each movement, in the file's order. Text that the file does not have is null, and never empty.
LINES = pl.Schema(
    {
        "row": pl.Int32(),  # where a person finds it: a table's row, or the number of a bank's entry
        "section": pl.Int32(),  # its place in `StatementContents.sections`
        "day": pl.Date(),  # of booking, in the partner's zone
        "at": TIMESTAMP,  # null where the file gives only the day
        "kind": pl.String(),  # a `LineKind`
        "amount": AMOUNT,  # negative for money out, and without `fee`
        "fee": AMOUNT,  # what was charged with it, or zero. The balance moves by `amount - fee`.
        "currency": pl.String(),
        # Unsigned: what the recipient was sent in another currency, or `amount` less a charge that may be inside it.
        "sent_amount": AMOUNT,
        "sent_currency": pl.String(),
        "reference": pl.String(),  # where the format keeps ours
        "other_reference": pl.String(),  # a second place for it, such as `InstrId`
        "partner_reference": pl.String(),
        "linked_reference": pl.String(),  # the partner's, of the payment that this reverses or charges for
        "account": pl.String(),  # the other party's, perhaps masked
        "text": pl.String(),
        "entry_amount": AMOUNT,  # signed, of the whole bank entry, where this line is one of several in it
        "entry_reference": pl.String(),  # the bank's, of that entry. A `batch` line has it too.
    }
)
# Rows of a table that are read as paid, each with a cell that is not read and that may say otherwise.
SUSPECT_CELLS = pl.Schema({"row": pl.Int32(), "heading": pl.String(), "cell": pl.String()})


class StatementError(UnreadableFileError):
    """It is no statement, or a damaged one."""


class IsReportError(StatementError):
    """It is a status report, which `formats.reports` reads."""

    def __init__(self) -> None:
        super().__init__("This is a status report, and not a statement.")


class ParsedSection(NamedTuple):
    """One account in one currency. It claims to list all that moved from `since` to before `until`, if it has them."""

    account: str  # ours, or empty
    currency: str
    since: datetime | None
    until: datetime | None
    opening: Decimal | None = None
    closing: Decimal | None = None


class Turnover(NamedTuple):
    debit: Decimal
    credit: Decimal


class StatementContents(NamedTuple):
    format: str  # for people, such as `camt.053` or `Wise balance statement`
    layout: str  # two files with the same one describe a movement in the same way
    lines: pl.DataFrame
    sections: list[ParsedSection]
    entries: int  # the booked ones, at the top level
    totals: dict[str, Turnover]  # of those entries as the file states them, by currency
    remarks: tuple[str, ...] = ()  # what a person should know, though it is no reason to refuse the file
    mapping: dict[str, Any] | None = None  # the saved settings that it was read with, if any
    # Only a word or a sign says which way its money went, and either can be meant two ways.
    may_be_reversed: bool = False
    suspect_cells: pl.DataFrame = pl.DataFrame(schema=SUSPECT_CELLS)
    suspect_title: str = ""  # such as "Failed transactions", over rows that have no status
