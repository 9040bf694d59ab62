"""NIBSS Instant Payments response codes (Nigeria)."""

from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Rule, by_value

_OF_THE_TRANSFER = {
    "05": Code.DECLINED,  # do not honour
    "06": Code.INVALID_ACCOUNT,  # dormant
    "07": Code.INVALID_ACCOUNT,
    "08": Code.INVALID_ACCOUNT,  # in another name
    "13": Code.INVALID_REQUEST,  # the amount
    "34": Code.DECLINED,  # suspected fraud
    "51": Code.INSUFFICIENT_FUNDS,
    "61": Code.RECIPIENT_LIMIT,
    "65": Code.RECIPIENT_LIMIT,
    "69": Code.TRANSIENT,  # a block on the amount failed
    "70": Code.TRANSIENT,  # and its release
    "71": Code.INVALID_REQUEST,  # no mandate
}
# A status query can earn these itself, which says nothing of the transfer.
_OF_ANY_REQUEST = {
    **dict.fromkeys(("03", "57", "58", "63"), Code.AUTH),
    **dict.fromkeys(("12", "14", "15", "16", "17", "18", "30"), Code.INVALID_REQUEST),
    "92": Code.TRANSIENT,  # routing
}
# 01, 21, 25 and 35 leave it open too. Partners differ on them, so they have no rule and a person looks.
_IN_DOUBT = {"68": Code.TIMEOUT, "97": Code.TIMEOUT, "91": Code.PARTNER_OUTAGE, "96": Code.PARTNER_OUTAGE}

_OK = range(200, 300)
_ANY_CALL = [
    Rule(Verdict.ACCEPTED, http=_OK, when={"status": "09"}),
    *by_value(Verdict.ACCEPTED, "status", dict.fromkeys(("26", "94"), Code.DUPLICATE)),
    *by_value(Verdict.UNKNOWN, "status", _IN_DOUBT),
    *by_value(Verdict.FAILED, "status", _OF_THE_TRANSFER, http=_OK),
]
_PAID = Rule(Verdict.PAID, http=_OK, when={"status": "00"})
_UNASKED = by_value(Verdict.FAILED, "status", _OF_ANY_REQUEST, http=_OK)

RULES = {
    CallKind.SEND: [
        Rule(Verdict.ACCEPTED, http=_OK, when={"status": "00"}),  # at some banks it confirms only the debit
        *_ANY_CALL,
        *_UNASKED,
        *by_value(Verdict.REFUSED, "status", _OF_THE_TRANSFER | _OF_ANY_REQUEST, http=CLIENT_ERRORS),
    ],
    CallKind.CHECK: [_PAID, *_ANY_CALL],
    CallKind.CALLBACK: [_PAID, *_ANY_CALL, *_UNASKED],
}
