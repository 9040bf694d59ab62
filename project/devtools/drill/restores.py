"""Our records are saved, the fallbacks pay, and the records are put back: from a copy of the home, or a backup."""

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
from project.devtools.drill.clients import REASON, Json
from project.devtools.drill.context import DrillContext, catch_up_with_feed
from project.devtools.drill.counters import Disturbance
from project.devtools.drill.fixtures import quick_account
from project.devtools.drill.timing import until

PAYOUTS_FOR_ONE_MORE = 500  # of the storm's, for one more in each set of orders that a restore loses
LEAST_LOST, MOST_LOST = 2, 50
CEILING = Decimal(100_000)

# pawaPay's "not found" becomes final, and M-Pesa's never does.
PAWAPAY = quick_account("restored-pawapay", PawaPay, not_found_final_seconds=1)
PAWAPAY_SPARE = quick_account("restored-pawapay-spare", PawaPay, PAWAPAY.slug, not_found_final_seconds=1)
MPESA = quick_account("restored-mpesa", Mpesa)
MPESA_SPARE = quick_account("restored-mpesa-spare", Mpesa, MPESA.slug)
ACCOUNTS = (PAWAPAY, PAWAPAY_SPARE, MPESA, MPESA_SPARE)

# None of these leaves a request on its way, which would break the short deadline above.
_FAULTS = (*[Fault.NONE] * 4, Fault.NO_SUCH_ACCOUNT, Fault.BLOCKED, Fault.GLITCH, Fault.LOSE_CALLBACK)


async def boot_a_copy(context: DrillContext, payouts: int) -> None:
    """Nobody tells the product. People act only once it has noticed."""
    cluster, earlier, later = context.cluster, _orders_to_lose(context, payouts), _orders_to_lose(context, payouts)
    await context.callers.order(earlier)
    await _with_no_connection(context, cluster.copy_home)
    await _pay_through_fallbacks(context, earlier, later)
    await _restore(context, cluster.boot_copy, later)
    context.counters[Disturbance.COPY_BOOTED] += 1

    async def has_noticed_or_sent_all() -> bool:
        read = context.records.read
        return await read(records.is_recovering) or not await read(records.count, State.QUEUED)

    async with asyncio.TaskGroup() as group:
        repeated = group.create_task(context.callers.order(later))
        await until(has_noticed_or_sent_all, "a copy of the home to start work")
        if await context.records.read(records.is_recovering):
            await _confirm_keys(context)
            await repeated
            await context.operator.submit("/sending/resume/", **REASON)
            await _end_recovery(context)
    cluster.kill(cluster.workers)


async def restore_a_backup(context: DrillContext, payouts: int) -> None:
    """Since the backup, one payout was also cancelled, one released and declined, and one held up on its way."""
    cluster, callers, books = context.cluster, context.callers, context.vendors.books
    earlier, later = _orders_to_lose(context, payouts), _orders_to_lose(context, payouts)
    declined, delayed = next(context.numbers), next(context.numbers)
    books[PAWAPAY_SPARE.slug].next_faults[declined] = Fault.BLOCKED
    landing = books[MPESA_SPARE.slug].hold(delayed)
    await context.records.read(Ceiling.objects.create, currency=PawaPay.sample.currency, amount=CEILING)
    large = PAWAPAY.order(declined) | {"amount": str(CEILING + 1)}
    held_id, delayed_id, cancelled_id, *_ = await callers.order(
        [large, MPESA.order(delayed), PAWAPAY.order(next(context.numbers)), *earlier]
    )

    async def decide() -> None:
        await callers.cancel(cancelled_id)
        await context.approver.press(held_id, "release")

    await asyncio.to_thread(cluster.back_up)
    await decide()
    await _pay_through_fallbacks(context, [*earlier, large], later)
    await context.wait_for(held_id, lambda payout: payout.state is State.FAILED, "a payout to be declined")
    await until(lambda: not books[MPESA_SPARE.slug].held, "a send to be held up")
    await _restore(context, cluster.restore_backup, later)
    context.counters[Disturbance.RESTORED] += 1

    await _confirm_keys(context)
    await asyncio.gather(decide(), callers.order(later))
    await context.operator.submit("/sending/resume/", **REASON)
    await context.wait_for(delayed_id, _is_looked_for_no_more, "the search for a delayed send to end")
    landing.set()
    await until(lambda: delayed in context.vendors.entries(), "a delayed send to land")
    await _end_recovery(context)
    await context.approver.press(held_id, "release")  # if it is still held, an approver sees no reason not to
    cluster.kill(cluster.workers)


def _orders_to_lose(context: DrillContext, payouts: int) -> list[Json]:
    """The first at each vendor is paid, and the seed chooses what becomes of the rest."""
    orders = []
    for place in range(min(LEAST_LOST + payouts // PAYOUTS_FOR_ONE_MORE, MOST_LOST)):
        for account, spare in ((PAWAPAY, PAWAPAY_SPARE), (MPESA, MPESA_SPARE)):
            orders.append(account.order(number := next(context.numbers)))
            context.vendors.books[spare.slug].next_faults[number] = (
                context.random.choice(_FAULTS) if place else Fault.NONE
            )
    return orders


async def _pay_through_fallbacks(context: DrillContext, earlier: list[Json], later: list[Json]) -> None:
    for account in (PAWAPAY, MPESA):
        await context.operator.submit(f"/sending/{account.slug}/pause/", **REASON)
    context.cluster.start_workers(1)
    await context.callers.order(later)
    await until(
        lambda: _numbers([*earlier, *later]) <= context.vendors.entries().keys(), "the fallbacks to be sent all"
    )


async def _restore(context: DrillContext, how: Callable[[], None], lost: list[Json]) -> None:
    context.cluster.kill(context.cluster.workers)
    await catch_up_with_feed(context)
    await _with_no_connection(context, how)
    context.callers.note_restore(_numbers(lost))


async def _with_no_connection(context: DrillContext, work: Callable[[], None]) -> None:
    def close_and_work() -> None:
        connection.close()
        work()

    await context.records.thread.run(close_and_work)


async def _confirm_keys(context: DrillContext) -> None:
    """A recovery signs everyone out, too."""
    await asyncio.gather(context.operator.sign_in(), context.approver.sign_in())
    for key_id in await context.records.read(records.suspended_keys):
        await _propose_and_approve(context, f"/recovery/keys/{key_id}/confirm/")


async def _end_recovery(context: DrillContext) -> None:
    """M-Pesa first gives its word on what it took."""
    for account in (MPESA, MPESA_SPARE):
        listed = " ".join(context.vendors.books[account.slug].entries) or "none"
        await _propose_and_approve(context, f"/recovery/{account.slug}/word/", references=listed)
    await _propose_and_approve(context, "/recovery/end/")
    await until(lambda: context.records.read(records.has_no_search), "the search after a restore to end")


async def _propose_and_approve(context: DrillContext, path: str, **fields: str) -> None:
    await context.operator.submit(path, **REASON, **fields)
    for address in await context.records.read(records.open_proposals):
        await context.approver.submit(f"{address}approve/")


def _is_looked_for_no_more(payout: Payout) -> bool:
    """It has been paid, or its next check is far off."""
    return payout.state is State.PAID or bool(payout.check_at and payout.check_at > clock.now() + timedelta(minutes=10))


def _numbers(orders: list[Json]) -> set[int]:
    return {fixtures.number_of(each["recipient"]["account"]) for each in orders}
