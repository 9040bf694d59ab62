"""Scripted situations, which every drill meets. In each, one guard stands between a payout and a wrong ending."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import psycopg
from django.db import connection

from partners.models import AccessToken
from partners.sandbox.behaviour import Fault, Script
from partners.sandbox.twins.mtn_momo import MtnMomo
from partners.sandbox.twins.pawapay import PawaPay
from payouts import store
from payouts.intake.observation_files import import_observations
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from payouts.policy.transfer_status import later
from project.devtools.drill import records, statements, timing
from project.devtools.drill.context import DrillContext
from project.devtools.drill.counters import Disturbance
from project.devtools.drill.fixtures import SandboxAccount, quick_account
from project.devtools.drill.sender import FAILED
from project.devtools.drill.timing import until

MOST_CHECKS_BEFORE_RESEND = 8  # a product that never resends still gets its late landing
ON_ITS_WAY = timing.NOT_FOUND_FINAL + 0.5  # within the vendor's deadline, which counts from the send's timeout

# Only a "not found" that has become final lets these be sent again.
_NO_EARLY_RESEND: dict[str, Any] = dict.fromkeys(
    ["not_found_final_seconds", "resend_after_seconds"], timing.NOT_FOUND_FINAL
)

LOST_REPLY = quick_account("lost-reply", PawaPay)
LATE_LANDING = quick_account("late-landing", PawaPay)
FROZEN = quick_account("frozen", MtnMomo, max_attempts=1)
STEPPED = quick_account("stepped", PawaPay, **_NO_EARLY_RESEND)
WATCHED = quick_account("watched", PawaPay, **_NO_EARLY_RESEND)
MISREPORTED = quick_account("misreported", PawaPay, max_attempts=1)
DEBITED = quick_account("debited", PawaPay, max_attempts=1, not_found_final_seconds=1, statement_lag_seconds=3600)
ACCOUNTS = (
    *(LOST_REPLY, LATE_LANDING, STEPPED, WATCHED, MISREPORTED, DEBITED),
    quick_account("lost-reply-spare", PawaPay, LOST_REPLY.slug),
)


async def freeze_a_worker(context: DrillContext) -> None:
    """It starts the workers, since the first must be alone when it is frozen."""
    cluster, payout_id = context.cluster, await _order(context, FROZEN)
    await until(partial(_freeze_with_send_leased, context, payout_id), "a worker to be frozen with a send leased")
    [frozen] = cluster.frozen
    cluster.start_workers()
    await _pay_another_way(context, payout_id)
    cluster.thaw(frozen)
    context.counters[Disturbance.FROZEN] += 1
    await context.wait_for(payout_id, lambda it: it.transfer(1).evidence.sends[0].ended, "a frozen worker to report")


async def _freeze_with_send_leased(context: DrillContext, payout_id: str) -> bool:
    """A worker that first needs a token for some other call leases nothing more, and makes way for a new one."""
    cluster = context.cluster
    async with _tokens_out_of_reach() as is_awaited:
        cluster.start_workers(1)
        await until(is_awaited, "the first worker to need a token")
        cluster.freeze(cluster.workers[0])
        if not await context.records.read(records.has_leased_send, payout_id):
            cluster.kill([cluster.frozen.pop()])
    return bool(cluster.frozen)


async def _lose_replies(context: DrillContext) -> None:
    """The vendor pays, and both its reply and the first check's go wrong."""
    books = context.vendors.books[LOST_REPLY.slug]
    books.behaviour.sends, books.behaviour.checks = Script([Fault.DROP_REPLY]), Script([Fault.HTML_502])
    await _order(context, LOST_REPLY)
    await until(lambda: books.asked["check"] and books.entries, "a check after a lost reply")


async def _land_after_resend(context: DrillContext) -> None:
    """The first send is held up on its way until the resend has been paid."""
    books, number = context.vendors.books[LATE_LANDING.slug], next(context.numbers)
    books.behaviour.sends, books.behaviour.late_seconds, landing = Script([Fault.LAND_LATE]), 0, books.hold(number)
    await context.callers.order([LATE_LANDING.order(number)])
    await until(lambda: not books.held, "a send")
    checks = books.asked["check"] + MOST_CHECKS_BEFORE_RESEND
    await until(lambda: books.entries or books.asked["check"] > checks, "a resend")
    landing.set()


async def _step_the_clock(context: DrillContext) -> None:
    """Forward while a send is on its way, and then back while the partner wants us to wait."""
    books, number = context.vendors.books[STEPPED.slug], next(context.numbers)
    landing = books.hold(number, seconds=ON_ITS_WAY)
    (payout_id,) = await context.callers.order([STEPPED.order(number)])
    await until(lambda: not books.held, "a send")
    await context.wait_for(payout_id, lambda it: it.state is not State.SENDING, "a send to time out")
    await context.step_clock(timing.STEP_FORWARD)
    await landing.wait()
    books.behaviour.sends, books.behaviour.retry_after_seconds = Script([Fault.RATE_LIMIT]), 2
    payout_id = await _order(context, STEPPED)
    await until(lambda: books.drawn[Fault.RATE_LIMIT], "a rate limit")
    await context.wait_for(payout_id, lambda it: it.state is not State.SENDING, "a rate limit to be heard")
    await context.step_clock(timing.STEP_BACK)


