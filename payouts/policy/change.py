"""What the policy returns: the payout as it is to be, and the rows to write with it."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from partners.settings import PartnerSettings
from payouts.policy.canaries import CanaryRow
from payouts.policy.context import PolicyContext
from payouts.policy.snapshot import Lease, Payout, Transfer
from payouts.policy.states import AlertKind, DecisionState, DiscrepancyKind, HistoryMarkKind, Severity
from payouts.policy.transfer_status import LIVE, TransferStatus, is_contested, status_of


class CallRow(Struct):
    id: str
    payout_id: str
    transfer_number: int
    partner: str
    kind: CallKind
    began_at: datetime
    duration_ms: int
    verdict: Verdict
    code: ErrorCode | None
    rule: str
    message: str
    status: int | None
    body: str
    authenticated: bool
    observation_id: str | None
    imported: bool
    timed: bool
    rereads: str | None
    reply_group: int | None


class EventRow(Struct):
    payout_id: str
    sequence: int
    type: str
    at: datetime
    actor: str
    note: str
    payload: dict[str, Any] | None


class AuditRow(Struct):
    payout_id: str
    at: datetime
    actor: str
    action: str
    subject: str
    detail: str


class AlertRow(Struct):
    payout_id: str
    key: str
    kind: AlertKind
    severity: Severity
    partner: str | None
    message: str
    opened_at: datetime


class AlertPayoutRow(Struct):
    payout_id: str
    key: str
    message: str
    at: datetime


class DiscrepancyRow(Struct):
    payout_id: str
    transfer_number: int
    partner: str
    kind: DiscrepancyKind
    occurrence: int
    detail: str
    amount: Decimal
    currency: str
    day: date | None  # None is the day on which it is opened
    opened_at: datetime
    loss: Decimal | None


class ClearedRow(Struct):
    """A discrepancy that no longer holds."""

    payout_id: str
    transfer_number: int
    kind: DiscrepancyKind
    occurrence: int
    at: datetime


class DiscrepancyFinding(Struct, frozen=True):
    kind: DiscrepancyKind
    detail: str
    alert: AlertKind | None = None
    occurrence: int = 0
    amount: Decimal | None = None  # at stake, where that is not the payout's
    currency: str = ""
    day: date | None = None
    loss: Decimal | None = None  # what a difference cost us or, if negative, what we gained


class DecisionRow(Struct):
    payout_id: str
    id: str
    state: DecisionState
    outcome: str


class PauseRow(Struct):
    payout_id: str
    partner: str
    reason: str
    unless_changed_since: datetime  # new credentials are not to blame for an old call


class FloatHoldRow(Struct):
    payout_id: str
    partner: str
    country: str
    currency: str
    needed: Decimal
    check_at: datetime
    sent_at: datetime
    fails_later: bool
    is_suspected: bool = False  # nothing has said that it is dry, so the balance alone decides


class LostTransferRow(Struct):
    """A partner has a transfer that the records lack, so they are an old copy."""

    payout_id: str
    partner: str
    recovery_began_at: datetime | None  # one that has begun since has made this old news


class HistoryMarkRow(Struct):
    payout_id: str
    load: int
    kind: HistoryMarkKind


class RemovedTransferRow(Struct):
    """The load of history that added it is withdrawn."""

    payout_id: str
    number: int


ChangeRow = (
    Transfer
    | CallRow
    | EventRow
    | AuditRow
    | AlertRow
    | AlertPayoutRow
    | DiscrepancyRow
    | ClearedRow
    | DecisionRow
    | PauseRow
    | CanaryRow
    | LostTransferRow
    | FloatHoldRow
    | HistoryMarkRow
    | RemovedTransferRow
)


SENDERS_CREDENTIALS = "sender"  # what an alert is about where the credentials are a watched sender's own


def alert_key(kind: AlertKind, partner: str, about: str = "") -> str:
    return f"{kind}:{partner}:{about}".removesuffix(":")


class Announcement(Struct, frozen=True):
    """What people decided, for the event that tells other systems."""

    kind: str
    by: str
    reason: str


class Change(Struct):
    before: Payout
    payout: Payout
    context: PolicyContext
    now: datetime
    rows: list[ChangeRow] = []
    started: Lease | None = None  # the call to make once the change is committed
    imported: bool = False  # history, which calls nobody
    news_at: datetime | None = None  # of a reply that was reported late
    corrects: bool = False  # a failure has been taken back
    announcement: Announcement | None = None  # until an event has carried it

    @property
    def is_empty(self) -> bool:
        return not self.rows and self.payout == self.before

    @property
    def has_expired(self) -> bool:
        """By our clock or the wall clock, since ours stands still while its machine is paused."""
        expires_at = self.payout.expires_at
        return expires_at is not None and max(self.now, self.now + self.context.clock().behind) >= expires_at

    @property
    def live(self) -> list[Transfer]:
        """The transfers that may still be paid."""
        return [each for each in self.payout.transfers if self.status(each) in LIVE]

    @property
    def paid(self) -> list[Transfer]:
        return [each for each in self.payout.transfers if self.status(each) is TransferStatus.PAID]

    @property
    def disputed(self) -> list[Transfer]:
        return [each for each in self.payout.transfers if self.status(each) is TransferStatus.DISPUTED]

    @property
    def contested(self) -> list[Transfer]:
        """The transfers that the partner said were paid, and then that they failed."""
        return [each for each in self.paid if is_contested(each.evidence)]

    def settings(self, transfer: Transfer) -> PartnerSettings:
        return self.context.settings[transfer.partner]

    def status(self, transfer: Transfer) -> TransferStatus:
        return status_of(transfer, self.settings(transfer))

    def event(
        self, type: str, *, note: str = "", at: datetime | None = None, payload: dict[str, Any] | None = None
    ) -> None:
        """Only an event with a payload is published; the others are lines of the payout's history."""
        actor = ""
        if payload and (decided := self.announcement):
            payload["decision"], actor, note, self.announcement = decided, decided.by, decided.reason, None
        self.payout.event_count = max(self.payout.event_count, self.context.sequence_floor) + 1
        self.rows.append(EventRow(self.payout.id, self.payout.event_count, type, at or self.now, actor, note, payload))

    def announce(self, kind: str, by: str, reason: str) -> None:
        self.announcement = Announcement(kind, by, reason)

    def record(self, action: str, actor: str, detail: str) -> None:
        """In the audit log."""
        self.rows.append(AuditRow(self.payout.id, self.now, actor, action, self.payout.reference, detail.strip()))

    def alert(
        self, kind: AlertKind, partner: str, message: str, *, about: str = "", at: datetime | None = None
    ) -> None:
        """One kind of trouble at one partner is one incident, unless `about` tells them apart."""
        if self.imported:
            return
        key = alert_key(kind, partner, about)
        self.rows.append(AlertRow(self.payout.id, key, kind, kind.severity, partner, message, self.now))
        if kind is not AlertKind.UNRECOGNISED:
            self.rows.append(AlertPayoutRow(self.payout.id, key, message, min(at or self.now, self.now)))

    def discrepancy(self, transfer: Transfer, found: DiscrepancyFinding) -> None:
        payout, opened_at = self.payout, min(self.news_at or self.now, self.now)
        self._drop(ClearedRow, transfer, found.kind, found.occurrence)
        self.rows.append(
            DiscrepancyRow(
                *(payout.id, transfer.number, transfer.partner, found.kind, found.occurrence, found.detail),
                *(found.amount or payout.amount, found.currency or payout.currency, found.day, opened_at),
                found.loss,
            )
        )
        if found.alert:
            # The brackets name a statement's file, which may hold an account, and alerts leave the desk.
            self.alert(found.alert, transfer.partner, re.sub(r" \(.*\)", "", found.detail))

    def clear(self, transfer: Transfer, kind: DiscrepancyKind, occurrence: int = 0) -> None:
        self._drop(DiscrepancyRow, transfer, kind, occurrence)
        self.rows.append(ClearedRow(self.payout.id, transfer.number, kind, occurrence, self.now))
        if statements := transfer.evidence.statements:  # so that lines which still show it open it again
            transfer.evidence.update_statements(
                findings=tuple(key for key in statements.findings if key != (kind, occurrence))
            )

    def _drop(
        self, type_: type[DiscrepancyRow | ClearedRow], transfer: Transfer, kind: DiscrepancyKind, occurrence: int
    ) -> None:
        """One statement writes all the rows, in no order, so only the last word on a discrepancy is kept."""
        key = (transfer.number, kind, occurrence)
        self.rows = [
            row
            for row in self.rows
            if not (isinstance(row, type_) and (row.transfer_number, row.kind, row.occurrence) == key)
        ]
