"""An address made for one call. Its signature is a secret that only we and the partner have seen."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from django.conf import settings


class Purpose(StrEnum):
    TRANSFER = ""
    BALANCE = "balance"
    TEST = "test"  # a connection test's check
    SEARCH = "search"  # a check after a restore, of a transfer that the books may not have
    WITNESS = "witness"  # a check of a transfer that the partner is known to have
    PROBE = "probe"  # a breaker's, whose answer nobody waits for


class Addressee(NamedTuple):
    about: str  # a transfer's reference, a balance's id, or a search's payout id and number
    asked_at: datetime | None  # set unless the address was made for a send
    purpose: Purpose


def callback_address(
    partner: str, about: str, asked_at: datetime | None = None, purpose: Purpose = Purpose.TRANSFER
) -> str:
    asking = f"{asked_at.isoformat() if asked_at else ''}{purpose and f'/{purpose}'}"
    subject = urlsafe_b64encode(f"{asking} {about}".encode()).decode().rstrip("=")
    return f"{settings.PUBLIC_URL}/callbacks/{partner}/{subject}.{_signature(partner, subject)}/"


def read_address(partner: str, token: str) -> Addressee | None:
    subject, _, signature = token.partition(".")
    if not hmac.compare_digest(signature.encode(), _signature(partner, subject).encode()):
        return None
    asking, _, about = urlsafe_b64decode(subject + "==").decode().partition(" ")
    asked_at, _, purpose = asking.partition("/")
    return Addressee(about, datetime.fromisoformat(asked_at) if asked_at else None, Purpose(purpose))


def _signature(partner: str, subject: str) -> str:
    return hmac.digest(settings.SECRET_KEY.encode(), f"callback {partner} {subject}".encode(), "sha256")[:16].hex()
