"""MTN MoMo Open API, disbursements."""

from decimal import Decimal
from urllib.parse import quote, urlsplit

import msgspec

from partners.adapters import base
from partners.adapters.base import CallingAdapter, Credentials, Instruction, Setting, Wallet
from partners.errors import ErrorCode
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import Response, Rule, RuleTable, by_value
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_NOTE_CHARACTERS = 160

# What its replies mean.

# Each of these stops every payout until our account or its settings are mended.
_OUR_ACCOUNT = {
    "NOT_ALLOWED": ErrorCode.AUTH,
    "NOT_ALLOWED_TARGET_ENVIRONMENT": ErrorCode.AUTH,
    "INVALID_CALLBACK_URL_HOST": ErrorCode.AUTH,
}
_WRONG_CURRENCY = {"INVALID_CURRENCY": ErrorCode.INVALID_REQUEST}
_BUSINESS = {
    "NOT_ENOUGH_FUNDS": ErrorCode.INSUFFICIENT_FUNDS,  # also given for the recipient's limit; the balance tells which
    "PAYER_LIMIT_REACHED": ErrorCode.INSUFFICIENT_FUNDS,
    "PAYEE_NOT_FOUND": ErrorCode.INVALID_ACCOUNT,
}
_FAILED = {
    **_OUR_ACCOUNT,
    **_WRONG_CURRENCY,
    **_BUSINESS,
    "SENDER_ACCOUNT_NOT_ACTIVE": ErrorCode.AUTH,
    "PAYER_NOT_FOUND": ErrorCode.AUTH,
    "PAYEE_NOT_ALLOWED_TO_RECEIVE": ErrorCode.DECLINED,
    "APPROVAL_REJECTED": ErrorCode.DECLINED,
    "PAYMENT_NOT_APPROVED": ErrorCode.DECLINED,
    "TRANSACTION_CANCELED": ErrorCode.DECLINED,
    "TRANSACTION_CANCELED.": ErrorCode.DECLINED,
    "PAYEE_LIMIT_REACHED": ErrorCode.RECIPIENT_LIMIT,
    "LOW_BALANCE_OR_PAYEE_LIMIT_REACHED_OR_NOT_ALLOWED": ErrorCode.INSUFFICIENT_FUNDS,
    "VALIDATION_ERROR": ErrorCode.INVALID_REQUEST,
    "TRANSFER_TYPE_UNKNOWN": ErrorCode.INVALID_REQUEST,
    "EXPIRED": ErrorCode.TRANSIENT,
}
_FAILED_VAGUELY = {
    "COULD_NOT_PERFORM_TRANSACTION": ErrorCode.TRANSIENT,
    "SERVICE_UNAVAILABLE": ErrorCode.PARTNER_OUTAGE,
}

_FIELDS = {
    "code": "code",
    "status": "status",
    "reason": "reason.code || reason",  # an object in MTN's schema, and a string in its examples
    "message": "reason.message || message",
    "partner_reference": "financialTransactionId",
    "amount": "amount",
    "currency": "currency",
    "account": "payee.partyId",
}
_TRANSFER = [
    Rule(Verdict.PAID, http=[200], when={"status": "SUCCESSFUL"}),
    Rule(Verdict.ACCEPTED, http=[200], when={"status": "PENDING"}),
    *by_value(Verdict.FAILED, "reason", _FAILED, http=[200], when={"status": "FAILED"}),
    *by_value(Verdict.FAILED, "reason", _FAILED_VAGUELY, http=[200], when={"status": "FAILED"}, confirm=True),
    # A catch-all, whose commonest cause is a lack of funds.
    Rule(
        Verdict.FAILED,
        ErrorCode.TRANSIENT,
        http=[200],
        when={"status": "FAILED", "reason": "INTERNAL_PROCESSING_ERROR"},
        confirm=True,
        suspects_float=True,
    ),
    Rule(Verdict.FAILED, ErrorCode.UNRECOGNISED, http=[200], when={"status": "FAILED"}, confirm=True),
]

SEND = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        Rule(Verdict.ACCEPTED, http=[202]),
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, http=[409], when={"code": "RESOURCE_ALREADY_EXIST"}),
        Rule(Verdict.REFUSED, ErrorCode.INVALID_REQUEST, http=[400]),
        Rule(Verdict.REFUSED, ErrorCode.AUTH, http=[401, 403]),
        # MTN gives business refusals as HTTP 500.
        *by_value(Verdict.REFUSED, "code", _OUR_ACCOUNT | _WRONG_CURRENCY, http=[500]),
        *by_value(Verdict.REFUSED, "code", _BUSINESS, http=[500], confirm=True),
    ],
)

CHECK = RuleTable(
    CallKind.CHECK,
    _FIELDS,
    [
        *_TRANSFER,
        Rule(Verdict.NOT_FOUND, http=[404], when={"code": "RESOURCE_NOT_FOUND"}),
        Rule(Verdict.UNKNOWN, ErrorCode.AUTH, http=[401, 403]),
        *by_value(Verdict.UNKNOWN, "code", _OUR_ACCOUNT, http=[500]),
    ],
)

CALLBACK = RuleTable(CallKind.CALLBACK, _FIELDS, _TRANSFER)


class _Balance(msgspec.Struct, rename="camel"):
    available_balance: Decimal
    currency: str


class MtnMomo(CallingAdapter):
    name = "mtn_momo"
    label = "MTN MoMo"
    addresses = {
        "Sandbox": "https://sandbox.momodeveloper.mtn.com",
        "Production": "https://proxy.momoapi.mtn.com",
        "Production, on the newer platform": "https://momoapi.momo.africa",
    }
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
    # MTN documents no time after which "not found" is final. The rate is its limit on checks.
    defaults = PartnerSettings(timeout_seconds=45, max_per_second=10, refuses_duplicates_seconds=DAY_SECONDS)
    reference_pattern = base.UUID_PATTERN
    methods = ("mobile_money",)
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}

    def token_request(self, credentials: Credentials) -> Request:
        basic = base.basic_authorisation(credentials["api_user"], credentials["api_key"])
        return Request("POST", "/disbursement/token/", _headers(credentials, basic))

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return _headers(credentials, f"Bearer {token}")

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        headers = {"X-Reference-Id": instruction.reference}
        # MTN refuses a transfer whose callback goes to any host but the one registered with it.
        if urlsplit(callback_url).hostname == credentials.get("callback_host", "").lower():
            headers["X-Callback-Url"] = callback_url
        body = {
            "amount": base.plain_amount(instruction.amount),
            "currency": instruction.currency,
            "externalId": instruction.short_reference,
            "payee": {"partyIdType": "MSISDN", "partyId": instruction.account.removeprefix("+")},
            "payerMessage": instruction.short_reference,
            "payeeNote": instruction.plain_narration(MAX_NOTE_CHARACTERS),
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
