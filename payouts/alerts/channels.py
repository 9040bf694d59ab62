"""Queues what each channel is to be told, and delivers it: at least once, however long the channel is down."""

import logging
import threading
from datetime import timedelta

from django.db import OperationalError, connection, transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from payouts.alerts.messages import message_of
from payouts.alerts.outages import IS_OF_ITS_NETWORKS
from payouts.alerts.services import SEND_SECONDS, NotSentError, send
from payouts.base import clock
from payouts.models import Alert, AlertDelivery, AlertNews
from payouts.store import db

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=3 * SEND_SECONDS)  # a message may take two requests
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=2), timedelta(minutes=2)

# As `Channel.takes_kind` and `Channel.takes_partner` have it.
_TAKES = f"""c.enabled AND c.takes IN ('', a.severity)
    AND (c.kinds = '{{}}' OR a.kind = ANY(c.kinds))
    AND (c.partners = '{{}}' OR a.partner = ANY(c.partners) OR {IS_OF_ITS_NETWORKS})"""
# A channel that was told of an alert is told of its end, even if it has stopped taking such alerts meanwhile.
_QUEUE_OPENED_AND_CLEARED = f"""
    WITH unfinished AS (SELECT * FROM payouts_alert WHERE NOT finished),
    queued AS (
        INSERT INTO payouts_delivery (alert_id, channel_id, news, due_at)
        SELECT a.id, c.id, message.news, $1
        FROM unfinished AS a, payouts_channel AS c, (VALUES ('opened'), ('cleared')) AS message(news), LATERAL (
            SELECT coalesce(array_agg(news), '{{}}') AS queued_already FROM payouts_delivery
            WHERE alert_id = a.id AND channel_id = c.id) AS earlier
        WHERE (queued_already <> '{{}}' OR ({_TAKES}))
            AND message.news <> ALL(queued_already) AND (a.cleared_at IS NOT NULL OR message.news = 'opened')
        ORDER BY 1, 2, 3 DESC ON CONFLICT DO NOTHING)
    UPDATE payouts_alert SET finished = true WHERE id IN (SELECT id FROM unfinished WHERE cleared_at IS NOT NULL)
"""
_QUEUE_REMINDERS = f"""
    WITH needless AS (
        DELETE FROM payouts_delivery AS d USING payouts_alert AS a
        WHERE d.sent_at IS NULL AND d.news = 'reminder' AND a.id = d.alert_id
            AND coalesce(a.acknowledged_at, a.cleared_at) IS NOT NULL)
    INSERT INTO payouts_delivery (alert_id, channel_id, news, text, due_at)
    SELECT a.id, c.id, 'reminder', 'Nobody has acknowledged this alert yet.', $1
    FROM payouts_alert AS a, payouts_channel AS c
    WHERE a.cleared_at IS NULL AND a.acknowledged_at IS NULL AND a.severity = 'page' AND {_TAKES} AND (
        SELECT bool_and(sent_at IS NOT NULL) AND max(sent_at) + make_interval(mins => c.remind_minutes) <= $1
        FROM payouts_delivery WHERE alert_id = a.id AND channel_id = c.id)
    ON CONFLICT DO NOTHING
"""

_threads: dict[int, threading.Thread] = {}
_unconnected: set[int] = set()  # the channels whose last thread got no connection to the database


def deliver_alerts() -> None:
    """Each channel has a thread of its own, so that one that hangs delays no other, and no job.

    While PostgreSQL has no connection for a thread, the job sends the messages itself, one to a channel at a time.
    """
    db.execute(_QUEUE_OPENED_AND_CLEARED, [clock.now()])
    db.execute(_QUEUE_REMINDERS, [clock.now()])
    for channel_id in _due_deliveries().values_list("channel", flat=True).distinct():
        if channel_id in _unconnected:
            _unconnected.remove(channel_id)
            if delivery := _lease(channel_id):
                _deliver(delivery)
        elif channel_id not in _threads or not _threads[channel_id].is_alive():
            _threads[channel_id] = threading.Thread(target=_deliver_due, args=[channel_id], name="alerts")
            _threads[channel_id].start()


def queue_news(alert: Alert, news: AlertNews, text: str) -> None:
    """For the channels that know of the alert. Call it with the alert locked, so that its end is told last."""
    told = alert.deliveries.filter(news=AlertNews.OPENED).values_list("channel", flat=True)
    AlertDelivery.objects.bulk_create(
        AlertDelivery(alert=alert, channel_id=each, news=news, text=text, due_at=clock.now()) for each in told
    )


def _due_deliveries() -> QuerySet[AlertDelivery]:
    unsent = AlertDelivery.objects.filter(sent_at=None)
    earlier = unsent.filter(alert=OuterRef("alert"), channel=OuterRef("channel"), id__lt=OuterRef("id"))
    return unsent.filter(~Exists(earlier), channel__enabled=True, due_at__lte=clock.now())


def _deliver_due(channel_id: int) -> None:
    """A process that is stopping waits for one message at most."""
    try:
        connection.ensure_connection()
    except OperationalError:
        _unconnected.add(channel_id)
        return
    try:
        while threading.main_thread().is_alive() and (delivery := _lease(channel_id)) and _deliver(delivery):
            pass
    except Exception:
        log.exception("Could not deliver an alert. It is tried again once its lease runs out.")
    finally:
        connection.close()


@transaction.atomic
def _lease(channel_id: int) -> AlertDelivery | None:
    due = _due_deliveries().filter(channel=channel_id).select_related("channel", "alert__partner", "alert__cleared_by")
    urgent_first = F("alert__severity").desc(nulls_last=True)
    delivery = due.select_for_update(skip_locked=True, of=["self"]).order_by("tries", urgent_first, "id").first()
    if delivery:
        AlertDelivery.objects.filter(id=delivery.id).update(due_at=clock.now() + LEASE, tries=F("tries") + 1)
    return delivery


def _deliver(delivery: AlertDelivery) -> bool:
    stored, alert, channel = AlertDelivery.objects.filter(id=delivery.id), delivery.alert, delivery.channel
    message = message_of(delivery)
    about = {"alert": alert.id, "partner": alert.partner_id, "payout": alert.payout_id} if alert else {}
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
