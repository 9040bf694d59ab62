"""Tells each channel when an alert opens and when it clears: at least once, however long the channel is down.

Messages go through apprise.
"""

import logging
import threading
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from partners import credentials
from partners.errors import PartnerError
from payouts.alerts import incidents
from payouts.base import clock
from payouts.models import Alert, AlertDelivery, Channel, Installation, SlaSumsState
from payouts.models.fields import label
from payouts.policy.states import Severity
from payouts.store import db
from payouts.ui.masking import mask_accounts

if TYPE_CHECKING:
    from apprise import NotifyBase

log = logging.getLogger(__name__)

SEND_SECONDS = 10
MAX_ERROR_CHARACTERS = 300
LEASE = timedelta(seconds=3 * SEND_SECONDS)
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=2), timedelta(minutes=2)

# A channel that was told of an alert is told of its end, even if it has been switched off meanwhile.
_QUEUE_DELIVERIES = """
    WITH unfinished AS (SELECT * FROM payouts_alert WHERE NOT finished),
    queued AS (
        INSERT INTO payouts_delivery (alert_id, channel_id, is_all_clear, due_at)
        SELECT a.id, c.id, message.is_all_clear, $1
        FROM unfinished AS a, payouts_channel AS c, (VALUES (false), (true)) AS message(is_all_clear), LATERAL (
            SELECT coalesce(array_agg(is_all_clear), '{}') AS queued_already FROM payouts_delivery
            WHERE alert_id = a.id AND channel_id = c.id) AS earlier
        WHERE (queued_already <> '{}' OR (c.enabled AND c.takes IN ('', a.severity)))
            AND message.is_all_clear <> ALL(queued_already) AND (a.cleared_at IS NOT NULL OR NOT message.is_all_clear)
        ORDER BY 1, 2, 3 ON CONFLICT DO NOTHING)
    UPDATE payouts_alert SET finished = true WHERE id IN (SELECT id FROM unfinished WHERE cleared_at IS NOT NULL)
"""

_threads: dict[int, threading.Thread] = {}


class Message(NamedTuple):
    incident: str  # the same when an alert opens and when it clears
    tone: Literal["failure", "warning", "success"]
    title: str
    body: str


class NotSentError(Exception):
    """The message is for an administrator, and does not hold the address."""


def deliver_alerts() -> None:
    """Each channel has a thread of its own, so that one that hangs delays no other, and no job."""
    db.execute(_QUEUE_DELIVERIES, [clock.now()])
    for channel_id in _due_deliveries().values_list("channel", flat=True).distinct():
        if channel_id not in _threads or not _threads[channel_id].is_alive():
            _threads[channel_id] = threading.Thread(target=_deliver_due, args=[channel_id], name="alerts")
            _threads[channel_id].start()


def message_of(alert: Alert, *, is_all_clear: bool) -> Message:
    """It names no recipient, account or reference, since a channel has a wider audience than the desk."""
    incident = f"payoutdesk-{Installation.objects.get().identity.hex[:8]}-{alert.id}"
    count = incidents.payout_count(alert)
    (masked,) = mask_accounts([alert.message])
    lines = [
        f"When it opened: {masked}" if is_all_clear else masked,
        f"{count:,} payouts{'' if is_all_clear else ' so far'}." if count > 1 else "",
        f"Opened {local_time(alert.opened_at)}.",
        f"Cleared {local_time(alert.cleared_at)}, by {alert.cleared_by or 'itself'}." if alert.cleared_at else "",
        f"See it: {settings.PUBLIC_URL}{alert.get_absolute_url()}",
        f"Playbook: {settings.PUBLIC_URL}{incidents.playbook_of(alert)}",
    ]
    body = "\n".join(filter(None, lines))
    if is_all_clear:
        return Message(incident, "success", f"Cleared: {alert}", body)
    title = f"{label(alert.severity)}: {alert}"
    return Message(incident, "failure" if alert.severity == Severity.PAGE else "warning", title, body)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone(ZoneInfo(SlaSumsState.objects.get().zone)):%Y-%m-%d %H:%M %Z}"


