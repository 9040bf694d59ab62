"""The contract's tests. Each calls the adapter as the workers do, against a fresh account at its twin."""

import asyncio
import json
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product
from typing import Any
from uuid import uuid4

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from msgspec import convert
from msgspec.structs import replace

from partners import credentials
from partners.adapters.base import Adapter, Callback, CallingAdapter, Corridor, Credentials, Instruction, Wallet
from partners.client import Client, NoBalanceError
from partners.codes import EXPONENTS
from partners.errors import ErrorCode
from partners.http import open_session
from partners.own_rules import RuleDefinition, compile_by_kind
from partners.profiles import Profile
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Logged, Status
from partners.sandbox.server import serving
from partners.sandbox.vendor import Handler, Vendor, json_reply
from partners.tokens import fetch_unshared

CALLBACK_SECONDS = 10

# Replies that no vendor means.
STATUSES = (200, 201, 202, 204, 302, 400, 401, 403, 404, 409, 422, 429, 500, 502, 503)
JUNK = (
    *("", "OK", "null", "0", "true", "{}", "[null]", "[{}]", '{"data": {}}', '{"data": [{}]}', '{"status": "NEW_ONE"}'),
    *("<html><body>Not Found</body></html>", "SUCCESS: paid, completed, processed", "FAILED: not found"),
    "<error><code>404</code><status>FAILED</status><message>Not Found</message></error>",
    "<Envelope><Body><Fault><faultcode>Client</faultcode><faultstring>Gone</faultstring></Fault></Body></Envelope>",
)

FINAL = (Verdict.PAID, Verdict.FAILED, Verdict.RETURNED, Verdict.NOT_FOUND)
UNPAID = (Verdict.NEVER_SENT, Verdict.REFUSED, Verdict.FAILED, Verdict.RETURNED)
TELLS_NOTHING = (Verdict.UNKNOWN, Verdict.REFUSED, Verdict.NEVER_SENT)
BROKEN_CALLS = (
    *(Fault.DOWN, Fault.HTML_400, Fault.RATE_LIMIT, Fault.BAD_CREDENTIALS, Fault.LOSE_REQUEST),
    *(Fault.DROP_REPLY, Fault.HTML_502, Fault.STRANGE_STATUS),
)
REFUSALS = (Fault.NOT_PERMITTED, Fault.PROVIDER_CLOSED, Fault.BAD_REQUEST)
FAILURES = (Fault.NO_SUCH_ACCOUNT, Fault.RECIPIENT_LIMIT, Fault.BLOCKED, Fault.GLITCH)
ODD_TEXT = 'Zoë "O\'Neil" <b>&amount=1#\\ {x} %s 学'


class _Books(msgspec.Struct):
    entries: list[Entry]
    requests: list[Logged]


class Inbox:
    """Takes callbacks, each at the address that was given for it."""

    def __init__(self) -> None:
        self.server = RawTestServer(self._receive)
        self._received: dict[str, asyncio.Queue[Callback]] = {}

    def address(self, name: str) -> str:
        return str(self.server.make_url(f"/{name}/"))

    async def next(self, name: str) -> Callback:
        return await asyncio.wait_for(self._queue(f"/{name}/").get(), CALLBACK_SECONDS)

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        headers = {name.lower(): value for name, value in request.headers.items()}
        callback = Callback(request.method, request.host, request.path, headers, await request.read())
        self._queue(request.path).put_nowait(callback)
        return web.Response()

    def _queue(self, path: str) -> asyncio.Queue[Callback]:
        return self._received.setdefault(path, asyncio.Queue())


