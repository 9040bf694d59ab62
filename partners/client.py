"""Makes calls to one partner. Whatever happens, the result is a reading that errs toward unknown."""

import asyncio
import logging
import time
from collections.abc import Callable
from decimal import Decimal
from traceback import format_exception

import aiohttp
import msgspec

from partners.adapters.base import CallingAdapter, Instruction
from partners.errors import ErrorCode, PartnerError
from partners.http import NeverSentError, Request, exchange
from partners.profiles import Profile
from partners.readings import CallKind, Reading, Verdict

log = logging.getLogger(__name__)

TOKEN_USABLE_SHARE = 5 / 6  # ten minutes early for an hour's token, as MTN asks
NEW_TOKEN_SECONDS = 60  # a refusal of an older token may only mean that it was revoked


class _WithheldError(Exception):
    """We chose not to send. That is nobody's error, and no attempt."""


class Client:
    def __init__(self, profile: Profile, session: aiohttp.ClientSession) -> None:
        if not isinstance(profile.adapter, CallingAdapter):
            raise TypeError(f"{profile.slug} cannot be called")
        self.profile = profile
        self._adapter = profile.adapter
        self._session = session
        self._token = ""
        self._token_fetched_at = self._token_good_until = 0.0
        self._token_fetch: asyncio.Task[None] | None = None

    @property
    def awaits_token(self) -> bool:
        return self._token_fetch is not None and not self._token_fetch.done()

    async def send(self, instruction: Instruction, callback_url: str, may_leave: Callable[[], bool]) -> Reading:
        """`may_leave` is asked at the last moment, after any wait for a token."""

        def build() -> Request:
            request = self._adapter.send(instruction, self.profile.credentials, callback_url)
            if request.method != "POST":
                raise TypeError("A send must be a POST, which the HTTP library never repeats.")
            if not may_leave():
                raise _WithheldError
            return request

        return await self._call(CallKind.SEND, instruction.reference, build)

    async def check(self, reference: str, callback_url: str) -> Reading:
        return await self._call(
            CallKind.CHECK, reference, lambda: self._adapter.check(reference, self.profile.credentials, callback_url)
        )

    async def balance(self, country: str, currency: str) -> Decimal | None:
        """None where the partner cannot or will not say."""
        if (request := self._adapter.balance_request(country)) is None:
            return None
        try:
            request = self._authorised(request, await self._current_token())
            response = await exchange(self._session, self.profile.base_url, request, self.profile.terms.timeout_seconds)
            balance = self._adapter.read_balance(response, currency) if response.status == 200 else None
        except (PartnerError, ValueError):
            return None
        return balance if balance is not None and balance.is_finite() else None

    async def _call(self, kind: CallKind, reference: str, build: Callable[[], Request]) -> Reading:
        try:
            token = await self._current_token()
            token_is_old = bool(token) and time.monotonic() - self._token_fetched_at > NEW_TOKEN_SECONDS
            request = self._authorised(build(), token)
        except _WithheldError:
            return Reading(Verdict.NEVER_SENT, rule="a pause, or too little of the lease left")
        except Exception as error:
            return self._without_reply(Verdict.NEVER_SENT, error)

        response = None
        try:
            response = await exchange(self._session, self.profile.base_url, request, self.profile.terms.timeout_seconds)
            reading = self.profile.read(kind, response, reference, token)
        except NeverSentError as error:
            return self._without_reply(Verdict.NEVER_SENT, error)
        except Exception as error:
            reading = self._without_reply(Verdict.UNKNOWN, error)
            if response is None:
                return reading
            body = self.profile.storable(response.body, token)
            return msgspec.structs.replace(reading, status=response.status, body=body)

        if response.status == 401 and token:
            if token == self._token:
                self._token_good_until = 0
            if token_is_old and reading.code is ErrorCode.AUTH:
                revoked = PartnerError(ErrorCode.TRANSIENT, "The access token was no longer good.", raw=reading.body)
                return msgspec.structs.replace(reading, error=revoked)
        return reading

    def _without_reply(self, verdict: Verdict, error: Exception) -> Reading:
        if isinstance(error, PartnerError):
            message = self.profile.storable(error.message)
            return Reading(verdict, PartnerError(error.code, message, retry_after=error.retry_after))
        trace = self.profile.storable("".join(format_exception(error)), self._token)
        log.error("A call raised", extra={"partner": self.profile.slug, "exception": trace})
        return Reading(verdict, PartnerError(ErrorCode.FATAL, f"Our own code raised {type(error).__name__}."))

    def _authorised(self, request: Request, token: str) -> Request:
        headers = self._adapter.headers(self.profile.credentials, token) | dict(request.headers)
        if not all(value.isprintable() for value in headers.values()):
            raise NeverSentError(ErrorCode.AUTH, "A credential holds a line break or another control character.")
        return Request(request.method, request.path, headers, request.json)

    async def _current_token(self) -> str:
        if time.monotonic() >= self._token_good_until and (
            request := self._adapter.token_request(self.profile.credentials)
        ):
            # Calls that arrive together share one request for a token, and its failure too.
            if self._token_fetch is None or not self.awaits_token:
                self._token_fetch = asyncio.create_task(self._fetch_token(request))
            await self._token_fetch
        return self._token

    async def _fetch_token(self, request: Request) -> None:
        response = await exchange(self._session, self.profile.base_url, request, self.profile.terms.timeout_seconds)
        token = self._adapter.read_token(response)
        self._token, self._token_fetched_at = token.value, time.monotonic()
        self._token_good_until = self._token_fetched_at + token.lasts_seconds * TOKEN_USABLE_SHARE
