"""What a new reading of an old reply proves.

It is dated as its call was, so it counts for no more than it would have then. It pauses no partner and holds no float,
since what it tells of may be long over. Whatever it leaves open or unpaid is checked afresh before anything is sent.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts.policy import corrections
from payouts.policy.change import Change
from payouts.policy.effects import notice_money
from payouts.policy.facts import Reply, Rereads
from payouts.policy.replies import ACKNOWLEDGING, call_row, latest, note_verdict
from payouts.policy.snapshot import Evidence, Transfer
from payouts.policy.states import NOT_OVER, State
from payouts.policy.transfer_status import TransferStatus, last_active_at, last_error_code, later

_UNPAID = (Verdict.FAILED, Verdict.RETURNED, Verdict.NOT_FOUND, Verdict.REFUSED)
_STORED_PRECISION = timedelta(milliseconds=1)  # of a call's duration


def hear(change: Change, fact: Rereads) -> None:
    payout = change.payout
    for transfer in payout.transfers:
        _hear_withdrawal(change, transfer, fact)
        its = _of(transfer, fact.replies)
        if payout.state not in NOT_OVER:
            its = [each for each in its if _is_late_news(change, transfer, each.reading.verdict)]
        if its:
            _hear_of_transfer(change, transfer, its, fact)
    if payout.state is State.DEAD_LETTER and payout.error_code is ErrorCode.UNRECOGNISED:
        payout.error_code = last_error_code(max(payout.transfers, key=last_active_at)) or payout.error_code
        # A sender's next report has a dead letter judged again, and the new code must not set it going then.
        payout.control.halted |= payout.watched and payout.error_code is not ErrorCode.UNRECOGNISED


def _of(transfer: Transfer, replies: Iterable[Reply]) -> list[Reply]:
    return [each for each in replies if (each.partner, each.transfer) == (transfer.partner, transfer.reference)]


def _hear_withdrawal(change: Change, transfer: Transfer, fact: Rereads) -> None:
    withdrawn, was = _of(transfer, fact.withdrawn), change.status(transfer)
    # As new calls are, each is listed for someone to write a rule for, if none reads it now.
    rows = [(call_row(change, transfer, replace(each, rereads=None)), each.rereads) for each in withdrawn]
    change.rows += [replace(row, rereads=old) for row, old in rows]
    if withdrawn and (verdicts := fact.unfounded.get(transfer.reference)):
        corrections.question(change, transfer, verdicts)
        notice_money(change, transfer, was)


def _is_late_news(change: Change, transfer: Transfer, verdict: Verdict) -> bool:
    """A payout that is over is reopened only by a reply that says that the money is not where our books have it."""
    if transfer.evidence.paid_at:
        return change.status(transfer) is TransferStatus.PAID and verdict in (Verdict.FAILED, Verdict.RETURNED)
    return verdict is Verdict.PAID or (verdict is Verdict.ACCEPTED and not transfer.evidence.acknowledged_at)


def _hear_of_transfer(change: Change, transfer: Transfer, replies: list[Reply], fact: Rereads) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    is_in_question = not transfer.closed or any(_questions_closing(transfer, each) for each in replies)
    # The latest first, so that each is weighed against all that came after it.
    for reply in sorted(replies, key=lambda each: each.ended_at, reverse=True):
        if not _is_outweighed(change, transfer, reply, fact.unread_at.get(transfer.reference)):
            _take(change, transfer, reply)
    notice_money(change, transfer, was)
    if is_in_question and change.status(transfer) not in (TransferStatus.PAID, TransferStatus.RETURNED):
        evidence.prompted_at = latest(evidence.prompted_at, fact.since)


def _questions_closing(transfer: Transfer, reply: Reply) -> bool:
    verdict = reply.reading.verdict
    may_have_moved = verdict in (Verdict.ACCEPTED, Verdict.PAID, Verdict.RETURNED)
    return may_have_moved or (_is_the_failure(transfer, reply) and verdict is not Verdict.FAILED)


def _is_outweighed(change: Change, transfer: Transfer, reply: Reply, unread_at: datetime | None) -> bool:
    """Such a reading is not stored, so it is weighed again when the rules next change."""
    evidence, verdict = transfer.evidence, reply.reading.verdict
    if verdict is Verdict.PAID:
        return later(evidence.accepted_checked_at, reply.ended_at) and change.status(transfer) is TransferStatus.PENDING
    if verdict not in _UNPAID or (verdict is Verdict.FAILED and _is_the_failure(transfer, reply)):
        return False
    was_alive_since = later(evidence.acknowledged_at, reply.began_at) and evidence.acknowledged_at != evidence.failed_at
    # A refusal is about its own send alone, and the partner's having the transfer since already outweighs it.
    return later(unread_at, reply.began_at) or (was_alive_since and verdict is not Verdict.REFUSED)


def _take(change: Change, transfer: Transfer, reply: Reply) -> None:
    evidence, reading = transfer.evidence, reply.reading
    if reply.kind is CallKind.SEND and not _replace_send(evidence, reply):
        return
    change.rows.append(call_row(change, transfer, reply))
    if not reply.authenticated:
        return
    if reading.verdict is Verdict.FAILED and _is_the_failure(transfer, reply):
        transfer.failure_code, evidence.failure_reply = reading.code, reading.kind
    elif reading.verdict not in (Verdict.UNKNOWN, Verdict.ASKED):
        note_verdict(change, transfer, reply, change.status(transfer))
    if reply.kind is CallKind.CHECK and reading.verdict in (*ACKNOWLEDGING, Verdict.NOT_FOUND):
        evidence.answered_at = latest(evidence.answered_at, reply.began_at)
        if evidence.checked_at == reply.began_at:
            evidence.answer = reading.verdict
    if reading.error and reading.error.retry_after:
        control = change.payout.control
        control.retry_at = latest(control.retry_at, reply.ended_at + timedelta(seconds=reading.error.retry_after))


def _replace_send(evidence: Evidence, reply: Reply) -> bool:
    """That one send, and no other that a watched sender reported for the same moment."""
    sends, reading = list(evidence.sends), reply.reading
    for place, send in enumerate(sends):
        is_then = send.began_at == reply.began_at and _is_same_moment(send.over_at, reply.ended_at)
        if is_then and send.code is ErrorCode.UNRECOGNISED:
            sends[place] = replace(send, verdict=reading.verdict, code=reading.code, reply=reading.kind)
            evidence.sends = tuple(sends)
            return True
    return False


def _is_the_failure(transfer: Transfer, reply: Reply) -> bool:
    """Whether this call was already the latest "failed", and only its cause was not known."""
    at = transfer.evidence.failed_at
    return at is not None and transfer.failure_code is ErrorCode.UNRECOGNISED and _is_same_moment(at, reply.ended_at)


def _is_same_moment(exact: datetime, stored: datetime) -> bool:
    return abs(exact - stored) < _STORED_PRECISION
