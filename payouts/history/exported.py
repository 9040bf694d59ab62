"""From the reader's frames to what the policy takes."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import polars as pl

from partners.codes import in_decimals
from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.base.ids import new_id
from payouts.intake.accounts import watched_account
from payouts.policy.facts import HistoryTransfer, LoadHistory
from payouts.policy.snapshot import HistoryRow, Payout, Recipient

PAYOUTS_AT_ONCE = 1000  # in one transaction, which must stay short for the event feed's sake

_TEXTS = ["receipt", "error_text", "name", "country", "method", "account", "provider", "sender", "metadata"]
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class _ExportRow(msgspec.Struct, gc=False):
    """Of `payouts.imports.frames.HISTORY_ROWS`."""

    row: int
    reference: str
    amount: Decimal
    currency: str
    partner: str
    transfer: str
    status: Verdict
    sent_at: datetime
    finished_at: datetime | None
    is_timed: bool
    receipt: str
    error: ErrorCode | None
    error_text: str
    name: str
    country: str
    method: str
    account: str
    provider: str
    sender: str
    metadata: str


class ExportedPayout(NamedTuple):
    """The rows of one reference, oldest first."""

    rows: list[_ExportRow]

    @property
    def first(self) -> _ExportRow:
        return self.rows[0]

    def as_new(self, load: int) -> Payout:
        """Its recipient is that of its latest row with one, since a number may have been corrected."""
        first = to = self.first
        for row in self.rows[1:]:
            to = row if row.account or not (to.account or to.name) else to
        return Payout(
            id=new_id(first.sent_at),
            reference=first.reference,
            amount=in_decimals(first.amount, first.currency),
            currency=first.currency,
            recipient=Recipient(to.name or first.name, to.country, to.method, to.account, to.provider),
            created_at=first.sent_at,
            watched=True,
            sender=_decode_object(to.sender or first.sender or "{}"),
            metadata=_decode_object(to.metadata or first.metadata or "{}"),
            loaded_by=load,
        )

    def as_fact(self, load: int) -> LoadHistory:
        transfers: dict[tuple[str, str], HistoryTransfer] = {}
        for each in self.rows:
            told = (each.status, each.sent_at, each.finished_at, each.receipt, each.error, each.error_text)
            rows, account, provider = (HistoryRow(load, each.row, *told, each.is_timed),), each.account, each.provider
            if earlier := transfers.get(key := (each.partner, each.transfer)):
                rows, account = (*earlier.rows, *rows), earlier.account or account  # type: ignore[assignment]
                provider = earlier.provider or provider
            transfers[key] = HistoryTransfer(*key, account, rows, provider)
        return LoadHistory(load, tuple(transfers.values()))


_decode_rows = msgspec.json.Decoder(list[_ExportRow]).decode


def batches(chunks: Iterable[pl.DataFrame]) -> Iterator[list[ExportedPayout]]:
    """In order of time within a chunk, as ids and the SLA's sums are."""
    for chunk in chunks:
        first_sent = pl.col("sent_at").min().over("reference")
        ordered = _prepared(chunk).sort(first_sent, "reference", "sent_at", "row")
        numbered = ordered.with_columns(batch=pl.col("reference").rle_id() // PAYOUTS_AT_ONCE)
        for part in numbered.partition_by("batch", include_key=False):
            payouts: list[ExportedPayout] = []
            # Through JSON, which makes times and amounts several times sooner than polars does.
            for row in _decode_rows(part.write_json()):
                row.account = row.account and watched_account(row.account, row.country, row.method)
                if payouts and payouts[-1].first.reference == row.reference:
                    payouts[-1].rows.append(row)
                else:
                    payouts.append(ExportedPayout([row]))
            yield payouts


def _prepared(chunk: pl.DataFrame) -> pl.DataFrame:
    """A failure that gives no cause must not count as a good attempt."""
    went_wrong = pl.col("status").is_in([Verdict.FAILED, Verdict.UNKNOWN])
    return chunk.with_columns(
        pl.col(_TEXTS).fill_null(""),
        pl.col("is_timed").fill_null(True),
        pl.col("status").replace("pending", Verdict.ACCEPTED.value),
        error=pl.coalesce("error", pl.when(went_wrong).then(pl.lit(ErrorCode.UNRECOGNISED.value))),
    )
