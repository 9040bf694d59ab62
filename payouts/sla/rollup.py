"""Keeps the SLA's sums by hour and by day.

Each changed payout is counted again from our records, and the sums move by the difference, in one transaction. A
rebuild works them out afresh, a step at a time. Meanwhile readers use the counted rows for what is yet to be summed.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache

import msgspec
from django.db import transaction

from payouts.base.calendar import EARLIEST, LATEST, Calendar, TimeUnit
from payouts.base.ids import first_id
from payouts.base.networks import network_sql
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import take_turn
from payouts.models import CountedAttempt, CountedTransfer, Payout, SlaSumsState
from payouts.sla import outages
from payouts.sla.measures import MEASURES, Table
from payouts.store import db

BATCH = 2000  # payouts in one transaction, which must stay short for the event feed's sake
ROWS_PER_STEP = 2000  # of each partner

# A transfer that notes no network went to the recipient that the next correction replaced.
_SENT_TO = """coalesce(t.provider, CASE WHEN p.version > 1 THEN (
    SELECT old_recipient ->> 'provider' FROM payouts_decision
    WHERE payout_id = p.id AND state = 'applied' AND old_recipient IS NOT NULL AND proposed_at >= t.opened_at
    ORDER BY proposed_at LIMIT 1) END, p.recipient ->> 'provider')"""
# The database's own locale may know the cases of no letters but ASCII's.
_CORRIDOR = f"p.recipient ->> 'country', p.currency, p.recipient ->> 'method', {network_sql(_SENT_TO)}"


def _milliseconds(since: str, until: str) -> str:
    return f"""CASE WHEN m.{until} IS NOT NULL THEN
        greatest(ceil(1000 * extract(epoch FROM m.{until} - m.{since})), 0)::bigint END"""


def _lateral_lookup(table: str, columns: str, key: str) -> str:
    """Looked up by key for each row so far, whatever stale statistics say of a table that has just filled."""
    return f"LATERAL (SELECT {columns} FROM {table} WHERE {key} OFFSET 0)"


_TRANSFERS = f"""
    unnest($2::uuid[]) AS given(id),
    {_lateral_lookup("payouts_payout", "*", "id = given.id")} AS p,
    {_lateral_lookup("payouts_transfer", "*", "payout_id = p.id")} AS t"""
_CALLS_OF_T = "payouts_call WHERE payout_id = p.id AND transfer_number = t.number"
_MAY_HAVE_CALLS = "(p.loaded_by IS NULL OR p.version > 1)"  # which spares a large load of history its lookups
# A watched sender may use a reference again after a failure, which is then the earlier send's and not the later one's.
_LATER_FAILURE = f"""coalesce(
    CASE WHEN c.began_at < c.last_at THEN (
        SELECT code FROM {_CALLS_OF_T} AND verdict = 'failed' AND authenticated
            AND began_at >= c.began_at AND began_at < c.last_at ORDER BY began_at, code LIMIT 1) END,
    CASE WHEN c.began_at = c.first_at OR c.began_at <= (t.evidence ->> 'failed_at')::timestamptz
        THEN t.failure_code END)"""
_CALLED = f"""
    SELECT c.id, NULL::int AS number, c.began_at,
        coalesce(CASE WHEN c.verdict = 'accepted' THEN {_LATER_FAILURE} END, c.code, '') AS code,
        CASE WHEN c.timed AND c.verdict <> 'never_sent' THEN c.duration_ms::bigint END AS reply_ms, c.imported
    FROM (
        SELECT id, began_at, verdict, code, timed, duration_ms, imported, observation_id,
            array_agg(rereads) OVER () AS superseded, min(began_at) OVER () AS first_at,
            max(began_at) FILTER (WHERE verdict NOT IN ('never_sent', 'refused')) OVER () AS last_at
        FROM {_CALLS_OF_T} AND kind = 'send') AS c
    WHERE {_MAY_HAVE_CALLS} AND array_position(superseded, c.id) IS NULL
        AND NOT (c.verdict = 'never_sent' AND c.code IS NULL AND c.observation_id IS NULL)"""
# Sends that are known from rows of history have no call, and nobody knows how long their replies took.
_LOADED = """
    SELECT lpad(to_hex(t.number::bigint << 32 | place), 32, '0')::uuid, t.number, (send ->> 'began_at')::timestamptz,
        coalesce(send ->> 'code', CASE WHEN t.evidence -> 'sends' -> -1 = send THEN t.failure_code END, ''), NULL, true
    FROM jsonb_array_elements(t.evidence -> 'sends') WITH ORDINALITY AS sends(send, place)
    WHERE t.loaded_by IS NOT NULL AND send ? 'is_loaded'"""

# The rows of the payouts in $2, in the order of their table's fields.
_COUNTED_ROWS: dict[Table, str] = {
    CountedAttempt: f"""
        SELECT p.id, a.began_at, t.partner, {_CORRIDOR}, a.id, a.number, a.code, a.reply_ms, a.imported
        FROM {_TRANSFERS}, LATERAL ({_CALLED} UNION ALL {_LOADED}) AS a""",
    CountedTransfer: f"""
        SELECT p.id, m.began_at, t.partner, {_CORRIDOR}, t.number, coalesce(m.outcome, 'open'), p.amount,
            m.is_owed IS TRUE, CASE WHEN t.evidence ? 'sends' THEN {_milliseconds("began_at", "final_at")} END,
            m.is_timed IS NOT FALSE, m.unsure_at IS NOT NULL,
            {_milliseconds("unsure_at", "sure_at")}, coalesce(made.calls, '{{}}'),
            (m.outcome = 'returned' AND p.course -> 'recalled' = to_jsonb(t.number)) IS TRUE
        FROM {_TRANSFERS},
            jsonb_to_record(t.milestones) AS m(
                began_at timestamptz, outcome text, is_owed bool, is_timed bool,
                final_at timestamptz, unsure_at timestamptz, sure_at timestamptz),
            LATERAL (
                SELECT jsonb_object_agg(name, count) AS calls FROM (
                    SELECT kind || ':' || coalesce(code, '') AS name, count(*)
                    FROM {_CALLS_OF_T} AND rereads IS NULL AND {_MAY_HAVE_CALLS} GROUP BY 1) AS kinds
            ) AS made
        WHERE made.calls IS NOT NULL OR m.unsure_at IS NOT NULL OR t.loaded_by IS NOT NULL""",
}
_TAKE = """
    DELETE FROM payouts_uncounted WHERE id = ANY(ARRAY(SELECT id FROM payouts_uncounted ORDER BY id LIMIT $1))
    RETURNING payout_id::text
