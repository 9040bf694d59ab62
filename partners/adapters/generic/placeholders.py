"""What each placeholder stands for, and which of them each request may have."""

import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from difflib import get_close_matches

import phonenumbers

from partners.adapters.base import UUID_PATTERN, Credentials, Instruction, minor_units, plain_amount
from partners.adapters.generic.authentication import FURTHER
from partners.adapters.generic.templates import Values, names_in
from partners.codes import in_decimals
from partners.errors import ErrorCode, PartnerError

REFERENCES = ("reference", "reference_hex")
ACCOUNTS = ("account", "account_digits", "account_national")
CREDENTIAL = "credentials."
DETAIL = re.compile(r"(sender|recipient\.details)(\.[\w-]+)+")


def _national(account: str) -> str:
    """As it is dialled at home. A bank's account is left as it is."""
    try:
        number = phonenumbers.parse(account)
    except phonenumbers.NumberParseException:
        return account
    return re.sub("[^0-9]", "", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL))


_OF_A_TRANSFER: Mapping[str, Callable[[Instruction], str]] = {
    "short_reference": lambda told: told.short_reference,
    "amount": lambda told: plain_amount(told.amount),
    "amount_fixed": lambda told: f"{in_decimals(told.amount, told.currency):f}",
    "amount_minor": lambda told: str(minor_units(told.amount, told.currency)),
    "currency": lambda told: told.currency,
    "country": lambda told: told.country,
    "account": lambda told: told.account,
    "account_digits": lambda told: told.account.removeprefix("+"),
    "account_national": lambda told: _national(told.account),
    "name": lambda told: told.name,
    "provider_code": lambda told: told.provider_code,
    "narration": lambda told: told.narration or told.short_reference,
    "purpose": lambda told: told.purpose,
}

ANYWHERE = tuple(CREDENTIAL + each.name for each in FURTHER)
# A check has no amount and no account, so it cannot be made into a second send.
ALLOWED = {
    "send": (*REFERENCES, *_OF_A_TRANSFER, "callback_url", "sender.NAME", "recipient.details.NAME", *ANYWHERE),
    "check": (*REFERENCES, *ANYWHERE),
    "balance": ("currency", "country", *ANYWHERE),
}


def known_names(text: str, allowed: Collection[str]) -> list[str]:
    """The placeholders in the text. Raises `ValueError`."""
    names = names_in(text)
    for name in names:
        if name not in allowed and not ("sender.NAME" in allowed and DETAIL.fullmatch(name)):
            near = get_close_matches(name, allowed, 1) or allowed
            advice = f"Use {', '.join(map(braced, near))}." if near else "It takes none."
            raise ValueError(f"{braced(name)} is not a placeholder here. {advice}")
    return names


def braced(name: str) -> str:
    return f"{{{{{name}}}}}"


def in_hex(reference: str) -> str:
    """A watched sender's reference that is no UUID is already as the vendor has it."""
    return reference.replace("-", "") if UUID_PATTERN.fullmatch(reference) else reference


def values_of(credentials: Credentials, **given: str) -> Values:
    def value(name: str) -> str:
        if name == "reference_hex":
            return in_hex(given["reference"])
        return credentials[name.removeprefix(CREDENTIAL)] if name in ANYWHERE else given[name]

    return value


def values_of_send(told: Instruction, credentials: Credentials, callback_url: str) -> Values:
    others = values_of(credentials, reference=told.reference, callback_url=callback_url)

    def value(name: str) -> str:
        if name in _OF_A_TRANSFER:
            return _OF_A_TRANSFER[name](told)
        return _detail(told, name) if DETAIL.fullmatch(name) else others(name)

    return value


def _detail(told: Instruction, name: str) -> str:
    found: object = {"sender": told.sender, "recipient": {"details": told.details}}
    for part in name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    if isinstance(found, str):
        return found
    if type(found) in (int, float):
        return f"{Decimal(str(found)):f}"
    raise PartnerError(ErrorCode.INVALID_REQUEST, f"The partner needs {name}, as text or a number.")
