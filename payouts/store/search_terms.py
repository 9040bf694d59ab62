"""What a payout can be found by, besides its references. The same functions read what is typed into the search box."""

import re

from anyascii import anyascii
from msgspec import Struct

from payouts.base.accounts import split_account
from payouts.policy.snapshot import Payout

MAX_TERM_CHARACTERS = 60
MAX_NAME_WORDS = 12

_WORDS = re.compile("[a-z0-9]+")


class TermRow(Struct):
    payout_id: str
    term: str


def rows_of(payout: Payout) -> list[TermRow]:
    recipient, sender = payout.recipient, payout.sender
    accounts = account_terms(recipient.account)
    terms = {*name_terms(recipient.name), *(accounts[-1:] if recipient.account.startswith("+") else accounts)}
    if isinstance(name := sender.get("name"), str):
        terms.update(name_terms(name))
    if isinstance(sender_id := sender.get("id"), str | int):
        terms.add(sender_term(str(sender_id)))
    return [TermRow(payout.id, term) for term in terms]


def name_terms(name: str) -> list[str]:
    """Without letter case, accents and apostrophes, which people type in many ways."""
    plain = (name if name.isascii() else anyascii(name)).lower().replace("'", "").replace("`", "")
    return [f"n:{word[:MAX_TERM_CHARACTERS]}" for word in _WORDS.findall(plain)[:MAX_NAME_WORDS]]


def sender_term(sender_id: str) -> str:
    return f"s:{sender_id.strip().casefold()[:MAX_TERM_CHARACTERS]}"


def account_terms(account: str) -> list[str]:
    """Without punctuation and leading zeros, and then also without what may be a country code.

    Accounts of two countries can share a term, so whatever is found by one is put to `compare_accounts`.
    """
    whole, _, national = split_account(account)
    return [f"a:{form}" for form in (whole, national) if form]
