"""What a payout can be found by, besides its references. The same functions read what is typed into the search box."""

import re

import phonenumbers
from anyascii import anyascii
from msgspec import Struct

from payouts.policy.snapshot import Payout

MAX_TERM_CHARACTERS = 60
MAX_NAME_WORDS = 12
MIN_INTERNATIONAL_DIGITS = 10  # a shorter number cannot hold a country code too

_WORDS = re.compile("[a-z0-9]+")
_NOT_IN_ACCOUNTS = re.compile(r"^tel:|\(0\)|[\W_]")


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
    """Without punctuation and leading zeros, and then also without what may be a country code."""
    plain = _NOT_IN_ACCOUNTS.sub("", account.lower()).lstrip("0")[:MAX_TERM_CHARACTERS]
    forms = [plain] if plain else []
    if plain.isascii() and plain.isdigit() and (len(plain) >= MIN_INTERNATIONAL_DIGITS or "+" in account):
        codes = phonenumbers.COUNTRY_CODE_TO_REGION_CODE
        forms += [plain[size:].lstrip("0") for size in (1, 2, 3) if int(plain[:size]) in codes][:1]
    return [f"a:{form}" for form in forms if form]
