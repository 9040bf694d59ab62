"""Clears the alerts whose cause is plainly over. The others wait for a person."""

from datetime import timedelta

from payouts import clock
from payouts.alerts.incidents import clear
from payouts.models import Alert, CountedAttempt, CountedTransfer, FloatHold, Payout, Transfer
from payouts.policy.states import AlertKind, Outcome

CALM_FOR = timedelta(minutes=5)


def clear_ended_alerts() -> None:
    for alert in Alert.objects.filter(cleared_at=None, kind__in=_IS_OVER).select_related("partner"):
        if _IS_OVER[alert.what](alert):
            clear(Alert.objects.filter(id=alert.id))


def _has_credentials_again(alert: Alert) -> bool:
    """A watched sender's credentials are mended without our knowing."""
    assert alert.partner
    return not alert.partner.paused and (alert.partner.changed_at > alert.opened_at or _has_paid_since(alert))


def _has_funds_again(alert: Alert) -> bool:
    return not FloatHold.objects.filter(partner=alert.partner).exists() and _has_paid_since(alert)


def _has_caught_up(alert: Alert) -> bool:
    overdue = Payout.objects.filter(overdue=True)
    return not (
        overdue.filter(partner=alert.partner).exists()
        or Transfer.objects.filter(partner=alert.partner, closed=False, payout__in=overdue).exists()
    )


def _has_paid_since(alert: Alert) -> bool:
    """Since the last attempt with the error code that the alert is named for, and that was a while ago."""
    attempts = CountedAttempt.objects.filter(partner=alert.partner_id, code=alert.kind, at__gt=alert.opened_at)
    last_at = attempts.order_by("-at").values_list("at", flat=True).first() or alert.opened_at
    paid = CountedTransfer.objects.filter(partner=alert.partner_id, at__gt=last_at, outcome=Outcome.PAID)
    return clock.now() > last_at + CALM_FOR and paid.exists()


_IS_OVER = {
    AlertKind.AUTH: _has_credentials_again,
    AlertKind.INSUFFICIENT_FUNDS: _has_funds_again,
    AlertKind.OVERDUE: _has_caught_up,
}
