"""Serves each vendor's API under `/<vendor>/<account>`, and the controls for that account under `/control` there."""

import socket
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler as WebHandler

from partners.sandbox.behaviour import Behaviour
from partners.sandbox.books import Books, Status
from partners.sandbox.soap_bank import Heron
from partners.sandbox.statements import Layout, bookings_of, statement
from partners.sandbox.twins import TWINS
from partners.sandbox.vendor import Handler, Vendor, json_reply


class _Outcome(msgspec.Struct):
    status: Status


class _Wanted(msgspec.Struct, forbid_unknown_fields=True):
    layout: Layout | None = None
    currency: str = ""
    since: datetime | None = None
    until: datetime | None = None


class _Accounts:
    """One vendor's accounts. Each exists from its first request."""

    def __init__(self, vendor: Vendor, opened: Mapping[str, Books]) -> None:
        self.vendor = vendor
        self._books = dict(opened)

    def routes(self) -> list[web.RouteDef]:
        controls: list[tuple[str, str, Handler]] = [
            ("GET", "/control", self._show),
            ("PATCH", "/control", self._set_behaviour),
            ("GET", "/control/statement", self._issue_statement),
            ("POST", "/control/transfers/{reference}", self._conclude),
            ("DELETE", "/control/tokens", self._revoke_tokens),
        ]
        return [
            web.route(method, f"/{self.vendor.name}/{{account}}{path}", self._with_books(handler))
            for method, path, handler in [*self.vendor.routes(), *controls]
        ]

    def _with_books(self, handler: Handler) -> WebHandler:
        async def handle(request: web.Request) -> web.StreamResponse:
            account = request.match_info["account"]
            if account not in self._books:
                self._books[account] = Books(account)
            try:
                return await handler(request, self._books[account])
            except msgspec.DecodeError as error:
                return json_reply({"error": str(error)}, 400)

        return handle

    async def _show(self, request: web.Request, books: Books) -> web.Response:
        return json_reply(books.summary())

    async def _set_behaviour(self, request: web.Request, books: Books) -> web.Response:
        given = msgspec.json.decode(await request.read(), type=dict[str, object])
        books.behaviour = msgspec.convert(msgspec.to_builtins(books.behaviour) | given, Behaviour)
        return json_reply(books.behaviour)

    async def _issue_statement(self, request: web.Request, books: Books) -> web.Response:
        asked = msgspec.convert(dict(request.query), _Wanted)
        layout, entries = asked.layout or self.vendor.layout, books.entries.values()
        until = int(asked.until.timestamp()) if asked.until else int(time.time()) + 1
        since = int(asked.since.timestamp() if asked.since else min((each.taken_at for each in entries), default=until))
        ever = bookings_of(entries, layout, books.behaviour.fee)
        return web.Response(text=statement(ever, layout, asked.currency or books.behaviour.currency, since, until))

    async def _conclude(self, request: web.Request, books: Books) -> web.Response:
        outcome = msgspec.json.decode(await request.read(), type=_Outcome)
        if (entry := books.entries.get(request.match_info["reference"])) is None:
            return json_reply({"error": "No such transfer."}, 404)
        await self.vendor.conclude(books, entry, outcome.status)
        return json_reply(entry)

    async def _revoke_tokens(self, request: web.Request, books: Books) -> web.Response:
        books.tokens.clear()
        return json_reply({})


async def _take_anything(request: web.Request) -> web.Response:
    """Stands in for a system that is sent webhooks."""
    await request.read()
    return web.Response(status=204)


@asynccontextmanager
async def serving(
    listener: socket.socket,
    twins: Iterable[type[Vendor]] = (*TWINS.values(), Heron),
    opened: Mapping[str, Books] | None = None,
) -> AsyncIterator[None]:
    """`opened` has the books of accounts that exist from the start, by name."""
    application = web.Application()
    application.router.add_post("/inbox", _take_anything)
    for twin in twins:
        application.add_routes(_Accounts(twin(), opened or {}).routes())
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=4096).start()
        yield
    finally:
        await runner.cleanup()