def send(channel: Channel, message: Message) -> None:
    import apprise

    try:
        service = service_at(credentials.resolve(channel.encrypted_credentials)["address"])
    except PartnerError as error:
        raise NotSentError(error.message) from None
    _name_incident(service, message.incident)
    sender = apprise.Apprise(service)
    with sender.notify(message.body, message.title, message.tone, "text", timeout=SEND_SECONDS) as result:
        if not result:
            why = " ".join(entry.message for entry in result.logs()) or f"No answer within {SEND_SECONDS} seconds."
            raise NotSentError(why.replace("\0", "")[:MAX_ERROR_CHARACTERS])


def service_at(address: str) -> "NotifyBase":
    import apprise  # here, since it is slow to load and most processes never need it

    asset = apprise.AppriseAsset(
        app_id="Payout Desk",
        app_desc="Payout Desk",
        app_url=settings.PUBLIC_URL,
        http_redirects=False,
        storage_path=settings.APPRISE_STORAGE,  # where some services' ids are kept, to close what was opened
    )
    if (service := apprise.Apprise.instantiate(address, asset)) is None:
        raise NotSentError("Apprise cannot read this address. Check it against its page for the service.")
    return service


def _name_incident(service: "NotifyBase", incident: str) -> None:
    """So that the all-clear closes its own incident, and neither opens one nor closes another."""
    from apprise.plugins.jira import NotifyJira
    from apprise.plugins.opsgenie import NotifyOpsgenie
    from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction
    from apprise.plugins.splunk import NotifySplunk

    if isinstance(service, NotifyPagerDuty):
        service.action, service.dedup = PagerDutyAction.MAP, incident
    elif isinstance(service, NotifyOpsgenie | NotifyJira):
        service.entity = incident
    elif isinstance(service, NotifySplunk):
        service.entity_id = incident


def _due_deliveries() -> QuerySet[AlertDelivery]:
    unsent = AlertDelivery.objects.filter(sent_at=None)
    opening = unsent.filter(
        alert=OuterRef("alert"), channel=OuterRef("channel"), is_all_clear__lt=OuterRef("is_all_clear")
    )
    return unsent.filter(~Exists(opening), channel__enabled=True, due_at__lte=clock.now())


def _deliver_due(channel_id: int) -> None:
    try:
        while (delivery := _lease(channel_id)) and _deliver(delivery):
            pass
    except Exception:
        log.exception("Could not deliver an alert. It is tried again once its lease runs out.")
    finally:
        connection.close()


@transaction.atomic
def _lease(channel_id: int) -> AlertDelivery | None:
    due = _due_deliveries().filter(channel=channel_id).select_related("channel", "alert__partner", "alert__cleared_by")
    delivery = due.select_for_update(skip_locked=True, of=["self"]).order_by("tries", "-alert__severity", "id").first()
    if delivery:
        AlertDelivery.objects.filter(id=delivery.id).update(due_at=clock.now() + LEASE, tries=F("tries") + 1)
    return delivery


def _deliver(delivery: AlertDelivery) -> bool:
    stored, alert, channel = AlertDelivery.objects.filter(id=delivery.id), delivery.alert, delivery.channel
    message = message_of(alert, is_all_clear=delivery.is_all_clear)
    about = {"alert": alert.id, "partner": alert.partner_id, "payout": alert.payout_id}
    try:
        send(channel, message)
    except NotSentError as error:
        log.warning("%s did not take [%s]: %s", channel, message.title, error, extra=about)
        stored.update(
            error=str(error), due_at=clock.now() + min(FIRST_WAIT * 2 ** min(delivery.tries, 10), LONGEST_WAIT)
        )
        return False
    log.info("%s took [%s]", channel, message.title, extra=about)
    stored.update(error="", sent_at=clock.now())
    return True
