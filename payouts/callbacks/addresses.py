"""An address made for one call. Its signature is a secret that only we and the partner have seen."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from typing import NamedTuple

from django.conf import settings


class Addressee(NamedTuple):
    transfer: str
    asked_at: datetime | None  # set where the address was made for a check


def callback_address(partner: str, transfer: str, asked_at: datetime | None = None) -> str:
    subject = urlsafe_b64encode(f"{asked_at.isoformat() if asked_at else ''} {transfer}".encode()).decode().rstrip("=")
    return f"{settings.PUBLIC_URL}/callbacks/{partner}/{subject}.{_signature(partner, subject)}/"


def read_address(partner: str, token: str) -> Addressee | None:
    subject, _, signature = token.partition(".")
    if not hmac.compare_digest(signature.encode(), _signature(partner, subject).encode()):
        return None
    asked_at, _, transfer = urlsafe_b64decode(subject + "==").decode().partition(" ")
    return Addressee(transfer, datetime.fromisoformat(asked_at) if asked_at else None)


def _signature(partner: str, subject: str) -> str:
    return hmac.digest(settings.SECRET_KEY.encode(), f"callback {partner} {subject}".encode(), "sha256")[:16].hex()
