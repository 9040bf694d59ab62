"""The demo's outside world: the sandbox's accounts, a caller that orders payouts, and a watched sender."""

import asyncio
import itertools
import logging
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from random import Random
from typing import Any
from uuid import uuid4

import aiohttp
import msgspec
from django.conf import settings

from partners.sandbox.behaviour import Behaviour, Fault, Script
from partners.sandbox.books import Books
from partners.sandbox.server import serving
from partners.sandbox.twins import pawapay
from payouts.events.feed import end_cursor
from project.devtools.demo.fixtures import CORRIDORS, LOW_ON_FLOAT, SMALL_PARTNERS, sample_payout
from project.running.supervisor import address_of

log = logging.getLogger(__name__)

WATCHED = "pawapay-ke"
TOP_UP_SECONDS = 600
# Brisk at first, to fill the queues, and then slow enough not to drown the history.
BRISK_ROUNDS, BRISK_SECONDS, CALM_SECONDS = 30, 1, 6
# Balances, in the corridor's steps. A payout is 46 of them on average.
AMPLE_STEPS, LOW_STEPS = 400_000, 1_500
# Airtel in Uganda goes down now and then. We order through Airtel itself, and the watched sender uses pawaPay.
AIRTEL, AIRTEL_CARRIER = "airtel-ug", "pawapay-zm"
FIRST_OUTAGE_SECONDS, OUTAGE_SECONDS, BETWEEN_OUTAGES_SECONDS = 20, 300, 1500
AIRTIME = "500"  # the sandbox has one balance for all currencies, so these amounts are small

_PROVIDER_CODES = {WATCHED: "MPESA_KEN", AIRTEL_CARRIER: "AIRTEL_OAPI_UGA"}  # of the watched sender
_CHANCES = {
    "drop_reply": 0.004,
    "slow_reply": 0.001,
    "html_502": 0.002,
    "lose_request": 0.001,
    "land_late": 0.001,
    "strange_status": 0.005,
    "rate_limit": 0.005,
    "lose_callback": 0.05,
    "glitch": 0.002,
    "no_such_account": 0.01,
    "recipient_limit": 0.005,
    "blocked": 0.005,
    "vanish": 0.003,
    "reverse": 0.002,
}
# Each account opens with a few faults, so that every queue has something in it within seconds.
_FIRST_FAULTS = {
    "pawapay-zm": ["drop_reply", "html_502", "recipient_limit", "none", "no_such_account", "land_late"],
    "mtn-ug": ["vanish", "no_such_account", "drop_reply", "none", "lose_request", "strange_status"],
    WATCHED: ["drop_reply", "none", "lose_request", "no_such_account", "html_502"],
    "daraja-ke": ["none", "lose_callback"],
    "airtel-ug": ["none", "no_such_account"],
    "paystack-ng": ["none", "reverse"],
    "flutterwave-ng": ["none", "glitch"],
    "xendit-ph": ["none", "none"],
    "razorpayx-in": ["none", "no_such_account"],
    "kestrel-gh": ["no_such_account", "none", "recipient_limit", "no_such_account"],
}
# The watched sender would get its own, and Airtel makes none. MTN is given an address with each send.
_WITHOUT_AN_ADDRESS = (WATCHED, "airtel-ug", "mtn-ug")


@contextmanager
def outside_world(listener: socket.socket, key: str) -> Iterator[None]:
    """Serves the sandbox and makes the traffic, from a thread."""
    stop, events_after = threading.Event(), end_cursor()  # the history's events ask for nothing
    thread = threading.Thread(target=lambda: asyncio.run(_run(listener, key, events_after, stop)))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


async def _run(listener: socket.socket, key: str, events_after: str, stop: threading.Event) -> None:
    behaviours = _opening_behaviours()
    async with (
        serving(listener, opened={name: Books(name, each) for name, each in behaviours.items()}),
        aiohttp.ClientSession() as session,
        asyncio.TaskGroup() as group,
    ):
        clients = _Clients(session, address_of(listener), key, events_after)
        steps = clients.order, clients.send_own, clients.pay_airtel, clients.resend_when_safe
        vendors = _keep_topped_up(behaviours), _fail_airtel(behaviours)
        loops = [group.create_task(each) for each in (*map(_repeat, steps), *vendors)]
        await asyncio.to_thread(stop.wait)
        for loop in loops:
            loop.cancel()


def _opening_behaviours() -> dict[str, Behaviour]:
    return {slug: msgspec.convert(_behaviour(slug), Behaviour) for slug in _FIRST_FAULTS}


async def _keep_topped_up(behaviours: Mapping[str, Behaviour]) -> None:
    """As a treasurer would, so that the low float stays low, and none runs dry."""
    while True:
        await asyncio.sleep(TOP_UP_SECONDS)
        for slug, behaviour in behaviours.items():
            behaviour.balance = _balance(slug)


async def _fail_airtel(behaviours: Mapping[str, Behaviour]) -> None:
    closed = Script(chances={Fault.PROVIDER_CLOSED: 1})
    await asyncio.sleep(FIRST_OUTAGE_SECONDS)
    while True:
        behaviours[AIRTEL].networks = {"": closed}  # its sends name no network
        behaviours[AIRTEL_CARRIER].networks = {_PROVIDER_CODES[AIRTEL_CARRIER]: closed}
        await asyncio.sleep(OUTAGE_SECONDS)
        behaviours[AIRTEL].networks = behaviours[AIRTEL_CARRIER].networks = {}
        await asyncio.sleep(BETWEEN_OUTAGES_SECONDS)


