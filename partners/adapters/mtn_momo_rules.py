"""What MTN MoMo's disbursement replies mean."""

from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

# Each of these stops every payout until our account or its settings are mended.
_OUR_ACCOUNT = {
    "NOT_ALLOWED": Code.AUTH,
    "NOT_ALLOWED_TARGET_ENVIRONMENT": Code.AUTH,
    "INVALID_CALLBACK_URL_HOST": Code.AUTH,
}
_WRONG_CURRENCY = {"INVALID_CURRENCY": Code.INVALID_REQUEST}
_BUSINESS = {
    "NOT_ENOUGH_FUNDS": Code.INSUFFICIENT_FUNDS,  # also given for the recipient's limit; the balance tells which
    "PAYER_LIMIT_REACHED": Code.INSUFFICIENT_FUNDS,
    "PAYEE_NOT_FOUND": Code.INVALID_ACCOUNT,
}
_FAILED = {
    **_OUR_ACCOUNT,
    **_WRONG_CURRENCY,
    **_BUSINESS,
    "SENDER_ACCOUNT_NOT_ACTIVE": Code.AUTH,
    "PAYER_NOT_FOUND": Code.AUTH,
    "PAYEE_NOT_ALLOWED_TO_RECEIVE": Code.DECLINED,
    "APPROVAL_REJECTED": Code.DECLINED,
    "PAYMENT_NOT_APPROVED": Code.DECLINED,
    "TRANSACTION_CANCELED": Code.DECLINED,
    "TRANSACTION_CANCELED.": Code.DECLINED,
    "PAYEE_LIMIT_REACHED": Code.RECIPIENT_LIMIT,
    "LOW_BALANCE_OR_PAYEE_LIMIT_REACHED_OR_NOT_ALLOWED": Code.INSUFFICIENT_FUNDS,
    "VALIDATION_ERROR": Code.INVALID_REQUEST,
    "TRANSFER_TYPE_UNKNOWN": Code.INVALID_REQUEST,
    "EXPIRED": Code.TRANSIENT,
}
_FAILED_VAGUELY = {
    "INTERNAL_PROCESSING_ERROR": Code.TRANSIENT,
    "COULD_NOT_PERFORM_TRANSACTION": Code.TRANSIENT,
    "SERVICE_UNAVAILABLE": Code.PARTNER_OUTAGE,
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
    Rule(Verdict.FAILED, Code.UNRECOGNISED, http=[200], when={"status": "FAILED"}, confirm=True),
]

SEND = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        Rule(Verdict.ACCEPTED, http=[202]),
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, http=[409], when={"code": "RESOURCE_ALREADY_EXIST"}),
        Rule(Verdict.REFUSED, Code.INVALID_REQUEST, http=[400]),
        Rule(Verdict.REFUSED, Code.AUTH, http=[401, 403]),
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
        Rule(Verdict.UNKNOWN, Code.AUTH, http=[401, 403]),
        *by_value(Verdict.UNKNOWN, "code", _OUR_ACCOUNT, http=[500]),
    ],
)

CALLBACK = RuleTable(CallKind.CALLBACK, _FIELDS, _TRANSFER)
