"""The GSMA Mobile Money API 1.2. A transaction's own status is each provider's choice, and is left to its own rules."""

import re

import msgspec

from partners.errors import ErrorCode as Code
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Response, Rule, by_value

REQUEST_STATE = "request_state"  # the field that marks one. It never holds our reference.

# The standard's prose and its schema spell these differently.
_ERROR = "(errorReference || error || @)"
FIELDS = {
    REQUEST_STATE: "serverCorrelationId",
    "status": "status",
    "category": f"{_ERROR}.errorCategory",
    "code": f"{_ERROR}.errorCode",
    "message": f"{_ERROR}.errorDescription || {_ERROR}.errordescription",
    "reference": "requestingOrganisationTransactionReference",
    "partner_reference": "transactionReference",
    "amount": "amount",
    "currency": "currency",
    "account": "creditParty[?key == 'msisdn'] | [0].value",
}

_LIMITS = [
    *(
        f"{period}{measure}LimitExceeded"
        for period in ("daily", "weekly", "monthly")
        for measure in ("Volume", "Value")
    ),
    *("accountMaxTotalVolumeExceeded", "accountMaxTotalValueExceeded", "maxBalanceExceeded"),
]
_BAD_REQUESTS = (
    *("samePartiesError", "lessThanTransactionMinValue", "greaterThanTransactionMaxValue"),
    *("underPaymentNotAllowed", "overPaymentNotAllowed", "lengthError", "formatError", "negativeValue"),
    *("currencyNotSupported", "mandatoryValueNotSupplied", "transactionTypeError", "quoteHasExpired", "invalidOffset"),
    *("noMandateAuthority", "linkViolation", "idDocumentNotSupported", "issuingCountryNotSupported"),
)
_OF_THE_CLIENT = {
    "clientAuthorisationError": Code.AUTH,
    "requestingPartyAuthorisationError": Code.AUTH,
    "servicingPartyAuthorisationError": Code.AUTH,
    "rateLimitError": Code.RATE_LIMIT,
}
_OF_THE_TRANSFER = {
    "insufficientFunds": Code.INSUFFICIENT_FUNDS,
    "identifierError": Code.INVALID_ACCOUNT,
    "incorrectState": Code.INVALID_ACCOUNT,
    **dict.fromkeys(("requestDeclined", "countryofOriginNotPermitted", "nationalityNotPermitted"), Code.DECLINED),
    **dict.fromkeys(_LIMITS, Code.RECIPIENT_LIMIT),
    **dict.fromkeys(_BAD_REQUESTS, Code.INVALID_REQUEST),
}


def _spellings(word: str) -> tuple[str, str]:
    return word, word[0].upper() + word[1:]


def _in_both_spellings(codes: dict[str, Code]) -> dict[str, Code]:
    return {spelling: code for word, code in codes.items() for spelling in _spellings(word)}


def _errors(verdict: Verdict, http: range, **when: str) -> list[Rule]:
    """The errors that say that the request moved no money. `genericError` means what its category does."""
    rules = by_value(
        Verdict.ACCEPTED, "code", _in_both_spellings({"duplicateRequest": Code.DUPLICATE}), http=http, when=when
    )
    rules += by_value(verdict, "code", _in_both_spellings(_OF_THE_CLIENT | _OF_THE_TRANSFER), http=http, when=when)
    categories = _in_both_spellings(dict.fromkeys(("businessRule", "validation"), Code.INVALID_REQUEST))
    for generic in _spellings("genericError"):
        rules += by_value(verdict, "category", categories, http=http, when={**when, "code": generic}, confirm=True)
    return rules


_OK = range(200, 203)
_FAULTS = _in_both_spellings({"internal": Code.TRANSIENT, "serviceUnavailable": Code.PARTNER_OUTAGE})
_REQUEST_STATES = [
    # "Completed" says only that a transaction was made. Its own status says whether it paid.
    *by_value(Verdict.ACCEPTED, "status", {"pending": None, "completed": None}, http=_OK),
    *_errors(Verdict.FAILED, _OK, status="failed"),
    *by_value(Verdict.FAILED, "category", _FAULTS, http=_OK, when={"status": "failed"}, confirm=True),
    Rule(Verdict.FAILED, Code.UNRECOGNISED, http=_OK, when={"status": "failed"}, confirm=True),
]

RULES = {
    CallKind.SEND: [*_REQUEST_STATES, *_errors(Verdict.REFUSED, CLIENT_ERRORS)],
    CallKind.CHECK: [
        *_REQUEST_STATES,
        *by_value(Verdict.NOT_FOUND, "code", dict.fromkeys(_spellings("identifierError")), http=[404]),
        *by_value(Verdict.UNKNOWN, "code", _in_both_spellings(_OF_THE_CLIENT), http=CLIENT_ERRORS),
    ],
    CallKind.CALLBACK: _REQUEST_STATES,
}


class _Link(msgspec.Struct):
    link: str


_RESOURCE = re.compile(r"[^?#]*(/(?:transactions|requeststates)/[A-Za-z0-9][A-Za-z0-9_.:-]*)")


def linked_request(response: Response, check_path: str) -> Request | None:
    """Only the resource's kind and id are taken from a link. It is asked for beside `/responses/`, on our base URL."""
    base, is_by_correlation_id, _ = check_path.partition("/responses/")
    try:
        resource = _RESOURCE.fullmatch(msgspec.json.decode(response.body, type=_Link).link)
    except (ValueError, RecursionError):
        return None
    return Request("GET", base + resource[1]) if resource and is_by_correlation_id and response.status == 200 else None
