"""Takes back what rested on evidence that no longer stands: a file, a rule, or what two people have overruled."""

from collections.abc import Iterable

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.policy.change import Change
from payouts.policy.effects import discrepancy_of_payment
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Transfer
from payouts.policy.states import AlertKind, DiscrepancyKind, State
from payouts.policy.transfer_status import LIVE, NOT_TAKEN, has_exhausted_checks, has_failed, later

_CAME_BACK = (Verdict.FAILED, Verdict.RETURNED)  # of a payment, these say the same


def take_back_payment(change: Change, transfer: Transfer) -> None:
    payout, evidence = change.payout, transfer.evidence
    evidence.paid_at = evidence.paid_checked_at = None
    transfer.partner_reference = ""
    # Paying it had closed it. An ordered payout has one open transfer at most.
    transfer.closed = not payout.watched and any(not each.closed for each in payout.transfers if each is not transfer)
    if evidence.statements:
        evidence.update_statements(paid_at=None, is_confirmed=False, was_disputed=False)
    payout.control.paid_withdrawn |= payout.state is State.PAID
    change.clear(transfer, DiscrepancyKind.PAID_BUT_NOT_RECORDED)
    change.clear(transfer, DiscrepancyKind.PAID_TWICE)
    if payout.is_recalled(transfer):  # what was never paid cannot come back
        payout.control.recalled = 0
        change.clear(transfer, DiscrepancyKind.RECALL)
    if len(paid := change.paid) == 1 and not payout.control.said_paid_outside:
        change.clear(paid[0], DiscrepancyKind.PAID_TWICE)
        if (payout.control.refunded or payout.control.refund_signalled) and (
            found := discrepancy_of_payment(change, *paid)
        ):
            change.discrepancy(paid[0], found)


def take_back_return(change: Change, transfer: Transfer) -> None:
    evidence, control = transfer.evidence, change.payout.control
    evidence.returned, evidence.returned_amount, evidence.return_reported = False, None, False
    if evidence.statements:
        evidence.update_statements(told_of_return=False, repaid_at=None)
    if control.stopped is State.RETURNED:
        control.stopped = None
    change.clear(transfer, DiscrepancyKind.RETURNED)


def take_back_not_paid(transfer: Transfer) -> None:
    """Two people's decision, with the error code that they gave it."""
    if transfer.evidence.decided_unpaid_at and not transfer.evidence.failed_at:
        transfer.failure_code = None
    transfer.evidence.decided_unpaid_at = None


def take_back_rejection(change: Change, transfer: Transfer) -> None:
    """That of a status report. A caller that was told to refund the payout is never told to send it again."""
    payout, evidence, reports = change.payout, transfer.evidence, transfer.evidence.update_reports()
    if earlier := reports.earlier_failure:
        evidence.failed_at, evidence.failed_checked_at = earlier.at, earlier.checked_at
        transfer.failure_code, evidence.failure_reply = earlier.code, earlier.reply
    else:
        evidence.first_failed_at = evidence.failed_at = evidence.failed_checked_at = transfer.failure_code = None
        evidence.failure_reply = ""
    evidence.update_reports(rejected_by=0, earlier_failure=None)
    if change.status(transfer) in LIVE:
        change.corrects, transfer.closed = True, False
        if payout.control.stopped in (State.FAILED, State.CANCELLED):
            payout.control.stopped = None
        if transfer.number < payout.last_number:
            message = "A rejection was taken back after its payout was sent again. It could be paid twice."
            change.alert(AlertKind.REVIVED, transfer.partner, message)
        elif claim := payout.control.resend_claim:
            payout.control.resend_claim = replace(claim, id="")  # so that a repeat of the claim is refused
            message = "A rejection was taken back, and its sender had claimed a resend. Stop that resend if you can."
            change.alert(AlertKind.REVIVED, transfer.partner, message)


