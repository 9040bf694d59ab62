"""The demo's outside world: the sandbox, a caller that orders payouts, and a sender that we watch."""

import asyncio
import itertools
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from typing import Any
from uuid import uuid4

import aiohttp
from django.conf import settings

from partners.sandbox.books import Books
from partners.sandbox.server import serving
from partners.sandbox.twins import pawapay
from project.devtools.demo.accounts import WATCHED, keep_topped_up, opening_behaviours
from project.devtools.demo.samples import sample_payout
from project.devtools.demo.vendors import SMALL_PARTNERS
from project.running.web import address_of

# Brisk at first, to fill the queues, and then slow enough not to drown the history.
BRISK_ROUNDS, BRISK_SECONDS, CALM_SECONDS = 30, 1, 6


class Outside:
    def __init__(self, session: aiohttp.ClientSession, sandbox: str) -> None:
        self._session, self._sandbox = session, sandbox
        self._random = Random()
        self._numbers = itertools.count(int(time.time()) % 100_000 * 10)
        self._events_after = ""
        self._small_partners = itertools.cycle(each.slug for each in SMALL_PARTNERS)

    async def order(self) -> None:
        corridors = ("pawapay-zm", "mtn-ug", next(self._small_partners))
        payouts = [sample_payout(self._random, each, f"order-{next(self._numbers)}") for each in corridors]
        await self._desk("POST", "/payouts/bulk", {"payouts": payouts})

    async def send_own(self) -> None:
        await self._send(sample_payout(self._random, WATCHED, f"remit-{next(self._numbers)}"), str(uuid4()))

    async def resend_when_safe(self) -> None:
        page = await self._desk("GET", f"/events?limit=1000&after={self._events_after}")
        self._events_after = page["next"]
        for event in page["results"]:
            if event["payout"]["safe_to_resend"] and event["payout"]["partner"] == WATCHED:
                with suppress(aiohttp.ClientResponseError):  # the event was old
                    await self._resend(event["payout"]["id"])

    async def _resend(self, payout_id: str) -> None:
        payout = await self._desk("GET", f"/payouts/{payout_id}")
        claim = await self._desk("POST", f"/payouts/{payout_id}/claim-resend")
        is_same = claim["resend_with"] == "same_reference"
        sent = {name: payout[name] for name in ("reference", "amount", "currency", "recipient")}
        await self._send(sent, payout["transfers"][-1]["reference"] if is_same else str(uuid4()))

    async def _send(self, payout: dict[str, Any], transfer: str) -> None:
        account = {"phoneNumber": payout["recipient"]["account"].removeprefix("+"), "provider": "MPESA_KEN"}
        body = {
            "payoutId": transfer,
            "amount": payout["amount"].removesuffix(".00"),
            "currency": payout["currency"],
            "recipient": {"type": "MMO", "accountDetails": account},
        }
        began = datetime.now(UTC)
        try:
            async with self._session.post(
                f"{self._sandbox}/pawapay/{WATCHED}/v2/payouts",
                json=body,
                headers={"Authorization": f"Bearer {pawapay.TOKEN}"},
                timeout=aiohttp.ClientTimeout(2),
            ) as response:
                reply: dict[str, object] = {"status": response.status, "body": await response.text()}
        except (aiohttp.ClientError, TimeoutError):
            reply = {"verdict": "unknown", "code": "timeout"}
        observation = {
            "id": str(uuid4()),
            "payout": payout,
            "partner": WATCHED,
            "transfer": transfer,
            "kind": "send",
            "at": began.isoformat(),
            "duration_ms": (datetime.now(UTC) - began).total_seconds() * 1000,
            "reply": reply,
        }
        await self._desk("POST", "/observations", {"observations": [observation]})

    async def _desk(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {os.environ['PAYOUTDESK_DEMO_KEY']}"}
        url = f"{settings.PUBLIC_URL}/api/v1{path}"
        async with self._session.request(method, url, json=body, headers=headers, raise_for_status=True) as response:
            return await response.json()


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    for round_ in itertools.count():
        with suppress(aiohttp.ClientError, TimeoutError):  # the web part may be restarting
            await step()
        await asyncio.sleep(BRISK_SECONDS if round_ < BRISK_ROUNDS else CALM_SECONDS)


async def _run(listener: socket.socket) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    behaviours = opening_behaviours()
    async with (
        serving(listener, opened={name: Books(name, each) for name, each in behaviours.items()}),
        aiohttp.ClientSession() as session,
        asyncio.TaskGroup() as group,
    ):
        outside = Outside(session, address_of(listener))
        loops = [
            group.create_task(_repeat(step)) for step in (outside.order, outside.send_own, outside.resend_when_safe)
        ]
        loops.append(group.create_task(keep_topped_up(behaviours)))
        await stop.wait()
        for loop in loops:
            loop.cancel()


def run_stand_ins(listener: socket.socket) -> None:
    asyncio.run(_run(listener))
