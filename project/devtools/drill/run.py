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
from project.running.supervisor import address_of, allow_many_sockets, listen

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
            with running_cluster() as cluster:
                return uvloop.run(self._run(cluster, sandbox, key))

    def _set_up(self) -> str:
        """Returns an API key."""
        migrate()
        with transaction.atomic():
            records.install_state_log()
            create_users(self._password)
            timing.install_clock_steps(connection.connection)
            key = create_key("drill")
        connection.close()
        return key

    async def _run(self, cluster: Cluster, sandbox: socket.socket, key: str) -> DrillReport:
        async with (
            self._open_context(cluster, sandbox, key) as context,
            _in_background(context.callers.follow_feed(), context.sender.resend_when_told()),
        ):

            async def add_partners(*accounts: SandboxAccount) -> None:
                """Only when they are needed: after a restore or a restart, each is asked for every open payout."""
                await context.records.read(_add_partners, accounts, address_of(sandbox))

            await add_partners(*restores.ACCOUNTS)
            await self._play_restores(context)
            async with _in_background(context.operator.resume_partners()):
                if "frozen-worker" in self._situations:
                    await add_partners(scenarios.FROZEN)
                    await scenarios.freeze_a_worker(context)
                cluster.start_workers()
                unsettled: set[str] = set()
                if self._payouts:
                    await add_partners(*self._storm_accounts, fixtures.WATCHED_IN_STORM)
                    unsettled = await self._run_storm(context)
                await add_partners(*scenarios.ACCOUNTS)
                await self._play_scenarios(context)
                return await self._report(context, unsettled)

    async def _play_restores(self, context: DrillContext) -> None:
        for name, play in RESTORES.items():
            if name in self._situations:
                self._say(f"Losing the records, and going on from a {name}.")
                await play(context, self._payouts)

    async def _play_scenarios(self, context: DrillContext) -> None:
        self._say("Playing the scripted situations.")
        chosen = (play for name, plays in scenarios.SCENARIOS.items() if name in self._situations for play in plays)
        await asyncio.gather(*(play(context) for play in chosen))

    async def _run_storm(self, context: DrillContext) -> set[str]:
        """Returns the ids of the payouts that did not settle after it."""
        context.vendors.inject_faults(self._storm_accounts, context.cluster.product.address)
        context.vendors.inject_watched_faults(fixtures.WATCHED_IN_STORM)
        async with _in_background(context.operator.press_at_random(), context.approver.press_at_random()):
            await Chaos(context, self._show_progress).run(self._payouts)
        context.vendors.stop_faults()
        self._say("The faults have stopped. Waiting for everything to settle.")
        return await settle(context)

    @asynccontextmanager
    async def _open_context(self, cluster: Cluster, sandbox: socket.socket, key: str) -> AsyncIterator[DrillContext]:
        seed, address, counters, read = self._seed, cluster.product.address, Counters(), RecordReader()
        vendors, api = (
            Vendors(self._accounts, seed, counters),
            WebClient(address, {"Authorization": f"Bearer {key}"}),
        )
        browsers = {name: WebClient(address) for name in NAMES}
        operator, approver = (
            Operator(name, self._password, web, read, Random(f"{seed} {name}"), counters)
            for name, web in browsers.items()
        )
        async with AsyncExitStack() as stack:
            stack.push_async_callback(read.thread.close)
            for web in (api, *browsers.values()):
                await stack.enter_async_context(web.session)
            await stack.enter_async_context(vendors.serving(sandbox))
            await asyncio.gather(operator.sign_in(), approver.sign_in())
            callers = Callers(api, Random(f"{seed} callers"), counters)
            to_sandbox = await stack.enter_async_context(aiohttp.ClientSession(address_of(sandbox)))
            yield DrillContext(
                cluster=cluster,
                vendors=vendors,
                records=read,
                api=api,
                callers=callers,
                sender=Sender(api, callers, to_sandbox, Random(f"{seed} sender"), counters),
                operator=operator,
                approver=approver,
                random=Random(seed),
                counters=counters,
            )

    async def _report(self, context: DrillContext, unsettled: set[str]) -> DrillReport:
        read, counters, believed = context.records.read, context.counters, set[int]()
        unsettled |= await settle(context, unsettled)
        await read(records.step_clock, 0)
        if "statements" in self._situations:
            self._say("Importing wrong statements, and withdrawing them.")
            believed = await import_wrong_statements(context, unsettled)
            unsettled |= await settle(context, unsettled)
        settled, settled_at, books = await read(records.payouts), clock.now(), context.vendors.entries()
        self._say("Reconciling the vendors' statements.")
        lines = await reconcile(context)
        unsettled |= await settle(context, unsettled)
        reconciled = await read(records.payouts)
        await catch_up_with_feed(context)
        evidence = JudgeInput(
            books=books,
            accepted=context.callers.accepted,
            events=context.callers.events,
            refunded_unasked=context.callers.refunded_unasked,
            called_paid=believed,
            lies_exposed=context.lies_exposed,
            settled=settled,
            settled_at=settled_at,
            reconciled=reconciled,
            unsettled=unsettled,
            discrepancies=await read(records.discrepancies),
            acts_of_people=await read(records.acts_of_people),
        )
        counters[Disturbance.LEASE_LOST] = await read(records.count_lost_leases)
        counters[Disturbance.RETRIED] = await read(records.count_acts, "payout.retried")
        counters[Disturbance.CANCELLED] = await read(records.count_acts, "payout.cancelled")
        counters[Disturbance.FELL_BACK] = sum(
            entry.status is Status.PAID and number < self._payouts and slug != fixtures.storm_twin(number).name
            for number, entries in books.items()
            for slug, entry in entries
        )
        return DrillReport(
            seed=self._seed,
            payouts=len(context.callers.accepted),
            vendors=len({each.account.twin for each in context.vendors.books.values() if each.entries}),
            statement_lines=lines,
            judgement=judge(evidence),
            counters=counters,
            faults=context.vendors.faults_injected(),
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
async def _in_background(*endless: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """An error in one of them ends the drill."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in endless]
        yield
        for task in tasks:
            task.cancel()