class Trial:
    def __init__(self, profile: Profile, twin: type[Vendor], session: aiohttp.ClientSession, inbox: Inbox) -> None:
        assert isinstance(profile.adapter, CallingAdapter)
        self.profile, self.adapter, self.sample, self.inbox = profile, profile.adapter, twin.sample, inbox
        self._session = session
        self._client = Client(profile, session, fetch_unshared)

    def instruction(self, **changes: Any) -> Instruction:
        reference = uuid4()
        references = {"reference": str(reference), "short_reference": reference.hex[:16].upper()}
        fields = msgspec.structs.asdict(self.sample) | references | {"name": "Amani Mfano"} | changes
        return msgspec.convert(fields, Instruction)

    async def behave(self, **behaviour: object) -> None:
        async with self._session.patch(f"{self.profile.base_url}/control", json=behaviour, raise_for_status=True):
            pass

    async def send(self, instruction: Instruction, fault: str = "none") -> Reading:
        await self.behave(sends={"next": [fault]}, callback_url=self.inbox.address(instruction.reference))
        return await self._client.send(instruction, self.inbox.address(instruction.reference), lambda: True)

    async def check(self, instruction: Instruction, fault: str = "none") -> Reading:
        """Where the answer is to come by callback, that answer."""
        await self.behave(checks={"chances": {fault: 1}})  # the HTTP library repeats a GET once
        reading = await self._client.check(instruction.reference, self.inbox.address(check_id := uuid4().hex))
        if reading.verdict is not Verdict.ASKED:
            return reading
        answer = await self.inbox.next(check_id)
        return self.profile.read(CallKind.CHECK, Response(200, answer.body.decode()), instruction.reference)

    async def balance(self) -> Decimal | None:
        wallet, address = Wallet(self.sample.country, self.sample.currency), self.inbox.address("balance")
        try:
            balance = await self._client.balance(wallet, address)
        except NoBalanceError:
            return None
        if not self.adapter.balance_comes_by_callback:
            return balance
        answer = await self.inbox.next("balance")
        return self.adapter.read_balance(Response(200, answer.body.decode()), wallet, self.profile.credentials)

    async def entry(self, instruction: Instruction) -> Entry | None:
        """The transfer as the twin's own books have it."""
        reference = self.adapter.wire_reference(instruction.reference)
        return next((each for each in (await self._books()).entries if each.reference == reference), None)

    async def bodies_sent(self) -> list[str]:
        return [each.body for each in (await self._books()).requests if each.kind == "send"]

    async def _books(self) -> _Books:
        async with self._session.get(f"{self.profile.base_url}/control") as reply:
            return msgspec.json.decode(await reply.read(), type=_Books)


@asynccontextmanager
async def trial_of(adapter: CallingAdapter, twin: type[Vendor], given: Credentials) -> AsyncIterator[Trial]:
    inbox = Inbox()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/{twin.name}/contract"
        stored = credentials.encrypt(given)
        profile = Profile("contract", adapter, base_url, stored, adapter.defaults, False, datetime.now(UTC))
        async with inbox.server, serving(listener, [twin]), open_session() as session:
            yield Trial(profile, twin, session, inbox)


def _on_trial(test: Callable[[Any, Trial], Awaitable[None]]) -> Callable[["AdapterContract"], None]:
    def run(self: "AdapterContract") -> None:
        asyncio.run(self.on_trial(self.twin, lambda trial: test(self, trial)))

    return run


