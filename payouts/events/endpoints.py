"""Webhook endpoints: their secrets, the headers of Standard Webhooks, and the alert when one falls behind."""

import base64
import secrets
from datetime import datetime, timedelta
from functools import lru_cache

from django.db import transaction
from standardwebhooks import Webhook as Signer

from partners import credentials
from partners.errors import PartnerError
from payouts.alerts.incidents import Condition, keep_open
from payouts.base import clock
from payouts.base.ids import first_id
from payouts.base.periods import rough_duration
from payouts.events import feed
from payouts.jobs.scheduler import Job
from payouts.models import Alert, Endpoint, EndpointCursor, WebhookState
from payouts.policy.states import AlertKind

OVERLAP = timedelta(hours=24)  # an old secret signs too for this long, so that the endpoint can change over
MAX_SECRETS = 4  # so that rotating twice does not drop the one that the endpoint still has
LATE_AFTER = timedelta(minutes=5)  # long enough for the other system to be restarted or deployed


@transaction.atomic
def add_endpoint(endpoint: Endpoint) -> Endpoint:
    """It gets a secret, and the events from now on."""
    renew_secret(endpoint)
    endpoint.save()
    EndpointCursor.objects.create(endpoint=endpoint, cursor=feed.end_cursor())
    return endpoint


def renew_secret(endpoint: Endpoint) -> None:
    """Gives it a first secret, or another. The caller saves it."""
    try:
        old = secrets_of(endpoint) if endpoint.encrypted_credentials else []
    except PartnerError:  # the encryption key was lost, and this is the way back
        old = []
    new = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    endpoint.encrypted_credentials = credentials.encrypt({"secrets": " ".join([new, *old][:MAX_SECRETS])})
    endpoint.rotated_at = clock.now() if old else None


def secrets_of(endpoint: Endpoint) -> list[str]:
    """Those that sign now, the newest first."""
    stored = _decrypted(endpoint.encrypted_credentials)
    return list(stored if overlap_until(endpoint) else stored[:1])


def overlap_until(endpoint: Endpoint) -> datetime | None:
    until = endpoint.rotated_at + OVERLAP if endpoint.rotated_at else None
    return until if until and until > clock.now() else None


def signed_headers(endpoint: Endpoint, event_id: str, body: bytes) -> dict[str, str]:
    now = clock.wall()
    return {
        "Content-Type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Signer(secret).sign(event_id, now, body) for secret in secrets_of(endpoint)),
    }


def process_endpoints() -> None:
    """Wakes a worker while there is an endpoint, and keeps an alert open for each that is not taking its events."""
    if endpoints := list(Endpoint.objects.filter(enabled=True)):
        Job.DELIVER_WEBHOOKS.request()
    kind, conditions = AlertKind.WEBHOOKS_FAILING, []
    opened = set(Alert.objects.filter(kind=kind, cleared_at=None).values_list("key", flat=True))
    for endpoint in endpoints:
        message = f"{endpoint} has not taken some events for {rough_duration(LATE_AFTER)}. We keep trying to send them."
        # One that was just enabled or mended gets time to catch up.
        may_open = endpoint.changed_at < clock.now() - LATE_AFTER
        condition = Condition(kind, "", message, str(endpoint.id), may_open=may_open)
        if _is_late(endpoint) or (condition.key in opened and _took_nothing_since_a_stop(endpoint)):
            conditions.append(condition)
    keep_open([kind], conditions)


def _took_nothing_since_a_stop(endpoint: Endpoint) -> bool:
    """Giving up on its events does not show that it works again."""
    stopped = endpoint.webhooks.filter(state=WebhookState.STOPPED).order_by("id").last()
    return bool(stopped and not endpoint.webhooks.filter(state=WebhookState.DELIVERED, id__gt=stopped.id).exists())


@lru_cache
def _decrypted(stored: str) -> tuple[str, ...]:
    return tuple(credentials.decrypt(stored)["secrets"].split())


def _is_late(endpoint: Endpoint) -> bool:
    since = clock.now() - LATE_AFTER
    return (
        endpoint.webhooks.filter(state=WebhookState.WAITING, id__lt=first_id(since)).first() is not None
        or endpoint.webhooks.filter(state=WebhookState.RETRYING, failing_since__lt=since).exists()
    )
