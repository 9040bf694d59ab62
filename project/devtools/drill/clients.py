"""The product's users: the company's own systems at the API, and operators at the desk's forms."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from random import Random
from typing import Any, NamedTuple

import aiohttp
import msgspec
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from yarl import URL

from partners.models import Partner
from payouts.models import Payout
from payouts.policy.states import REFUNDABLE, State
from project.devtools.drill.counters import Counters, Disturbance
from project.devtools.drill.fixtures import number_of
from project.devtools.drill.records import RecordReader
from project.devtools.drill.timing import PATIENCE, StuckError

AGAIN_SECONDS = 0.2

REPEATED_SHARE = 0.1
PAGE = 1000
FEED_SECONDS = 0.5

NAMES = ("first", "second")
PRESS_SECONDS = 0.15
RESUME_SECONDS = 0.3
DOUBLE_CLICK_CHANCE = 0.3
NEWEST = 20
REASON = {"reason": "The drill"}

_REFUND_ON = {f"payout.{state}" for state in REFUNDABLE}
_STATE_EVENTS = {*(f"payout.{state}" for state in State), "payout.closed"}
# In turn. The later ones are unsafe, or race a worker.
_PRESSES = (
    *((State.DEAD_LETTER, action) for action in ("retry", "cancel", "retry", "send_through", "retry", "fail")),
    *((State.QUEUED, action) for action in ("cancel", "move")),
    *((state, action) for state in (State.SENDING, State.PENDING, State.UNSURE) for action in ("retry", "cancel")),
)

Json = dict[str, Any]


class WebClient:
    """One client of the web app. It repeats a request that got no answer, not knowing whether it took effect."""

    def __init__(self, address: str, headers: Mapping[str, str] | None = None) -> None:
        # Only "unsafe" keeps the cookies of a host that has no name.
        self.session = aiohttp.ClientSession(address, headers=headers, cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def request(
        self, method: str, path: str, form: Callable[[], object] | None = None, or_conflict: bool = False, **more: Any
    ) -> str:
        """`form` makes the body afresh for each try. With `or_conflict`, a 409 is an answer too, and is JSON's null."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with suppress(aiohttp.ClientError, TimeoutError):  # the drill stops the product on purpose
                data = form and form()
                async with self.session.request(method, path, data=data, allow_redirects=False, **more) as reply:
                    text = await reply.text()
                    if reply.status < 400:
                        return text
                    if reply.status == 409 and or_conflict:
                        return "null"
                    if reply.status < 500 and reply.status != 429:
                        raise StuckError(f"{method} {path} got {reply.status}: {text[:300]}")
            await asyncio.sleep(AGAIN_SECONDS)
        raise StuckError(f"{method} {path} got no good answer in {PATIENCE} s.")

    async def api(self, method: str, path: str, **more: Any) -> Any:
        return msgspec.json.decode(await self.request(method, f"/api/v1{path}", **more))


class StateEvent(NamedTuple):
    state: State
    at: datetime
    was_refunded: bool = False  # on this event, by a caller that goes by its type
    restores: int = 0  # how many came before it


