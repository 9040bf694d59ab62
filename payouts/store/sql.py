"""The one SQL statement that writes changes: each payout, if its version is unchanged, with all of its rows.

It has a part for each kind of row that the changes hold, and no others, since every part costs time.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
from django.conf import settings
from django.db import connection
from django.db.models import Model

from payouts import models
from payouts.policy import change as rows
from payouts.policy import snapshot
from payouts.policy.canaries import CanaryRow
from payouts.policy.change import Change
from payouts.store import search_terms
from payouts.store.search_terms import TermRow

MAX_UNRECOGNISED_ALERTS = 5  # open at one partner
SHORTEST_REST, LONGEST_REST = "1 minute", "15 minutes"  # of a dry wallet, before it is tried again
CLEARED = "outcome = 'cleared', outcome_amount = NULL, reason = '', decided_by = ''"  # a discrepancy's columns

_encode = msgspec.json.Encoder().encode

# A payout's columns, by when they are written. Each field of the snapshot must be in one list, or it is never stored.
FIXED_COLUMNS = (
    *("id", "reference", "amount", "currency", "created_at", "watched", "narration", "purpose"),
    *("sender", "metadata", "expires_at", "fingerprint", "counted_for_key", "loaded_by"),
)
ADDRESS_COLUMNS = ("recipient", "pinned_partner")  # only people change these, so other changes do not carry them
CHANGING_COLUMNS = (
    *("event_count", "tries", "state", "reason", "error_code", "reply", "partner", "resend_with"),
    *("overdue", "send_at", "check_at", "check_partner", "course"),
)
ORDER_COLUMNS = (*FIXED_COLUMNS, *ADDRESS_COLUMNS)  # what a payout has before the policy first sees it
CHANGING_TRANSFER_COLUMNS = ("closed", "failure_code", "partner_reference", "evidence", "milestones")

_INSERTED_COLUMNS = (*ORDER_COLUMNS, *CHANGING_COLUMNS)
_ATTRIBUTE_OF = {field.encode_name: field.name for field in msgspec.structs.fields(snapshot.Payout)}  # by column

# The feed is read in this order. A payout's later event never sorts before its earlier one, even where the later
# transaction has the lower id.
FEED_EPOCH = "(SELECT feed_epoch FROM payouts_installation WHERE id = 1)"
_THIS_TRANSACTION = f"pg_current_xact_id()::text::bigint + {FEED_EPOCH}"
# Ids are shared by the whole server, but a transaction that is seen to be in another database can add no event.
# A snapshot does not list the reader's own.
OLDEST_OPEN_HERE = """(
    SELECT least(pg_snapshot_xmax(now), pg_current_xact_id_if_assigned(), (
        SELECT id FROM pg_snapshot_xip(now) AS id WHERE id::xid NOT IN (
            SELECT backend_xid FROM pg_stat_get_activity(NULL) WHERE backend_xid IS NOT NULL
                AND datid <> (SELECT oid FROM pg_database WHERE datname = current_database()))
        ORDER BY id LIMIT 1))::text::bigint
    FROM pg_current_snapshot() AS now)"""
HORIZON = f"{OLDEST_OPEN_HERE} + {FEED_EPOCH}"  # no event before this position is still to be committed

_ONCE = "ON CONFLICT DO NOTHING"


def build(changes: Sequence[Change]) -> tuple[str, list[bytes]]:
    """The payouts must be all new or all stored. The statement returns the ids of those that it wrote."""
    is_new = changes[0].before.version == 0
    readdressed = changes if is_new else [change for change in changes if _is_readdressed(change)]
    changing = (*CHANGING_COLUMNS, *ADDRESS_COLUMNS) if readdressed else CHANGING_COLUMNS
    columns = _INSERTED_COLUMNS if is_new else ("id", "version", *changing)
    payouts = [{name: getattr(change.payout, _ATTRIBUTE_OF[name]) for name in columns} for change in changes]
    by_kind: dict[type, list[object]] = {}
    for change in changes:
        for row in change.rows:
            by_kind.setdefault(type(row), []).append(row)
    if readdressed:
        by_kind[TermRow] = [row for change in readdressed for row in search_terms.rows_of(change.payout)]
    kinds = tuple(kind for kind in _PARTS if kind in by_kind)
    return _sql(is_new, changing, kinds, any(map(_bears_on_sla, changes))), [
        _encode(payouts),
        *(_encode(by_kind[kind]) for kind in kinds),
    ]


def _is_readdressed(change: Change) -> bool:
    before, after = change.before, change.payout
    return after.recipient is not before.recipient or after.pinned_partner != before.pinned_partner


def _bears_on_sla(change: Change) -> bool:
    """A new transfer is not counted until its first send has ended."""
    stored = change.before.last_number
    return any(
        type(row) in (rows.CallRow, rows.RemovedTransferRow)
        or (type(row) is snapshot.Transfer and (row.number <= stored or row.loaded_by))
        for row in change.rows
    )


@cache
def _sql(is_new: bool, changing: tuple[str, ...], kinds: tuple[type, ...], bears_on_sla: bool) -> str:
    writers = _PARTS | _FIRST_PARTS if is_new else _PARTS
    parts = [f"written AS ({_insert_payouts() if is_new else _update_payouts(changing)})"]
    parts += [f"part{number} AS ({writers[kind](f'${number}')})" for number, kind in enumerate(kinds, 2)]
    if bears_on_sla:
        parts.append("uncounted AS (INSERT INTO payouts_uncounted (payout_id) SELECT id FROM written)")
    return f"WITH {', '.join(parts)} SELECT id::text FROM written"


def _records(parameter: str, model: type[Model], columns: Iterable[str]) -> str:
    types = {field.column: field.db_type(connection) for field in model._meta.concrete_fields} | {"payout_id": "uuid"}
    return f"jsonb_to_recordset({parameter}) AS r({', '.join(f'{name} {types[name]}' for name in columns)})"


def _insert_payouts() -> str:
    records = _records("$1", models.Payout, _INSERTED_COLUMNS)
    # In one order, so that two requests with the same references cannot deadlock.
    return f"""
        INSERT INTO payouts_payout ({", ".join(_INSERTED_COLUMNS)}, version, feed_position)
        SELECT *, 1, {_THIS_TRANSACTION} FROM {records} ORDER BY reference COLLATE "C"
        ON CONFLICT (reference) DO NOTHING RETURNING id, feed_position"""


def _update_payouts(changing: tuple[str, ...]) -> str:
    return f"""
        UPDATE payouts_payout AS p
        SET {", ".join(f"{name} = r.{name}" for name in changing)},
            version = p.version + 1, feed_position = greatest(p.feed_position, {_THIS_TRANSACTION})
        FROM {_records("$1", models.Payout, ["id", "version", *changing])}
        WHERE p.id = r.id AND p.version = r.version RETURNING p.id, p.feed_position"""


def _insert(parameter: str, model: type[Model], row: type[msgspec.Struct], ending: str, **more: str) -> str:
    stored = {field.column for field in model._meta.concrete_fields}
    columns = [name for name in row.__struct_fields__ if name in stored and name not in more]
    return f"""
        INSERT INTO {model._meta.db_table} ({", ".join([*columns, *more])})
        SELECT {", ".join([*(f"r.{name}" for name in columns), *more.values()])}
        FROM {_records(parameter, model, row.__struct_fields__)} JOIN written ON written.id = r.payout_id {ending}"""


def _transfers(parameter: str) -> str:
    # In order, so that one is closed before the next is opened.
    updates = ", ".join(f"{name} = excluded.{name}" for name in CHANGING_TRANSFER_COLUMNS)
    ending = f"ORDER BY r.number ON CONFLICT (payout_id, number) DO UPDATE SET {updates}"
    return _insert(parameter, models.Transfer, snapshot.Transfer, ending)


def _decisions(parameter: str) -> str:
    return f"""
        UPDATE payouts_decision AS d SET state = r.state, outcome = r.outcome
        FROM {_records(parameter, models.Decision, rows.DecisionRow.__struct_fields__)}
        JOIN written ON written.id = r.payout_id WHERE d.id = r.id"""


def _audit_entries(parameter: str) -> str:
    # In order, since several may have the same time.
    return f"""
        INSERT INTO payouts_auditentry (payout_id, at, actor, action, subject, detail)
        SELECT payout_id, at, actor, action, subject, detail
        FROM ROWS FROM (jsonb_to_recordset({parameter})
            AS (payout_id uuid, at timestamptz, actor text, action text, subject text, detail text)) WITH ORDINALITY
        JOIN written ON written.id = payout_id ORDER BY ordinality"""


def _alerts(parameter: str) -> str:
    # Or replies that all differ would raise one each. A kind that is left out is new again the next time.
    ending = f"""
        WHERE r.kind <> 'unrecognised' OR {MAX_UNRECOGNISED_ALERTS} > (
            SELECT count(*) FROM payouts_alert WHERE cleared_at IS NULL AND kind = r.kind AND partner = r.partner)
        {_ONCE}"""
    return _insert(parameter, models.Alert, rows.AlertRow, ending)


def _discrepancies(parameter: str) -> str:
    day = f"coalesce(r.day, (r.opened_at AT TIME ZONE '{settings.TIME_ZONE}')::date)"
    return _insert(parameter, models.Discrepancy, rows.DiscrepancyRow, _ONCE, day=day)


def _cleared_discrepancies(parameter: str) -> str:
    return f"""
        UPDATE payouts_discrepancy AS d SET {CLEARED}, closed_at = r.at
        FROM jsonb_to_recordset({parameter})
            AS r(payout_id uuid, transfer_number int, kind text, occurrence int, at timestamptz)
        JOIN written ON written.id = r.payout_id
        WHERE d.payout_id = r.payout_id AND d.closed_at IS NULL
            AND (d.transfer_number, d.kind, d.occurrence) = (r.transfer_number, r.kind, r.occurrence)"""


def _float_holds(parameter: str) -> str:
    # A refusal of a payout that the hold itself let go shuts it again. The longer it has lasted, the longer it rests.
    return f"""
        INSERT INTO payouts_floathold AS h
            (partner, currency, country, needed, check_at, opened_at, fails_later, is_suspected)
        SELECT DISTINCT ON (1, 2, 3) r.partner, r.currency, coalesce(held.country, r.country),
            r.needed, r.check_at, r.check_at, r.fails_later, r.is_suspected
        FROM jsonb_to_recordset({parameter}) AS r(payout_id uuid, partner text, country text, currency text,
            needed numeric, check_at timestamptz, sent_at timestamptz, fails_later boolean, is_suspected boolean)
        JOIN written ON written.id = r.payout_id
        LEFT JOIN payouts_floathold AS held
            ON (held.partner, held.currency) = (r.partner, r.currency) AND held.country IN ('', r.country)
        WHERE held.id IS NULL OR r.sent_at > held.check_at OR (held.is_suspected AND NOT r.is_suspected)
        ORDER BY 1, 2, 3, r.is_suspected, 4
        ON CONFLICT (partner, country, currency) DO UPDATE SET
            check_at = excluded.check_at, fails_later = excluded.fails_later, needed = excluded.needed,
            is_suspected = h.is_suspected AND excluded.is_suspected, topped_up = false, is_asked = false,
            balance = NULL, covered_to = NULL, trying = '[]', look_at = NULL,
            refuses_until = excluded.check_at
                + greatest(least(excluded.check_at - h.opened_at, '{LONGEST_REST}'), '{SHORTEST_REST}')"""


def _pauses(parameter: str) -> str:
    return f"""
        UPDATE partners_partner AS p
        SET paused = true, paused_reason = r.reason, changed_at = r.unless_changed_since + '1 microsecond'
        FROM jsonb_to_recordset({parameter})
            AS r(payout_id uuid, partner text, reason text, unless_changed_since timestamptz)
        JOIN written ON written.id = r.payout_id
        WHERE p.slug = r.partner AND NOT p.paused AND p.changed_at <= r.unless_changed_since"""


def _lost_transfers(parameter: str) -> str:
    return f"""
        UPDATE payouts_installation AS i SET paused = true, lost_at = r.partner
        FROM jsonb_to_recordset({parameter}) AS r(payout_id uuid, partner text, recovery_began_at timestamptz)
        JOIN written ON written.id = r.payout_id
        WHERE i.lost_at = '' AND i.recovery_began_at IS NOT DISTINCT FROM r.recovery_began_at"""


def _removed_transfers(parameter: str) -> str:
    return f"""
        DELETE FROM payouts_transfer AS t USING jsonb_to_recordset({parameter}) AS r(payout_id uuid, number int)
        JOIN written ON written.id = r.payout_id WHERE (t.payout_id, t.number) = (r.payout_id, r.number)"""


_PARTS: dict[type, Any] = {
    snapshot.Transfer: _transfers,
    rows.CallRow: lambda parameter: _insert(parameter, models.Call, rows.CallRow, ""),
    rows.EventRow: lambda parameter: _insert(
        parameter, models.Event, rows.EventRow, "", feed_position="written.feed_position"
    ),
    rows.AlertRow: _alerts,
    rows.AlertPayoutRow: lambda parameter: _insert(parameter, models.AlertPayout, rows.AlertPayoutRow, ""),
    rows.DiscrepancyRow: _discrepancies,
    rows.ClearedRow: _cleared_discrepancies,
    rows.FloatHoldRow: _float_holds,
    TermRow: lambda parameter: _insert(parameter, models.SearchTerm, TermRow, _ONCE),
    rows.AuditRow: _audit_entries,
    rows.DecisionRow: _decisions,
    CanaryRow: lambda parameter: _insert(parameter, models.CanaryCheck, CanaryRow, _ONCE),
    rows.PauseRow: _pauses,
    rows.LostTransferRow: _lost_transfers,
    rows.HistoryMarkRow: lambda parameter: _insert(parameter, models.HistoryMark, rows.HistoryMarkRow, _ONCE),
    rows.RemovedTransferRow: _removed_transfers,
}
# A new payout has no rows for these to clash with, and looking for a clash doubles the work on each index.
_FIRST_PARTS: dict[type, Any] = {
    snapshot.Transfer: lambda parameter: _insert(parameter, models.Transfer, snapshot.Transfer, ""),
    TermRow: lambda parameter: _insert(parameter, models.SearchTerm, TermRow, ""),
}
