"""A change that is written down in words, and carried out once a second person approves it."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from partners.credentials import seal
from partners.errors import PartnerError
from payouts.approvals.two_people import Approver, ask
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import ApprovalKind, Proposal, ProposalKind, ProposalState
from payouts.policy.facts import NotAllowedError

ApplyProposal = Callable[[Proposal], None]  # raises `NotAllowedError` where the change no longer fits
_ABOUT_A_PERSON = (ProposalKind.ERASURE, ProposalKind.LEGAL_HOLD)  # the reason for rejecting one may name them


class FieldChange(NamedTuple):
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
    partner: str = "",
    subject: str = "",
    title: str,
    changes: list[FieldChange],
    payload: dict[str, Any],
    reason: str = "",
    user: User,
    apply: ApplyProposal,
    approval_kind: ApprovalKind | None = None,
) -> Proposal:
    """It is about a `partner`, or else a `subject`. Where it takes one person, it is carried out at once."""
    same = waiting().filter(kind=kind, subject=subject, proposed_by=user) if subject else Proposal.objects.none()
    for earlier in same.select_for_update(of=["self"]):
        earlier.rejection = "A later proposal takes its place."
        _answer(earlier, ProposalState.WITHDRAWN, user)
    proposal = Proposal.objects.create(
        kind=kind,
        partner=partner,
        subject=subject,
        title=title,
        changes=changes,
        sealed_payload=seal(json.dumps(payload)),
        reason=reason,
        proposed_by=user,
        proposed_at=clock.now(),
        approval=ask(approval_kind or (ApprovalKind.PARTNER if partner else ApprovalKind.CONTROL), user),
    )
    lines = [f"{label}: {old or 'none'} → {new or 'none'}" for label, old, new in changes]
    audit.record(user, "proposal.proposed", partner or subject, "\n".join([title, *lines, reason]))
    if not proposal.approval.takes_two:
        _carry_out(proposal, user, apply)
    return proposal


@transaction.atomic
def approve(proposal_id: int, *, user: User, apply: ApplyProposal) -> None:
    proposal = _still_waiting(proposal_id)
    Approver(user).approve(proposal.approval)
    _carry_out(proposal, user, apply)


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


def _carry_out(proposal: Proposal, user: User, apply: ApplyProposal) -> None:
    audit.act_as(proposal.proposed_by.username)
    try:
        apply(proposal)
    except PartnerError as error:  # the encryption key has changed
        raise NotAllowedError(error.message) from None
    _answer(proposal, ProposalState.APPROVED, user)


def _answer(proposal: Proposal, state: ProposalState, user: User) -> None:
    proposal.state, proposal.answered_by, proposal.answered_at = state, user.username, clock.now()
    proposal.sealed_payload = ""  # it may hold credentials
    proposal.save()
    why = "" if proposal.kind in _ABOUT_A_PERSON else proposal.rejection
    detail = f"{proposal.title}\nProposed by {proposal.proposed_by}. {why}"
    audit.record(user, f"proposal.{state}", proposal.partner or proposal.subject, detail)
