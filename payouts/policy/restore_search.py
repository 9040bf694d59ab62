"""After a restore, a payout is looked for at every partner before it is sent, failed or cancelled.

What is found becomes a transfer like any other, and the usual rules take it from there.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.policy import not_found, replies, start_checks, stopping
from payouts.policy.change import Change
from payouts.policy.context import Recovery, corridor_of
from payouts.policy.derived_state import NOT_FOUND_FRESH_FOR, DerivedState
from payouts.policy.facts import Reply
from payouts.policy.snapshot import (
    MAX_UNTRACED,
    NO_TRANSFER,
    DueLookup,
    Lease,
    LookupCursor,
    Payout,
    RestoreSearch,
    Send,
    StopRequest,
    Transfer,
    derive_references,
)
from payouts.policy.states import NOT_OVER, AlertKind, LostEnding, Reason, State
from payouts.policy.transfer_status import (
    MIN_REPEAT_SECONDS,
    MISSES_TO_GIVE_UP,
    NOT_TAKEN,
    TransferStatus,
    all_landed_at,
    has_been_sent,
    later,
)

_WAITING = (State.HELD, State.QUEUED, State.DEAD_LETTER)

# Between rounds at a partner whose "not found" is never final, in case a transfer shows up.
HOURS_BETWEEN_ROUNDS = (1, 6, 24)


def process_lookups(change: Change) -> None:
    """Opens and closes what the payout is waiting for partners to answer."""
    if change.context.recovery:
        _open_or_close_search(change, change.context.recovery)
    start_checks.process_check(change)


def limit_state(change: Change, derived: DerivedState) -> DerivedState:
    """Nothing is called over, or a dead letter, while some partner may yet turn out to have paid it."""
    payout, search = change.payout, change.payout.control.restore_search
    if search is None:
        return derived
    if not search.is_open:
        return _after_search(change, search, derived)
    if derived.state in (State.SENDING, State.PENDING, State.UNSURE, State.PAID):
        return derived
    if payout.state not in _WAITING and payout.event_count:
        return DerivedState(State.UNSURE, derived.transfer, reason=Reason.RESTORED)
    if derived.state in (payout.state, State.HELD, State.QUEUED):
        return derived
    return DerivedState(payout.state, derived.transfer, payout.error_code, payout.reason)


def allows_sending(payout: Payout) -> bool:
    control = payout.control
    return not (control.in_restore_search or control.start_check or control.stop_request)


def due_lookups(change: Change) -> list[DueLookup]:
    """What partners are still to be asked, soonest first."""
    control = change.payout.control
    if not (control.in_restore_search or control.start_check):
        return []
    return sorted([*start_checks.due_lookups(change), *(_search_lookups(change) if control.in_restore_search else ())])


def ask_before_sending(change: Change, partner: str) -> bool:
    """The first lookup takes the send's own turn, so that a long queue does not pour into the check lanes."""
    if not start_checks.begin(change):
        return False
    lease_lookup(change, partner)
    return True


def lease_lookup(change: Change, partner: str) -> bool:
    """Leases the payout for its next lookup to this partner, if that is due."""
    control = change.payout.control
    for lookup in due_lookups(change):
        if lookup.partner == partner and lookup.at <= change.now:
            if control.restore_search and lookup in _search_lookups(change):
                _note_round(change, control.restore_search, partner)
            until = change.now + timedelta(seconds=change.context.settings[partner].lease_seconds)
            reference, _ = _references_of(change, lookup.number)
            control.lease = Lease(CallKind.CHECK, lookup.number, change.now, until, partner, reference)
            change.started = control.lease
            return True
    return False


def apply_reply(change: Change, reply: Reply) -> None:
    """Any reply, since it may answer a lookup of a transfer that the records lack, however long ago."""
    payout, control, search = change.payout, change.payout.control, change.payout.control.restore_search
    transfer = payout.find_transfer(reply.partner, reply.transfer)
    if (lease := control.lease) and (lease.reference, lease.began_at) == (reply.transfer, reply.began_at):
        control.lease = None
    is_answer = reply.kind is CallKind.CHECK and reply.authenticated and not payout.watched
    if (
        not is_answer
        or (transfer and not (search or control.start_check))
        or not (number := _number_asked_for(change, reply))
    ):
        replies.apply_reply(change, reply)
        return

    is_found = reply.reading.verdict in replies.ACKNOWLEDGING
    is_new = is_found and not (has_been_sent(transfer.evidence) if transfer else _is_old_news(change, reply))
    if is_new and not control.in_restore_search and (control.start_check or not search):
        start_checks.report_loss(change, reply.partner)
        if control.start_check:
            _record_lookup(change, number, reply)
            return
    start_checks.advance(change, number, reply)
    if search and search.is_open:
        if is_found:
            search = control.restore_search = replace(search, up_to=max(search.up_to, number + MAX_UNTRACED))
        # Another reply may have told of that number while this answer was on its way by callback.
        is_awaited = reply.began_at == search.cursors.get(reply.partner, LookupCursor()).missed_at
        if is_awaited or number == _next_number(change, search, reply.partner):
            _advance_cursor(change, search, number, reply)
    if is_new and not transfer:
        transfer = _adopt(change, search.since if search else reply.began_at, number, reply.partner)
    if transfer:
        replies.apply_reply(change, reply)
    else:
        _record_lookup(change, number, reply)


