"""Changing stored lines. Their sums move with them, in the same statement."""

from collections.abc import Callable, Sequence
from datetime import date

import msgspec
from django.db import transaction
from django.db.models import Max

from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import next_month
from payouts.models import SignOff, Statement
from payouts.policy.states import LineKind, LineStatus
from payouts.store import db
from payouts.store.sql import CLEARED

DELETED_AT_ONCE = 1_000  # each may be a transfer for the policy, in the same transaction

_HAS_TRANSFER = "r.status <> 'itemised' AND r.is_released IS NULL"
_UPDATE = f"""
    WITH changed AS (
        UPDATE payouts_line AS l
        SET status = r.status, kind = coalesce(r.kind, l.kind),
            payout_id = CASE WHEN {_HAS_TRANSFER} THEN coalesce(r.payout_id, l.payout_id) END,
            transfer_number = CASE WHEN {_HAS_TRANSFER} THEN coalesce(r.transfer_number, l.transfer_number) END,
            is_other_account = coalesce(r.is_other_account, l.is_other_account),
            sent_month = CASE WHEN NOT ({_HAS_TRANSFER}) THEN NULL WHEN r.payout_id IS NULL THEN l.sent_month ELSE (
                SELECT nullif(
                    date_trunc('month', (milestones ->> 'began_at')::timestamptz AT TIME ZONE $4)::date,
                    date_trunc('month', l.day::timestamp)::date)
                FROM payouts_transfer WHERE (payout_id, number) = (r.payout_id, r.transfer_number)) END
        FROM jsonb_to_recordset($1) AS r(statement_id bigint, number int, status text, kind text,
                payout_id uuid, transfer_number int, is_other_account bool, is_released bool),
            LATERAL (
                SELECT * FROM payouts_line WHERE (statement_id, number) = (r.statement_id, r.number) OFFSET 0) AS was
        WHERE (l.statement_id, l.number) = (r.statement_id, r.number) AND (was.status <> r.status OR r.kind IS NOT NULL)
        RETURNING l.*, was.kind AS old_kind, was.status AS old_status, was.sent_month AS old_sent_month),
    cleared AS (
        UPDATE payouts_discrepancy AS d SET {CLEARED}, closed_at = $3 FROM changed AS c
        WHERE c.old_status = 'unknown' AND c.status <> 'unknown' AND d.closed_at IS NULL AND d.outcome <> 'cleared'
            AND (d.statement_id, d.line_number) = (c.statement_id, c.number))
    INSERT INTO payouts_linesum
        (statement_id, day, month, currency, kind, status, sent_month, sent_currency, count, amount, fee, sent_amount)
    SELECT statement_id, day, coalesce(($2::jsonb ->> (currency || to_char(month, ' YYYY-MM')))::date, month), currency,
        side.kind, side.status, side.sent_month, nullif(sent_currency, currency),
        sum(sign), sum(sign * amount), sum(sign * fee),
        coalesce(sum(sign * sign(amount) * sent_amount) FILTER (WHERE sent_currency <> currency), 0)
    FROM changed, LATERAL (
        VALUES (1, kind, status, sent_month), (-1, old_kind, old_status, old_sent_month)
    ) AS side(sign, kind, status, sent_month)
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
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
    is_released: bool = False  # its transfer is gone


def update(partner: str, updates: Sequence[LineUpdate]) -> None:
    """A line that is no longer unknown has its discrepancy cleared."""
    if updates:
        moved = {f"{currency} {month:%Y-%m}": to for (currency, month), to in next_open_months(partner).items()}
        given = [msgspec.json.encode(each).decode() for each in (updates, moved)]
        db.execute(_UPDATE, [*given, clock.now(), Partner.objects.get(slug=partner).statement_zone.key])


def next_open_months(partner: str) -> dict[tuple[str, date], date]:
    """For each currency and month that is signed off, the month that takes what comes later."""
    found: dict[tuple[str, date], date] = {}
    for currency, month in SignOff.objects.filter(partner=partner).order_by("-month").values_list("currency", "month"):
        found[currency, month] = found.get((currency, next_month(month)), next_month(month))
    return found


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
