"""Whether two account numbers are the same account.

People and partners write one account in many ways, so the answer has grades. Each caller asks for the highest that its
source can give: a partner's reply echoes what it was sent, a person types a local form, and a bank masks.
"""

import re
from enum import IntEnum
from typing import NamedTuple

import phonenumbers

MASK_PATTERN = r"[*•#…]|[xX]{3}|\.{3}"
MIN_ENDING_DIGITS = 3  # fewer say nothing
ENDING_DIGITS = 7  # of a whole number: few enough to leave out a prefix, and a bank's check digits
MIN_INTERNATIONAL_DIGITS = 10  # a shorter number cannot hold a country code too
MAX_ACCOUNT_CHARACTERS = 60

_UP_TO_MASK = re.compile(f"^.*(?:{MASK_PATTERN})")
_NOT_IN_ACCOUNTS = re.compile(r"^tel:|\(0\)|[\W_]")


class AccountMatch(IntEnum):
    """From the least sure to the surest."""

    DIFFERENT = 0
    POSSIBLE = 1  # the last digits agree, or too few can be seen to tell
    EQUIVALENT = 2  # but for punctuation, letter case, leading zeros or a country code, which may all matter to a bank
    IDENTICAL = 3  # but for a leading plus. Only this is proof.


class AccountParts(NamedTuple):
    whole: str  # without punctuation and leading zeros
    # What these would be, if it is a phone number.
    country_code: int = 0
    national: str = ""


def compare_accounts(given: str, ours: str, country: str = "") -> AccountMatch:
    """`country` is that of ours, where it is known."""
    if given.removeprefix("+") == ours.removeprefix("+"):
        return AccountMatch.IDENTICAL
    if _are_equivalent(given, ours, country):  # before the endings, since a short number's holds its prefix
        return AccountMatch.EQUIVALENT
    return AccountMatch.DIFFERENT if endings_differ(given, ours) else AccountMatch.POSSIBLE


def endings_differ(given: str, ours: str) -> bool:
    """An IBAN may have check digits after the account, so a whole number's ending may be anywhere in the other."""
    ending, our_ending = _ending(given), _ending(ours)
    if re.search(MASK_PATTERN, given):
        return bool(ending) and not _digits(ours).endswith(ending)
    return bool(ending and our_ending) and ending not in _digits(ours) and our_ending not in _digits(given)


def split_account(account: str) -> AccountParts:
    whole = _NOT_IN_ACCOUNTS.sub("", account.lower()).lstrip("0")[:MAX_ACCOUNT_CHARACTERS]
    if whole.isascii() and whole.isdigit() and (len(whole) >= MIN_INTERNATIONAL_DIGITS or _has_country_code(account)):
        for size in (1, 2, 3):
            if (code := int(whole[:size])) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
                return AccountParts(whole, code, whole[size:].lstrip("0"))
    return AccountParts(whole)


def _ending(account: str) -> str:
    """The last digits that can be seen, or nothing if they are too few to go by."""
    digits = _digits(_UP_TO_MASK.sub("", account))[-ENDING_DIGITS:]
    return digits if len(digits) >= MIN_ENDING_DIGITS else ""


def _digits(account: str) -> str:
    return re.sub("[^0-9]", "", account)


def _are_equivalent(given: str, ours: str, country: str) -> bool:
    """Either may lack its country code."""
    (whole, code, national), (our_whole, our_code, our_national) = split_account(given), split_account(ours)
    if not whole:
        return False
    if whole == our_whole or (code and (code, national) == (our_code, our_national)):
        return True
    home = phonenumbers.country_code_for_region(country) if country else None
    if whole == our_national and not _has_country_code(given):
        return _has_country_code(ours) or home in (None, our_code)
    return national == our_whole and not _has_country_code(ours) and home in (None, code)


def _has_country_code(account: str) -> bool:
    return "+" in account
