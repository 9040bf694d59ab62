"""The list of alerts, where each leads, and the playbook."""

from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST
from markdown import markdown

from partners.errors import FaultOwner
from partners.models import Partner
from payouts.alerts import incidents
from payouts.base import clock
from payouts.models import Alert, Channel
from payouts.policy.states import AlertKind
from payouts.sla.drilldown import drilldown_url
from payouts.sla.reading import Scope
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
    if shown.what.is_of_a_balance:
        return redirect("partner", shown.partner_id)
    if shown.what.is_of_a_source:
        return redirect("sources" if may(request, "view_account") else incidents.playbook_of(shown))
    if shown.what is AlertKind.WEBHOOKS_FAILING:
        retrying = f"{reverse('webhooks')}?state=retrying"
        return redirect(retrying if may(request, "view_account") else incidents.playbook_of(shown))
    return redirect(_screen_of(shown, may_see_sla=may(request, "view_sla")))


@needs("operate")
@require_POST
def clear(request: HttpRequest, alert_id: int) -> HttpResponse:
    seen = request.POST.get("seen", "")
    with reporting(request):
        incidents.clear_by_hand(alert_id, int(seen) if seen.isdecimal() and len(seen) < 10 else 0, user_of(request))
    return redirect("alerts")


@needs("view_payout")
def playbook(request: HttpRequest) -> HttpResponse:
    return render(request, "alerts/playbook.html", {"playbook": _playbook()})


def _screen_of(alert: Alert, *, may_see_sla: bool) -> str:
    kind, partner = alert.what, alert.partner_id
    if kind in OPEN_DISCREPANCIES:
        return f"{reverse('discrepancies')}?alert={alert.id}&status=all"
    if kind.lists_payouts:
        return f"/payouts/?alert={alert.id}"
    if kind.is_burn:
        period = "24h" if kind is AlertKind.FAST_BURN else "7d"
        if may_see_sla:
            return f"{reverse('partner_sla', args=[partner])}?period={period}"
        assert alert.partner
        since = alert.opened_at - timedelta(days=1 if kind is AlertKind.FAST_BURN else 7)
        return drilldown_url(Scope(alert.partner, since, alert.cleared_at or clock.now()), FaultOwner.PARTNER)
    if kind is AlertKind.RESTORED:
        return reverse("recovery")
    if kind is AlertKind.CERTIFICATE_EXPIRING:
        return incidents.playbook_of(alert)
    if kind is AlertKind.OVERDUE:
        return f"/payouts/?partner={partner}&overdue=True"
    if kind is AlertKind.INSUFFICIENT_FUNDS:
        return f"/dead-letters/?partner={partner}&error_code=insufficient_funds"
    is_paused_by_it = kind is AlertKind.AUTH and not alert.is_the_senders
    return reverse("partner", args=[partner]) if is_paused_by_it else reverse("payout", args=[alert.payout_id])


@cache
def _playbook() -> SafeString:
    return SafeString(markdown(Path(__file__).with_name("playbook.md").read_text("utf-8"), extensions=["toc"]))
