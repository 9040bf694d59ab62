"""Keeps a decision's record, with its people and evidence, in step with its payout."""

from django.contrib.auth.models import User
from django.db import transaction

from payouts import clock, store
from payouts.models import Decision
from payouts.policy.facts import Approve, Propose


@transaction.atomic
def propose(*, payout_id: str, fact: Propose, user: User, evidence: str) -> None:
    decision = fact.decision
    Decision.objects.create(
        id=decision.id,
        payout_id=payout_id,
        kind=decision.kind,
        evidence=evidence,
        written_word=decision.written_word,
        partner_reference=decision.partner_reference,
        proposed_by=user,
        proposed_at=clock.now(),
    )
    store.apply(payout_id, fact)


@transaction.atomic
def approve(*, payout_id: str, fact: Approve, user: User) -> None:
    store.apply(payout_id, fact)
    Decision.objects.filter(id=fact.decision_id).update(approved_by=user)
