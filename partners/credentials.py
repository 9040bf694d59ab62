"""Credentials are encrypted at rest, or name an environment variable."""

import json
import os
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from partners.errors import ErrorCode
from partners.http import NeverSentError

ENV_PREFIX = "env:"


def seal(text: str) -> str:
    return Fernet(settings.ENCRYPTION_KEY).encrypt(text.encode()).decode()


def unseal(stored: str) -> str:
    try:
        return Fernet(settings.ENCRYPTION_KEY).decrypt(stored).decode()
    except InvalidToken:
        message = "The credentials were stored under another PAYOUTDESK_ENCRYPTION_KEY."
        raise NeverSentError(ErrorCode.AUTH, message) from None


def encrypt(credentials: Mapping[str, str]) -> str:
    return seal(json.dumps(dict(credentials)))


def decrypt(stored: str) -> dict[str, str]:
    return dict(json.loads(unseal(stored))) if stored else {}


def resolve(stored: str) -> dict[str, str]:
    """The values to call with. Raises `NeverSentError` where this process cannot have them."""
    credentials = decrypt(stored)
    for name, value in credentials.items():
        if value.startswith(ENV_PREFIX):
            variable = value.removeprefix(ENV_PREFIX)
            credentials[name] = os.environ.get(variable, "").strip()
            if not credentials[name]:
                raise NeverSentError(ErrorCode.AUTH, f"The environment variable {variable} is not set.")
    return credentials
