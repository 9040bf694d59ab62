"""A daily pass that erases payouts once they are old enough, and whatever has come back for those erased before."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction

from payouts.audit import log as audit
from payouts.base import clock
from payouts.jobs.retention import BETWEEN_PASSES
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import take_turn
from payouts.models import Installation, PurgeProgress
from payouts.personal_data.erasing import PAYOUTS_AT_ONCE, erase_payouts
from payouts.personal_data.places import ROW_IS_WAITING
from payouts.store import db

LOOKED_AT_ONCE = 2000
ACTOR = "Retention"
KEEPS_UNRECOGNISED = timedelta(days=30)  # a late reply that nobody can read, so that a rule can be written for it

_IS_ERASED = "p.course ? 'erased_at'"
_AWAITS_A_RULE = """
    EXISTS (SELECT FROM payouts_call WHERE payout_id = p.id AND reply_group IS NOT NULL AND began_at >= $4)"""
_HAS_COME_BACK = """
    EXISTS (SELECT FROM payouts_call WHERE payout_id = p.id AND (body <> '' OR message <> ''))
    OR EXISTS (SELECT FROM payouts_line WHERE payout_id = p.id AND coalesce(account, text) IS NOT NULL)
    OR EXISTS (SELECT FROM payouts_status WHERE payout_id = p.id AND coalesce(account, text) IS NOT NULL)
    OR EXISTS (SELECT FROM payouts_ledgerentry WHERE reference = p.reference AND description IS NOT NULL)"""
_IS_OLD = "p.created_at < $2 AND NOT EXISTS (SELECT FROM payouts_event WHERE payout_id = p.id AND at >= $2)"
_NEXT = f"""
    SELECT id, CASE WHEN {_IS_ERASED} THEN ({_HAS_COME_BACK}) AND NOT {_AWAITS_A_RULE} ELSE {_IS_OLD} END
    FROM payouts_payout AS p WHERE id > $1 AND {{}} ORDER BY id LIMIT $3"""
# No index leads from a payout to its rows in files, so these are looked for once, at the end of a pass.
_IN_A_LATER_FILE = f"""
    SELECT DISTINCT p.id FROM payouts_batchrow AS r JOIN payouts_payout AS p ON p.reference = r.payout_id
    WHERE r.status = 'differs' AND r.account <> '' AND {_IS_ERASED} AND NOT {ROW_IS_WAITING}"""


def erase_by_age() -> None:
    PurgeProgress.objects.get_or_create(pk=PurgeProgress.OF_PAYOUTS, defaults={"due_at": clock.now()})
    take_turn(Job.ERASE_BY_AGE, _erase_a_batch)


@transaction.atomic
def _erase_a_batch() -> bool:
    """Returns whether more may be left."""
    now, passes = clock.now(), PurgeProgress.objects.select_for_update(skip_locked=True)
    if (progress := passes.filter(pk=PurgeProgress.OF_PAYOUTS, due_at__lte=now).first()) is None:
        return False
    days = Installation.objects.get().keep_personal_data_days
    before = now - timedelta(days=days) if days else None
    given = [progress.payout_id, before, LOOKED_AT_ONCE, now - KEEPS_UNRECOGNISED]
    rows = db.execute(_NEXT.format("true" if days else _IS_ERASED), given)
    if not rows:
        _erase([id_ for (id_,) in db.execute(_IN_A_LATER_FILE)])
        progress.due_at, progress.payout_id = now + BETWEEN_PASSES, UUID(int=0)
        progress.save()
        return False
    due = [id_ for id_, is_due in rows if is_due][:PAYOUTS_AT_ONCE]
    progress.payout_id = due[-1] if len(due) == PAYOUTS_AT_ONCE else rows[-1][0]
    progress.save()
    _erase(due)
    return True


def _erase(payout_ids: list[UUID]) -> None:
    if payout_ids and (counts := erase_payouts(payout_ids)[0]):
        detail = " ".join(f"{label}: {count:,}." for label, count in counts.items())
        audit.record(ACTOR, "personal_data.erased", "Old payouts, and late news of erased ones", detail)
