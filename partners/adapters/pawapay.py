"""pawaPay Merchant API v2, payouts."""

from decimal import Decimal
from urllib.parse import quote

import msgspec
import pycountry

from partners.adapters import pawapay_rules, pawapay_signature
from partners.adapters.base import (
    UUID_PATTERN,
    Callback,
    CallingAdapter,
    Credentials,
    Instruction,
    Setting,
    Wallet,
    plain_amount,
    plain_words,
)
from partners.http import Request
from partners.rules import Response
from partners.settings import DAY_SECONDS, PartnerSettings

MIN_MESSAGE_CHARACTERS = 4
MAX_MESSAGE_CHARACTERS = 22


class _Wallet(msgspec.Struct):
    currency: str
    balance: Decimal


class _Balances(msgspec.Struct):
    balances: list[_Wallet]


class PawaPay(CallingAdapter):
    name = "pawapay"
    label = "pawaPay"
    addresses = {"Sandbox": "https://api.sandbox.pawapay.io", "Production": "https://api.pawapay.io"}
    credentials = (
        Setting("token", "API token", "From pawaPay's dashboard."),
        Setting(
            "callback_public_key",
            "Public key for callbacks",
            "In PEM. With it, a signed callback settles a payout. Without it, a callback prompts a check.",
            required=False,
            secret=False,
            proves_callbacks=True,
            lines=4,
        ),
    )
    defaults = PartnerSettings(
        not_found_final_seconds=900, refuses_duplicates_seconds=DAY_SECONDS, statement_lag_seconds=3600
    )
    reference_pattern = UUID_PATTERN
    methods = ("mobile_money",)
    needs_provider = True
    balance_is_per_country = True
    tables = {table.kind: table for table in (pawapay_rules.SEND, pawapay_rules.CHECK, pawapay_rules.CALLBACK)}

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {credentials['token']}"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        message = plain_words(instruction.narration, MAX_MESSAGE_CHARACTERS)
        account = {"phoneNumber": instruction.account.removeprefix("+"), "provider": instruction.provider_code}
        body = {
            "payoutId": instruction.reference,
            "amount": plain_amount(instruction.amount),
            "currency": instruction.currency,
            "recipient": {"type": "MMO", "accountDetails": account},
            "customerMessage": message if len(message) >= MIN_MESSAGE_CHARACTERS else instruction.short_reference,
            "clientReferenceId": instruction.short_reference,
        }
        return Request("POST", "/v2/payouts", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v2/payouts/{quote(reference, safe='')}")

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        public_key = credentials.get("callback_public_key")
        return bool(public_key and pawapay_signature.verify(callback, public_key))

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        known = pycountry.countries.get(alpha_2=wallet.country)
        return Request("GET", f"/v2/wallet-balances?country={known.alpha_3}") if known else None

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        wallets = msgspec.json.decode(response.body, type=_Balances).balances
        balances = [each.balance for each in wallets if each.currency == wallet.currency]
        return sum(balances, Decimal(0)) if balances else None
