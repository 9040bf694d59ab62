"""The company's own systems: they order payouts, repeat themselves, follow the event feed, and refund as it says."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from random import Random
from typing import Any, NamedTuple

from payouts.policy.states import REFUNDABLE, State
from project.devtools.drill.counters import Happening, Tally
from project.devtools.drill.fixtures import number_of
from project.devtools.drill.timing import StuckError
from project.devtools.drill.web import Web

REPEATED_SHARE = 0.1
PAGE = 1000
FEED_SECONDS = 0.5

_REFUND_ON = {f"payout.{state}" for state in REFUNDABLE}
_TELL_A_STATE = {*(f"payout.{state}" for state in State), "payout.closed"}

Json = dict[str, Any]


class Told(NamedTuple):
    state: State
    at: datetime
    was_refunded: bool = False  # on this event, by a caller that goes by its type
    restores: int = 0  # how many came before it


class Callers:
    """All that they keep is by the payout's number, since its id may not outlast a restore."""

    def __init__(self, web: Web, random: Random, tally: Tally) -> None:
        self._web, self._random, self._tally = web, random, tally
        self.accepted = defaultdict[int, set[str]](set)  # every id that was given for it
        self.told = defaultdict[int, list[Told]](list)
        self.refunded_unasked: set[int] = set()  # with no event, and the product knows that
        self.on_safe_to_resend: Callable[[Json], None] = lambda payout: None
        self._earlier: Sequence[Json] = ()
        self._cursor, self._restores = "0", 0
        self._reading = asyncio.Lock()

    async def order(self, orders: Sequence[Json]) -> list[str]:
        results = (await self._web.api("POST", "/payouts/bulk", json={"payouts": orders}))["results"]
        self._tally[Happening.ORDER_REPEATED] += sum(result["status"] == 200 for result in results)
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
        """Those that the books have lost get a new id when they are ordered again."""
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
                    self._hear(event)
                if len(page["results"]) < PAGE:
                    return

    def _hear(self, event: Json) -> None:
        payout = event["payout"]
        if event["type"] in _TELL_A_STATE:
            refunds = event["type"] in _REFUND_ON and not event.get("imported")
            told = Told(State(payout["state"]), datetime.fromisoformat(event["at"]), refunds, self._restores)
            self.told[number_of(payout["recipient"]["account"])].append(told)
        if payout["safe_to_resend"]:
            self.on_safe_to_resend(payout)
