"""What a payout's search has yet to ask: each number that its transfers may have had, at each partner."""

from datetime import datetime, timedelta
from typing import NamedTuple

from partners.errors import ErrorCode
from partners.settings import PartnerSettings
from payouts.policy.change import Change
from payouts.policy.context import Corridor
from payouts.policy.references import derive_references
from payouts.policy.snapshot import Payout, Place, Search, Transfer
from payouts.policy.transfer_status import TransferStatus, later

# Between rounds at a partner whose "not found" is never final, in case a transfer shows up.
HOURS_BETWEEN_ROUNDS = (1, 6, 24)


class Question(NamedTuple):
    at: datetime
    number: int
    is_elsewhere: bool  # two partners may share one account, and then the payout's own should be the one to find it
    partner: str


def corridor_of(payout: Payout) -> Corridor:
    return payout.recipient.country, payout.currency, payout.recipient.method


def questions(change: Change) -> list[Question]:
    """The next for each partner that has any left, soonest first."""
    payout, recovery, search = change.payout, change.context.recovery, change.payout.control.restore_search
    if not (recovery and search):
        return []
    asked = []
    for partner in recovery.takers(corridor_of(payout)):
        cursor = search.cursors.get(partner, Place())
        at = max(cursor.ask_at or payout.created_at, all_landed_at(search.since, change.context.settings[partner]))
        number = next_number(change, search, partner)
        if not number and _is_doubted(change, search, partner):
            number = _first_unknown(change, search, partner, 1)
            hours = HOURS_BETWEEN_ROUNDS[min(cursor.rounds, len(HOURS_BETWEEN_ROUNDS) - 1)]
            at = recovery.words[partner].at if partner in recovery.words else at + timedelta(hours=hours)
        if number:
            asked.append(Question(at, number, partner != payout.partner, partner))
    return sorted(asked)


def awaited_words(change: Change, search: Search) -> tuple[str, ...]:
    """Once every partner has answered: those that said "not found", and whose saying so is never final."""
    recovery = change.context.recovery
    assert recovery
    left = [each.partner for each in questions(change)]
    if any(next_number(change, search, each) and not search.cursors.get(each, Place()).rounds for each in left):
        return ()
    return tuple(sorted(each for each in left if each not in recovery.words and _is_doubted(change, search, each)))


def all_landed_at(since: datetime, settings: PartnerSettings) -> datetime:
    """Until then a request from before the restore may be on its way, so "not found" proves nothing."""
    on_its_way = max(settings.resend_after_seconds, settings.not_found_final_seconds or 0)
    return since + timedelta(seconds=settings.lease_seconds + on_its_way)


def next_number(change: Change, search: Search, partner: str) -> int | None:
    """In the round that is going on."""
    return _first_unknown(change, search, partner, search.cursors.get(partner, Place()).number)


def references_of(change: Change, number: int) -> tuple[str, str]:
    return derive_references(change.context.installation, change.payout.reference, number)


def is_declined_since(transfer: Transfer, since: datetime) -> bool:
    return transfer.failure_code is ErrorCode.DECLINED and later(transfer.evidence.first_failed_at, since)


def _is_doubted(change: Change, search: Search, partner: str) -> bool:
    """Its "not found" stands only with its word, from two people, and a round of checks that began after that."""
    assert change.context.recovery
    if not search.is_open or change.context.settings[partner].not_found_final_seconds is not None:
        return False
    word, cursor = change.context.recovery.words.get(partner), search.cursors.get(partner, Place())
    is_confirmed = word is not None and later(cursor.began_at, word.at)
    return not (is_confirmed or any(_was_the_last(each, search.since) for each in change.payout.transfers))


def _was_the_last(transfer: Transfer, since: datetime) -> bool:
    """No transfer follows one that is declined or still open."""
    return later(transfer.evidence.accepted_checked_at, since) or is_declined_since(transfer, since)


def _first_unknown(change: Change, search: Search, partner: str, start: int) -> int | None:
    numbers = range(start, search.up_to + 1)
    return next((number for number in numbers if not _is_known(change, search, partner, number)), None)


def _is_known(change: Change, search: Search, partner: str, number: int) -> bool:
    """A transfer that a partner has acknowledged is never sent again, there or anywhere."""
    for transfer in change.payout.transfers:
        if transfer.evidence.acknowledged_at and transfer.reference == references_of(change, number)[0]:
            has_failed = change.status(transfer) is TransferStatus.UNMOVED
            if transfer.partner == partner:
                return has_failed or later(transfer.evidence.answered_at, search.since)
            # Had it been sent before anyone started recovery, another partner may have that number too.
            if not has_failed:
                return True
    return False
