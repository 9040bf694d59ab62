"""Counts each changed payout again from the books, and moves the sums by the difference, in one transaction."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

from django.db import transaction

from payouts.models import CountedAttempt, CountedTransfer, SumsState
from payouts.sla import outages, sums
from payouts.sla.measures import Table
from payouts.store import db

BATCH = 2000  # payouts in one transaction, which must stay short for the event feed's sake
TURN_SECONDS = 1  # then other jobs get the worker

_CORRIDOR = "p.recipient ->> 'country', p.currency, p.recipient ->> 'method'"


def _milliseconds(since: str, until: str) -> str:
    return f"""CASE WHEN m.{until} IS NOT NULL THEN
        greatest(ceil(1000 * extract(epoch FROM m.{until} - m.{since})), 0)::bigint END"""


def _of_each(table: str, columns: str, key: str) -> str:
    """Looked up by key for each row so far, whatever stale statistics say of a table that has just filled."""
    return f"LATERAL (SELECT {columns} FROM {table} WHERE {key} OFFSET 0)"


_TRANSFERS = f"""
    unnest($2::uuid[]) AS given(id),
    {_of_each("payouts_payout", "id, recipient, currency, amount", "id = given.id")} AS p,
    {_of_each("payouts_transfer", "*", "payout_id = p.id")} AS t"""
_CALLS_OF_T = "payouts_call WHERE payout_id = p.id AND transfer_number = t.number"
# A watched sender may use a reference again after a failure, which is then the earlier send's and not the later one's.
_LATER_FAILURE = f"""coalesce(
    CASE WHEN c.began_at < c.last_at THEN (
        SELECT code FROM {_CALLS_OF_T} AND verdict = 'failed' AND authenticated
            AND began_at >= c.began_at AND began_at < c.last_at ORDER BY began_at, code LIMIT 1) END,
    CASE WHEN c.began_at = c.first_at OR c.began_at <= (t.evidence ->> 'failed_at')::timestamptz
        THEN t.failure_code END)"""

# The rows of the payouts in $2, in the order of their table's fields.
_FROM_THE_BOOKS: dict[Table, str] = {
    CountedAttempt: f"""
        SELECT p.id, c.began_at, t.partner, {_CORRIDOR}, c.id,
            coalesce(CASE WHEN c.verdict = 'accepted' THEN {_LATER_FAILURE} END, c.code, ''),
            CASE WHEN c.timed AND c.verdict <> 'never_sent' THEN c.duration_ms::bigint END, c.imported
        FROM {_TRANSFERS}, LATERAL (
            SELECT id, began_at, verdict, code, timed, duration_ms, imported, observation_id,
                array_agg(rereads) OVER () AS superseded, min(began_at) OVER () AS first_at,
                max(began_at) FILTER (WHERE verdict NOT IN ('never_sent', 'refused')) OVER () AS last_at
            FROM {_CALLS_OF_T} AND kind = 'send') AS c
        WHERE array_position(superseded, c.id) IS NULL
            AND NOT (c.verdict = 'never_sent' AND c.code IS NULL AND c.observation_id IS NULL)""",
    CountedTransfer: f"""
        SELECT p.id, m.began_at, t.partner, {_CORRIDOR}, t.number, coalesce(m.outcome, 'open'), p.amount,
            m.is_owed IS TRUE, CASE WHEN t.evidence ? 'sends' THEN {_milliseconds("began_at", "final_at")} END,
            m.unsure_at IS NOT NULL, {_milliseconds("unsure_at", "sure_at")}, coalesce(made.calls, '{{}}')
        FROM {_TRANSFERS},
            jsonb_to_record(t.milestones) AS m(
                began_at timestamptz, outcome text, is_owed bool,
                final_at timestamptz, unsure_at timestamptz, sure_at timestamptz),
            LATERAL (
                SELECT jsonb_object_agg(name, count) AS calls FROM (
                    SELECT kind || ':' || coalesce(code, '') AS name, count(*)
                    FROM {_CALLS_OF_T} AND rereads IS NULL GROUP BY 1) AS kinds
            ) AS made
        WHERE made.calls IS NOT NULL OR m.unsure_at IS NOT NULL""",
}
_TAKE = """
    DELETE FROM payouts_uncounted WHERE id = ANY(ARRAY(SELECT id FROM payouts_uncounted ORDER BY id LIMIT $1))
    RETURNING payout_id::text
"""
_OLDEST = "SELECT statement_timestamp() - at FROM payouts_uncounted ORDER BY id LIMIT 1"
_BY_INDEX = "SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true)"


@contextmanager
def alone(*, wait: bool) -> Iterator[SumsState | None]:
    """A transaction in which nobody else changes the sums. None if somebody is, and we are not to wait."""
    with transaction.atomic():
        db.execute(_BY_INDEX)
        yield SumsState.objects.select_for_update(skip_locked=not wait).first()


def count_changes(seconds: float = float("inf"), *, wait: bool = True) -> bool:
    """Returns whether it stopped for lack of time."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        with alone(wait=wait) as state:
            if state is None:
                return False
            taken = [payout_id for (payout_id,) in db.execute(_TAKE, [BATCH])]
            recount(taken, state)
        if len(taken) < BATCH:
            return False
    return True


def lag() -> timedelta:
    """How long the oldest change has waited to be counted."""
    return next((waited for (waited,) in db.execute(_OLDEST)), timedelta())


def recount(payout_ids: list[str], state: SumsState) -> None:
    if not payout_ids:
        return
    for table in _FROM_THE_BOOKS:
        ((differences, moved),) = db.execute(_replace(table), [state.summed_until, list(set(payout_ids))])
        sums.add(differences, state)
        if table is CountedAttempt and moved:
            outages.find_again(moved)


@cache
def _replace(table: Table) -> str:
    """Returns the differences to the sums, and when the rows that changed were."""
    name, keys = table._meta.db_table, [field.column for field in table._meta.pk_fields]
    columns = [field.column for field in table._meta.concrete_fields]
    key, listed = ", ".join(map(str, keys)), ", ".join(map(str, columns))
    return f"""
        WITH fresh({listed}) AS ({_FROM_THE_BOOKS[table]}),
        stale AS (SELECT {listed} FROM {name} WHERE payout_id = ANY($2::uuid[])),
        come AS (TABLE fresh EXCEPT TABLE stale),
        gone AS (TABLE stale EXCEPT TABLE fresh),
        stored AS (
            INSERT INTO {name} ({listed}) TABLE come ON CONFLICT ({key})
            DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in columns)}),
        removed AS (
            DELETE FROM {name} WHERE ({key}) IN (SELECT {key} FROM gone EXCEPT SELECT {key} FROM come)),
        moved AS (SELECT *, 1 AS sign FROM come UNION ALL SELECT *, -1 FROM gone),
        summed AS (SELECT * FROM moved WHERE at < coalesce($1::timestamptz, 'infinity'))
        SELECT ({sums.differences(table, "summed")}), ({outages.TIMES_MOVED})"""
