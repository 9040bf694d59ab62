"""A proposal's page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.views.decorators.http import require_POST

from payouts.access import may, needs, reporting, user_of
from payouts.configuring import proposals
from payouts.models import Proposal, ProposalState
from payouts.policy.facts import NotAllowedError
from payouts.review.forms import given_reason

APPROVERS = ("approve", "waive_approval")


@needs("view_account")
def show(request: HttpRequest, proposal_id: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    is_waiting = proposal.state == ProposalState.PROPOSED
    try:
        more = get_template(f"configuring/proposed_{proposal.kind}.html") if is_waiting else None
    except TemplateDoesNotExist:
        more = None
    context = {
        "proposal": proposal,
        "is_waiting": is_waiting,
        "is_own": proposal.proposed_by == request.user,
        "may_answer": _may_answer(request),
        "more": more,
    }
    return render(request, "configuring/proposal.html", context)


@needs(*APPROVERS)
@require_POST
def approve(request: HttpRequest, proposal_id: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    with reporting(request, "Approved. It is in force now."):
        proposals.approve(proposal.pk, user=user_of(request))
    return redirect(proposal)


@needs(*APPROVERS, "operate")
@require_POST
def reject(request: HttpRequest, proposal_id: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    with reporting(request, "Dropped. Nothing was changed."):
        if not (_may_answer(request) or proposal.proposed_by == request.user):
            raise NotAllowedError("Only its proposer, an approver or an administrator can drop it.")
        proposals.reject(proposal.pk, reason=given_reason(request.POST), user=user_of(request))
    return redirect(proposal)


def _may_answer(request: HttpRequest) -> bool:
    return any(may(request, permission) for permission in APPROVERS)
