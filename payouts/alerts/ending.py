"""Clears the alerts whose cause is plainly over. The others wait for a person."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max, Q

from payouts.alerts.incidents import QUIET_FOR, clear, is_relapse, payouts_of
from payouts.base import clock
from payouts.models import Alert, CountedTransfer, FloatHold, Payout, Transfer
from payouts.policy.states import NOT_OVER, AlertKind, Outcome
from payouts.store.queries import awaiting_lookup

CALM_FOR = timedelta(minutes=5)
RARE_CURRENCY_FOR = timedelta(days=1)  # then any will do, since an alert that stays open hides the next incident


def clear_ended_alerts() -> None:
    for alert in Alert.objects.filter(cleared_at=None, kind__in=_IS_OVER).select_related("partner"):
        last_at = payouts_of(alert).aggregate(at=Max("at"))["at"] or alert.opened_at
        if _IS_OVER[alert.what](alert, last_at):
            with transaction.atomic():
                payouts_of(alert).filter(at__lte=last_at).delete()  # one that has joined since opens the next alert
                clear(Alert.objects.filter(id=alert.id))


def _has_credentials_again(alert: Alert, last_at: datetime) -> bool:
    """A watched sender's credentials are mended without our knowing."""
    assert alert.partner
    if alert.is_the_senders:
        return _pays_again(alert, last_at)
    return not alert.partner.paused and (alert.partner.changed_at > last_at or _pays_again(alert, last_at))


def _has_funds_again(alert: Alert, last_at: datetime) -> bool:
    holds = FloatHold.objects.filter(partner=alert.partner, currency__in=payouts_of(alert).values("payout__currency"))
    return not holds.exists() and _pays_again(alert, last_at)


def _has_caught_up(alert: Alert, last_at: datetime) -> bool:
    overdue = Payout.objects.filter(overdue=True)
    return _is_calm(alert, last_at, timedelta()) and not (
        overdue.filter(partner=alert.partner).exists()
        or Transfer.objects.filter(partner=alert.partner, closed=False, payout__in=overdue).exists()
    )


def _has_answered(alert: Alert, last_at: datetime) -> bool:
    awaited = Q(check_partner=alert.partner_id) | Q(course__search__awaits_word__contains=[alert.partner_id])
    return not awaiting_lookup().filter(awaited).exists()


def _believes_again(alert: Alert, last_at: datetime) -> bool:
    waiting = Payout.objects.filter(id__in=payouts_of(alert).values("payout"), state__in=NOT_OVER)
    return not waiting.filter(course__disbelief__partner=alert.partner_id).exists()


def _pays_again(alert: Alert, last_at: datetime) -> bool:
    paid = CountedTransfer.objects.filter(partner=alert.partner_id, at__gt=last_at, outcome=Outcome.PAID)
    if clock.now() > last_at + RARE_CURRENCY_FOR:
        return paid.exists()
    currencies = payouts_of(alert).values_list("payout__currency", flat=True).distinct()
    return _is_calm(alert, last_at, CALM_FOR) and all(paid.filter(currency=each).exists() for each in currencies)


def _is_calm(alert: Alert, last_at: datetime, at_first: timedelta) -> bool:
    return clock.now() >= max(last_at, alert.opened_at) + (QUIET_FOR if is_relapse(alert) else at_first)


_IS_OVER = {
    AlertKind.AUTH: _has_credentials_again,
    AlertKind.INSUFFICIENT_FUNDS: _has_funds_again,
    AlertKind.OTHER_ACCOUNT: _believes_again,
    AlertKind.STUCK_SEARCH: _has_answered,
    AlertKind.OVERDUE: _has_caught_up,
}
