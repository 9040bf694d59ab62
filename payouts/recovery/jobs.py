"""Tells the open payouts that a recovery has changed. One that it has yet to reach learns of it before any send."""

from django.db import transaction
from msgspec.structs import replace

from payouts import store
from payouts.base import clock
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import take_turn
from payouts.models import Installation
from payouts.policy.facts import Reevaluate
from payouts.policy.start_checks import ANSWER_TIMEOUT
from payouts.policy.states import NOT_OVER
from payouts.recovery.actions import FIRST_ID, PAYOUTS_AT_ONCE, start_if_restored
from payouts.store import db
from payouts.store.registry import load_registry

_NEXT = f"WHERE state IN ({', '.join(f'{state.value!r}' for state in NOT_OVER)}) AND id > $1 ORDER BY p.id LIMIT $2"
# Most of its lookups in flight have gone unanswered for too long, or it has told us to wait for longer than that.
_SILENT = """
    SELECT check_partner FROM payouts_payout AS p LEFT JOIN payouts_gate AS g ON g.partner_id = p.check_partner
    WHERE course ? 'start_check' AND check_partner IS NOT NULL GROUP BY check_partner
    HAVING avg(((course -> 'lease' ->> 'began_at')::timestamptz < $1)::int) > 0.5 OR max(g.wait_until) > $2
"""
_KEPT_WAITING = """
    WHERE course ? 'start_check' AND check_partner IS NOT NULL AND id > $3
        AND (check_partner = ANY($1::text[]) OR (course -> 'start_check' ->> 'until')::timestamptz <= $2)
    ORDER BY p.id LIMIT $4
"""


def process_recovery() -> None:
    take_turn(Job.PROCESS_RECOVERY, _step)


def _step() -> bool:
    start_if_restored()
    _hurry_start_checks()
    return _sweep_next_payouts()


def _sweep_next_payouts() -> bool:
    """Returns whether a sweep was under way."""
    unswept = Installation.objects.exclude(swept_to=None)
    if not (installation := unswept.first()):
        return False
    rows = store.select(_NEXT, [installation.swept_to, PAYOUTS_AT_ONCE])
    store.apply_despite_races(rows, Reevaluate(), load_registry().context)
    is_last = len(rows) < PAYOUTS_AT_ONCE
    with transaction.atomic():
        if _sweep_state(Installation.objects.select_for_update().get()) == _sweep_state(installation):
            if is_last and not installation.is_recovering:  # every payout that their references can name has had them
                words = installation.partners_words
                unswept.update(partners_words={partner: {"at": word["at"]} for partner, word in words.items()})
            unswept.update(swept_to=None if is_last else rows[-1][0])
    wake_dispatchers()
    return True


def _hurry_start_checks() -> None:
    """After an ordinary restart, one partner's silence or slowness must not hold up what the others can pay."""
    now, after = clock.now(), str(FIRST_ID)
    silent = [partner for (partner,) in db.execute(_SILENT, [now - ANSWER_TIMEOUT, now + ANSWER_TIMEOUT])]
    while rows := store.select(_KEPT_WAITING, [silent, now, after, PAYOUTS_AT_ONCE]):
        context = load_registry().context
        assert context.database_start
        start = replace(context.database_start, silent=frozenset(silent))
        store.apply_to_all(rows, Reevaluate(), replace(context, database_start=start))
        after = rows[-1][0]
        wake_dispatchers()


def _sweep_state(installation: Installation) -> object:
    """If this changes during a batch, the sweep has been started again."""
    times = installation.recovery_began_at, installation.recovery_ended_at
    return installation.swept_to, times, installation.ruled_out, installation.partners_words
