"""One drill, from an empty database to its report."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

import uvloop
from django.db import connection, transaction

from partners.partners_file import load_partner
from partners.sandbox.books import Status
from payouts import clock
from payouts.api.keys import create_key
from project.drill import cast, records, scenes
from project.drill.callers import Callers
from project.drill.happenings import Happening, Tally
from project.drill.judge import Evidence, judge
from project.drill.operators import NAMES, Operator, create_users
from project.drill.records import Records
from project.drill.report import Report
from project.drill.rig import Rig, running_rig
from project.drill.settling import catch_up_with_feed, settle
from project.drill.stage import Stage
from project.drill.statements import reconcile
from project.drill.storm import Storm
from project.drill.vendors import Vendors
from project.drill.web import Web
from project.running.schema import migrate
from project.running.supervisor import allow_many_sockets, listen
from project.running.web import address_of

PROGRESS_STEPS = 20


class Drill:
    def __init__(self, seed: int, payouts: int, say: Callable[[str], None]) -> None:
        self._seed, self._payouts, self._say = seed, payouts, say
        self._storm_accounts = list(cast.storm_accounts()) if payouts else []
        self._accounts = [*scenes.ACCOUNTS, *self._storm_accounts]
        self._password = secrets.token_urlsafe()
        self._steps_shown = 0

    def run(self) -> Report:
        """The private servers are running."""
        allow_many_sockets()
        with listen(0) as sandbox:
            key = self._set_up(address_of(sandbox))
            with running_rig() as rig:
                return uvloop.run(self._run(rig, sandbox, key))

    def _set_up(self, sandbox: str) -> str:
        """Returns an API key."""
        migrate()
        with transaction.atomic():
            records.install_witness()
            create_users(self._password)
            for account in self._accounts:
                load_partner(account.partner(sandbox))
            key = create_key("drill")
        connection.close()
        return key

    async def _run(self, rig: Rig, sandbox: socket.socket, key: str) -> Report:
        async with self._staged(rig, sandbox, key) as stage:
            async with _meanwhile(stage.callers.follow_feed(), stage.operator.resume_partners()):
                self._say("Playing the scripted situations.")
                await scenes.play(stage)
                if self._payouts:
                    stage.vendors.misbehave(self._storm_accounts, rig.product.address)
                    async with _meanwhile(stage.operator.meddle(), stage.approver.meddle()):
                        await Storm(stage, self._show_progress).blow(self._payouts)
                    stage.vendors.calm_down()
                self._say("The faults have stopped. Waiting for everything to settle.")
                unsettled = await settle(stage)
            return await self._report(stage, unsettled)

    @asynccontextmanager
    async def _staged(self, rig: Rig, sandbox: socket.socket, key: str) -> AsyncIterator[Stage]:
        seed, address, tally, read = self._seed, rig.product.address, Tally(), Records()
        vendors, api = Vendors(self._accounts, seed, tally), Web(address, {"Authorization": f"Bearer {key}"})
        browsers = {name: Web(address) for name in NAMES}
        people = {name: Operator(web, read, Random(f"{seed} {name}"), tally) for name, web in browsers.items()}
        async with AsyncExitStack() as stack:
            stack.push_async_callback(read.thread.close)
            for web in (api, *browsers.values()):
                await stack.enter_async_context(web.session)
            await stack.enter_async_context(vendors.serving(sandbox))
            await asyncio.gather(*(person.sign_in(name, self._password) for name, person in people.items()))
            operator, approver = people.values()
            yield Stage(
                rig=rig,
                vendors=vendors,
                records=read,
                api=api,
                callers=Callers(api, Random(f"{seed} callers"), tally),
                operator=operator,
                approver=approver,
                random=Random(seed),
                tally=tally,
            )

    async def _report(self, stage: Stage, unsettled: set[str]) -> Report:
        read, tally = stage.records.read, stage.tally
        settled, settled_at, books = await read(records.payouts), clock.now(), stage.vendors.entries()
        self._say("Reconciling the vendors' statements.")
        lines = await reconcile(stage)
        reconciled = await read(records.payouts)
        await catch_up_with_feed(stage)
        evidence = Evidence(
            books=books,
            accepted=stage.callers.accepted,
            told=stage.callers.told,
            settled=settled,
            settled_at=settled_at,
            reconciled=reconciled,
            unsettled=unsettled,
            discrepancies=await read(records.discrepancies),
            acts_of_people=await read(records.acts_of_people),
        )
        tally[Happening.LEASE_LOST] = await read(records.count_lost_leases)
        tally[Happening.RETRIED] = await read(records.count_acts, "payout.retried")
        tally[Happening.CANCELLED] = await read(records.count_acts, "payout.cancelled")
        tally[Happening.FELL_BACK] = sum(
            entry.status is Status.PAID and number < self._payouts and slug != cast.storm_twin(number).name
            for number, entries in books.items()
            for slug, entry in entries
        )
        return Report(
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


@asynccontextmanager
async def _meanwhile(*endless: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """An error in one of them ends the drill."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in endless]
        yield
        for task in tasks:
            task.cancel()
