from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from payouts.access import needs, reporting, user_of
from payouts.configuring import proposals
from payouts.models import BulkAction, BulkState, Decision
from payouts.models.bulk import AWAITING_APPROVAL
from payouts.paging import PAGE_SIZE, page_of
from payouts.policy.states import DecisionState
from payouts.reconcile.queue import waiting as discrepancies
from payouts.review import two_people, waiting
from payouts.review.forms import given_reason

MAX_RECENT = 10


@needs("view_payout")
def approvals(request: HttpRequest) -> HttpResponse:
    answered = Decision.objects.filter(bulk=None).exclude(state=DecisionState.PROPOSED)
    begun = BulkAction.objects.exclude(state__in=[BulkState.PREVIEWING, BulkState.DRAFT, *AWAITING_APPROVAL])
    context = {
        "page": page_of(waiting.single_decisions(), request.GET, ["id"]),
        "bulks": waiting.described(waiting.bulk_actions()),
        "batches": waiting.batches()[:PAGE_SIZE],
        "held": waiting.held_by_cause(),
        "outcomes": discrepancies.proposed().select_related("partner").order_by("id")[:PAGE_SIZE],
        "proposals": proposals.waiting()[:PAGE_SIZE],
        "recent": answered.select_related("payout", "proposed_by").order_by("-id")[:MAX_RECENT],
        "recent_bulks": waiting.described(begun.select_related("proposed_by").order_by("-id")[:MAX_RECENT]),
        "has_second_person": two_people.second_people(user_of(request)).exists(),
    }
    return render(request, "review/approvals.html", context)


@needs("waive_approval")
@require_POST
def ask_to_switch_off(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        two_people.ask_to_switch_off(reason=given_reason(request.POST), user=user_of(request))
    return redirect("approvals")


@needs(*two_people.CONCERNED)
@require_POST
def agree_to_switch_off(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        two_people.agree_to_switch_off(user=user_of(request))
    return redirect("approvals")


@needs(*two_people.CONCERNED)
@require_POST
def keep_on(request: HttpRequest) -> HttpResponse:
    with reporting(request, "Decisions take two people."):
        two_people.keep_on(user=user_of(request))
    return redirect("approvals")
