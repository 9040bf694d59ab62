"""Credentials are encrypted at rest, or name an environment variable."""

import json
import os
import re
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac

from partners.errors import ErrorCode
from partners.http import NeverSentError

ENV_PREFIX = "env:"
_OUR_OWN = re.compile("(PAYOUTDESK|DJANGO|DATABASE|POSTGRES|REDIS)_.*|PG[A-Z]+|.*_PROXY", re.IGNORECASE)


def seal(text: str) -> str:
    return Fernet(settings.ENCRYPTION_KEY).encrypt(text.encode()).decode()


def unseal(stored: str) -> str:
    try:
        keys = [settings.ENCRYPTION_KEY, *settings.OTHER_ENCRYPTION_KEYS]
        return MultiFernet(map(Fernet, keys)).decrypt(stored).decode()
    except InvalidToken:
        message = "The credentials were stored under another PAYOUTDESK_ENCRYPTION_KEY."
        raise NeverSentError(ErrorCode.AUTH, message) from None


def is_under_the_first_key(stored: str) -> bool:
    try:
        Fernet(settings.ENCRYPTION_KEY).extract_timestamp(stored)
    except InvalidToken:
        return False
    return True


def key_fingerprint() -> str:
    return salted_hmac("fingerprint", "", settings.ENCRYPTION_KEY, algorithm="sha256").hexdigest()[:16]


def encrypt(credentials: Mapping[str, str]) -> str:
    return seal(json.dumps(dict(credentials)))


def decrypt(stored: str) -> dict[str, str]:
    return dict(json.loads(unseal(stored))) if stored else {}


def variable_of(value: str) -> str:
    """The environment variable that a value names, if it does. Raises `NeverSentError` for one that it may not."""
    if not value.startswith(ENV_PREFIX):
        return ""
    variable = value.removeprefix(ENV_PREFIX)
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", variable):
        raise NeverSentError(ErrorCode.AUTH, "After env: give a variable's name, such as env:VENDOR_TOKEN.")
    if _OUR_OWN.fullmatch(variable):
        raise NeverSentError(ErrorCode.AUTH, f"{variable} is kept for Payout Desk itself. Use another variable.")
    return variable


def resolve(stored: str) -> dict[str, str]:
    """The values to call with. Raises `NeverSentError` where this process cannot have them."""
    credentials = decrypt(stored)
    for name, value in credentials.items():
        if variable := variable_of(value):
            credentials[name] = os.environ.get(variable, "").strip()
            if not credentials[name]:
                raise NeverSentError(ErrorCode.AUTH, f"The environment variable {variable} is not set.")
    return credentials
