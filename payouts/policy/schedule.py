"""How long to wait before the next send or check."""

import zlib
from datetime import datetime, timedelta

from partners.errors import ErrorCode
from partners.readings import Reading, Verdict
from partners.settings import PartnerSettings
from payouts.policy.snapshot import Transfer
from payouts.policy.transfer_status import later, not_found_confirms_from, not_found_counts_from, not_found_final_from

# The first wait and the longest, in seconds. Each try doubles the wait.
TRANSIENT_BACKOFF = (1, 30)
OUTAGE_BACKOFF = (3, 300)
JITTER_SHARE = 0.2  # so that payouts that failed together do not come back together
MIN_REPEAT_SECONDS = 0.1  # a schedule that ends in 0 must not spin
ASK_AGAIN_AFTER = timedelta(seconds=2)


def backoff(reading: Reading, settings: PartnerSettings, tries: int, seed: str) -> timedelta:
    retry_after = reading.error.retry_after if reading.error else None
    if reading.code is ErrorCode.RATE_LIMIT:
        return timedelta(seconds=settings.rate_limit_seconds(retry_after))
    first, longest = OUTAGE_BACKOFF if reading.code is ErrorCode.PARTNER_OUTAGE else TRANSIENT_BACKOFF
    jitter = 1 - JITTER_SHARE * zlib.crc32(seed.encode()) / 2**32
    return timedelta(seconds=max(min(first * 2 ** min(tries - 1, 10), longest) * jitter, retry_after or 0))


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
