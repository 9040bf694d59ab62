from datetime import date
from typing import Any

import msgspec

from payouts.policy.snapshot import Recipient


class ActionInput(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person gave with an action. Each action's form asks for a part of it."""

    seen: str | None = None
    reason: str = ""
    evidence: str = ""
    attachment: str | None = None
    written_word: bool = False
    partner_reference: str = ""
    transfer: int | None = None
    recipient: Recipient | None = None
    partner: str = ""
    decision: str = ""
    assignee: str = ""
    ticket: str = ""
    chase_on: date | None = None

    @classmethod
    def of(cls, *parts: dict[str, Any]) -> "ActionInput":
        return msgspec.convert({name: value for part in parts for name, value in part.items()}, cls)

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))