class Callers:
    """The company's systems: they order payouts, repeat themselves, follow the event feed, and refund as it says.

    All that they keep is by the payout's number, since its id may not outlast a restore.
    """

    def __init__(self, web: WebClient, random: Random, counters: Counters) -> None:
        self._web, self._random, self._counters = web, random, counters
        self.accepted = defaultdict[int, set[str]](set)  # every id that was given for it
        self.events = defaultdict[int, list[StateEvent]](list)
        self.refunded_unasked: set[int] = set()  # with no event, and the product knows that
        self.on_safe_to_resend: Callable[[Json], None] = lambda payout: None
        self._earlier: Sequence[Json] = ()
        self._cursor, self._restores = "0", 0
        self._reading = asyncio.Lock()

    async def order(self, orders: Sequence[Json]) -> list[str]:
        results = (await self._web.api("POST", "/payouts/bulk", json={"payouts": orders}))["results"]
        self._counters[Disturbance.ORDER_REPEATED] += sum(result["status"] == 200 for result in results)
        return list(map(self.note_accepted, results))

    def note_accepted(self, result: Json) -> str:
        if "payout" not in result:
            raise StuckError(f"A payout was refused: {result}")
        payout_id: str = result["payout"]["id"]
        self.accepted[number_of(result["payout"]["recipient"]["account"])].add(payout_id)
        return payout_id

    async def order_and_repeat(self, orders: Sequence[Json]) -> None:
        """A second request races it, with some of the same orders and some earlier ones."""
        known, self._earlier = [*orders, *self._earlier], orders
        repeats = self._random.sample(known, max(round(REPEATED_SHARE * len(orders)), 1))
        await asyncio.gather(self.order(orders), self.order(repeats))

    async def cancel(self, payout_id: str) -> None:
        """The product may refuse."""
        await self._web.api("POST", f"/payouts/{payout_id}/cancel", or_conflict=True)

    def note_restore(self, lost: Iterable[int]) -> None:
        """Those that our records have lost get a new id when they are ordered again."""
        self._restores += 1
        for number in lost:
            self.accepted[number].clear()

    async def follow_feed(self) -> None:
        while True:
            await self.read_feed()
            await asyncio.sleep(FEED_SECONDS)

    async def read_feed(self) -> None:
        """As far as it goes now."""
        async with self._reading:
            while True:
                page = await self._web.api("GET", "/events", params={"after": self._cursor, "limit": PAGE})
                self._cursor = page["next"]
                for event in page["results"]:
                    self._note_event(event)
                if len(page["results"]) < PAGE:
                    return

    def _note_event(self, event: Json) -> None:
        payout = event["payout"]
        if event["type"] in _STATE_EVENTS:
            refunds = event["type"] in _REFUND_ON and not event.get("imported")
            received = StateEvent(State(payout["state"]), datetime.fromisoformat(event["at"]), refunds, self._restores)
            self.events[number_of(payout["recipient"]["account"])].append(received)
        if payout["safe_to_resend"]:
            self.on_safe_to_resend(payout)


def create_users(password: str) -> None:
    hashed, groups = make_password(password), Group.objects.filter(name__in=["operator", "approver", "administrator"])
    for name in NAMES:
        User.objects.create(username=name, password=hashed).groups.set(groups)


class Operator:
    """Presses whatever it likes, and leaves it to the product to refuse."""

    def __init__(
        self, name: str, password: str, web: WebClient, records: RecordReader, random: Random, counters: Counters
    ) -> None:
        self._name, self._password = name, password
        self._web, self._records, self._random, self._counters = web, records, random, counters

    async def sign_in(self) -> None:
        self._web.session.cookie_jar.clear()
        await self._web.request("GET", "/login/")
        await self.submit("/login/", username=self._name, password=self._password)
        if not self._cookie("sessionid"):
            raise StuckError("An operator could not sign in.")

    async def submit(self, path: str, **fields: str) -> None:
        await self._web.request("POST", path, lambda: fields | {"csrfmiddlewaretoken": self._cookie("csrftoken")})

    async def press(self, payout_id: str, action: str, clicks: int = 1, **fields: str) -> None:
        """With what the payout's page showed, which may be stale by then."""
        page = await self._web.request("GET", f"/payouts/{payout_id}/")
        if seen := re.search(r'name="seen" value="([^"]*)"', page):
            fields["seen"] = seen[1]
        path = f"/payouts/{payout_id}/{action}/"
        await asyncio.gather(*(self.submit(path, **REASON, **fields) for _ in range(clicks)))

    async def press_at_random(self) -> None:
        while True:
            for state, action in _PRESSES:
                if newest := await self._records.read(_newest, state):
                    payout_id, provider = self._random.choice(newest)
                    clicks = 1 + (self._random.random() < DOUBLE_CLICK_CHANCE)
                    await self.press(payout_id, action, clicks, partner=f"{provider}-spare")
                    self._counters[Disturbance.PRESSED] += clicks
                await asyncio.sleep(PRESS_SECONDS)

    async def resume_partners(self) -> None:
        """A refusal of our credentials pauses its partner."""
        while True:
            for slug in await self._records.read(_paused):
                await self.submit(f"/sending/{slug}/resume/", **REASON)
                self._counters[Disturbance.RESUMED] += 1
            await asyncio.sleep(RESUME_SECONDS)

    def _cookie(self, name: str) -> str:
        cookie = self._web.session.cookie_jar.filter_cookies(URL("http://127.0.0.1/")).get(name)
        return cookie.value if cookie else ""


def _newest(state: State) -> list[tuple[str, str]]:
    newest = Payout.objects.filter(state=state).order_by("-id").values_list("id", "recipient__provider")[:NEWEST]
    return [(str(payout_id), provider) for payout_id, provider in newest]


def _paused() -> list[str]:
    return list(Partner.objects.filter(paused=True).values_list("slug", flat=True))
