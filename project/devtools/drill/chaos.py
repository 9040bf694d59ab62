"""Orders the payouts in stretches, each with one disturbance. So a slow machine meets as many as a fast one."""

import asyncio
import signal
from collections.abc import Callable
from itertools import count, pairwise
from math import ceil

from payouts.jobs.queues import CALLS_QUEUE, queue
from payouts.policy.states import State
from project.devtools.drill import fixtures, records, timing
from project.devtools.drill.cluster import WorkerProcess
from project.devtools.drill.context import DrillContext
from project.devtools.drill.counters import Disturbance
from project.running.servers import Postgres, Redis, Server

PAYOUTS_PER_ROUND = 5000  # a round has each disturbance once
BATCH = 200
MOST_QUEUED = 600  # more would only wait, and meet no disturbance
ORDERED_FOR_ONE_WATCHED = 20
DOWN_SECONDS = 0.5
LEAST_PAYOUTS = 80  # ten for each disturbance


class Chaos:
    def __init__(self, context: DrillContext, progress: Callable[[int], None]) -> None:
        self._context, self._progress = context, progress
        self._recoveries: list[asyncio.Task[None]] = []
        self._thaws: list[asyncio.Task[None]] = []
        self._watched: list[asyncio.Task[None]] = []
        self._disturbances: list[Callable[[], None]] = [
            lambda: self._kill([self._any_worker()]),
            lambda: self._kill(context.cluster.running),
            self._freeze,
            self._flush_redis,
            lambda: self._stop(Redis(), signal.SIGKILL, Disturbance.REDIS_KILLED),
            # As `pg_ctl stop --mode=immediate` does: no checkpoint, and crash recovery at the next start.
            lambda: self._stop(Postgres(), signal.SIGQUIT, Disturbance.POSTGRES_STOPPED),
            lambda: self._step_clock(timing.STEP_FORWARD),
            lambda: self._step_clock(timing.STEP_BACK),
        ]

    async def run(self, payouts: int) -> None:
        kinds, random = self._disturbances, self._context.random
        plan = [each for _ in range(ceil(payouts / PAYOUTS_PER_ROUND)) for each in random.sample(kinds, len(kinds))]
        edges = [payouts * place // len(plan) for place in range(len(plan) + 1)]
        for disturbance, (first, end) in zip(plan, pairwise(edges), strict=True):
            struck = self._arm(disturbance, sends=random.randint(1, (end - first) // 2))
            await self._order(range(first, end))
            await timing.until(struck.is_set, "sends to reach the vendors", timing.HELD_BACK_FOR)
            await asyncio.gather(*self._recoveries)
        await asyncio.gather(*self._thaws, *self._watched)

    def _arm(self, disturbance: Callable[[], None], sends: int) -> asyncio.Event:
        """It strikes while a send is at a vendor, unanswered."""
        seen, struck = count(1), asyncio.Event()

        def on_send() -> None:
            if next(seen) == sends:
                disturbance()
                struck.set()

        self._context.vendors.on_send = on_send
        return struck

    async def _order(self, numbers: range) -> None:
        async def has_room() -> bool:
            return await self._context.records.read(records.count, State.QUEUED) < MOST_QUEUED

        for start in range(0, len(numbers), BATCH):
            batch = numbers[start : start + BATCH]
            await timing.until(has_room, "queued payouts to be sent", timing.HELD_BACK_FOR, timing.SLOW_POLL)
            watched = [next(self._context.numbers) for _ in range(ceil(len(batch) / ORDERED_FOR_ONE_WATCHED))]
            self._watched.append(asyncio.create_task(self._context.sender.pay_many(watched, fixtures.WATCHED_IN_STORM)))
            await self._context.callers.order_and_repeat([fixtures.storm_order(number) for number in batch])
            self._progress(batch.stop)

    def _any_worker(self) -> WorkerProcess:
        return self._context.random.choice(self._context.cluster.running)

    def _kill(self, workers: list[WorkerProcess]) -> None:
        self._context.cluster.kill(workers)
        self._context.counters[Disturbance.KILLED] += len(workers)
        self._context.cluster.start_workers()

    def _freeze(self) -> None:
        """The next disturbance does not wait for the thaw."""
        cluster, worker = self._context.cluster, self._any_worker()
        seconds = timing.LEASE + self._context.random.uniform(0.2, timing.LATE)

        async def thaw() -> None:
            await asyncio.sleep(seconds)
            cluster.thaw(worker)
            self._context.counters[Disturbance.FROZEN] += 1

        cluster.freeze(worker)
        self._thaws.append(asyncio.create_task(thaw()))

    def _step_clock(self, to: float) -> None:
        """It stays there until the next step."""
        self._recoveries.append(asyncio.create_task(self._context.step_clock(to)))

    def _flush_redis(self) -> None:
        queue(CALLS_QUEUE).connection.flushall()
        self._context.counters[Disturbance.REDIS_FLUSHED] += 1

    def _stop(self, server: Server, how: signal.Signals, kind: Disturbance) -> None:
        async def restart() -> None:
            server.stop_signal = how
            await asyncio.to_thread(server.stop)
            await asyncio.sleep(DOWN_SECONDS)
            await asyncio.to_thread(server.ensure)
            self._context.counters[kind] += 1

        self._recoveries.append(asyncio.create_task(restart()))
