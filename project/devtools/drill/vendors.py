"""The sandbox as the drill runs it: in its own process, with its books in reach, faults, and unreliable callbacks."""

import asyncio
import socket
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from random import Random
from typing import ClassVar

import aiohttp
import msgspec

from partners.sandbox.behaviour import Behaviour, Fault, Script
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.server import serving
from partners.sandbox.twins import TWINS
from partners.sandbox.vendor import Answer, Vendor
from project.devtools.drill import timing
from project.devtools.drill.counters import Counters, Disturbance
from project.devtools.drill.fixtures import SandboxAccount, number_of

# The vendor's own word is false or is taken back, which no sender can prevent.
LIES = (
    *(Fault.WRONG_AMOUNT, Fault.VANISH, Fault.REVERSE),
    *(Fault.BOOK_TWICE, Fault.BOOK_NOTHING, Fault.BOOK_MORE, Fault.BOOK_UNNAMED, Fault.BOOK_A_FAILURE),
)
OF_SENDS = tuple(fault for fault in Fault if fault is not Fault.NONE)
OF_CHECKS = (
    *(Fault.DOWN, Fault.HTML_400, Fault.RATE_LIMIT, Fault.BAD_CREDENTIALS, Fault.LOSE_REQUEST),
    *(Fault.DROP_REPLY, Fault.SLOW_REPLY, Fault.HTML_502, Fault.STRANGE_STATUS),
)
OF_WATCHED_SENDS = (
    *(Fault.DOWN, Fault.LOSE_REQUEST, Fault.DROP_REPLY, Fault.SLOW_REPLY, Fault.HTML_502, Fault.LAND_LATE),
    *(Fault.PROVIDER_CLOSED, Fault.NO_SUCH_ACCOUNT, Fault.BLOCKED, Fault.GLITCH, Fault.STALL),
)

WATCHED_CHANCE = 0.04  # since there are few of those
USUAL_CHANCE = 0.005
RARE_CHANCE = 0.0005
_STOP_A_PARTNER = (Fault.RATE_LIMIT, Fault.BAD_CREDENTIALS, Fault.NOT_PERMITTED)

REPLY_SECONDS = 0.02
SETTLE_SECONDS = 0.2
CALLBACKS_AT_ONCE = 4  # which leaves the web app room for callers and operators
CALLBACK_LOST_CHANCE = 0.7  # so that checks have to settle most payouts
CALLBACK_MISHAP_CHANCE = 0.15
CALLBACK_AGAIN_SECONDS = 0.5


class DrillBooks(Books):
    """An account's books. It counts requests, and keeps none."""

    def __init__(self, account: SandboxAccount, vendors: "Vendors") -> None:
        super().__init__(f"{vendors.seed} {account.slug}")
        self.account, self._vendors = account, vendors
        self.asked = Counter[str]()
        self.drawn = Counter[Fault]()
        # Each is for the next send of a payout, by its number.
        self.next_faults: dict[int, Fault] = {}
        self.held: dict[int, tuple[asyncio.Event, float | None]] = {}

    def hold(self, number: int, seconds: float | None = None) -> asyncio.Event:
        """The payout's next send stays on its way until the event is set, which it is after so many seconds."""
        self.held[number] = (landing := asyncio.Event()), seconds
        return landing

    def log(self, kind: str, reference: str, body: str = "") -> None:
        self.asked[kind] += 1
        if kind == "send":
            self._vendors.on_send()

    def draw(self, script: Script) -> Fault:
        self.drawn[fault := super().draw(script)] += 1
        return fault


