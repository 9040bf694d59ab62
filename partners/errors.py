"""The error codes that all partners share, and the typed error that carries one."""

from enum import StrEnum


class FaultOwner(StrEnum):
    PARTNER = "partner"
    RECIPIENT = "recipient"
    US = "us"
    NOBODY = "nobody"
    NOT_KNOWN = "not known"


class ErrorCode(StrEnum):
    """Why a call went wrong. Whether the money moved is a separate question, answered by the verdict."""

    TRANSIENT = "transient"
    PARTNER_OUTAGE = "partner_outage"
    TIMEOUT = "timeout"
    UNRECOGNISED = "unrecognised"
    RATE_LIMIT = "rate_limit"
    DUPLICATE = "duplicate"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    INVALID_ACCOUNT = "invalid_account"
    RECIPIENT_LIMIT = "recipient_limit"
    INVALID_REQUEST = "invalid_request"
    DECLINED = "declined"
    AUTH = "auth"
    FATAL = "fatal"

    @property
    def fault(self) -> FaultOwner:
        return _MEANINGS[self][0]

    @property
    def meaning(self) -> str:
        return _MEANINGS[self][1]


# The signs that a partner is down.
OUTAGE_CODES = (ErrorCode.PARTNER_OUTAGE, ErrorCode.TIMEOUT)

_MEANINGS = {
    ErrorCode.TRANSIENT: (FaultOwner.PARTNER, "The partner had a temporary fault."),
    ErrorCode.PARTNER_OUTAGE: (FaultOwner.PARTNER, "The partner, or the network behind it, was down."),
    ErrorCode.TIMEOUT: (FaultOwner.PARTNER, "No reply came in time."),
    ErrorCode.UNRECOGNISED: (FaultOwner.NOT_KNOWN, "No rule recognises the partner's reply."),
    ErrorCode.RATE_LIMIT: (FaultOwner.US, "The partner asked us to slow down."),
    ErrorCode.DUPLICATE: (FaultOwner.NOBODY, "The partner already had this transfer."),
    ErrorCode.INSUFFICIENT_FUNDS: (FaultOwner.US, "Our float with the partner was too low."),
    ErrorCode.INVALID_ACCOUNT: (FaultOwner.RECIPIENT, "The recipient's account was not found."),
    ErrorCode.RECIPIENT_LIMIT: (FaultOwner.RECIPIENT, "The recipient's account has reached a limit."),
    ErrorCode.INVALID_REQUEST: (FaultOwner.US, "The partner does not take this amount, currency or field."),
    ErrorCode.DECLINED: (FaultOwner.RECIPIENT, "The payment was declined, and that is final."),
    ErrorCode.AUTH: (FaultOwner.US, "The partner refused our credentials or permissions."),
    ErrorCode.FATAL: (FaultOwner.US, "Payout Desk hit a bug of its own."),
}


class PartnerError(Exception):
    """What went wrong with one call, in the same terms for every partner."""

    def __init__(self, code: ErrorCode, message: str = "", *, retry_after: float | None = None, raw: str = "") -> None:
        self.code = code
        self.message = message or code.meaning
        self.retry_after = retry_after
        self.raw = raw
        self.status: int | None = None  # of the raw reply, where no reading goes with it
        super().__init__(f"{code}: {self.message}")
