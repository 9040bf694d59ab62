"""What Daraja's replies mean. A payout, a status query and a balance query all get results of one form."""

from collections.abc import Mapping

from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

_Codes = Mapping[str, Code]
_CLIENT_ERRORS = range(400, 500)

# `errorCode`, from the gateway.
BAD_TOKEN = ("400.003.01", "401.002.01", "404.001.03")
_TURNED_AWAY = {
    **dict.fromkeys(["400.002.02", "400.002.05", "400.003.02"], Code.INVALID_REQUEST),
    # A wrong path or method stops every payout, as a missing permission does.
    **dict.fromkeys([*BAD_TOKEN, "404.001.04", "403.002.1001", "404.002.01", "404.003.01", "405.001"], Code.AUTH),
}
_THROTTLED = dict.fromkeys(["500.003.02", "500.003.03"], Code.RATE_LIMIT)
_OUR_SETTINGS = ("Initiator", "SecurityCredential", "PartyA", "ResultURL", "QueueTimeOutURL")

# `ResponseCode`, in an acknowledgement.
_MALFORMED = dict.fromkeys(["24", "25", "29"], Code.INVALID_REQUEST)
_NOT_TAKEN = {
    **_MALFORMED,
    "100000005": Code.INVALID_REQUEST,
    "26": Code.PARTNER_OUTAGE,
    "100000002": Code.RATE_LIMIT,
    "100000011": Code.RATE_LIMIT,
    "100000010": Code.AUTH,
}
_IN_DOUBT = {
    **dict.fromkeys(["17", "19", "2029", "9999", "100000000", "100000100"], Code.TRANSIENT),
    **dict.fromkeys(["100000001", "100000004", "100000007", "100000009"], Code.PARTNER_OUTAGE),
}

# `ResultCode`. A query can fail with any of the first two groups, too.
BAD_PASSWORD = ("18", "2001", "8006")
_ANY_REQUEST_FAILED = {
    **_MALFORMED,
    **dict.fromkeys([*BAD_PASSWORD, "11", "20", "21", "22", "2006", "2028"], Code.AUTH),
    "26": Code.PARTNER_OUTAGE,
    "SFC_IC0003": Code.INVALID_ACCOUNT,
}
_PAYMENT_FAILED = {
    "1": Code.INSUFFICIENT_FUNDS,
    "2": Code.INVALID_REQUEST,
    "3": Code.INVALID_REQUEST,
    "4": Code.RECIPIENT_LIMIT,
    "8": Code.RECIPIENT_LIMIT,
    "2040": Code.INVALID_ACCOUNT,
}
_UNDOCUMENTED_FAILURES = {
    **dict.fromkeys(["7", "2051", "R003"], Code.INVALID_ACCOUNT),
    **dict.fromkeys(["2020", "R002"], Code.INVALID_REQUEST),
    "14": Code.DECLINED,
    "2043": Code.AUTH,
}

# `TransactionStatus`, in a status query's result. It gives no cause.
_LIVE = dict.fromkeys(["Initiated", "Authorized", "Pending Authorized"])
_ENDED = {"Declined": Code.TRANSIENT, "Expired": Code.TRANSIENT, "Cancelled": Code.DECLINED}


def _values(key: str) -> str:
    return f"to_array(Result.ResultParameters.ResultParameter)[?Key=='{key}'].Value"


def parameter(key: str) -> str:
    """A result's parameter, as JMESPath."""
    return f"({_values(key)} | [0])"


def _sole_parameter(key: str) -> str:
    """A key may repeat. Its values are joined, so that no rule matches on just one of them."""
    return f"join(', ', map(&to_string(@), {_values(key)}))"


_FIELDS = {
    "errorCode": "errorCode",
    "ResponseCode": "ResponseCode",
    "ResultCode": "Result.ResultCode",
    "ResultType": "Result.ResultType",
    "message": "errorMessage || ResponseDescription || Result.ResultDesc",
    "currency": "'KES'",
    "echo": "CommandID && 'request'",  # a request that timed out in the queue is posted back to us
}
_FINAL = {"ResultType": "0"}
_ECHO = Rule(Verdict.UNKNOWN, Code.TIMEOUT, http=[200], when={"echo": "request"})


def _turned_away(verdict: Verdict) -> list[Rule]:
    return [
        *(_invalid(field, verdict, Code.AUTH) for field in _OUR_SETTINGS),
        *by_value(verdict, "errorCode", _TURNED_AWAY, http=_CLIENT_ERRORS),
        *by_value(verdict, "errorCode", _THROTTLED, http=[429, 500]),
        *by_value(verdict, "ResponseCode", _NOT_TAKEN, http=[200]),
        *by_value(Verdict.UNKNOWN, "ResponseCode", _IN_DOUBT, http=[200]),
        Rule(Verdict.UNKNOWN, Code.AUTH, http=[401]),
    ]


