"""What a transfer's evidence proves, what it allows, and when the transfer is next checked."""

from datetime import datetime, timedelta
from enum import Enum, auto

from partners.errors import ErrorCode
from partners.readings import Verdict
from partners.settings import PartnerSettings
from payouts.policy.snapshot import Evidence, Send, Transfer
from payouts.policy.states import Debit

MAX_RESENDS_IN_DOUBT = 3  # beyond this, another try is unlikely to teach anything
MISSES_TO_GIVE_UP = 3  # one failed check may be a blip, so people's word alone counts only after these

MIN_REPEAT_SECONDS = 0.1  # a schedule that ends in 0 must not spin
ASK_AGAIN_AFTER = timedelta(seconds=2)


class TransferStatus(Enum):
    SENDING = auto()
    PENDING = auto()
    UNSURE = auto()
    DISPUTED = auto()  # it would be unmoved, but a statement shows a debit that nothing explains
    UNMOVED = auto()  # the money did not move and will not, so the transfer may be closed
    PAID = auto()
    RETURNED = auto()


LIVE = (TransferStatus.SENDING, TransferStatus.PENDING, TransferStatus.UNSURE, TransferStatus.DISPUTED)
NOT_TAKEN = (Verdict.NEVER_SENT, Verdict.REFUSED)


def later(this: datetime | None, than: datetime | None) -> bool:
    """Whether `this` has happened, and after `than` if that has too."""
    return this is not None and (than is None or this > than)


def status_of(transfer: Transfer, settings: PartnerSettings) -> TransferStatus:
    evidence = transfer.evidence
    if evidence.returned:
        return TransferStatus.RETURNED
    if evidence.paid_at:
        reversed_ = later(evidence.failed_checked_at, _last_paid_at(evidence)) and is_failure_confirmed(evidence)
        reversed_ = reversed_ and not is_failure_overruled(evidence)
        return TransferStatus.RETURNED if reversed_ or evidence.decided_unpaid_at else TransferStatus.PAID
    is_from_statement = evidence.statements and evidence.statements.mismatch_at  # which no "failed" takes back
    if evidence.mismatch_at and (is_from_statement or not later(evidence.failed_checked_at, evidence.mismatch_at)):
        return _unless_debited(evidence) if evidence.decided_unpaid_at else TransferStatus.UNSURE
    if any(send.verdict is None for send in evidence.sends):
        if not sends_in_doubt(evidence):
            return TransferStatus.SENDING
    elif (
        _failure_stands(transfer)
        or evidence.decided_unpaid_at
        or never_taken(evidence)
        or _is_not_found_final(evidence, settings)
    ):
        return _unless_debited(evidence)
    if evidence.failed_at or not evidence.acknowledged_at or later(evidence.not_found_at, evidence.acknowledged_at):
        return TransferStatus.UNSURE
    return TransferStatus.PENDING


def is_debited(evidence: Evidence) -> bool:
    """A statement says that the money went, and neither the partner's "failed" nor two people explain that."""
    statements = evidence.statements
    return bool(statements and statements.debited_at and (statements.debit is Debit.FINAL or not has_failed(evidence)))


def has_failed(evidence: Evidence) -> bool:
    """The partner has said so since the last send that it took."""
    return covers_sends(evidence, evidence.failed_at)


def is_said_to_be_back(evidence: Evidence) -> bool:
    """By a statement or a watched sender. Some vendors' checks go on saying "paid" of a payment that came back."""
    return evidence.return_reported or bool(evidence.statements and evidence.statements.returned)


def allows_new_transfer(transfer: Transfer, settings: PartnerSettings) -> bool:
    """For an unmoved transfer. Paying by another way takes more proof than stopping does."""
    evidence = transfer.evidence
    if evidence.decided_unpaid_at:
        return True
    if evidence.failed_at:
        checked_at = evidence.not_found_at if _is_refusal_confirmed(transfer, settings) else evidence.failed_checked_at
        return covers_sends(evidence, checked_at) and not later(evidence.accepted_checked_at, checked_at)
    return (
        not has_been_sent(evidence) or _not_found_since_last_send(evidence) or _is_not_found_final(evidence, settings)
    )


def allows_resend(evidence: Evidence, settings: PartnerSettings, now: datetime) -> bool:
    """Whether the same reference may go to the same partner again. The "not found" must also be fresh."""
    if evidence.acknowledged_at or not evidence.sends or is_debited(evidence):
        return False
    if not has_been_sent(evidence):
        return True
    if not _not_found_since_last_send(evidence):
        return False
    if not sends_in_doubt(evidence):
        return True
    resends = [send for send in evidence.sends if send.verdict is not Verdict.NEVER_SENT][1:]
    return (
        later(evidence.not_found_at, not_found_counts_from(evidence, settings))
        and later(resend_deadline(evidence, settings), now)
        and sum(send.verdict is Verdict.UNKNOWN for send in resends) < MAX_RESENDS_IN_DOUBT
    )


