from datetime import datetime
from typing import NamedTuple

from partners.readings import Verdict
from payouts import models
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.standing import Standing, standing
from payouts.policy.states import DecisionKind, DecisionState, State
from payouts.policy.world import World


class Proof(NamedTuple):
    """What shows that a payout was paid: the partner's own word, or else people's decision."""

    transfer: Transfer | None  # None where it was paid outside the desk
    receipt: str
    confirmed_at: datetime
    decision: models.Decision | None


def proof_of(payout: Payout, world: World) -> Proof | None:
    if payout.state is not State.PAID:
        return None
    transfer = next(
        (each for each in payout.transfers if standing(each, world.terms[each.partner]) is Standing.PAID), None
    )
    kind = DecisionKind.PAID if transfer else DecisionKind.PAID_OUTSIDE
    decided = models.Decision.objects.filter(payout_id=payout.id, kind=kind, state=DecisionState.APPLIED)
    decision = decided.select_related("proposed_by", "approved_by").order_by("id").last()
    if transfer is None:
        assert decision
        paid = models.Event.objects.filter(payout_id=payout.id, type="payout.paid").order_by("-sequence")
        return Proof(None, decision.partner_reference, paid.values_list("at", flat=True)[0], decision)
    assert transfer.evidence.paid_at
    said_so = models.Call.objects.filter(
        payout_id=payout.id, transfer_number=transfer.number, verdict=Verdict.PAID, authenticated=True
    )
    is_partners_word = not transfer.evidence.mismatch_at and said_so.exists()
    return Proof(
        transfer, transfer.partner_reference, transfer.evidence.paid_at, None if is_partners_word else decision
    )
