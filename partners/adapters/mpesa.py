"""Safaricom M-Pesa in Kenya: Daraja's B2C API, v3. Every answer comes by callback, once and unsigned."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Self
from urllib.parse import urljoin

import jmespath
import msgspec

from partners.adapters import ciphertexts, mpesa_rules
from partners.adapters.base import (
    CallingAdapter,
    Corridor,
    Credentials,
    Demands,
    Instruction,
    OptionsError,
    Setting,
    Wallet,
    basic_authorisation,
    plain_words,
    whole,
)
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind
from partners.rules import Response
from partners.settings import DAY_SECONDS, PartnerSettings

MIN_REMARKS_CHARACTERS = 2
MAX_REMARKS_CHARACTERS = 100
BY_SHORT_CODE = "4"  # Daraja's IdentifierType

_CREDENTIALS = (
    Setting(
        "consumer_key",
        "Consumer key",
        "Of your Daraja app. Leave it out if another service of yours uses the app, and have that one supply tokens:"
        " each new token cancels the last.",
        required=False,
    ),
    Setting("consumer_secret", "Consumer secret", "Goes with the consumer key.", required=False),
    Setting(
        "initiator",
        "Initiator's name",
        "An API operator in M-Pesa's organisation portal, with the roles for B2C, status queries and balance queries.",
        secret=False,
    ),
    Setting(
        "security_credential",
        "Security credential",
        "The initiator's password, as Daraja's portal encrypts it. Or give the password and the certificate below.",
        required=False,
    ),
    Setting("password", "Initiator's password", "Used only where there is no security credential.", required=False),
    Setting(
        "certificate",
        "Safaricom's certificate",
        "In PEM, from Daraja's portal. The sandbox and production have different ones.",
        required=False,
        secret=False,
        lines=6,
    ),
)
_OPTIONS = (
    Setting("short_code", "Short code", "Of the B2C account that pays.", names_account=True),
    Setting(
        "command",
        "Kind of payment",
        default="BusinessPayment",
        choices={"BusinessPayment": "Business", "SalaryPayment": "Salary", "PromotionPayment": "Promotion"},
    ),
)
_BALANCES = jmespath.compile(f"to_string(Result.ResultCode) == '0' && {mpesa_rules.parameter('AccountBalance')}")
# Name, currency, current balance and available funds. Payouts draw on no other account.
_UTILITY_ACCOUNT = re.compile(r"(?:^|&)Utility Account\|([A-Z]{3})\|[^|&]*\|(-?[0-9]+(?:\.[0-9]+)?)\|")


class Mpesa(CallingAdapter):
    name = "mpesa"
    label = "M-Pesa (Kenya)"
    addresses = {"Sandbox": "https://sandbox.safaricom.co.ke", "Production": "https://api.safaricom.co.ke"}
    credentials = _CREDENTIALS
    options = _OPTIONS
    # "Not found" only says that there is no receipt yet, so it is never final. Nor is it worth asking early.
    defaults = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS, check_after_seconds=(60, 120, 600, 3600))
    reference_pattern = re.compile(r"(?!AG_)\S+")  # that prefix marks Safaricom's own ConversationID
    methods = ("mobile_money",)
    tables = {table.kind: table for table in (mpesa_rules.SEND, mpesa_rules.CHECK, mpesa_rules.CALLBACK)}
    trusts_address = (CallKind.SEND, CallKind.CHECK)
    callback_reply = '{"ResultCode": "0", "ResultDesc": "Accepted"}'
    token_is_exclusive = True
    balance_comes_by_callback = True

    def configured(self, options: Mapping[str, str]) -> Self:
        adapter = super().configured(options)
        if not re.fullmatch("[0-9]{5,9}", adapter.chosen["short_code"]):
            raise OptionsError({"short_code": "Give 5 to 9 digits."})
        return adapter

    def demands(self, corridor: Corridor) -> Demands:
        if (corridor.country, corridor.currency) != ("KE", "KES"):
            raise ValueError("M-Pesa's Daraja API pays only KES in Kenya.")
        return Demands(decimals=0)

    def redact(self, text: str) -> str:
        # Whoever knows a call's address can post a result that is believed.
        return ciphertexts.blank_out(text, ["SecurityCredential", "ResultURL", "QueueTimeOutURL"])

    def token_request(self, credentials: Credentials) -> Request | None:
        key, secret = credentials.get("consumer_key"), credentials.get("consumer_secret")
        if not (key and secret):
            return None
        headers = {"Authorization": basic_authorisation(key, secret)}
        return Request("GET", "/oauth/v1/generate?grant_type=client_credentials", headers)

    def refuses_token(self, response: Response) -> bool:
        if response.status in (400, 404):
            return mpesa_rules.SEND.field("errorCode", response.body) in mpesa_rules.BAD_TOKEN
        return super().refuses_token(response)

    def refuses_password(self, response: Response) -> bool:
        return mpesa_rules.CALLBACK.field("ResultCode", response.body) in mpesa_rules.BAD_PASSWORD

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {token}"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        remarks = plain_words(instruction.narration, MAX_REMARKS_CHARACTERS)
        # It has no Occassion, which its result would echo as a status query's does.
        body = {
            "OriginatorConversationID": instruction.reference,
            "InitiatorName": credentials["initiator"],
            "SecurityCredential": _security_credential(credentials),
            "CommandID": self.chosen["command"],
            "Amount": str(whole(instruction.amount)),
            "PartyA": self.chosen["short_code"],
            "PartyB": instruction.account.removeprefix("+"),
            "Remarks": remarks if len(remarks) >= MIN_REMARKS_CHARACTERS else instruction.short_reference,
            # A timeout's body is undocumented and may look like a failure. At the partner's plain address it is not
            # believed, and prompts a check.
            "QueueTimeOutURL": urljoin(callback_url, ".."),
            "ResultURL": callback_url,
        }
        return Request("POST", "/mpesa/b2c/v3/paymentrequest", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        about = {"TransactionID": "", "OriginalConversationID": reference, "Occasion": "Status check"}
        body = self._query("TransactionStatusQuery", credentials, callback_url) | about
        return Request("POST", "/mpesa/transactionstatus/v1/query", json=body)

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        if not callback_url:
            return None
        body = self._query("AccountBalance", credentials, callback_url)
        return Request("POST", "/mpesa/accountbalance/v1/query", json=body)

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        accounts = _UTILITY_ACCOUNT.findall(str(_BALANCES.search(msgspec.json.decode(response.body))))
        return next((Decimal(funds) for currency, funds in accounts if currency == wallet.currency), None)

    def _query(self, command: str, credentials: Credentials, callback_url: str) -> dict[str, str]:
        return {
            "Initiator": credentials["initiator"],
            "SecurityCredential": _security_credential(credentials),
            "CommandID": command,
            "PartyA": self.chosen["short_code"],
            "IdentifierType": BY_SHORT_CODE,
            "Remarks": "Payout Desk",
            "QueueTimeOutURL": callback_url,
            "ResultURL": callback_url,
        }


def _security_credential(credentials: Credentials) -> str:
    if ready := credentials.get("security_credential"):
        return ready
    if not (credentials.get("password") and credentials.get("certificate")):
        raise PartnerError(ErrorCode.AUTH, "Set the security credential, or both the password and the certificate.")
    return ciphertexts.encrypt_once(credentials["password"], credentials["certificate"])