def not_found_counts_from(evidence: Evidence, settings: PartnerSettings) -> datetime | None:
    """Until then, a send in doubt may still be on its way."""
    doubts = sends_in_doubt(evidence)
    wait = timedelta(seconds=settings.resend_after_seconds)
    return max(send.surely_over_at for send in doubts) + wait if doubts else None


def not_found_final_from(evidence: Evidence, settings: PartnerSettings) -> datetime | None:
    if settings.not_found_final_seconds is None or not evidence.sends or not all_sends_ended(evidence):
        return None
    return max(send.surely_over_at for send in evidence.sends) + timedelta(seconds=settings.not_found_final_seconds)


def not_found_confirms_from(evidence: Evidence, settings: PartnerSettings) -> datetime | None:
    """From when our own "not found" bears out a watched sender's "failed". Never, once the transfer was seen alive."""
    if evidence.unchecked_since is None or evidence.accepted_checked_at or evidence.paid_at:
        return None
    was_accepted = any(send.verdict is Verdict.ACCEPTED for send in evidence.sends)
    was_accepted = was_accepted or later(evidence.first_failed_at, evidence.first_acknowledged_at)
    if was_accepted and not (evidence.refusal_relayed and may_be_forgotten(evidence, settings)):
        return None
    if sends_in_doubt(evidence):
        return not_found_final_from(evidence, settings)
    # What it read as a failure may have been a timeout.
    wait = max(settings.resend_after_seconds, settings.not_found_final_seconds or 0)
    return evidence.unchecked_since + timedelta(seconds=wait)


def resend_deadline(evidence: Evidence, settings: PartnerSettings) -> datetime | None:
    """A resend must land while the vendor still remembers the first send in doubt."""
    doubts = sends_in_doubt(evidence)
    if not doubts or settings.refuses_duplicates_seconds is None:
        return None
    return doubts[0].surely_began_after + timedelta(
        seconds=settings.refuses_duplicates_seconds - settings.lease_seconds
    )


def is_contested(evidence: Evidence) -> bool:
    """The partner said "failed" after "paid", and no check has yet told which holds."""
    if not (evidence.paid_at and evidence.failed_at) or is_failure_overruled(evidence):
        return False
    return not later(_last_paid_at(evidence), evidence.failed_at)


def has_exhausted_checks(evidence: Evidence) -> bool:
    return evidence.misses >= MISSES_TO_GIVE_UP


def is_unpaid_by_decision_only(evidence: Evidence) -> bool:
    """People decided that it was not paid, and no check has been answered since."""
    return evidence.decided_unpaid_at is not None and not later(evidence.answered_at, evidence.decided_unpaid_at)


def is_owed_a_check(evidence: Evidence) -> bool:
    is_prompted = evidence.prompted_at is not None and not later(evidence.answered_at, evidence.prompted_at)
    return is_prompted or evidence.unchecked_since is not None


def last_error_code(transfer: Transfer) -> ErrorCode | None:
    """What went wrong last."""
    evidence = transfer.evidence
    if evidence.failed_at:
        return transfer.failure_code
    return next((send.code for send in reversed(evidence.sends) if send.verdict is not None), None)


def kind_of_reply(transfer: Transfer, code: ErrorCode) -> str | None:
    """Of the latest reply that gave this code."""
    evidence = transfer.evidence
    if evidence.failed_at and transfer.failure_code is code:
        return evidence.failure_reply
    return next((send.reply for send in reversed(evidence.sends) if send.code is code), None)


def sends_in_doubt(evidence: Evidence) -> list[Send]:
    return [send for send in evidence.sends if send.verdict is Verdict.UNKNOWN]


def all_sends_ended(evidence: Evidence) -> bool:
    return all(send.ended for send in evidence.sends)


def has_been_sent(evidence: Evidence) -> bool:
    return any(send.verdict is not Verdict.NEVER_SENT for send in evidence.sends)


def last_send_over_at(evidence: Evidence) -> datetime:
    return max(send.over_at for send in evidence.sends)


def last_active_at(transfer: Transfer) -> datetime:
    sends = transfer.evidence.sends
    return sends[-1].began_at if sends else transfer.opened_at


def is_failure_overruled(evidence: Evidence) -> bool:
    """A statement showed the payment after the partner had said "failed". Saying it again brings no money back."""
    statements, failed_at = evidence.statements, evidence.first_failed_at
    return bool(statements and failed_at and later(statements.paid_at, failed_at))


def never_taken(evidence: Evidence) -> bool:
    sends = evidence.sends
    return bool(sends) and not evidence.acknowledged_at and all(send.verdict in NOT_TAKEN for send in sends)


