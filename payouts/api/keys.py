"""API keys are random and long, so a fast hash protects them as well as a slow one."""

import hashlib
import secrets

from django.http import HttpRequest
from ninja.errors import AuthorizationError
from ninja.security import HttpBearer

from payouts.models import ApiKey

PREFIX_CHARACTERS = 9  # kept in the clear, to tell keys apart


def create_key(name: str, *, read_only: bool = False) -> str:
    key = f"pd_{secrets.token_hex(24)}"
    ApiKey.objects.create(name=name, prefix=key[:PREFIX_CHARACTERS], digest=_digest(key), read_only=read_only)
    return key


class KeyAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> ApiKey | None:
        key = ApiKey.objects.filter(digest=_digest(token)).first()
        if key and key.read_only and request.method not in ("GET", "HEAD"):
            raise AuthorizationError
        return key


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