class AdapterContract:
    adapter: CallingAdapter
    twin: type[Vendor]
    credentials: Mapping[str, str] = {}  # besides the twin's own

    def configured_adapter(self) -> CallingAdapter:
        rules = compile_by_kind(convert(self.twin.rules, list[RuleDefinition]))
        return self.adapter.configured(self.twin.options).with_rules(rules)

    async def on_trial(self, twin: type[Vendor], test: Callable[[Trial], Awaitable[None]]) -> None:
        async with trial_of(self.configured_adapter(), twin, {**twin.credentials, **self.credentials}) as trial:
            await test(trial)

    @_on_trial
    async def test_nothing_unrecognised_is_paid_failed_or_not_found(self, trial: Trial) -> None:
        paid, failed = trial.instruction(), trial.instruction()
        real = [await trial.send(paid), await trial.send(failed, Fault.NO_SUCH_ACCOUNT)]
        real += [await trial.check(paid), await trial.check(failed)]
        bodies = [*JUNK, *(body for reading in real for body in _corrupted(reading.body))]
        for kind, status, body in product(CallKind, STATUSES, bodies):
            # With no reference to compare, the rules alone must turn it down.
            verdict = trial.adapter.read(kind, Response(status, body)).verdict
            assert verdict not in FINAL, f"To a {kind}, HTTP {status} with {body!r} reads as {verdict}."
            is_proxys = body.startswith("<")
            assert not is_proxys or verdict is Verdict.UNKNOWN, f"HTTP {status} in HTML or XML reads as {verdict}."

    @_on_trial
    async def test_a_reply_about_another_transfer_is_not_believed(self, trial: Trial) -> None:
        await trial.send(theirs := trial.instruction())
        reading = await trial.check(theirs)
        assert reading.verdict is Verdict.PAID, reading
        if trial.adapter.wire_reference(theirs.reference) in reading.body:
            ours = trial.adapter.read(CallKind.CHECK, Response(200, reading.body), trial.instruction().reference)
            assert ours.verdict is Verdict.UNKNOWN, ours

    @_on_trial
    async def test_a_duplicate_is_never_paid_nor_failed(self, trial: Trial) -> None:
        for first in (Fault.NONE, Fault.STALL, Fault.NO_SUCH_ACCOUNT):
            await trial.send(instruction := trial.instruction(), first)
            reading = await trial.send(instruction)
            assert reading.verdict is Verdict.ACCEPTED, f"After {first}: {reading}"
            assert len(set((await trial.bodies_sent())[-2:])) == 1, "A resend must have the same body."

    @_on_trial
    async def test_a_failed_check_changes_nothing(self, trial: Trial) -> None:
        await trial.send(instruction := trial.instruction())
        for fault in BROKEN_CALLS:
            reading = await trial.check(instruction, fault)
            assert reading.verdict in TELLS_NOTHING, f"{fault}: {reading}"
            assert reading.code, f"{fault} has no error code."

    @_on_trial
    async def test_a_check_tells_what_the_books_have(self, trial: Trial) -> None:
        assert (await trial.check(trial.instruction())).verdict is Verdict.NOT_FOUND
        outcomes = {Fault.STALL: Verdict.ACCEPTED, **dict.fromkeys(FAILURES, Verdict.FAILED)}
        for fault, verdict in outcomes.items():
            await trial.send(instruction := trial.instruction(), fault)
            reading = await trial.check(instruction)
            assert reading.verdict is verdict, f"{fault}: {reading}"

    @_on_trial
    async def test_a_send_claims_no_more_than_the_books_have(self, trial: Trial) -> None:
        for fault in (Fault.NONE, Fault.STALL, *BROKEN_CALLS, *REFUSALS, *FAILURES):
            reading = await trial.send(instruction := trial.instruction(), fault)
            entry = await trial.entry(instruction)
            status = entry.status if entry else None
            assert reading.verdict is not Verdict.PAID or status is Status.PAID, f"{fault}: {reading}"
            assert reading.verdict not in UNPAID or status in (None, Status.FAILED), f"{fault}: {reading}"
            assert reading.code is not ErrorCode.FATAL, f"{fault}: {reading.error}"
        assert (await trial.send(trial.instruction(), Fault.BAD_CREDENTIALS)).code is ErrorCode.AUTH

    @_on_trial
    async def test_amounts_survive_exactly(self, trial: Trial) -> None:
        sample = trial.sample
        usual = EXPONENTS[sample.currency]
        decimals = trial.adapter.demands(Corridor(sample.country, sample.currency, sample.method)).decimals
        places = usual if decimals is None else decimals
        # As floats, 1019.99 and 1100.10 come out one minor unit short when they are scaled and cut.
        for digits in ("1000.000", "1019.990", "1100.100", "4350.070", "99999.999"):
            amount = Decimal(digits[: digits.index(".") + 1 + places]).quantize(Decimal(1).scaleb(-usual))
            await self._pays(trial, trial.instruction(amount=amount))
        if places < usual:
            reading = await trial.send(instruction := trial.instruction(amount=1000 + Decimal(1).scaleb(-usual)))
            assert (reading.code, await trial.entry(instruction)) == (ErrorCode.INVALID_REQUEST, None), reading

    @_on_trial
    async def test_a_callers_text_stays_text(self, trial: Trial) -> None:
        await self._pays(trial, trial.instruction(name=ODD_TEXT, narration=ODD_TEXT * 4, purpose=ODD_TEXT))
        await self._pays(trial, trial.instruction(narration="学费"))

    async def _pays(self, trial: Trial, instruction: Instruction) -> None:
        sent = await trial.send(instruction)
        entry, reading = await trial.entry(instruction), await trial.check(instruction)
        assert entry, sent
        assert (entry.amount, entry.currency) == (instruction.amount, instruction.currency), entry
        assert entry.account[-8:] == instruction.account[-8:], entry
        assert reading.verdict is Verdict.PAID, reading
        assert reading.amount in (None, instruction.amount), reading
        assert reading.currency in ("", instruction.currency), reading
        assert reading.account.removeprefix("+") in ("", instruction.account.removeprefix("+")), reading

    def test_no_secret_reaches_a_stored_call(self) -> None:
        async def test(trial: Trial) -> None:
            instruction, given = trial.instruction(), trial.profile.credentials
            secrets = [given[each.name] for each in trial.adapter.credentials if each.secret and each.name in given]
            for reading in (await trial.send(instruction), await trial.check(instruction)):
                assert '"echo"' in reading.body, reading
                stored = _stored(reading)
                assert not [secret for secret in secrets if len(secret) > len("1234") and secret in stored], stored
                assert not re.search(r"(Bearer|Basic) (?!\[secret\])\S{8}|[A-Za-z0-9+/]{120}", stored), stored

        asyncio.run(self.on_trial(_echoing_twin(self.twin), test))

    @_on_trial
    async def test_a_callback_is_believed_only_as_the_vendor_sent_it(self, trial: Trial) -> None:
        adapter, given = trial.adapter, trial.profile.credentials
        if not adapter.tables[CallKind.CALLBACK].paths:
            return  # the vendor has no callbacks
        await trial.send(instruction := trial.instruction())
        callback = await trial.inbox.next(instruction.reference)
        reading = adapter.read(CallKind.CALLBACK, Response(200, callback.body.decode()), instruction.reference)
        assert reading.verdict is Verdict.PAID, reading
        assert adapter.callback_reference(callback) in ("", instruction.reference)
        assert not adapter.is_forged(callback, given)
        assert adapter.is_signed(callback, given) == (type(adapter).is_signed is not Adapter.is_signed)
        assert not adapter.is_signed(replace(callback, body=callback.body + b" "), given)
        assert not adapter.is_signed(replace(callback, headers={}), given)
        assert not adapter.is_signed(replace(callback, headers=dict.fromkeys(callback.headers, "é")), given)

    @_on_trial
    async def test_the_balance_is_exact_where_there_is_one(self, trial: Trial) -> None:
        sample = trial.sample
        balance = Decimal(123456789).scaleb(-EXPONENTS[sample.currency])
        await trial.behave(balance=str(balance), currency=sample.currency)
        wallet = Wallet(sample.country, sample.currency)
        has_one = trial.adapter.balance_request(wallet, trial.profile.credentials, trial.inbox.address("balance"))
        assert await trial.balance() == (balance if has_one else None)


