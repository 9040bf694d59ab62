"""Wakes a worker while there is an endpoint, and calls a person when one stops taking its events."""

from datetime import timedelta

from payouts.alerts.incidents import clear, open_alert
from payouts.base import clock
from payouts.base.ids import first_id
from payouts.dispatch.floats.positions import span_words
from payouts.jobs.queues import WEBHOOKS_QUEUE, request_job
from payouts.models import Alert, Endpoint, WebhookState
from payouts.policy.change import alert_key
from payouts.policy.states import AlertKind

PATIENCE = timedelta(minutes=5)  # long enough for the other system to be restarted or deployed


def process_endpoints() -> None:
    if endpoints := list(Endpoint.objects.filter(enabled=True)):
        request_job(WEBHOOKS_QUEUE, "payouts.events.jobs.deliver_webhooks")
    kind = AlertKind.WEBHOOKS_FAILING
    alerts = Alert.objects.filter(kind=kind, cleared_at=None)
    opened = set(alerts.values_list("key", flat=True))
    late = {alert_key(kind, "", str(each.id)): each for each in endpoints if _is_late(each)}
    for key, endpoint in late.items():
        # One that was just enabled or mended gets time to catch up.
        if key not in opened and endpoint.changed_at < clock.now() - PATIENCE:
            message = f"{endpoint} has not taken some events for {span_words(PATIENCE)}. They are still tried."
            open_alert(kind, "", message, about=str(endpoint.id))
    if over := opened - late.keys():
        clear(alerts.filter(key__in=over))


def _is_late(endpoint: Endpoint) -> bool:
    since = clock.now() - PATIENCE
    return (
        endpoint.webhooks.filter(state=WebhookState.WAITING, id__lt=first_id(since)).first() is not None
        or endpoint.webhooks.filter(state=WebhookState.RETRYING, failing_since__lt=since).exists()
    )
