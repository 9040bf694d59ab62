"""What all sandbox vendors do alike. Each subclass adds one vendor's wire format."""

import asyncio
import time
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum, auto
from functools import cache
from typing import ClassVar
from urllib.parse import urlsplit

import aiohttp
import msgspec
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from partners.sandbox.behaviour import Fault, Script
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.statements import Layout

Handler = Callable[[web.Request, Books], Awaitable[web.Response]]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_FAILURES = (Fault.NO_SUCH_ACCOUNT, Fault.RECIPIENT_LIMIT, Fault.BLOCKED, Fault.GLITCH, Fault.BOOK_A_FAILURE)


class Answer(Enum):
    ACCEPTED = auto()
    DUPLICATE = auto()
    MALFORMED = auto()
    BAD_CREDENTIALS = auto()
    NOT_PERMITTED = auto()
    PROVIDER_CLOSED = auto()
    NO_FUNDS = auto()
    NOT_FOUND = auto()


_REFUSALS = {
    Fault.NOT_PERMITTED: Answer.NOT_PERMITTED,
    Fault.PROVIDER_CLOSED: Answer.PROVIDER_CLOSED,
    Fault.BAD_REQUEST: Answer.MALFORMED,
}


def json_reply(document: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(document), content_type="application/json")


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """A payout that the vendor takes, in our terms."""

    country: str
    currency: str
    method: str
    provider_code: str
    account: str  # its last three characters are digits, and may be varied
    amount: str
    details: Mapping[str, str] = {}