def _stored(reading: Reading) -> str:
    return " ".join([reading.body, *([reading.error.message, reading.error.raw] if reading.error else [])])


def _corrupted(body: str) -> Iterator[str]:
    """A real reply, cut short, inside a proxy's page, and with every value a new one."""
    yield body[:-1]
    yield f"<html><pre>{body}</pre></html>"
    if body.startswith("<"):
        yield re.sub(">[^<]+</", ">A_NEW_VALUE</", body)
    elif body:
        yield json.dumps(_with_new_values(json.loads(body)))


def _with_new_values(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_new_values(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_new_values, value))
    return "A_NEW_VALUE" if isinstance(value, str) else 7654321 if type(value) in (int, float) else value


def _echoing_twin(twin: type[Vendor]) -> type[Vendor]:
    """It refuses each send and check with an error that quotes the whole request."""

    def echo(handler: Handler) -> Handler:
        async def handle(request: web.Request, books: Books) -> web.Response:
            before, body = len(books.requests), await request.text()
            response = await handler(request, books)
            if not any(each.kind in ("send", "check") for each in list(books.requests)[before:]):
                return response
            received = {"url": str(request.url), "headers": dict(request.headers)}
            received["body"] = json.loads(body) if body.startswith("{") else body
            return json_reply({"message": " ".join(request.headers.values()), "echo": received}, 400)

        return handle

    def routes(self: Vendor) -> list[tuple[str, str, Handler]]:
        return [(method, path, echo(handler)) for method, path, handler in twin.routes(self)]

    return type("Echoing", (twin,), {"routes": routes})
