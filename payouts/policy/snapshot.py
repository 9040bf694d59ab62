"""Everything known of one payout. A field's encoded name is its column or JSON key in the database."""

import base64
import hmac
from copy import copy
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Struct, field
from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.policy.canaries import UnprovenNotFound
from payouts.policy.states import (
    REFUNDABLE,
    Debit,
    DecisionKind,
    DiscrepancyKind,
    Reason,
    ResendWith,
    State,
    TransferOutcome,
)

NO_TRANSFER = 0  # the number on a search's call that found none

# A transfer that its partner never took leaves no trace there. A search after a restore looks this many numbers past
# the last that it knows of, so no payout may have more of them in a row.
MAX_UNTRACED = 8


class Send(Struct, frozen=True, omit_defaults=True):
    began_at: datetime
    over_at: datetime  # when it ended or, until it has, when its lease runs out
    ended: bool = False
    verdict: Verdict | None = None  # None while it is in flight
    code: ErrorCode | None = None
    reply: str = ""  # its kind, where something went wrong
    reported_at: datetime | None = None  # by our own clock, for a watched sender's send that is in doubt
    credentials: str = ""  # the fingerprint of ours, where that is on record
    is_loaded: bool = False  # it is known only from rows of history, so it has no call

    @property
    def surely_over_at(self) -> datetime:
        """A watched sender's clock may be slow."""
        return max(self.over_at, self.reported_at or self.over_at)

    @property
    def surely_began_after(self) -> datetime:
        """Or fast."""
        return min(self.began_at, self.reported_at or self.began_at)


class StatementEvidence(Struct, frozen=True, omit_defaults=True):
    """What statements have done to a transfer, so that it is done once and can be taken back."""

    lines: int = 0
    # The transfer's when they were applied. Once that changes they are applied again.
    outcome: TransferOutcome = TransferOutcome.OPEN
    paid_at: datetime | None = None  # when they made it paid
    is_confirmed: bool = False  # the partner or two people say that it is paid too
    was_disputed: bool = False  # it turned out paid, and we had had it as unpaid
    debit: Debit | None = None
    debited_at: datetime | None = None  # when that was last news, until two people overrule it
    mismatch_at: datetime | None = None
    returned: bool = False  # they show the money back
    returned_amount: Decimal | None = None  # where that is less than the payout's
    was_first_with_return: bool = False  # we still had it as paid
    repaid_at: datetime | None = None  # when they showed a payment after the return of a transfer that is returned
    told_of_return: bool = False  # they alone made it returned, as 0.1.0 let them
    findings: tuple[tuple[DiscrepancyKind, int], ...] = ()  # each with its occurrence


class EarlierFailure(Struct, frozen=True, array_like=True):
    """Of an earlier send under the same reference."""

    at: datetime
    checked_at: datetime | None
    code: ErrorCode | None
    reply: str


class ReportEvidence(Struct, frozen=True, omit_defaults=True):
    """What status reports have done to a transfer, so that it is done once and can be taken back."""

    reports: tuple[int, ...] = ()  # that have been applied
    says_paid: bool = False
    # These three are set only while nothing else bears them out.
    is_acknowledged: bool = False
    paid_at: datetime | None = None
    rejected_by: int = 0
    earlier_failure: EarlierFailure | None = None  # that the rejection took the place of
    overruled: tuple[int, ...] = ()  # reports whose rejections a withdrawn one had kept from counting
    findings: tuple[DiscrepancyKind, ...] = ()


