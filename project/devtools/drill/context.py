"""What takes part in a drill, and the wait until nothing more will happen by itself."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import count
from random import Random

from payouts import store
from payouts.base import clock
from payouts.models import StoredCallback
from payouts.policy.effects import OUTAGE_BACKOFF
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER, State
from payouts.policy.transfer_status import last_send_over_at, later
from project.devtools.drill import records, timing
from project.devtools.drill.clients import Callers, Operator, WebClient
from project.devtools.drill.cluster import Cluster
from project.devtools.drill.counters import Counters, Disturbance
from project.devtools.drill.fixtures import MAX_PAYOUTS
from project.devtools.drill.records import RecordReader
from project.devtools.drill.sender import Sender
from project.devtools.drill.timing import until
from project.devtools.drill.vendors import Vendors

# The longest wait between two tries is 300 s, which a payout reaches only by seven outages in a row.
SETTLE_SECONDS = 150
_OPEN = "WHERE state IN ('queued', 'sending', 'pending', 'unsure') OR check_at IS NOT NULL"


@dataclass(frozen=True, kw_only=True)
class DrillContext:
    """Everything that takes part in a drill."""

    cluster: Cluster
    vendors: Vendors
    records: RecordReader
    api: WebClient
    callers: Callers
    sender: Sender
    operator: Operator
    approver: Operator
    random: Random
    counters: Counters
    numbers: Iterator[int] = field(default_factory=lambda: count(MAX_PAYOUTS))  # for payouts that are not the storm's
    lies_exposed: set[int] = field(default_factory=set)  # by a statement, before anyone acted on them

    async def wait_for(self, payout_id: str, condition: Callable[[Payout], object], what: str) -> None:
        await until(lambda: self.records.read(lambda: condition(store.get(payout_id))), what)

    async def step_clock(self, to: float) -> None:
        await self.records.read(records.step_clock, to)
        self.counters[Disturbance.STEPPED_FORWARD if to > 0 else Disturbance.STEPPED_BACK] += 1


async def settle(context: DrillContext, given_up: Collection[str] = ()) -> set[str]:
    """Returns the ids of the payouts that did not settle in time. It does not wait for those `given_up`."""
    at_rest: set[tuple[str, int]] = set()
    unsettled: set[str] = set()

    async def has_settled() -> bool:
        is_busy = context.vendors.unfinished or context.sender.unfinished
        was_quiet = not is_busy and not await context.records.read(_has_callbacks)
        unsettled.clear()
        for payout in await context.records.read(store.load, _OPEN):
            if _is_at_rest(payout):
                at_rest.add((payout.id, payout.tries))
            if (payout.id, payout.tries) not in at_rest and payout.id not in given_up:
                unsettled.add(payout.id)
        return was_quiet and not unsettled

    with suppress(timing.StuckError):  # the judge reports what is left as damage
        may_send = partial(context.records.read, records.has_none_held_back)
        await timing.until(may_send, "a restart or a hold", timing.HELD_BACK_FOR, timing.SLOW_POLL)
        await timing.until(has_settled, "everything to settle", SETTLE_SECONDS, timing.SLOW_POLL)
    return unsettled


async def catch_up_with_feed(context: DrillContext) -> None:
    """The feed stops below the oldest open transaction, so this waits out those that are open now."""
    _, horizon = await context.records.read(records.feed_horizon)

    async def has_passed() -> bool:
        oldest, _ = await context.records.read(records.feed_horizon)
        return oldest >= horizon

    await timing.until(has_passed, "open transactions to end")
    await context.callers.read_feed()


def _has_callbacks() -> bool:
    return StoredCallback.objects.filter(apply_at__lte=clock.now()).exists()


def _is_at_rest(payout: Payout) -> bool:
    if payout.state not in NOT_OVER:  # it is waited for only until the check that a statement prompts has been made
        is_far_off = later(payout.check_at, clock.now() + timedelta(seconds=timing.OVERDUE_AFTER))
        return is_far_off or any(each.evidence.misses for each in payout.transfers)
    return payout.control.is_history or _is_beyond_checks(payout) or _waits_as_its_vendor_asks(payout)


def _waits_as_its_vendor_asks(payout: Payout) -> bool:
    """After some failures a vendor wants an hour, which no setting shortens. No backoff of ours is so long."""
    failed_at = payout.transfers[-1].evidence.failed_at if payout.transfers else None
    return bool(failed_at and later(payout.send_at, failed_at + timedelta(seconds=2 * OUTAGE_BACKOFF[-1])))


def _is_beyond_checks(payout: Payout) -> bool:
    """The vendor contradicts itself, or no resend is allowed even by a "not found" that is past every deadline."""
    if payout.state is not State.UNSURE or payout.send_at or payout.control.lease:
        return False
    evidence = payout.transfers[-1].evidence
    debited_at = evidence.statements.debited_at if evidence.statements else None
    if debited_at and later(evidence.failed_checked_at, debited_at):  # its statement and its API disagree
        return True
    if evidence.acknowledged_at:
        return bool(evidence.mismatch_at) or later(evidence.not_found_at, evidence.acknowledged_at)
    return later(evidence.not_found_at, last_send_over_at(evidence) + timedelta(seconds=timing.NOT_FOUND_FINAL))
