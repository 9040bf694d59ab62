"""Everything that can happen to a payout."""

from datetime import datetime

from msgspec import Struct

from partners.readings import CallKind, Reading
from payouts.policy.snapshot import OpenDecision
from payouts.policy.states import State


class Review(Struct, frozen=True):
    """Nothing new, but the time or the partners may have changed. A new payout starts with this."""


class Due(Struct, frozen=True):
    """A worker has room for one call at this partner. `kind` is the lane that the room is in."""

    kind: CallKind
    partner: str


class Reply(Struct, frozen=True, kw_only=True):
    """A finished call: ours, a partner's callback, or one that a watched sender reports."""

    id: str
    partner: str
    transfer: str  # the reference that the partner knows
    kind: CallKind
    began_at: datetime
    ended_at: datetime
    reading: Reading
    authenticated: bool = True
    observation_id: str | None = None
    account: str = ""  # whom a watched sender was paying
    imported: bool = False


class CheckNow(Struct, frozen=True):
    actor: str


class Retry(Struct, frozen=True):
    actor: str
    seen_events: int | None = None  # the length of the history that the person was looking at


class Stop(Struct, frozen=True):
    state: State  # failed or cancelled
    actor: str
    note: str = ""
    seen_events: int | None = None


class Propose(Struct, frozen=True):
    decision: OpenDecision
    seen_events: int | None = None


class Approve(Struct, frozen=True):
    decision_id: str
    actor: str


class Reject(Struct, frozen=True):
    decision_id: str
    actor: str


Fact = Review | Due | Reply | CheckNow | Retry | Stop | Propose | Approve | Reject


class NotAllowedError(Exception):
    """What was asked for is not safe now. The message is for the person who asked."""