class HistoryRow(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What a company's export says of a transfer. It is stored as an array, since there are millions."""

    load: int  # the import that brought it
    row: int
    status: Verdict  # `accepted` for pending
    sent_at: datetime
    finished_at: datetime | None = None
    receipt: str = ""
    code: ErrorCode | None = None
    error: str = ""  # in the export's words
    is_timed: bool = True  # false where its times are mere days, or one and the same


class Evidence(Struct, omit_defaults=True):
    """What is known of a transfer. A check is dated from when it began: that is all that it can vouch for."""

    sends: tuple[Send, ...] = ()
    acknowledged_at: datetime | None = None  # the latest reply showing that the partner has it
    first_acknowledged_at: datetime | None = None
    accepted_checked_at: datetime | None = None
    not_found_at: datetime | None = None
    first_not_found_at: datetime | None = None
    not_found_with: str = ""  # the credentials that the latest was asked with

    paid_at: datetime | None = None  # by the first reply that said so
    paid_checked_at: datetime | None = None
    mismatch_at: datetime | None = None  # "paid", but for another amount, currency or account
    returned: bool = False
    returned_amount: Decimal | None = None  # where the partner said that it is less than the payout's

    first_failed_at: datetime | None = None
    failed_at: datetime | None = None
    failed_checked_at: datetime | None = None
    failure_reply: str = ""
    read_failure_twice: bool = False
    decided_unpaid_at: datetime | None = None  # by two people, until news arrives that they had not seen
    unchecked_since: datetime | None = None  # its watched sender says that it is unpaid, and our own check has yet to
    return_reported: bool = False  # by its watched sender
    refusal_relayed: bool = False  # its watched sender passed on the partner's own callback, and a rule read "failed"
    unfounded: tuple[Verdict, ...] = ()  # only a rule that is gone read these. The next check repeats or ends them.
    unfounded_at: datetime | None = None

    last_reply_at: datetime | None = field(default=None, name="heard_at")  # the schedule of checks counts from here
    checks: int = 0  # since the last send
    asked_at: datetime | None = None  # the latest check
    checked_at: datetime | None = None  # the latest check that is over, well or badly
    answer: Verdict | None = None  # and what it said
    answered_at: datetime | None = None  # the latest check that was understood
    misses: int = 0  # our checks that have failed in a row, since people last acted
    prompted_at: datetime | None = None  # a check is owed that begins after this
    # Not set by a line that plainly agrees with us.
    statements: StatementEvidence | None = field(default=None, name="stated")
    reports: ReportEvidence | None = None  # not set by an acceptance that is no news
    history: tuple[HistoryRow, ...] = ()
    outranks_history: bool = False  # the partner or the sender has had a word on how it ended, which no row changes

    @property
    def short_return(self) -> Decimal | None:
        """The least that anyone says came back, where that is not the whole."""
        told = [self.returned_amount, self.statements.returned_amount if self.statements else None]
        return min(filter(None, told), default=None)

    @property
    def short_recall(self) -> Decimal | None:
        """The same for a recall. A reply may tell of just one of its parts, so a statement's figure counts first."""
        return self.statements.returned_amount if self.statements and self.statements.returned else self.returned_amount

    def update_statements(self, **changes: object) -> StatementEvidence:
        self.statements = replace(self.statements or StatementEvidence(), **changes)
        return self.statements

    def update_reports(self, **changes: object) -> ReportEvidence:
        self.reports = replace(self.reports or ReportEvidence(), **changes)
        return self.reports


class Milestones(Struct, frozen=True, omit_defaults=True):
    began_at: datetime | None = None
    outcome: TransferOutcome = TransferOutcome.OPEN
    is_owed: bool = False  # the partner answers for whether it is paid in time
    final_at: datetime | None = None
    unsure_at: datetime | None = None
    sure_at: datetime | None = None
    is_timed: bool = True  # false where nobody knows when it ended, so `final_at` is no measure of the partner


class Transfer(Struct, kw_only=True):
    payout_id: str
    number: int
    watched: bool = False
    partner: str
    reference: str
    short_reference: str = ""
    account: str
    provider: str | None = None  # the network that it was sent to; None where only the payout's is known
    provider_code: str = ""
    opened_at: datetime
    closed: bool = False
    failure_code: ErrorCode | None = None
    partner_reference: str = ""
    evidence: Evidence = field(default_factory=Evidence)
    milestones: Milestones = Milestones()
    loaded_by: int | None = None  # the import that added it


class Recipient(Struct, frozen=True):
    name: str
    country: str
    method: str
    account: str
    provider: str = ""
    details: dict[str, Any] = {}


class Lease(Struct, frozen=True, omit_defaults=True):
    kind: CallKind
    transfer: int
    began_at: datetime
    until: datetime
    # Set for a search's check, since the records may have no such transfer.
    partner: str = ""
    reference: str = ""
    credentials: str = ""


class LookupCursor(Struct, frozen=True, omit_defaults=True):
    """How far a search has got at one partner."""

    number: int = 1  # every lower one has been answered
    ask_at: datetime | None = None
    misses: int = 0  # checks in a row that have told nothing
    missed_at: datetime | None = None  # when the last of those began
    rounds: int = 0  # finished before this one, where "not found" is never final
    began_at: datetime | None = None  # of this round


class DueLookup(NamedTuple):
    """A check to make of a transfer number that the records may lack. These sort soonest first."""

    at: datetime
    number: int
    is_elsewhere: bool  # two partners may share one account, and then the payout's own should be the one to find it
    partner: str


class RestoreSearch(Struct, frozen=True):
    """For transfers that a restore has taken out of the records."""

    since: datetime  # when its recovery began
    up_to: int  # the highest number that may have been used
    cursors: dict[str, LookupCursor] = field(default_factory=dict, name="places")  # by partner
    is_open: bool = True
    awaits_word: tuple[str, ...] = ()  # the partners whose "not found" is all that it still rests on
    first_since: datetime | None = None  # of an earlier search, whose findings no person has dealt with

    @property
    def unseen_since(self) -> datetime:
        """A failure that was first reported after this may have been refunded."""
        return self.first_since or self.since


class StartCheck(Struct, frozen=True):
    """The numbers that partners are asked for once the database has started, in case it is an old copy."""

    first: int
    up_to: int
    cursors: dict[str, LookupCursor] = field(default_factory=dict, name="places")  # by partner
    until: datetime | None = None  # set where it is brief: for a payout behind the head that was never tried


class StopRequest(Struct, frozen=True):
    """To fail or cancel a payout, once partners have said that they did not pay it."""

    state: State
    actor: str
    reason: str


class OpenDecision(Struct, frozen=True, kw_only=True):
    id: str
    kind: DecisionKind
    proposed_by: str
    reason: str = ""
    written_word: bool = False
    partner_reference: str = ""
    recipient: Recipient | None = None  # the corrected one
    code: ErrorCode | None = None  # why it was not paid, where the partner's written word says
    transfers: tuple[int, ...] = ()  # those that were in question when it was proposed
    proposed_at: datetime | None = None
    is_repeat: bool = False  # of an earlier "paid outside", which withdrawing this one does not take back
    corrects: bool = False  # a `paid` or a `returned` that nothing else had put in question
    approved_at: datetime | None = None


class ResendClaim(Struct, frozen=True, omit_defaults=True):
    """One worker of a watched sender has taken the right to resend. It lasts until that send is reported."""

    at: datetime
    until: datetime  # after this, the silence is doubt
    resend_with: ResendWith
    id: str = ""  # the worker's own, so that it can repeat its request


class ControlState(Struct, omit_defaults=True):
    """What the policy remembers of a payout, beyond its transfers."""

    lease: Lease | None = None
    decision: OpenDecision | None = None
    restore_search: RestoreSearch | None = field(default=None, name="search")
    start: int = 0  # the start of the database since which it is known to lack no transfer
    start_check: StartCheck | None = None
    stop_request: StopRequest | None = None
    unproven_not_found: UnprovenNotFound | None = field(default=None, name="disbelief")
    asked_with: dict[str, tuple[datetime, str]] = {}  # by partner, for a check that is to answer by callback
    retry_at: datetime | None = None
    retried_at: datetime | None = None  # when a person last gave it a new start
    halted: bool = False  # nothing more is sent until a person says so
    stopped: State | None = None
    refund_signalled: bool = False  # for good, whatever becomes of `stopped`
    refunded: bool = False  # its sender has had the money back, so no further ending asks for a refund
    ledger_refund_noted: bool = False  # the ledger has shown a refund, so only two people can send it again
    told_short_return: Decimal | None = None  # what callers were last told came back, where that was not the whole
    paid_withdrawn: bool = False  # callers were told that it was paid, so only two people can send it again
    resend_claim: ResendClaim | None = None
    said_paid_outside: bool = False  # outlasts a decision that lapses, since the money has gone all the same
    paid_outside: bool = False
    is_history: bool = False  # imported, until its sender sends it again or a person makes it current
    first_reported_at: datetime | None = None  # by our clock, once there has been a recovery to tell it from
    paged_transfers: int = 0  # how many a watched payout had when its sender was last reported
    hold: Reason | None = None  # nothing is sent until it is released
    held_by_limit: Decimal | None = None  # the ceiling or the daily total, as it was then
    held_from_key: int | None = None  # the API key that ordered it, where a limit held it
    batch: int | None = None  # the payout file that brought it
    awaits_float: bool = False  # it was refused by a wallet that was already held, so it waits with the rest
    kept_replies: dict[str, str] = {}  # that a bug has kept from being applied
    parked_reason: Reason | None = None  # its reason before it was parked
    recalled: int = 0  # the number of the paid transfer that we have asked to have back
    replaced_by: str = ""  # the reference of the payout that pays in its place, so that nobody refunds or resends it
    erased_at: datetime | None = None  # its personal data, so it is never sent again

    @property
    def in_restore_search(self) -> bool:
        return self.restore_search is not None and self.restore_search.is_open

    @property
    def is_said_to_be_paid(self) -> bool:
        return self.said_paid_outside or (self.decision is not None and self.decision.kind is DecisionKind.PAID)


def version_token(event_count: int, tries: int, reason: str | None) -> str:
    """Changes whenever someone who was about to act should look again. A check that tells nothing new keeps it."""
    return f"{event_count}:{tries}:{reason or ''}"


class Payout(Struct, kw_only=True):
    id: str
    reference: str
    amount: Decimal
    currency: str
    recipient: Recipient
    created_at: datetime
    watched: bool = False
    pinned_partner: str = ""
    narration: str = ""
    purpose: str = ""
    sender: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    expires_at: datetime | None = None
    fingerprint: str = ""
    counted_for_key: int | None = None  # the API key that ordered it, unless a limit held it
    loaded_by: int | None = None  # the import that added it

    version: int = 0  # 0 until it is stored
    event_count: int = 0
    tries: int = 0  # transfers and sends, since a resend need not change the state
    state: State = State.QUEUED
    reason: Reason | None = None
    error_code: ErrorCode | None = None
    reply: str | None = None  # the kind of reply that the error code came from
    partner: str | None = None
    resend_with: ResendWith | None = None
    overdue: bool = False
    send_at: datetime | None = None
    check_at: datetime | None = None
    check_partner: str | None = None
    control: ControlState = field(default_factory=ControlState, name="course")
    transfers: list[Transfer] = []
    is_refunded_in_ledger: bool = False  # read afresh with the payout, and not stored

    @property
    def version_token(self) -> str:
        return version_token(self.event_count, self.tries, self.reason)

    @property
    def last_number(self) -> int:
        return self.transfers[-1].number if self.transfers else 0

    @property
    def returned_amount(self) -> Decimal | None:
        if self.state is not State.RETURNED:
            return None
        came_back = [each for each in self.transfers if each.milestones.outcome is TransferOutcome.RETURNED]
        if not came_back:
            return self.amount
        last = came_back[-1]
        return (last.evidence.short_recall if self.is_recalled(last) else last.evidence.short_return) or self.amount

    @property
    def is_made_good(self) -> bool:
        """Its sender has had a refund or a replacement, so its ending asks for no refund."""
        return self.control.refunded or (bool(self.control.replaced_by) and self.state in REFUNDABLE)

    @property
    def is_refund_withdrawn(self) -> bool:
        """The ledger showed a refund, and no longer does. One person or one key can bring that about."""
        return self.control.ledger_refund_noted and not self.is_refunded_in_ledger

    @property
    def may_be_refunded(self) -> bool:
        return self.control.ledger_refund_noted or self.is_refunded_in_ledger

    def is_recalled(self, transfer: Transfer) -> bool:
        return self.control.recalled == transfer.number != NO_TRANSFER

    def transfer(self, number: int) -> Transfer:
        """The numbers have gaps where a restore lost transfers that no partner has."""
        for transfer in self.transfers:
            if transfer.number == number:
                return transfer
        raise IndexError(number)

    def find_transfer(self, partner: str, reference: str) -> Transfer | None:
        return next((each for each in self.transfers if (each.partner, each.reference) == (partner, reference)), None)

    def draft(self) -> "Payout":
        """A copy that can be changed without touching this one."""
        draft = copy(self)
        draft.control = copy(self.control)
        draft.transfers = [copy(transfer) for transfer in self.transfers]
        for transfer in draft.transfers:
            transfer.evidence = copy(transfer.evidence)
        return draft

    def public(self) -> dict[str, Any]:
        """As the API and events show it."""
        return {
            "id": self.id,
            "reference": self.reference,
            "amount": self.amount,
            "currency": self.currency,
            "recipient": self.recipient,
            "state": self.state,
            "partner": self.partner,
            "error_code": self.error_code,
            "reason": self.reason,
            "watched": self.watched,
            "safe_to_resend": self.resend_with is not None,
            "resend_with": self.resend_with,
            "refunded": self.is_made_good,
            "returned_amount": self.returned_amount,
            "imported": self.control.is_history,
            "narration": self.narration,
            "purpose": self.purpose,
            "sender": self.sender,
            "metadata": self.metadata,
            "expires_at": self.expires_at,
            "created_at": self.created_at,
            **({"replaced_by": self.control.replaced_by} if self.control.replaced_by else {}),
        }


def derive_references(installation: str, payout_reference: str, transfer_number: int) -> tuple[str, str]:
    """The UUID that the partner is sent, and a 16-character form for narration fields.

    They are derived, so that they can be found again without the database's help.
    """
    digest = hmac.digest(installation.encode(), f"{transfer_number}:{payout_reference}".encode(), "sha256")
    return str(UUID(bytes=digest[:16], version=4)), base64.b32encode(digest[16:26]).decode()


def numbers_left(payout: Payout) -> int:
    """How many more transfers it may have, unless a partner takes one of them."""
    traced = (each.number for each in payout.transfers if _has_left_a_trace(each.evidence))
    return max(traced, default=0) + MAX_UNTRACED - payout.last_number


def _has_left_a_trace(evidence: Evidence) -> bool:
    if evidence.failed_at is None or evidence.decided_unpaid_at:
        return False
    # A callback that comes again does not show that the partner has found it since.
    return not evidence.not_found_at or evidence.not_found_at < (
        evidence.failed_checked_at or evidence.first_failed_at or evidence.failed_at
    )
