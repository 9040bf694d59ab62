"""What the records that a restore replaces know, and neither the backup nor any partner does."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from msgspec.structs import replace

from payouts import store
from payouts.base import clock
from payouts.models import ApiKey, Payout
from payouts.policy.facts import Reevaluate
from payouts.policy.states import NOT_OVER, LostEnding
from payouts.recovery import detection
from payouts.recovery.actions import PAYOUTS_AT_ONCE, start_after_restore
from payouts.store import db
from payouts.store.registry import load_registry

# These records may be an earlier or a later version's, so no model is used to read them.
_INSTALLATION = """
    SELECT identity::text, (SELECT max(at) FROM payouts_auditentry), database_mark FROM payouts_installation
"""
_KEYS = """
    SELECT digest, revoked_at IS NOT NULL, to_jsonb(k) ->> 'suspended_at' IS NOT NULL FROM payouts_apikey AS k
"""
_ENDINGS = """
    SELECT * FROM (
        SELECT reference, CASE
            WHEN course ?| '{paid_outside,said_paid_outside}' THEN 'paid_outside'
            WHEN course ? 'refunded' THEN 'refunded'
            WHEN state IN ('failed', 'cancelled') THEN state
            WHEN course ? 'stop_request' THEN course -> 'stop_request' ->> 'state'
            WHEN course ? 'ledger_refund_noted' AND state NOT IN ('paid', 'returned') THEN 'refunded_in_ledger'
            END AS ending
        FROM payouts_payout WHERE NOT watched) AS each
    WHERE ending IS NOT NULL
"""
# Where two runs read different endings the last of these wins, so that no caller is told to refund what was paid.
_PRECEDENCE = (
    LostEnding.REFUNDED_IN_LEDGER,
    LostEnding.FAILED,
    LostEnding.CANCELLED,
    LostEnding.REFUNDED,
    LostEnding.PAID_OUTSIDE,
)


class ReplacedRecords(NamedTuple):
    identity: str
    last_logged_at: datetime | None
    working_keys: list[str]  # by digest
    revoked_keys: list[str]
    active_users: list[int]
    endings: dict[str, LostEnding]  # by reference


def read_replaced(note: Path) -> list[ReplacedRecords]:
    """Before the backup is loaded: the present records, after any that an interrupted restore left in `note`.

    All are written there in turn. The caller deletes it once they are carried over.
    """
    found = msgspec.json.decode(note.read_bytes(), type=list[ReplacedRecords]) if note.exists() else []
    if present := _read_present():
        found.append(present)
    draft = note.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode([each._replace(working_keys=[]) for each in found]))  # they may go stale
    draft.replace(note)
    return found


def continues_backup(replaced: ReplacedRecords) -> bool:
    """Once it is loaded: whether they went on from the backup. Others say nothing of what has happened since it."""
    ((identity, last_logged_at, _),) = db.execute(_INSTALLATION)
    is_older = last_logged_at and (replaced.last_logged_at is None or replaced.last_logged_at < last_logged_at)
    return identity == replaced.identity and not is_older


def start_recovery_from(replaced: list[ReplacedRecords], backup_name: str) -> dict[str, LostEnding]:
    """Returns the endings of the payouts that the backup does not have.

    No worker may be running: a payout takes its ending only as its search opens, and a worker would open that first.
    """
    with transaction.atomic():
        start_after_restore("payoutdesk restore", backup_name)
        for records in replaced:
            _carry_over_access(records)
    endings = (pair for records in replaced for pair in records.endings.items())
    return _carry_over_endings(dict(sorted(endings, key=lambda pair: _PRECEDENCE.index(pair[1]))))


def _read_present() -> ReplacedRecords | None:
    if not (installation := db.execute(_INSTALLATION)):
        return None
    identity, last_logged_at, database_mark = installation[0]
    keys = db.execute(_KEYS)
    working_keys = [digest for digest, is_revoked, is_suspended in keys if not (is_revoked or is_suspended)]
    return ReplacedRecords(
        identity=identity,
        last_logged_at=last_logged_at,
        # A copy that has had no recovery, such as an interrupted restore leaves, may have brought a revoked key back.
        working_keys=[] if detection.is_another_database(database_mark) else working_keys,
        revoked_keys=[digest for digest, is_revoked, _ in keys if is_revoked],
        active_users=[id_ for (id_,) in db.execute("SELECT id FROM auth_user WHERE is_active")],
        endings={reference: LostEnding(ending) for reference, ending in db.execute(_ENDINGS)},
    )


def _carry_over_access(replaced: ReplacedRecords) -> None:
    ApiKey.objects.filter(digest__in=replaced.revoked_keys, revoked_at=None).update(revoked_at=clock.now())
    ApiKey.objects.filter(digest__in=replaced.working_keys).update(suspended_at=None)
    User.objects.filter(is_active=True).exclude(pk__in=replaced.active_users).update(is_active=False)


def _carry_over_endings(endings: dict[str, LostEnding]) -> dict[str, LostEnding]:
    """In many short transactions."""
    context, lacking = load_registry().context, dict[str, LostEnding]()
    assert context.recovery
    context = replace(context, recovery=replace(context.recovery, endings=endings))
    references = sorted(endings)
    for at in range(0, len(references), PAYOUTS_AT_ONCE):
        some = references[at : at + PAYOUTS_AT_ONCE]
        states = dict(Payout.objects.filter(reference__in=some).values_list("reference", "state"))
        lacking |= {each: endings[each] for each in some if each not in states}
        still_open = [each for each, state in states.items() if state in NOT_OVER]
        rows = store.select("WHERE reference = ANY($1::text[])", [still_open])
        store.apply_despite_races(rows, Reevaluate(), context)
    return lacking
