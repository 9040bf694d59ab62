"""What the rows that a company's exports have of one transfer come to, whatever their order."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from partners.readings import Verdict
from payouts.policy.snapshot import Evidence, HistoryRow
from payouts.policy.transfer_status import later

ENDINGS = (Verdict.FAILED, Verdict.PAID, Verdict.RETURNED)
# A row overtakes those of a lower rank. Systems that give up on a payment call it failed, and then it may still pay.
_RANKS = {status: rank for rank, status in enumerate((Verdict.UNKNOWN, Verdict.ACCEPTED, *ENDINGS))}


class HistorySend(NamedTuple):
    """One use of the transfer's reference, with its rows summed up."""

    row: HistoryRow  # the one that has got furthest
    sent_at: datetime
    receipt: str
    ending: HistoryRow | None  # the row that says paid or failed, which a return's does not replace

    @classmethod
    def of(cls, row: HistoryRow) -> "HistorySend":
        return cls(row, row.sent_at, row.receipt, row if row.status in (Verdict.PAID, Verdict.FAILED) else None)

    @property
    def ended_at(self) -> datetime | None:
        return self.ending.finished_at if self.ending else None

    def with_row(self, row: HistoryRow) -> "HistorySend":
        if _RANKS[row.status] < _RANKS[self.row.status]:
            return self
        if row.status is self.row.status and (self.row.finished_at or not row.finished_at):
            return self._replace(receipt=self.receipt or row.receipt)
        ending = self.ending if self.row.status in (Verdict.PAID, Verdict.RETURNED) else None
        receipt = self.receipt if ending and self.receipt else row.receipt or self.receipt
        return HistorySend(row, self.sent_at, receipt, self.of(row).ending or ending)


def sends_of(rows: Sequence[HistoryRow]) -> list[HistorySend]:
    """A reference was used again if it was sent after a failure or a return, or paid under a second receipt."""
    if len(rows) == 1:
        return [HistorySend.of(rows[0])]
    sends: list[HistorySend] = []
    latest = None
    for row in sorted(rows, key=lambda row: (row.sent_at, _RANKS[row.status], row.receipt)):
        status = sends[-1].row.status if sends else None
        if status is Verdict.PAID:
            receipts = {each.receipt for each in sends if each.row.status is Verdict.PAID}
            is_new = row.status is Verdict.PAID and bool(row.receipt and receipts.isdisjoint(("", row.receipt)))
        else:
            is_new = status is None or (status in ENDINGS and row.sent_at != latest)
        sends[len(sends) if is_new else -1 :] = [HistorySend.of(row) if is_new else sends[-1].with_row(row)]
        latest = row.sent_at
    return sends


def deciding_send(sends: Sequence[HistorySend]) -> HistorySend:
    """The one that says what became of the transfer."""
    for send in sends:
        if send.row.status is Verdict.PAID:
            return send
    return sends[-1]


def payments_in(rows: Sequence[HistoryRow]) -> int:
    """Those that did not come back."""
    return sum(send.row.status is Verdict.PAID for send in sends_of(rows))


def status_in_history(evidence: Evidence) -> Verdict | None:
    return deciding_send(sends_of(evidence.history)).row.status if evidence.history else None


def adds_to(held: Sequence[HistoryRow], rows: Sequence[HistoryRow]) -> bool:
    """Times alone are no news, since two exports may differ in their zone or their precision."""
    return not held or _gist(held) not in (_gist(rows), _gist([*held, *rows]))


def denial_of_payment(held: Sequence[HistoryRow], rows: Sequence[HistoryRow]) -> HistoryRow | None:
    """A row that says "failed" of a payment, and is not plainly older than it."""
    if len(held) + len(rows) == 1:
        return None
    send = deciding_send(sends_of([*held, *rows]))
    if (paid := send.row).status is not Verdict.PAID:
        return None
    is_repeated = any(row.status is Verdict.PAID for row in rows)
    for row in rows:
        if row.status is Verdict.FAILED and row.sent_at == paid.sent_at:
            is_dated = row.finished_at and paid.finished_at
            if later(row.finished_at, paid.finished_at) if is_dated else not is_repeated:
                return row
    return None


def _gist(rows: Sequence[HistoryRow]) -> list[tuple[Verdict, str, bool]]:
    return [(send.row.status, send.receipt, send.ended_at is not None) for send in sends_of(rows)]
