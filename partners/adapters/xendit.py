"""Xendit Payouts v2."""

import re
from decimal import Decimal
from urllib.parse import urlencode

import msgspec

from partners.adapters import xendit_rules
from partners.adapters.base import (
    Callback,
    CallingAdapter,
    Corridor,
    Credentials,
    Demands,
    Instruction,
    Setting,
    Wallet,
    amount_as_number,
    basic_authorisation,
    plain_words,
    whole,
)
from partners.adapters.recipients import given, local_account
from partners.adapters.signatures import lacks_token
from partners.http import Request
from partners.rules import Response
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_TEXT_CHARACTERS = 100

_CURRENCIES = {"ID": "IDR", "PH": "PHP", "TH": "THB", "MY": "MYR", "VN": "VND"}
_WHOLE = ("IDR", "VND")


class _Balance(msgspec.Struct):
    balance: Decimal


class Xendit(CallingAdapter):
    name = "xendit"
    label = "Xendit"
    addresses = {"Test and live": "https://api.xendit.co"}
    version_path = "/v2"
    credentials = (
        Setting(
            "secret_key",
            "Secret API key",
            "From Xendit's dashboard, with Money Out read and write. Each currency has its own account and key.",
        ),
        Setting(
            "callback_token",
            "Webhook verification token",
            "From the dashboard's webhook settings. With it, a callback that lacks it is refused.",
            required=False,
        ),
        Setting(
            "sub_account",
            "Sub-account id",
            "Only to pay from a sub-account. It is sent as for-user-id.",
            required=False,
            secret=False,
            names_account=True,
        ),
    )
    defaults = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS, max_per_second=10)
    reference_pattern = re.compile("(?!disb[-_]).{1,255}")  # and not Xendit's own id
    methods = ("bank", "mobile_money")
    needs_provider = True
    tables = {table.kind: table for table in (xendit_rules.SEND, xendit_rules.CHECK, xendit_rules.CALLBACK)}

    def demands(self, corridor: Corridor) -> Demands:
        if _CURRENCIES.get(corridor.country) != corridor.currency:
            raise ValueError(f"Xendit pays in {', '.join(_CURRENCIES)}, each in the country's own currency.")
        return Demands(decimals=0 if corridor.currency in _WHOLE else None)

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        authorisation = basic_authorisation(credentials["secret_key"], "")
        return {"Authorization": authorisation, **given(credentials, **{"for-user-id": "sub_account"})}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        amount = instruction.amount
        body = {
            "reference_id": instruction.reference,
            "channel_code": instruction.provider_code,
            "channel_properties": {
                "account_holder_name": instruction.name[:MAX_TEXT_CHARACTERS],
                "account_number": local_account(instruction),
                **given(instruction.details, account_type="account_type"),
            },
            "amount": whole(amount) if instruction.currency in _WHOLE else amount_as_number(amount),
            "currency": instruction.currency,
            "description": plain_words(instruction.narration, MAX_TEXT_CHARACTERS) or instruction.short_reference,
        }
        # Only the key guards against a second payment, and only the reference can be asked about.
        return Request("POST", "/v2/payouts", {"Idempotency-key": instruction.reference}, body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v2/payouts?{urlencode({'reference_id': reference})}")

    def is_forged(self, callback: Callback, credentials: Credentials) -> bool:
        return lacks_token(callback, "x-callback-token", credentials.get("callback_token", ""))

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/balance?currency={wallet.currency}")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal:
        return msgspec.json.decode(response.body, type=_Balance).balance
