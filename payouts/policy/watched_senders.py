"""A watched sender's word: timed by our own clock, and checked before anyone is told to refund or resend."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import SENDERS_OWN, CallKind, Verdict
from payouts.policy.change import Change, DiscrepancyFinding
from payouts.policy.derived_state import DerivedState
from payouts.policy.effects import note_returned_amount
from payouts.policy.facts import ClaimResend, MakeCurrent, NotAllowedError, Reply
from payouts.policy.operator_actions import refuse_if_unseen, require_state
from payouts.policy.snapshot import Evidence, Payout, ResendClaim, Transfer
from payouts.policy.states import NOT_OVER, AlertKind, DiscrepancyKind, Reason, State
from payouts.policy.transfer_status import (
    LIVE,
    NOT_TAKEN,
    TransferStatus,
    covers_sends,
    has_failed,
    later,
    not_found_confirms_from,
)

LONGEST_CLOCK_ERROR = timedelta(days=1)  # an imported send that is older than this has ended by any clock
SAME_SEND_WITHIN = timedelta(minutes=1)  # an export and a report of one send may time it this far apart


def reported_at(send: Reply, now: datetime) -> datetime | None:
    is_in_doubt = send.observation_id and send.reading.verdict is Verdict.UNKNOWN
    return now if is_in_doubt and not (send.imported and now - send.ended_at > LONGEST_CLOCK_ERROR) else None


def discount_report(change: Change, transfer: Transfer, report: Reply) -> Reply:
    """The report, for as much as it proves until our own check has answered."""
    evidence, reading = transfer.evidence, report.reading
    if not _checks_reports(change, transfer):
        return report
    if reading.verdict is Verdict.REFUSED and reading.code is ErrorCode.DECLINED:
        return replace(report, reading=replace(reading, confirm=True))
    if reading.verdict not in (Verdict.FAILED, Verdict.RETURNED) or _is_known_unpaid(change, transfer, report):
        return report
    _require_own_check(change, evidence)
    if reading.verdict is Verdict.RETURNED:
        evidence.return_reported = True
        note_returned_amount(change.payout, evidence, reading)
        reading = replace(reading, verdict=Verdict.ACCEPTED)
    elif change.settings(transfer).forgets_refusals and report.kind is CallKind.CALLBACK:
        evidence.refusal_relayed |= reading.status is not None and reading.rule != SENDERS_OWN
    return replace(report, kind=CallKind.CALLBACK if report.kind is CallKind.CHECK else report.kind, reading=reading)


def apply_reported_send(change: Change, transfer: Transfer, send: Reply) -> None:
    """A watched sender does not have to heed us. Where it sends after all, the record follows it."""
    payout, evidence, control = change.payout, transfer.evidence, change.payout.control
    if all(other.began_at <= send.began_at for each in payout.transfers for other in each.evidence.sends):
        control.resend_claim = None
        if control.retried_at:  # by a slow clock, what becomes of this send would seem to be from before the retry
            control.retried_at = min(control.retried_at, send.began_at - timedelta.resolution)
    # By a slow clock, a new send under a failed reference would look older than the check that found it failed.
    is_taken = send.reading.verdict not in NOT_TAKEN and send.reading.code is not ErrorCode.DUPLICATE
    looks_failed = has_failed(evidence) and not evidence.paid_at
    if is_taken and looks_failed and _checks_reports(change, transfer):
        evidence.failed_checked_at, evidence.unchecked_since, evidence.prompted_at = None, change.now, change.now

    was_closed, transfer.closed = transfer.closed, False
    if (status := change.status(transfer)) in (TransferStatus.UNMOVED, TransferStatus.DISPUTED):
        transfer.closed = was_closed
        return
    over = control.stopped or (
        "paid another way" if control.said_paid_outside else "refunded" if control.refunded else ""
    )
    if over and status in LIVE:
        message = f"The sender sent a payout after it was {over}. That transfer may be paid too."
        change.alert(AlertKind.SECOND_TRANSFER, transfer.partner, message)
        control.stopped = None


def apply_check(change: Change, transfer: Transfer, check: Reply) -> None:
    """Our own, which bears out what the sender said, or does not."""
    evidence, verdict = transfer.evidence, check.reading.verdict
    if evidence.unchecked_since is None or check.began_at <= evidence.unchecked_since:
        return
    confirms_from = not_found_confirms_from(evidence, change.settings(transfer))
    if verdict is Verdict.NOT_FOUND and confirms_from and later(evidence.not_found_at, confirms_from):
        evidence.failed_checked_at = check.began_at
    elif verdict not in (Verdict.PAID, Verdict.FAILED, Verdict.RETURNED):
        return
    evidence.unchecked_since = None
    if evidence.return_reported and verdict is Verdict.PAID:
        detail = "Its sender reports that the money came back, and the partner says that it is paid."
        change.discrepancy(transfer, DiscrepancyFinding(DiscrepancyKind.RETURNED, detail, AlertKind.RETURNED))
    elif evidence.return_reported:
        evidence.returned = True


def believes_unpaid(evidence: Evidence) -> bool:
    """Its sender has said that the transfer is over, and no check has yet said otherwise."""
    is_alive = later(evidence.accepted_checked_at, evidence.unchecked_since)
    return bool(evidence.unchecked_since and not is_alive and (evidence.return_reported or has_failed(evidence)))


def claim_resend(change: Change, fact: ClaimResend) -> None:
    """Of all the workers that read `safe_to_resend`, one may send."""
    payout, control = change.payout, change.payout.control
    if payout.may_be_refunded:  # even to a repeat of a claim that was granted
        raise NotAllowedError("It is not safe to resend: the ledger has shown that the customer was refunded.")
    if (claim := control.resend_claim) and payout.state in NOT_OVER:
        # A late repeat is refused, since what was safe when it was claimed may be so no longer.
        if fact.id and fact.id == claim.id and change.now < claim.until:
            return
        raise NotAllowedError("The resend is already claimed, and that send has yet to be reported.")
    if payout.resend_with is None:
        raise NotAllowedError("It is not safe to resend.")
    assert payout.partner
    until = change.now + timedelta(seconds=change.context.settings[payout.partner].lease_seconds)
    control.resend_claim = ResendClaim(change.now, until, payout.resend_with, fact.id)
    change.event("resend.claimed", note=f"{fact.actor} has claimed the resend.")


def may_have_resent(change: Change) -> bool:
    """A restore may have lost a resend, and no search can find a sender's own references."""
    payout, recovery = change.payout, change.context.recovery
    if not (recovery and payout.watched) or payout.created_at > recovery.began_at or payout.control.is_history:
        return False
    fresh_since = payout.control.retried_at, payout.control.first_reported_at
    return not (recovery.ended_at and any(later(at, recovery.ended_at) for at in fresh_since))


