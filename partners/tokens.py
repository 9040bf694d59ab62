"""One process's view of a partner's access token."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from partners.adapters.oauth import Token

USABLE_SHARE = 5 / 6  # ten minutes early for an hour's token, as MTN asks
NEW_SECONDS = 60  # a refusal of an older token may only mean that it was revoked

Fetch = Callable[[], Awaitable[Token]]


class Held(NamedTuple):
    """Its times are on this process's monotonic clock."""

    value: str = ""
    got_at: float = 0
    good_until: float = 0

    @classmethod
    def fresh(cls, token: Token) -> "Held":
        now = time.monotonic()
        return cls(token.value, now, now + token.lasts_seconds * USABLE_SHARE)

    @property
    def is_old(self) -> bool:
        return time.monotonic() - self.got_at > NEW_SECONDS


class TokenSource(Protocol):
    async def __call__(self, fetch: Fetch, refused: str) -> Held:
        """A good token, other than the one that was `refused`. Raises `PartnerError`."""


async def unshared(fetch: Fetch, refused: str) -> Held:
    """For a client that has the vendor to itself, such as one in a test."""
    return Held.fresh(await fetch())


class TokenHolder:
    def __init__(self, source: TokenSource, fetch: Fetch) -> None:
        self.held = Held()
        self._source, self._fetch = source, fetch
        self._refused = ""
        self._renewal: asyncio.Task[None] | None = None

    @property
    def is_renewing(self) -> bool:
        return self._renewal is not None and not self._renewal.done()

    async def current(self) -> Held:
        if time.monotonic() >= self.held.good_until or self.held.value == self._refused:
            # Calls that arrive together share one renewal, and its failure too.
            if self._renewal is None or not self.is_renewing:
                self._renewal = asyncio.create_task(self._renew())
            await self._renewal
        return self.held

    def note_refusal(self, token: Held) -> None:
        if token.value == self.held.value:
            self._refused = token.value

    async def _renew(self) -> None:
        self.held, self._refused = await self._source(self._fetch, self._refused), ""