"""
_OLDEST = "SELECT statement_timestamp() - at FROM payouts_uncounted ORDER BY id LIMIT 1"
_BY_INDEX = """
    SELECT set_config(name, 'off', true)
    FROM unnest('{jit, enable_seqscan, enable_bitmapscan, enable_memoize}'::text[]) AS name
"""

_UNITS = {measure.name: measure.units for measure in MEASURES}
_Difference = tuple[str, datetime, str, str, str, str, str, str, Decimal]
_decode = msgspec.json.Decoder(list[_Difference]).decode

_ADD = """
    INSERT INTO payouts_sum AS s (measure, span, start, partner, country, currency, method, provider, key, total)
    SELECT r ->> 0, r ->> 1, (r ->> 2)::timestamptz, r ->> 3, r ->> 4, r ->> 5, r ->> 6, r ->> 7, r ->> 8,
        (r ->> 9)::numeric
    FROM jsonb_array_elements($1) AS r
    ON CONFLICT (measure, span, partner, start, country, currency, method, provider, key)
    DO UPDATE SET total = s.total + excluded.total
"""

_TABLES = (CountedAttempt, CountedTransfer)
_AT_EACH_PARTNER = "partner = ANY(ARRAY(SELECT slug::text FROM partners_partner))"
_STEP_ENDS = """
    SELECT min((SELECT at FROM {} WHERE partner = slug AND at >= $1 ORDER BY at OFFSET $2 LIMIT 1))
    FROM partners_partner
"""
_DROP = f"""
    DELETE FROM payouts_sum
    WHERE measure = ANY($3::text[]) AND span = ANY($4::text[]) AND {_AT_EACH_PARTNER} AND start >= $1 AND start < $2
