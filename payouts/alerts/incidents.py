"""Opening and clearing alerts, and which payouts belong to one. The policy opens most, with the change at fault."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, When
from django.urls import reverse

from payouts.base import clock
from payouts.models import Alert, AlertPayout
from payouts.policy.change import alert_key
from payouts.policy.states import AlertKind

QUIET_FOR = timedelta(hours=1)  # the next payout after this is a new incident, though the last is still being mended
RELAPSE_WITHIN = timedelta(hours=6)


class Condition(NamedTuple):
    """Something that a job has measured, and that is worth an alert for as long as it holds."""

    kind: AlertKind
    partner: str  # a slug, or empty
    message: str  # where it only keeps an alert open, an empty one leaves what that says
    about: str = ""  # tells it from others of its kind at the partner
    subject: str = ""  # for the alert's title
    level: int = 0  # a higher one than was acknowledged calls people again
    may_open: bool = True  # or it only keeps open an alert that there is already

    @property
    def key(self) -> str:
        return alert_key(self.kind, self.partner, self.about)


def keep_open(kinds: Iterable[AlertKind], conditions: Iterable[Condition]) -> None:
    """Afterwards the open alerts of these kinds are those of these conditions."""
    alerts = Alert.objects.filter(kind__in=kinds, cleared_at=None)
    opened, holding = {alert.key: alert for alert in alerts}, {each.key: each for each in conditions}
    for key, condition in holding.items():
        if key not in opened and condition.may_open:
            _open(condition)
        elif key in opened and opened[key].level != condition.level:
            alerts.filter(key=key).update(level=condition.level, message=condition.message or F("message"))
    clear(alerts.filter(id__in=[alert.id for key, alert in opened.items() if key not in holding]))


def still_open(alerts: QuerySet[Alert]) -> list[Condition]:
    """For `keep_open`, where a job cannot tell whether they are over."""
    return [
        Condition(each.what, each.partner_id or "", each.message, each.about, each.subject, each.level, may_open=False)
        for each in alerts.filter(cleared_at=None)
    ]


def open_alert(kind: AlertKind, partner: str, message: str, *, about: str = "") -> None:
    _open(Condition(kind, partner, message, about))


def _open(condition: Condition, payout_id: UUID | None = None) -> None:
    alert = Alert(
        key=condition.key,
        kind=condition.kind,
        severity=condition.kind.severity,
        partner_id=condition.partner or None,
        payout_id=payout_id,
        message=condition.message,
        subject=condition.subject,
        level=condition.level,
        opened_at=clock.now(),
    )
    Alert.objects.bulk_create([alert], ignore_conflicts=True)


def clear(alerts: QuerySet[Alert], user: User | None = None) -> None:
    alerts.filter(cleared_at=None).update(cleared_at=clock.now(), cleared_by=user, gathering=False)


def is_relapse(alert: Alert) -> bool:
    """Trouble that comes and goes must stay away for longer the second time, or it would call people all day."""
    lately = alert.opened_at - RELAPSE_WITHIN
    return Alert.objects.filter(key=alert.key, cleared_by=None, cleared_at__gt=lately).exists()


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
    listing = gathering.filter(kind__in=[kind for kind in AlertKind if kind.traits.lists_payouts])
    with transaction.atomic():
        for alert in listing.filter(~Exists(lately)).select_for_update(no_key=True):
            stop_gathering(alert)
    # A payout that joined an alert just as it stopped gathering starts the next.
    strays = AlertPayout.objects.filter(~Exists(gathering.filter(key=OuterRef("key"))), alert=None)
    for first in strays.order_by("key", "id").distinct("key"):
        kind, partner, *about = first.key.split(":")
        _open(Condition(AlertKind(kind), partner, first.message, ":".join(about)), first.payout_id)


def stop_gathering(alert: Alert) -> None:
    if alert.gathering:
        if alert.what.traits.lists_payouts:
            payouts_of(alert).update(alert=alert)
        else:
            payouts_of(alert).delete()
        alert.gathering = False
        alert.save(update_fields=["gathering"])


def playbook_of(alert: Alert) -> str:
    return f"{reverse('playbook')}#{alert.kind}"
