"""The company's own systems: they order payouts, repeat themselves, and follow the event feed."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from random import Random
from typing import Any, NamedTuple

from payouts.policy.states import State
from project.drill.cast import number_of
from project.drill.happenings import Happening, Tally
from project.drill.timing import StuckError
from project.drill.web import Web

REPEATED_SHARE = 0.1
PAGE = 1000
FEED_SECONDS = 0.5

_STATES = {f"payout.{state}": state for state in State}


class Told(NamedTuple):
    state: State
    at: datetime


class Callers:
    def __init__(self, web: Web, random: Random, tally: Tally) -> None:
        self._web, self._random, self._tally = web, random, tally
        self.accepted = defaultdict[int, set[str]](set)  # every id that was given for a payout, by its number
        self.told = defaultdict[str, list[Told]](list)  # by id
        self._earlier: Sequence[dict[str, Any]] = ()
        self._cursor = "0"
        self._reading = asyncio.Lock()

    async def order(self, orders: Sequence[dict[str, Any]]) -> list[str]:
        ids = []
        for result in (await self._web.api("POST", "/payouts/bulk", json={"payouts": orders}))["results"]:
            if "payout" not in result:
                raise StuckError(f"An order was refused: {result}")
            ids.append(result["payout"]["id"])
            self.accepted[number_of(result["payout"]["recipient"]["account"])].add(ids[-1])
            self._tally[Happening.ORDER_REPEATED] += result["status"] == 200
        return ids

    async def order_and_repeat(self, orders: Sequence[dict[str, Any]]) -> None:
        """A second request races it, with some of the same orders and some earlier ones."""
        known, self._earlier = [*orders, *self._earlier], orders
        repeats = self._random.sample(known, max(round(REPEATED_SHARE * len(orders)), 1))
        await asyncio.gather(self.order(orders), self.order(repeats))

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
                    if state := _STATES.get(event["type"]):
                        self.told[event["payout"]["id"]].append(Told(state, datetime.fromisoformat(event["at"])))
                if len(page["results"]) < PAGE:
                    return
