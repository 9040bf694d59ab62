"""How an account call went, as it is stored for a balance or a step of a connection test."""

from typing import Any, Self

import msgspec

from partners.errors import ErrorCode, PartnerError
from partners.readings import Reading, Verdict


class AccountCallResult(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Its text holds no secret."""

    code: ErrorCode | None = None
    message: str = ""
    verdict: Verdict | None = None
    status: int | None = None
    body: str = ""
    applies: bool = True  # false where the partner has no such thing as was asked for
    is_missed: bool = False  # its time ran out

    @classmethod
    def of_error(cls, error: PartnerError) -> Self:
        return cls(code=error.code, message=error.message, status=error.status, body=error.raw)

    @classmethod
    def of_reading(cls, reading: Reading) -> Self:
        message = reading.error.message if reading.error else ""
        return cls(
            code=reading.code, message=message, verdict=reading.verdict, status=reading.status, body=reading.body
        )

    @classmethod
    def load(cls, stored: object) -> Self | None:
        return None if stored is None else msgspec.convert(stored, cls)

    @property
    def stored(self) -> Any:
        return msgspec.to_builtins(self)


MISSED = AccountCallResult(code=ErrorCode.TIMEOUT, message="No answer came in time.", is_missed=True)
