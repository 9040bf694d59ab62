from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Count, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from payouts import store
from payouts.access import needs
from payouts.directory import load_directory
from payouts.models import Decision, Payout
from payouts.policy.states import DecisionState, Reason, State
from payouts.review import actions, story
from payouts.review.filters import IN_QUESTION, PayoutFilter, QueueFilter

PAGE_SIZE = 50


@needs("view_payout")
def payouts(request: HttpRequest) -> HttpResponse:
    filters = PayoutFilter(request.GET, Payout.objects.all())
    return render(request, "review/payouts.html", _page(request, filters, newest_first=True))


@needs("view_payout")
def unsure(request: HttpRequest) -> HttpResponse:
    return _queue(request, "review/unsure.html", Payout.objects.filter(IN_QUESTION))


@needs("view_payout")
def dead_letters(request: HttpRequest) -> HttpResponse:
    return _queue(request, "review/dead_letters.html", Payout.objects.filter(state=State.DEAD_LETTER))


@needs("view_payout")
def approvals(request: HttpRequest) -> HttpResponse:
    decisions = Decision.objects.filter(state__in=[DecisionState.PROPOSED, DecisionState.APPROVED])
    decisions = decisions.select_related("payout", "proposed_by").order_by("proposed_at")
    return render(request, "review/approvals.html", {"decisions": decisions})


@needs("view_payout")
def payout(request: HttpRequest, payout_id: UUID) -> HttpResponse:
    shown = get_object_or_404(Payout.objects.select_related("partner"), id=payout_id)
    if request.GET.get("seen") == str(shown.version):
        return HttpResponse(status=204)  # to the page's own polling
    offered: set[str] = set()
    if shown.reason != Reason.PARKED:  # the policy raises on a parked one
        offered = actions.offered(store.get(str(payout_id)), request.user, load_directory().world)
    context = {
        "payout": shown,
        "summary": story.summary(shown),
        "timeline": story.timeline(shown),
        "transfers": shown.transfers.select_related("partner").order_by("number"),
        "discrepancies": shown.discrepancies.order_by("id"),
        "decisions": shown.decisions.select_related("proposed_by", "approved_by").order_by("-proposed_at"),
        "offered": offered,
    }
    return render(request, "review/payout.html", context)


def _queue(request: HttpRequest, template: str, waiting: QuerySet[Payout]) -> HttpResponse:
    filters = QueueFilter(request.GET, waiting)
    totals = filters.qs.values("currency").annotate(count=Count("*"), amount=Sum("amount")).order_by("currency")
    return render(request, template, {"totals": totals, **_page(request, filters, newest_first=False)})


def _page(request: HttpRequest, filters: QueueFilter, *, newest_first: bool) -> dict[str, Any]:
    """Paged by id, so that a deep page costs no more than the first."""
    found = filters.qs if filters.is_valid() else filters.qs.none()
    found = found.prefetch_related("partner").order_by("-id" if newest_first else "id")
    with suppress(ValueError):
        found = found.filter(**{"id__lt" if newest_first else "id__gt": UUID(request.GET.get("after", ""))})
    rows = list(found[: PAGE_SIZE + 1])
    return {
        "filters": filters.form,
        "payouts": rows[:PAGE_SIZE],
        "next_after": rows[PAGE_SIZE - 1].id if len(rows) > PAGE_SIZE else None,
    }
