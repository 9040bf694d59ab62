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
    shown: Decimal  # what the ledger itself showed as recovered
    is_posted_by_people: bool
    row: FindingRow

    @property
    def is_written_off(self) -> bool:
        return not self.is_open and self.outcome == DiscrepancyOutcome.WRITTEN_OFF

    def amended_to(self, row: FindingRow) -> FindingRow:
        """What people have recorded as recovered is taken to be the money that the ledger now shows."""
        return row.with_amount(max(row.amount, min(self.row.amount, row.amount + self.recovered)))

    def goes_on_as(self, row: FindingRow) -> bool:
        """People's postings are for this same money, unless the ledger has settled it since and this is a new debt."""
        is_settled = self.shown and self.row.amount != row.amount
        return self.is_posted_by_people and not is_settled

    def is_settled_by(self, last: LastEntry) -> bool:
        """Money moved after it was found. An older entry that arrives late only shows that none was lost."""
        is_later = last.day >= day_of(self.opened_at) and last.day > self.row.day
        return is_later and last.payout_id == self.row.payout_id


_COLUMNS = ", ".join(FindingRow._fields)
_RECORDS = """jsonb_to_recordset($1) AS r(id bigint, ledger_reference text, kind text, amount numeric, currency text,
    loss numeric, detail text, day date, payout_id uuid, partner text)"""
_RECOVERED = """
    SELECT coalesce(sum(p.amount), 0) FROM payouts_posting AS p LEFT JOIN payouts_posting AS r ON r.id = p.reverses_id
    WHERE d.posted > 0 AND p.finding_id = d.id AND p.kind = 'recovered'
"""
# In one order, as people's actions lock them.
_STORED = f"""
    SELECT ledger_reference, id, outcome, closed_at IS NULL, opened_at, posted,
        ({_RECOVERED}), ({_RECOVERED} AND coalesce(r.posted_by, p.posted_by) = ''),
        posted > 0 AND EXISTS (SELECT FROM payouts_posting WHERE finding_id = d.id AND posted_by > ''), {_COLUMNS}
    FROM payouts_discrepancy AS d
    WHERE id = ANY(ARRAY(
        SELECT id FROM unnest($1::text[]) AS given, LATERAL (
            SELECT id FROM payouts_discrepancy WHERE ledger_reference = given AND ledger_reference > '' OFFSET 0) AS f))
    ORDER BY id FOR NO KEY UPDATE
"""
_CLEAR = f"UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $2 WHERE id = ANY($1::bigint[])"
_REOPEN = """
    UPDATE payouts_discrepancy SET outcome = '', outcome_amount = NULL, reason = '', decided_by = '', approved_by = '',
        approval_id = NULL, closed_at = NULL
    WHERE id = ANY($1::bigint[])
"""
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
    split = -len(FindingRow._fields)
    for reference, *columns in db.execute(_STORED, [list(references)]):
        stored[reference].append(_StoredFinding._make([*columns[:split], FindingRow(*columns[split:])]))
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
    reopened: list[int] = field(default_factory=list)
    settled: dict[int, date] = field(default_factory=dict)
    unsettled: list[int] = field(default_factory=list)

    def keep(self, reference: str, row: FindingRow, stored: Sequence[_StoredFinding]) -> None:
        """One that only changes its figures, or that has people's postings, keeps its number, owner and notes."""
        self.cleared += [each.id for each in stored if each.is_written_off and each.row.debt != row.debt]
        current = next((each for each in stored if each.is_open), None)
        earlier = [each for each in stored if not each.is_open and each.row.debt == row.debt]
        is_dealt_with = any(
            each.outcome != DiscrepancyOutcome.CLEARED and each.row.amount >= row.amount for each in earlier
        )
        if current and current.row.debt == row.debt:
            row = current.amended_to(row)
            # An outcome that waits for approval was proposed for the old amount.
            if not (current.outcome and current.row.amount != row.amount):
                self.amended |= {current.id: row} if row != current.row else {}
                return
        if current:
            self.cleared.append(current.id)
        self.unsettled += [each.id for each in earlier[-1:] if each.recovered and each.row.amount == row.amount]
        if is_dealt_with:
            return
        posted_to = [each for each in stored if each.posted and each.row.debt == row.debt]
        if posted_to and (same := posted_to[-1]).outcome != DiscrepancyOutcome.EXPLAINED and same.goes_on_as(row):
            self.reopened.append(same.id)
            self.amended[same.id] = same.amended_to(row)
        else:
            self.opened.append({"ledger_reference": reference, **row._asdict()})

    def end(self, stored: Sequence[_StoredFinding], last: LastEntry | None) -> None:
        self.cleared += [each.id for each in stored if each.is_open or each.is_written_off]
        for each in [each for each in stored if each.is_open] or stored[-1:]:  # even if it was written off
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
        if self.reopened:
            db.execute(_REOPEN, [self.reopened])
        if self.amended:
            db.execute(_AMEND, [_json([{"id": id_, **row._asdict()} for id_, row in self.amended.items()])])
            postings.restate(self.amended)
        if self.opened:
            db.execute(_OPEN, [_json(self.opened), now])


def _json(rows: list[dict[str, object]]) -> str:
    return msgspec.json.encode(rows).decode()
