"""What Xendit's Payouts v2 replies mean."""

from partners.adapters.listings import SEVERAL_ROWS, listed, only_if, within
from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

NETWORK_FAULT_SECONDS = 3600  # Xendit advises one to three hours

_NOT_PERMITTED = {"INVALID_API_KEY": Code.AUTH, "REQUEST_FORBIDDEN_ERROR": Code.AUTH}
_REFUSED = {
    "API_VALIDATION_ERROR": Code.INVALID_REQUEST,
    "INVALID_JSON_FORMAT": Code.INVALID_REQUEST,
    "CHANNEL_CODE_NOT_SUPPORTED": Code.INVALID_REQUEST,
    "CHANNEL_CODE_NOT_SUPPORTED_ERROR": Code.INVALID_REQUEST,
    "MINIMUM_TRANSFER_LIMIT_ERROR": Code.INVALID_REQUEST,
    "MAXIMUM_TRANSFER_LIMIT_ERROR": Code.INVALID_REQUEST,
    "AMOUNT_INCREMENT_NOT_SUPPORTED": Code.INVALID_REQUEST,
    "RECIPIENT_AMOUNT_ERROR": Code.INVALID_REQUEST,
    "RECIPIENT_ACCOUNT_NUMBER_ERROR": Code.INVALID_ACCOUNT,
    "RATE_LIMIT_EXCEEDED": Code.RATE_LIMIT,
}
_DUPLICATE = dict.fromkeys(["DUPLICATE_ERROR", "DUPLICATE_TRANSACTION_ERROR"], Code.DUPLICATE)
_LIVE = dict.fromkeys(["ACCEPTED", "PENDING_COMPLIANCE_ASSESSMENT", "REQUESTED", "READY", "LOCKED"])
_STOPPED = {"COMPLIANCE_REJECTED": Code.DECLINED, "CANCELLED": Code.DECLINED, "EXPIRED": Code.INVALID_REQUEST}
_FAILED = {
    "INSUFFICIENT_BALANCE": Code.INSUFFICIENT_FUNDS,
    "INVALID_DESTINATION": Code.INVALID_ACCOUNT,
    "ACCOUNT_NAME_MISMATCH": Code.INVALID_ACCOUNT,
    "REJECTED_BY_CHANNEL": Code.INVALID_ACCOUNT,
    "DESTINATION_MAXIMUM_LIMIT": Code.RECIPIENT_LIMIT,
    "TRANSFER_ERROR": Code.INVALID_REQUEST,
}
_EVERY_STATUS = dict.fromkeys([*_LIVE, *_STOPPED, "SUCCEEDED", "FAILED", "REVERSED"])

_CLIENT_ERROR = range(400, 500)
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
    Rule(
        Verdict.FAILED,
        Code.TRANSIENT,
        http=[200],
        when={"status": "FAILED", "failure_code": "TEMPORARY_TRANSFER_ERROR"},
        delay=NETWORK_FAULT_SECONDS,
    ),
    # Xendit calls it failed, yet the bank cannot say what happened, and may have paid.
    Rule(Verdict.UNKNOWN, Code.UNRECOGNISED, http=[200], when={"failure_code": "UNKNOWN_BANK_NETWORK_ERROR"}),
    Rule(Verdict.FAILED, Code.UNRECOGNISED, http=[200], when={"status": "FAILED"}, confirm=True),
]

SEND = RuleTable(
    CallKind.SEND,
    _PAYOUT_FIELDS | {"error_code": "error_code", "message": _ERROR_TEXT},
    [
        # A repeated key gets the first payout back, perhaps with its status of that time.
        *by_value(Verdict.ACCEPTED, "status", _EVERY_STATUS, http=[200]),
        *by_value(Verdict.ACCEPTED, "error_code", _DUPLICATE),
        *by_value(Verdict.REFUSED, "error_code", _REFUSED | _NOT_PERMITTED, http=_CLIENT_ERROR),
    ],
)

# Xendit's SDK has the list under `data`, and its reference has a bare one.
_LISTED = listed(
    _PAYOUT_FIELDS, rows="not_null(data, @)", more="has_more", by_id=only_if("status", "@"), error=_ERROR_TEXT
)
CHECK = RuleTable(
    CallKind.CHECK,
    _LISTED | {"error_code": "error_code"},
    [
        SEVERAL_ROWS,
        *_PAYOUT,
        Rule(Verdict.NOT_FOUND, http=[200], when={"rows": "none", "error_code": ""}),
        *by_value(Verdict.UNKNOWN, "error_code", _NOT_PERMITTED, http=_CLIENT_ERROR),
    ],
)

_IS_PAYOUT = "starts_with(event || '', 'payout.')"
CALLBACK = RuleTable(CallKind.CALLBACK, within(only_if(_IS_PAYOUT, "data"), _PAYOUT_FIELDS), _PAYOUT)
