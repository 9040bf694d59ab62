"""How each transfer has fared, for the SLA. No money rule reads this.

It goes by the evidence and not by the states that the payout went through, which depend on the order of the news.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from partners.errors import ErrorCode, FaultOwner
from partners.readings import Verdict
from payouts.policy.change import Change
from payouts.policy.snapshot import Evidence, Milestones, Send, Transfer
from payouts.policy.states import TransferOutcome
from payouts.policy.transfer_status import LIVE, NOT_TAKEN, TransferStatus, last_error_code, later

_OUTCOMES = {TransferStatus.PAID: TransferOutcome.PAID, TransferStatus.RETURNED: TransferOutcome.RETURNED}
_OUR_SIDE = frozenset(code for code in ErrorCode if code.fault in (FaultOwner.US, FaultOwner.RECIPIENT))


class _Try(NamedTuple):
    """A watched sender may use a reference again after a failure. Only the sends since then are timed."""

    sends: Sequence[Send]
    heard_at: datetime | None  # the partner's first word of them
    failed_at: datetime | None

    @classmethod
    def latest(cls, evidence: Evidence) -> "_Try":
        failed_at = evidence.first_failed_at
        again = [send for send in evidence.sends if failed_at and send.began_at > failed_at]
        if all(send.verdict in NOT_TAKEN for send in again):
            return cls(evidence.sends, evidence.first_acknowledged_at, failed_at)
        heard_at = evidence.paid_at or evidence.acknowledged_at
        return cls(again, None if later(again[0].began_at, heard_at) else heard_at, evidence.failed_at)

    @property
    def began_at(self) -> datetime | None:
        """The partner's clock starts again whenever we ourselves have kept the transfer from it."""
        began_at = None
        for send in self.sends:
            if began_at and self.heard_at and self.heard_at < send.began_at:
                break
            began_at = None if _is_our_doing(send) else began_at or send.began_at
        return began_at


def note_milestones(change: Change, at: datetime) -> None:
    for transfer in change.payout.transfers:
        is_, latest, was = _standing(change, transfer), _Try.latest(transfer.evidence), transfer.milestones
        outcome = outcome_of(transfer, is_)
        is_open = outcome is TransferOutcome.OPEN
        final_at = None if is_open else transfer.evidence.paid_at or latest.failed_at or was.final_at or at
        began_at = latest.began_at
        transfer.milestones = Milestones(
            began_at or (latest.sends[0].began_at if latest.sends else transfer.opened_at),
            outcome,
            began_at is not None and _is_owed(transfer, is_),
            final_at,
            *_unsure_spell(transfer, latest, is_, final_at, at),
        )


def outcome_of(transfer: Transfer, is_: TransferStatus) -> TransferOutcome:
    if is_ in (TransferStatus.UNMOVED, TransferStatus.DISPUTED):
        return TransferOutcome.UNPAID if transfer.closed else TransferOutcome.OPEN
    return _OUTCOMES.get(is_, TransferOutcome.OPEN)


def _standing(change: Change, transfer: Transfer) -> TransferStatus:
    """A statement alone changes no partner's figures."""
    if (is_ := change.status(transfer)) is TransferStatus.DISPUTED:
        return TransferStatus.UNMOVED if transfer.closed else TransferStatus.UNSURE
    return is_


def _is_our_doing(send: Send) -> bool:
    if send.verdict and not send.ended:  # our worker did not report back
        return True
    return send.code in _OUR_SIDE if send.code else send.verdict is Verdict.NEVER_SENT


def _is_owed(transfer: Transfer, is_: TransferStatus) -> bool:
    if is_ in (TransferStatus.PAID, TransferStatus.RETURNED):
        return True
    code = last_error_code(transfer)
    return code not in _OUR_SIDE if is_ in LIVE else code is not None and code.fault is FaultOwner.PARTNER


def _unsure_spell(
    transfer: Transfer, latest: _Try, is_: TransferStatus, final_at: datetime | None, at: datetime
) -> tuple[datetime | None, datetime | None]:
    """A lost reply is over at the partner's first word. A transfer that it then denies is in doubt to the end."""
    evidence, was, heard_at = transfer.evidence, transfer.milestones, latest.heard_at
    unheard = [send for send in latest.sends if heard_at is None or send.began_at <= heard_at]
    doubts = [send.over_at for send in unheard if send.verdict is Verdict.UNKNOWN]
    upsets = [
        moment
        for moment in (evidence.first_not_found_at, evidence.not_found_at, evidence.mismatch_at)
        if moment and heard_at and moment >= heard_at and not later(moment, final_at or moment)
    ]
    if is_ is TransferStatus.UNSURE and (evidence.sends or heard_at):
        return min([*doubts, *upsets], default=evidence.first_failed_at or was.unsure_at or at), None
    if not (doubts or upsets):
        return None, None
    since = min([*doubts, *upsets])
    until = (final_at or evidence.acknowledged_at) if upsets else (heard_at or final_at)
    return since, max(until or was.sure_at or at, since)
