"""Makes calls to one partner. Whatever happens, the result is a reading that errs toward unknown."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from traceback import format_exception

import aiohttp
from msgspec.structs import replace

from partners.adapters.base import ACCESS_TOKEN, CallingAdapter, Credentials, Destination, Instruction, Token, Wallet
from partners.errors import OUTAGE_CODES, ErrorCode, PartnerError
from partners.http import NeverSentError, Request, exchange
from partners.profiles import Profile
from partners.readings import CallKind, Reading, Verdict
from partners.rules import MAX_FIELD_CHARACTERS, TWO_VALUES, Response
from partners.strict_json import contradicts_itself
from partners.tokens import HeldToken, TokenHolder, TokenSource, TokenStoreError

log = logging.getLogger(__name__)

MAX_BALANCE_DIGITS = 30  # on either side of the point

# A check's rules tell of these whatever was asked. Their other codes are about a transfer.
_OF_ANY_CALL = (ErrorCode.AUTH, ErrorCode.RATE_LIMIT, ErrorCode.TRANSIENT, *OUTAGE_CODES)


class NoBalanceError(Exception):
    """The adapter has no way to ask for this balance."""


class _WithheldError(Exception):
    """We chose not to send. That is nobody's error, and no attempt."""


class Client:
    def __init__(self, profile: Profile, session: aiohttp.ClientSession, tokens: TokenSource) -> None:
        if not isinstance(profile.adapter, CallingAdapter):
            raise TypeError(f"{profile.slug} cannot be called")
        self.profile = profile
        self._adapter = profile.adapter
        self._session = session
        self._tokens = TokenHolder(tokens, self._fetch_token)

    @property
    def awaits_token(self) -> bool:
        return self._tokens.is_renewing

    async def send(
        self, instruction: Instruction, callback_url: str, may_leave: Callable[[], bool | Awaitable[bool]]
    ) -> Reading:
        """`may_leave` is asked at the last moment, after any wait for a token or for the recipient's registration."""

        async def build(token: HeldToken) -> Request:
            transfer, credentials = instruction, self.profile.credentials
            # The transfer may have been opened before its route was removed, or found to be wrong.
            to = Destination(transfer.country, transfer.currency, transfer.method, transfer.provider_code)
            if objection := self._adapter.objection(to, self.profile.destinations):
                raise PartnerError(ErrorCode.INVALID_REQUEST, objection)
            if registration := self._adapter.recipient_request(transfer, credentials):
                response = await self._exchange(self._authorised(registration, token))
                if contradicts_itself(response.body):
                    raise PartnerError(ErrorCode.UNRECOGNISED, TWO_VALUES)
                transfer = replace(transfer, recipient_id=self._adapter.read_recipient(response, transfer))
            request = self._adapter.send(transfer, self._credentials_with(token), callback_url)
            if request.method != "POST":
                raise TypeError("A send must be a POST, which the HTTP library never repeats.")
            answer = may_leave()
            if not (answer if isinstance(answer, bool) else await answer):
                raise _WithheldError
            return request

        return await self._call(CallKind.SEND, instruction.reference, build)

    async def check(self, reference: str, callback_url: str) -> Reading:
        async def build(token: HeldToken) -> Request:
            return self._adapter.check(reference, self._credentials_with(token), callback_url)

        return await self._call(CallKind.CHECK, reference, build)

    async def get_token(self) -> bool:
        """Whether the partner takes one. A good one is not replaced. Raises a `PartnerError` fit to be stored."""
        with self._storable_errors():
            return bool((await self._token()).value)

    async def balance(self, wallet: Wallet, callback_url: str) -> Decimal | None:
        """None where it is to come by callback. Raises `NoBalanceError`, or a `PartnerError` fit to be stored."""
        with self._storable_errors():
            if self._adapter.balance_request(wallet, self.profile.credentials, callback_url) is None:
                raise NoBalanceError
            token = await self._token()
            request = self._adapter.balance_request(wallet, self._credentials_with(token), callback_url)
            assert request
            response = await self._exchange(self._authorised(request, token))
            if self._adapter.refuses_token(response):
                self._tokens.note_refusal(token)
            elif response.status == 200 and self._adapter.balance_comes_by_callback:
                return None
            return read_balance(self.profile, response, wallet, token.value)

    @contextmanager
    def _storable_errors(self) -> Iterator[None]:
        try:
            yield
        except NoBalanceError:
            raise
        except Exception as error:
            storable = self._without_reply(Verdict.UNKNOWN, error).error
            assert storable
            if isinstance(error, PartnerError):
                storable.status, storable.raw = error.status, self.profile.storable(error.raw, self._tokens.held.value)
            raise storable from None

    async def _call(self, kind: CallKind, reference: str, build: Callable[[HeldToken], Awaitable[Request]]) -> Reading:
        try:
            token = await self._token()
            request = self._authorised(await build(token), token)
        except _WithheldError:
            return Reading(Verdict.NEVER_SENT, rule="a pause, a refund, or too little of the lease left")
        except TokenStoreError:
            return Reading(Verdict.NEVER_SENT, rule="our own database, which had no access token to give")
        except Exception as error:
            return self._without_reply(Verdict.NEVER_SENT, error)

        response = None
        try:
            response = await self._exchange(request)
            if kind is CallKind.CHECK and (more := self._adapter.check_further(response, self.profile.credentials)):
                both = response, await self._exchange(self._authorised(more, token))
                # Merging could keep one of two values, and hide the other.
                unclear = [each for each in both if contradicts_itself(each.body)]
                response = unclear[0] if unclear else self._adapter.merge_checks(*both)
            reading = self.profile.read(kind, response, reference, token.value)
            return self._after_refused_token(reading, token) if self._adapter.refuses_token(response) else reading
        except Exception as error:
            is_unsent = response is None and isinstance(error, NeverSentError)
            reading = self._without_reply(Verdict.NEVER_SENT if is_unsent else Verdict.UNKNOWN, error)
            if response is None:
                return reading
            return replace(reading, status=response.status, body=self.profile.storable(response.body, token.value))

    def _after_refused_token(self, reading: Reading, token: HeldToken) -> Reading:
        self._tokens.note_refusal(token)
        if not (token.value and token.is_old and reading.code is ErrorCode.AUTH):
            return reading
        revoked = PartnerError(ErrorCode.TRANSIENT, "The access token was no longer good.", raw=reading.body)
        return replace(reading, error=revoked)

    def _without_reply(self, verdict: Verdict, error: Exception) -> Reading:
        token = self._tokens.held.value
        if isinstance(error, PartnerError):
            message = self.profile.storable(error.message, token)[:MAX_FIELD_CHARACTERS]
            return Reading(verdict, PartnerError(error.code, message, retry_after=error.retry_after))
        trace = self.profile.storable("".join(format_exception(error)), token)
        log.error("A call raised", extra={"partner": self.profile.slug, "exception": trace})
        return Reading(verdict, PartnerError(ErrorCode.FATAL, f"Our own code raised {type(error).__name__}."))

    def _credentials_with(self, token: HeldToken) -> Credentials:
        return {**self.profile.credentials, ACCESS_TOKEN: token.value} if token.value else self.profile.credentials

    def _authorised(self, request: Request, token: HeldToken) -> Request:
        headers = self._adapter.headers(self.profile.credentials, token.value) | dict(request.headers)
        if not all(value.isprintable() for value in headers.values()):
            raise NeverSentError(ErrorCode.AUTH, "A credential holds a line break or another control character.")
        return replace(request, headers=headers)

    def _exchange(self, request: Request) -> Awaitable[Response]:
        base_url = self.profile.base_url.removesuffix(self._adapter.version_path)
        return exchange(self._session, base_url, request, self.profile.settings.timeout_seconds, self.profile.transport)

    async def _token(self) -> HeldToken:
        has_tokens = self._tokens.held.value or self._adapter.token_is_exclusive
        if has_tokens or self._adapter.token_request(self.profile.credentials):
            return await self._tokens.current()
        return self._tokens.held

    async def _fetch_token(self) -> Token:
        if (request := self._adapter.token_request(self.profile.credentials)) is None:
            raise NeverSentError(ErrorCode.AUTH, "The credentials for fetching an access token are not set.")
        response = await self._exchange(request)
        try:
            return self._adapter.read_token(response)
        except PartnerError as error:
            # A reply that was not understood may hold a token all the same.
            error.status, error.raw = response.status, "" if response.status < 300 else response.body
            raise


def read_balance(profile: Profile, response: Response, wallet: Wallet, token: str = "") -> Decimal:
    """From a reply or a callback. Raises a `PartnerError` that is fit to be stored."""
    assert isinstance(profile.adapter, CallingAdapter)
    if response.status == 200 and not contradicts_itself(response.body):
        with suppress(ValueError, ArithmeticError, RecursionError):  # it gives none, which is raised below
            balance = profile.adapter.read_balance(response, wallet, profile.credentials)
            if balance is not None and balance.is_finite() and abs(balance.adjusted()) < MAX_BALANCE_DIGITS:
                return balance
    error = profile.read(CallKind.CHECK, response, "", token).error
    if error is None or error.code not in _OF_ANY_CALL:
        code = ErrorCode.AUTH if profile.adapter.refuses_token(response) else ErrorCode.UNRECOGNISED
        error = PartnerError(code, f"The reply gives no {wallet.currency} balance.")
    error.status, error.raw = response.status, profile.storable(response.body, token)
    raise error
