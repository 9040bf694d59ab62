"""One person proposes a change of a partner's settings or rules, and another approves it."""

import json
from pkgutil import resolve_name
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from partners.credentials import seal
from partners.errors import PartnerError
from payouts import clock
from payouts.audit import log as audit
from payouts.models import Proposal, ProposalKind, ProposalState
from payouts.policy.facts import NotAllowedError
from payouts.review.two_people import takes_two

# By name, since these modules also propose.
_APPLIERS = {
    ProposalKind.SETTINGS: "payouts.configuring.settings.apply",
    ProposalKind.RULE: "payouts.configuring.rules.saving.apply",
    ProposalKind.RULING_OUT: "payouts.recovery.steps.rule_out",
}


class Difference(NamedTuple):
    label: str
    old: str
    new: str


def waiting(partner: str = "") -> QuerySet[Proposal]:
    proposals = Proposal.objects.filter(state=ProposalState.PROPOSED).select_related("proposed_by").order_by("id")
    return proposals.filter(partner=partner) if partner else proposals


@transaction.atomic
def propose(
    *,
    kind: ProposalKind,
    partner: str,
    title: str,
    changes: list[Difference],
    payload: dict[str, Any],
    reason: str,
    user: User,
) -> Proposal:
    """Where two-person approval is switched off, it is carried out at once."""
    proposal = Proposal.objects.create(
        kind=kind,
        partner=partner,
        title=title,
        changes=changes,
        sealed_payload=seal(json.dumps(payload)),
        reason=reason,
        proposed_by=user,
        proposed_at=clock.now(),
    )
    lines = [f"{label}: {old or 'none'} → {new or 'none'}" for label, old, new in changes]
    audit.record(user, "proposal.proposed", partner, "\n".join([title, *lines, reason]))
    if not takes_two():
        _carry_out(proposal, user)
    return proposal


@transaction.atomic
def approve(proposal_id: int, *, user: User) -> None:
    proposal = _still_waiting(proposal_id)
    if proposal.proposed_by == user:
        raise NotAllowedError("This takes a second person.")
    _carry_out(proposal, user)


@transaction.atomic
def reject(proposal_id: int, *, reason: str, user: User) -> None:
    proposal = _still_waiting(proposal_id)
    proposal.rejection = reason
    _answer(proposal, ProposalState.WITHDRAWN if proposal.proposed_by == user else ProposalState.REJECTED, user)


def _still_waiting(proposal_id: int) -> Proposal:
    proposal = Proposal.objects.select_for_update().get(pk=proposal_id)
    if proposal.state != ProposalState.PROPOSED:
        raise NotAllowedError(f"It was already {proposal.state} by {proposal.answered_by}.")
    return proposal


def _carry_out(proposal: Proposal, user: User) -> None:
    audit.act_as(proposal.proposed_by.username)
    try:
        resolve_name(_APPLIERS[ProposalKind(proposal.kind)])(proposal)
    except PartnerError as error:  # the encryption key has changed
        raise NotAllowedError(error.message) from None
    _answer(proposal, ProposalState.APPROVED, user)


def _answer(proposal: Proposal, state: ProposalState, user: User) -> None:
    proposal.state, proposal.answered_by, proposal.answered_at = state, user.username, clock.now()
    proposal.sealed_payload = ""  # it may hold credentials
    proposal.save()
    detail = f"{proposal.title}\nProposed by {proposal.proposed_by}. {proposal.rejection}"
    audit.record(user, f"proposal.{state}", proposal.partner, detail)
