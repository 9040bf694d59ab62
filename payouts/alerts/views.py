"""The list of alerts, where each leads, and the playbook."""

from functools import cache
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST
from markdown import markdown

from partners.models import Partner
from payouts.alerts import actions, incidents
from payouts.models import Alert, Channel
from payouts.policy.states import AlertKind
from payouts.ui.access import may, needs, reporting, user_of
from payouts.ui.lists import page_of

MAX_SHOWN = 200
OPEN_DISCREPANCIES = (AlertKind.PAID_TWICE, AlertKind.PAID_LATE, AlertKind.MISMATCH)


@needs("view_payout")
def alerts(request: HttpRequest) -> HttpResponse:
    everything = Alert.objects.select_related("partner", "cleared_by").prefetch_related("deliveries__channel")
    context: dict[str, Any] = {"shows_cleared": request.GET.get("view") == "cleared"}
    if context["shows_cleared"]:
        context["page"] = page_of(everything.exclude(cleared_at=None), request.GET, ["-id"])
        shown = context["page"].rows
    else:
        shown = list(everything.filter(cleared_at=None).order_by("-severity", "-id")[:MAX_SHOWN])
    counts = incidents.payout_counts(shown)
    context["alerts"] = [(each, counts[each.id], incidents.playbook_of(each)) for each in shown]
    channels = Channel.objects.filter(enabled=True)
    context["without_target"] = Partner.objects.filter(sla_target_percent=None)
    context["has_channel"] = channels.exists()
    context["failing"] = channels.filter(deliveries__sent_at=None, deliveries__error__gt="").distinct()
    return render(request, "alerts/alerts.html", context)


@needs("view_payout")
def alert(request: HttpRequest, alert_id: int) -> HttpResponse:
    """Leads to the screen that shows what it is about, which depends on who is on call."""
    shown = get_object_or_404(Alert, id=alert_id)
    traits = shown.what.traits
    if not (traits.screen and may(request, traits.screen_needs)):
        return redirect(incidents.playbook_of(shown))
    return redirect(traits.screen.format(partner=shown.partner_id, alert=shown.id))


@needs("operate")
@require_POST
def clear(request: HttpRequest, alert_id: int) -> HttpResponse:
    seen = request.POST.get("seen", "")
    with reporting(request):
        actions.clear_by_hand(
            alert_id, seen=int(seen) if seen.isdecimal() and len(seen) < 10 else 0, user=user_of(request)
        )
    return redirect("alerts")


@needs("view_payout")
def playbook(request: HttpRequest) -> HttpResponse:
    return render(request, "alerts/playbook.html", {"playbook": _playbook()})


@cache
def _playbook() -> SafeString:
    return SafeString(markdown(Path(__file__).with_name("playbook.md").read_text("utf-8"), extensions=["toc"]))