def _invalid(field: str, verdict: Verdict, code: Code) -> Rule:
    return Rule(verdict, code, [400], {"errorCode": "400.002.02"}, contains={"message": f"Invalid {field}"})


def _results(verdict: Verdict, codes: _Codes, when: Mapping[str, str], *, confirm: bool = False) -> list[Rule]:
    return by_value(verdict, "ResultCode", codes, http=[200], when=when, confirm=confirm)


SEND = RuleTable(
    CallKind.SEND,
    {**_FIELDS, "reference": "OriginatorConversationID"},
    [
        Rule(Verdict.ACCEPTED, http=[200], when={"ResponseCode": "0"}),
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, http=[200], when={"ResponseCode": "15"}),
        # With any other message, this code is an internal error.
        Rule(
            Verdict.ACCEPTED,
            Code.DUPLICATE,
            http=[500],
            when={"errorCode": "500.002.1001"},
            contains={"message": "Duplicate OriginatorConversationID"},
        ),
        _invalid("PartyB", Verdict.REFUSED, Code.INVALID_ACCOUNT),
        *_turned_away(Verdict.REFUSED),
    ],
)

_ANSWERED = {**_FINAL, "ResultCode": "0"}
# The outer code and ids are the query's. The payout's are among the parameters.
CHECK = RuleTable(
    CallKind.CHECK,
    {
        **_FIELDS,
        "TransactionStatus": _sole_parameter("TransactionStatus"),
        "reference": _sole_parameter("OriginatorConversationID"),
        "partner_reference": parameter("ReceiptNo"),
        "amount": parameter("Amount"),
    },
    [
        Rule(Verdict.PAID, http=[200], when={**_ANSWERED, "TransactionStatus": "Completed"}),
        *by_value(Verdict.ACCEPTED, "TransactionStatus", _LIVE, http=[200], when=_ANSWERED),
        *by_value(Verdict.FAILED, "TransactionStatus", _ENDED, http=[200], when=_ANSWERED),
        Rule(Verdict.NOT_FOUND, http=[200], when={**_FINAL, "TransactionStatus": "", "ResultCode": "2033"}),
        Rule(Verdict.ASKED, http=[200], when={"ResponseCode": "0"}),
        Rule(Verdict.ASKED, http=[200], when={"ResultType": "1"}),
        *_results(Verdict.UNKNOWN, _ANY_REQUEST_FAILED | _IN_DOUBT | {"SFC_IC0003": Code.INVALID_REQUEST}, {}),
        *_turned_away(Verdict.UNKNOWN),
        _ECHO,
    ],
)

# A payout's result names a QueueTimeoutURL, and a status query's names an Occasion. Some name both, or neither.
_NAMED = "to_array(Result.ReferenceData.ReferenceItem)[].Key"
_NAMES_QUEUE = f"contains({_NAMED}, 'QueueTimeoutURL')"
_NAMES_OCCASION = f"(contains({_NAMED}, 'Occasion') || contains({_NAMED}, 'Occassion'))"
_QUERY_PARAMETERS = " || ".join(map(parameter, ["TransactionStatus", "ReceiptNo", "AccountBalance", "BOCompletedTime"]))
_ABOUT = (
    f"(({_QUERY_PARAMETERS}) && 'query')"
    " || (!(Result.OriginatorConversationID) && 'nothing')"
    f" || ({parameter('TransactionReceipt')} && 'payment')"
    f" || ({_NAMES_OCCASION} && !({_NAMES_QUEUE}) && 'query')"
    " || 'request'"
)
_OWN = {**_FINAL, "about": "request"}

CALLBACK = RuleTable(
    CallKind.CALLBACK,
    {
        **_FIELDS,
        "about": _ABOUT,
        "surely_ours": f"{_NAMES_QUEUE} && !{_NAMES_OCCASION}",
        "reference": "Result.OriginatorConversationID || OriginatorConversationID",
        "partner_reference": parameter("TransactionReceipt"),
        "amount": parameter("TransactionAmount"),
    },
    [
        Rule(Verdict.PAID, http=[200], when={**_FINAL, "about": "payment", "ResultCode": "0"}),
        Rule(Verdict.UNKNOWN, http=[200], when={"ResultType": "1"}),  # more is to follow
        # It is the copy that failed. The original may have paid.
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, http=[200], when={**_OWN, "ResultCode": "15"}),
        *_results(Verdict.FAILED, _PAYMENT_FAILED, _OWN),
        *_results(Verdict.FAILED, _ANY_REQUEST_FAILED, {**_OWN, "surely_ours": "true"}),
        *_results(Verdict.FAILED, _ANY_REQUEST_FAILED | _UNDOCUMENTED_FAILURES, _OWN, confirm=True),
        *_results(Verdict.UNKNOWN, _IN_DOUBT, _OWN),
        _ECHO,
    ],
)
