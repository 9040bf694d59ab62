"""Brings the findings of some references into line with their entries and payouts."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import msgspec
from django.db import transaction

from partners.codes import in_decimals
from payouts.base import clock
from payouts.events.feed import ENDINGS
from payouts.models import DiscrepancyOutcome
from payouts.policy.ledger import BookedAmount, add_up
from payouts.policy.states import NOT_OVER, State
from payouts.reconcile.ledger.coverage import day_of, start_of
from payouts.reconcile.ledger.findings import PayoutOutline, findings_of
from payouts.reconcile.ledger.marks import mark, tell_payouts
from payouts.store import db
from payouts.store.sql import CLEARED


class MatchingBasis(NamedTuple):
    """What findings rest on, besides entries and payouts."""

    lag: timedelta
    covered: set[date]
    without_history: Sequence[date]


class _OurSide(NamedTuple):
    id: UUID
    partner: str | None
    is_stopped: bool  # by a refund, as far as the policy has noted
    outline: PayoutOutline


class _FindingRow(NamedTuple):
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
    def facts(self) -> tuple[object, ...]:
        return self.kind, self.amount, self.currency, self.loss


class _StoredFinding(NamedTuple):
    id: int
    is_open: bool
    is_proposed: bool
    row: _FindingRow


_COLUMNS = ", ".join(_FindingRow._fields)
_RECORDS = """jsonb_to_recordset($1) AS r(id bigint, ledger_reference text, kind text, amount numeric, currency text,
    loss numeric, detail text, day date, payout_id uuid, partner text)"""
# OFFSET has each reference looked up by its index, whatever stale statistics say of a table that has just filled.
_PAYOUTS = """
    SELECT reference, id, partner, course ? 'ledger_refund_noted', state, amount, currency, created_at,
        CASE WHEN state <> 'paid' THEN (
            SELECT coalesce(max(at) FILTER (WHERE type = ANY($2::text[])), min(at))
            FROM payouts_event WHERE payout_id = p.id) END,
        (course ->> 'told_short_return')::numeric, course ? 'replaced_by',
        EXISTS (SELECT FROM payouts_recall WHERE replacement_id = p.id)
    FROM unnest($1::text[]) AS given, LATERAL (SELECT * FROM payouts_payout WHERE reference = given OFFSET 0) AS p
"""
_ENTRIES = """
    SELECT reference, day, type, amount, currency FROM unnest($1::text[]) AS given,
        LATERAL (SELECT * FROM payouts_ledgerentry WHERE reference = given AND counts OFFSET 0) AS e
"""
_FINDINGS = f"""
    SELECT ledger_reference, id, closed_at IS NULL, outcome <> '', {_COLUMNS} FROM unnest($1::text[]) AS given,
        LATERAL (
            SELECT * FROM payouts_discrepancy WHERE ledger_reference = given AND ledger_reference > '' OFFSET 0) AS d
    WHERE outcome <> '{DiscrepancyOutcome.CLEARED}'
"""
_CLEAR = f"UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $2 WHERE id = ANY($1::bigint[]) AND closed_at IS NULL"
_OPEN = f"""
    INSERT INTO payouts_discrepancy (ledger_reference, {_COLUMNS}, opened_at)
    SELECT ledger_reference, {_COLUMNS}, $2 FROM {_RECORDS} ON CONFLICT DO NOTHING
"""
_AMEND = f"""
    UPDATE payouts_discrepancy AS d SET {", ".join(f"{name} = r.{name}" for name in _FindingRow._fields)}
    FROM {_RECORDS} WHERE d.id = r.id AND d.closed_at IS NULL
"""


def judge(references: Sequence[str], basis: MatchingBasis) -> set[date]:
    """Returns the days on which their payouts were made. The caller holds the matching's lock."""
    now, given = clock.now(), list(dict.fromkeys(references))
    payouts = {
        reference: _OurSide(id_, partner, is_stopped, PayoutOutline(State(state), *rest))
        for reference, id_, partner, is_stopped, state, *rest in db.execute(_PAYOUTS, [given, ENDINGS])
    }
    entries, days = defaultdict(list), defaultdict(list)
    for reference, day, *booked in db.execute(_ENTRIES, [given]):
        entries[reference].append(BookedAmount(*booked))
        days[reference].append(day)

    wanted, waiting, untold = dict[str, _FindingRow](), dict[str, datetime](), []
    for reference in given:
        ours, booked_on = payouts.get(reference), days[reference]
        if not (ours or (booked_on and min(booked_on) not in basis.without_history)):
            continue
        payout = ours.outline if ours else None
        ledger = add_up(entries[reference], payout.currency if payout else "")
        if ours and payout and payout.state in NOT_OVER:
            untold += [reference] * (ours.is_stopped != ledger.is_refunded(payout.amount, payout.currency))
        day = day_of(payout.created_at) if payout else min(booked_on)
        booked_at = start_of(max(booked_on, default=day))
        for found in findings_of(ledger, payout, booked_at=booked_at, is_covered=day in basis.covered, lag=basis.lag):
            if found.due_at <= now:
                wanted[reference] = _FindingRow(
                    *(found.kind, in_decimals(found.amount, found.currency), found.currency, found.loss, found.detail),
                    *(day, ours.id if ours else None, ours.partner if ours else None),
                )
                break
            waiting.setdefault(reference, found.due_at)

    tell_payouts(untold)
    with transaction.atomic():
        _store(given, wanted, now)
        mark(list(waiting), list(waiting.values()))
    return {day_of(each.outline.created_at) for each in payouts.values()}


def _store(references: list[str], wanted: dict[str, _FindingRow], now: datetime) -> None:
    """One that only changes its figures keeps its number, owner and notes."""
    stored = defaultdict(list)
    for reference, id_, is_open, is_proposed, *columns in db.execute(_FINDINGS, [references]):
        stored[reference].append(_StoredFinding(id_, is_open, is_proposed, _FindingRow(*columns)))
    cleared, amended = [], []
    for reference, known in stored.items():
        row = wanted.pop(reference, None)
        if row and any(each.row.facts == row.facts for each in known if not each.is_open):
            row = None  # people have closed it
        for each in (each for each in known if each.is_open):
            if row and _may_become(each, row):
                amended += [{"id": each.id, **row._asdict()}] * (row != each.row)
                row = None
            else:
                cleared.append(each.id)
        if row:
            wanted[reference] = row
    if cleared:
        db.execute(_CLEAR, [cleared, now])
    if amended:
        db.execute(_AMEND, [msgspec.json.encode(amended).decode()])
    if opened := [{"ledger_reference": reference, **row._asdict()} for reference, row in wanted.items()]:
        db.execute(_OPEN, [msgspec.json.encode(opened).decode(), now])


def _may_become(stored: _StoredFinding, row: _FindingRow) -> bool:
    """An outcome that waits for approval was proposed for the old amount, and a posting was for the old debtor."""
    old = stored.row
    is_same_debt = (old.kind, old.currency, (old.loss or 0) > 0) == (row.kind, row.currency, (row.loss or 0) > 0)
    return is_same_debt and not (stored.is_proposed and old.amount != row.amount)
