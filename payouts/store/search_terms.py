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
    """Without punctuation and leading zeros, and then also without what may be a country code.

    Accounts of two countries can share a term, so whatever is found by one is put to `is_same_account`.
    """
    plain, _, national = _parts(account)
    return [f"a:{form}" for form in (plain, national) if form]


def is_same_account(given: str, ours: str, country: str = "") -> bool:
    """Either may lack its country code. `country` is that of ours, where it is known."""
    (plain, code, national), (our_plain, our_code, our_national) = _parts(given), _parts(ours)
    if not plain:
        return False
    if plain == our_plain or (code and (code, national) == (our_code, our_national)):
        return True
    home = phonenumbers.country_code_for_region(country) if country else None
    if plain == our_national and not _has_country_code(given):
        return _has_country_code(ours) or home in (None, our_code)
    return national == our_plain and not _has_country_code(ours) and home in (None, code)


def _has_country_code(account: str) -> bool:
    return "+" in account


def _parts(account: str) -> tuple[str, int, str]:
    """The whole, and what its country code and national number would be."""
    plain = _NOT_IN_ACCOUNTS.sub("", account.lower()).lstrip("0")[:MAX_TERM_CHARACTERS]
    if plain.isascii() and plain.isdigit() and (len(plain) >= MIN_INTERNATIONAL_DIGITS or _has_country_code(account)):
        for size in (1, 2, 3):
            if (code := int(plain[:size])) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
                return plain, code, plain[size:].lstrip("0")
    return plain, 0, ""
