"""Adds a company's own record of a past payout to its evidence, and takes that back.

The record is believed, since nobody is told to act on it. A transfer keeps its rows, so a withdrawal is the same
work with fewer of them.
"""

from datetime import datetime, timedelta

from partners.readings import CallKind, Verdict
from payouts.policy.change import Change, DiscrepancyFinding, HistoryMarkRow, RemovedTransferRow
from payouts.policy.effects import paid_twice
from payouts.policy.facts import HistoryTransfer, LoadHistory, NotAllowedError, Reply, WithdrawHistory
from payouts.policy.history_news import may_reopen, news_in
from payouts.policy.history_rows import (
    ENDINGS,
    HistorySend,
    deciding_send,
    sends_of,
    status_in_history,
)
from payouts.policy.snapshot import HistoryRow, Payout, Send, Transfer
from payouts.policy.states import REFUNDABLE, DiscrepancyKind, HistoryMarkKind, TransferOutcome
from payouts.policy.transfer_status import TransferStatus, last_active_at
from payouts.policy.watched_senders import LONGEST_CLOCK_ERROR


def load(change: Change, fact: LoadHistory) -> datetime:
    """Returns the time of the latest news."""
    payout, is_new = change.payout, change.before.event_count == 0
    if not (payout.watched and (is_new or payout.control.is_history)):
        raise NotAllowedError("Only imported history takes rows from a file.")
    payout.control.is_history = change.imported = True
    news = fact.transfers if is_new else news_in(payout, fact).transfers
    if not news:
        return change.now
    at = change.news_at = min(max(row.finished_at or row.sent_at for each in news for row in each.rows), change.now)
    if not is_new:
        _reopen(payout)
        change.rows.append(HistoryMarkRow(payout.id, fact.load, HistoryMarkKind.CHANGED))
    for each in news:
        transfer = payout.find_transfer(each.partner, each.reference) or _add_transfer(payout, fact.load, each)
        _set_rows(change, transfer, transfer.evidence.history + each.rows)
    if len(payout.transfers) > 1:
        _note_transfers_paid(change)
    return at


def withdraw(change: Change, fact: WithdrawHistory) -> datetime:
    """From a payout that was there before that file, and on which nothing else has come to rest."""
    payout, change.imported = change.payout, True
    _reopen(payout)
    for transfer in payout.transfers:
        left = tuple(row for row in transfer.evidence.history if row.load != fact.load)
        if left != transfer.evidence.history:
            _set_rows(change, transfer, left)
    _note_transfers_paid(change)
    change.rows += [RemovedTransferRow(payout.id, t.number) for t in payout.transfers if t.loaded_by == fact.load]
    payout.transfers = [each for each in payout.transfers if each.loaded_by != fact.load]
    payout.control.paged_transfers = 0  # counted afresh
    change.event("history.withdrawn", note=f"Import {fact.load} was withdrawn, so what it had said is taken back.")
    return change.now


def note_reply(change: Change, reply: Reply) -> None:
    """What the partner or the sender says from now on rests on the files, which can no longer be withdrawn."""
    payout, verdict = change.payout, reply.reading.verdict
    if not (reply.observation_id or (reply.authenticated and verdict in (Verdict.ACCEPTED, *ENDINGS))):
        return
    change.rows += [HistoryMarkRow(payout.id, each, HistoryMarkKind.ANSWERED) for each in loads_of(payout)]
    transfer = payout.find_transfer(reply.partner, reply.transfer)
    is_ending = reply.authenticated and verdict in ENDINGS
    if transfer and transfer.evidence.history and (is_ending or reply.kind is CallKind.SEND):
        transfer.evidence.outranks_history = True


def loads_of(payout: Payout) -> set[int]:
    return {row.load for transfer in payout.transfers for row in transfer.evidence.history}


def keep_ending(payout: Payout) -> None:
    """Its sender may have refunded it long ago, so it is never sent again."""
    if payout.state in REFUNDABLE:
        payout.control.refund_signalled, payout.control.stopped = True, payout.state


def _reopen(payout: Payout) -> None:
    """We told nobody to refund it, so its state may follow the rows."""
    if payout.control.stopped and may_reopen(payout):
        payout.control.stopped, payout.control.refund_signalled = None, False


def _add_transfer(payout: Payout, load_: int, told: HistoryTransfer) -> Transfer:
    transfer = Transfer(
        payout_id=payout.id,
        number=payout.last_number + 1,
        watched=True,
        partner=told.partner,
        reference=told.reference,
        account=told.account,
        provider=told.provider or None,
        opened_at=told.rows[0].sent_at,
        loaded_by=load_,
    )
    payout.transfers.append(transfer)
    return transfer


