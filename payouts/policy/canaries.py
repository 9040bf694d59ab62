"""What is known of where a partner's checks go, and of how far back they see.

A canary is a transfer that the partner is known to have. A check that finds it shows that the credentials open the
account that took it, and that the partner still remembers transfers of its age.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

from msgspec import Struct, field


class CanaryOutcome(StrEnum):
    FOUND = "found"
    MISSING = "missing"
    UNANSWERED = "unanswered"
    NONE_KNOWN = "none_known"  # the records have no transfer that would do


class CanaryHistory(Struct, frozen=True):
    """Of one partner. Credentials are named by a fingerprint, which also covers the address."""

    credentials: tuple[tuple[str, datetime], ...] = ()  # all that we have called it with, by when each was first used
    outcomes: Mapping[str, CanaryOutcome] = {}  # by `CanaryRow.key`
    remembers_days: int = 0  # the age of the oldest canary that it has found
    in_use: str = ""  # by this process, if it makes calls


class CanaryRow(Struct, frozen=True):
    """Asks for a canary to be checked. Payouts that need the same share a key, and so one check."""

    payout_id: str
    partner: str
    key: str
    due_at: datetime
    near: datetime
    credentials: str = ""  # to ask with; empty takes any
    # What the canary must be like.
    sent_with: str = ""
    sent_before: datetime | None = None  # with `sent_with`, this admits those whose credentials are not on record
    watched: bool | None = None
    age_days: int = 0


class NotFoundDoubt(StrEnum):
    """Why a "not found" proves nothing."""

    CREDENTIALS = "credentials"
    AGE = "age"
    CLOCK = "clock"

    @property
    def in_words(self) -> str:
        return {
            NotFoundDoubt.CREDENTIALS: "our credentials for it, or its address, have changed",
            NotFoundDoubt.AGE: "it may have forgotten a transfer this old",
            NotFoundDoubt.CLOCK: "our clock jumped, so the send may be newer than it looks",
        }[self]


class UnprovenNotFound(Struct, frozen=True, omit_defaults=True):
    """The latest "not found" of a payout, where it was not believed."""

    partner: str
    reference: str
    why: NotFoundDoubt
    since: datetime
    ask_at: datetime
    canary: CanaryOutcome | None = field(default=None, name="witness")
