"""How each transfer has fared, for the SLA. No money rule reads this.

It goes by the evidence and not by the states that the payout went through, which depend on the order of the news.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from partners.errors import ErrorCode, FaultOwner
from partners.readings import Verdict
from payouts.policy.change import Change
from payouts.policy.history_rows import deciding_send, sends_of
from payouts.policy.snapshot import Evidence, Milestones, Send, Transfer
from payouts.policy.states import TransferOutcome
from payouts.policy.transfer_status import LIVE, NOT_TAKEN, TransferStatus, last_error_code, later

_OUTCOMES = {TransferStatus.PAID: TransferOutcome.PAID, TransferStatus.RETURNED: TransferOutcome.RETURNED}
_OUR_SIDE = frozenset(code for code in ErrorCode if code.fault in (FaultOwner.US, FaultOwner.RECIPIENT))


class _TimedSends(NamedTuple):
    """A watched sender may use a reference again after a failure. Only the sends since then are timed."""

    sends: Sequence[Send]
    replied_at: datetime | None  # the partner's first word of them
    failed_at: datetime | None

    @classmethod
    def latest(cls, evidence: Evidence) -> "_TimedSends":
        failed_at = evidence.first_failed_at
        again = [send for send in evidence.sends if failed_at and send.began_at > failed_at]
        if all(send.verdict in NOT_TAKEN for send in again):
            return cls(evidence.sends, evidence.first_acknowledged_at, failed_at)
        replied_at = evidence.paid_at or evidence.acknowledged_at
        return cls(again, None if later(again[0].began_at, replied_at) else replied_at, evidence.failed_at)

    @property
    def began_at(self) -> datetime | None:
        """The partner's clock starts again whenever we ourselves have kept the transfer from it."""
        began_at = None
        for send in self.sends:
            if began_at and self.replied_at and self.replied_at < send.began_at:
                break
            began_at = None if _is_our_doing(send) else began_at or send.began_at
        return began_at


def note_milestones(change: Change, at: datetime) -> None:
    for transfer in change.payout.transfers:
        status, was = _status_for_sla(change, transfer), transfer.milestones
        if transfer.evidence.history and (transfer.loaded_by is None or transfer.evidence.sends[-1].is_loaded):
            transfer.milestones = _from_history(transfer, status, at)
            continue
        latest = _TimedSends.latest(transfer.evidence)
        outcome = outcome_of(transfer, status)
        is_open = outcome is TransferOutcome.OPEN
        final_at = None if is_open else transfer.evidence.paid_at or latest.failed_at or was.final_at or at
        began_at = latest.began_at
        transfer.milestones = Milestones(
            began_at or (latest.sends[0].began_at if latest.sends else transfer.opened_at),
            outcome,
            began_at is not None and _is_owed(transfer, status),
            final_at,
            *_unsure_period(transfer, latest, status, final_at, at),
        )


def _from_history(transfer: Transfer, status: TransferStatus, at: datetime) -> Milestones:
    """Only the export's own times measure the partner. A check or a statement may come weeks after the end."""
    evidence, outcome = transfer.evidence, outcome_of(transfer, status)
    send = deciding_send(sends_of(evidence.history))
    if outcome is TransferOutcome.OPEN:
        unsure_at = send.sent_at if status is TransferStatus.UNSURE else None
        return Milestones(send.sent_at, unsure_at=unsure_at, is_timed=False)
    was_paid = outcome is not TransferOutcome.UNPAID
    if send.ending and send.ended_at and (send.ending.status is Verdict.PAID) is was_paid:
        is_timed = send.ending.is_timed
        is_owed = is_timed and _is_owed(transfer, status)
        return Milestones(send.sent_at, outcome, is_owed, send.ended_at, is_timed=is_timed)
    known_at = send.sent_at if send.row.status is Verdict.RETURNED else transfer.milestones.final_at or at
    return Milestones(send.sent_at, outcome, False, evidence.paid_at or evidence.failed_at or known_at, is_timed=False)


def outcome_of(transfer: Transfer, status: TransferStatus) -> TransferOutcome:
    if status in (TransferStatus.UNMOVED, TransferStatus.DISPUTED):
        return TransferOutcome.UNPAID if transfer.closed else TransferOutcome.OPEN
    return _OUTCOMES.get(status, TransferOutcome.OPEN)


def _status_for_sla(change: Change, transfer: Transfer) -> TransferStatus:
    """A statement alone changes no partner's figures."""
    if (status := change.status(transfer)) is TransferStatus.DISPUTED:
        return TransferStatus.UNMOVED if transfer.closed else TransferStatus.UNSURE
    return status


def _is_our_doing(send: Send) -> bool:
    if send.verdict and not send.ended:  # our worker did not report back
        return True
    return send.code in _OUR_SIDE if send.code else send.verdict is Verdict.NEVER_SENT


def _is_owed(transfer: Transfer, status: TransferStatus) -> bool:
    if status in (TransferStatus.PAID, TransferStatus.RETURNED):
        return True
    code = last_error_code(transfer)
    return code not in _OUR_SIDE if status in LIVE else code is not None and code.fault is FaultOwner.PARTNER


def _unsure_period(
    transfer: Transfer, latest: _TimedSends, status: TransferStatus, final_at: datetime | None, at: datetime
) -> tuple[datetime | None, datetime | None]:
    """A lost reply is over at the partner's first word. A transfer that it then denies is in doubt to the end."""
    evidence, was, replied_at = transfer.evidence, transfer.milestones, latest.replied_at
    unanswered = [send for send in latest.sends if replied_at is None or send.began_at <= replied_at]
    doubts = [send.over_at for send in unanswered if send.verdict is Verdict.UNKNOWN]
    contradictions = [
        moment
        for moment in (evidence.first_not_found_at, evidence.not_found_at, evidence.mismatch_at)
        if moment and replied_at and moment >= replied_at and not later(moment, final_at or moment)
    ]
    if status is TransferStatus.UNSURE and (evidence.sends or replied_at):
        return min([*doubts, *contradictions], default=evidence.first_failed_at or was.unsure_at or at), None
    if not (doubts or contradictions):
        return None, None
    since = min([*doubts, *contradictions])
    until = (final_at or evidence.acknowledged_at) if contradictions else (replied_at or final_at)
    return since, max(until or was.sure_at or at, since)
