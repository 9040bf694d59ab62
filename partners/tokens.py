"""Partners' access tokens. Each process holds one, and all share it through the database.

So no worker's new token kills another's, or a watched sender's.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from partners import clock
from partners.adapters.base import CallingAdapter, Token
from partners.credentials import seal, unseal
from partners.errors import ErrorCode, PartnerError
from partners.models import AccessToken, Partner, Route, TokensFrom
from partners.profiles import Profile

log = logging.getLogger(__name__)

USABLE_SHARE = 5 / 6  # ten minutes early for an hour's token, as MTN asks
NEW_SECONDS = 60  # a refusal of an older token may only mean that it was revoked
POLL_SECONDS = 0.05  # while another worker fetches
RENEWAL_MARGIN_SECONDS = 2  # for storing it, after the longest that a fetch can take
REREAD_SUPPLIED_SECONDS = 1  # the sender may replace its token at any time
SUPPLY_GRACE = timedelta(minutes=2)  # before a sender's silence opens an urgent alert

FetchToken = Callable[[], Awaitable[Token]]
T = TypeVar("T")


class TokenStoreError(PartnerError):
    """Our own database is away, which says nothing of the partner."""


class HeldToken(NamedTuple):
    """Its times are on this process's monotonic clock."""

    value: str = ""
    got_at: float = 0
    good_until: float = 0

    @classmethod
    def fresh(cls, token: Token) -> "HeldToken":
        now = time.monotonic()
        return cls(token.value, now, now + token.lasts_seconds * USABLE_SHARE)

    @property
    def is_old(self) -> bool:
        return time.monotonic() - self.got_at > NEW_SECONDS


class TokenSource(Protocol):
    async def __call__(self, fetch: FetchToken, refused: str) -> HeldToken:
        """A good token, other than the one that was `refused`. Raises `PartnerError`."""


async def fetch_unshared(fetch: FetchToken, refused: str) -> HeldToken:
    """For a client that has the vendor to itself, such as one in a test."""
    return HeldToken.fresh(await fetch())


class TokenHolder:
    """One process's view of a partner's token."""

    def __init__(self, source: TokenSource, fetch: FetchToken) -> None:
        self.held = HeldToken()
        self._source, self._fetch = source, fetch
        self._refused = ""
        self._renewal: asyncio.Task[None] | None = None

    @property
    def is_renewing(self) -> bool:
        return self._renewal is not None and not self._renewal.done()

    async def current(self) -> HeldToken:
        if time.monotonic() >= self.held.good_until or self.held.value == self._refused:
            # Calls that arrive together share one renewal, and its failure too.
            if self._renewal is None or not self.is_renewing:
                self._renewal = asyncio.create_task(self._renew())
            await self._renewal
        return self.held

    def note_refusal(self, token: HeldToken) -> None:
        if token.value == self.held.value:
            self._refused = token.value

    async def _renew(self) -> None:
        self.held, self._refused = await self._source(self._fetch, self._refused), ""


class _Renewer(Enum):
    OURS = auto()
    ANOTHERS = auto()


