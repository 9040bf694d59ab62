"""Everything that can happen to a payout."""

from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct

from partners.errors import ErrorCode
from partners.readings import CallKind, Reading, Verdict
from payouts.policy.snapshot import HistoryRow, OpenDecision
from payouts.policy.states import LineKind, Reason, State


class Reevaluate(Struct, frozen=True):
    """Nothing new, but the time or the partners may have changed. A new payout starts with this."""


class HoldForApproval(Struct, frozen=True):
    """A new payout that waits for approval starts with this instead."""

    why: Reason
    batch: int | None = None
    limit: Decimal | None = None
    key: int | None = None


class CallSlot(Struct, frozen=True):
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
    provider: str = ""  # and on which network
    imported: bool = False
    timed: bool = True  # false where a watched sender did not say how long it took
    rereads: str | None = None  # the stored call that this is a new reading of
    float_is_held: bool = False  # where it lacks funds: an earlier refusal has already held the wallet
    only_prompts: bool = False  # an unauthenticated callback that is not kept as a call

    @property
    def lacks_funds(self) -> bool:
        return self.reading.code is ErrorCode.INSUFFICIENT_FUNDS


class Rereads(Struct, frozen=True):
    """New readings of stored calls that no rule had recognised. Each keeps its call's times and authentication."""

    replies: tuple[Reply, ...]
    since: datetime  # when the rules changed
    # By transfer, when the partner last gave what looks like an answer, and which still no rule recognises.
    unread_at: dict[str, datetime] = {}
    withdrawn: tuple[Reply, ...] = ()  # new readings of calls that a rule which is now gone had read otherwise
    unfounded: dict[str, tuple[Verdict, ...]] = {}  # by transfer, the verdicts that rested on those calls alone


class MatchedLine(Struct, frozen=True, kw_only=True):
    """A line of a statement. Its amounts have no sign."""

    kind: LineKind
    amount: Decimal
    currency: str
    sent_amount: Decimal | None = None
    sent_currency: str | None = None
    day: date
    latest: datetime  # its time, or the end of its day
    where: str  # the file and the row
    partner_reference: str = ""
    is_other_account: bool = False
    is_past_refund: bool = False  # statements cover the time in which the vendor would have refunded it


class StatementLines(Struct, frozen=True):
    """Every line that the partner's statements have of one transfer, oldest first."""

    transfer: int
    lines: tuple[MatchedLine, ...]


class MatchedStatus(Struct, frozen=True, kw_only=True):
    """What a status report says of a transfer: accepted, paid or failed."""

    report: int
    is_trusted: bool  # no one person could have made it up
    verdict: Verdict
    code: ErrorCode | None = None
    reason: str = ""  # the partner's first code
    words: str
    where: str  # the file and the row
    message: str = ""  # the id of the payment file that it answers
    earliest: datetime | None  # it was said between these two times
    latest: datetime
    received_at: datetime  # when its report reached us
    amount: Decimal | None = None
    currency: str = ""
    is_other_account: bool = False


class ReportedStatuses(Struct, frozen=True):
    """Every status that the partner's reports have of one transfer, oldest first."""

    transfer: int
    statuses: tuple[MatchedStatus, ...]


class HistoryTransfer(Struct, frozen=True):
    partner: str
    reference: str
    account: str
    rows: tuple[HistoryRow, ...]  # oldest first
    provider: str = ""


class LoadHistory(Struct, frozen=True):
    """All that one of the company's exports has of the payout."""

    load: int
    transfers: tuple[HistoryTransfer, ...]


class WithdrawHistory(Struct, frozen=True):
    load: int


class OperatorAction(Struct, frozen=True, kw_only=True):
    """Something that a person asks for."""

    reason: str = ""
    seen: str | None = None  # the payout's version token when it was shown to them


class CheckNow(OperatorAction, frozen=True):
    actor: str


class Retry(OperatorAction, frozen=True):
    actor: str
    partner: str = ""  # another one to send through


class Release(OperatorAction, frozen=True):
    actor: str
    batch: int | None = None  # the payout file that was approved


class MoveToPartner(OperatorAction, frozen=True):
    actor: str
    partner: str


class NeverSend(OperatorAction, frozen=True):
    """The sender was refunded. Checks go on."""

    actor: str


class MakeCurrent(OperatorAction, frozen=True):
    """It is imported history no longer, so its sender may be told to act."""

    actor: str


class ClaimResend(OperatorAction, frozen=True):
    actor: str
    id: str = ""


class AskBack(OperatorAction, frozen=True):
    """A recall of a payout that went to the wrong account."""

    actor: str


class WithdrawRecall(OperatorAction, frozen=True):
    actor: str


class NoteReplacement(OperatorAction, frozen=True):
    """Another payout pays the right account in a recalled one's place, so its sender is owed no refund."""

    actor: str
    reference: str  # empty where none does after all


class Stop(OperatorAction, frozen=True):
    state: State  # failed or cancelled
    actor: str


class Propose(OperatorAction, frozen=True):
    decision: OpenDecision
    alone: bool = False  # two-person approval is switched off
    transfer: int | None = None  # where the evidence names one
    in_bulk: bool = False


class Approve(OperatorAction, frozen=True):
    """`payouts.approvals` has seen to it that this is a second person. A name cannot show that."""

    decision_id: str
    actor: str


class Reject(OperatorAction, frozen=True):
    decision_id: str
    actor: str
    is_own: bool = False  # its proposer withdraws it
    is_agreed: bool = False  # a second person has approved its bulk action


PartnerNews = Reply | Rereads | StatementLines | ReportedStatuses
HistoryFact = LoadHistory | WithdrawHistory
OperatorFact = (
    Release
    | CheckNow
    | Retry
    | MoveToPartner
    | NeverSend
    | MakeCurrent
    | ClaimResend
    | AskBack
    | WithdrawRecall
    | NoteReplacement
    | Stop
    | Propose
    | Approve
    | Reject
)
Fact = Reevaluate | HoldForApproval | CallSlot | PartnerNews | HistoryFact | OperatorFact


class NotAllowedError(Exception):
    """What was asked for is not safe now. The message is for the person who asked."""
