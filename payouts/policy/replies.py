"""Adds a reply, the lack of one, or a new reading of an old one to a transfer's evidence."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import NO_REPLY, SENDERS_OWN, CallKind, Reading, Verdict
from partners.reply_fields import reply_group_of
from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.policy import corrections, recalls, watched_senders
from payouts.policy.change import CallRow, Change, DiscrepancyFinding
from payouts.policy.effects import act_on_error, flag_money_moved, note_returned_amount
from payouts.policy.facts import NotAllowedError, Reply, Rereads
from payouts.policy.snapshot import Evidence, Send, Transfer
from payouts.policy.states import NOT_OVER, AlertKind, DiscrepancyKind, State
from payouts.policy.transfer_status import (
    TransferStatus,
    answer_due_at,
    last_active_at,
    last_error_code,
    later,
    sends_in_doubt,
)

ACKNOWLEDGING = (Verdict.ACCEPTED, Verdict.PAID, Verdict.FAILED, Verdict.RETURNED)

_UNPAID = (Verdict.FAILED, Verdict.RETURNED, Verdict.NOT_FOUND, Verdict.REFUSED)
_STORED_PRECISION = timedelta(milliseconds=1)  # of a call's duration


def apply_reply(change: Change, reply: Reply) -> None:
    transfer = _transfer_of(change, reply)
    reply = recalls.without_fault(change, transfer, reply)
    evidence, reading, control = transfer.evidence, reply.reading, change.payout.control
    if reply.authenticated or not reply.only_prompts:
        change.rows.append(call_row(change, transfer, reply))
    if not reply.authenticated:
        _prompt_check(change, evidence, reply)
        return

    lease = control.lease
    if lease and (lease.kind, lease.transfer, lease.began_at) == (reply.kind, transfer.number, reply.began_at):
        control.lease = None
    if reading.verdict is Verdict.ASKED and reply.began_at < transfer.opened_at:
        return  # a check from before the transfer, whose answer overtook this, so none is still to come
    corrections.weigh_against_reports(change, transfer, reply)
    was = change.status(transfer)
    is_repeat = reading.verdict is Verdict.FAILED and evidence.failed_at and transfer.failure_code is reading.code
    discounted = watched_senders.discount_report(change, transfer, reply) if reply.observation_id else reply
    is_our_check = reply.kind is CallKind.CHECK and not reply.observation_id
    _note_call(evidence, discounted, change.now)
    if is_our_check:
        corrections.apply_check(change, transfer, reply)
    else:
        corrections.confirm_without_check(transfer, discounted.reading.verdict)
    _note_verdict(change, transfer, discounted, was)
    if is_our_check:
        watched_senders.apply_check(change, transfer, reply)
    elif reply.kind is CallKind.SEND and reply.observation_id:
        watched_senders.apply_reported_send(change, transfer, reply)
    flag_money_moved(change, transfer, was)
    if (reading.error or reading.verdict is Verdict.NEVER_SENT) and not is_repeat:
        act_on_error(change, transfer, reply)


def expire_unanswered_calls(change: Change) -> None:
    """Gives up on a call whose lease has run out, and on an answer that did not come by callback."""
    payout = change.payout
    if (lease := payout.control.lease) and change.now >= lease.until:
        payout.control.lease = None
        if lease.kind is CallKind.SEND:
            evidence = payout.transfer(lease.transfer).evidence
            evidence.sends = tuple(
                send if send.verdict else replace(send, verdict=Verdict.UNKNOWN, code=ErrorCode.TIMEOUT, reply=NO_REPLY)
                for send in evidence.sends
            )
            evidence.last_reply_at, evidence.checks = lease.until, 0
            change.event("lease.lost", note="The worker that was sending did not report back in time.")
    for transfer in payout.transfers:
        if (due := answer_due_at(transfer, change.settings(transfer))) and change.now >= due:
            transfer.evidence.checked_at, transfer.evidence.answer = transfer.evidence.asked_at, Verdict.UNKNOWN
            transfer.evidence.misses += 1


def _transfer_of(change: Change, reply: Reply) -> Transfer:
    payout = change.payout
    if transfer := payout.find_transfer(reply.partner, reply.transfer):
        return transfer
    if not (payout.watched and reply.observation_id):
        raise NotAllowedError("This payout has no such transfer.")
    transfer = Transfer(
        payout_id=payout.id,
        number=len(payout.transfers) + 1,
        watched=True,
        partner=reply.partner,
        reference=reply.transfer,
        account=reply.account,
        provider=reply.provider or None,
        opened_at=reply.began_at,
    )
    payout.transfers.append(transfer)
    return transfer


def _note_call(evidence: Evidence, reply: Reply, now: datetime) -> None:
    verdict = reply.reading.verdict
    if reply.kind is CallKind.SEND:
        # Our own send is already on record, from before it left.
        others = [send for send in evidence.sends if reply.observation_id or send.began_at != reply.began_at]
        said = (verdict, reply.reading.code, reply.reading.kind)
        this = Send(reply.began_at, reply.ended_at, True, *said, watched_senders.reported_at(reply, now))
        if recorded := next((send for send in evidence.sends if send not in others), None):
            this = replace(this, credentials=recorded.credentials)
        evidence.sends = tuple(sorted([*others, this], key=lambda send: send.began_at))
        evidence.checks = 0
    elif reply.kind is CallKind.CHECK:
        evidence.checks += reply.began_at != evidence.asked_at
        evidence.asked_at = _latest(evidence.asked_at, reply.began_at)
        if verdict is not Verdict.ASKED and not later(evidence.checked_at, reply.began_at):
            evidence.checked_at, evidence.answer = reply.began_at, verdict
        if verdict in ACKNOWLEDGING or verdict is Verdict.NOT_FOUND:
            evidence.answered_at, evidence.misses = _latest(evidence.answered_at, reply.began_at), 0
        elif not (verdict is Verdict.ASKED or reply.observation_id or reply.reading.code is ErrorCode.RATE_LIMIT):
            evidence.misses += 1
    if reply.kind is not CallKind.CALLBACK:
        evidence.last_reply_at = _latest(evidence.last_reply_at, min(reply.ended_at, now))


def _note_verdict(change: Change, transfer: Transfer, reply: Reply, was: TransferStatus) -> None:
    evidence, reading = transfer.evidence, reply.reading
    is_check = reply.kind is CallKind.CHECK
    wants_check = False
    if reading.verdict in ACKNOWLEDGING:
        evidence.acknowledged_at = _latest(evidence.acknowledged_at, reply.ended_at)
        evidence.first_acknowledged_at = _earliest(evidence.first_acknowledged_at, reply.ended_at)
    may_pay = reading.verdict is Verdict.ACCEPTED or (
        reply.kind is CallKind.SEND and reading.verdict is Verdict.UNKNOWN
    )
    if reading.verdict is Verdict.PAID or (may_pay and not evidence.paid_at):
        corrections.take_back_not_paid(transfer)

    if reading.verdict is Verdict.ACCEPTED and is_check:
        evidence.accepted_checked_at = _latest(evidence.accepted_checked_at, reply.began_at)
    elif reading.verdict is Verdict.NOT_FOUND and is_check:
        evidence.not_found_at = _latest(evidence.not_found_at, reply.began_at)
        evidence.first_not_found_at = _earliest(evidence.first_not_found_at, reply.began_at)
    elif reading.verdict is Verdict.RETURNED:
        evidence.returned = True
        note_returned_amount(change.payout, evidence, reading)
    elif reading.verdict is Verdict.REFUSED:
        wants_check = reading.confirm
    elif reading.verdict is Verdict.PAID and (mismatch := _mismatch(change, transfer, reading)):
        if evidence.mismatch_at is None:
            change.discrepancy(transfer, mismatch)
        evidence.mismatch_at = _latest(evidence.mismatch_at, reply.ended_at)
        change.payout.control.halted = True
    elif reading.verdict is Verdict.PAID:
        evidence.paid_at = _earliest(evidence.paid_at, reply.ended_at)
        transfer.partner_reference = reading.partner_reference or transfer.partner_reference
        if evidence.statements and evidence.statements.paid_at:  # it no longer rests on a statement alone
            evidence.update_statements(is_confirmed=True)
        if is_check:
            evidence.paid_checked_at = _latest(evidence.paid_checked_at, reply.began_at)
        # Callbacks come in any order, so this one may be older than a reversal that was read as a failure.
        wants_check = (was is TransferStatus.RETURNED or evidence.failed_at is not None) and not is_check
    elif reading.verdict is Verdict.FAILED:
        read_twice = reading.confirm or reading.code is ErrorCode.UNRECOGNISED
        read_twice = read_twice or (reply.kind is CallKind.CALLBACK and _may_answer_a_lost_send(change, transfer))
        if not (later(evidence.failed_at, reply.ended_at) or (is_check and _knows_better_cause(transfer, reading))):
            transfer.failure_code, evidence.read_failure_twice = reading.code, read_twice
            evidence.failure_reply = reading.kind
        wants_check = (read_twice and evidence.failed_at is None) or (
            not is_check and was is not TransferStatus.UNMOVED and bool(evidence.paid_at or sends_in_doubt(evidence))
        )
        evidence.first_failed_at = _earliest(evidence.first_failed_at, reply.ended_at)
        evidence.failed_at = _latest(evidence.failed_at, reply.ended_at)
        if is_check:
            evidence.failed_checked_at = _latest(evidence.failed_checked_at, reply.began_at)
    if evidence.statements and reading.verdict in (Verdict.FAILED, Verdict.RETURNED):
        evidence.update_statements(told_of_return=False)
    if wants_check:
        _prompt_check(change, evidence, reply)


def _may_answer_a_lost_send(change: Change, transfer: Transfer) -> bool:
    """A partner that forgets its refusals takes the same reference again, from records that a restore has put back."""
    return change.settings(transfer).forgets_refusals and change.payout.control.restore_search is not None


def _prompt_check(change: Change, evidence: Evidence, reply: Reply) -> None:
    """By a watched sender's slow clock, our last check would seem to have answered already."""
    at = change.now if reply.observation_id and not reply.imported else min(reply.ended_at, change.now)
    evidence.prompted_at = _latest(evidence.prompted_at, at)


