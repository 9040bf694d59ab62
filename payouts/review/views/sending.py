from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from partners.models import Partner, Route
from payouts.access import needs, reporting, user_of
from payouts.models import Payout
from payouts.review import sending
from payouts.review.forms import given_reason


@needs("view_payout")
def overview(request: HttpRequest) -> HttpResponse:
    waiting = dict(Payout.objects.filter(send_at__isnull=False).values_list("partner").annotate(Count("partner")))
    routed = set(Route.objects.values_list("partner", flat=True))
    partners = [
        (each, each.slug in routed, waiting.get(each.slug, 0)) for each in Partner.objects.select_related("gate")
    ]
    return render(request, "review/sending.html", {"partners": partners, "floats": sending.dry_floats()})


@needs("pause")
@require_POST
def switch(request: HttpRequest, paused: bool, slug: str | None = None) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug) if slug else None
    with reporting(request, "" if paused else f"{partner or 'All sending'} is resumed."):
        sending.set_paused(partner=partner, paused=paused, reason=given_reason(request.POST), user=user_of(request))
    return redirect("sending")


@needs("pause")
@require_POST
def topped_up(request: HttpRequest, hold_id: int) -> HttpResponse:
    with reporting(request, "The balance is being read. Payouts go out oldest first, as far as it covers them."):
        sending.report_top_up(hold_id=hold_id, user=user_of(request))
    return redirect("float" if request.POST.get("from") == "float" else "sending")
