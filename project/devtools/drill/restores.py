"""The books are saved, the fallbacks pay, and the books are put back: from a copy of the home, or from a backup."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal

from django.db import connection

from partners.sandbox.behaviour import Fault
from partners.sandbox.twins.mpesa import Mpesa
from partners.sandbox.twins.pawapay import PawaPay
from payouts.base import clock
from payouts.models import Ceiling
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from project.devtools.drill import fixtures, records
from project.devtools.drill.clients import GROUNDS, Json
from project.devtools.drill.context import DrillContext, catch_up_with_feed
from project.devtools.drill.counters import Disturbance
from project.devtools.drill.fixtures import quick_account
from project.devtools.drill.timing import until

PAYOUTS_FOR_ONE_MORE = 500  # of the storm's, for one more in each of a restore's crowds
LEAST_CROWD, MOST_CROWD = 2, 50
CEILING = Decimal(100_000)

# pawaPay's "not found" becomes final, and M-Pesa's never does.
PAWAPAY = quick_account("restored-pawapay", PawaPay, not_found_final_seconds=1)
PAWAPAY_SPARE = quick_account("restored-pawapay-spare", PawaPay, PAWAPAY.slug, not_found_final_seconds=1)
MPESA = quick_account("restored-mpesa", Mpesa)
MPESA_SPARE = quick_account("restored-mpesa-spare", Mpesa, MPESA.slug)
ACCOUNTS = (PAWAPAY, PAWAPAY_SPARE, MPESA, MPESA_SPARE)

# None of these leaves a request on its way, which would break the short deadline above.
_FATES = (*[Fault.NONE] * 4, Fault.NO_SUCH_ACCOUNT, Fault.BLOCKED, Fault.GLITCH, Fault.LOSE_CALLBACK)


async def boot_a_copy(stage: DrillContext, payouts: int) -> None:
    """Nobody tells the product. People act only once it has noticed."""
    rig, earlier, later = stage.rig, _crowd(stage, payouts), _crowd(stage, payouts)
    await stage.callers.order(earlier)
    await _with_no_connection(stage, rig.copy_home)
    await _pay_through_fallbacks(stage, earlier, later)
    await _put_back(stage, rig.boot_copy, later)
    stage.tally[Disturbance.COPY_BOOTED] += 1

    async def has_noticed_or_sent_all() -> bool:
        read = stage.records.read
        return await read(records.is_recovering) or not await read(records.count, State.QUEUED)

    async with asyncio.TaskGroup() as group:
        repeated = group.create_task(stage.callers.order(later))
        await until(has_noticed_or_sent_all, "a copy of the home to start work")
        if await stage.records.read(records.is_recovering):
            await _confirm_keys(stage)
            await repeated
            await stage.operator.submit("/sending/resume/", **GROUNDS)
            await _end_recovery(stage)
    rig.kill(rig.workers)


async def restore_a_backup(stage: DrillContext, payouts: int) -> None:
    """Since the backup, one payout was also cancelled, one released and declined, and one held up on its way."""
    rig, callers, ledgers = stage.rig, stage.callers, stage.vendors.ledgers
    earlier, later = _crowd(stage, payouts), _crowd(stage, payouts)
    declined, delayed = next(stage.numbers), next(stage.numbers)
    ledgers[PAWAPAY_SPARE.slug].fates[declined] = Fault.BLOCKED
    landing = ledgers[MPESA_SPARE.slug].hold(delayed)
    await stage.records.read(Ceiling.objects.create, currency=PawaPay.sample.currency, amount=CEILING)
    large = PAWAPAY.order(declined) | {"amount": str(CEILING + 1)}
    held_id, delayed_id, cancelled_id, *_ = await callers.order(
        [large, MPESA.order(delayed), PAWAPAY.order(next(stage.numbers)), *earlier]
    )

    async def decide() -> None:
        await callers.cancel(cancelled_id)
        await stage.approver.press(held_id, "release")

    await asyncio.to_thread(rig.back_up)
    await decide()
    await _pay_through_fallbacks(stage, [*earlier, large], later)
    await stage.wait_for(held_id, lambda payout: payout.state is State.FAILED, "a payout to be declined")
    await until(lambda: not ledgers[MPESA_SPARE.slug].held, "a send to be held up")
    await _put_back(stage, rig.restore_backup, later)
    stage.tally[Disturbance.RESTORED] += 1

    await _confirm_keys(stage)
    await asyncio.gather(decide(), callers.order(later))
    await stage.operator.submit("/sending/resume/", **GROUNDS)
    await stage.wait_for(delayed_id, _is_looked_for_no_more, "the search for a delayed send to end")
    landing.set()
    await until(lambda: delayed in stage.vendors.entries(), "a delayed send to land")
    await _end_recovery(stage)
    await stage.approver.press(held_id, "release")  # if it is still held, an approver sees no reason not to
    rig.kill(rig.workers)


def _crowd(stage: DrillContext, payouts: int) -> list[Json]:
    """The first at each vendor is paid, and the seed chooses what becomes of the rest."""
    orders = []
    for place in range(min(LEAST_CROWD + payouts // PAYOUTS_FOR_ONE_MORE, MOST_CROWD)):
        for account, spare in ((PAWAPAY, PAWAPAY_SPARE), (MPESA, MPESA_SPARE)):
            orders.append(account.order(number := next(stage.numbers)))
            stage.vendors.ledgers[spare.slug].fates[number] = stage.random.choice(_FATES) if place else Fault.NONE
    return orders


async def _pay_through_fallbacks(stage: DrillContext, earlier: list[Json], later: list[Json]) -> None:
    for account in (PAWAPAY, MPESA):
        await stage.operator.submit(f"/sending/{account.slug}/pause/", **GROUNDS)
    stage.rig.start_workers(1)
    await stage.callers.order(later)
    await until(lambda: _numbers([*earlier, *later]) <= stage.vendors.entries().keys(), "the fallbacks to be sent all")


async def _put_back(stage: DrillContext, how: Callable[[], None], lost: list[Json]) -> None:
    stage.rig.kill(stage.rig.workers)
    await catch_up_with_feed(stage)
    await _with_no_connection(stage, how)
    stage.callers.note_restore(_numbers(lost))


async def _with_no_connection(stage: DrillContext, work: Callable[[], None]) -> None:
    def close_and_work() -> None:
        connection.close()
        work()

    await stage.records.thread.run(close_and_work)


async def _confirm_keys(stage: DrillContext) -> None:
    """A recovery signs everyone out, too."""
    await asyncio.gather(stage.operator.sign_in(), stage.approver.sign_in())
    for key_id in await stage.records.read(records.suspended_keys):
        await _agree(stage, f"/recovery/keys/{key_id}/confirm/")


async def _end_recovery(stage: DrillContext) -> None:
    """M-Pesa first gives its word on what it took."""
    for account in (MPESA, MPESA_SPARE):
        listed = " ".join(stage.vendors.ledgers[account.slug].entries) or "none"
        await _agree(stage, f"/recovery/{account.slug}/word/", references=listed)
    await _agree(stage, "/recovery/end/")
    await until(lambda: stage.records.read(records.has_no_search), "the search after a restore to end")


async def _agree(stage: DrillContext, path: str, **fields: str) -> None:
    await stage.operator.submit(path, **GROUNDS, **fields)
    for address in await stage.records.read(records.open_proposals):
        await stage.approver.submit(f"{address}approve/")


def _is_looked_for_no_more(payout: Payout) -> bool:
    """It has been paid, or its next check is far off."""
    return payout.state is State.PAID or bool(payout.check_at and payout.check_at > clock.now() + timedelta(minutes=10))


def _numbers(orders: list[Json]) -> set[int]:
    return {fixtures.number_of(each["recipient"]["account"]) for each in orders}
