"""Keeps many calls in flight: leases what is due, makes each call, and settles it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

from structlog.contextvars import bind_contextvars

from partners.adapters.base import Instruction
from partners.client import Client
from partners.errors import FaultOwner
from partners.http import open_session
from partners.profiles import Profile
from partners.readings import CallKind, Reading, Verdict
from partners.tokens import SharedTokens
from payouts import store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.dispatch import account_calls
from payouts.dispatch.callback_addresses import Purpose, callback_address
from payouts.dispatch.leasing import Grant, Leaser, LeaseRound
from payouts.dispatch.settling import Settler
from payouts.dispatch.throttle import BreakerSignal, ThrottleReport
from payouts.jobs.database_thread import DatabaseThread
from payouts.policy.change import Change
from payouts.policy.facts import CallSlot, Fact, Reply
from payouts.policy.snapshot import Lease, Payout

log = logging.getLogger(__name__)

LEDGER_FRESH_FOR = timedelta(seconds=1)  # from the lease, which read it. Busy workers must not ask for every send.
# A lease has a fixed cost, so a worker rests a few times as long as the last took, while work gathers into a batch.
GATHER_FACTOR = 3
MAX_GATHER_SECONDS = 0.045  # within what a rate limit lets it save up
RETRY_SECONDS = 0.5

_HEALTHY = (Verdict.NOT_FOUND, Verdict.ASKED)


class Dispatcher:
    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self.wake = asyncio.Event()
        self._should_stop = should_stop
        self._leaser = Leaser()
        self._leasing = DatabaseThread()
        self._settler = Settler()
        self._session = open_session()
        self._clients: dict[str, Client] = {}
        self._reports = defaultdict[str, ThrottleReport](ThrottleReport)
        self._waits: dict[str, datetime] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._round: LeaseRound

    async def run(self) -> None:
        """Once told to stop it leases nothing more, and returns when the calls in flight are settled."""
        try:
            while not self._should_stop():
                self.wake.clear()
                began = time.monotonic()
                next_at = await self._lease(stopping=False)
                await self._settler.save_counts(self._leasing)
                if (seconds := (next_at - clock.now()).total_seconds()) > 0:
                    gather = min(GATHER_FACTOR * (time.monotonic() - began), MAX_GATHER_SECONDS)
                    await asyncio.sleep(gather)
                    with suppress(TimeoutError):  # nothing woke it before the next was due
                        await asyncio.wait_for(self.wake.wait(), seconds - gather)
        finally:
            await self.close()

    async def run_pass(self) -> LeaseRound:
        """Leases what is due, once, and returns when those calls are settled."""
        await self._lease(stopping=False)
        await asyncio.gather(*self._tasks)
        return self._round

    async def close(self) -> None:
        """Settles the calls in flight, and hands in the last reports and counts."""
        self._settler.hurry()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._lease(stopping=True)
        await self._settler.save_counts(self._leasing, at_once=True)
        await self._session.close()
        await self._settler.close()
        await self._leasing.close()

    async def _lease(self, *, stopping: bool) -> datetime:
        await self._settler.connect()
        reports = {slug: replace(report, signals=list(report.signals)) for slug, report in self._reports.items()}
        for slug in reports.keys() & self._clients.keys():
            reports[slug].awaits_token = self._clients[slug].awaits_token
        try:
            self._round = await self._leasing.run(lambda: self._leaser.lease(reports, stopping=stopping))
        except Exception as error:
            log.warning("Could not lease: %r", error)
            await asyncio.sleep(0 if stopping else RETRY_SECONDS)
            return clock.now()
        for slug, grant in self._round.grants.items():
            report, taken = self._reports[slug], reports.get(slug) or ThrottleReport()
            del report.signals[: len(taken.signals)]
            if report.wait_until == taken.wait_until:
                report.wait_until = None
            self._start(self._round.registry.profiles[slug], grant)
        return self._round.next_at

    def _start(self, profile: Profile, grant: Grant) -> None:
        if grant.wait_until:
            self._waits[profile.slug] = grant.wait_until
        for change in grant.calls:
            assert change.started
            self._reports[profile.slug].calls += 1
            self._reports[profile.slug].sends += change.started.kind is CallKind.SEND
            self._spawn(self._call_and_settle(profile.slug, change))
        if grant.probe:
            self._spawn(self._probe(profile.slug))
        if grant.account_call:
            self._reports[profile.slug].calls += 1
            self._spawn(self._run_account_call(profile.slug, grant.account_call))

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _client(self, slug: str) -> Client:
        profile, client = self._round.registry.profiles[slug], self._clients.get(slug)
        if client is None or client.profile.changed_at != profile.changed_at:
            client = self._clients[slug] = Client(profile, self._session, SharedTokens(profile, self._leasing.run))
        return client

    async def _call_and_settle(self, slug: str, leased: Change) -> None:
        report = self._reports[slug]
        change: Change | None = leased
        bind_contextvars(payout=leased.payout.id, partner=slug)  # for this task alone
        try:
            client = self._client(slug)
            while change and (lease := change.started):
                payout = change.payout
                reading = await _call(client, payout, lease, partial(self._is_withheld, slug, payout, lease))
                if lease.kind is CallKind.SEND and reading.verdict is Verdict.UNKNOWN:
                    clock.mark_stale()  # the wait before a resend counts from now
                if clock.is_stale():
                    await self._leasing.run(clock.align)
                now = clock.now()
                report.note(lease.kind, reading, client.profile.settings, now, payout, slug)
                reply = Reply(
                    id=new_id(now),
                    partner=slug,
                    transfer=lease.reference or payout.transfer(lease.transfer).reference,
                    kind=lease.kind,
                    began_at=lease.began_at,
                    ended_at=now,
                    reading=reading,
                )
                _log_call(reply)
                # The next call is made with the credentials that its lease puts on record.
                then = self._follow_up(client.profile, lease, now) if client is self._client(slug) else []
                change = await self._settler.settle(payout, reply, then, self._round.registry.context)
        except Exception:
            log.exception("A call raised. Its lease will run out.")
        finally:
            report.calls -= 1
            report.sends -= leased.started is not None and leased.started.kind is CallKind.SEND
            self.wake.set()

    async def _is_withheld(self, slug: str, payout: Payout, lease: Lease) -> bool:
        """A send that has had to wait, as for a token, looks at the ledger again."""
        if clock.now() - lease.began_at > LEDGER_FRESH_FOR:
            fresh = copy(payout)
            await self._leasing.run(lambda: store.read_ledger([fresh]))
            if fresh.is_refunded_in_ledger:
                return True
        return self._round.registry.profiles[slug].paused

    def _follow_up(self, profile: Profile, lease: Lease, now: datetime) -> list[Fact]:
        """A check that is due at once takes over its send's place in flight, which saves a lease."""
        must_wait = self._reports[profile.slug].wait_until or now < self._waits.get(profile.slug, now)
        if lease.kind is CallKind.CHECK or profile.settings.max_per_second or must_wait or self._should_stop():
            return []
        return [CallSlot(CallKind.CHECK, profile.slug)]

    async def _probe(self, slug: str) -> None:
        """Asks about a transfer that does not exist. A partner that can say so is up."""
        reference = str(uuid4())
        address = callback_address(slug, reference, clock.now(), Purpose.PROBE)
        reading = await self._client(slug).check(reference, address)
        # Any refusal of ours, such as bad credentials, also shows that the partner is there.
        is_up = reading.verdict in _HEALTHY or (reading.code is not None and reading.code.fault is FaultOwner.US)
        self._reports[slug].signals.append(BreakerSignal.GOOD_PROBE if is_up else BreakerSignal.BAD_PROBE)
        self.wake.set()

    async def _run_account_call(self, slug: str, account_call: account_calls.AccountCall) -> None:
        try:
            await account_calls.run(account_call, self._client(slug), self._reports[slug], self._settler.thread)
        except Exception:
            log.exception("An account call raised. Its time will run out.", extra={"partner": slug})
        finally:
            self._reports[slug].calls -= 1
            self.wake.set()


