"""Xendit Payouts v2."""

import re
from decimal import Decimal
from urllib.parse import urlencode

import msgspec

from partners.adapters import base
from partners.adapters.base import Callback, CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.adapters.crypto import lacks_token
from partners.adapters.listings import SEVERAL_ROWS, fields_within, listing_fields, only_if
from partners.codes import Corridor
from partners.errors import ErrorCode
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Response, Rule, RuleTable, by_value
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_TEXT_CHARACTERS = 100

_CURRENCIES = {"ID": "IDR", "PH": "PHP", "TH": "THB", "MY": "MYR", "VN": "VND"}
_WHOLE = ("IDR", "VND")

# What its replies mean.

NETWORK_FAULT_SECONDS = 3600  # Xendit advises one to three hours

_NOT_PERMITTED = {"INVALID_API_KEY": ErrorCode.AUTH, "REQUEST_FORBIDDEN_ERROR": ErrorCode.AUTH}
_REFUSED = {
    "API_VALIDATION_ERROR": ErrorCode.INVALID_REQUEST,
    "INVALID_JSON_FORMAT": ErrorCode.INVALID_REQUEST,
    "CHANNEL_CODE_NOT_SUPPORTED": ErrorCode.INVALID_REQUEST,
    "CHANNEL_CODE_NOT_SUPPORTED_ERROR": ErrorCode.INVALID_REQUEST,
    "MINIMUM_TRANSFER_LIMIT_ERROR": ErrorCode.INVALID_REQUEST,
    "MAXIMUM_TRANSFER_LIMIT_ERROR": ErrorCode.INVALID_REQUEST,
    "AMOUNT_INCREMENT_NOT_SUPPORTED": ErrorCode.INVALID_REQUEST,
    "RECIPIENT_AMOUNT_ERROR": ErrorCode.INVALID_REQUEST,
    "RECIPIENT_ACCOUNT_NUMBER_ERROR": ErrorCode.INVALID_ACCOUNT,
    "RATE_LIMIT_EXCEEDED": ErrorCode.RATE_LIMIT,
}
_DUPLICATE = dict.fromkeys(["DUPLICATE_ERROR", "DUPLICATE_TRANSACTION_ERROR"], ErrorCode.DUPLICATE)
_LIVE = dict.fromkeys(["ACCEPTED", "PENDING_COMPLIANCE_ASSESSMENT", "REQUESTED", "READY", "LOCKED"])
_STOPPED = {
    "COMPLIANCE_REJECTED": ErrorCode.DECLINED,
    "CANCELLED": ErrorCode.DECLINED,
    "EXPIRED": ErrorCode.INVALID_REQUEST,
}
_FAILED = {
    "INSUFFICIENT_BALANCE": ErrorCode.INSUFFICIENT_FUNDS,
    "INVALID_DESTINATION": ErrorCode.INVALID_ACCOUNT,
    "ACCOUNT_NAME_MISMATCH": ErrorCode.INVALID_ACCOUNT,
    "DESTINATION_MAXIMUM_LIMIT": ErrorCode.RECIPIENT_LIMIT,
    "TRANSFER_ERROR": ErrorCode.INVALID_REQUEST,
}
_NETWORK_FAULTS = ("TEMPORARY_TRANSFER_ERROR", "REJECTED_BY_CHANNEL")
_EVERY_STATUS = dict.fromkeys([*_LIVE, *_STOPPED, "SUCCEEDED", "FAILED", "REVERSED"])

