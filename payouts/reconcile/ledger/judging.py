"""Brings the findings of some references into line with their entries and payouts."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from partners.codes import in_decimals
from payouts.base import clock
from payouts.events.feed import ENDINGS
from payouts.models import Recall
from payouts.policy.ledger import BookedAmount, LedgerTotals, add_up
from payouts.policy.states import NOT_OVER, State
from payouts.reconcile.ledger.basis import MatchingBasis
from payouts.reconcile.ledger.coverage import day_of, start_of
from payouts.reconcile.ledger.discrepancies import FindingRow, LastEntry, store_findings
from payouts.reconcile.ledger.findings import PayoutOutline, findings_of
from payouts.reconcile.ledger.marks import mark, tell_payouts
from payouts.store import db


class _OurSide(NamedTuple):
    id: UUID
    partner: str | None
    is_stopped: bool  # by a refund, as far as the policy has noted
    outline: PayoutOutline

    def is_untold(self, entries: Sequence[BookedAmount]) -> bool:
        state, amount, currency, *_ = self.outline
        return state in NOT_OVER and self.is_stopped != add_up(entries, currency).is_refunded(amount, currency)


# An ending is told again when a statement shows how much came back, and the lag does not start again then.
_NOT_ENDED = tuple(f"payout.{state}" for state in (State.PAID, *NOT_OVER))
_LAST_NOT_ENDED = (
    f"SELECT coalesce(max(sequence), 0) FROM payouts_event WHERE payout_id = p.id AND type IN {_NOT_ENDED}"
)
# OFFSET has each reference looked up by its index, whatever stale statistics say of a table that has just filled.
_PAYOUTS = f"""
    SELECT reference, id, partner, course ? 'ledger_refund_noted', state, amount, currency, created_at,
        CASE WHEN state <> 'paid' THEN (
            SELECT coalesce(min(at) FILTER (WHERE type = ANY($2::text[]) AND sequence > ({_LAST_NOT_ENDED})), min(at))
            FROM payouts_event WHERE payout_id = p.id) END,
        (course ->> 'told_short_return')::numeric
    FROM unnest($1::text[]) AS given, LATERAL (SELECT * FROM payouts_payout WHERE reference = given OFFSET 0) AS p
"""
_ENTRIES = """
    SELECT reference, day, type, amount, currency FROM unnest($1::text[]) AS given,
        LATERAL (SELECT * FROM payouts_ledgerentry WHERE reference = given AND counts OFFSET 0) AS e
"""


def judge(references: Sequence[str], basis: MatchingBasis) -> set[date]:
    """Returns the days on which their payouts were made. The caller holds the matching's lock."""
    now, replaced = clock.now(), _replaced_among(references)
    given = list(dict.fromkeys([*references, *replaced, *replaced.values()]))
    payouts = {
        reference: _OurSide(id_, partner, is_stopped, PayoutOutline(State(state), *rest))
        for reference, id_, partner, is_stopped, state, *rest in db.execute(_PAYOUTS, [given, ENDINGS])
    }
    entries, days = defaultdict(list), defaultdict(list)
    for reference, day, *booked in db.execute(_ENTRIES, [given]):
        entries[reference].append(BookedAmount(*booked))
        days[reference].append(day)
    untold = [each for each, ours in payouts.items() if ours.is_untold(entries[each])]
    for recalled, replacement in replaced.items():
        entries[replacement] += entries[recalled]
        days[replacement] += days[recalled]

    wanted, agreeing = dict[str, FindingRow](), dict[str, LastEntry]()
    waiting = dict[str, datetime]()
    for reference in (each for each in given if each not in replaced):
        ours, booked_on = payouts.get(reference), days[reference]
        if not (ours or (booked_on and min(booked_on) not in basis.without_history)):
            continue
        payout = ours.outline if ours else None
        ledger = add_up(entries[reference], payout.currency if payout else "")
        day = day_of(payout.created_at) if payout else min(booked_on)
        booked_at = start_of(min(booked_on, default=day))
        is_covered = _is_covered(ledger, payout, day, basis, now)
        for found in findings_of(
            ledger, payout, booked_at=booked_at, is_covered=is_covered, lag=basis.lag, fee_share=basis.fee_share
        ):
            if found.due_at <= now:
                wanted[reference] = FindingRow(
                    *(found.kind, in_decimals(found.amount, found.currency), found.currency, found.loss, found.detail),
                    *(day, ours.id if ours else None, ours.partner if ours else None),
                )
                break
            waiting.setdefault(reference, found.due_at)
        if booked_on and reference not in wanted and reference not in waiting:
            agreeing[reference] = LastEntry(max(booked_on), ours.id if ours else None)

    tell_payouts(untold)
    with transaction.atomic():
        store_findings(given, wanted, agreeing)
        mark(list(waiting), list(waiting.values()))
    return {day_of(each.outline.created_at) for each in payouts.values()}


def _replaced_among(references: Sequence[str]) -> dict[str, str]:
    """The recalled payouts that these are or replace, each with its last replacement, which takes over its entries."""
    pairs = Recall.objects.exclude(replacement=None).values_list("payout__reference", "replacement__reference")
    following = dict(pairs)

    def last(reference: str) -> str:
        return last(following[reference]) if reference in following else reference

    wanted = set(map(last, references))
    return {each: last(each) for each in following if last(each) in wanted}


def _is_covered(
    ledger: LedgerTotals, payout: PayoutOutline | None, day: date, basis: MatchingBasis, now: datetime
) -> bool:
    """Looking closely takes a query, so that waits until a charge is missing and its lag has passed."""
    if ledger.charged or now < (payout.created_at if payout else start_of(day)) + basis.lag:
        return payout is None or day in basis.covered
    return basis.covers_charge(payout.created_at) if payout else basis.covers_charge_before(day)