def _set_rows(change: Change, transfer: Transfer, rows: tuple[HistoryRow, ...]) -> None:
    evidence = transfer.evidence
    old, new = sends_of(evidence.history) if evidence.history else [], sends_of(rows)
    if evidence.failed_at and status_in_history(evidence) is not Verdict.FAILED:
        evidence.outranks_history = True  # the rows only agree with it
    evidence.history = rows
    if transfer.loaded_by:  # or its sender has reported its sends
        reported = [send for send in evidence.sends if not send.is_loaded]
        evidence.sends = (*[_as_send(change, transfer, each) for each in new], *reported)
    if not evidence.outranks_history:
        if old:
            _forget(transfer, deciding_send(old))
        if new:
            _believe(transfer, deciding_send(new))
        transfer.closed = False  # until its state is derived, which leaves alone one that a statement disputes
        transfer.closed = change.status(transfer) is TransferStatus.DISPUTED
    if len(old) > 1 or len(new) > 1:
        _note_receipts(change, transfer, old, new)


def _as_send(change: Change, transfer: Transfer, send: HistorySend) -> Send:
    row, at = send.row, send.sent_at
    if row.status is Verdict.UNKNOWN:
        over_at = at + timedelta(seconds=change.settings(transfer).timeout_seconds)
        reported_at = change.now if change.now - over_at <= LONGEST_CLOCK_ERROR else None
        return Send(at, over_at, True, row.status, row.code, reported_at=reported_at, is_loaded=True)
    if row.status is Verdict.FAILED:
        return Send(at, at, True, row.status, row.code, is_loaded=True)
    return Send(at, at, True, Verdict.ACCEPTED, is_loaded=True)


def _believe(transfer: Transfer, send: HistorySend) -> None:
    evidence, status = transfer.evidence, send.row.status
    if status is Verdict.UNKNOWN:
        return
    at = send.ended_at or send.sent_at
    evidence.acknowledged_at = evidence.acknowledged_at or at
    transfer.partner_reference = transfer.partner_reference or send.receipt
    if status is Verdict.FAILED:
        evidence.first_failed_at = evidence.failed_at = max(at, last_active_at(transfer))
    elif send.ending:
        evidence.paid_at = at
        if evidence.statements:
            evidence.update_statements(paid_at=None)
    if status in ENDINGS:
        evidence.returned, evidence.prompted_at = status is Verdict.RETURNED, None
        transfer.failure_code = None if status is Verdict.PAID else send.row.code


def _forget(transfer: Transfer, send: HistorySend) -> None:
    evidence, status = transfer.evidence, send.row.status
    if not evidence.first_acknowledged_at:  # which only a reply sets
        evidence.acknowledged_at = None
    if transfer.partner_reference == send.receipt:
        transfer.partner_reference = ""
    if status is Verdict.FAILED:
        evidence.first_failed_at = evidence.failed_at = None
    elif send.ending:
        evidence.paid_at = None
    if status in ENDINGS:
        evidence.returned, transfer.failure_code = False, None


def _note_receipts(change: Change, transfer: Transfer, old: list[HistorySend], new: list[HistorySend]) -> None:
    """Numbered as a statement's payments are, so that one which shows the same opens no second discrepancy."""
    was, now_is = (
        [place for place, send in enumerate(_payments(sends), 1) if send.row.status is Verdict.PAID][1:]
        for sends in (old, new)
    )
    for place in set(now_is) - set(was):
        detail = "Our history has this transfer as paid again, with another receipt."
        change.discrepancy(transfer, DiscrepancyFinding(DiscrepancyKind.PAID_TWICE, detail, occurrence=place))
    for place in set(was) - set(now_is):
        change.clear(transfer, DiscrepancyKind.PAID_TWICE, place)


def _payments(sends: list[HistorySend]) -> list[HistorySend]:
    return [send for send in sends if send.row.status in (Verdict.PAID, Verdict.RETURNED)]


def _note_transfers_paid(change: Change) -> None:
    """Each paid transfer but the first is money that is owed, however long ago it went."""
    was = [each.number for each in change.before.transfers if each.milestones.outcome is TransferOutcome.PAID]
    paid = sorted(change.paid, key=lambda each: each.number not in was)
    for transfer in paid[1:]:
        if transfer.number not in was:
            if transfer.evidence.statements and transfer.evidence.statements.debit:
                transfer.evidence.update_statements(was_disputed=True)
            change.discrepancy(transfer, paid_twice(change.payout))
    for number in was if len(was) > 1 else ():
        if (transfer := change.payout.transfer(number)) not in paid:
            for each in [transfer, *paid[:1]] if len(paid) < 2 or number == was[0] else [transfer]:
                change.clear(each, DiscrepancyKind.PAID_TWICE)
