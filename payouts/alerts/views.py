from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from payouts import clock
from payouts.access import needs
from payouts.models import Alert

MAX_SHOWN = 200


@needs("view_payout")
def alerts(request: HttpRequest) -> HttpResponse:
    open_alerts = Alert.objects.filter(cleared_at=None).select_related("partner", "payout")
    return render(request, "alerts/alerts.html", {"alerts": open_alerts.order_by("-severity", "-id")[:MAX_SHOWN]})


@require_POST
@needs("operate")
def clear(request: HttpRequest, alert_id: int) -> HttpResponse:
    Alert.objects.filter(id=alert_id, cleared_at=None).update(cleared_at=clock.now(), cleared_by=request.user.pk)
    return redirect("alerts")
