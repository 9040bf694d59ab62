"""A payout's people, in the forms that vendors ask for."""

from collections.abc import Mapping
from typing import Any

import phonenumbers

from partners.adapters.base import Instruction


def local_account(instruction: Instruction) -> str:
    """A bank account as it is, and a phone number as it is dialled within its country."""
    if instruction.method != "mobile_money":
        return instruction.account
    number = phonenumbers.parse(instruction.account)
    return phonenumbers.normalize_digits_only(
        phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    )


def given(details: Mapping[str, Any], **names: str) -> dict[str, str]:
    """Those details that the caller gave, as text. Each keyword is the vendor's name, and its value is ours."""
    return {theirs: str(details[ours]) for theirs, ours in names.items() if details.get(ours) not in (None, "")}
