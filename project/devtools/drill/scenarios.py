"""Scripted situations, which every drill meets. In each, one guard stands between a payout and a wrong ending."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from django.db import connection

from partners.models import AccessToken
from partners.sandbox.behaviour import Fault, Script
from partners.sandbox.twins.mtn_momo import MtnMomo
from partners.sandbox.twins.pawapay import PawaPay
from payouts import store
from payouts.intake.history import import_history
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from payouts.policy.transfer_status import later
from project.devtools.drill import records, statements, timing
from project.devtools.drill.context import DrillContext
from project.devtools.drill.counters import Disturbance
from project.devtools.drill.fixtures import SandboxAccount, quick_account
from project.devtools.drill.sender import FAILED
from project.devtools.drill.timing import StuckError, until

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


async def freeze_a_worker(stage: DrillContext) -> None:
    """It starts the workers, since the first must be alone when it is frozen."""
    rig = stage.rig
    async with _tokens_out_of_reach() as is_awaited:
        payout_id = await _order(stage, FROZEN)
        rig.start_workers(1)
        await until(is_awaited, "the first worker to need a token")
        if not await stage.records.read(records.has_leased_send, payout_id):
            raise StuckError("The first worker needed a token before it had leased a send.")
        rig.freeze(frozen := rig.workers[0])
    rig.start_workers()
    await _pay_another_way(stage, payout_id)
    rig.thaw(frozen)
    stage.tally[Disturbance.FROZEN] += 1
    await stage.wait_for(payout_id, lambda it: it.transfer(1).evidence.sends[0].ended, "a frozen worker to report")


async def _lose_replies(stage: DrillContext) -> None:
    """The vendor pays, and both its reply and the first check's go wrong."""
    ledger = stage.vendors.ledgers[LOST_REPLY.slug]
    ledger.behaviour.sends, ledger.behaviour.checks = Script([Fault.DROP_REPLY]), Script([Fault.HTML_502])
    await _order(stage, LOST_REPLY)
    await until(lambda: ledger.asked["check"] and ledger.entries, "a check after a lost reply")


async def _land_after_resend(stage: DrillContext) -> None:
    """The first send is held up on its way until the resend has been paid."""
    ledger, number = stage.vendors.ledgers[LATE_LANDING.slug], next(stage.numbers)
    ledger.behaviour.sends, ledger.behaviour.late_seconds, landing = Script([Fault.LAND_LATE]), 0, ledger.hold(number)
    await stage.callers.order([LATE_LANDING.order(number)])
    await until(lambda: not ledger.held, "a send")
    checks = ledger.asked["check"] + MOST_CHECKS_BEFORE_RESEND
    await until(lambda: ledger.entries or ledger.asked["check"] > checks, "a resend")
    landing.set()


async def _step_the_clock(stage: DrillContext) -> None:
    """Forward while a send is on its way, and then back while the partner wants us to wait."""
    ledger, number = stage.vendors.ledgers[STEPPED.slug], next(stage.numbers)
    landing = ledger.hold(number, seconds=ON_ITS_WAY)
    (payout_id,) = await stage.callers.order([STEPPED.order(number)])
    await until(lambda: not ledger.held, "a send")
    await stage.wait_for(payout_id, lambda it: it.state is not State.SENDING, "a send to time out")
    await stage.step_clock(timing.STEP_FORWARD)
    await landing.wait()
    ledger.behaviour.sends, ledger.behaviour.retry_after_seconds = Script([Fault.RATE_LIMIT]), 2
    payout_id = await _order(stage, STEPPED)
    await until(lambda: ledger.drawn[Fault.RATE_LIMIT], "a rate limit")
    await stage.wait_for(payout_id, lambda it: it.state is not State.SENDING, "a rate limit to be heard")
    await stage.step_clock(timing.STEP_BACK)


