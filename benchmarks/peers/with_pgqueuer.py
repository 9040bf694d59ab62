"""PgQueuer on asyncpg, aiohttp and uvloop, taking its jobs in batches."""

from datetime import timedelta

import aiohttp
import asyncpg
import msgspec
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.peers import work

# In each process. Of these, only the pool's size matters much: 10 connections cost it a sixth.
JOBS_IN_FLIGHT, BATCH, CONNECTIONS = 500, 100, 35


async def _keep_session(connection: asyncpg.Connection) -> None:
    """In place of the reset that asyncpg would send each time that a connection goes back to its pool."""


async def _work() -> None:
    async with (
        asyncpg.create_pool(work.DATABASE, min_size=CONNECTIONS, max_size=CONNECTIONS, reset=_keep_session) as pool,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=work.HEADERS) as session,
    ):
        manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(work.DATABASE))))
        queue = Queries(AsyncpgPoolDriver(pool))

        @manager.entrypoint("send")
        async def send(job: Job) -> None:
            payout = int(job.payload or b"")
            body = msgspec.json.encode(work.send_body(*await pool.fetchrow(work.INTEND, payout, "sending")))
            async with session.post(f"{work.PARTNER}/v2/payouts", data=body) as response:
                reply = (await response.read()).decode()
            await pool.execute(work.SETTLE, payout, work.STATES[msgspec.json.decode(reply)["status"]], reply)
            await queue.enqueue("check", job.payload)

        @manager.entrypoint("check")
        async def check(job: Job) -> None:
            payout = int(job.payload or b"")
            reference, _ = await pool.fetchrow(work.INTEND, payout, "checking")
            async with session.get(f"{work.PARTNER}/v2/payouts/{reference}") as response:
                reply = (await response.read()).decode()
            await pool.execute(work.SETTLE, payout, work.STATES[msgspec.json.decode(reply)["data"]["status"]], reply)

        await manager.run(timedelta(seconds=1), BATCH, max_concurrent_tasks=JOBS_IN_FLIGHT)


async def _enqueue(payouts: range) -> None:
    database = await asyncpg.connect(work.DATABASE)
    queue = Queries(AsyncpgDriver(database))
    await queue.install()
    await queue.enqueue(["send"] * len(payouts), [b"%d" % payout for payout in payouts], [0] * len(payouts))
    await database.execute("ANALYZE")


if __name__ == "__main__":
    work.run(lambda payouts: uvloop.run(_enqueue(payouts)), lambda: uvloop.run(_work()))