class Vendors:
    def __init__(self, accounts: Iterable[SandboxAccount], seed: int, counters: Counters) -> None:
        self.seed, self.counters, self.random = seed, counters, Random(f"{seed} vendors")
        self.books = {account.slug: DrillBooks(account, self) for account in accounts}
        self.on_send: Callable[[], None] = lambda: None  # called before the send is answered
        self.is_stormy = False
        self.unfinished = 0  # late landings, outcomes and callbacks
        self.session: aiohttp.ClientSession

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        twins = [type(twin.__name__, (twin, _UnreliableVendor), {"vendors": self}) for twin in TWINS.values()]
        connector = aiohttp.TCPConnector(limit=CALLBACKS_AT_ONCE)
        async with aiohttp.ClientSession(connector=connector) as self.session, serving(listener, twins, self.books):
            yield

    def inject_faults(self, accounts: Iterable[SandboxAccount], product: str) -> None:
        """A twin's accounts share its faults, so that it meets each whichever account is in use."""
        self.is_stormy = True
        scripts = {
            twin: [_fault_script(each, self.random) for each in (OF_SENDS, OF_CHECKS)] for twin in TWINS.values()
        }
        for account in accounts:
            sends, checks = scripts[account.twin]
            self.books[account.slug].behaviour = Behaviour(
                sends=sends,
                checks=checks,
                reply_seconds=REPLY_SECONDS,
                settle_seconds=SETTLE_SECONDS,
                late_seconds=timing.LATE,
                currency=account.twin.sample.currency,
                callback_url=f"{product}/callbacks/{account.slug}/",
            )

    def inject_watched_faults(self, account: SandboxAccount) -> None:
        """It tells no lies, and calls nobody back."""
        sends = Script(chances=dict.fromkeys(OF_WATCHED_SENDS, WATCHED_CHANCE))
        checks = _fault_script(OF_CHECKS, self.random)
        self.books[account.slug].behaviour = Behaviour(
            sends=sends, checks=checks, settle_seconds=SETTLE_SECONDS, late_seconds=timing.LATE
        )

    def stop_faults(self) -> None:
        self.is_stormy = False
        for books in self.books.values():
            books.behaviour.sends = books.behaviour.checks = Script()

    def happens(self, chance: float) -> bool:
        return self.is_stormy and self.random.random() < chance

    def faults_injected(self) -> Counter[Fault]:
        drawn = sum((books.drawn for books in self.books.values()), Counter[Fault]())
        return Counter({fault: drawn[fault] for fault in OF_SENDS})

    def entries(self) -> dict[int, list[tuple[str, Entry]]]:
        """A copy of the books, by recipient. Each entry comes with its account."""
        found = defaultdict(list)
        for slug, books in self.books.items():
            for entry in books.entries.values():
                found[number_of(entry.account)].append((slug, msgspec.structs.replace(entry)))
        return dict(found)


class _UnreliableVendor(Vendor):
    """Goes between a twin and `Vendor`, so that the twin still decides what is called back."""

    vendors: ClassVar[Vendors]

    async def _take(self, books: Books, entry: Entry, fault: Fault) -> Answer:
        assert isinstance(books, DrillBooks)
        if held := books.held.pop(number := number_of(entry.account), None):
            landing, seconds = held
            if seconds:
                asyncio.get_running_loop().call_later(seconds, landing.set)
            await landing.wait()
        answer = await super()._take(books, entry, books.next_faults.pop(number, fault))
        if answer is Answer.ACCEPTED and fault is Fault.STALL:
            outcome = self.vendors.random.choice([Status.PAID, Status.FAILED])
            self.soon(timing.STALLED_FOR, self.conclude(books, entry, outcome))
        return answer

    async def call_back(self, entry: Entry) -> None:
        if not entry.callback_url:
            return
        if entry.fault is Fault.NONE and self.vendors.happens(CALLBACK_LOST_CHANCE):
            self.vendors.counters[Disturbance.CALLBACK_LOST] += 1
            return
        older = self.describe(msgspec.structs.replace(entry, status=Status.PENDING))
        await self.post(entry.callback_url, self.describe(entry))
        if self.vendors.happens(CALLBACK_MISHAP_CHANCE):
            self._post_late(entry.callback_url, older, Disturbance.CALLBACK_REORDERED)

    async def post(self, url: str, document: object) -> None:
        await self._deliver(url, document)
        if self.vendors.happens(CALLBACK_MISHAP_CHANCE):
            self._post_late(url, document, Disturbance.CALLBACK_REPEATED)

    def soon(self, seconds: float, work: Coroutine[None, None, object]) -> asyncio.Task[None]:
        task = super().soon(seconds, work)
        self._count_unfinished(1)
        task.add_done_callback(partial(self._count_unfinished, -1))
        return task

    def _count_unfinished(self, more: int, *_: object) -> None:
        self.vendors.unfinished += more

    def _post_late(self, url: str, document: object, kind: Disturbance) -> None:
        """Late enough, at times, to come after a reversal's."""
        self.soon(self.vendors.random.uniform(0, 1.5 * timing.LATE), self._deliver(url, document, kind))

    async def _deliver(self, url: str, document: object, kind: Disturbance | None = None) -> None:
        """Until it is taken: a lost answer to an M-Pesa check costs five minutes, which no setting shortens."""
        body = msgspec.json.encode(document)
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):  # the drill stops the product on purpose
                headers = self.callback_headers(url, body)
                async with self.vendors.session.post(url, data=body, headers=headers, allow_redirects=False) as reply:
                    if reply.status < 500:
                        break
            await asyncio.sleep(CALLBACK_AGAIN_SECONDS)
        if kind:
            self.vendors.counters[kind] += 1


def _fault_script(faults: tuple[Fault, ...], random: Random) -> Script:
    """Each fault once, so that even a short drill meets them all, and then each by chance."""
    chances = {fault: RARE_CHANCE if fault in (*LIES, *_STOP_A_PARTNER) else USUAL_CHANCE for fault in faults}
    return Script(random.sample(faults, len(faults)), chances)
