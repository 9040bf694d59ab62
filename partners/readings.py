"""What a reply means: a verdict on the money and, where something went wrong, a typed error."""

from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

from partners.errors import ErrorCode, PartnerError

NO_REPLY = "No reply"
SENDERS_OWN = "the sender's own reading"  # in place of a rule's name
_SHAPES = {"": "empty", "<": "HTML or XML", "{": "JSON", "[": "JSON"}  # by a body's first character


class CallKind(StrEnum):
    SEND = "send"
    CHECK = "check"
    CALLBACK = "callback"


class Verdict(StrEnum):
    NEVER_SENT = "never_sent"
    REFUSED = "refused"
    ACCEPTED = "accepted"
    PAID = "paid"
    FAILED = "failed"
    RETURNED = "returned"
    NOT_FOUND = "not_found"
    ASKED = "asked"
    UNKNOWN = "unknown"


class Reading(Struct, frozen=True):
    verdict: Verdict
    error: PartnerError | None = None
    rule: str = ""
    confirm: bool = False  # the vendor's word is weak here, so one more check should follow
    status: int | None = None
    body: str = ""
    partner_reference: str = ""
    # What the reply says was paid, where it says so.
    amount: Decimal | None = None
    currency: str = ""
    account: str = ""
    suspects_float: bool = False  # the cause may be a lack of funds, so the balance is read before the next send

    @property
    def code(self) -> ErrorCode | None:
        return self.error.code if self.error else None

    @property
    def kind(self) -> str:
        """What replies that went wrong in the same way have in common. It quotes the rule, and never the body."""
        if self.error is None:
            return ""
        if self.status is None:
            return "No raw reply" if self.rule else "Not sent" if self.verdict is Verdict.NEVER_SENT else NO_REPLY
        _, is_by_value, value = self.rule.rpartition("=")
        if not is_by_value or value == "none":
            value = _SHAPES.get(self.body.lstrip()[:1], "text")
        return f"HTTP {self.status}, {value}"


def possible_verdict(kind: CallKind, verdict: Verdict, code: ErrorCode | None) -> Verdict:
    """Overrules a verdict that its code or its kind of call cannot support."""
    if code is ErrorCode.DUPLICATE:
        return Verdict.ACCEPTED
    if verdict is Verdict.REFUSED and code is ErrorCode.UNRECOGNISED:
        return Verdict.UNKNOWN
    if verdict in (Verdict.NEVER_SENT, Verdict.REFUSED, Verdict.FAILED) and code is ErrorCode.TIMEOUT:
        return Verdict.UNKNOWN
    if verdict in (Verdict.NOT_FOUND, Verdict.ASKED) and kind is not CallKind.CHECK:
        return Verdict.UNKNOWN
    return verdict
