from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from random import Random

from payouts import store
from payouts.policy.snapshot import Payout
from project.devtools.drill import records
from project.devtools.drill.callers import Callers
from project.devtools.drill.cluster import Rig
from project.devtools.drill.counters import Happening, Tally
from project.devtools.drill.fixtures import MAX_PAYOUTS
from project.devtools.drill.operators import Operator
from project.devtools.drill.records import Records
from project.devtools.drill.sender import Sender
from project.devtools.drill.timing import until
from project.devtools.drill.vendors import Vendors
from project.devtools.drill.web import Web


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Everything that takes part in a drill."""

    rig: Rig
    vendors: Vendors
    records: Records
    api: Web
    callers: Callers
    sender: Sender
    operator: Operator
    approver: Operator
    random: Random
    tally: Tally
    numbers: Iterator[int] = field(default_factory=lambda: count(MAX_PAYOUTS))  # for payouts that are not the storm's
    lies_exposed: set[int] = field(default_factory=set)  # by a statement, before anyone acted on them

    async def wait_for(self, payout_id: str, condition: Callable[[Payout], object], what: str) -> None:
        await until(lambda: self.records.read(lambda: condition(store.get(payout_id))), what)

    async def step_clock(self, to: float) -> None:
        await self.records.read(records.step_clock, to)
        self.tally[Happening.STEPPED_FORWARD if to > 0 else Happening.STEPPED_BACK] += 1
