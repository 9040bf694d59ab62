"""A callback address made for one call. Its signature is a secret that only we and the partner have seen."""

import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from django.conf import settings

# Safaricom may not call an address that holds one of these. Slugs do, and Base64 may by chance.
_SHUNNED_WORDS = re.compile("pesa|safaricom|exe|cmd|sql|query", re.IGNORECASE)
_IN_HEX = "~"


class Purpose(StrEnum):
    TRANSFER = ""
    BALANCE = "balance"
    TEST = "test"  # a connection test's check
    SEARCH = "search"  # a check after a restore, of a transfer that our records may not have
    CANARY = "witness"  # a check of a transfer that the partner is known to have
    PROBE = "probe"  # a breaker's, whose answer nobody waits for


class CallbackSubject(NamedTuple):
    about: str  # a transfer's reference, a balance's id, or a search's payout id and number
    asked_at: datetime | None  # set unless the address was made for a send
    purpose: Purpose


def callback_address(
    partner: str, about: str, asked_at: datetime | None = None, purpose: Purpose = Purpose.TRANSFER
) -> str:
    asking = f"{asked_at.isoformat() if asked_at else ''}{purpose and f'/{purpose}'}"
    encoded = urlsafe_b64encode(f"{asking} {about}".encode()).decode().rstrip("=")
    while _SHUNNED_WORDS.search(encoded):
        encoded = _SHUNNED_WORDS.sub(lambda word: "~".join(word[0]), encoded)  # which decoding passes over
    return f"{_plain_address(partner)}{encoded}.{_signature(partner, encoded)}/"


def slug_in(name: str) -> str:
    """The partner that an address names so."""
    return bytes.fromhex(name[1:]).decode() if name.startswith(_IN_HEX) else name


def read_address(partner: str, token: str) -> CallbackSubject | None:
    encoded, _, signature = token.partition(".")
    if not hmac.compare_digest(signature.encode(), _signature(partner, encoded).encode()):
        return None
    asking, _, about = urlsafe_b64decode(encoded + "==").decode().partition(" ")
    asked_at, _, purpose = asking.partition("/")
    return CallbackSubject(about, datetime.fromisoformat(asked_at) if asked_at else None, Purpose(purpose))


def _plain_address(partner: str) -> str:
    name = _IN_HEX + partner.encode().hex() if _SHUNNED_WORDS.search(partner) else partner
    return f"{settings.PUBLIC_URL}/callbacks/{name}/"


def _signature(partner: str, encoded: str) -> str:
    return hmac.digest(settings.SECRET_KEY.encode(), f"callback {partner} {encoded}".encode(), "sha256")[:16].hex()