class Vendor(ABC):
    name: ClassVar[str]  # its adapter's, where it has one of its own
    credentials: ClassVar[Mapping[str, str]]  # that a partner needs for it
    options: ClassVar[Mapping[str, str]] = {}
    rules: ClassVar[Sequence[Mapping[str, object]]] = ()  # a partner's own, as the partners file has them
    sample: ClassVar[Sample]
    layout: ClassVar[Layout] = Layout.PLAIN  # of its statements

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    @abstractmethod
    def routes(self) -> list[tuple[str, str, Handler]]:
        """Method, path and handler."""

    @abstractmethod
    def is_authorised(self, request: web.Request, books: Books) -> bool: ...

    @abstractmethod
    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        """Raises `ValueError` where the vendor would refuse the request."""

    @abstractmethod
    def answer(self, answer: Answer, reference: str) -> web.Response: ...

    @abstractmethod
    def describe(self, entry: Entry) -> dict[str, object]:
        """A transfer's status, as a callback gives it."""

    def found(self, entry: Entry) -> web.Response:
        return json_reply(self.describe(entry))

    def sent(self, answer: Answer, entry: Entry, books: Books) -> web.Response:
        """The reply to a send. A transfer that was taken, now or earlier, is in the books."""
        return self.answer(answer, entry.reference)

    async def asked_about(self, request: web.Request) -> str:
        """The reference in a check."""
        return request.match_info["reference"]

    def checked(self, request: web.Request, reference: str, entry: Entry | None) -> web.Response:
        return self.found(entry) if entry else self.answer(Answer.NOT_FOUND, reference)

    def encoded(self, document: object) -> bytes:
        """As a callback's body."""
        return msgspec.json.encode(document)

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        return {"Content-Type": "application/json"}

    def if_authorised(self, handler: Handler) -> Handler:
        """For a route other than the send and the check, which see to that themselves."""

        async def handle(request: web.Request, books: Books) -> web.Response:
            if not self.is_authorised(request, books):
                return self.answer(Answer.BAD_CREDENTIALS, "")
            return await handler(request, books)

        return handle

    async def send(self, request: web.Request, books: Books) -> web.Response:
        body = await request.read()
        try:
            entry = self.read_transfer(request, body)
        except ValueError:
            return self.answer(Answer.MALFORMED, "")
        books.log("send", entry.reference, body.decode())

        async def act(fault: Fault) -> web.Response:
            if fault is Fault.LAND_LATE:
                self.soon(books.behaviour.late_seconds, self._take(books, entry, Fault.NONE))
                return _drop(request)
            return self.sent(_REFUSALS.get(fault) or await self._take(books, entry, fault), entry, books)

        script = books.behaviour.networks.get(entry.provider, books.behaviour.sends)
        return await self._serve(request, books, script, act)

    async def check(self, request: web.Request, books: Books) -> web.Response:
        reference = await self.asked_about(request)
        books.log("check", reference)

        async def act(fault: Fault) -> web.Response:
            return self.checked(request, reference, books.find(reference, fault))

        return await self._serve(request, books, books.behaviour.checks, act)

    async def _serve(
        self, request: web.Request, books: Books, script: Script, act: Callable[[Fault], Awaitable[web.Response]]
    ) -> web.Response:
        fault, behaviour = books.draw(script), books.behaviour
        books.in_flight += 1
        books.most_in_flight = max(books.most_in_flight, books.in_flight)
        try:
            response = self._turn_away(request, books, fault)
            if response is None:
                response = await act(fault)
            if seconds := behaviour.late_seconds if fault is Fault.SLOW_REPLY else behaviour.reply_seconds:
                await asyncio.sleep(seconds)
        finally:
            books.in_flight -= 1
        match fault:
            case Fault.DROP_REPLY:
                return _drop(request)
            case Fault.HTML_502:
                return _html(502, "Bad Gateway")
            case Fault.STRANGE_STATUS:
                return json_reply({"status": "UNDER_REVIEW"})
        return response

    def _turn_away(self, request: web.Request, books: Books, fault: Fault) -> web.Response | None:
        match fault:
            case Fault.DOWN:
                return _html(503, "Service Unavailable")
            case Fault.HTML_400:
                return _html(400, "Bad Request")
            case Fault.LOSE_REQUEST:
                return _drop(request)
            case Fault.RATE_LIMIT:
                response = json_reply({"message": "Too many requests"}, 429)
                response.headers["Retry-After"] = str(books.behaviour.retry_after_seconds)
                return response
        if fault is Fault.BAD_CREDENTIALS or not self.is_authorised(request, books):
            return self.answer(Answer.BAD_CREDENTIALS, "")
        return None

    async def _take(self, books: Books, entry: Entry, fault: Fault) -> Answer:
        if entry.reference in books.entries:
            return Answer.DUPLICATE
        if not books.can_afford(entry.amount):
            return Answer.NO_FUNDS
        entry.fault, entry.taken_at = fault, time.time()
        entry.callback_url = entry.callback_url or books.behaviour.callback_url
        books.entries[entry.reference] = entry
        books.move_balance(-entry.amount)
        if fault is Fault.STALL:
            return Answer.ACCEPTED
        if books.behaviour.settle_seconds and fault is not Fault.EARLY_CALLBACK:
            self.soon(books.behaviour.settle_seconds, self._settle(books, entry))
        else:
            await self._settle(books, entry)
        return Answer.ACCEPTED

    async def _settle(self, books: Books, entry: Entry) -> None:
        if entry.fault in _FAILURES:
            books.take_back(entry)
        else:
            entry.amount += entry.fault is Fault.WRONG_AMOUNT
            books.pay(entry)
        if entry.fault is Fault.EARLY_CALLBACK:
            await self.call_back(entry)
            await asyncio.sleep(books.behaviour.late_seconds)
        elif entry.callback_url and entry.fault not in (Fault.LOSE_CALLBACK, Fault.VANISH):
            self.soon(0, self.call_back(entry))
        if entry.fault is Fault.REVERSE:
            self.soon(books.behaviour.late_seconds, self.conclude(books, entry, Status.FAILED))

    async def conclude(self, books: Books, entry: Entry, status: Status) -> None:
        """Gives a transfer its outcome, or a new one, and calls back."""
        entry.callback_url = entry.callback_url or books.behaviour.callback_url
        if status is Status.PAID:
            books.pay(entry)
        elif status is Status.FAILED:
            books.take_back(entry)
        await self.call_back(entry if status is not Status.PENDING else msgspec.structs.replace(entry, status=status))

    async def call_back(self, entry: Entry) -> None:
        if entry.callback_url:
            await self.post(entry.callback_url, self.describe(entry))

    async def post(self, url: str, document: object) -> None:
        """Once, and only to this machine."""
        if urlsplit(url).hostname not in _LOOPBACK:
            return
        body = self.encoded(document)
        headers, timeout = self.callback_headers(url, body), aiohttp.ClientTimeout(10)
        with suppress(aiohttp.ClientError, TimeoutError):  # vendors lose callbacks too
            async with aiohttp.request("POST", url, data=body, headers=headers, timeout=timeout, allow_redirects=False):
                pass

    def soon(self, seconds: float, work: Coroutine[None, None, object]) -> asyncio.Task[None]:
        async def wait_and_work() -> None:
            try:
                await asyncio.sleep(seconds)
                await work
            finally:
                work.close()

        task = asyncio.create_task(wait_and_work())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def bearer_token(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def has_basic_auth(request: web.Request, user: str, password: str) -> bool:
    return request.headers.get("Authorization") == f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


def rsa_public_key() -> str:
    """In bare Base64."""
    return b64encode(_private_key().public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()


def rsa_certificate() -> str:
    key, name, now = _private_key(), x509.Name.from_rfc4514_string("CN=sandbox"), datetime.now(UTC)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM).decode()


def rsa_decrypt(ciphertext: str, scheme: padding.AsymmetricPadding | None = None) -> bytes:
    """A wrong ciphertext gives nothing, or noise."""
    try:
        return _private_key().decrypt(b64decode(ciphertext, validate=True), scheme or padding.PKCS1v15())
    except ValueError:
        return b""


@cache
def _private_key() -> rsa.RSAPrivateKey:
    """For a vendor that has passwords or PINs encrypted for it. It lasts as long as the sandbox."""
    return rsa.generate_private_key(65537, 2048)


def _html(status: int, title: str) -> web.Response:
    page = f"<html><head><title>{status} {title}</title></head><body><h1>{title}</h1></body></html>"
    return web.Response(status=status, text=page, content_type="text/html")


def _drop(request: web.Request) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response()