def weigh_against_reports(change: Change, transfer: Transfer, reply: Reply) -> None:
    """Before the reply is noted. It may bear out what rested on status reports, or show that a rejection is wrong."""
    evidence, verdict = transfer.evidence, reply.reading.verdict
    if not (reports := evidence.reports):
        return
    # A send that is reported late may be the one that the partner did not reject.
    is_another_send = reply.kind is CallKind.SEND and verdict not in NOT_TAKEN and verdict is not Verdict.FAILED
    is_another_send = is_another_send and reply.reading.code is not ErrorCode.DUPLICATE
    is_refuted = verdict is Verdict.PAID or (is_another_send and not later(reply.began_at, evidence.failed_at))
    if reports.rejected_by and has_failed(evidence) and is_refuted:
        was_closed = transfer.closed
        take_back_rejection(change, transfer)
        transfer.closed = was_closed and verdict is Verdict.PAID  # so that paying it pages
    if reports.rejected_by and verdict is Verdict.FAILED:
        evidence.update_reports(rejected_by=0, earlier_failure=None)
    if verdict in (Verdict.ACCEPTED, Verdict.PAID, *_CAME_BACK):
        evidence.update_reports(is_acknowledged=False, paid_at=None if verdict is Verdict.PAID else reports.paid_at)


def mark_unfounded(change: Change, transfer: Transfer, verdicts: Iterable[Verdict]) -> None:
    """Only a rule that is gone read these. The partner is asked first, so that what was right all along stays."""
    evidence = transfer.evidence
    evidence.unfounded = tuple(dict.fromkeys([*evidence.unfounded, *verdicts]))
    evidence.unfounded_at = evidence.prompted_at = change.now
    if not change.settings(transfer).can_check:
        _take_back_unfounded(change, transfer)


def confirm_without_check(transfer: Transfer, verdict: Verdict) -> None:
    """These two need no check, so they bear out a lost rule's reading however they arrive."""
    evidence = transfer.evidence
    if verdict in (Verdict.PAID, Verdict.RETURNED) and verdict in evidence.unfounded:
        evidence.unfounded = tuple(each for each in evidence.unfounded if each is not verdict)
        evidence.unfounded_at = evidence.unfounded_at if evidence.unfounded else None


def apply_check(change: Change, transfer: Transfer, check: Reply) -> None:
    """Our own, before its verdict is noted."""
    evidence, reading = transfer.evidence, check.reading
    repaid_at = evidence.statements and evidence.statements.repaid_at
    if repaid_at and reading.verdict is Verdict.PAID and check.began_at > repaid_at:
        take_back_return(change, transfer)
    is_answer = later(evidence.answered_at, evidence.unfounded_at) or reading.code is ErrorCode.UNRECOGNISED
    if (
        evidence.unfounded
        and later(check.began_at, evidence.unfounded_at)
        and (is_answer or has_exhausted_checks(evidence))
    ):
        repeated = _CAME_BACK if evidence.paid_at and reading.verdict in _CAME_BACK else (reading.verdict,)
        evidence.unfounded = tuple(verdict for verdict in evidence.unfounded if verdict not in repeated)
        _take_back_unfounded(change, transfer)


def _take_back_unfounded(change: Change, transfer: Transfer) -> None:
    evidence = transfer.evidence
    verdicts, evidence.unfounded, evidence.unfounded_at = evidence.unfounded, (), None
    if verdicts:
        said = " and ".join(f"“{verdict.replace('_', ' ')}”" for verdict in verdicts)
        change.event("rule.withdrawn", note=f"Only a rule that is gone had read a reply as {said}. That is taken back.")
    if Verdict.PAID in verdicts:
        evidence.mismatch_at = evidence.statements.mismatch_at if evidence.statements else None
        if evidence.statements and evidence.statements.paid_at:  # it rests on the statement alone again
            evidence.paid_checked_at = None
            evidence.update_statements(is_confirmed=False)
        elif evidence.paid_at:
            take_back_payment(change, transfer)
    if Verdict.RETURNED in verdicts or (Verdict.FAILED in verdicts and evidence.paid_at and not evidence.returned):
        take_back_return(change, transfer)
    if Verdict.FAILED in verdicts:
        evidence.first_failed_at = evidence.failed_at = evidence.failed_checked_at = transfer.failure_code = None
    if Verdict.NOT_FOUND in verdicts:
        evidence.first_not_found_at = evidence.not_found_at = None
    unread = {"verdict": Verdict.UNKNOWN, "code": ErrorCode.UNRECOGNISED}
    evidence.sends = tuple(replace(send, **unread) if send.verdict in verdicts else send for send in evidence.sends)
