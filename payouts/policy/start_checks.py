"""A snapshot of the disk can look just like the original. So once the database has started, partners are asked about a
payout that was already open, before it is sent or stopped. A transfer that the records lack starts recovery.

Unlike a recovery's search this waits for nothing, and goes on without a partner that does not answer.
"""

from datetime import UTC, datetime, timedelta
from zlib import crc32

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.policy.change import Change, LostTransferRow
from payouts.policy.context import DatabaseStart, corridor_of
from payouts.policy.facts import Reply
from payouts.policy.replies import ACKNOWLEDGING
from payouts.policy.snapshot import MAX_UNTRACED, DueLookup, LookupCursor, StartCheck
from payouts.policy.states import NOT_OVER, State
from payouts.policy.transfer_status import ASK_AGAIN_AFTER, MISSES_TO_GIVE_UP, TransferStatus, later

# A queue is worked from its head, so a loss shows there. Further back, a payout that was never tried is asked for only
# under its first number, and under the second that a fallback would have had.
NUMBERS_BEHIND_THE_HEAD = 2
ANSWER_TIMEOUT = timedelta(seconds=10)  # for one answer
# For all the answers about such a payout, or the slowest partner would set the pace.
BRIEF_CHECK_TIMEOUT = timedelta(seconds=20)
# A partner with no route in the corridor may have been given one since. Where there are many, payouts share them out.
UNROUTED_PARTNERS = 2


def process_check(change: Change) -> None:
    payout, start = change.payout, change.context.database_start
    if start is None or payout.watched:
        return
    control = payout.control
    if payout.event_count == 0 and not (later(start.repeats_until, change.now) and _could_be_paid_twice(change, start)):
        control.start = start.id
    if control.stop_request and not control.in_restore_search:
        begin(change, to_stop=True)
    if control.start_check:
        _skip_silent_partners(change, start)
        _end_if_answered(change, start)


def begin(change: Change, *, to_stop: bool = False) -> bool:
    """Once for each start. Returns whether the payout has to wait for answers."""
    payout, start = change.payout, change.context.database_start
    control = payout.control
    if start and control.start != start.id and not payout.watched:
        first = payout.last_number + 1
        last = payout.transfers[-1] if payout.transfers else None
        if (
            last
            and not (last.closed or last.evidence.acknowledged_at)
            and change.status(last) is TransferStatus.UNMOVED
        ):
            first = last.number  # it may have been sent again
        is_at_head = start.head is None or payout.id <= start.head
        up_to = payout.last_number + (MAX_UNTRACED if last or is_at_head else NUMBERS_BEHIND_THE_HEAD)
        control.start = start.id
        if last or is_at_head or to_stop or _could_be_paid_twice(change, start):
            until = None if last or is_at_head or to_stop else change.now + BRIEF_CHECK_TIMEOUT
            control.start_check = StartCheck(first, up_to, until=until)
            _end_if_answered(change, start)
    return control.start_check is not None


def unasked_since(change: Change, noticed_at: datetime) -> datetime | None:
    """A snapshot runs for a while before it is noticed. A failure reported meanwhile may have been refunded too."""
    payout, start = change.payout, change.context.database_start
    is_unasked = start is not None and (payout.control.start_check or payout.control.start != start.id)
    if start and is_unasked and payout.state is not State.DEAD_LETTER:
        return min(datetime.fromtimestamp(start.id / 1000, UTC), noticed_at)
    return None


def give_way_to_search(change: Change) -> None:
    """A search that opens now asks all of this, and more."""
    if start := change.context.database_start:
        change.payout.control.start, change.payout.control.start_check = start.id, None


def due_lookups(change: Change) -> list[DueLookup]:
    """The next for each partner. A payout's age is its place in the lane, so the oldest are ready to send first."""
    payout, start = change.payout, change.context.database_start
    if not (start and payout.control.start_check) or ((until := _brief_until(change)) and change.now >= until):
        return []
    return sorted(
        DueLookup(cursor.ask_at or payout.created_at, cursor.number, partner != payout.partner, partner)
        for partner, cursor in _unfinished(change, start).items()
        if cursor.misses < MISSES_TO_GIVE_UP
    )