def _behaviour(slug: str) -> dict[str, object]:
    return {
        "sends": {"next": _FIRST_FAULTS[slug], "chances": _CHANCES},
        "reply_seconds": 0.2,
        "settle_seconds": 1,
        "late_seconds": 5,
        "balance": _balance(slug),
        "currency": CORRIDORS[slug].currency,
        "callback_url": "" if slug in _WITHOUT_AN_ADDRESS else f"{settings.PUBLIC_URL}/callbacks/{slug}/",
    }


def _balance(slug: str) -> Decimal:
    return Decimal(CORRIDORS[slug].step * (LOW_STEPS if slug == LOW_ON_FLOAT else AMPLE_STEPS))


class _Clients:
    def __init__(self, session: aiohttp.ClientSession, sandbox: str, key: str, events_after: str) -> None:
        self._session, self._sandbox, self._key = session, sandbox, key
        self._random = Random()
        self._numbers = itertools.count(int(time.time()) % 100_000 * 10)
        self._events_after = events_after
        self._began = time.monotonic()
        self._to_resend: dict[str, tuple[str, str]] = {}  # by payout, its partner and network
        self._small_partners = itertools.cycle(each.slug for each in SMALL_PARTNERS)

    async def order(self) -> None:
        corridors = ("pawapay-zm", "mtn-ug", next(self._small_partners))
        payouts = [sample_payout(self._random, each, f"order-{next(self._numbers)}") for each in corridors]
        await self._desk("POST", "/payouts/bulk", {"payouts": payouts})

    async def send_own(self) -> None:
        await self._send(sample_payout(self._random, WATCHED, f"remit-{next(self._numbers)}"), WATCHED, str(uuid4()))

    async def pay_airtel(self) -> None:
        if time.monotonic() - self._began > FIRST_OUTAGE_SECONDS:  # until then, the opening faults are for others
            ours, theirs = (
                sample_payout(self._random, AIRTEL, f"airtime-{next(self._numbers)}") | {"amount": AIRTIME}
                for _ in range(2)
            )
            await self._desk("POST", "/payouts", ours)
            await self._send(theirs, AIRTEL_CARRIER, str(uuid4()))

    async def resend_when_safe(self) -> None:
        """And once the network is up."""
        page = await self._desk("GET", f"/events?limit=1000&after={self._events_after}")
        self._events_after = page["next"]
        for payout in (event["payout"] for event in page["results"]):
            if payout["safe_to_resend"] and payout["partner"] in _PROVIDER_CODES:
                self._to_resend[payout["id"]] = payout["partner"], payout["recipient"]["provider"]
        rows = (await self._desk("GET", "/health"))["results"] if self._to_resend else []
        down = {(row["partner"], row["provider"]) for row in rows if row["status"] == "down"}
        for payout_id in [each for each, network in self._to_resend.items() if network not in down]:
            del self._to_resend[payout_id]
            with suppress(aiohttp.ClientResponseError):  # the event was old
                await self._resend(payout_id)

    async def _resend(self, payout_id: str) -> None:
        payout = await self._desk("GET", f"/payouts/{payout_id}")
        claim = await self._desk("POST", f"/payouts/{payout_id}/claim-resend")
        is_same = claim["resend_with"] == "same_reference"
        sent = {name: payout[name] for name in ("reference", "amount", "currency", "recipient")}
        await self._send(sent, payout["partner"], payout["transfers"][-1]["reference"] if is_same else str(uuid4()))

    async def _send(self, payout: dict[str, Any], partner: str, transfer: str) -> None:
        account = {
            "phoneNumber": payout["recipient"]["account"].removeprefix("+"),
            "provider": _PROVIDER_CODES[partner],
        }
        body = {
            "payoutId": transfer,
            "amount": payout["amount"].removesuffix(".00"),
            "currency": payout["currency"],
            "recipient": {"type": "MMO", "accountDetails": account},
        }
        began = datetime.now(UTC)
        try:
            async with self._session.post(
                f"{self._sandbox}/pawapay/{partner}/v2/payouts",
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
            "partner": partner,
            "transfer": transfer,
            "kind": "send",
            "at": began.isoformat(),
            "duration_ms": (datetime.now(UTC) - began).total_seconds() * 1000,
            "reply": reply,
        }
        await self._desk("POST", "/observations", {"observations": [observation]})

    async def _desk(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self._key}"}
        url = f"{settings.PUBLIC_URL}/api/v1{path}"
        async with self._session.request(method, url, json=body, headers=headers, raise_for_status=True) as response:
            return await response.json()


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    for round_ in itertools.count():
        try:
            await step()
        except (aiohttp.ClientError, TimeoutError) as error:  # the web part may be starting or stopping
            log.info("The demo's traffic was not taken: %r", error)
        except Exception:
            log.exception("The demo's traffic raised. It goes on.")
        await asyncio.sleep(BRISK_SECONDS if round_ < BRISK_ROUNDS else CALM_SECONDS)