"""
_ROWS = f"(SELECT *, 1 AS sign FROM {{}} WHERE {_AT_EACH_PARTNER} AND at >= $1 AND at < $2)"


def keep_sums() -> None:
    """The job. It leaves the work to anyone who is at it already."""
    take_turn(Job.KEEP_SUMS, lambda: count_a_batch() | rebuild_step(wait=False) | find_networks_step())


def count_changes(seconds: float = float("inf")) -> None:
    """Until none is left, or for about so long."""
    until = time.monotonic() + seconds
    while _count_batch(wait=True) and time.monotonic() < until:
        pass


def count_a_batch() -> bool:
    """Unless somebody else is counting. Returns whether more may be left."""
    return _count_batch(wait=False)


def lag() -> timedelta:
    """How long the oldest change has waited to be counted."""
    return next((waited for (waited,) in db.execute(_OLDEST)), timedelta())


def recount(payout_ids: list[str], state: SlaSumsState) -> None:
    if not payout_ids:
        return
    for table in _COUNTED_ROWS:
        ((differences, moved),) = db.execute(_recount_sql(table), [state.summed_until, list(set(payout_ids))])
        _add_to_sums(differences, state)
        if table is CountedAttempt and moved:
            outages.recompute_outages(moved)


def rebuild(progress: Callable[[int], None] = lambda payouts: None) -> int:
    """Returns how many payouts there are."""
    start_rebuild()
    ids, after, done = Payout.objects.order_by("id").values_list("id", flat=True), first_id(EARLIEST), 0
    while batch := [str(each) for each in ids.filter(id__gt=after)[:BATCH]]:
        with _sums_locked(wait=True) as state:
            assert state
            recount(batch, state)
        after, done = batch[-1], done + len(batch)
        progress(done)
    SlaSumsState.objects.update(networks_from=None)
    finish_rebuild()
    count_changes()
    return done


def set_sums_zone(zone: str) -> None:
    SlaSumsState.objects.exclude(zone=zone).update(zone=zone, summed_until=EARLIEST)


def start_rebuild() -> None:
    SlaSumsState.objects.update(summed_until=EARLIEST)


def finish_rebuild() -> None:
    while rebuild_step():
        pass


def rebuild_step(*, wait: bool = True) -> bool:
    """Returns whether it took one, and more is left."""
    if not SlaSumsState.objects.exclude(summed_until=None).exists():
        return False
    with _sums_locked(wait=wait) as state:
        if state is None:
            return False
        _sum_next_rows(state)
        return state.summed_until is not None


def find_networks_step() -> bool:
    """Counts again a batch of the payouts from before an upgrade, the newest first. Returns whether more are left."""
    if not SlaSumsState.objects.exclude(networks_from=None).exists():
        return False
    with _sums_locked(wait=False) as state:
        if state is None or state.networks_from is None:
            return False
        older = Payout.objects.filter(id__lt=state.networks_from).order_by("-id")
        batch = list(older.values_list("id", flat=True)[:BATCH])
        recount([str(each) for each in batch], state)
        state.networks_from = batch[-1] if len(batch) == BATCH else None
        state.save()
        return state.networks_from is not None


@contextmanager
def _sums_locked(*, wait: bool) -> Iterator[SlaSumsState | None]:
    """A transaction in which nobody else changes the sums. None if somebody is, and we are not to wait."""
    with transaction.atomic():
        db.execute(_BY_INDEX)
        yield SlaSumsState.objects.select_for_update(skip_locked=not wait).first()


def _count_batch(*, wait: bool) -> bool:
    """Returns whether more may be left."""
    with _sums_locked(wait=wait) as state:
        if state is None:
            return False
        taken = [payout_id for (payout_id,) in db.execute(_TAKE, [BATCH])]
        recount(taken, state)
    return len(taken) == BATCH


@cache
def _recount_sql(table: Table) -> str:
    """Returns the differences to the sums, and when the rows that changed were."""
    name, keys = table._meta.db_table, [field.column for field in table._meta.pk_fields]
    columns = [field.column for field in table._meta.concrete_fields]
    key, listed = ", ".join(map(str, keys)), ", ".join(map(str, columns))
    return f"""
        WITH fresh({listed}) AS ({_COUNTED_ROWS[table]}),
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
        SELECT ({_differences_sql(table, "summed")}), ({outages.TIMES_MOVED})"""


def _differences_sql(table: Table, rows: str) -> str:
    """SQL for what `rows`, which are those of `table` with a `sign`, add to each quarter of an hour."""
    each = [
        f"""
        SELECT '{measure.name}' AS measure, date_bin('15 minutes', at, 'epoch') AS quarter,
            partner, country, currency, method, provider, ({measure.key})::text AS key,
            sum(sign * {measure.weight}) AS total
        FROM {rows} AS c {measure.join} WHERE {measure.condition} GROUP BY 2, 3, 4, 5, 6, 7, 8"""
        for measure in MEASURES
        if measure.table is table
    ]
    return f"""
        SELECT json_agg(
            json_build_array(measure, quarter, partner, country, currency, method, provider, key, total))::text
        FROM ({" UNION ALL ".join(each)}) AS each WHERE total <> 0"""


def _add_to_sums(differences: str | None, state: SlaSumsState) -> None:
    """The calendar is ours and not the database's, whose rules for a zone may be of another year."""
    if differences is None:
        return
    around = cache(Calendar(state.zone).around)
    totals = defaultdict[tuple[str | TimeUnit | datetime, ...], Decimal](Decimal)
    for measure, quarter, *place, total in _decode(differences):
        for unit in _UNITS[measure]:
            totals[measure, unit, around(unit, quarter)[0], *place] += total
    db.execute(_ADD, [msgspec.json.encode([(*key, total) for key, total in totals.items()]).decode()])


def _sum_next_rows(state: SlaSumsState) -> None:
    if (since := state.summed_until) is None:
        return
    ends = [db.execute(_STEP_ENDS.format(each._meta.db_table), [since, ROWS_PER_STEP])[0][0] for each in _TABLES]
    until = min((end + timedelta(microseconds=1) for end in ends if end), default=LATEST)
    db.execute(_DROP, [since, until, [measure.name for measure in MEASURES], [unit.value for unit in TimeUnit]])
    for table in _TABLES:
        ((found,),) = db.execute(_differences_sql(table, _ROWS.format(table._meta.db_table)), [since, until])
        _add_to_sums(found, state)
    outages.recompute_all_outages(since, until)
    state.summed_until = None if until == LATEST else until
    state.save()
