"""What pawaPay's v2 replies mean."""

from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

_NOT_PERMITTED = {
    "NO_AUTHENTICATION": Code.AUTH,
    "AUTHENTICATION_ERROR": Code.AUTH,
    "AUTHORISATION_ERROR": Code.AUTH,
    "HTTP_SIGNATURE_ERROR": Code.AUTH,
    "PAYOUTS_NOT_ALLOWED": Code.AUTH,
}
_MALFORMED = {
    "INVALID_INPUT": Code.INVALID_REQUEST,
    "MISSING_PARAMETER": Code.INVALID_REQUEST,
    "UNSUPPORTED_PARAMETER": Code.INVALID_REQUEST,
    "INVALID_PARAMETER": Code.INVALID_REQUEST,
    "DUPLICATE_METADATA_FIELD": Code.INVALID_REQUEST,  # a repeated key, and no duplicate payout
}
_REJECTED = {
    "AMOUNT_OUT_OF_BOUNDS": Code.INVALID_REQUEST,
    "INVALID_AMOUNT": Code.INVALID_REQUEST,
    "INVALID_CURRENCY": Code.INVALID_REQUEST,
    "INVALID_PROVIDER": Code.INVALID_REQUEST,
    "INVALID_PHONE_NUMBER": Code.INVALID_ACCOUNT,
    "PROVIDER_TEMPORARILY_UNAVAILABLE": Code.PARTNER_OUTAGE,
    "PAWAPAY_WALLET_OUT_OF_FUNDS": Code.INSUFFICIENT_FUNDS,
}
_FAILED = {
    "RECIPIENT_NOT_FOUND": Code.INVALID_ACCOUNT,
    "WALLET_LIMIT_REACHED": Code.RECIPIENT_LIMIT,
    "RECIPIENT_LIMIT_REACHED": Code.RECIPIENT_LIMIT,
    "PAWAPAY_WALLET_OUT_OF_FUNDS": Code.INSUFFICIENT_FUNDS,
    "MANUALLY_CANCELLED": Code.DECLINED,  # a person stopped it, so it must not go out again by itself
    "UNSPECIFIED_FAILURE": Code.TRANSIENT,
    "UNKNOWN_ERROR": Code.TRANSIENT,
}
_LIVE = dict.fromkeys(["ACCEPTED", "PROCESSING", "ENQUEUED", "IN_RECONCILIATION"])

_PAYOUT_FIELDS = {
    "status": "status",
    "failureCode": "failureReason.failureCode",
    "message": "failureReason.failureMessage",
    "reference": "payoutId",
    "partner_reference": "providerTransactionId",
    "amount": "amount",
    "currency": "currency",
    "account": "recipient.accountDetails.phoneNumber",
}


def _payout_rules(when: dict[str, str]) -> list[Rule]:
    failed = {**when, "status": "FAILED"}
    return [
        Rule(Verdict.PAID, http=[200], when={**when, "status": "COMPLETED"}),
        *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200], when=when),
        *by_value(Verdict.FAILED, "failureCode", _FAILED, http=[200], when=failed),
        Rule(Verdict.FAILED, Code.UNRECOGNISED, http=[200], when=failed, confirm=True),
    ]


SEND = RuleTable(
    CallKind.SEND,
    _PAYOUT_FIELDS,
    [
        Rule(Verdict.ACCEPTED, http=[200], when={"status": "ACCEPTED"}),
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, http=[200], when={"status": "DUPLICATE_IGNORED"}),
        *by_value(Verdict.REFUSED, "failureCode", _REJECTED | _MALFORMED, http=[200], when={"status": "REJECTED"}),
        *by_value(Verdict.REFUSED, "failureCode", _NOT_PERMITTED, http=[401, 403]),
        *by_value(Verdict.REFUSED, "failureCode", _MALFORMED, http=[400]),
        # The payout may exist even when this reply says REJECTED.
        Rule(Verdict.UNKNOWN, Code.PARTNER_OUTAGE, when={"failureCode": "UNKNOWN_ERROR"}),
    ],
)

CHECK = RuleTable(
    CallKind.CHECK,
    {
        **{name: f"data.{path}" for name, path in _PAYOUT_FIELDS.items()},
        "search": "status",
        "refusal": "failureReason.failureCode",
    },
    [
        *_payout_rules({"search": "FOUND"}),
        Rule(Verdict.NOT_FOUND, http=[200], when={"search": "NOT_FOUND"}),
        *by_value(Verdict.UNKNOWN, "refusal", _NOT_PERMITTED, http=[401, 403]),
    ],
)

CALLBACK = RuleTable(
    CallKind.CALLBACK,
    _PAYOUT_FIELDS,
    [
        Rule(Verdict.FAILED, Code.TRANSIENT, when={"status": "FAILED", "failureCode": "UNKNOWN_ERROR"}, confirm=True),
        *_payout_rules({}),
    ],
)