def _log_call(reply: Reply) -> None:
    reading = reply.reading
    if log.isEnabledFor(level := logging.INFO if reading.error else logging.DEBUG):
        took = (reply.ended_at - reply.began_at) // timedelta(milliseconds=1)
        read = {"verdict": reading.verdict, "code": reading.code, "status": reading.status}
        log.log(level, "Call", extra={"kind": reply.kind, "transfer": reply.transfer, **read, "ms": took})


async def _call(client: Client, payout: Payout, lease: Lease, is_withheld: Callable[[], Awaitable[bool]]) -> Reading:
    profile = client.profile
    if lease.kind is CallKind.CHECK and profile.has_checks_stopped:
        return Reading(Verdict.NEVER_SENT, rule="a refused password, which more tries would lock")
    if lease.reference:
        address = callback_address(profile.slug, f"{payout.id}/{lease.transfer}", lease.began_at, Purpose.SEARCH)
        return await client.check(lease.reference, address)
    transfer = payout.transfer(lease.transfer)
    if lease.kind is CallKind.CHECK:
        address = callback_address(profile.slug, transfer.reference, lease.began_at)
        return await client.check(transfer.reference, address)
    instruction = Instruction(
        reference=transfer.reference,
        short_reference=transfer.short_reference,
        amount=payout.amount,
        currency=payout.currency,
        country=payout.recipient.country,
        method=payout.recipient.method,
        name=payout.recipient.name,
        account=transfer.account,
        provider_code=transfer.provider_code,
        narration=payout.narration,
        purpose=payout.purpose,
        details=payout.recipient.details,
        sender=payout.sender,
    )
    leave_by = lease.until - timedelta(seconds=profile.settings.timeout_seconds)
    address = callback_address(profile.slug, transfer.reference)

    async def may_leave() -> bool:
        return not await is_withheld() and clock.now() <= leave_by

    return await client.send(instruction, address, may_leave)
