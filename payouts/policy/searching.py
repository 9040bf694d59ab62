"""What a payout's search has yet to ask: each number that its transfers may have had, at each partner."""

from datetime import datetime, timedelta
from typing import NamedTuple

from partners.terms import Terms
from payouts.policy.change import Change
from payouts.policy.references import derive_references
from payouts.policy.snapshot import Place, Search
from payouts.policy.standing import Standing, later


class Question(NamedTuple):
    at: datetime
    number: int
    is_elsewhere: bool  # two partners may share one account, and then the payout's own should be the one to find it
    partner: str


def questions(change: Change) -> list[Question]:
    """The next for each partner that has any left, soonest first."""
    payout, recovery, search = change.payout, change.world.recovery, change.payout.course.search
    if not (recovery and search):
        return []
    asked = []
    for partner in recovery.takers((payout.recipient.country, payout.currency, payout.recipient.method)):
        if number := next_number(change, search, partner):
            at = search.places.get(partner, Place()).ask_at or payout.created_at
            at = max(at, all_landed_at(search.since, change.world.terms[partner]))
            asked.append(Question(at, number, partner != payout.partner, partner))
    return sorted(asked)


def all_landed_at(since: datetime, terms: Terms) -> datetime:
    """Until then a request from before the restore may be on its way, so "not found" proves nothing."""
    on_its_way = max(terms.resend_after_seconds, terms.not_found_final_seconds or 0)
    return since + timedelta(seconds=terms.lease_seconds + on_its_way)


def next_number(change: Change, search: Search, partner: str) -> int | None:
    numbers = range(search.places.get(partner, Place()).number, search.up_to + 1)
    return next((number for number in numbers if not _is_known(change, search, partner, number)), None)


def references_of(change: Change, number: int) -> tuple[str, str]:
    return derive_references(change.world.installation, change.payout.reference, number)


def _is_known(change: Change, search: Search, partner: str, number: int) -> bool:
    """A transfer that a partner has acknowledged is never sent again, there or anywhere."""
    for transfer in change.payout.transfers:
        if transfer.evidence.acknowledged_at and transfer.reference == references_of(change, number)[0]:
            has_failed = change.standing(transfer) is Standing.UNMOVED
            if transfer.partner == partner:
                return has_failed or later(transfer.evidence.answered_at, search.since)
            # Had it been sent before anyone started recovery, another partner may have that number too.
            if not has_failed:
                return True
    return False