def _open_or_close_search(change: Change, recovery: Recovery) -> None:
    """It opens again if a partner is added."""
    payout, control = change.payout, change.payout.control
    if payout.watched or (recovery.ended_at and payout.created_at > recovery.ended_at):
        return
    if payout.state not in NOT_OVER and not control.in_restore_search:
        return
    if control.restore_search is None or control.restore_search.since < recovery.began_at:
        earlier = control.restore_search
        first_since = earlier.unseen_since if earlier and (earlier.is_open or control.halted) else None
        first_since = first_since or start_checks.unasked_since(change, recovery.began_at)
        control.restore_search = RestoreSearch(
            recovery.began_at, payout.last_number + MAX_UNTRACED, first_since=first_since
        )
        start_checks.give_way_to_search(change)
        _apply_lost_ending(change, recovery.endings.get(payout.reference))
    _apply_written_words(change, recovery)
    search = control.restore_search
    for transfer in payout.transfers:
        _note_lost_send(search, transfer)
    is_paid = any(change.status(each) is TransferStatus.PAID for each in payout.transfers)
    if not is_paid and _search_lookups(change):
        control.restore_search = _await_words(change, replace(search, is_open=True))
        return
    control.restore_search = replace(search, is_open=False, awaits_word=())
    if search.is_open and not is_paid:
        # Whoever saw that failure may have refunded the sender, so a person decides whether it goes again. An approval
        # or a retry that came during the search was not that decision.
        if _has_failed_unseen(change, since := search.unseen_since):
            control.halted, control.retried_at = True, control.retried_at and min(control.retried_at, since)
        if payout.event_count:
            change.event("search.ended", note="No partner has any other transfer of it from before the restore.")


def _apply_lost_ending(change: Change, ending: LostEnding | None) -> None:
    """No partner knows of these, but the records that the restore replaced did."""
    control = change.payout.control
    if ending is LostEnding.PAID_OUTSIDE:
        control.said_paid_outside = True
    elif ending is LostEnding.REFUNDED:
        control.refunded = True
    elif ending is LostEnding.REFUNDED_IN_LEDGER:  # if the entry is lost, that is as if it were withdrawn
        control.ledger_refund_noted = True
    elif ending:
        reason = f"It had been {ending} in the database that the restore replaced."
        stopping.store_request(change, StopRequest(State(ending), "payoutdesk restore", reason))


def _apply_written_words(change: Change, recovery: Recovery) -> None:
    """A transfer that a partner says it has is in the records from then on, whatever its checks say."""
    payout, search = change.payout, change.payout.control.restore_search
    assert search
    for partner, word in recovery.words.items():
        for number in range(1, search.up_to + 1) if word.references else ():
            references = _references_of(change, number)
            if word.references.isdisjoint(each.casefold() for each in references):
                continue
            transfer = payout.find_transfer(partner, references[0]) or _adopt(change, search.since, number, partner)
            if not transfer.evidence.acknowledged_at:
                transfer.evidence.acknowledged_at = transfer.evidence.first_acknowledged_at = change.now


def _await_words(change: Change, search: RestoreSearch) -> RestoreSearch:
    awaited = _awaited_words(change, search)
    for partner in sorted(set(awaited) - set(search.awaits_word)):
        _ask_for_word(change, partner)
    return replace(search, awaits_word=awaited)


def _ask_for_word(change: Change, partner: str) -> None:
    message = "Payouts wait for this partner's written word on what it took since the backup. Enter it under Recovery."
    change.alert(AlertKind.STUCK_SEARCH, partner, message)


def _after_search(change: Change, search: RestoreSearch, derived: DerivedState) -> DerivedState:
    """A payout that the records have as held, or as a dead letter, may have been sent and have failed since."""
    payout, control, since = change.payout, change.payout.control, search.unseen_since
    if derived.state not in _WAITING or control.is_said_to_be_paid:
        return derived
    if declined := next((each for each in payout.transfers if _is_declined_since(each, since)), None):
        return DerivedState(State.FAILED, declined, ErrorCode.DECLINED)
    has_failed = control.halted and _has_failed_unseen(change, max(since, control.retried_at or since))
    if has_failed and derived.reason is not Reason.MARKED_NOT_PAID:
        return DerivedState(State.DEAD_LETTER, derived.transfer, derived.code, Reason.FAILED_UNSEEN)
    return derived


