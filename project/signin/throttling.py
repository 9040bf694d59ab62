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


class _Limit(NamedTuple):
    guesses: Q
    most: int
    window: timedelta = WINDOW


@contextmanager
def guessing_password(request: HttpRequest, username: str) -> Iterator[None]:
    user = User.objects.filter(username=username).first()
    mark = user and request.get_signed_cookie(BROWSER_COOKIE, None, user.password, BROWSER_KNOWN_FOR)
    source = f"{KNOWN_BROWSER} {mark}" if mark else client_address(request)
    with _guessing(LoginAttempt(name=_hashed(username), user=user, source=source, is_stranger=not mark)):
        yield


@contextmanager
def guessing_as(user: User) -> Iterator[None]:
    """For a code, or a password that is asked for again. Only someone who has signed in gets this far."""
    with _guessing(LoginAttempt(name=_hashed(user.username), user=user, source=PAST_THE_PASSWORD, is_stranger=False)):
        yield


def remember_browser(response: HttpResponse, user: User) -> None:
    """Until the password changes."""
    flags = {"secure": settings.SESSION_COOKIE_SECURE, "httponly": True, "samesite": "Lax", "path": "/login/"}
    response.set_signed_cookie(BROWSER_COOKIE, secrets.token_hex(4), user.password, max_age=BROWSER_KNOWN_FOR, **flags)


@transaction.atomic
def lift(actor: User | str) -> None:
    LoginAttempt.objects.all().delete()
    audit.record(actor, "sign_in.throttling_lifted", "Everyone")


@contextmanager
def _guessing(guess: LoginAttempt) -> Iterator[None]:
    """Raises `ValidationError` past a limit. The guess counts from before the block, so that guesses made at once
    cannot outrun the count, and is forgiven unless the block raises."""
    with transaction.atomic():
        db.execute("SELECT pg_advisory_xact_lock(hashtext('guesses'))")
        guess.at = clock.now()
        if until := _closed_until(guess):
            wait = timeuntil(until + timedelta(seconds=59), guess.at, depth=1)
            raise ValidationError(f"Too many wrong tries. Wait {wait}, or ask an administrator.", THROTTLED)
        LoginAttempt.objects.filter(at__lt=guess.at - LONG_WINDOW).delete()
        guess.save()
    try:
        yield
    except ValidationError:
        if guess.user and _closed_until(guess):
            audit.record("", "sign_in.throttled", guess.user.username, f"Source: {guess.source}")
        raise
    # Those of a shared source may be a stranger's, and a right password must not buy more tries at the code.
    is_own = guess.source.startswith(KNOWN_BROWSER)
    LoginAttempt.objects.filter(Q(name=guess.name, source=guess.source) if is_own else Q(pk=guess.pk)).delete()


def _closed_until(guess: LoginAttempt) -> datetime | None:
    ends = []
    for guesses, most, window in _limits(guess):
        recent = LoginAttempt.objects.filter(guesses, at__gt=guess.at - window).order_by("-at")
        ends += [at + window for at in recent.values_list("at", flat=True)[most - 1 : most]]
    return max(ends, default=None)


def _limits(guess: LoginAttempt) -> Iterator[_Limit]:
    alike = Q(name=guess.name, source=guess.source)
    yield _Limit(alike, PER_NAME_AND_SOURCE)
    if guess.source == PAST_THE_PASSWORD:
        yield _Limit(alike, CODES_A_DAY, LONG_WINDOW)
    if guess.is_stranger:
        yield _Limit(Q(name=guess.name, is_stranger=True), PER_NAME)
        if guess.source != UNKNOWN:
            yield _Limit(Q(source=guess.source), PER_ADDRESS)


def _hashed(username: str) -> str:
    return salted_hmac("guessed name", username, algorithm="sha256").hexdigest()


UNKNOWN = "an unknown address"


def client_address(request: HttpRequest) -> str:
    """Each declared proxy adds its caller to the header's end. Whatever comes before those, the client wrote."""
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.META.get("REMOTE_ADDR", "")]
    try:
        address = ip_address(hops[-1 - settings.PROXIES].strip())
    except (IndexError, ValueError):
        return UNKNOWN
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_loopback:  # a proxy that was not declared, and so perhaps everyone
        return UNKNOWN
    # One subscriber has a whole /64.
    return str(address if address.version == 4 else IPv6Network((int(address), 64), strict=False))
