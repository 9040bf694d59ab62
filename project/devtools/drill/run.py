"""One drill, from an empty database to its report."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

import aiohttp
import uvloop
from django.db import connection, transaction

from partners.partners_file import load_partner
from partners.sandbox.books import Status
from payouts.api.keys import create_key
from payouts.base import clock
from project.devtools.drill import fixtures, records, restores, scenarios, timing
from project.devtools.drill.chaos import Chaos
from project.devtools.drill.clients import NAMES, Callers, Operator, WebClient, create_users
from project.devtools.drill.cluster import Cluster, running_cluster
from project.devtools.drill.context import DrillContext, catch_up_with_feed, settle
from project.devtools.drill.counters import Counters, Disturbance
from project.devtools.drill.fixtures import SandboxAccount
from project.devtools.drill.judge import DrillReport, JudgeInput, judge
from project.devtools.drill.records import RecordReader
from project.devtools.drill.sender import Sender
from project.devtools.drill.statements import import_wrong_statements, reconcile
from project.devtools.drill.vendors import Vendors
from project.running.schema import migrate
from project.running.supervisor import allow_many_sockets, listen
from project.running.web import address_of

PROGRESS_STEPS = 20
RESTORES = {"copy": restores.boot_a_copy, "backup": restores.restore_a_backup}
SITUATIONS = (*RESTORES, "frozen-worker", *scenarios.SCENARIOS)


class Drill:
    def __init__(self, seed: int, payouts: int, situations: Collection[str], say: Callable[[str], None]) -> None:
        self._seed, self._payouts, self._situations, self._say = seed, payouts, situations, say
        self._storm_accounts = list(fixtures.storm_accounts()) if payouts else []
        self._accounts = [
            *restores.ACCOUNTS,
            scenarios.FROZEN,
            *scenarios.ACCOUNTS,
            *self._storm_accounts,
            fixtures.WATCHED_IN_STORM,
        ]
        self._password = secrets.token_urlsafe()
        self._steps_shown = 0

    def run(self) -> DrillReport:
        """The private servers are running."""
        allow_many_sockets()
        with listen(0) as sandbox:
            key = self._set_up()
            with running_cluster() as rig:
                return uvloop.run(self._run(rig, sandbox, key))

    def _set_up(self) -> str:
        """Returns an API key."""
        migrate()
        with transaction.atomic():
            records.install_witness()
            create_users(self._password)
            timing.install_clock_steps(connection.connection)
            key = create_key("drill")
        connection.close()
        return key

    async def _run(self, rig: Cluster, sandbox: socket.socket, key: str) -> DrillReport:
        async with (
            self._staged(rig, sandbox, key) as stage,
            _meanwhile(stage.callers.follow_feed(), stage.sender.resend_when_told()),
        ):

            async def add_partners(*accounts: SandboxAccount) -> None:
                """Only when they are needed: after a restore or a restart, each is asked for every open payout."""
                await stage.records.read(_add_partners, accounts, address_of(sandbox))

            await add_partners(*restores.ACCOUNTS)
            await self._play_restores(stage)
            async with _meanwhile(stage.operator.resume_partners()):
                if "frozen-worker" in self._situations:
                    await add_partners(scenarios.FROZEN)
                    await scenarios.freeze_a_worker(stage)
                rig.start_workers()
                unsettled: set[str] = set()
                if self._payouts:
                    await add_partners(*self._storm_accounts, fixtures.WATCHED_IN_STORM)
                    unsettled = await self._blow_storm(stage)
                await add_partners(*scenarios.ACCOUNTS)
                await self._play_scenes(stage)
                return await self._report(stage, unsettled)

    async def _play_restores(self, stage: DrillContext) -> None:
        for name, play in RESTORES.items():
            if name in self._situations:
                self._say(f"Losing the books, and going on from a {name}.")
                await play(stage, self._payouts)

    async def _play_scenes(self, stage: DrillContext) -> None:
        self._say("Playing the scripted situations.")
        chosen = (play for name, plays in scenarios.SCENARIOS.items() if name in self._situations for play in plays)
        await asyncio.gather(*(play(stage) for play in chosen))

    async def _blow_storm(self, stage: DrillContext) -> set[str]:
        """Returns the ids of the payouts that did not settle after it."""
        stage.vendors.misbehave(self._storm_accounts, stage.rig.product.address)
        stage.vendors.mistreat_the_sender(fixtures.WATCHED_IN_STORM)
        async with _meanwhile(stage.operator.meddle(), stage.approver.meddle()):
            await Chaos(stage, self._show_progress).blow(self._payouts)
        stage.vendors.calm_down()
        self._say("The faults have stopped. Waiting for everything to settle.")
        return await settle(stage)

    @asynccontextmanager
    async def _staged(self, rig: Cluster, sandbox: socket.socket, key: str) -> AsyncIterator[DrillContext]:
        seed, address, tally, read = self._seed, rig.product.address, Counters(), RecordReader()
        vendors, api = (
            Vendors(self._accounts, seed, tally),
            WebClient(address, {"Authorization": f"Bearer {key}"}),
        )
        browsers = {name: WebClient(address) for name in NAMES}
        operator, approver = (
            Operator(name, self._password, web, read, Random(f"{seed} {name}"), tally) for name, web in browsers.items()
        )
        async with AsyncExitStack() as stack:
            stack.push_async_callback(read.thread.close)
            for web in (api, *browsers.values()):
                await stack.enter_async_context(web.session)
            await stack.enter_async_context(vendors.serving(sandbox))
            await asyncio.gather(operator.sign_in(), approver.sign_in())
            callers = Callers(api, Random(f"{seed} callers"), tally)
            to_sandbox = await stack.enter_async_context(aiohttp.ClientSession(address_of(sandbox)))
            yield DrillContext(
                rig=rig,
                vendors=vendors,
                records=read,
                api=api,
                callers=callers,
                sender=Sender(api, callers, to_sandbox, Random(f"{seed} sender"), tally),
                operator=operator,
                approver=approver,
                random=Random(seed),
                tally=tally,
            )

    async def _report(self, stage: DrillContext, unsettled: set[str]) -> DrillReport:
        read, tally, believed = stage.records.read, stage.tally, set[int]()
        unsettled |= await settle(stage, unsettled)
        await read(records.step_clock, 0)
        if "statements" in self._situations:
            self._say("Importing wrong statements, and withdrawing them.")
            believed = await import_wrong_statements(stage, unsettled)
            unsettled |= await settle(stage, unsettled)
        settled, settled_at, books = await read(records.payouts), clock.now(), stage.vendors.entries()
        self._say("Reconciling the vendors' statements.")
        lines = await reconcile(stage)
        unsettled |= await settle(stage, unsettled)
        reconciled = await read(records.payouts)
        await catch_up_with_feed(stage)
        evidence = JudgeInput(
            books=books,
            accepted=stage.callers.accepted,
            told=stage.callers.told,
            refunded_unasked=stage.callers.refunded_unasked,
            called_paid=believed,
            lies_exposed=stage.lies_exposed,
            settled=settled,
            settled_at=settled_at,
            reconciled=reconciled,
            unsettled=unsettled,
            discrepancies=await read(records.discrepancies),
            acts_of_people=await read(records.acts_of_people),
        )
        tally[Disturbance.LEASE_LOST] = await read(records.count_lost_leases)
        tally[Disturbance.RETRIED] = await read(records.count_acts, "payout.retried")
        tally[Disturbance.CANCELLED] = await read(records.count_acts, "payout.cancelled")
        tally[Disturbance.FELL_BACK] = sum(
            entry.status is Status.PAID and number < self._payouts and slug != fixtures.storm_twin(number).name
            for number, entries in books.items()
            for slug, entry in entries
        )
        return DrillReport(
            seed=self._seed,
            payouts=len(stage.callers.accepted),
            vendors=len({ledger.account.twin for ledger in stage.vendors.ledgers.values() if ledger.entries}),
            statement_lines=lines,
            verdict=judge(evidence),
            tally=tally,
            faults=stage.vendors.faults_injected(),
        )

    def _show_progress(self, ordered: int) -> None:
        if (steps := PROGRESS_STEPS * ordered // self._payouts) > self._steps_shown:
            self._steps_shown = steps
            self._say(f"{ordered:,} of {self._payouts:,} payouts ordered.")


@transaction.atomic
def _add_partners(accounts: Iterable[SandboxAccount], sandbox: str) -> None:
    for account in accounts:
        load_partner(account.partner(sandbox))


@asynccontextmanager
async def _meanwhile(*endless: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """An error in one of them ends the drill."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in endless]
        yield
        for task in tasks:
            task.cancel()
