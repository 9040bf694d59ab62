"""Adds a reply, or the lack of one, to a transfer's evidence."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import NO_REPLY, SENDERS_OWN, CallKind, Reading, Verdict
from partners.reply_fields import reply_group_of
from payouts.policy import corrections, senders
from payouts.policy.change import CallRow, Change, Finding
from payouts.policy.effects import act_on_error, note_returned_amount, notice_money
from payouts.policy.facts import NotAllowedError, Reply
from payouts.policy.schedule import answer_due_at
from payouts.policy.snapshot import Evidence, Send, Transfer
from payouts.policy.states import AlertKind, DiscrepancyKind
from payouts.policy.transfer_status import TransferStatus, last_active_at, later, sends_in_doubt

ACKNOWLEDGING = (Verdict.ACCEPTED, Verdict.PAID, Verdict.FAILED, Verdict.RETURNED)


def hear(change: Change, reply: Reply) -> None:
    transfer = _transfer_of(change, reply)
    evidence, reading, control = transfer.evidence, reply.reading, change.payout.control
    change.rows.append(call_row(change, transfer, reply))
    if not reply.authenticated:
        _prompt(change, evidence, reply)
        return

    lease = control.lease
    if lease and (lease.kind, lease.transfer, lease.began_at) == (reply.kind, transfer.number, reply.began_at):
        control.lease = None
    if reading.verdict is Verdict.ASKED and reply.began_at < transfer.opened_at:
        return  # a question from before the transfer, whose answer overtook this, so none is still to come
    was = change.status(transfer)
    is_repeat = reading.verdict is Verdict.FAILED and evidence.failed_at and transfer.failure_code is reading.code
    heard = senders.weigh(change, transfer, reply) if reply.observation_id else reply
    is_our_check = reply.kind is CallKind.CHECK and not reply.observation_id
    _note_call(evidence, heard, change.now)
    if is_our_check:
        corrections.hear_check(change, transfer, reply)
    else:
        corrections.hear_unasked(transfer, heard.reading.verdict)
    note_verdict(change, transfer, heard, was)
    if is_our_check:
        senders.hear_check(change, transfer, reply)
    elif reply.kind is CallKind.SEND and reply.observation_id:
        senders.follow_send(change, transfer, reply)
    notice_money(change, transfer, was)
    if (reading.error or reading.verdict is Verdict.NEVER_SENT) and not is_repeat:
        act_on_error(change, transfer, reply)


def notice_silence(change: Change) -> None:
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
        this = Send(reply.began_at, reply.ended_at, True, *said, senders.reported_at(reply, now))
        if recorded := next((send for send in evidence.sends if send not in others), None):
            this = replace(this, credentials=recorded.credentials)
        evidence.sends = tuple(sorted([*others, this], key=lambda send: send.began_at))
        evidence.checks = 0
    elif reply.kind is CallKind.CHECK:
        evidence.checks += reply.began_at != evidence.asked_at
        evidence.asked_at = latest(evidence.asked_at, reply.began_at)
        if verdict is not Verdict.ASKED and not later(evidence.checked_at, reply.began_at):
            evidence.checked_at, evidence.answer = reply.began_at, verdict
        if verdict in ACKNOWLEDGING or verdict is Verdict.NOT_FOUND:
            evidence.answered_at, evidence.misses = latest(evidence.answered_at, reply.began_at), 0
        elif not (verdict is Verdict.ASKED or reply.observation_id or reply.reading.code is ErrorCode.RATE_LIMIT):
            evidence.misses += 1
    if reply.kind is not CallKind.CALLBACK:
        evidence.last_reply_at = latest(evidence.last_reply_at, min(reply.ended_at, now))


def note_verdict(change: Change, transfer: Transfer, reply: Reply, was: TransferStatus) -> None:
    evidence, reading = transfer.evidence, reply.reading
    is_check = reply.kind is CallKind.CHECK
    wants_check = False
    if reading.verdict in ACKNOWLEDGING:
        evidence.acknowledged_at = latest(evidence.acknowledged_at, reply.ended_at)
        evidence.first_acknowledged_at = _earliest(evidence.first_acknowledged_at, reply.ended_at)
    may_pay = reading.verdict is Verdict.ACCEPTED or (
        reply.kind is CallKind.SEND and reading.verdict is Verdict.UNKNOWN
    )
    if reading.verdict is Verdict.PAID or (may_pay and not evidence.paid_at):
        evidence.decided_unpaid_at = None

    if reading.verdict is Verdict.ACCEPTED and is_check:
        evidence.accepted_checked_at = latest(evidence.accepted_checked_at, reply.began_at)
    elif reading.verdict is Verdict.NOT_FOUND and is_check:
        evidence.not_found_at = latest(evidence.not_found_at, reply.began_at)
        evidence.first_not_found_at = _earliest(evidence.first_not_found_at, reply.began_at)
    elif reading.verdict is Verdict.RETURNED:
        evidence.returned = True
        note_returned_amount(change.payout, evidence, reading)
    elif reading.verdict is Verdict.REFUSED:
        wants_check = reading.confirm
    elif reading.verdict is Verdict.PAID and (mismatch := _mismatch(change, transfer, reading)):
        if evidence.mismatch_at is None:
            change.discrepancy(transfer, mismatch)
        evidence.mismatch_at = latest(evidence.mismatch_at, reply.ended_at)
        change.payout.control.halted = True
    elif reading.verdict is Verdict.PAID:
        evidence.paid_at = _earliest(evidence.paid_at, reply.ended_at)
        transfer.partner_reference = reading.partner_reference or transfer.partner_reference
        if evidence.statements and evidence.statements.paid_at:  # it no longer rests on a statement alone
            evidence.update_statements(is_confirmed=True)
        if is_check:
            evidence.paid_checked_at = latest(evidence.paid_checked_at, reply.began_at)
        # Callbacks come in any order, so this one may be older than a reversal that was read as a failure.
        wants_check = (was is TransferStatus.RETURNED or evidence.failed_at is not None) and not is_check
    elif reading.verdict is Verdict.FAILED:
        read_twice = reading.confirm or reading.code is ErrorCode.UNRECOGNISED
        if not (later(evidence.failed_at, reply.ended_at) or (is_check and _knows_better_cause(transfer, reading))):
            transfer.failure_code, evidence.read_failure_twice = reading.code, read_twice
            evidence.failure_reply = reading.kind
        wants_check = (read_twice and evidence.failed_at is None) or (
            not is_check and was is not TransferStatus.UNMOVED and bool(evidence.paid_at or sends_in_doubt(evidence))
        )
        evidence.first_failed_at = _earliest(evidence.first_failed_at, reply.ended_at)
        evidence.failed_at = latest(evidence.failed_at, reply.ended_at)
        if is_check:
            evidence.failed_checked_at = latest(evidence.failed_checked_at, reply.began_at)
    if evidence.statements and reading.verdict in (Verdict.FAILED, Verdict.RETURNED):
        evidence.update_statements(told_of_return=False)
    if wants_check:
        _prompt(change, evidence, reply)


def _prompt(change: Change, evidence: Evidence, reply: Reply) -> None:
    """By a watched sender's slow clock, our last check would seem to have answered already."""
    at = change.now if reply.observation_id and not reply.imported else min(reply.ended_at, change.now)
    evidence.prompted_at = latest(evidence.prompted_at, at)


