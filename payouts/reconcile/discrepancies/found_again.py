"""A finding that went with a withdrawn file, and is found again, keeps its claim and its postings."""

from django.db import transaction

from payouts.models import Discrepancy, DiscrepancyOutcome
from payouts.reconcile.discrepancies import postings
from payouts.store import db

# Each earlier one, with the new ones that may be it and that nobody has worked on.
_PAIRS = """
    WITH earlier AS MATERIALIZED (
        SELECT * FROM payouts_discrepancy WHERE posted > 0
        UNION ALL
        SELECT d.* FROM payouts_claimitem AS i JOIN payouts_discrepancy AS d ON d.id = i.finding_id
        WHERE i.ended_at IS NULL AND d.posted = 0 AND d.outcome = 'cleared'), pairs AS (
        SELECT old.id AS old_id, new.id AS new_id FROM earlier AS old JOIN payouts_discrepancy AS new
            ON (new.payout_id, new.transfer_number, new.kind, new.occurrence, new.currency)
                = (old.payout_id, old.transfer_number, old.kind, old.occurrence, old.currency)
        WHERE old.outcome = 'cleared' AND new.payout_id IS NOT NULL AND new.id > old.id
        UNION ALL
        SELECT old.id, new.id FROM earlier AS old
            JOIN payouts_statement AS s ON s.id = old.statement_id AND NOT s.counts
            JOIN payouts_discrepancy AS new
                ON (new.partner, new.day, new.kind, new.amount, new.currency, new.detail)
                    = (old.partner, old.day, old.kind, old.amount, old.currency, old.detail)
        WHERE old.line_key IN ('', new.line_key) AND new.statement_id <> old.statement_id)
    SELECT old_id, new_id FROM pairs JOIN payouts_discrepancy AS d ON d.id = new_id
    WHERE d.partner = $1 AND d.closed_at IS NULL
        AND NOT EXISTS (SELECT FROM payouts_discrepancynote WHERE discrepancy_id = d.id)
        AND NOT EXISTS (SELECT FROM payouts_claimitem WHERE finding_id = d.id)
    ORDER BY 1, 2
"""
_FOUND = ("statement_id", "line_number", "line_key", "detail", "amount", "loss", "day")


def merge_found_again(partner: str) -> None:
    """The earlier finding, with its history and its claim, takes the new one's place. It needs the partner's lock."""
    merged: set[int] = set()
    for old_id, new_id in db.execute(_PAIRS, [partner]):
        if not merged & {old_id, new_id}:
            merged |= {old_id, new_id}
            _merge(old_id, new_id)


@transaction.atomic
def _merge(old_id: int, new_id: int) -> None:
    new = Discrepancy.objects.select_for_update().get(id=new_id)
    if new.notes.exists():  # someone was quicker
        return
    found = {name: getattr(new, name) for name in _FOUND}
    new.delete()
    earlier = Discrepancy.objects.filter(id=old_id)
    earlier.update(**found)
    if earlier.filter(outcome=DiscrepancyOutcome.CLEARED).update(outcome="", closed_at=None):
        postings.restate([old_id])
