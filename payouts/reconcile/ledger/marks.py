"""Having references matched again, and telling their payouts of a refund."""

from collections.abc import Sequence
from datetime import datetime

from payouts import store
from payouts.base import clock
from payouts.jobs.queues import wake_dispatchers
from payouts.policy.facts import Reevaluate
from payouts.policy.states import NOT_OVER
from payouts.store import db
from payouts.store.registry import load_registry

PAYOUTS_AT_ONCE = 500

_MARK = """
    INSERT INTO payouts_ledgermark (reference, due_at) SELECT * FROM unnest($1::text[], $2::timestamptz[])
    ON CONFLICT DO NOTHING
"""
_OPEN = "WHERE reference = ANY($1::text[]) AND state = ANY($2::text[])"


def mark(references: Sequence[str], due: Sequence[datetime] = ()) -> None:
    """`due` has a time for each. Without it they are due now."""
    if references:
        db.execute(_MARK, [list(references), list(due) or [clock.now()] * len(references)])


def tell_payouts(references: Sequence[str]) -> None:
    """The policy reads the ledger whenever it decides. This has it decide now, when a refund comes or goes."""
    for start in range(0, len(references), PAYOUTS_AT_ONCE):
        if rows := store.select(_OPEN, [list(references[start : start + PAYOUTS_AT_ONCE]), list(map(str, NOT_OVER))]):
            store.apply_despite_races(rows, Reevaluate(), load_registry().context)
            wake_dispatchers()
