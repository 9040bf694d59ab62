"""Noting that a person was looked up, without their number."""

from django.contrib.auth.models import User
from django.utils.crypto import salted_hmac

from payouts.audit.log import record
from payouts.base.accounts import split_account

ENDING_CHARACTERS = 9  # the end of a number is the same with and without its country code


def pseudonym_of(account: str) -> str:
    """It is keyed, so the database alone does not lead back to the number."""
    ending = split_account(account).whole[-ENDING_CHARACTERS:]
    return f"Person {salted_hmac('pseudonym', ending, algorithm='sha256').hexdigest()[:10].upper()}"


def record_look_up(user: User | str, account: str, detail: str) -> None:
    record(user, "personal_data.looked_up", pseudonym_of(account), detail)