def _knows_better_cause(transfer: Transfer, reading: Reading) -> bool:
    """Some vendors give a failure's cause once, and from then on say only that it failed."""
    has_cause = transfer.failure_code not in (None, ErrorCode.UNRECOGNISED, ErrorCode.TRANSIENT)
    is_same_failure = later(transfer.evidence.failed_at, last_active_at(transfer))
    return reading.code is ErrorCode.TRANSIENT and has_cause and is_same_failure


def _mismatch(change: Change, transfer: Transfer, reading: Reading) -> DiscrepancyFinding | None:
    payout = change.payout
    ours = f"{payout.amount} {payout.currency}"
    if reading.currency not in ("", payout.currency):
        detail = f"The partner says it paid in {reading.currency}, and not {ours}."
        return DiscrepancyFinding(DiscrepancyKind.CURRENCY_MISMATCH, detail, AlertKind.MISMATCH)
    if reading.amount is not None and reading.amount != payout.amount:
        detail = f"The partner says it paid {reading.amount}, and not {ours}."
        loss = reading.amount - payout.amount
        return DiscrepancyFinding(
            DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.MISMATCH, amount=abs(loss), loss=loss
        )
    if (
        reading.account
        and transfer.account
        and compare_accounts(reading.account, transfer.account) < AccountMatch.IDENTICAL
    ):
        detail = "The partner says it paid another account."
        return DiscrepancyFinding(DiscrepancyKind.ACCOUNT_MISMATCH, detail, AlertKind.MISMATCH)
    return None


