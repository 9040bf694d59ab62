"""What people do to alerts, and what ends an acknowledgement. Each step goes in the history and the audit log."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, Max

from payouts.alerts import channels, incidents, outages
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Alert, AlertNews
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import AlertKind

WORSE_TIMES = 2  # an outage gathers payouts all the time, so one more is no news


def extent_of(alert: Alert) -> int:
    """How bad it is now. A page sends this back as `seen`, so that nobody signs for more than they were shown."""
    return alert.level + incidents.payout_count(alert)


@transaction.atomic
def acknowledge(alert_id: int, *, seen: int, user: User) -> None:
    alert = _locked_open(alert_id)
    if alert.acknowledged_at:
        raise NotAllowedError(f"{alert.acknowledged_by} has already acknowledged this alert.")
    if _is_worse(alert, extent := extent_of(alert), seen):
        raise NotAllowedError("This alert has got worse since it was shown. Look at it again first.")
    alert.acknowledged_at, alert.acknowledged_by, alert.acknowledged_extent = clock.now(), user.username, extent
    alert.owner = alert.owner or user
    alert.save(update_fields=["acknowledged_at", "acknowledged_by", "acknowledged_extent", "owner"])
    _record(alert, user.username, "acknowledged")
    channels.queue_news(alert, AlertNews.ACKNOWLEDGED, f"{user} is working on it.")


@transaction.atomic
def hand_back(alert_id: int, *, seen: str, user: User) -> None:
    """`seen` is who the page said had acknowledged it."""
    alert = _locked_open(alert_id)
    if not alert.acknowledged_at or alert.acknowledged_by != seen:
        raise NotAllowedError("This alert has changed since it was shown. Look at it again first.")
    if str(alert.owner) == alert.acknowledged_by:
        alert.owner = None
    _call_again(alert, user.username, "handed_back", f"{user} asks someone else to take it.")


@transaction.atomic
def assign(alert_id: int, owner: User | None, *, seen: str, user: User) -> None:
    """`seen` is the owner that the page showed."""
    alert = _locked_open(alert_id)
    if alert.owner == owner:
        return
    if str(alert.owner or "") != seen:
        raise NotAllowedError(f"The owner has changed since this was shown: {alert.owner or 'nobody'} has it now.")
    alert.owner = owner
    alert.save(update_fields=["owner"])
    _record(alert, user.username, "assigned", f"To {owner or 'nobody'}.")


@transaction.atomic
def add_note(alert_id: int, text: str, *, user: User) -> None:
    """A form that is sent twice leaves one note."""
    alert = Alert.objects.select_for_update(no_key=True).get(id=alert_id)
    if alert.notes.order_by("id").values_list("author", "text").last() != (user.username, text):
        _record(alert, user.username, "note", text)


@transaction.atomic
def clear_by_hand(alert_id: int, *, seen: int, user: User) -> None:
    alert = _locked_open(alert_id)
    if alert.what.traits.is_measured:
        raise NotAllowedError("This alert clears by itself, once its cause is over.")
    incidents.stop_gathering(alert)
    if extent_of(alert) > seen:
        raise NotAllowedError("More payouts have joined this alert since it was shown. Look at them first.")
    incidents.clear(Alert.objects.filter(id=alert_id), user)
    audit.record(user, "alert.cleared", _audit_subject(alert), alert.message)


def end_outgrown_acknowledgements() -> None:
    """An acknowledgement covers only what the person saw."""
    acknowledged = Alert.objects.filter(cleared_at=None, acknowledged_at__isnull=False)
    # An outage that has shrunk may spread again.
    shrunk = acknowledged.filter(kind__in=outages.KINDS, level__gt=0, level__lt=F("acknowledged_extent"))
    shrunk.update(acknowledged_extent=F("level"))
    for found in acknowledged.select_related("partner"):
        if why := _what_is_new(found):
            with transaction.atomic():
                same = acknowledged.filter(id=found.id, acknowledged_at=found.acknowledged_at)
                for alert in same.select_for_update(no_key=True):
                    _call_again(alert, "", "got_worse", why)


def _what_is_new(alert: Alert) -> str:
    assert alert.acknowledged_at
    since = f"since {alert.acknowledged_by} acknowledged it"
    if alert.what.traits.is_measured:
        return f"It has got worse {since}." if alert.level > alert.acknowledged_extent else ""
    last_at = incidents.payouts_of(alert).aggregate(at=Max("at"))["at"]
    if not last_at:
        return ""
    is_ours = alert.what is AlertKind.AUTH and not alert.is_the_senders
    if is_ours and (partner := alert.partner) and alert.acknowledged_at < partner.changed_at <= last_at:
        return f"The partner has been resumed or changed {since}, and it still refuses our credentials."
    if _is_worse(alert, count := extent_of(alert), alert.acknowledged_extent):
        return f"It has grown from {alert.acknowledged_extent:,} to {count:,} payouts {since}."
    return ""


def _is_worse(alert: Alert, extent: int, before: int) -> bool:
    traits = alert.what.traits
    return extent > before and (traits.lists_payouts or traits.is_measured or extent >= WORSE_TIMES * before)


def _call_again(alert: Alert, author: str, action: str, why: str) -> None:
    alert.acknowledged_at, alert.acknowledged_by = None, ""
    alert.save(update_fields=["acknowledged_at", "acknowledged_by", "owner"])
    _record(alert, author, action, why)
    channels.queue_news(alert, AlertNews.AGAIN, why)


def _locked_open(alert_id: int) -> Alert:
    alert = Alert.objects.select_for_update(no_key=True).get(id=alert_id)
    if alert.cleared_at:
        raise NotAllowedError("This alert has already cleared.")
    return alert


def _record(alert: Alert, author: str, action: str, text: str = "") -> None:
    alert.notes.create(at=clock.now(), author=author, action=action, text=text)
    audit.record(author, f"alert.{action}", _audit_subject(alert), text)


def _audit_subject(alert: Alert) -> str:
    return f"Alert {alert.id}: {alert}"
