"""Signs that two payouts are one payment: the same amount to the same account, or the same receipt."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import msgspec

from payouts.base.ids import first_id
from payouts.models import Decision, Transfer
from payouts.policy.snapshot import Payout
from payouts.policy.states import DecisionState
from payouts.store import db
from payouts.store.search_terms import account_terms

LOOKS_BACK = timedelta(days=31)
MAX_COMPARED = 200  # of the account's newest payouts, since a merchant's may have very many

_NEWEST_ALIKE = f"""
    SELECT r.id::text, alike.id::text, alike.reference, alike.state
    FROM json_to_recordset($1)
        AS r(id uuid, reference text, term text, since uuid, amount numeric, currency text, account text)
    CROSS JOIN LATERAL (
        SELECT p.id, p.reference, p.state FROM (
            SELECT payout_id FROM payouts_searchterm WHERE term = r.term AND payout_id >= r.since
            ORDER BY payout_id DESC LIMIT {MAX_COMPARED}) AS t
        JOIN payouts_payout AS p ON p.id = t.payout_id
        WHERE p.reference <> r.reference
            AND (p.amount, p.currency, p.recipient ->> 'account') = (r.amount, r.currency, r.account)
            AND p.state NOT IN ('failed', 'cancelled', 'returned')
        ORDER BY p.id DESC LIMIT 1) AS alike
"""


class _DuplicateKey(msgspec.Struct):
    id: str
    reference: str
    term: str
    since: str
    amount: Decimal
    currency: str
    account: str


class LikelyDuplicate(NamedTuple):
    id: str
    reference: str
    state: str


def likely_duplicates(payouts: Sequence[Payout]) -> dict[str, LikelyDuplicate]:
    """By payout, the newest that has paid or may pay, and is at most a month older."""
    since = {at: first_id(at - LOOKS_BACK) for at in {each.created_at for each in payouts}}
    rows = [
        _DuplicateKey(
            each.id,
            each.reference,
            terms[-1],
            since[each.created_at],
            each.amount,
            each.currency,
            each.recipient.account,
        )
        for each in payouts
        if (terms := account_terms(each.recipient.account))
    ]
    found = db.execute(_NEWEST_ALIKE, [msgspec.json.encode(rows).decode()]) if rows else []
    return {payout_id: LikelyDuplicate(*duplicate) for payout_id, *duplicate in found}


def payouts_by_receipt(receipts: Sequence[str]) -> dict[str, set[str]]:
    """The references of those that have each, or would once a decision is approved."""
    holders = defaultdict[str, set[str]](set)
    for holding in (
        Transfer.objects.all(),
        Decision.objects.exclude(state__in=[DecisionState.REJECTED, DecisionState.LAPSED]),
    ):
        rows = holding.filter(partner_reference__in=receipts).exclude(partner_reference="")
        for receipt, reference in rows.values_list("partner_reference", "payout__reference"):
            holders[receipt].add(reference)
    return holders
