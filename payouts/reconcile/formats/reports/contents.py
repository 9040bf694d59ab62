"""What every reader of a status report gives, and what a status means for the money."""

import re
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl

from partners.adapters.generic import iso20022
from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.tables.amounts import AMOUNT
from payouts.tables.dates import TIMESTAMP

# A row for each transaction, in the file's order. Text that the file does not have is null, and never empty.
STATUSES = pl.Schema(
    {
        "row": pl.Int32(),  # a table's row, or the number of the transaction
        "reference": pl.String(),  # `EndToEndId`
        "other_reference": pl.String(),  # `InstrId`
        "partner_reference": pl.String(),  # such as the UETR
        "message": pl.String(),  # the id of the payment file that it was sent in
        "status": pl.String(),  # as it is written
        "reason": pl.String(),  # its codes
        "text": pl.String(),
        "verdict": pl.String(),  # accepted, paid, failed or unknown
        "code": pl.String(),  # an `ErrorCode`
        "amount": AMOUNT,  # as it was instructed, with no sign
        "currency": pl.String(),
        "account": pl.String(),  # the recipient's
        # The partner said so between these two times. They are null where the file does not tell.
        "earliest": TIMESTAMP,
        "latest": TIMESTAMP,
    }
)
# Many banks give a duplicate no code of its own. This errs towards finding one, since that fails nothing.
_SPEAKS_OF_A_DUPLICATE = re.compile(
    r"dupl|doublon|doppel|dubbel|not unique|already (been )?(exist|paid|process|receiv|submit|sent|used|execut)",
    re.IGNORECASE,
)
_SPEAKS_OF_A_TIMEOUT = re.compile(r"time[sd]?[ _-]?out|no (response|answer|reply)", re.IGNORECASE)


class ParsedRejection(NamedTuple):
    """Of a whole file or batch."""

    name: str
    words: str
    size: int | None
    control_sum: Decimal | None
    at: datetime | None


class ReportContents(NamedTuple):
    format: str
    layout: str
    statuses: pl.DataFrame
    rejections: list[ParsedRejection]
    remarks: tuple[str, ...] = ()
    mapping: dict[str, Any] | None = None  # the saved settings that it was read with, if any


@lru_cache(maxsize=1000)
def meaning_of(status: str, reasons: str, text: str) -> tuple[Verdict, ErrorCode | None]:
    """`status` is a code of ISO 20022. `reasons` has any number of codes, and the text may have some too."""
    in_text = [iso20022.reason_in(text), *re.findall(r"\b[A-Z]{2}[0-9]{2}\b", text)]
    codes = re.findall("[A-Z0-9]+", reasons.upper()) + in_text
    verdict, code = iso20022.read_status(status, codes)
    if verdict is Verdict.FAILED and _SPEAKS_OF_A_DUPLICATE.search(f"{reasons} {text}"):
        return Verdict.UNKNOWN, ErrorCode.DUPLICATE
    if verdict is Verdict.FAILED and _SPEAKS_OF_A_TIMEOUT.search(f"{reasons} {text}"):
        return Verdict.UNKNOWN, ErrorCode.TIMEOUT
    return verdict, code


def remarks_on(statuses: pl.DataFrame, advice: str = "") -> list[str]:
    """On the rows that say nothing."""
    silent, remarks = statuses.filter(verdict=Verdict.UNKNOWN.value), []
    for code, why in (
        (ErrorCode.DUPLICATE, "Rejected as a duplicate, which says nothing of the original payment"),
        (ErrorCode.TIMEOUT, "Rejected for a timeout, after which the payment may still arrive"),
        (None, "With no status that we know"),
    ):
        if len(rows := silent.filter(pl.col("code").eq_missing(code))):
            row, status = rows.select("row", "status").row(0)
            first = f"row {row}" + (f", “{status}”" if status and not code else "")
            count = f"{len(rows):,} rows, starting with {first}" if len(rows) > 1 else first
            remarks.append(f"{why}: {count}. That changes no payout. {'' if code else advice}".strip())
    return remarks
