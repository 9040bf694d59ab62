"""What RazorpayX's replies mean."""

from dataclasses import replace

from partners.adapters.listings import SEVERAL_ROWS, listed, only_if, within
from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

BANK_FAULT_SECONDS = 1800  # as RazorpayX advises

_LIVE = dict.fromkeys(["pending", "queued", "scheduled", "processing"])
_STOPPED = {"cancelled": Code.DECLINED, "rejected": Code.DECLINED}  # by a person, so it must not go out again by itself
# One failure is told by both, in either order. The policy makes it a return if a payment came first.
_UNPAID = ("failed", "reversed")
_REASONS = {
    "bank_account_closed": Code.INVALID_ACCOUNT,
    "bank_account_frozen": Code.INVALID_ACCOUNT,
    "bank_account_invalid": Code.INVALID_ACCOUNT,
    "beneficiary_account_dormant": Code.INVALID_ACCOUNT,
    "beneficiary_account_invalid": Code.INVALID_ACCOUNT,
    "beneficiary_bank_rejected": Code.INVALID_ACCOUNT,
    "beneficiary_vpa_invalid": Code.INVALID_ACCOUNT,
    "invalid_beneficiary": Code.INVALID_ACCOUNT,
    "invalid_ifsc_code": Code.INVALID_ACCOUNT,
    "transaction_limit_exceeded": Code.RECIPIENT_LIMIT,
    "imps_not_allowed": Code.INVALID_REQUEST,
    "amount_limit_exhausted_neft": Code.INVALID_REQUEST,
    "insufficient_funds": Code.INSUFFICIENT_FUNDS,
    "gateway_down": Code.PARTNER_OUTAGE,
    "server_error_temporary": Code.TRANSIENT,
}
# Trouble at one recipient's bank is no outage of the partner. The timeouts are past: the payout has failed.
_BANK_FAULTS = {
    "beneficiary_bank_failure": Code.TRANSIENT,
    "beneficiary_bank_offline": Code.TRANSIENT,
    "beneficiary_bank_technical_error": Code.TRANSIENT,
    "beneficiary_psp_offline": Code.TRANSIENT,
    "npci_beneficiary_timeout": Code.TRANSIENT,
    "gateway_technical_error": Code.TRANSIENT,
    "gateway_timeout": Code.TRANSIENT,
}
_EVERY_STATUS = dict.fromkeys([*_LIVE, *_STOPPED, *_UNPAID, "processed"])

# These stop every call until our account or its settings are mended.
_OUR_ACCOUNT = dict.fromkeys(["from this IP are not allowed", "requested URL was not found"], Code.AUTH)
_REFUSED_IN_WORDS = {
    "does not have enough balance": Code.INSUFFICIENT_FUNDS,
    "Idempotency key is missing": Code.INVALID_REQUEST,
}

_CLIENT_ERROR = range(400, 500)
_BAD_REQUEST = {"code": "BAD_REQUEST_ERROR"}
_ERROR_FIELDS = {
    "code": "error.code",
    "error": "error.description",
    "error_reason": "error.reason",
    "error_field": "error.field",
}
_PAYOUT_FIELDS = {
    "status": "status",
    "reason": "status_details.reason",
    "message": "status_details.description",
    "reference": "reference_id",
    "partner_reference": "utr || id",
    "minor_amount": "amount",
    "currency": "currency",
    "account": "fund_account.bank_account.account_number",
}


def _failures(status: str) -> list[Rule]:
    when = {"status": status}
    faults = by_value(Verdict.FAILED, "reason", _BANK_FAULTS, http=[200], when=when, confirm=True)
    return [
        *by_value(Verdict.FAILED, "reason", _REASONS, http=[200], when=when),
        *(replace(rule, delay=BANK_FAULT_SECONDS) for rule in faults),
        # Also server_error, for which RazorpayX says to ask its support.
        Rule(Verdict.FAILED, Code.UNRECOGNISED, http=[200], when=when, confirm=True),
    ]


def _errors(verdict: Verdict, codes: dict[str, Code]) -> list[Rule]:
    return [
        Rule(verdict, Code.AUTH, [401], _BAD_REQUEST),
        *(Rule(verdict, code, _CLIENT_ERROR, _BAD_REQUEST, contains={"error": words}) for words, code in codes.items()),
    ]


_PAYOUT = [
    Rule(Verdict.PAID, http=[200], when={"status": "processed"}),
    *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200]),
    *by_value(Verdict.FAILED, "status", _STOPPED, http=[200]),
    *(rule for status in _UNPAID for rule in _failures(status)),
]
_INVALID = {"error_reason": "input_validation_failed"}

SEND = RuleTable(
    CallKind.SEND,
    _PAYOUT_FIELDS | _ERROR_FIELDS | {"message": "error.description"},
    [
        # A repeated key gets the first payout back, perhaps with its status of that time.
        *by_value(Verdict.ACCEPTED, "status", _EVERY_STATUS, http=[200]),
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, contains={"error": "Different request body sent for the same"}),
        *_errors(Verdict.REFUSED, _OUR_ACCOUNT | _REFUSED_IN_WORDS),
        Rule(Verdict.REFUSED, Code.INSUFFICIENT_FUNDS, _CLIENT_ERROR, {"error_reason": "insufficient_funds"}),
        Rule(Verdict.REFUSED, Code.INVALID_ACCOUNT, [400], _INVALID, contains={"error_field": "ifsc"}),
        Rule(Verdict.REFUSED, Code.INVALID_REQUEST, [400], _INVALID),
    ],
)

_LISTED = listed(
    _PAYOUT_FIELDS,
    rows="items",
    more="count && count != length(items)",
    by_id=only_if("entity == 'payout'", "@"),
    error="error.description",
)
CHECK = RuleTable(
    CallKind.CHECK,
    _LISTED | _ERROR_FIELDS | {"entity": "entity"},
    [
        SEVERAL_ROWS,
        *_PAYOUT,
        Rule(Verdict.NOT_FOUND, http=[200], when={"entity": "collection", "rows": "none"}),
        *_errors(Verdict.UNKNOWN, _OUR_ACCOUNT),
    ],
)

CALLBACK = RuleTable(CallKind.CALLBACK, within("payload.payout.entity", _PAYOUT_FIELDS), _PAYOUT)
