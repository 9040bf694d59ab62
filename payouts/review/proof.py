from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from partners.readings import Verdict
from payouts import models
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.standing import Standing, is_contested, standing
from payouts.policy.states import DecisionKind, DecisionState, State
from payouts.policy.world import World


class Proof(NamedTuple):
    """What shows that a payout was paid: the partner's own word, or else people's decision."""

    recipient: dict[str, Any]
    transfer: Transfer | None  # None where it was paid outside the desk
    receipt: str
    confirmed_at: datetime
    decision: models.Decision | None


def proof_of(payout: Payout, world: World) -> Proof | None:
    """There is none where the partner has named another amount, or has since said that it failed."""
    if payout.state is not State.PAID:
        return None
    paid = [each for each in payout.transfers if standing(each, world.terms[each.partner]) is Standing.PAID]
    applied = models.Decision.objects.filter(payout_id=payout.id, state=DecisionState.APPLIED).order_by("id")
    decided = applied.select_related("proposed_by", "approved_by")
    recipient = msgspec.to_builtins(payout.recipient)
    if not paid:
        outside = decided.get(kind=DecisionKind.PAID_OUTSIDE)
        return Proof(recipient, None, outside.partner_reference, outside.proposed_at, outside)
    transfer, evidence = paid[0], paid[0].evidence
    if evidence.mismatch_at or is_contested(evidence) or not evidence.paid_at:
        return None
    if corrected := applied.filter(kind=DecisionKind.CORRECT_RECIPIENT, proposed_at__gt=transfer.opened_at).first():
        recipient = corrected.old_recipient
    decision = decided.filter(kind=DecisionKind.PAID).last()
    said_so = models.Call.objects.filter(
        payout_id=payout.id, transfer_number=transfer.number, verdict=Verdict.PAID, authenticated=True
    )
    if decision and said_so.filter(began_at__gt=decision.proposed_at).exists():
        decision = None
    return Proof(recipient, transfer, transfer.partner_reference, evidence.paid_at, decision)