def may_be_forgotten(evidence: Evidence, settings: PartnerSettings) -> bool:
    """The only request plainly failed, and the partner may have kept no record of it.

    A send that never ended stands for however many a restore has lost.
    """
    taken = [send for send in evidence.sends if send.verdict not in NOT_TAKEN]
    return (
        settings.forgets_refusals
        and [(send.verdict, send.code, send.ended) for send in taken] == [(Verdict.ACCEPTED, None, True)]
        and has_failed(evidence)
        and not (evidence.read_failure_twice or evidence.accepted_checked_at or evidence.paid_at)
    )


def is_failure_confirmed(evidence: Evidence) -> bool:
    return not evidence.read_failure_twice or later(evidence.failed_checked_at, evidence.first_failed_at)


def covers_sends(evidence: Evidence, failed_at: datetime | None) -> bool:
    """A watched sender may use a reference again, and an old failure says nothing of the new send."""
    if failed_at is None:
        return False
    taken = taken_sends(evidence)
    return not taken or failed_at >= taken[-1].began_at


def taken_sends(evidence: Evidence) -> list[Send]:
    """Those that the partner may have acted on."""
    return [send for send in evidence.sends if send.verdict not in NOT_TAKEN and send.code is not ErrorCode.DUPLICATE]


def next_check_at(transfer: Transfer, settings: PartnerSettings) -> datetime:
    evidence = transfer.evidence
    if evidence.prompted_at and not later(evidence.asked_at, evidence.prompted_at):
        return evidence.prompted_at
    if answer_due := answer_due_at(transfer, settings):
        return answer_due

    waits = settings.check_after_seconds
    wait = waits[evidence.checks] if evidence.checks < len(waits) else max(waits[-1], MIN_REPEAT_SECONDS)
    due = (evidence.last_reply_at or transfer.opened_at) + timedelta(seconds=wait)
    if evidence.answer is Verdict.NOT_FOUND:
        # Ask again as soon as the same answer would prove something.
        proofs = (
            [not_found_confirms_from] if evidence.acknowledged_at else [not_found_counts_from, not_found_final_from]
        )
        for moment in (proof(evidence, settings) for proof in proofs):
            if moment and not later(evidence.asked_at, moment):
                due = min(due, moment)
    return due


def ask_again_soon_at(transfer: Transfer, settings: PartnerSettings) -> datetime:
    """After a check that people are waiting for has told nothing."""
    return (
        answer_due_at(transfer, settings) or (transfer.evidence.last_reply_at or transfer.opened_at) + ASK_AGAIN_AFTER
    )


def answer_due_at(transfer: Transfer, settings: PartnerSettings) -> datetime | None:
    """When a check that is to answer by callback counts as failed."""
    evidence = transfer.evidence
    if evidence.asked_at and later(evidence.asked_at, evidence.checked_at):
        return evidence.asked_at + timedelta(seconds=settings.answer_within_seconds)
    return None


def all_landed_at(since: datetime, settings: PartnerSettings) -> datetime:
    """Until then a request from before the restore may be on its way, so "not found" proves nothing."""
    on_its_way = max(settings.resend_after_seconds, settings.not_found_final_seconds or 0)
    return since + timedelta(seconds=settings.lease_seconds + on_its_way)


def _unless_debited(evidence: Evidence) -> TransferStatus:
    return TransferStatus.DISPUTED if is_debited(evidence) else TransferStatus.UNMOVED


def _last_paid_at(evidence: Evidence) -> datetime | None:
    return evidence.paid_checked_at if later(evidence.paid_checked_at, evidence.paid_at) else evidence.paid_at


def _is_refusal_confirmed(transfer: Transfer, settings: PartnerSettings) -> bool:
    """As after a refused send, "not found" is then all that a check can say. A watched one has its own, longer wait."""
    evidence = transfer.evidence
    is_not_found = later(evidence.not_found_at, evidence.acknowledged_at)
    return is_not_found and not transfer.watched and may_be_forgotten(evidence, settings)


def _not_found_since_last_send(evidence: Evidence) -> bool:
    return later(evidence.not_found_at, last_send_over_at(evidence))


def _is_not_found_final(evidence: Evidence, settings: PartnerSettings) -> bool:
    final_from = not_found_final_from(evidence, settings)
    return final_from is not None and not evidence.acknowledged_at and later(evidence.not_found_at, final_from)


def _failure_stands(transfer: Transfer) -> bool:
    evidence = transfer.evidence
    if not (transfer.closed or is_failure_confirmed(evidence)):
        return False
    if evidence.unchecked_since and transfer.failure_code is ErrorCode.DECLINED:  # or the caller would refund at once
        return False
    # A failure that no check has confirmed gives way to a later check that finds the transfer alive.
    needs_check = sends_in_doubt(evidence) or later(evidence.accepted_checked_at, evidence.first_failed_at)
    return covers_sends(evidence, evidence.failed_checked_at if needs_check else evidence.failed_at)
