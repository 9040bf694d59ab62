"""The one way to change a payout: load its snapshot, let the policy decide, and write if nobody else has."""

import logging
from collections.abc import Sequence
from datetime import timedelta

import msgspec
from django.db import transaction

from payouts import models
from payouts.base import clock
from payouts.policy import decide, parking
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Fact, Reply
from payouts.policy.ledger import BookedAmount, add_up
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import AlertKind, Reason
from payouts.store.db import execute, is_outage
from payouts.store.registry import load_registry
from payouts.store.sql import build

log = logging.getLogger(__name__)

MAX_RACES = 20  # tries of a write that other writers keep getting ahead of
PARKED_FOR = timedelta(minutes=10)  # then it is tried again, in case the bug has been fixed

# A payout's id, and the JSON of it, of its transfers and, if the ledger has a refund for it, of its entries.
PayoutJson = tuple[str, str, str | None, str | None]

_TRANSFERS = "SELECT json_agg(t ORDER BY number)::text FROM payouts_transfer AS t WHERE t.payout_id = p.id"
_ENTRIES = """
    SELECT json_agg(json_build_array(type, e.amount::text, e.currency))::text FROM payouts_ledgerentry AS e
    WHERE e.reference = p.reference AND counts HAVING bool_or(type = 'refund')
"""

# A partner's refusals take turns until they are committed, so only one is the first, across all workers.
_LOCK_FLOAT = "SELECT pg_advisory_xact_lock(hashtext('float'), hashtext($1))"
_FLOAT_HOLD = """
    SELECT 1 FROM payouts_floathold AS h JOIN payouts_payout AS p USING (currency)
    WHERE p.id = $1 AND h.partner = $2 AND h.country IN ('', p.recipient ->> 'country') AND NOT h.is_suspected
"""
# It keeps only the replies that are not stored: a worker without the bug may have stored one meanwhile.
_PARK = """
    WITH parked AS (
        UPDATE payouts_payout
        SET reason = $2, overdue = true, send_at = NULL, check_at = $3, version = version + 1,
            check_partner = coalesce(check_partner, partner), resend_with = NULL,
            course = course || jsonb_strip_nulls(jsonb_build_object(
                'parked_reason', nullif(reason, $2),
                'kept_replies', ($8::jsonb || coalesce(course -> 'kept_replies', '{}'))
                    - ARRAY(SELECT id::text FROM payouts_call WHERE payout_id = $1)))
        WHERE id = $1 RETURNING id, partner, concat($4::text, ':', partner) AS key),
    listed AS (INSERT INTO payouts_alertpayout (key, payout_id, message, at) SELECT key, id, $6, $7 FROM parked)
    INSERT INTO payouts_alert (key, kind, severity, partner, payout_id, message, opened_at)
    SELECT key, $4, $5, partner, id, $6, $7 FROM parked ON CONFLICT DO NOTHING
"""

_decode = msgspec.json.Decoder(Payout).decode
_decode_transfers = msgspec.json.Decoder(list[Transfer]).decode
_decode_entries = msgspec.json.Decoder(list[BookedAmount]).decode


def select(clauses: str, parameters: Sequence[object]) -> list[PayoutJson]:
    """`clauses` follow `FROM payouts_payout AS p`."""
    columns = f"id::text, row_to_json(p)::text, ({_TRANSFERS}), ({_ENTRIES})"
    return execute(f"SELECT {columns} FROM payouts_payout AS p {clauses}", parameters)


def snapshot_of(row: PayoutJson) -> Payout:
    _, payout_json, transfers_json, entries_json = row
    payout = _decode(payout_json)
    if transfers_json:
        payout.transfers = _decode_transfers(transfers_json)
    if entries_json:
        _note_entries(payout, entries_json)
    return payout


def read_ledger(payouts: Sequence[Payout]) -> None:
    """For payouts that were not loaded, or not just now."""
    sql = f"SELECT ({_ENTRIES}) FROM unnest($1::text[]) WITH ORDINALITY AS p(reference, place) ORDER BY place"
    for payout, (entries_json,) in zip(payouts, execute(sql, [[each.reference for each in payouts]]), strict=True):
        _note_entries(payout, entries_json or "[]")


def load(clauses: str, *parameters: object) -> list[Payout]:
    return [snapshot_of(row) for row in select(clauses, parameters)]


def get(payout_id: str) -> Payout:
    for payout in load("WHERE id = $1", payout_id):
        return payout
    raise models.Payout.DoesNotExist


