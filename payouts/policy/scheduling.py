"""What is due for a payout and when, and starting the call that is."""

from datetime import datetime, timedelta
from itertools import combinations

from partners.readings import CallKind, Verdict
from payouts.policy import not_found, restore_search, watched_senders
from payouts.policy.change import Change
from payouts.policy.decisions import fresh_checks_due
from payouts.policy.derived_state import NextSend, derive_state
from payouts.policy.facts import CallSlot
from payouts.policy.snapshot import Lease, Send, Transfer, derive_references
from payouts.policy.states import NOT_OVER, AlertKind, Debit, State
from payouts.policy.transfer_status import (
    TransferStatus,
    has_been_sent,
    is_contested,
    is_owed_a_check,
    is_unpaid_by_decision_only,
    next_check_at,
    resend_deadline,
)


def start_due_call(change: Change, due: CallSlot, send: NextSend | None) -> bool:
    """Leases the payout for the call that the worker has room for, if that is due."""
    if change.payout.control.lease:
        return False
    if due.kind is CallKind.CHECK:
        if restore_search.lease_lookup(change, due.partner):  # first, since its lookups end and a transfer's may not
            return True
        for at, transfer in sorted(_checks(change, send), key=lambda check: check[0]):
            if at <= change.now and transfer.partner == due.partner:
                _lease(change, CallKind.CHECK, transfer)
                return True
        return False
    if send and _waits_in_send_lane(change, send) and send.route.partner == due.partner and send.at <= change.now:
        if send.ask_first:
            _lease(change, CallKind.CHECK, send.ask_first)
        elif not restore_search.ask_before_sending(change, due.partner):
            transfer = send.resend or _open_transfer(change, send)
            lease = _lease(change, CallKind.SEND, transfer)
            transfer.evidence.sends += (Send(lease.began_at, lease.until),)
        return True
    return False


def set_due_times(change: Change, send: NextSend | None) -> None:
    """A payout waits in its partner's send lane, or in a check lane, or both. Timers use the check lane."""
    payout = change.payout
    overdue_at = _notice_overdue(change)
    payout.send_at = payout.check_at = payout.check_partner = None
    if lease := payout.control.lease:
        payout.check_at, payout.check_partner = lease.until, lease.partner or payout.transfer(lease.transfer).partner
        return
    if send and _waits_in_send_lane(change, send):
        payout.send_at = send.at

    wake = [(at, transfer.partner) for at, transfer in _checks(change, send)]
    wake += [(each.at, each.partner) for each in restore_search.due_lookups(change)[:1]]
    timers = [overdue_at, claim.until if (claim := payout.control.resend_claim) else None]
    if send:
        timers.append(payout.expires_at)
        if send.resend:
            timers.append(resend_deadline(send.resend.evidence, change.settings(send.resend)))
    wake += [(at, payout.partner) for at in timers if at and at > change.now and payout.partner]
    if wake:
        payout.check_at, payout.check_partner = min(wake)


def next_check(change: Change) -> datetime | None:
    """For telling people. `check_at` may instead be a timer."""
    send = derive_state(change, afresh=False).send
    times = [at for at, _ in _checks(change, send)]
    return min(
        [*times, send.at] if send and send.ask_first and _waits_in_send_lane(change, send) else times, default=None
    )


def notice_second_transfer(change: Change) -> None:
    """A watched sender opened another transfer while an earlier one may be live, or was paid."""
    payout = change.payout
    if len(payout.transfers) == payout.control.paged_transfers:
        return
    sent = [each for each in payout.transfers if has_been_sent(each.evidence) or each.evidence.acknowledged_at]
    for first, second in combinations(sorted(sent, key=_first_active_at), 2):
        is_over = change.status(first) in (TransferStatus.UNMOVED, TransferStatus.DISPUTED, TransferStatus.RETURNED)
        if not (is_over or watched_senders.believes_unpaid(first.evidence)):
            payout.control.paged_transfers = len(payout.transfers)
            message = "The sender sent a payout again while its first transfer may be paid. It could be paid twice."
            change.alert(AlertKind.SECOND_TRANSFER, second.partner, message)
            return


def _waits_in_send_lane(change: Change, send: NextSend) -> bool:
    """The check before a resend waits with the resend, so a paused partner is not asked in vain."""
    return not change.payout.watched and (send.ask_first is None or send.ask_first.partner == send.route.partner)


