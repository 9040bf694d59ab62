"""API keys are random and long, so a fast hash protects them as well as a slow one."""

import hashlib
import secrets
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus

from django.db import DatabaseError
from django.http import HttpRequest
from ninja.errors import AuthorizationError, HttpError
from ninja.security import HttpBearer

from payouts.base import clock
from payouts.models import ApiKey, KeyScope

PREFIX_CHARACTERS = 9  # kept in the clear, to tell keys apart
USE_NOTED_EVERY = timedelta(minutes=1)


def create_key(name: str, scopes: Collection[str] = tuple(KeyScope)) -> str:
    key = issue(row := ApiKey(name=name, scopes=[each for each in KeyScope.values if each in scopes]))
    row.save()
    return key


def issue(row: ApiKey) -> str:
    """Returns the key, which cannot be had again. It works once the row is saved."""
    key = f"pd_{secrets.token_hex(24)}"
    row.prefix, row.digest = key[:PREFIX_CHARACTERS], _digest(key)
    return key


class KeyAuth(HttpBearer):
    """Takes a key that has any of the scopes. So an endpoint that names none is closed to all."""

    def __init__(self, *scopes: KeyScope) -> None:
        super().__init__()
        self.scopes = scopes

    def authenticate(self, request: HttpRequest, token: str) -> ApiKey | None:
        key = ApiKey.objects.filter(digest=_digest(token)).first()
        if key is None or key.revoked_at:
            return None
        if key.suspended_at and self.scopes != (KeyScope.METRICS,):  # monitoring is needed most just then
            # Not 401, on which a caller might give up on a payout that was paid.
            message = "The database was restored, and this key waits for an administrator to confirm it. Repeat later."
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, message)
        _note_use(key)
        require_scope(key, *self.scopes)
        return key


def has_key(request: HttpRequest) -> bool:
    """One that is not revoked, whatever its scopes."""
    token = request.headers.get("Authorization", "").partition(" ")[2]
    return ApiKey.objects.filter(digest=_digest(token), revoked_at=None).exists()


def key_of(request: HttpRequest) -> ApiKey:
    key: ApiKey = request.auth  # type: ignore[attr-defined]
    return key


def require_scope(key: ApiKey, *scopes: KeyScope) -> None:
    if not any(scope in key.scopes for scope in scopes):
        needed, held = " or ".join(scopes), ", ".join(key.scopes)
        raise AuthorizationError(message=f"This needs a key with the scope {needed}. This key has: {held}.")


def _note_use(key: ApiKey) -> None:
    now = clock.now()
    if key.last_used_at is None or now - key.last_used_at > USE_NOTED_EVERY:
        with suppress(DatabaseError):  # a database that has become read-only can still answer a GET
            ApiKey.objects.filter(pk=key.pk, last_used_at=key.last_used_at).update(last_used_at=now)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