def write(changes: Sequence[Change]) -> set[str]:
    """Returns the ids of the payouts that were written. The others have changed meanwhile, or already exist."""
    written: set[str] = set()
    for is_new in (True, False):
        if alike := [change for change in changes if (change.before.version == 0) is is_new]:
            sql, parameters = build(alike)
            written.update(id_ for (id_,) in execute(sql, [each.decode() for each in parameters]))
    for change in changes:
        change.payout.version += change.payout.id in written
    return written


def apply(payout_id: str, fact: Fact, context: PolicyContext | None = None) -> Payout:
    """A reply that is already stored changes nothing, so this may be repeated after a lost connection."""
    while True:
        payout = get(payout_id)
        if isinstance(fact, Reply) and models.Call.objects.filter(payout_id=payout_id, id=fact.id).exists():
            return payout
        change = decide(payout, [fact], context or load_registry().context, clock.now())
        if change.is_empty or write([change]):
            return change.payout


def apply_reply(payout_id: str, reply: Reply, context: PolicyContext | None = None) -> None:
    """Stores a reply, whatever bug it meets. Only an outage raises, and then it may be repeated."""
    try:
        with transaction.atomic():
            apply(payout_id, _with_float_state(payout_id, reply) if reply.lacks_funds else reply, context)
    except models.Payout.DoesNotExist:
        log.info("A reply came for a payout whose history has been withdrawn", extra={"payout": payout_id})
    except Exception as error:
        if is_outage(error):
            raise
        park(payout_id, error, [reply])


def apply_to_all(rows: list[PayoutJson], fact: Fact, context: PolicyContext) -> list[Change]:
    """Returns the changes that were written. A payout that raises is parked, and holds up no other."""
    if not rows:
        return []
    try:
        with transaction.atomic():
            now = clock.now()
            changes = [decide(snapshot_of(row), [fact], context, now) for row in rows]
            written = write([change for change in changes if not change.is_empty])
            return [change for change in changes if change.payout.id in written]
    except Exception as error:
        if is_outage(error):
            raise
        # The cause may only be a partner that is newer than `context`.
        current = load_registry().context
        if len(rows) == 1 and current.settings.keys() == context.settings.keys():
            park(rows[0][0], error)
            return []
    half = len(rows) // 2
    return apply_to_all(rows[:half], fact, current) + apply_to_all(rows[half:], fact, current)


def apply_despite_races(rows: list[PayoutJson], fact: Fact, context: PolicyContext) -> None:
    """For a sweep that passes each payout once. One that a worker changed meanwhile is loaded and tried again."""
    for _ in range(MAX_RACES):
        written = {change.payout.id for change in apply_to_all(rows, fact, context)}
        left = {row[0]: row for row in rows if row[0] not in written}
        # One that is parked has its own time to be tried again.
        reloaded = select(
            "WHERE id = ANY($1::uuid[]) AND reason IS DISTINCT FROM $2", [list(left), Reason.PARKED.value]
        )
        if not (rows := [row for row in reloaded if row != left[row[0]]]):
            return
    for payout_id, *_ in rows:
        log.warning("A sweep passed over a payout that kept changing under it", extra={"payout": payout_id})


def park(payout_id: str, error: Exception, replies: Sequence[Reply] = ()) -> None:
    """Sets aside a payout that the policy cannot handle, with its replies, and alerts. Its state stays as it is."""
    log.error("A payout raised, and is parked", exc_info=error, extra={"payout": payout_id})
    now, kind, message = clock.now(), AlertKind.FATAL, "A payout hit a bug, and is set aside. We keep trying it."
    kept = msgspec.json.encode(parking.keep(replies)).decode()
    execute(
        _PARK, [payout_id, Reason.PARKED.value, now + PARKED_FOR, kind.value, kind.severity.value, message, now, kept]
    )


def _note_entries(payout: Payout, entries_json: str) -> None:
    totals = add_up(_decode_entries(entries_json), payout.currency)
    payout.is_refunded_in_ledger = totals.is_refunded(payout.amount, payout.currency)


def _with_float_state(payout_id: str, reply: Reply) -> Reply:
    """Tells a refusal for lack of funds whether an earlier one has already held the wallet."""
    execute(_LOCK_FLOAT, [reply.partner])
    return msgspec.structs.replace(reply, float_is_held=bool(execute(_FLOAT_HOLD, [payout_id, reply.partner])))
