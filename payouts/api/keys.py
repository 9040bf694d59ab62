"""API keys are random and long, so a fast hash protects them as well as a slow one."""

import hashlib
import secrets
from contextlib import suppress
from datetime import timedelta

from django.db import DatabaseError
from django.http import HttpRequest
from ninja.errors import AuthorizationError
from ninja.security import HttpBearer

from payouts import clock
from payouts.models import ApiKey

PREFIX_CHARACTERS = 9  # kept in the clear, to tell keys apart
USE_NOTED_EVERY = timedelta(minutes=1)


def create_key(name: str, *, read_only: bool = False) -> str:
    return issue(ApiKey(name=name, read_only=read_only))


def issue(row: ApiKey) -> str:
    """Saves it, and returns the key, which cannot be had again."""
    key = f"pd_{secrets.token_hex(24)}"
    row.prefix, row.digest = key[:PREFIX_CHARACTERS], _digest(key)
    row.save()
    return key


class KeyAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> ApiKey | None:
        key = ApiKey.objects.filter(digest=_digest(token)).first()
        if key is None or key.revoked_at:
            return None
        _note_use(key)
        if key.read_only and request.method not in ("GET", "HEAD"):
            raise AuthorizationError
        return key


def _note_use(key: ApiKey) -> None:
    now = clock.now()
    if key.last_used_at is None or now - key.last_used_at > USE_NOTED_EVERY:
        with suppress(DatabaseError):  # a database that has become read-only can still answer a GET
            ApiKey.objects.filter(pk=key.pk, last_used_at=key.last_used_at).update(last_used_at=now)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
