"""The handover: what happened since the reader was last here, and what still waits."""

from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from payouts.base import clock
from payouts.models import AlertNote, HandoverVisit
from payouts.pages.summary import COMMITTED_WITHIN, summarise
from payouts.ui.access import needs, user_of

MOST_ALERTS = 30
PERIODS = {
    "8h": ("8 hours", timedelta(hours=8)),
    "24h": ("24 hours", timedelta(days=1)),
    "7d": ("7 days", timedelta(days=7)),
}
FIRST_PERIOD = timedelta(days=1)
SAME_VISIT_FOR = timedelta(minutes=30)  # so that following a link and coming back loses nothing


@needs("view_payout")
def handover(request: HttpRequest) -> HttpResponse:
    now, period = clock.now(), request.GET.get("period", "")
    since = now - PERIODS[period][1] if period in PERIODS else _note_visit(user_of(request), now)
    summary = summarise(since, now, most=MOST_ALERTS)
    notes = AlertNote.objects.filter(alert__in=summary.open_alerts.shown, action="note")
    context = {
        "summary": summary,
        "last_notes": {note.alert_id: note for note in notes.order_by("alert_id", "-id").distinct("alert_id")},
        "periods": {name: words for name, (words, _) in PERIODS.items()},
        "period": period if period in PERIODS else "",
    }
    return render(request, "pages/handover.html", context)


def _note_visit(user: User, now: datetime) -> datetime:
    """Returns when the visit before this one ended."""
    visit, _ = HandoverVisit.objects.get_or_create(user=user, defaults={"at": now, "since": now - FIRST_PERIOD})
    if now - visit.at > SAME_VISIT_FOR:
        visit.since = visit.at - COMMITTED_WITHIN
    visit.at = now
    visit.save()
    return visit.since
