"""What Airtel's disbursement replies mean. A status counts only beside a code that agrees with it."""

from collections.abc import Iterable

from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

# Most refusals come as HTTP 200. After a 408 or a 5xx, no code is believed.
_ANSWERED = (200, 400, 401, 403, 404, 409)

_SUCCESS = "DP00900001001"
_PROCESSING = "DP00900001006"
_NEUTRAL = ("", "ESB000010")  # that one says that the call worked, and nothing of the money
# DP00900001011 may be about a similar payment under another id. A check then finds nothing, and people decide.
_DUPLICATE = ("DP00900001011", "DP00900001017", "ESB000041")
_NOT_FOUND = ("DP00900001015", "ESB000045")

_OUR_ACCOUNT = (
    *("DP00900001010", "DP00900001016", "DP00900001018", "DP00900001019", "ESB000039"),
    *("ROUTER001", "ROUTER005", "ROUTER007", "ROUTER110", "ROUTER114", "ROUTER115", "ROUTER116"),
)
_MALFORMED = (
    *("DP00900001004", "DP00900001013", "ESB000034", "ESB000035"),
    *("ROUTER003", "ROUTER006", "ROUTER112", "ROUTER119"),
)
_UNPAID = {
    **dict.fromkeys(_OUR_ACCOUNT, Code.AUTH),
    **dict.fromkeys(_MALFORMED, Code.INVALID_REQUEST),
    **dict.fromkeys(["DP00900001009", "DP00900001012", "ESB000033", "ESB000036"], Code.INVALID_ACCOUNT),
    "DP00900001003": Code.RECIPIENT_LIMIT,  # whose daily limit is not said; either way, another day may do
    "DP00900001007": Code.INSUFFICIENT_FUNDS,
}
_UNPAID_VAGUELY = dict.fromkeys(["DP00900001005", "ESB000011"], Code.TRANSIENT)
_AMBIGUOUS_RESULTS = dict.fromkeys(["ESB000001", "ESB000004", "ESB000014", "0000900"], Code.TRANSIENT)
_IN_DOUBT = {
    **_AMBIGUOUS_RESULTS,
    **dict.fromkeys(["DP00900001000", "ESB000008"], Code.TRANSIENT),
    **dict.fromkeys(["DP00900001014", "ROUTER117"], Code.TIMEOUT),
}

_FIELDS = {
    "status": "data.transaction.status",
    "code": "status.response_code || status.result_code || status_code",
    "result_code": "status.result_code",
    "error": "error",
    "message": "status.message || status_message || error_description",
    "reference": "data.transaction.id",
    "partner_reference": "data.transaction.reference_id || data.transaction.airtel_money_id",
}
_NO_STATUS = {"status": ""}


def _agreeing(verdict: Verdict, status: str, codes: Iterable[str]) -> list[Rule]:
    return [Rule(verdict, http=[200], when={"code": code, "status": status}) for code in codes]


_FAILED_VAGUELY = _UNPAID_VAGUELY | dict.fromkeys(_NEUTRAL, Code.TRANSIENT)
_TRANSFER = [
    *_agreeing(Verdict.PAID, "TS", [_SUCCESS, *_NEUTRAL]),
    *_agreeing(Verdict.ACCEPTED, "TIP", [_PROCESSING, *_NEUTRAL]),
    *_agreeing(Verdict.ACCEPTED, "TI", [_PROCESSING, *_NEUTRAL]),
    *_agreeing(Verdict.ACCEPTED, "", [_PROCESSING]),
    *by_value(Verdict.FAILED, "code", _UNPAID, http=[200], when={"status": "TF"}),
    *by_value(Verdict.FAILED, "code", _FAILED_VAGUELY, http=[200], when={"status": "TF"}, confirm=True),
    *by_value(Verdict.FAILED, "code", _FAILED_VAGUELY, http=[200], when={"status": "TE"}, confirm=True),
    *by_value(Verdict.UNKNOWN, "code", _IN_DOUBT, http=_ANSWERED),
    # With no status, these outweigh a response code that refuses, or finds nothing.
    *by_value(Verdict.UNKNOWN, "result_code", _AMBIGUOUS_RESULTS, http=_ANSWERED, when=_NO_STATUS),
    Rule(Verdict.UNKNOWN, Code.TRANSIENT, http=[200], when={"status": "TA"}),
]


def _bad_token(verdict: Verdict) -> list[Rule]:
    return [
        Rule(verdict, Code.AUTH, http=[401], when={**_NO_STATUS, "code": ""}),
        Rule(verdict, Code.AUTH, http=[403], when={"error": "invalid_token"}),
    ]


SEND = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        *by_value(Verdict.ACCEPTED, "code", dict.fromkeys(_DUPLICATE, Code.DUPLICATE), http=_ANSWERED),
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, http=_ANSWERED, when={"result_code": "ESB000041"}),
        *_TRANSFER,
        *(Rule(Verdict.PAID, None, [200], {**_NO_STATUS, "result_code": each, "code": _SUCCESS}) for each in _NEUTRAL),
        *by_value(Verdict.REFUSED, "code", _UNPAID, http=_ANSWERED, when=_NO_STATUS),
        *by_value(Verdict.REFUSED, "code", _UNPAID_VAGUELY, http=_ANSWERED, when=_NO_STATUS, confirm=True),
        *_bad_token(Verdict.REFUSED),
    ],
)

# With no status, a code may be about the enquiry itself.
CHECK = RuleTable(
    CallKind.CHECK,
    _FIELDS,
    [
        *_TRANSFER,
        *by_value(Verdict.NOT_FOUND, "code", dict.fromkeys(_NOT_FOUND), http=[200, 404], when=_NO_STATUS),
        *by_value(Verdict.UNKNOWN, "code", _UNPAID | _UNPAID_VAGUELY, http=_ANSWERED, when=_NO_STATUS),
        *_bad_token(Verdict.UNKNOWN),
    ],
)

CALLBACK = RuleTable(CallKind.CALLBACK, {}, [])  # Airtel has them only for collections
