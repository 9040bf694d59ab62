"""An adapter, called as the workers call it, against a fresh account at its twin."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import uuid4

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from partners import credentials
from partners.adapters.base import Callback, CallingAdapter, Credentials, Instruction, Wallet
from partners.client import Client, NoBalanceError
from partners.http import open_session
from partners.profiles import Profile
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response
from partners.sandbox.books import Entry, Logged
from partners.sandbox.server import serving
from partners.sandbox.vendor import Vendor
from partners.tokens import unshared

CALLBACK_SECONDS = 10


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
        self._client = Client(profile, session, unshared)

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
        reading = await self._client.check(instruction.reference, self.inbox.address(asking := uuid4().hex))
        if reading.verdict is not Verdict.ASKED:
            return reading
        answer = await self.inbox.next(asking)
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