def limit_state(change: Change, derived: DerivedState) -> DerivedState:
    """So once its sender has had the recovery in which to report that, the next resend takes a person."""
    if not derived.send or change.context.is_recovering or not may_have_resent(change):
        return derived
    if derived.state is State.QUEUED and not derived.send.ask_first:
        return DerivedState(State.DEAD_LETTER, derived.transfer, derived.code, Reason.MAYBE_RESENT)
    return replace(derived, send=None) if derived.state is State.UNSURE else derived


def note_how_reported(change: Change, reply: Reply) -> None:
    """What our checks find out about old payouts must not make a sender refund or resend them."""
    payout = change.payout
    if payout.event_count == 0 and change.context.recovery:
        payout.control.first_reported_at = change.now
    if reply.observation_id and reply.imported:
        payout.control.is_history |= payout.event_count == 0
    elif reply.observation_id and payout.control.is_history and _is_new_send(payout, reply):
        _end_history(change)  # its sender is at it again


def _is_new_send(payout: Payout, report: Reply) -> bool:
    """Not one from before its export, as when a sender goes through its old log."""
    same = payout.find_transfer(report.partner, report.transfer)
    return report.kind is CallKind.SEND and all(
        report.began_at > row.sent_at + (SAME_SEND_WITHIN if transfer is same else timedelta())
        for transfer in payout.transfers
        for row in transfer.evidence.history
    )


def make_current(change: Change, fact: MakeCurrent) -> None:
    payout = change.payout
    refuse_if_unseen(payout, fact.seen)
    require_state(payout, *NOT_OVER)
    if not payout.control.is_history:
        raise NotAllowedError("It is not imported history.")
    _end_history(change)
    change.record("payout.made_current", fact.actor, fact.reason)
    change.announce("make_current", fact.actor, fact.reason)


def _end_history(change: Change) -> None:
    """Its failures were believed as they were imported, since nobody was to act on them."""
    change.payout.control.is_history = False
    for transfer in change.payout.transfers if change.payout.state in NOT_OVER else ():
        if transfer.evidence.failed_at and not transfer.evidence.paid_at and _checks_reports(change, transfer):
            _require_own_check(change, transfer.evidence)


def _checks_reports(change: Change, transfer: Transfer) -> bool:
    return change.settings(transfer).can_check and not change.payout.control.is_history


def _is_known_unpaid(change: Change, transfer: Transfer, report: Reply) -> bool:
    """Our own check has already said so, and the report is of no new send."""
    evidence, status = transfer.evidence, change.status(transfer)
    is_in_question = evidence.unchecked_since or evidence.paid_at
    is_checked = not is_in_question and covers_sends(evidence, evidence.failed_checked_at)
    return report.kind is not CallKind.SEND and (status is TransferStatus.RETURNED or is_checked)


def _require_own_check(change: Change, evidence: Evidence) -> None:
    if evidence.unchecked_since is None:
        evidence.unchecked_since = evidence.prompted_at = change.now
