"""What the records that a restore replaces know, and neither the backup nor any partner does."""

from datetime import datetime
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from msgspec.structs import replace

from payouts import store
from payouts.base import clock
from payouts.models import ApiKey, Payout
from payouts.policy.facts import Reevaluate
from payouts.policy.states import NOT_OVER, LostEnding
from payouts.recovery.actions import PAYOUTS_AT_ONCE, start_after_restore
from payouts.store import db
from payouts.store.registry import load_registry

# These records may be an earlier or a later version's, so no model is used to read them.
_INSTALLATION = "SELECT identity::text, (SELECT max(at) FROM payouts_auditentry) FROM payouts_installation"
_KEYS = """
    SELECT digest, revoked_at IS NOT NULL, to_jsonb(k) ->> 'suspended_at' IS NOT NULL FROM payouts_apikey AS k
"""
_ENDINGS = """
    SELECT * FROM (
        SELECT reference, CASE
            WHEN course ?| '{paid_outside,said_paid_outside}' THEN 'paid_outside'
            WHEN course ? 'refunded' THEN 'refunded'
            WHEN state IN ('failed', 'cancelled') THEN state
            ELSE course -> 'stop_request' ->> 'state' END AS ending
        FROM payouts_payout WHERE NOT watched) AS each
    WHERE ending IS NOT NULL
"""


class ReplacedRecords(NamedTuple):
    identity: str
    last_logged_at: datetime | None
    working_keys: list[str]  # by digest
    revoked_keys: list[str]
    active_users: list[int]
    endings: dict[str, LostEnding]  # by reference


def read_replaced() -> ReplacedRecords | None:
    """Before the backup is loaded."""
    if not (installation := db.execute(_INSTALLATION)):
        return None
    keys = db.execute(_KEYS)
    return ReplacedRecords(
        identity=installation[0][0],
        last_logged_at=installation[0][1],
        working_keys=[digest for digest, is_revoked, is_suspended in keys if not (is_revoked or is_suspended)],
        revoked_keys=[digest for digest, is_revoked, _ in keys if is_revoked],
        active_users=[id_ for (id_,) in db.execute("SELECT id FROM auth_user WHERE is_active")],
        endings={reference: LostEnding(ending) for reference, ending in db.execute(_ENDINGS)},
    )


def continues_backup(replaced: ReplacedRecords) -> bool:
    """Once it is loaded: whether they went on from the backup. Others say nothing of what has happened since it."""
    ((identity, last_logged_at),) = db.execute(_INSTALLATION)
    is_older = last_logged_at and (replaced.last_logged_at is None or replaced.last_logged_at < last_logged_at)
    return identity == replaced.identity and not is_older


@transaction.atomic
def start_recovery_from(replaced: ReplacedRecords | None, backup_name: str) -> dict[str, LostEnding]:
    """Returns the endings of the payouts that the backup does not have.

    It is one transaction, since a payout takes its ending only as its search opens: no worker may open that first.
    """
    start_after_restore("payoutdesk restore", backup_name)
    if replaced is None:
        return {}
    _carry_over_access(replaced)
    return _carry_over_endings(replaced)


def _carry_over_access(replaced: ReplacedRecords) -> None:
    ApiKey.objects.filter(digest__in=replaced.revoked_keys, revoked_at=None).update(revoked_at=clock.now())
    ApiKey.objects.filter(digest__in=replaced.working_keys).update(suspended_at=None)
    User.objects.filter(is_active=True).exclude(pk__in=replaced.active_users).update(is_active=False)


def _carry_over_endings(replaced: ReplacedRecords) -> dict[str, LostEnding]:
    context, lacking = load_registry().context, dict[str, LostEnding]()
    assert context.recovery
    context = replace(context, recovery=replace(context.recovery, endings=replaced.endings))
    references = sorted(replaced.endings)
    for at in range(0, len(references), PAYOUTS_AT_ONCE):
        some = references[at : at + PAYOUTS_AT_ONCE]
        states = dict(Payout.objects.filter(reference__in=some).values_list("reference", "state"))
        lacking |= {each: replaced.endings[each] for each in some if each not in states}
        still_open = [each for each, state in states.items() if state in NOT_OVER]
        rows = store.select("WHERE reference = ANY($1::text[])", [still_open])
        store.apply_despite_races(rows, Reevaluate(), context)
    return lacking