def advance(change: Change, number: int, reply: Reply) -> None:
    if not change.payout.control.start_check or number != (cursor := _cursor(change, reply.partner)).number:
        return
    verdict = reply.reading.verdict
    if verdict is Verdict.NOT_FOUND or verdict in ACKNOWLEDGING:
        _set_cursor(change, reply.partner, LookupCursor(number + 1))
    elif later(reply.began_at, cursor.missed_at) and reply.reading.code is not ErrorCode.RATE_LIMIT:
        # An answer that is to come by callback counts as missed until it does.
        ask_at = change.now + (ANSWER_TIMEOUT if verdict is Verdict.ASKED else ASK_AGAIN_AFTER)
        _set_cursor(change, reply.partner, LookupCursor(number, ask_at, cursor.misses + 1, reply.began_at))


def report_loss(change: Change, partner: str) -> None:
    """The lookup stays open, so that the answer is applied again once recovery has begun."""
    recovery = change.context.recovery
    change.rows.append(LostTransferRow(change.payout.id, partner, recovery.began_at if recovery else None))
    if change.payout.control.start_check:
        _set_cursor(change, partner, LookupCursor(_cursor(change, partner).number, change.now + ASK_AGAIN_AFTER))


def _could_be_paid_twice(change: Change, start: DatabaseStart) -> bool:
    """A lone partner that refuses duplicates answers the question when it is sent the first transfer.

    Not one that forgets its refusals: it would take the first again, though it had paid the second.
    """
    possible = [change.context.settings[each] for each in start.possible_partners(corridor_of(change.payout))]
    return len(possible) > 1 or any(
        each.refuses_duplicates_seconds is None or each.forgets_refusals for each in possible
    )


def _skip_silent_partners(change: Change, start: DatabaseStart) -> None:
    """An answer that comes after all is still applied."""
    if not start.silent:
        return
    control = change.payout.control
    for partner in start.silent.intersection(each.partner for each in due_lookups(change)):
        _set_cursor(change, partner, replace(_cursor(change, partner), misses=MISSES_TO_GIVE_UP))
        if control.lease and control.lease.partner == partner:
            control.lease = None


def _end_if_answered(change: Change, start: DatabaseStart) -> None:
    payout = change.payout
    if payout.state in NOT_OVER:
        if due_lookups(change):
            return
        if unanswered := _unfinished(change, start):
            note = f"After a restart, {' and '.join(unanswered)} could not be asked for it. It goes on without that."
            change.event("search.skipped", note=note)
    payout.control.start_check = None


def _brief_until(change: Change) -> datetime | None:
    control = change.payout.control
    return control.start_check.until if control.start_check and not control.stop_request else None


def _unfinished(change: Change, start: DatabaseStart) -> dict[str, LookupCursor]:
    """By partner, where it has numbers left to be asked for."""
    payout, check, corridor = change.payout, change.payout.control.start_check, corridor_of(change.payout)
    assert check
    up_to = dict.fromkeys(start.possible_partners(corridor), check.up_to)
    unrouted = up_to.keys() - {route.partner for route in change.context.routes.get(corridor, ())}
    for partner in sorted(unrouted, key=lambda each: crc32(f"{each} {payout.id}".encode()))[UNROUTED_PARTNERS:]:
        up_to[partner] = 0 if _brief_until(change) else payout.last_number + NUMBERS_BEHIND_THE_HEAD
    return {partner: cursor for partner, last in up_to.items() if (cursor := _cursor(change, partner)).number <= last}


def _cursor(change: Change, partner: str) -> LookupCursor:
    payout, check = change.payout, change.payout.control.start_check
    assert check
    is_anothers = any(each.number == check.first and each.partner != partner for each in payout.transfers)
    return check.cursors.get(partner) or LookupCursor(check.first + is_anothers)


def _set_cursor(change: Change, partner: str, cursor: LookupCursor) -> None:
    control = change.payout.control
    assert control.start_check
    control.start_check = replace(control.start_check, cursors=control.start_check.cursors | {partner: cursor})