async def _watch_a_sender(stage: DrillContext) -> None:
    sender, ledger, numbers = stage.sender, stage.vendors.ledgers[WATCHED.slug], stage.numbers
    stalled, delayed = next(numbers), next(numbers)
    landing = ledger.hold(delayed, seconds=ON_ITS_WAY)
    ledger.behaviour.sends = Script([Fault.DROP_REPLY, Fault.GLITCH])
    await sender.pay(next(numbers), WATCHED, on_silence=FAILED)  # though it was paid
    await sender.pay(next(numbers), WATCHED)  # which fails, and becomes safe to resend under a new reference

    # Support refunds a customer who will not wait, and then the transfer fails.
    ledger.fates[stalled] = Fault.STALL
    await stage.operator.press(await sender.pay(stalled, WATCHED), "never_send")
    stage.callers.refunded_unasked.add(stalled)
    ledger.take_back(next(each for each in ledger.entries.values() if each.fault is Fault.STALL))

    await until(lambda: ledger.asked["check"], "a worker to start checking")
    await asyncio.gather(sender.pay(delayed, WATCHED), landing.wait())


async def _fail_old_history(stage: DrillContext) -> None:
    """Both were refunded long ago. One was never sent, and an operator tidies the other away."""
    replies = [{"verdict": "never_sent", "code": "partner_outage"}, {"verdict": "refused", "code": "invalid_account"}]
    for reply in replies:
        line = stage.sender.history(number := next(stage.numbers), WATCHED, reply)
        stage.callers.refunded_unasked.add(number)
        await stage.records.read(import_history, [line])
        (payout,) = (await stage.api.api("GET", "/payouts", params={"reference": f"drill-{number}"}))["results"]
        stage.callers.note_accepted({"payout": payout})
    await stage.operator.press(payout["id"], "fail")


async def _leave_one_of_each(stage: DrillContext) -> None:
    """For the wrong statements, which come at the end: payouts in doubt, failed and paid."""
    fates = [Fault.LOSE_REQUEST, Fault.LOSE_REQUEST, Fault.BLOCKED, Fault.NONE, Fault.NONE]
    stage.vendors.ledgers[MISREPORTED.slug].behaviour.sends = Script(list(fates))
    await stage.callers.order([MISREPORTED.order(next(stage.numbers)) for _ in fates])


async def _stop_what_was_debited(stage: DrillContext) -> None:
    """The vendor pays two and denies it. Its statement shows the debits before an operator retries or cancels."""
    ledger, numbers = stage.vendors.ledgers[DEBITED.slug], [next(stage.numbers), next(stage.numbers)]
    ledger.behaviour.sends = Script([Fault.DROP_REPLY] * 2)
    ledger.fates |= dict.fromkeys(numbers, Fault.VANISH)
    ids = await stage.callers.order([DEBITED.order(number) for number in numbers])
    for number, payout_id in zip(numbers, ids, strict=True):
        while True:
            await stage.wait_for(payout_id, lambda it: it.state is State.DEAD_LETTER, "a denied payment's dead letter")
            if number not in ledger.fates:
                break
            await stage.operator.press(payout_id, "retry")  # a busy worker let its only send go stale
    await statements.import_own(stage, ledger)
    stage.lies_exposed.update(numbers)
    for payout_id, action in zip(ids, ("retry", "cancel"), strict=True):
        await stage.wait_for(payout_id, _is_checked, "the check that a statement prompts")
        await stage.operator.press(payout_id, action)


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


async def _pay_another_way(stage: DrillContext, payout_id: str) -> None:
    """The vendor truly says that it has no such transfer, so two people mark it not paid, and it is sent afresh."""

    async def is_paid() -> bool:
        payout: Payout = await stage.records.read(store.get, payout_id)
        if (decision := payout.control.decision) and not decision.approved_at:
            await stage.approver.press(payout_id, "approve", decision=decision.id)
        elif payout.state is State.UNSURE and not decision and len(payout.transfers) == 1:
            await stage.operator.press(payout_id, "mark_not_paid", evidence="The vendor's books", written_word="on")
        elif payout.state is State.DEAD_LETTER:
            await stage.operator.press(payout_id, "retry")
        return payout.state is State.PAID

    await until(is_paid, "a frozen worker's payout to be paid another way")


async def _order(stage: DrillContext, account: SandboxAccount) -> str:
    (payout_id,) = await stage.callers.order([account.order(next(stage.numbers))])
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