def _knows_better_cause(transfer: Transfer, reading: Reading) -> bool:
    """Some vendors give a failure's cause once, and from then on say only that it failed."""
    has_cause = transfer.failure_code not in (None, ErrorCode.UNRECOGNISED, ErrorCode.TRANSIENT)
    is_same_failure = later(transfer.evidence.failed_at, last_active_at(transfer))
    return reading.code is ErrorCode.TRANSIENT and has_cause and is_same_failure


def _mismatch(change: Change, transfer: Transfer, reading: Reading) -> Finding | None:
    payout = change.payout
    ours = f"{payout.amount} {payout.currency}"
    if reading.currency not in ("", payout.currency):
        detail = f"The partner says it paid in {reading.currency}, and not {ours}."
        return Finding(DiscrepancyKind.CURRENCY_MISMATCH, detail, AlertKind.MISMATCH)
    if reading.amount is not None and reading.amount != payout.amount:
        detail = f"The partner says it paid {reading.amount}, and not {ours}."
        difference = abs(reading.amount - payout.amount)
        return Finding(DiscrepancyKind.AMOUNT_MISMATCH, detail, AlertKind.MISMATCH, amount=difference)
    if reading.account and transfer.account and reading.account.removeprefix("+") != transfer.account.removeprefix("+"):
        detail = "The partner says it paid another account."
        return Finding(DiscrepancyKind.ACCOUNT_MISMATCH, detail, AlertKind.MISMATCH)
    return None


def call_row(change: Change, transfer: Transfer, reply: Reply) -> CallRow:
    reading = reply.reading
    return CallRow(
        id=reply.id,
        payout_id=transfer.payout_id,
        transfer_number=transfer.number,
        partner=transfer.partner,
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
        reply_group=_group(change, reply) if reading.code is ErrorCode.UNRECOGNISED else None,
    )


def _group(change: Change, reply: Reply) -> int | None:
    """None where there is no raw reply for a rule to read."""
    reading, payout = reply.reading, change.payout
    if reading.status is None or reading.rule == SENDERS_OWN or reply.rereads:
        return None
    return reply_group_of(
        reply.partner, reply.kind, reading.status, reading.body, [payout.recipient.name, payout.narration]
    )


def latest(known: datetime | None, new: datetime) -> datetime:
    return new if known is None else max(known, new)


def _earliest(known: datetime | None, new: datetime) -> datetime:
    return new if known is None else min(known, new)