def call_row(change: Change, transfer: Transfer, reply: Reply) -> CallRow:
    group = _reply_group(change, reply) if reply.reading.code is ErrorCode.UNRECOGNISED else None
    return reply_as_call(reply, transfer.payout_id, transfer.number, transfer.partner, group)


def reply_as_call(reply: Reply, payout_id: str, transfer_number: int, partner: str, group: int | None) -> CallRow:
    reading = reply.reading
    return CallRow(
        id=reply.id,
        payout_id=payout_id,
        transfer_number=transfer_number,
        partner=partner,
        kind=reply.kind,
        began_at=reply.began_at,
        duration_ms=max((reply.ended_at - reply.began_at) // timedelta(milliseconds=1), 0),
        verdict=reading.verdict,
        code=reading.code,
        rule=reading.rule,
        message=reading.error.message if reading.error else "",
        status=reading.status,
        body=reading.body,
        authenticated=reply.authenticated,
        observation_id=reply.observation_id,
        imported=reply.imported,
        timed=reply.timed,
        rereads=reply.rereads,
        reply_group=group,
    )


def _reply_group(change: Change, reply: Reply) -> int | None:
    """None where there is no raw reply for a rule to read."""
    reading, payout = reply.reading, change.payout
    if reading.status is None or reading.rule == SENDERS_OWN or reply.rereads:
        return None
    return reply_group_of(
        reply.partner, reply.kind, reading.status, reading.body, [payout.recipient.name, payout.narration]
    )


def _latest(known: datetime | None, new: datetime) -> datetime:
    return new if known is None else max(known, new)


def _earliest(known: datetime | None, new: datetime) -> datetime:
    return new if known is None else min(known, new)


def apply_rereads(change: Change, fact: Rereads) -> None:
    """A new reading is dated as its call was, so it counts for no more than it would have then.

    It pauses no partner and holds no float, since what it tells of may be long over. Whatever it leaves open or unpaid
    is checked afresh before anything is sent.
    """
    payout = change.payout
    for transfer in payout.transfers:
        _apply_withdrawn_rule(change, transfer, fact)
        its = _replies_of(transfer, fact.replies)
        if payout.state not in NOT_OVER:
            its = [each for each in its if _is_late_news(change, transfer, each.reading.verdict)]
        if its:
            _reread_transfer(change, transfer, its, fact)
    if payout.state is State.DEAD_LETTER and payout.error_code is ErrorCode.UNRECOGNISED:
        payout.error_code = last_error_code(max(payout.transfers, key=last_active_at)) or payout.error_code
        # A sender's next report has a dead letter judged again, and the new code must not set it going then.
        payout.control.halted |= payout.watched and payout.error_code is not ErrorCode.UNRECOGNISED


def _replies_of(transfer: Transfer, replies: Iterable[Reply]) -> list[Reply]:
    return [each for each in replies if (each.partner, each.transfer) == (transfer.partner, transfer.reference)]


def _apply_withdrawn_rule(change: Change, transfer: Transfer, fact: Rereads) -> None:
    withdrawn, was = _replies_of(transfer, fact.withdrawn), change.status(transfer)
    # As new calls are, each is listed for someone to write a rule for, if none reads it now.
    rows = [(call_row(change, transfer, replace(each, rereads=None)), each.rereads) for each in withdrawn]
    change.rows += [replace(row, rereads=old) for row, old in rows]
    if withdrawn and (verdicts := fact.unfounded.get(transfer.reference)):
        corrections.mark_unfounded(change, transfer, verdicts)
        flag_money_moved(change, transfer, was)


def _is_late_news(change: Change, transfer: Transfer, verdict: Verdict) -> bool:
    """A payout that is over is reopened only by a reply that says that the money is not where our records have it."""
    if transfer.evidence.paid_at:
        return change.status(transfer) is TransferStatus.PAID and verdict in (Verdict.FAILED, Verdict.RETURNED)
    return verdict is Verdict.PAID or (verdict is Verdict.ACCEPTED and not transfer.evidence.acknowledged_at)


def _reread_transfer(change: Change, transfer: Transfer, replies: list[Reply], fact: Rereads) -> None:
    evidence, was = transfer.evidence, change.status(transfer)
    is_in_question = not transfer.closed or any(_casts_doubt_on_closing(transfer, each) for each in replies)
    # The latest first, so that each is weighed against all that came after it.
    for reply in sorted(replies, key=lambda each: each.ended_at, reverse=True):
        if not _is_superseded(change, transfer, reply, fact.unread_at.get(transfer.reference)):
            _apply_reread(change, transfer, recalls.without_fault(change, transfer, reply))
    flag_money_moved(change, transfer, was)
    if is_in_question and change.status(transfer) not in (TransferStatus.PAID, TransferStatus.RETURNED):
        evidence.prompted_at = _latest(evidence.prompted_at, fact.since)


def _casts_doubt_on_closing(transfer: Transfer, reply: Reply) -> bool:
    verdict = reply.reading.verdict
    may_have_moved = verdict in (Verdict.ACCEPTED, Verdict.PAID, Verdict.RETURNED)
    return may_have_moved or (_is_the_failure(transfer, reply) and verdict is not Verdict.FAILED)


def _is_superseded(change: Change, transfer: Transfer, reply: Reply, unread_at: datetime | None) -> bool:
    """Such a reading is not stored, so it is weighed again when the rules next change."""
    evidence, verdict = transfer.evidence, reply.reading.verdict
    if verdict is Verdict.PAID:
        return later(evidence.accepted_checked_at, reply.ended_at) and change.status(transfer) is TransferStatus.PENDING
    if verdict not in _UNPAID or (verdict is Verdict.FAILED and _is_the_failure(transfer, reply)):
        return False
    was_alive_since = later(evidence.acknowledged_at, reply.began_at) and evidence.acknowledged_at != evidence.failed_at
    # A refusal is about its own send alone, and the partner's having the transfer since already supersedes it.
    return later(unread_at, reply.began_at) or (was_alive_since and verdict is not Verdict.REFUSED)


def _apply_reread(change: Change, transfer: Transfer, reply: Reply) -> None:
    evidence, reading = transfer.evidence, reply.reading
    if reply.kind is CallKind.SEND and not _replace_send(evidence, reply):
        return
    change.rows.append(call_row(change, transfer, reply))
    if not reply.authenticated:
        return
    if reading.verdict is Verdict.FAILED and _is_the_failure(transfer, reply):
        transfer.failure_code, evidence.failure_reply = reading.code, reading.kind
    elif reading.verdict not in (Verdict.UNKNOWN, Verdict.ASKED):
        _note_verdict(change, transfer, reply, change.status(transfer))
    if reply.kind is CallKind.CHECK and reading.verdict in (*ACKNOWLEDGING, Verdict.NOT_FOUND):
        evidence.answered_at = _latest(evidence.answered_at, reply.began_at)
        if evidence.checked_at == reply.began_at:
            evidence.answer = reading.verdict
    if reading.error and reading.error.retry_after:
        control = change.payout.control
        control.retry_at = _latest(control.retry_at, reply.ended_at + timedelta(seconds=reading.error.retry_after))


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
