"""Three scripted situations open every drill. In each, one guard stands between a recipient and a second payment."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import psycopg
from django.db import connection

from partners.models import AccessToken
from partners.sandbox.behaviour import Fault, Script
from partners.sandbox.twins.mtn_momo import MtnMomo
from partners.sandbox.twins.pawapay import PawaPay
from partners.sandbox.vendor import Vendor
from payouts import store
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from project.drill import cast, records
from project.drill.cast import MAX_PAYOUTS, Account
from project.drill.happenings import Happening
from project.drill.stage import Stage
from project.drill.timing import StuckError, until

MOST_CHECKS_BEFORE_RESEND = 8  # a product that never resends still gets its late landing

_QUICK = {"timeout_seconds": 1, "check_after_seconds": [0.2], "resend_after_seconds": 0.1}


def _account(slug: str, twin: type[Vendor], provider: str = "", **settings: object) -> Account:
    """With a provider, it is the fallback of the account that has that name."""
    settings |= {"not_found_final_seconds": None, "max_per_second": None}
    return Account(slug, twin, {provider or slug: 1 + bool(provider)}, twin.layout, _QUICK | settings)


LOST_REPLY = _account("lost-reply", PawaPay)
LATE_LANDING = _account("late-landing", PawaPay)
FROZEN = _account("frozen", MtnMomo, max_attempts=1)
ACCOUNTS = (LOST_REPLY, LATE_LANDING, FROZEN, _account("lost-reply-spare", PawaPay, LOST_REPLY.slug))


async def play(stage: Stage) -> None:
    """It starts the workers, since the first must be alone when it is frozen."""
    rig = stage.rig
    async with _tokens_out_of_reach() as is_awaited:
        payout_id = await _order(stage, FROZEN)
        rig.start_workers(1)
        await until(is_awaited, "the first worker to need a token")
        if not await stage.records.read(records.count, State.SENDING):
            raise StuckError("The first worker needed a token before it had leased a send.")
        rig.freeze(frozen := rig.workers[0])
    rig.start_workers()
    await asyncio.gather(_pay_another_way(stage, payout_id), _lose_replies(stage), _land_after_resend(stage))

    async def has_reported() -> bool:
        return (await stage.records.read(store.get, payout_id)).transfer(1).evidence.sends[0].ended

    rig.thaw(frozen)
    stage.tally[Happening.FROZEN] += 1
    await until(has_reported, "the frozen worker to report")


async def _lose_replies(stage: Stage) -> None:
    """The vendor pays, and both its reply and the first check's go wrong."""
    ledger = stage.vendors.ledgers[LOST_REPLY.slug]
    ledger.behaviour.sends, ledger.behaviour.checks = Script([Fault.DROP_REPLY]), Script([Fault.HTML_502])
    await _order(stage, LOST_REPLY)
    await until(lambda: ledger.asked["check"], "a check after a lost reply")


async def _land_after_resend(stage: Stage) -> None:
    """The first send is held up on its way until the resend has been paid."""
    ledger, release = stage.vendors.ledgers[LATE_LANDING.slug], asyncio.Event()
    ledger.behaviour.sends, ledger.behaviour.late_seconds, ledger.hold_next = Script([Fault.LAND_LATE]), 0, release
    await _order(stage, LATE_LANDING)
    await until(lambda: ledger.entries or ledger.asked["check"] > MOST_CHECKS_BEFORE_RESEND, "a resend")
    release.set()


async def _pay_another_way(stage: Stage, payout_id: str) -> None:
    """The vendor truly says that it has no such transfer, so two people mark it not paid, and it is sent afresh."""

    async def is_paid() -> bool:
        payout: Payout = await stage.records.read(store.get, payout_id)
        if (decision := payout.course.decision) and not decision.approved_at:
            await stage.approver.press(payout_id, "approve", decision=decision.id)
        elif payout.state is State.UNSURE and not decision and len(payout.transfers) == 1:
            await stage.operator.press(payout_id, "mark_not_paid", evidence="The vendor's books", written_word="on")
        elif payout.state is State.DEAD_LETTER:
            await stage.operator.press(payout_id, "retry")
        return payout.state is State.PAID

    await until(is_paid, "a frozen worker's payout to be paid another way")


async def _order(stage: Stage, account: Account) -> str:
    number = MAX_PAYOUTS + ACCOUNTS.index(account)
    (payout_id,) = await stage.callers.order([cast.order(number, account.twin, account.slug)])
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