def _number_asked_for(change: Change, reply: Reply) -> int | None:
    payout, search = change.payout, change.payout.control.restore_search
    up_to = max(payout.last_number + MAX_UNTRACED, search.up_to if search else 0)
    return next((n for n in range(1, up_to + 1) if _references_of(change, n)[0] == reply.transfer), None)


def _record_lookup(change: Change, number: int, reply: Reply) -> None:
    row = replies.call_row(change, _found_transfer(change, reply.began_at, number, reply.partner), reply)
    row.transfer_number, row.message = NO_TRANSFER, f"Asked for {reply.transfer}. {row.message}".strip()
    row.reply_group = None  # rules are written for the replies of transfers
    change.rows.append(row)


def _note_round(change: Change, search: RestoreSearch, partner: str) -> None:
    cursor = search.cursors.get(partner, LookupCursor())
    if _next_number(change, search, partner) is None:
        _set_cursor(change, partner, LookupCursor(rounds=cursor.rounds + 1, began_at=change.now))
        if partner in search.awaits_word:  # again, in case someone has cleared the alert
            _ask_for_word(change, partner)
    elif cursor.began_at is None:
        _set_cursor(change, partner, replace(cursor, began_at=change.now))


def _advance_cursor(change: Change, search: RestoreSearch, number: int, reply: Reply) -> None:
    partner, verdict = reply.partner, reply.reading.verdict
    cursor = search.cursors.get(partner, LookupCursor())
    if reply.began_at < all_landed_at(search.since, change.context.settings[partner]):
        return
    if cursor.rounds and later(cursor.began_at, reply.began_at):  # it belongs to an earlier round
        return
    if verdict is Verdict.NOT_FOUND or verdict in replies.ACKNOWLEDGING:
        at = min(reply.ended_at, change.now)
        _set_cursor(change, partner, LookupCursor(number + 1, at, rounds=cursor.rounds, began_at=cursor.began_at))
    elif reply.reading.code is not ErrorCode.RATE_LIMIT:  # which the partner's throttle waits out
        _note_miss(change, search, reply)


def _note_miss(change: Change, search: RestoreSearch, reply: Reply) -> None:
    """An answer that is to come by callback counts as missed until it does. It may overtake the word that it will."""
    partner, began_at = reply.partner, reply.began_at
    settings, cursor = change.context.settings[partner], search.cursors.get(partner, LookupCursor())
    is_new = later(began_at, cursor.missed_at)
    misses, waits = cursor.misses + is_new, settings.check_after_seconds
    wait = min(timedelta(seconds=max(waits[min(misses, len(waits)) - 1], MIN_REPEAT_SECONDS)), NOT_FOUND_FRESH_FOR)
    if reply.reading.verdict is Verdict.ASKED:
        if not is_new:
            return
        wait = timedelta(seconds=settings.answer_within_seconds)
    missed_at = began_at if is_new else cursor.missed_at
    _set_cursor(change, partner, replace(cursor, ask_at=change.now + wait, misses=misses, missed_at=missed_at))
    if is_new and misses % MISSES_TO_GIVE_UP == 0 and not not_found.is_soon_believed(change, partner):
        message = "Payouts wait, since this partner cannot be asked whether it took them before the restore."
        change.alert(AlertKind.STUCK_SEARCH, partner, message)


def _set_cursor(change: Change, partner: str, cursor: LookupCursor) -> None:
    control = change.payout.control
    assert control.restore_search
    control.restore_search = replace(control.restore_search, cursors=control.restore_search.cursors | {partner: cursor})


def _is_old_news(change: Change, reply: Reply) -> bool:
    """Partners that share an account each tell of the same failure."""
    same = (each for each in change.payout.transfers if each.reference == reply.transfer)
    return reply.reading.verdict is Verdict.FAILED and any(each.evidence.failed_at for each in same)


def _adopt(change: Change, since: datetime, number: int, partner: str) -> Transfer:
    """Only the latest transfer can have been open."""
    payout, found = change.payout, _found_transfer(change, since, number, partner)
    if any(each.number == number for each in payout.transfers):
        found.number = payout.last_number + 1
    payout.transfers = sorted([*payout.transfers, found], key=lambda each: each.number)
    for earlier in payout.transfers[:-1]:
        earlier.closed = True
    change.event("search.found", note=f"{partner} has transfer {found.number}, which the restore had lost.")
    return found


