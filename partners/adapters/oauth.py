"""Reads the reply to a request for an OAuth 2 access token."""

from contextlib import suppress
from typing import Annotated

import msgspec

from partners.errors import ErrorCode, PartnerError
from partners.readings import CallKind, Verdict
from partners.rules import Response, Rule, RuleTable
from partners.settings import DAY_SECONDS

_REFUSALS = RuleTable(
    CallKind.CHECK,
    {"message": "error_description || errorMessage || error || message"},
    [Rule(Verdict.NEVER_SENT, ErrorCode.AUTH, http=[400, 401, 403])],
)


class Token(msgspec.Struct, frozen=True):
    value: str
    lasts_seconds: float


class _Granted(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(min_length=1)]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] | None = None


def read_token(response: Response, usual_seconds: float = 3600) -> Token:
    """`usual_seconds` is its life where the reply names none. Raises `PartnerError`."""
    if response.status == 200:
        with suppress(ValueError):
            granted = msgspec.json.decode(response.body, type=_Granted, strict=False)
            return Token(granted.access_token, min(granted.expires_in or usual_seconds, DAY_SECONDS))
    raise _REFUSALS.read(response).error or PartnerError(ErrorCode.UNRECOGNISED)
