"""What fee findings and service credits share: their amounts follow the statements, also once they are claimed."""

from decimal import Decimal

from django.db.models import Exists, OuterRef, Q

from partners.codes import money_words
from payouts.base import clock
from payouts.models import ClaimItem, Discrepancy, DiscrepancyOutcome, Posting
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.manual_match import record_history

FROZEN = ~Q(kind=DiscrepancyKind.FEE_UNDERCHARGED) & (
    ~Q(outcome__in=["", DiscrepancyOutcome.CLEARED])
    | Exists(ClaimItem.objects.filter(finding=OuterRef("pk"), ended_at=None))
    | Exists(Posting.objects.filter(finding=OuterRef("pk")))
)


class FrozenMeanwhileError(Exception):
    """Somebody claimed a finding, or gave it an outcome, while its lines were being worked out."""


def store_amount(finding: Discrepancy, amount: Decimal, was: Decimal, cause: str) -> None:
    """Saves a locked finding. With nothing at stake it is cleared, and it opens again when something is."""
    is_cleared = finding.outcome == DiscrepancyOutcome.CLEARED
    is_peoples = finding.posted or (finding.closed_at and finding.kind != DiscrepancyKind.FEE_UNDERCHARGED)
    if not (amount or is_cleared or is_peoples):
        finding.outcome, finding.closed_at = DiscrepancyOutcome.CLEARED, clock.now()
        finding.outcome_amount, finding.approval, finding.reason, finding.decided_by = None, None, "", ""
    elif amount and is_cleared:
        finding.outcome, finding.closed_at = "", None
    finding.amount = amount
    finding.save()
    if amount != was and Discrepancy.objects.filter(FROZEN, pk=finding.pk).exists():
        before, now = (money_words(each, finding.currency) for each in (was, amount))
        record_history([(finding, f"From {before} to {now}, because {cause}.")], "amount_changed", "Payout Desk")
    if finding.posted:
        postings.restate([finding.pk])
