"""Noting that a person was looked up, without their number."""

from django.contrib.auth.models import User
from django.utils.crypto import salted_hmac

from payouts.audit.log import record
from payouts.base.accounts import ENDING_DIGITS, split_account
from payouts.store.accounts import has_payouts

ENDING_CHARACTERS = 9  # the end of a number is the same with and without its country code


def pseudonym_of(account: str) -> str:
    """It is keyed, so the database alone does not lead back to the number."""
    ending = split_account(account).whole[-ENDING_CHARACTERS:]
    return f"Person {salted_hmac('pseudonym', ending, algorithm='sha256').hexdigest()[:10].upper()}"


def record_look_up(user: User | str, account: str, detail: str) -> None:
    record(user, "personal_data.looked_up", pseudonym_of(account), detail)


def record_search(user: User | str, typed: str, detail: str) -> None:
    """If it finds someone by their whole account."""
    typed = typed.strip()
    may_be_account = typed.isprintable() and ("@" in typed or sum(map(str.isdigit, typed)) >= ENDING_DIGITS)
    if may_be_account and has_payouts(typed):
        record_look_up(user, typed, detail)
