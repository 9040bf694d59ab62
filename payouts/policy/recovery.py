"""After a restore, a payout is looked for at every partner before it is sent, failed or cancelled.

What is found becomes a transfer like any other, and the usual rules take it from there.
"""

from datetime import timedelta

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.policy import replies
from payouts.policy.change import Change
from payouts.policy.facts import Reply
from payouts.policy.outlook import FRESH, Outlook
from payouts.policy.references import MAX_UNTRACED
from payouts.policy.schedule import MIN_REPEAT_SECONDS
from payouts.policy.searching import all_landed_at, next_number, questions, references_of
from payouts.policy.snapshot import NO_TRANSFER, Lease, Place, Search, Send, Transfer
from payouts.policy.standing import MISSES_TO_GIVE_UP, NOT_TAKEN, Standing, later
from payouts.policy.states import NOT_OVER, AlertKind, Reason, State

_WAITING = (State.HELD, State.QUEUED, State.DEAD_LETTER)


def follow(change: Change) -> None:
    """Opens the payout's search, and closes it. It opens again if a partner is added."""
    payout, recovery = change.payout, change.world.recovery
    if recovery is None or payout.watched or (recovery.ended_at and payout.created_at > recovery.ended_at):
        return
    course = payout.course
    if payout.state not in NOT_OVER and not course.is_sought:
        return
    if course.search is None or course.search.since < recovery.began_at:
        course.search = Search(recovery.began_at, payout.last_number + MAX_UNTRACED)
    search = course.search
    for transfer in payout.transfers:
        _note_lost_send(search, transfer)
    is_paid = any(change.standing(each) is Standing.PAID for each in payout.transfers)
    course.search = replace(search, is_open=not is_paid and bool(questions(change)))
    if search.is_open and not (course.is_sought or is_paid):
        # Whoever saw that failure may have refunded the sender, so a person decides whether it goes again.
        course.halted |= _has_failed_unseen(change, search)
        if payout.event_count:
            change.event("search.ended", note="No partner has any other transfer of it from before the restore.")


def restrain(change: Change, seen: Outlook) -> Outlook:
    """Nothing is called over, or a dead letter, while some partner may yet turn out to have paid it."""
    payout, search = change.payout, change.payout.course.search
    if search is None:
        return seen
    if not search.is_open:
        is_why = seen.reason is Reason.HALTED and _has_failed_unseen(change, search)
        return replace(seen, reason=Reason.FAILED_UNSEEN) if is_why else seen
    if seen.state in (State.SENDING, State.PENDING, State.UNSURE, State.PAID):
        return seen
    if payout.state not in _WAITING and payout.event_count:
        return Outlook(State.UNSURE, seen.transfer, reason=Reason.RESTORED)
    if seen.state in (payout.state, State.HELD, State.QUEUED):
        return seen
    return Outlook(payout.state, seen.transfer, payout.error_code, payout.reason)


def start_check(change: Change, partner: str) -> bool:
    """Leases the payout for its search's next check at this partner, if that is due."""
    course = change.payout.course
    for question in questions(change) if course.is_sought else ():
        if question.partner == partner and question.at <= change.now:
            until = change.now + timedelta(seconds=change.world.terms[partner].lease_seconds)
            reference, _ = references_of(change, question.number)
            course.lease = Lease(CallKind.CHECK, question.number, change.now, until, partner, reference)
            change.started = course.lease
            return True
    return False


def hear(change: Change, reply: Reply) -> None:
    """Any reply about a payout that has been searched for, however long ago."""
    payout, search = change.payout, change.payout.course.search
    assert search
    if (lease := payout.course.lease) and (lease.reference, lease.began_at) == (reply.transfer, reply.began_at):
        payout.course.lease = None
    is_answer = reply.kind is CallKind.CHECK and reply.authenticated
    number = next((n for n in range(1, search.up_to + 1) if references_of(change, n)[0] == reply.transfer), None)
    if not (is_answer and number):
        replies.hear(change, reply)
        return

    is_found = reply.reading.verdict in replies.ACKNOWLEDGING
    if is_found and search.is_open:
        search = payout.course.search = replace(search, up_to=max(search.up_to, number + MAX_UNTRACED))
    if search.is_open and number == next_number(change, search, reply.partner):
        _advance(change, search, number, reply)
    if payout.find_transfer(reply.partner, reply.transfer):
        replies.hear(change, reply)
    elif is_found and not _is_old_news(change, reply):
        _adopt(change, search, number, reply.partner)
        replies.hear(change, reply)
    else:
        row = replies.call_row(change, _transfer(change, search, number, reply.partner), reply)
        row.transfer_number, row.message = NO_TRANSFER, f"Asked for {reply.transfer}. {row.message}".strip()
        row.reply_group = None  # rules are written for the replies of transfers
        change.rows.append(row)


