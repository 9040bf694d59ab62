"""Opening and clearing alerts, and which payouts belong to one. The policy opens most, with the change at fault."""

from collections.abc import Sequence
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, When
from django.urls import reverse

from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Alert, AlertPayout
from payouts.policy.change import alert_key
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import AlertKind

QUIET_FOR = timedelta(hours=1)  # the next payout after this is a new incident, though the last is still being mended
RELAPSE_WITHIN = timedelta(hours=6)


def open_alert(kind: AlertKind, partner: str, message: str, first: AlertPayout | None = None, about: str = "") -> None:
    alert = Alert(
        key=first.key if first else alert_key(kind, partner, about),
        kind=kind,
        severity=kind.severity,
        partner_id=partner or None,
        payout_id=first.payout_id if first else None,
        message=message,
        opened_at=clock.now(),
    )
    Alert.objects.bulk_create([alert], ignore_conflicts=True)


def clear(alerts: QuerySet[Alert], user: User | None = None) -> None:
    alerts.filter(cleared_at=None).update(cleared_at=clock.now(), cleared_by=user, gathering=False)


def is_relapse(alert: Alert) -> bool:
    """Trouble that comes and goes must stay away for longer the second time, or it would call people all day."""
    lately = alert.opened_at - RELAPSE_WITHIN
    return Alert.objects.filter(key=alert.key, cleared_by=None, cleared_at__gt=lately).exists()


@transaction.atomic
def clear_by_hand(alert_id: int, seen: int, user: User) -> None:
    """`seen` is how many payouts the person was shown."""
    stored = Alert.objects.filter(id=alert_id, cleared_at=None)
    for alert in stored.select_for_update(no_key=True):
        if alert.what.clears_only_by_itself:
            raise NotAllowedError("This alert clears by itself, once its cause is over.")
        stop_gathering(alert)
        if payout_count(alert) > seen:
            raise NotAllowedError("More payouts have joined this alert since it was shown. Look at them first.")
        clear(stored, user)
        audit.record(user, "alert.cleared", alert.key, alert.message)


def payouts_of(alert: Alert) -> QuerySet[AlertPayout]:
    rows = AlertPayout.objects
    return rows.filter(key=alert.key, alert=None) if alert.gathering else rows.filter(alert=alert)


def payout_count(alert: Alert) -> int:
    return payouts_of(alert).values("payout").distinct().count()


def payout_counts(alerts: Sequence[Alert]) -> dict[int, int]:
    """By each alert's id, with one query."""
    gathered = Q(alert=None, key__in=[each.key for each in alerts if each.gathering])
    rows = AlertPayout.objects.filter(gathered | Q(alert__in=[each for each in alerts if not each.gathering]))
    counted = rows.values_list("alert", Case(When(alert=None, then="key"))).annotate(Count("payout", distinct=True))
    counts = {alert or key: count for alert, key, count in counted}
    return {each.id: counts.get(each.key if each.gathering else each.id, 0) for each in alerts}


def split_incidents() -> None:
    """An alert that has been quiet stops gathering payouts, so that the next opens one of its own."""
    lately = AlertPayout.objects.filter(key=OuterRef("key"), alert=None, at__gt=clock.now() - QUIET_FOR)
    gathering = Alert.objects.filter(gathering=True)
    listing = gathering.filter(kind__in=[kind for kind in AlertKind if kind.lists_payouts])
    with transaction.atomic():
        for alert in listing.filter(~Exists(lately)).select_for_update(no_key=True):
            stop_gathering(alert)
    # A payout that joined an alert just as it stopped gathering starts the next.
    strays = AlertPayout.objects.filter(~Exists(gathering.filter(key=OuterRef("key"))), alert=None)
    for first in strays.order_by("key", "id").distinct("key"):
        kind, partner, *_ = first.key.split(":")
        open_alert(AlertKind(kind), partner, first.message, first)


def stop_gathering(alert: Alert) -> None:
    if alert.gathering:
        if alert.what.lists_payouts:
            payouts_of(alert).update(alert=alert)
        else:
            payouts_of(alert).delete()
        alert.gathering = False
        alert.save(update_fields=["gathering"])


def playbook_of(alert: Alert) -> str:
    return f"{reverse('playbook')}#{alert.kind}"
