"""The list of alerts, the page of one with its buttons, and the playbook."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Max, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from partners.errors import FaultOwner
from partners.models import Partner
from payouts.alerts import actions, incidents
from payouts.alerts.coverage import reaches_nobody, unheard_kinds
from payouts.alerts.filters import WORKING_ON_ALERTS, AlertFilter
from payouts.alerts.playbook import advice_on, whole_playbook
from payouts.base import clock
from payouts.models import Alert, Channel
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import AlertKind
from payouts.sla.drilldown import drilldown_url
from payouts.sla.reading import Scope
from payouts.ui.access import acts_on, may, needs, user_of
from payouts.ui.forms import HistoryNoteForm, OwnerForm
from payouts.ui.lists import Selection

_BURN_PERIODS = {AlertKind.FAST_BURN: timedelta(days=1), AlertKind.SLOW_BURN: timedelta(days=7)}


class AlertOwnerForm(OwnerForm):
    permissions = WORKING_ON_ALERTS


@needs("view_payout")
def alerts(request: HttpRequest) -> HttpResponse:
    shows_cleared = request.GET.get("view") == "cleared"
    rows = Alert.objects.filter(cleared_at__isnull=not shows_cleared).select_related("partner", "owner", "cleared_by")
    orders = {"usual": ["-id"] if shows_cleared else ["-severity", "-id"]}
    selection = Selection(rows, AlertFilter, request.GET, title="Alerts", path=reverse("alerts"), orders=orders)
    page, channels = selection.page(), Channel.objects.filter(enabled=True)
    counts = incidents.payout_counts(page.rows)
    context = {
        "selection": selection,
        "page": page,
        "shows_cleared": shows_cleared,
        "alerts": [(each, counts[each.id], counts[each.id] + each.level) for each in page.rows],
        "may_work": _may_work(request),
        "without_target": Partner.objects.filter(sla_target_percent=None),
        "has_channel": bool(channels),
        "unheard": [each for each in unheard_kinds(channels) if each.kind.traits.is_urgent] if channels else [],
        "unsent": [each for each in page.rows if channels and not shows_cleared and reaches_nobody(each, channels)],
        "failing": channels.filter(deliveries__sent_at=None, deliveries__error__gt="").distinct(),
    }
    return render(request, "alerts/alerts.html", context)


@needs("view_payout")
def alert(request: HttpRequest, alert_id: int) -> HttpResponse:
    return _page(request, alert_id)


@needs(*WORKING_ON_ALERTS)
@acts_on(Alert, "Acknowledged. Reminders stop, unless it gets worse.")
def acknowledge(request: HttpRequest, alert: Alert) -> None:
    actions.acknowledge(alert.id, seen=_seen_extent(request), user=user_of(request))


@needs(*WORKING_ON_ALERTS)
@acts_on(Alert, "Handed back. Its channels are told that it needs someone.")
def hand_back(request: HttpRequest, alert: Alert) -> None:
    actions.hand_back(alert.id, seen=request.POST.get("seen", ""), user=user_of(request))


@needs(*WORKING_ON_ALERTS)
@acts_on(Alert)
def assign(request: HttpRequest, alert: Alert) -> None:
    if not (form := AlertOwnerForm(request.POST)).is_valid():
        raise NotAllowedError("Nothing was done. That person may not work on alerts.")
    owner = user_of(request) if "take" in request.POST else form.cleaned_data["owner"]
    actions.assign(alert.id, owner, seen=request.POST.get("seen", ""), user=user_of(request))


@needs(*WORKING_ON_ALERTS)
@require_POST
def note(request: HttpRequest, alert_id: int) -> HttpResponse:
    if not (form := HistoryNoteForm(request.POST)).is_valid():
        return _page(request, alert_id, note_form=form)
    actions.add_note(get_object_or_404(Alert, id=alert_id).id, form.cleaned_data["text"], user=user_of(request))
    return redirect("alert", alert_id)


@needs("operate")
@acts_on(Alert, "The alert is cleared.")
def clear(request: HttpRequest, alert: Alert) -> str:
    actions.clear_by_hand(alert.id, seen=_seen_extent(request), user=user_of(request))
    return reverse("alerts")


@needs("view_payout")
def playbook(request: HttpRequest) -> HttpResponse:
    return render(
        request, "alerts/playbook.html", {"playbook": whole_playbook(with_links=may(request, "view_account"))}
    )


def _page(request: HttpRequest, alert_id: int, **more: Any) -> HttpResponse:
    shown = get_object_or_404(Alert.objects.select_related("partner", "owner", "cleared_by"), id=alert_id)
    count = incidents.payout_count(shown)
    told = shown.deliveries.values("channel__name").order_by("channel__name")
    context = {
        "alert": shown,
        "count": count,
        "extent": count + shown.level,
        "advice": advice_on(shown.what),
        "screen": _screen_of(request, shown),
        "notes": shown.notes.order_by("id"),
        "told": told.annotate(at=Max("sent_at"), waiting=Count("id", filter=Q(sent_at=None))),
        "may_work": _may_work(request),
        "owner_form": AlertOwnerForm(initial={"owner": shown.owner}),
        "note_form": HistoryNoteForm(),
    }
    return render(request, "alerts/alert.html", context | more)


def _screen_of(request: HttpRequest, alert: Alert) -> str:
    """The one that shows more of what it is about, if this reader may open one."""
    traits = alert.what.traits
    if alert.is_the_senders and alert.payout_id:
        return reverse("payout", args=[alert.payout_id])
    if may(request, traits.screen_needs):
        return traits.screen.format(partner=alert.partner_id, alert=alert.id)
    if alert.partner and (period := _BURN_PERIODS.get(alert.what)):
        scope = Scope(alert.partner, alert.opened_at - period, alert.cleared_at or clock.now())
        return drilldown_url(scope, FaultOwner.PARTNER)
    return ""


def _may_work(request: HttpRequest) -> bool:
    return any(may(request, permission) for permission in WORKING_ON_ALERTS)


def _seen_extent(request: HttpRequest) -> int:
    seen = request.POST.get("seen", "")
    return int(seen) if seen.isdecimal() and len(seen) < 10 else 0
