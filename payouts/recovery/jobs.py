"""Tells the open payouts that a recovery has changed. One that it has yet to reach learns of it before any send."""

from django.db import transaction

from payouts import store
from payouts.directory import load_directory
from payouts.models import Installation
from payouts.policy.facts import Review
from payouts.policy.states import NOT_OVER
from payouts.recovery.steps import notice_restore
from payouts.ticker import TEND_RECOVERY
from payouts.wakeups import CHORES_QUEUE, request_job, wake_dispatchers

BATCH = 500

_NEXT = f"WHERE state IN ({', '.join(f'{state.value!r}' for state in NOT_OVER)}) AND id > $1 ORDER BY p.id LIMIT $2"


def tend_recovery() -> None:
    notice_restore()
    unswept = Installation.objects.exclude(swept_to=None)
    if not (installation := unswept.first()):
        return
    rows = store.select(_NEXT, [installation.swept_to, BATCH])
    store.apply_to_all(rows, Review(), load_directory().world)
    with transaction.atomic():
        if _course_of(Installation.objects.select_for_update().get()) == _course_of(installation):
            unswept.update(swept_to=rows[-1][0] if len(rows) == BATCH else None)
    wake_dispatchers()
    request_job(CHORES_QUEUE, TEND_RECOVERY)


def _course_of(installation: Installation) -> object:
    """If this changes during a batch, the sweep has been started again."""
    return installation.swept_to, installation.recovery_began_at, installation.recovery_ended_at, installation.ruled_out
