from functools import cache
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST
from markdown import markdown

from payouts.access import needs, reporting, user_of
from payouts.alerts import incidents
from payouts.models import Alert, Channel
from payouts.paging import page_of

MAX_SHOWN = 200


@needs("view_payout")
def alerts(request: HttpRequest) -> HttpResponse:
    everything = Alert.objects.select_related("partner", "cleared_by").prefetch_related("deliveries__channel")
    context: dict[str, Any] = {"shows_cleared": request.GET.get("view") == "cleared"}
    if context["shows_cleared"]:
        context["page"] = page_of(everything.exclude(cleared_at=None), request.GET, ["-id"])
        shown: list[Alert] | QuerySet[Alert] = context["page"].rows
    else:
        shown = everything.filter(cleared_at=None).order_by("-severity", "-id")[:MAX_SHOWN]
    context["alerts"] = [
        (each, incidents.payout_count(each), incidents.screen_of(each), incidents.playbook_of(each)) for each in shown
    ]
    channels = Channel.objects.filter(enabled=True)
    context["has_channel"] = channels.exists()
    context["failing"] = channels.filter(deliveries__sent_at=None, deliveries__error__gt="").distinct()
    return render(request, "alerts/alerts.html", context)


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


@cache
def _playbook() -> SafeString:
    return SafeString(markdown(Path(__file__).with_name("playbook.md").read_text("utf-8"), extensions=["toc"]))
