"""MTN MoMo Open API, disbursements."""

from decimal import Decimal
from urllib.parse import quote, urlsplit

import msgspec

from partners.adapters import mtn_momo_rules
from partners.adapters.base import (
    UUID_PATTERN,
    CallingAdapter,
    Credentials,
    Instruction,
    Setting,
    Wallet,
    basic_authorisation,
    plain_amount,
    plain_words,
)
from partners.http import Request
from partners.rules import Response
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_NOTE_CHARACTERS = 160


class _Balance(msgspec.Struct, rename="camel"):
    available_balance: Decimal
    currency: str


class MtnMomo(CallingAdapter):
    name = "mtn_momo"
    label = "MTN MoMo"
    addresses = {"Sandbox": "https://sandbox.momodeveloper.mtn.com", "Production": "https://proxy.momoapi.mtn.com"}
    credentials = (
        Setting("api_user", "API user", "The UUID from MTN's partner portal.", names_account=True),
        Setting("api_key", "API key"),
        Setting("subscription_key", "Subscription key", "The one for the Disbursements product."),
        Setting(
            "target_environment",
            "Target environment",
            "Such as sandbox or mtnuganda.",
            secret=False,
            names_account=True,
        ),
        Setting(
            "callback_host",
            "Callback host",
            "The host that is registered with MTN. Without it, MTN is asked for no callbacks.",
            required=False,
            secret=False,
        ),
    )
    # MTN documents no time after which "not found" is final.
    defaults = PartnerSettings(timeout_seconds=45, refuses_duplicates_seconds=DAY_SECONDS)
    reference_pattern = UUID_PATTERN
    methods = ("mobile_money",)
    tables = {table.kind: table for table in (mtn_momo_rules.SEND, mtn_momo_rules.CHECK, mtn_momo_rules.CALLBACK)}

    def token_request(self, credentials: Credentials) -> Request:
        basic = basic_authorisation(credentials["api_user"], credentials["api_key"])
        return Request("POST", "/disbursement/token/", _headers(credentials, basic))

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return _headers(credentials, f"Bearer {token}")

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        headers = {"X-Reference-Id": instruction.reference}
        # MTN refuses a transfer whose callback goes to any host but the one registered with it.
        if urlsplit(callback_url).hostname == credentials.get("callback_host", "").lower():
            headers["X-Callback-Url"] = callback_url
        body = {
            "amount": plain_amount(instruction.amount),
            "currency": instruction.currency,
            "externalId": instruction.short_reference,
            "payee": {"partyIdType": "MSISDN", "partyId": instruction.account.removeprefix("+")},
            "payerMessage": instruction.short_reference,
            "payeeNote": plain_words(instruction.narration, MAX_NOTE_CHARACTERS) or instruction.short_reference,
        }
        return Request("POST", "/disbursement/v1_0/transfer", headers, body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/disbursement/v1_0/transfer/{quote(reference, safe='')}")

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", "/disbursement/v1_0/account/balance")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        balance = msgspec.json.decode(response.body, type=_Balance)
        return balance.available_balance if balance.currency == wallet.currency else None


def _headers(credentials: Credentials, authorization: str) -> dict[str, str]:
    return {
        "Authorization": authorization,
        "Ocp-Apim-Subscription-Key": credentials["subscription_key"],
        "X-Target-Environment": credentials["target_environment"],
    }
