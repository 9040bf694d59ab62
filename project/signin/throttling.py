"""Limits guesses at passwords and codes. A stranger's guesses never count against a browser that has signed in."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from ipaddress import IPv6Address, IPv6Network, ip_address
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac
from django.utils.timesince import timeuntil

from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import LoginAttempt
from payouts.store import db

WINDOW = timedelta(minutes=15)
LONG_WINDOW = timedelta(days=1)
PER_NAME_AND_SOURCE = 5
PER_NAME = 20  # from all strangers together
PER_ADDRESS = 50  # at all names together, with room for an office behind one address
CODES_A_DAY = 20  # a million codes would not last at five in each window

BROWSER_COOKIE = "browser"
BROWSER_KNOWN_FOR = timedelta(days=180)
KNOWN_BROWSER, PAST_THE_PASSWORD = "known browser", "past the password"
THROTTLED = "throttled"
UNKNOWN_ADDRESS = "an unknown address"


class _Limit(NamedTuple):
    attempts: Q
    most: int
    window: timedelta = WINDOW


@contextmanager
def password_attempt(request: HttpRequest, username: str) -> Iterator[None]:
    user = User.objects.filter(username=username).first()
    mark = user and request.get_signed_cookie(BROWSER_COOKIE, None, user.password, BROWSER_KNOWN_FOR)
    source = f"{KNOWN_BROWSER} {mark}" if mark else client_address(request)
    with _counted(LoginAttempt(name=_hashed(username), user=user, source=source, is_stranger=not mark)):
        yield


@contextmanager
def signed_in_attempt(user: User) -> Iterator[None]:
    """For a code, or a password that is asked for again. Only someone who has signed in gets this far."""
    with _counted(LoginAttempt(name=_hashed(user.username), user=user, source=PAST_THE_PASSWORD, is_stranger=False)):
        yield


def remember_browser(response: HttpResponse, user: User) -> None:
    """Until the password changes."""
    flags = {"secure": settings.SESSION_COOKIE_SECURE, "httponly": True, "samesite": "Lax", "path": "/login/"}
    response.set_signed_cookie(BROWSER_COOKIE, secrets.token_hex(4), user.password, max_age=BROWSER_KNOWN_FOR, **flags)


@transaction.atomic
def lift(actor: User | str) -> None:
    LoginAttempt.objects.all().delete()
    audit.record(actor, "sign_in.throttling_lifted", "Everyone")


def client_address(request: HttpRequest) -> str:
    """Each declared proxy adds its caller to the header's end. Whatever comes before those, the client wrote."""
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.META.get("REMOTE_ADDR", "")]
    try:
        address = ip_address(hops[-1 - settings.PROXIES].strip())
    except (IndexError, ValueError):
        return UNKNOWN_ADDRESS
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_loopback:  # a proxy that was not declared, and so perhaps everyone
        return UNKNOWN_ADDRESS
    # One subscriber has a whole /64.
    return str(address if address.version == 4 else IPv6Network((int(address), 64), strict=False))


@contextmanager
def _counted(attempt: LoginAttempt) -> Iterator[None]:
    """Raises `ValidationError` past a limit. It counts from before the block, so that attempts made at once
    cannot outrun the count, and is forgiven unless the block raises."""
    with transaction.atomic():
        db.execute("SELECT pg_advisory_xact_lock(hashtext('guesses'))")
        attempt.at = clock.now()
        if until := _blocked_until(attempt):
            wait = timeuntil(until + timedelta(seconds=59), attempt.at, depth=1)
            raise ValidationError(f"Too many wrong tries. Wait {wait}, or ask an administrator.", THROTTLED)
        LoginAttempt.objects.filter(at__lt=attempt.at - LONG_WINDOW).delete()
        attempt.save()
    try:
        yield
    except ValidationError:
        if attempt.user and _blocked_until(attempt):
            audit.record("", "sign_in.throttled", attempt.user.username, f"Source: {attempt.source}")
        raise
    # Those of a shared source may be a stranger's, and a right password must not buy more tries at the code.
    is_own = attempt.source.startswith(KNOWN_BROWSER)
    LoginAttempt.objects.filter(Q(name=attempt.name, source=attempt.source) if is_own else Q(pk=attempt.pk)).delete()


def _blocked_until(attempt: LoginAttempt) -> datetime | None:
    ends = []
    for attempts, most, window in _limits(attempt):
        recent = LoginAttempt.objects.filter(attempts, at__gt=attempt.at - window).order_by("-at")
        ends += [at + window for at in recent.values_list("at", flat=True)[most - 1 : most]]
    return max(ends, default=None)


def _limits(attempt: LoginAttempt) -> Iterator[_Limit]:
    alike = Q(name=attempt.name, source=attempt.source)
    yield _Limit(alike, PER_NAME_AND_SOURCE)
    if attempt.source == PAST_THE_PASSWORD:
        yield _Limit(alike, CODES_A_DAY, LONG_WINDOW)
    if attempt.is_stranger:
        yield _Limit(Q(name=attempt.name, is_stranger=True), PER_NAME)
        if attempt.source != UNKNOWN_ADDRESS:
            yield _Limit(Q(source=attempt.source), PER_ADDRESS)


def _hashed(username: str) -> str:
    return salted_hmac("guessed name", username, algorithm="sha256").hexdigest()