def _checks(change: Change, send: NextSend | None) -> list[tuple[datetime, Transfer]]:
    checks = [
        (next_check_at(transfer, change.settings(transfer)), transfer)
        for transfer in change.payout.transfers
        if _is_unsettled(change, transfer)
        or is_owed_a_check(transfer.evidence)
        or is_unpaid_by_decision_only(transfer.evidence)
    ]
    checks += fresh_checks_due(change) + not_found.checks_due(change)
    if send and send.ask_first and not _waits_in_send_lane(change, send):
        checks.append((send.at, send.ask_first))
    return [(at, transfer) for at, transfer in checks if change.settings(transfer).can_check]


def _is_unsettled(change: Change, transfer: Transfer) -> bool:
    status = change.status(transfer)
    if transfer.evidence.unchecked_since or transfer.evidence.unfounded:
        return True
    if status is TransferStatus.DISPUTED:
        return change.payout.state is State.UNSURE
    return status in (TransferStatus.PENDING, TransferStatus.UNSURE) or (
        status is TransferStatus.PAID and is_contested(transfer.evidence)
    )


def _notice_overdue(change: Change) -> datetime | None:
    """Calls a person once a payout has stayed unsettled for too long. Returns when to look again."""
    payout = change.payout
    # An earlier transfer of a payout that history has as paid is checked, but nobody waits for it.
    awaited = change.paid if payout.control.is_history and payout.state is State.PAID else payout.transfers
    unsettled = [(_in_question_since(each), each.partner) for each in awaited if _is_unsettled(change, each)]
    if payout.state is State.QUEUED and payout.partner:
        since = min(map(_first_active_at, payout.transfers), default=payout.created_at)
        unsettled.append((max(since, payout.control.retried_at or since), payout.partner))
    if (claim := payout.control.resend_claim) and payout.partner and payout.state in NOT_OVER:
        unsettled.append((claim.at, payout.partner))
    if not unsettled:
        payout.overdue = False
        return None
    since, partner = min(unsettled)
    allowed = timedelta(seconds=change.context.settings[partner].overdue_after_seconds)
    at = since + allowed
    was_overdue, payout.overdue = payout.overdue, change.now >= at
    if payout.overdue and not (was_overdue and payout.partner == change.before.partner):
        limit = f"{allowed // timedelta(minutes=1):,} minutes" if allowed.total_seconds() >= 120 else "the time allowed"
        message = f"Some payouts are neither paid nor failed after {limit}. The first of them was {payout.state}."
        change.alert(AlertKind.OVERDUE, partner, message)
    # A timer for each new payout would slow intake, so a job looks for those that were never tried.
    return at if payout.transfers or payout.is_refunded_in_ledger else None


def _in_question_since(transfer: Transfer) -> datetime:
    evidence = transfer.evidence
    if since := evidence.unfounded_at or evidence.unchecked_since:
        return since
    if evidence.statements and evidence.statements.debit is Debit.WITHDRAWN and evidence.statements.debited_at:
        return evidence.statements.debited_at
    return evidence.failed_at if evidence.paid_at and evidence.failed_at else _first_active_at(transfer)


def _first_active_at(transfer: Transfer) -> datetime:
    sends = transfer.evidence.sends
    return next((send.began_at for send in sends if send.verdict is not Verdict.NEVER_SENT), transfer.opened_at)


def _open_transfer(change: Change, send: NextSend) -> Transfer:
    payout = change.payout
    for earlier in payout.transfers:
        earlier.closed = True
    number = payout.last_number + 1
    reference, short_reference = derive_references(change.context.installation, payout.reference, number)
    transfer = Transfer(
        payout_id=payout.id,
        number=number,
        partner=send.route.partner,
        reference=reference,
        short_reference=short_reference,
        account=payout.recipient.account,
        provider=payout.recipient.provider,
        provider_code=send.route.provider_code,
        opened_at=change.now,
    )
    payout.transfers.append(transfer)
    return transfer


def _lease(change: Change, kind: CallKind, transfer: Transfer) -> Lease:
    until = change.now + timedelta(seconds=change.settings(transfer).lease_seconds)
    change.payout.control.lease = change.started = Lease(kind, transfer.number, change.now, until)
    return change.started
