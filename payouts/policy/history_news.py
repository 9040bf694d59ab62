"""Which of a file's rows add to a payout that we hold. A file never overrules the partner or people."""

from typing import NamedTuple

from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.policy.facts import HistoryTransfer, LoadHistory
from payouts.policy.history_rows import (
    ENDINGS,
    adds_to,
    deciding_send,
    denial_of_payment,
    sends_of,
    status_in_history,
)
from payouts.policy.snapshot import Evidence, HistoryRow, Payout, Transfer
from payouts.policy.states import State, TransferOutcome
from payouts.policy.transfer_status import last_active_at

_DENIED = "It says failed, and another row has this transfer as paid. If the money came back, call it returned."
_OVERTAKEN = (Verdict.PAID, Verdict.RETURNED)  # by the file, and by others: the file is merely older


class HistoryNews(NamedTuple):
    """What a file has to say of a payout that we hold."""

    transfers: list[HistoryTransfer]  # those whose rows add to what we know
    overruled: list[tuple[int, str]]  # the rows that cannot be true, by their numbers, each with why


def news_in(payout: Payout, fact: LoadHistory) -> HistoryNews:
    news = HistoryNews([], denials_in(fact, payout))
    for each in fact.transfers:
        transfer = payout.find_transfer(each.partner, each.reference)
        held = transfer.evidence.history if transfer else ()
        if not adds_to(held, each.rows):
            continue
        row = deciding_send(sends_of([*held, *each.rows])).row
        if (ending := _ending_by_others(payout, transfer)) is None or _only_completes(payout, transfer, ending, row):
            news.transfers.append(each)
        elif not transfer or (
            row.status in ENDINGS and row.status is not ending and (row.status, ending) != _OVERTAKEN
        ):
            news.overruled.append((each.rows[-1].row, _why_overruled(payout, row, ending)))
    return news


def denials_in(fact: LoadHistory, payout: Payout | None = None) -> list[tuple[int, str]]:
    """The rows that say "failed" of a payment, and are not plainly older than it."""
    found = []
    for each in fact.transfers:
        transfer = payout and payout.find_transfer(each.partner, each.reference)
        if row := denial_of_payment(transfer.evidence.history if transfer else (), each.rows):
            found.append((row.row, _DENIED))
    return found


def renamed_transfer(payout: Payout, fact: LoadHistory) -> tuple[int, str] | None:
    """The row, with why, of a send that an earlier file had under another partner or reference.

    One of the two lacked the column for the transfer, or was given the wrong partner. Both would seem to have paid.
    """
    named = [payout.find_transfer(each.partner, each.reference) for each in fact.transfers]
    left_out = [each for each in payout.transfers if each.evidence.history and each not in named]
    for told in (each for each, transfer in zip(fact.transfers, named, strict=True) if transfer is None):
        row = deciding_send(sends_of(told.rows)).row
        for held in left_out:
            ours = deciding_send(sends_of(held.evidence.history)).row
            is_alike = told.reference == held.reference or payout.reference in (told.reference, held.reference)
            may_be_a_retry = ours.status in (Verdict.FAILED, Verdict.RETURNED) and row.status is not ours.status
            if row.receipt and ours.receipt:
                is_same = row.receipt == ours.receipt
            else:
                is_same = is_alike and row.sent_at == ours.sent_at and not may_be_a_retry
            if is_same:
                return row.row, (
                    f"Import {ours.load} has this as the transfer “{held.reference}” at {held.partner}, and this row "
                    f"as “{told.reference}” at {told.partner}. If that import was wrong, withdraw it first."
                )
    return None


def only_repeats(payout: Payout, fact: LoadHistory) -> bool:
    """Earlier files have said all of it."""
    transfers = [(payout.find_transfer(each.partner, each.reference), each.rows) for each in fact.transfers]
    return all(transfer and not adds_to(transfer.evidence.history, rows) for transfer, rows in transfers)


def _ending_by_others(payout: Payout, transfer: Transfer | None) -> Verdict | None:
    """What the partner, its statement or people have made of the transfer, if they have had the last word."""
    control = payout.control
    if control.paid_outside or control.is_said_to_be_paid:
        return Verdict.PAID
    if control.refunded or control.decision or (control.stopped and not may_reopen(payout)):
        return Verdict.FAILED
    if transfer is None:
        return None
    evidence, ending = transfer.evidence, None
    if transfer.milestones.outcome is TransferOutcome.RETURNED:
        ending = Verdict.RETURNED
    elif evidence.paid_at or evidence.mismatch_at:
        ending = Verdict.PAID
    elif evidence.failed_at or evidence.decided_unpaid_at:
        ending = Verdict.FAILED
    return ending if evidence.outranks_history or ending is not status_in_history(evidence) else None


def _only_completes(payout: Payout, transfer: Transfer | None, ending: Verdict, row: HistoryRow) -> bool:
    """It gives the time or the return of what a statement had settled, or says that its sender gave up on a failure."""
    if transfer is None or _is_decided(payout):
        return False
    if ending is Verdict.PAID:
        return _rests_on_a_statement(transfer.evidence) and row.status in (Verdict.PAID, Verdict.RETURNED)
    return ending is row.status is Verdict.FAILED and payout.state in (State.QUEUED, State.DEAD_LETTER)


def _why_overruled(payout: Payout, row: HistoryRow, ending: Verdict) -> str:
    if _is_decided(payout):
        return f"People have made a decision on “{payout.reference}”, and a file does not overrule that."
    return f"It says {row.status}, and the partner has told us that “{payout.reference}” is {ending}."


def _is_decided(payout: Payout) -> bool:
    return _ending_by_others(payout, None) is not None


def _rests_on_a_statement(evidence: Evidence) -> bool:
    return bool(evidence.statements and evidence.statements.paid_at and not evidence.statements.is_confirmed)


def may_reopen(payout: Payout) -> bool:
    """No person ended it."""
    last = sorted(payout.transfers, key=last_active_at)[-1]
    is_declined = last.evidence.failed_at is not None and last.failure_code is ErrorCode.DECLINED
    return payout.control.stopped is State.RETURNED or is_declined or status_in_history(last.evidence) is Verdict.FAILED