_ERROR_TEXT = "message || error_message"
_ACCOUNT = "channel_properties.account_number"
_PAYOUT_FIELDS = {
    "status": "status",
    "failure_code": "failure_code",
    "message": "failure_code",
    "reference": "reference_id",
    "partner_reference": "id",
    "amount": "amount",
    "currency": "currency",
    # One with a leading 0 may be a wallet's number in local form, which is not ours.
    "account": only_if(f"!starts_with({_ACCOUNT} || '', '0')", _ACCOUNT),
}
_PAYOUT = [
    Rule(Verdict.PAID, http=[200], when={"status": "SUCCEEDED"}),
    Rule(Verdict.RETURNED, http=[200], when={"status": "REVERSED"}),  # Xendit reverses only what had succeeded
    *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200]),
    *by_value(Verdict.FAILED, "status", _STOPPED, http=[200]),
    *by_value(Verdict.FAILED, "failure_code", _FAILED, http=[200], when={"status": "FAILED"}),
    *(
        Rule(
            Verdict.FAILED,
            ErrorCode.TRANSIENT,
            [200],
            {"status": "FAILED", "failure_code": code},
            delay=NETWORK_FAULT_SECONDS,
        )
        for code in _NETWORK_FAULTS
    ),
    # Xendit calls it failed, yet the bank cannot say what happened, and may have paid.
    Rule(Verdict.UNKNOWN, ErrorCode.UNRECOGNISED, http=[200], when={"failure_code": "UNKNOWN_BANK_NETWORK_ERROR"}),
    Rule(Verdict.FAILED, ErrorCode.UNRECOGNISED, http=[200], when={"status": "FAILED"}, confirm=True),
]

SEND = RuleTable(
    CallKind.SEND,
    _PAYOUT_FIELDS | {"error_code": "error_code", "message": _ERROR_TEXT},
    [
        # A repeated key gets the first payout back, perhaps with its status of that time.
        *by_value(Verdict.ACCEPTED, "status", _EVERY_STATUS, http=[200]),
        *by_value(Verdict.ACCEPTED, "error_code", _DUPLICATE),
        *by_value(Verdict.REFUSED, "error_code", _REFUSED | _NOT_PERMITTED, http=CLIENT_ERRORS),
    ],
)

# Xendit's SDK has the list under `data`, and its reference has a bare one.
_LISTED = listing_fields(
    _PAYOUT_FIELDS, rows="not_null(data, @)", more="has_more", by_id=only_if("status", "@"), error=_ERROR_TEXT
)
CHECK = RuleTable(
    CallKind.CHECK,
    _LISTED | {"error_code": "error_code"},
    [
        SEVERAL_ROWS,
        *_PAYOUT,
        Rule(Verdict.NOT_FOUND, http=[200], when={"rows": "none", "error_code": ""}),
        *by_value(Verdict.UNKNOWN, "error_code", _NOT_PERMITTED, http=CLIENT_ERRORS),
    ],
)

_IS_PAYOUT = "starts_with(event || '', 'payout.')"
CALLBACK = RuleTable(CallKind.CALLBACK, fields_within(only_if(_IS_PAYOUT, "data"), _PAYOUT_FIELDS), _PAYOUT)


class _Balance(msgspec.Struct):
    balance: Decimal


class Xendit(CallingAdapter):
    name = "xendit"
    label = "Xendit"
    own_id_pattern = re.compile("disb[-_].+")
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
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}

    def demands(self, corridor: Corridor) -> Demands:
        if _CURRENCIES.get(corridor.country) != corridor.currency:
            raise ValueError(f"Xendit pays in {', '.join(_CURRENCIES)}, each in the country's own currency.")
        return Demands(decimals=0 if corridor.currency in _WHOLE else None)

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        authorisation = base.basic_authorisation(credentials["secret_key"], "")
        return {"Authorization": authorisation, **base.given_details(credentials, **{"for-user-id": "sub_account"})}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        amount = instruction.amount
        body = {
            "reference_id": instruction.reference,
            "channel_code": instruction.provider_code,
            "channel_properties": {
                "account_holder_name": instruction.name[:MAX_TEXT_CHARACTERS],
                "account_number": base.local_account(instruction),
                **base.given_details(instruction.details, account_type="account_type"),
            },
            "amount": base.whole(amount) if instruction.currency in _WHOLE else base.amount_as_number(amount),
            "currency": instruction.currency,
            "description": instruction.plain_narration(MAX_TEXT_CHARACTERS),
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
