"""The page of all that waits for a second person, the switch for that, and the page of one proposal."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import get_object_or_404, redirect, render
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.views.decorators.http import require_POST

from payouts.alerts.channel_changes import apply_channel_proposal
from payouts.api.admin import apply_key
from payouts.approvals import people, proposals, two_people
from payouts.approvals.people import COLLEAGUES
from payouts.approvals.two_people import Approver
from payouts.intake.admin import apply_limit
from payouts.models import BulkAction, BulkState, Decision, Proposal, ProposalKind
from payouts.models.review import AWAITING_APPROVAL
from payouts.owed.claims import replacements, settling
from payouts.partner_admin import rule_edits as rules
from payouts.partner_admin import settings_changes as partner_settings
from payouts.personal_data import actions as personal_data
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DecisionState
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.discrepancies import queries as discrepancies
from payouts.reconcile.reports import trust
from payouts.recovery import actions as recovery
from payouts.review import awaiting_approval
from payouts.sources.changes import apply_source_proposal
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import PAGE_SIZE, page_of
from payouts.user_admin import access, group_mappings, identities, links, security

MAX_RECENT = 10
# What carries out each kind of proposal, once it is approved.
APPLIERS: dict[str, proposals.ApplyProposal] = {
    ProposalKind.CHANGE: apply_limit,
    ProposalKind.REMOVAL: apply_limit,
    ProposalKind.CHANNEL: apply_channel_proposal,
    ProposalKind.API_KEY: apply_key,
    ProposalKind.ACCESS: access.apply_access,
    ProposalKind.ROLE: access.apply_role,
    ProposalKind.PASSWORD: access.apply_password,
    ProposalKind.SIGN_IN_LINK: links.apply_link,
    ProposalKind.IDENTITY: identities.apply_confirming,
    ProposalKind.GROUP_MAPPING: group_mappings.apply_mappings,
    ProposalKind.TWO_STEP: security.apply_two_step_reset,
    ProposalKind.SECURITY: security.apply_settings,
    ProposalKind.CLAIM: settling.apply_proposal,
    ProposalKind.REPLACEMENT: replacements.apply_proposal,
    ProposalKind.SETTINGS: partner_settings.apply_settings_proposal,
    ProposalKind.SOURCE: apply_source_proposal,
    ProposalKind.RULE: rules.apply_rule_proposal,
    ProposalKind.RULING_OUT: recovery.apply_ruling_out,
    ProposalKind.PARTNER_WORD: recovery.apply_written_word,
    ProposalKind.CONFIRMING_KEY: recovery.apply_confirming_key,
    ProposalKind.ENDING_RECOVERY: recovery.apply_ending,
    ProposalKind.REPORT: trust.apply_proposal,
    ProposalKind.ERASURE: personal_data.apply_erasure,
    ProposalKind.LEGAL_HOLD: personal_data.apply_lifting,
    ProposalKind.POSTINGS: postings.apply_proposal,
}


@needs("view_payout")
def approvals(request: HttpRequest) -> HttpResponse:
    answered = Decision.objects.filter(bulk=None).exclude(state=DecisionState.PROPOSED)
    begun = BulkAction.objects.exclude(state__in=[BulkState.PREVIEWING, BulkState.DRAFT, *AWAITING_APPROVAL])
    context = {
        "page": page_of(awaiting_approval.single_decisions(), request.GET, ["id"]),
        "bulks": awaiting_approval.described(awaiting_approval.bulk_actions()),
        "batches": awaiting_approval.batches()[:PAGE_SIZE],
        "held": awaiting_approval.held_by_cause(),
        "outcomes": discrepancies.proposed().select_related("partner").order_by("id")[:PAGE_SIZE],
        "proposals": proposals.waiting()[:PAGE_SIZE],
        "recent": answered.select_related("payout", "proposed_by").order_by("-id")[:MAX_RECENT],
        "recent_bulks": awaiting_approval.described(begun.select_related("proposed_by").order_by("-id")[:MAX_RECENT]),
        "has_second_person": people.has_second_person(user_of(request)),
    }
    return render(request, "pages/approvals.html", context)


@needs("waive_approval")
@require_POST
def ask_to_switch_off(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        two_people.ask_to_switch_off(reason=given_reason(request.POST), user=user_of(request))
    return redirect("approvals")


@needs(*COLLEAGUES)
@require_POST
def agree_to_switch_off(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        two_people.agree_to_switch_off(user=user_of(request))
    return redirect("approvals")


@needs(*COLLEAGUES)
@require_POST
def keep_on(request: HttpRequest) -> HttpResponse:
    with reporting(request, "Decisions take two people."):
        two_people.keep_on(user=user_of(request))
    return redirect("approvals")


@needs("view_account")
def show_proposal(request: HttpRequest, proposal_id: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    try:
        more = get_template(f"partner_admin/proposed_{proposal.kind}.html") if proposal.is_waiting else None
    except TemplateDoesNotExist:
        more = None
    context = {
        "proposal": proposal,
        "is_own": proposal.proposed_by == request.user,
        "may_answer": _may_answer(request, proposal),
        "more": more,
    }
    return render(request, "pages/proposal.html", context)


@needs(*COLLEAGUES)
def approve_proposal(request: HttpRequest, proposal_id: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    if not _may_answer(request, proposal):
        raise PermissionDenied
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    with reporting(request, "Approved. It is in force now."):
        proposals.approve(proposal.pk, user=user_of(request), apply=APPLIERS[proposal.kind])
    return redirect(proposal)


@needs(*COLLEAGUES)
@require_POST
def reject_proposal(request: HttpRequest, proposal_id: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    with reporting(request, "Dropped. Nothing was changed."):
        if not (_may_answer(request, proposal) or proposal.proposed_by == request.user):
            raise NotAllowedError("Only its proposer, an approver or an administrator can drop it.")
        proposals.reject(proposal.pk, reason=given_reason(request.POST), user=user_of(request))
    return redirect(proposal)


def _may_answer(request: HttpRequest, proposal: Proposal) -> bool:
    return Approver(user_of(request)).has_the_role(proposal.approval)
