"""Opens, amends and clears the discrepancies of the ledger's references."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple, Self
from uuid import UUID

import msgspec

from payouts.base import clock
from payouts.models import DiscrepancyOutcome
from payouts.reconcile.discrepancies import postings, recoveries
from payouts.reconcile.ledger.coverage import day_of
from payouts.store import db
from payouts.store.sql import CLEARED


class FindingRow(NamedTuple):
    """Its names are the columns'."""

    kind: str
    amount: Decimal
    currency: str
    loss: Decimal | None
    detail: str
    day: date
    payout_id: UUID | None
    partner: str | None

    @property
    def debt(self) -> tuple[str, str, bool]:
        """Who owes whom, and for what."""
        return self.kind, self.currency, (self.loss or 0) > 0

    def with_amount(self, amount: Decimal) -> Self:
        return self._replace(amount=amount, loss=self.loss and amount.copy_sign(self.loss))


class LastEntry(NamedTuple):
    """Of a reference that agrees with its payout, or with having none."""

    day: date
    payout_id: UUID | None


class _StoredFinding(NamedTuple):
    id: int
    outcome: str
    is_open: bool
    opened_at: datetime
    posted: Decimal
    recovered: Decimal
    row: FindingRow

    def is_settled_by(self, last: LastEntry) -> bool:
        """Money moved after it was found. An older entry that arrives late only shows that none was lost."""
        is_later = last.day >= day_of(self.opened_at) and last.day > self.row.day
        return is_later and last.payout_id == self.row.payout_id


_COLUMNS = ", ".join(FindingRow._fields)
_RECORDS = """jsonb_to_recordset($1) AS r(id bigint, ledger_reference text, kind text, amount numeric, currency text,
    loss numeric, detail text, day date, payout_id uuid, partner text)"""
# In one order, as people's actions lock them.
_STORED = f"""
    SELECT ledger_reference, id, outcome, closed_at IS NULL, opened_at, posted,
        (SELECT coalesce(sum(amount), 0) FROM payouts_posting
            WHERE d.posted > 0 AND finding_id = d.id AND kind = 'recovered'), {_COLUMNS}
    FROM payouts_discrepancy AS d
    WHERE id = ANY(ARRAY(
        SELECT id FROM unnest($1::text[]) AS given, LATERAL (
            SELECT id FROM payouts_discrepancy WHERE ledger_reference = given AND ledger_reference > '' OFFSET 0) AS f))
    ORDER BY id FOR NO KEY UPDATE
"""
_CLEAR = f"UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $2 WHERE id = ANY($1::bigint[])"
_OPEN = f"""
    INSERT INTO payouts_discrepancy (ledger_reference, {_COLUMNS}, opened_at)
    SELECT ledger_reference, {_COLUMNS}, $2 FROM {_RECORDS} ON CONFLICT DO NOTHING
"""
_AMEND = f"""
    UPDATE payouts_discrepancy AS d SET {", ".join(f"{name} = r.{name}" for name in FindingRow._fields)}
    FROM {_RECORDS} WHERE d.id = r.id
"""


def store_findings(
    references: Sequence[str], wanted: Mapping[str, FindingRow], agreeing: Mapping[str, LastEntry]
) -> None:
    """In the caller's transaction. A reference that is not in `wanted` is to have none open."""
    stored = defaultdict(list)
    for reference, id_, outcome, is_open, at, posted, recovered, *columns in db.execute(_STORED, [list(references)]):
        stored[reference].append(_StoredFinding(id_, outcome, is_open, at, posted, recovered, FindingRow(*columns)))
    edits = _FindingEdits()
    for reference in references:
        if row := wanted.get(reference):
            edits.keep(reference, row, stored[reference])
        else:
            edits.end(stored[reference], agreeing.get(reference))
    edits.write()


@dataclass
class _FindingEdits:
    opened: list[dict[str, object]] = field(default_factory=list)
    amended: dict[int, FindingRow] = field(default_factory=dict)
    cleared: list[int] = field(default_factory=list)
    settled: dict[int, date] = field(default_factory=dict)
    unsettled: list[int] = field(default_factory=list)

    def keep(self, reference: str, row: FindingRow, stored: Sequence[_StoredFinding]) -> None:
        """One that only changes its figures keeps its number, owner and notes."""
        current = next((each for each in stored if each.is_open), None)
        earlier = [each for each in stored if not each.is_open and each.row.debt == row.debt]
        is_dealt_with = any(
            each.outcome != DiscrepancyOutcome.CLEARED and each.row.amount >= row.amount for each in earlier
        )
        if current and current.row.debt == row.debt:
            # What people have recorded as recovered is taken to be the money that the ledger now shows.
            row = row.with_amount(max(row.amount, min(current.row.amount, row.amount + current.recovered)))
            # An outcome that waits for approval was proposed for the old amount.
            if not (current.outcome and current.row.amount != row.amount):
                self.amended |= {current.id: row} if row != current.row else {}
                return
        if current:
            self.cleared.append(current.id)
        self.unsettled += [each.id for each in earlier[-1:] if each.recovered and each.row.amount == row.amount]
        if not is_dealt_with:
            self.opened.append({"ledger_reference": reference, **row._asdict()})

    def end(self, stored: Sequence[_StoredFinding], last: LastEntry | None) -> None:
        self.cleared += [each.id for each in stored if each.is_open]
        for each in stored[-1:]:  # even if it was written off
            if last and each.is_settled_by(last) and (each.is_open or each.posted > each.recovered):
                self.settled[each.id] = last.day

    def write(self) -> None:
        now = clock.now()
        if self.settled:
            recoveries.put_right({id_: min(day, day_of(now)) for id_, day in self.settled.items()})
        if self.cleared:
            db.execute(_CLEAR, [self.cleared, now])
        if self.unsettled:
            recoveries.take_back(self.unsettled)
        if self.amended:
            db.execute(_AMEND, [_json([{"id": id_, **row._asdict()} for id_, row in self.amended.items()])])
            postings.restate(self.amended)
        if self.opened:
            db.execute(_OPEN, [_json(self.opened), now])


def _json(rows: list[dict[str, object]]) -> str:
    return msgspec.json.encode(rows).decode()
