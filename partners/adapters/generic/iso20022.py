"""ISO 20022 transaction statuses, with the reason codes of rejections and returns."""

from collections.abc import Sequence

from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Rule, by_value


def _codes(*groups: tuple[Code | None, str]) -> dict[str, Code | None]:
    return {word: code for code, words in groups for word in words.split()}


# ACSC is settlement on the sender's side only. BLCK (frozen) and PART (of a group) have no rule, so a person looks.
_LIVE = _codes((None, "RCVD ACTC PATC ACCP ACFC ACFW ACWC PDNG ACSP ACPD ACWP ACSC ACIS"))
_PAID = _codes((None, "ACCC CPUC"))
_IN_TRANSIT = _codes((None, "G000 G001 G002 G003 G004 G005 G006"))

_OF_THE_PAYMENT = _codes(
    (Code.INVALID_ACCOUNT, "AC01 AC03 AC04 AC07 AC14 BE01 BE04 BE06 RC04 CNOR"),
    (Code.DECLINED, "AC06 AG01 AG03 BE05 MD07 MS02 RR04 FR01 FRAD CUST FOCR"),
    (Code.INSUFFICIENT_FUNDS, "AM04"),
    (Code.INVALID_REQUEST, "AM01 AM02 AM03 AM06 AM09 AM11 AM12 AM13 AM14 AM23 RR01 RR02 RR03"),
    (Code.TRANSIENT, "AB02 AB04 ED05"),
)
# A bank can reject an enquiry for these too, which says nothing of the payment.
_OF_ANY_MESSAGE = _codes(
    (Code.AUTH, "AC02 AC05 AC13 DNOR"),
    (Code.INVALID_REQUEST, "RC01 AGNT AG02 DT01 FF01 FF05"),
    (Code.TRANSIENT, "TM01 AB09 AB10 FF10"),
    (Code.PARTNER_OUTAGE, "AB07 AB08 ED06"),
    (Code.UNRECOGNISED, "MS03 NARR"),
)
_DUPLICATES = _codes((Code.DUPLICATE, "AM05 DUPL DU01 DU02 DU03 DU04 DU05 RF01"))
_TIMEOUTS = _codes((Code.TIMEOUT, "AB01 AB03 AB05 AB06 AB11"))  # an intermediary may mean its own
_ONLY_REJECTIONS = "AG03 AC05 AM11 AM12 AM13 AM14 AM23 FF01 FF10 FRAD AB02 AB04 AB07 AB08 AB09 AB10 ED06"
_RETURNS = dict.fromkeys(each for each in _OF_THE_PAYMENT | _OF_ANY_MESSAGE if each not in _ONLY_REJECTIONS.split())

REJECTIONS = ("RJCT", "CANC")
STATUSES = frozenset((*_LIVE, *_PAID, *REJECTIONS, "BLCK", "PART"))
_REASONS = _OF_THE_PAYMENT | _OF_ANY_MESSAGE | _DUPLICATES | _TIMEOUTS


def reason_in(text: str) -> str:
    """The reason code that a text is, or begins with as in "CNOR: Bank is not registered". Empty if there is none."""
    code = text.partition(":")[0].partition(" - ")[0].strip().upper()
    return code if code in _REASONS else ""


def read_status(status: str, reasons: Sequence[str]) -> tuple[Verdict, Code | None]:
    """Of a transaction in a status report. The first reason that we know gives a rejection its error code."""
    if status not in REJECTIONS:
        return Verdict.PAID if status in _PAID else Verdict.ACCEPTED if status in _LIVE else Verdict.UNKNOWN, None
    for undecided in (_DUPLICATES, _TIMEOUTS):
        if code := next(filter(None, map(undecided.get, reasons)), None):
            return Verdict.UNKNOWN, code
    if status == "CANC":
        return Verdict.FAILED, Code.DECLINED
    codes = (_OF_THE_PAYMENT.get(reason) or _OF_ANY_MESSAGE.get(reason) for reason in reasons)
    return Verdict.FAILED, next((code for code in codes if code not in (None, Code.UNRECOGNISED)), Code.UNRECOGNISED)


_OK = range(200, 300)
# Any return overrules the status beside it, even one whose reason has no rule.
_UNRETURNED = {"return_reason": ""}
_REJECTED = {**_UNRETURNED, "status": "RJCT"}

_ANY_CALL = [
    *by_value(Verdict.RETURNED, "return_reason", _RETURNS, http=_OK),
    *by_value(Verdict.ACCEPTED, "return_reason", _DUPLICATES, http=_OK),  # a copy came back, and not the original
    *by_value(Verdict.PAID, "status", _PAID, http=_OK, when=_UNRETURNED),
    *by_value(Verdict.ACCEPTED, "status", _LIVE, http=_OK, when=_UNRETURNED),
    *by_value(Verdict.ACCEPTED, "reason", _IN_TRANSIT, http=_OK, when={**_UNRETURNED, "status": ""}),
    Rule(Verdict.FAILED, Code.DECLINED, http=_OK, when={**_UNRETURNED, "status": "CANC"}, confirm=True),
    *by_value(Verdict.ACCEPTED, "reason", _DUPLICATES, when=_REJECTED),
    *by_value(Verdict.UNKNOWN, "reason", _TIMEOUTS, when=_REJECTED),
    *by_value(Verdict.FAILED, "reason", _OF_THE_PAYMENT, http=_OK, when=_REJECTED),
]
_UNASKED = by_value(Verdict.FAILED, "reason", _OF_ANY_MESSAGE, http=_OK, when=_REJECTED)

RULES = {
    CallKind.SEND: [
        *_ANY_CALL,
        *_UNASKED,
        *by_value(Verdict.REFUSED, "reason", _OF_THE_PAYMENT | _OF_ANY_MESSAGE, http=CLIENT_ERRORS, when=_REJECTED),
    ],
    # "Never received" is final only after the scheme's deadline, which is the partner's setting.
    CallKind.CHECK: [*_ANY_CALL, Rule(Verdict.NOT_FOUND, http=range(200, 500), when={**_REJECTED, "reason": "AG09"})],
    CallKind.CALLBACK: [*_ANY_CALL, *_UNASKED],
}