def _found_transfer(change: Change, since: datetime, number: int, partner: str) -> Transfer:
    payout = change.payout
    reference, short_reference = _references_of(change, number)
    return Transfer(
        payout_id=payout.id,
        number=number,
        partner=partner,
        reference=reference,
        short_reference=short_reference,
        account=payout.recipient.account,
        provider=payout.recipient.provider,
        opened_at=since,
    )


def _note_lost_send(search: RestoreSearch, transfer: Transfer) -> None:
    """The partner has it, so there was a send. Like any that never reported back, it is not timed for the SLA."""
    evidence = transfer.evidence
    if evidence.acknowledged_at and all(send.verdict in NOT_TAKEN for send in evidence.sends):
        evidence.sends += (Send(search.since, search.since, ended=False, verdict=Verdict.ACCEPTED),)


def _has_failed_unseen(change: Change, since: datetime) -> bool:
    transfers = change.payout.transfers
    return any(later(each.evidence.first_failed_at, since) for each in transfers) and all(
        each.evidence.failed_at or change.status(each) is TransferStatus.UNMOVED for each in transfers
    )


def _search_lookups(change: Change) -> list[DueLookup]:
    """Each number that a transfer may have had is asked for at each partner. These are the next, soonest first."""
    payout, recovery, search = change.payout, change.context.recovery, change.payout.control.restore_search
    if not (recovery and search):
        return []
    asked = []
    for partner in recovery.possible_partners(corridor_of(payout)):
        cursor = search.cursors.get(partner, LookupCursor())
        at = max(cursor.ask_at or payout.created_at, all_landed_at(search.since, change.context.settings[partner]))
        number = _next_number(change, search, partner)
        if not number and _needs_written_word(change, search, partner):
            number = _first_unknown(change, search, partner, 1)
            hours = HOURS_BETWEEN_ROUNDS[min(cursor.rounds, len(HOURS_BETWEEN_ROUNDS) - 1)]
            at = recovery.words[partner].at if partner in recovery.words else at + timedelta(hours=hours)
        if number:
            asked.append(DueLookup(at, number, partner != payout.partner, partner))
    return sorted(asked)


def _awaited_words(change: Change, search: RestoreSearch) -> tuple[str, ...]:
    """Once every partner has answered: those that said "not found", and whose saying so is never final."""
    recovery = change.context.recovery
    assert recovery
    left = [each.partner for each in _search_lookups(change)]
    if any(_next_number(change, search, each) and not search.cursors.get(each, LookupCursor()).rounds for each in left):
        return ()
    return tuple(
        sorted(each for each in left if each not in recovery.words and _needs_written_word(change, search, each))
    )


def _next_number(change: Change, search: RestoreSearch, partner: str) -> int | None:
    """In the round that is going on."""
    return _first_unknown(change, search, partner, search.cursors.get(partner, LookupCursor()).number)


def _references_of(change: Change, number: int) -> tuple[str, str]:
    return derive_references(change.context.installation, change.payout.reference, number)


def _is_declined_since(transfer: Transfer, since: datetime) -> bool:
    return transfer.failure_code is ErrorCode.DECLINED and later(transfer.evidence.first_failed_at, since)


def _needs_written_word(change: Change, search: RestoreSearch, partner: str) -> bool:
    """Its "not found" stands only with its word, from two people, and a round of checks that began after that."""
    assert change.context.recovery
    if not search.is_open or change.context.settings[partner].not_found_final_seconds is not None:
        return False
    word, cursor = change.context.recovery.words.get(partner), search.cursors.get(partner, LookupCursor())
    is_confirmed = word is not None and later(cursor.began_at, word.at)
    return not (is_confirmed or any(_was_the_last(each, search.since) for each in change.payout.transfers))


def _was_the_last(transfer: Transfer, since: datetime) -> bool:
    """No transfer follows one that is declined or still open."""
    return later(transfer.evidence.accepted_checked_at, since) or _is_declined_since(transfer, since)


def _first_unknown(change: Change, search: RestoreSearch, partner: str, start: int) -> int | None:
    numbers = range(start, search.up_to + 1)
    return next((number for number in numbers if not _is_known(change, search, partner, number)), None)


def _is_known(change: Change, search: RestoreSearch, partner: str, number: int) -> bool:
    """A transfer that a partner has acknowledged is never sent again, there or anywhere."""
    for transfer in change.payout.transfers:
        if transfer.evidence.acknowledged_at and transfer.reference == _references_of(change, number)[0]:
            has_failed = change.status(transfer) is TransferStatus.UNMOVED
            if transfer.partner == partner:
                return has_failed or later(transfer.evidence.answered_at, search.since)
            # Had it been sent before anyone started recovery, another partner may have that number too.
            if not has_failed:
                return True
    return False