def _advance(change: Change, search: Search, number: int, reply: Reply) -> None:
    partner, verdict = reply.partner, reply.reading.verdict
    if reply.began_at < all_landed_at(search.since, change.world.terms[partner]):
        return
    if verdict is Verdict.NOT_FOUND or verdict in replies.ACKNOWLEDGING:
        _move(change, partner, Place(number + 1, min(reply.ended_at, change.now)))
    elif reply.reading.code is not ErrorCode.RATE_LIMIT:  # which the partner's gate waits out
        _miss(change, search, reply)


def _miss(change: Change, search: Search, reply: Reply) -> None:
    """An answer that is to come by callback counts as missed until it does. It may overtake the word that it will."""
    partner, began_at = reply.partner, reply.began_at
    terms, place = change.world.terms[partner], search.places.get(partner, Place())
    is_new = later(began_at, place.missed_at)
    misses, waits = place.misses + is_new, terms.check_after_seconds
    wait = min(timedelta(seconds=max(waits[min(misses, len(waits)) - 1], MIN_REPEAT_SECONDS)), FRESH)
    if reply.reading.verdict is Verdict.ASKED:
        if not is_new:
            return
        wait = timedelta(seconds=terms.answer_within_seconds)
    _move(change, partner, Place(place.number, change.now + wait, misses, began_at if is_new else place.missed_at))
    if is_new and misses % MISSES_TO_GIVE_UP == 0:
        message = "Payouts wait, since this partner cannot be asked whether it took them before the restore."
        change.alert(AlertKind.STUCK_SEARCH, partner, message)


def _move(change: Change, partner: str, place: Place) -> None:
    course = change.payout.course
    assert course.search
    course.search = replace(course.search, places=course.search.places | {partner: place})


def _is_old_news(change: Change, reply: Reply) -> bool:
    """Partners that share an account each tell of the same failure."""
    same = (each for each in change.payout.transfers if each.reference == reply.transfer)
    return reply.reading.verdict is Verdict.FAILED and any(each.evidence.failed_at for each in same)


def _adopt(change: Change, search: Search, number: int, partner: str) -> None:
    """Only the latest transfer can have been open."""
    payout, found = change.payout, _transfer(change, search, number, partner)
    if any(each.number == number for each in payout.transfers):
        found.number = payout.last_number + 1
    payout.transfers = sorted([*payout.transfers, found], key=lambda each: each.number)
    for earlier in payout.transfers[:-1]:
        earlier.closed = True
    change.event("search.found", note=f"{partner} has transfer {found.number}, which the restore had lost.")


def _transfer(change: Change, search: Search, number: int, partner: str) -> Transfer:
    payout = change.payout
    reference, short_reference = references_of(change, number)
    return Transfer(
        payout_id=payout.id,
        number=number,
        partner=partner,
        reference=reference,
        short_reference=short_reference,
        account=payout.recipient.account,
        opened_at=search.since,
    )


def _note_lost_send(search: Search, transfer: Transfer) -> None:
    """The partner has it, so there was a send. Like any that never reported back, it is not timed for the SLA."""
    evidence = transfer.evidence
    if evidence.acknowledged_at and all(send.verdict in NOT_TAKEN for send in evidence.sends):
        evidence.sends += (Send(search.since, search.since, ended=False, verdict=Verdict.ACCEPTED),)


def _has_failed_unseen(change: Change, search: Search) -> bool:
    transfers = change.payout.transfers
    since = max(search.since, change.payout.course.retried_at or search.since)
    return any(later(each.evidence.first_failed_at, since) for each in transfers) and all(
        each.evidence.failed_at or change.standing(each) is Standing.UNMOVED for each in transfers
    )
