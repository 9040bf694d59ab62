from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from payouts import clock
from payouts.access import needs, user_of
from payouts.audit import log as audit
from payouts.models import Alert

MAX_SHOWN = 200


@needs("view_payout")
def alerts(request: HttpRequest) -> HttpResponse:
    open_alerts = Alert.objects.filter(cleared_at=None).select_related("partner", "payout")
    return render(request, "alerts/alerts.html", {"alerts": open_alerts.order_by("-severity", "-id")[:MAX_SHOWN]})


@needs("operate")
@require_POST
def clear(request: HttpRequest, alert_id: int) -> HttpResponse:
    with transaction.atomic():
        for alert in Alert.objects.select_for_update().filter(id=alert_id, cleared_at=None):
            alert.cleared_at, alert.cleared_by = clock.now(), user_of(request)
            alert.save()
            audit.record(user_of(request), "alert.cleared", alert.key, alert.message)
    return redirect("alerts")
