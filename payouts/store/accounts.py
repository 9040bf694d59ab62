"""The payouts of one account, however its number is written."""

from uuid import UUID

from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.models import LegalHold, SearchTerm
from payouts.store import db
from payouts.store.search_terms import account_terms

_ALIKE = """
    SELECT p.id, held.account, p.recipient ->> 'country' FROM payouts_payout AS p, LATERAL (
        SELECT p.recipient ->> 'account'
        UNION SELECT account FROM payouts_transfer WHERE payout_id = p.id
        UNION SELECT old_recipient ->> 'account' FROM payouts_decision WHERE payout_id = p.id) AS held(account)
    WHERE p.id IN (SELECT payout_id FROM payouts_searchterm WHERE term = ANY($1)) AND held.account <> ''
"""


def payouts_to(account: str) -> dict[UUID, tuple[str, str]]:
    """Those that have it now, or had it before a correction. Each with its own spelling of it, and its country."""
    alike = db.execute(_ALIKE, [account_terms(account)])
    spellings = {(spelling, country) for _, spelling, country in alike}
    same = {each for each in spellings if compare_accounts(account, *each) >= AccountMatch.EQUIVALENT}
    return {id_: (spelling, country) for id_, spelling, country in alike if (spelling, country) in same}


def has_payouts(account: str) -> bool:
    """Quick however many there are, but true also of the same number in another country."""
    return SearchTerm.objects.filter(term__in=account_terms(account)).exists()


def payouts_on_legal_hold() -> set[UUID]:
    return {id_ for account in LegalHold.objects.values_list("account", flat=True) for id_ in payouts_to(account)}


def lock_legal_holds() -> None:
    """Until this transaction ends, so that nothing is erased just as a hold is placed on it."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext('legal holds'), 0)")
