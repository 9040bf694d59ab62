"""Paystack transfers."""

import re
from decimal import Decimal
from urllib.parse import quote

import msgspec

from partners.adapters import paystack_rules
from partners.adapters.base import (
    Callback,
    CallingAdapter,
    Corridor,
    Credentials,
    Demands,
    Instruction,
    Setting,
    Wallet,
    minor_units,
    plain_words,
)
from partners.adapters.recipients import local_account
from partners.adapters.signatures import has_hmac
from partners.codes import EXPONENTS
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.rules import Response
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_REASON_CHARACTERS = 100

_RECIPIENT_TYPES = {
    Corridor("NG", "NGN", "bank"): "nuban",
    Corridor("GH", "GHS", "bank"): "ghipss",
    Corridor("GH", "GHS", "mobile_money"): "mobile_money",
    Corridor("KE", "KES", "bank"): "kepss",
    Corridor("KE", "KES", "mobile_money"): "mobile_money",
    Corridor("ZA", "ZAR", "bank"): "basa",
}
_CORRIDORS = "Paystack pays banks in NG, GH, KE and ZA, and wallets in GH and KE, each in the country's own currency."


class _Account(msgspec.Struct):
    bank_code: str


class _Recipient(msgspec.Struct):
    recipient_code: str
    details: _Account


class _Registered(msgspec.Struct):
    data: _Recipient


class _Balance(msgspec.Struct):
    currency: str
    balance: Decimal


class _Balances(msgspec.Struct):
    data: list[_Balance]


class Paystack(CallingAdapter):
    name = "paystack"
    label = "Paystack"
    addresses = {"Test and live": "https://api.paystack.co"}
    credentials = (
        Setting(
            "secret_key",
            "Secret key",
            "From the API keys in Paystack's dashboard. It starts with sk_test_ or sk_live_, and also signs callbacks.",
        ),
    )
    defaults = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS, max_per_second=10)
    reference_pattern = re.compile("[a-z0-9_-]{16,50}")
    methods = ("bank", "mobile_money")
    needs_provider = True
    tables = {table.kind: table for table in (paystack_rules.SEND, paystack_rules.CHECK, paystack_rules.CALLBACK)}

    def demands(self, corridor: Corridor) -> Demands:
        if corridor not in _RECIPIENT_TYPES:
            raise ValueError(_CORRIDORS)
        return Demands()

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {credentials['secret_key']}"}

    def recipient_request(self, instruction: Instruction, credentials: Credentials) -> Request:
        corridor = Corridor(instruction.country, instruction.currency, instruction.method)
        if corridor not in _RECIPIENT_TYPES:
            raise PartnerError(ErrorCode.INVALID_REQUEST, _CORRIDORS)
        body = {
            "type": _RECIPIENT_TYPES[corridor],
            "name": instruction.name,
            "account_number": local_account(instruction),
            "bank_code": instruction.provider_code,
            "currency": instruction.currency,
        }
        return Request("POST", "/transferrecipient", json=body)

    def read_recipient(self, response: Response, instruction: Instruction) -> str:
        try:
            recipient = msgspec.json.decode(response.body, type=_Registered).data
        except msgspec.DecodeError:
            recipient = None
        if recipient is None or response.status not in (200, 201):
            raise paystack_rules.RECIPIENT.read(response).error or PartnerError(ErrorCode.UNRECOGNISED)
        # A known account number gets its old record back, and two banks may use the same number.
        if recipient.details.bank_code.upper() != instruction.provider_code.upper():
            raise PartnerError(ErrorCode.INVALID_ACCOUNT, "Paystack has this account number saved for another bank.")
        return recipient.recipient_code

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        body = {
            "source": "balance",
            "amount": minor_units(instruction.amount, instruction.currency),
            "currency": instruction.currency,
            "recipient": instruction.recipient_id,
            "reference": instruction.reference,
            "reason": plain_words(instruction.narration, MAX_REASON_CHARACTERS) or instruction.short_reference,
        }
        return Request("POST", "/transfer", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/transfer/verify/{quote(reference, safe='')}")

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        # The account's other events come to the same address. Counted as signed, they would be kept for ever.
        is_ours = bool(self.callback_reference(callback))
        return is_ours and has_hmac(callback, "x-paystack-signature", credentials["secret_key"], "sha512")

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", "/balance")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        balances = msgspec.json.decode(response.body, type=_Balances).data
        held = (each.balance for each in balances if each.currency == wallet.currency)
        return next((balance.scaleb(-EXPONENTS[wallet.currency]) for balance in held), None)