class SharedTokens:
    def __init__(self, profile: Profile, run: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        """`run` takes database work off the event loop."""
        self._profile = profile
        self._run = run
        self._lease = timedelta(seconds=profile.settings.timeout_seconds + RENEWAL_MARGIN_SECONDS)

    async def __call__(self, fetch: FetchToken, refused: str) -> HeldToken:
        give_up_at = time.monotonic() + self._lease.total_seconds() + RENEWAL_MARGIN_SECONDS
        while (found := await self._in_database(lambda: self._find(refused))) is _Renewer.ANOTHERS:
            if time.monotonic() > give_up_at:
                raise PartnerError(ErrorCode.TRANSIENT, "Another worker was still fetching the access token.")
            await asyncio.sleep(POLL_SECONDS)
        if isinstance(found, HeldToken):
            return found
        fields: dict[str, object] = {}
        try:
            token = await fetch()
            fields = _token_fields(token.value, token.lasts_seconds * USABLE_SHARE)
        finally:
            try:
                await self._in_database(lambda: _row(self._fetched_key()).update(renewing_until=clock.now(), **fields))
            except PartnerError:
                # This worker still has the token. Others wait out the lease, and then fetch their own.
                log.warning("Could not store an access token", extra={"partner": self._profile.slug})
        return HeldToken.fresh(token)

    async def _in_database(self, work: Callable[[], T]) -> T:
        try:
            result: T = await self._run(work)
        except DatabaseError:
            raise TokenStoreError(ErrorCode.TRANSIENT, "The database had no access token to give.") from None
        return result

    def _find(self, refused: str) -> HeldToken | _Renewer:
        if self._is_supplied():
            return self._supplied(refused)
        key = self._fetched_key()
        if not _row(key).exists():
            AccessToken.objects.bulk_create([AccessToken(key=key, renewing_until=clock.now())], ignore_conflicts=True)
        row, now = _row(key).get(), clock.now()
        if (value := _usable_value(row, refused)) and row.good_until > now:
            return HeldToken(
                value, *(time.monotonic() + (at - now).total_seconds() for at in (row.got_at, row.good_until))
            )
        unclaimed = _row(key).filter(sealed=row.sealed, renewing_until__lte=now)
        is_ours = unclaimed.update(renewing_until=now + self._lease, good_until=now)
        return _Renewer.OURS if is_ours else _Renewer.ANOTHERS

    def _is_supplied(self) -> bool:
        slug = self._profile.slug
        if not takes_supplied_tokens(self._profile):
            return False
        if chosen := Partner.objects.filter(slug=slug).values_list("tokens_from", flat=True).first():
            return chosen == TokensFrom.SENDER
        return AccessToken.objects.filter(supplied_for=slug).exists() or not Route.objects.filter(partner=slug).exists()

    def _supplied(self, refused: str) -> HeldToken:
        row, now = _row(_supplied_key(self._profile)).first(), clock.now()
        if row and row.good_until > now:
            if value := _usable_value(row, refused):
                # It counts as old, since a refusal most likely means that the sender has fetched the next.
                return HeldToken(value, float("-inf"), time.monotonic() + REREAD_SUPPLIED_SECONDS)
            _row(row.key).filter(sealed=row.sealed).update(good_until=now)
        is_late = row is None or now - row.good_until > SUPPLY_GRACE
        message = "Your sender has supplied no access token that is still good, and we must not fetch one."
        raise PartnerError(ErrorCode.AUTH if is_late else ErrorCode.TRANSIENT, message)

    def _fetched_key(self) -> str:
        profile = self._profile
        assert isinstance(profile.adapter, CallingAdapter)
        return _key(profile.base_url, profile.adapter.token_request(profile.credentials))


def takes_supplied_tokens(profile: Profile) -> bool:
    return isinstance(profile.adapter, CallingAdapter) and profile.adapter.token_is_exclusive


def supply_token(profile: Profile, token: Token) -> None:
    """From then on we fetch none for this partner, unless it is set to say that we do."""
    fields = {"supplied_for_id": profile.slug, **_token_fields(token.value, token.lasts_seconds)}
    AccessToken.objects.update_or_create(key=_supplied_key(profile), defaults=fields)


def _supplied_key(profile: Profile) -> str:
    return _key(profile.base_url, profile.slug)


def _key(*parts: object) -> str:
    return salted_hmac("access token", msgspec.json.encode(parts), algorithm="sha256").hexdigest()


def _row(key: str) -> QuerySet[AccessToken]:
    return AccessToken.objects.filter(key=key)


def _token_fields(value: str, seconds: float) -> dict[str, object]:
    now = clock.now()
    return {"sealed": seal(value), "got_at": now, "good_until": now + timedelta(seconds=seconds)}


def _usable_value(row: AccessToken, refused: str) -> str:
    with suppress(PartnerError):  # nothing is stored yet, or it was under another key
        if (value := unseal(row.sealed)) != refused:
            return value
    return ""