async def _watch_a_sender(context: DrillContext) -> None:
    sender, books, numbers = context.sender, context.vendors.books[WATCHED.slug], context.numbers
    stalled, delayed = next(numbers), next(numbers)
    landing = books.hold(delayed, seconds=ON_ITS_WAY)
    books.behaviour.sends = Script([Fault.DROP_REPLY, Fault.GLITCH])
    await sender.pay(next(numbers), WATCHED, on_silence=FAILED)  # though it was paid
    await sender.pay(next(numbers), WATCHED)  # which fails, and becomes safe to resend under a new reference

    # Support refunds a customer who will not wait, and then the transfer fails.
    books.next_faults[stalled] = Fault.STALL
    await context.operator.press(await sender.pay(stalled, WATCHED), "never_send")
    context.callers.refunded_unasked.add(stalled)
    books.take_back(next(each for each in books.entries.values() if each.fault is Fault.STALL))

    await until(lambda: books.asked["check"], "a worker to start checking")
    await asyncio.gather(sender.pay(delayed, WATCHED), landing.wait())


async def _fail_old_history(context: DrillContext) -> None:
    """Both were refunded long ago. One was never sent, and an operator tidies the other away."""
    replies = [{"verdict": "never_sent", "code": "partner_outage"}, {"verdict": "refused", "code": "invalid_account"}]
    for reply in replies:
        line = context.sender.history(number := next(context.numbers), WATCHED, reply)
        context.callers.refunded_unasked.add(number)
        await context.records.read(import_observations, [line])
        (payout,) = (await context.api.api("GET", "/payouts", params={"reference": f"drill-{number}"}))["results"]
        context.callers.note_accepted({"payout": payout})
    await context.operator.press(payout["id"], "fail")


async def _leave_one_of_each(context: DrillContext) -> None:
    """For the wrong statements, which come at the end: payouts in doubt, failed and paid."""
    next_faults = [Fault.LOSE_REQUEST, Fault.LOSE_REQUEST, Fault.BLOCKED, Fault.NONE, Fault.NONE]
    context.vendors.books[MISREPORTED.slug].behaviour.sends = Script(list(next_faults))
    await context.callers.order([MISREPORTED.order(next(context.numbers)) for _ in next_faults])


async def _stop_what_was_debited(context: DrillContext) -> None:
    """The vendor pays two and denies it. Its statement shows the debits before an operator retries or cancels."""
    books, numbers = context.vendors.books[DEBITED.slug], [next(context.numbers), next(context.numbers)]
    books.behaviour.sends = Script([Fault.DROP_REPLY] * 2)
    books.next_faults |= dict.fromkeys(numbers, Fault.VANISH)
    ids = await context.callers.order([DEBITED.order(number) for number in numbers])
    for number, payout_id in zip(numbers, ids, strict=True):
        while True:
            await context.wait_for(
                payout_id, lambda it: it.state is State.DEAD_LETTER, "a denied payment's dead letter"
            )
            if number not in books.next_faults:
                break
            await context.operator.press(payout_id, "retry")  # a busy worker let its only send go stale
    await statements.import_own(context, books)
    context.lies_exposed.update(numbers)
    for payout_id, action in zip(ids, ("retry", "cancel"), strict=True):
        await context.wait_for(payout_id, _is_checked, "the check that a statement prompts")
        await context.operator.press(payout_id, action)


def _is_checked(payout: Payout) -> bool:
    evidence = payout.transfers[-1].evidence
    return later(evidence.not_found_at, evidence.prompted_at)


SCENARIOS: dict[str, tuple[Callable[[DrillContext], Awaitable[None]], ...]] = {
    "lost-reply": (_lose_replies,),
    "late-landing": (_land_after_resend,),
    "clock": (_step_the_clock,),
    "sender": (_watch_a_sender, _fail_old_history),
    "statements": (_leave_one_of_each, _stop_what_was_debited),
}


async def _pay_another_way(context: DrillContext, payout_id: str) -> None:
    """The vendor truly says that it has no such transfer, so two people mark it not paid, and it is sent afresh."""

    async def is_paid() -> bool:
        payout: Payout = await context.records.read(store.get, payout_id)
        if (decision := payout.control.decision) and not decision.approved_at:
            await context.approver.press(payout_id, "approve", decision=decision.id)
        elif payout.state is State.UNSURE and not decision and len(payout.transfers) == 1:
            await context.operator.press(payout_id, "mark_not_paid", evidence="The vendor's books", written_word="on")
        elif payout.state is State.DEAD_LETTER:
            await context.operator.press(payout_id, "retry")
        return payout.state is State.PAID

    await until(is_paid, "a frozen worker's payout to be paid another way")


async def _order(context: DrillContext, account: SandboxAccount) -> str:
    (payout_id,) = await context.callers.order([account.order(next(context.numbers))])
    return payout_id


@asynccontextmanager
async def _tokens_out_of_reach() -> AsyncIterator[Callable[[], Awaitable[bool]]]:
    """A new worker then stops between leasing a send and making it. Gives a way to tell that one has."""
    table, given = AccessToken._meta.db_table, connection.get_connection_params()
    reach = {name: given[name] for name in ("host", "user", "dbname")}
    async with await psycopg.AsyncConnection.connect(**reach) as database:

        async def is_awaited() -> bool:
            waiting = "SELECT FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
            return bool((await database.execute(waiting, [table])).rowcount)

        await database.execute(f"LOCK TABLE {table}")
        yield is_awaited
