"""Changing stored lines. Their sums move with them, in the same statement."""

from collections.abc import Callable, Sequence
from datetime import date

import msgspec
from django.db import transaction
from django.db.models import Max

from payouts.base import clock
from payouts.base.calendar import next_month
from payouts.models import SignOff, Statement
from payouts.policy.states import LineKind, LineStatus
from payouts.store import db
from payouts.store.sql import CLEARED

DELETED_AT_ONCE = 1_000  # each may be a transfer for the policy, in the same transaction

_UPDATE = f"""
    WITH changed AS (
        UPDATE payouts_line AS l
        SET status = r.status, kind = coalesce(r.kind, l.kind),
            payout_id = CASE WHEN r.status <> 'itemised' THEN coalesce(r.payout_id, l.payout_id) END,
            transfer_number = CASE WHEN r.status <> 'itemised' THEN coalesce(r.transfer_number, l.transfer_number) END,
            is_other_account = coalesce(r.is_other_account, l.is_other_account)
        FROM jsonb_to_recordset($1) AS r(statement_id bigint, number int, status text, kind text,
                payout_id uuid, transfer_number int, is_other_account bool),
            LATERAL (
                SELECT * FROM payouts_line WHERE (statement_id, number) = (r.statement_id, r.number) OFFSET 0) AS was
        WHERE (l.statement_id, l.number) = (r.statement_id, r.number) AND (was.status <> r.status OR r.kind IS NOT NULL)
        RETURNING l.*, was.kind AS old_kind, was.status AS old_status),
    cleared AS (
        UPDATE payouts_discrepancy AS d SET {CLEARED}, closed_at = $3 FROM changed AS c
        WHERE c.old_status = 'unknown' AND c.status <> 'unknown' AND d.closed_at IS NULL AND d.outcome <> 'cleared'
            AND (d.statement_id, d.line_number) = (c.statement_id, c.number))
    INSERT INTO payouts_linesum (statement_id, day, month, currency, kind, status, count, amount, fee)
    SELECT statement_id, day, greatest(month, ($2::jsonb ->> currency)::date), currency, side.kind, side.status,
        sum(sign), sum(sign * amount), sum(sign * fee)
    FROM changed, LATERAL (VALUES (1, kind, status), (-1, old_kind, old_status)) AS side(sign, kind, status)
    GROUP BY 1, 2, 3, 4, 5, 6
"""
_DELETE = f"""
    WITH gone AS (DELETE FROM payouts_line WHERE statement_id = $1 AND number > $2 AND number <= $3 RETURNING *),
    cleared AS (
        UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $4
        WHERE statement_id = $1 AND line_number > $2 AND line_number <= $3
            AND outcome <> 'cleared' AND closed_at IS NULL)
    SELECT DISTINCT t.payout_id::text, t.number FROM gone, LATERAL (
        SELECT * FROM payouts_transfer WHERE (payout_id, number) = (gone.payout_id, gone.transfer_number) OFFSET 0) AS t
    WHERE t.evidence ? 'stated'
"""


class LineUpdate(msgspec.Struct, omit_defaults=True):
    """What is left out stays as it is."""

    statement_id: int
    number: int
    status: LineStatus
    kind: LineKind | None = None
    payout_id: str | None = None
    transfer_number: int | None = None
    is_other_account: bool | None = None


def update(partner: str, updates: Sequence[LineUpdate]) -> None:
    """A line that is no longer unknown has its discrepancy cleared."""
    if updates:
        given = [msgspec.json.encode(each).decode() for each in (updates, first_open_months(partner))]
        db.execute(_UPDATE, [*given, clock.now()])


def first_open_months(partner: str) -> dict[str, date]:
    """By currency, where any month is signed off."""
    last = SignOff.objects.filter(partner=partner).values_list("currency").annotate(Max("month"))
    return {currency: next_month(month) for currency, month in last}


def delete_lines(statement: Statement, then: Callable[[list[tuple[str, int]], float], None] | None = None) -> None:
    """Of a statement that does not count, some to a transaction.

    `then` runs in each, with the transfers that those lines had changed, and the share that is done.
    """
    last = statement.lines.aggregate(last=Max("number", default=0))["last"]
    for after in range(0, last, DELETED_AT_ONCE):
        with transaction.atomic():
            transfers = db.execute(_DELETE, [statement.pk, after, after + DELETED_AT_ONCE, clock.now()])
            if then:
                then(transfers, after / last)
    statement.sums.all().delete()
