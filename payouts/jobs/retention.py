"""Drops raw replies once they have been kept long enough. It is safe to lose, and to run twice at once."""

import logging
from datetime import datetime, timedelta

from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef

from payouts.base import clock
from payouts.base.ids import first_id
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import take_turn
from payouts.models import Installation, PurgeProgress, StoredCallback, Transfer
from payouts.store import db, files
from payouts.store.accounts import lock_legal_holds, payouts_on_legal_hold

log = logging.getLogger(__name__)

CALLS_AT_ONCE = 500
FILES_AT_ONCE = 5  # each may have 20 MB
BETWEEN_PASSES = timedelta(days=1)

# It walks the primary key, because an index of unpurged calls would slow every send. It returns where it got to.
_PURGE_CALLS = """
    WITH batch AS (
        SELECT payout_id, id, began_at < $4 AND octet_length(body) > 0 AS is_old FROM payouts_call
        WHERE (payout_id, id) > ($1, $2) AND payout_id < $3 ORDER BY payout_id, id LIMIT $5),
    purged AS (
        UPDATE payouts_call AS c SET body = '', reply_group = NULL, purged = true FROM batch AS b
        WHERE b.is_old AND (c.payout_id, c.id) = (b.payout_id, b.id) AND payouts_replies_may_go(b.payout_id)
            AND b.payout_id <> ALL($6::uuid[])
            AND NOT EXISTS (SELECT FROM payouts_event WHERE payout_id = b.payout_id AND at >= $4))
    SELECT payout_id, id FROM batch ORDER BY payout_id DESC, id DESC LIMIT 1
"""
_PURGE_FILES = """
    UPDATE payouts_attachment SET purged = true WHERE id IN (
        SELECT id FROM payouts_attachment WHERE id < $1 AND NOT purged AND payouts_file_may_go(id) LIMIT $2)
    RETURNING id
"""


def purge() -> None:
    PurgeProgress.objects.get_or_create(pk=PurgeProgress.OF_CALLS, defaults={"due_at": clock.now()})
    take_turn(Job.PURGE, _purge_a_batch)


def restart_purge() -> None:
    """For when the time to keep replies or personal data has changed."""
    PurgeProgress.objects.all().delete()


@transaction.atomic
def _purge_a_batch() -> bool:
    """Returns whether more may be left."""
    now = clock.now()
    passes = PurgeProgress.objects.select_for_update(skip_locked=True)
    progress = passes.filter(pk=PurgeProgress.OF_CALLS, due_at__lte=now).first()
    if progress is None:
        return False
    if days := Installation.objects.get().keep_replies_days:
        before = now - timedelta(days=days)
        if _purge_calls(progress, before) or _purge_callbacks(before) or _purge_files(before):
            return True
    Session.objects.filter(expire_date__lt=clock.wall()).delete()  # Django dates them by the wall clock
    PurgeProgress(due_at=now + BETWEEN_PASSES).save(force_update=True)
    return False


def _purge_calls(progress: PurgeProgress, before: datetime) -> bool:
    lock_legal_holds()
    span = [progress.payout_id, progress.call_id, first_id(before)]
    reached = db.execute(_PURGE_CALLS, [*span, before, CALLS_AT_ONCE, list(payouts_on_legal_hold())])
    if reached:
        progress.payout_id, progress.call_id = reached[0]
        progress.save()
    return bool(reached)


def _purge_callbacks(before: datetime) -> bool:
    """Only those about a transfer that we never heard of. Any other is news that has yet to be applied."""
    known = Transfer.objects.filter(partner=OuterRef("partner"), reference=OuterRef("transfer_reference"))
    stray = StoredCallback.objects.filter(~Exists(known), received_at__lt=before)
    count, _ = StoredCallback.objects.filter(id__in=stray.values("id")[:CALLS_AT_ONCE]).delete()
    if count:
        log.info("Purged %s callbacks that name no known transfer.", count)
    return bool(count)


def _purge_files(before: datetime) -> bool:
    purged = db.execute(_PURGE_FILES, [first_id(before), FILES_AT_ONCE])
    for (file,) in purged:
        files.delete(file)
    return bool(purged)
