"""An endpoint's secrets, and the headers of Standard Webhooks."""

import base64
import secrets
from datetime import datetime, timedelta
from functools import lru_cache

from standardwebhooks import Webhook as Signer

from partners import credentials
from partners.errors import PartnerError
from payouts.base import clock
from payouts.models import Endpoint

OVERLAP = timedelta(hours=24)  # an old secret signs too for this long, so that the endpoint can change over
MAX_SECRETS = 4  # so that rotating twice does not drop the one that the endpoint still has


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


@lru_cache
def _decrypted(stored: str) -> tuple[str, ...]:
    return tuple(credentials.decrypt(stored)["secrets"].split())
