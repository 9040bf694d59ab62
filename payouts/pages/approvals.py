from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from payouts.approvals import people, proposals, switch
from payouts.approvals.uses import COLLEAGUES
from payouts.models import BulkAction, BulkState, Decision
from payouts.models.bulk import AWAITING_APPROVAL
from payouts.policy.states import DecisionState
from payouts.reconcile.discrepancies import queries as discrepancies
from payouts.review import awaiting_approval
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason
from payouts.ui.paging import PAGE_SIZE, page_of

MAX_RECENT = 10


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
        switch.ask_to_switch_off(reason=given_reason(request.POST), user=user_of(request))
    return redirect("approvals")


@needs(*COLLEAGUES)
@require_POST
def agree_to_switch_off(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        switch.agree_to_switch_off(user=user_of(request))
    return redirect("approvals")


@needs(*COLLEAGUES)
@require_POST
def keep_on(request: HttpRequest) -> HttpResponse:
    with reporting(request, "Decisions take two people."):
        switch.keep_on(user=user_of(request))
    return redirect("approvals")
