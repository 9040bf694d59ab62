from datetime import timedelta

from payouts import store
from payouts.alerts import burn, discrepancies, ending, incidents, low_float
from payouts.base import clock
from payouts.base.calendar import EARLIEST
from payouts.base.ids import first_id
from payouts.dispatch.floats.wallets import keep_balances
from payouts.policy.facts import Review
from payouts.store.registry import load_registry

BATCH = 500
MAX_BATCHES = 4  # at each partner in one turn

_NEVER_TRIED = """
    WHERE partner = $1 AND send_at <= $2 AND (send_at, p.id) > ($3, $4) AND tries = 0 AND NOT overdue
    ORDER BY send_at, p.id LIMIT $5
"""


def process_alerts() -> None:
    ending.clear_ended_alerts()
    discrepancies.clear_settled_alerts()
    incidents.tell_incidents_apart()


def look_for_trouble() -> None:
    notice_waiting_payouts()
    burn.watch_budgets()


def process_floats() -> None:
    profiles = load_registry().profiles
    keep_balances(profiles)
    low_float.watch_floats(profiles)


def notice_waiting_payouts() -> None:
    """A payout that was never tried has no timer of its own to make it overdue."""
    context = load_registry().context
    for slug, settings in context.settings.items():
        queued_by = clock.now() - timedelta(seconds=settings.overdue_after_seconds)
        after: list[object] = [EARLIEST, first_id(EARLIEST)]
        for _ in range(MAX_BATCHES):
            if not (rows := store.select(_NEVER_TRIED, [slug, queued_by, *after, BATCH])):
                break
            store.apply_to_all(rows, Review(), context)
            after = [store.snapshot_of(rows[-1]).send_at, rows[-1][0]]
