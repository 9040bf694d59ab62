"""Each step on a discrepancy goes in its own history, and in the audit log."""

from collections.abc import Sequence

from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import AuditEntry, Discrepancy, DiscrepancyNote


def record(steps: Sequence[tuple[Discrepancy, str]], action: str, actor: str) -> None:
    """Each step is a discrepancy, and what to say of it."""
    now = clock.now()
    DiscrepancyNote.objects.bulk_create(
        DiscrepancyNote(discrepancy=each, at=now, author=actor, action=action, text=text) for each, text in steps
    )
    AuditEntry.objects.bulk_create(
        audit.entry(actor, f"discrepancy.{action}", str(each), text, str(each.payout_id) if each.payout_id else None)
        for each, text in steps
    )
