"""What a reply sets off beyond its payout's state: alerts, discrepancies, pauses, holds and waits."""

import zlib
from datetime import date, timedelta
from hashlib import sha256
from textwrap import shorten

from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.readings import CallKind, Reading, Verdict
from partners.reply_fields import reply_shape_of
from partners.settings import PartnerSettings
from payouts.policy.change import SENDERS_CREDENTIALS, Change, DiscrepancyFinding, FloatHoldRow, PauseRow
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Evidence, Payout, Transfer
from payouts.policy.states import AlertKind, DiscrepancyKind
from payouts.policy.transfer_status import LIVE, TransferStatus, last_active_at, later

MAX_SHAPE_CHARACTERS = 300
OLD_NEWS = timedelta(days=1)  # if the trouble has lasted, a later reply will tell of it

# The first wait and the longest, in seconds. Each try doubles the wait.
TRANSIENT_BACKOFF = (1, 30)
OUTAGE_BACKOFF = (3, 300)
JITTER_SHARE = 0.2  # so that payouts that failed together do not come back together

MAX_FLOAT_REFUSALS = 5  # then the fault may be the payout's own, and a person should look


def flag_money_moved(
    change: Change, transfer: Transfer, was: TransferStatus, day: date | None = None, how: str = ""
) -> None:
    """Tells a person when money has moved against what our records said. A statement gives `day` and `how`."""
    payout, now_is = change.payout, change.status(transfer)
    if now_is is TransferStatus.PAID:
        transfer.failure_code = None  # so that the SLA does not count a failure that was taken back
    if now_is is was or now_is is TransferStatus.DISPUTED:  # which has a discrepancy of its own
        return
    if now_is is TransferStatus.RETURNED:
        if payout.is_recalled(transfer):  # it agrees with us, and the recall has whatever is still owed
            change.clear(transfer, DiscrepancyKind.RETURNED)
            return
        evidence, detail = transfer.evidence, f"The partner took the payment back. {how}".strip()
        loss = payout.amount - back if (back := evidence.returned_amount) else None
        found = DiscrepancyFinding(DiscrepancyKind.RETURNED, detail, AlertKind.RETURNED, day=day, loss=loss)
        change.discrepancy(transfer, found)
        if evidence.return_reported or later(evidence.paid_at, evidence.first_failed_at or change.now):
            _clear_payment_discrepancies(change, transfer)
    elif now_is is TransferStatus.PAID:
        if finding := discrepancy_of_payment(change, transfer):
            if transfer.evidence.statements and transfer.evidence.statements.debit:
                transfer.evidence.update_statements(was_disputed=True)
            change.discrepancy(transfer, replace(finding, detail=f"{finding.detail} {how}".strip(), day=day))
    elif now_is in LIVE and transfer.closed:
        payout.control.halted = True
        change.alert(
            AlertKind.REVIVED,
            transfer.partner,
            "A transfer that we had closed may still be paid. We have stopped sending its payout.",
        )


def note_returned_amount(payout: Payout, evidence: Evidence, reading: Reading) -> None:
    if reading.amount and reading.amount < payout.amount and reading.currency in ("", payout.currency):
        # A recall may come back in parts. Replies are repeated, or give a running total, so they are never added.
        known = evidence.returned_amount if payout.control.recalled else None
        evidence.returned_amount = max(reading.amount, known or reading.amount)


def paid_twice(payout: Payout) -> DiscrepancyFinding:
    detail = f"Two transfers of {payout.amount} {payout.currency} were both paid."
    return DiscrepancyFinding(DiscrepancyKind.PAID_TWICE, detail, AlertKind.PAID_TWICE)


def discrepancy_of_payment(change: Change, transfer: Transfer) -> DiscrepancyFinding | None:
    """For a transfer that has just turned out to be paid."""
    payout = change.payout
    if any(each is not transfer for each in change.paid):
        return paid_twice(payout)
    if payout.control.said_paid_outside:
        detail = "The partner paid, and people say that it was also paid another way."
        return DiscrepancyFinding(DiscrepancyKind.PAID_TWICE, detail, AlertKind.PAID_TWICE)
    if payout.control.refunded:
        detail = "The recipient was paid, and the sender was refunded too."
        return DiscrepancyFinding(DiscrepancyKind.PAID_BUT_NOT_RECORDED, detail, AlertKind.PAID_LATE)
    if payout.is_recalled(transfer) and payout.control.replaced_by:  # nobody was refunded, and the recall is open again
        return None
    if transfer.closed or payout.control.refund_signalled:
        detail = f"A transfer that we had closed was paid, while the payout was {payout.state.in_words}."
        return DiscrepancyFinding(DiscrepancyKind.PAID_BUT_NOT_RECORDED, detail, AlertKind.PAID_LATE)
    return None


def act_on_error(change: Change, transfer: Transfer, reply: Reply) -> None:
    payout, reading = change.payout, reply.reading
    is_news = change.now - reply.ended_at < OLD_NEWS
    if reading.code is ErrorCode.AUTH and reply.observation_id is None:
        reason = "The partner refused our credentials or permissions."
        change.rows.append(PauseRow(payout.id, transfer.partner, reason, reply.began_at))
        change.alert(AlertKind.AUTH, transfer.partner, f"{reason} We paused sending to it, so its payouts wait.")
    elif reading.code is ErrorCode.AUTH and is_news:
        message = "The partner refused the credentials or permissions of the service that sends these payouts."
        change.alert(AlertKind.AUTH, transfer.partner, message, about=SENDERS_CREDENTIALS, at=reply.ended_at)
    elif reading.code is ErrorCode.FATAL:
        change.alert(
            AlertKind.FATAL,
            transfer.partner,
            "A call to the partner hit a bug. Other payouts go on. The server's log has the details.",
        )
    elif reading.code is ErrorCode.UNRECOGNISED:
        shape = f"{reply.kind}, {reply_shape_of(reading.status, reading.body)}"
        message = f"No rule recognises a new kind of reply ({shorten(shape, MAX_SHAPE_CHARACTERS, placeholder=' …')})."
        change.alert(AlertKind.UNRECOGNISED, transfer.partner, message, about=sha256(shape.encode()).hexdigest()[:16])

    if reply.kind is not CallKind.SEND and reading.verdict is not Verdict.FAILED:
        return
    if reading.code is ErrorCode.INSUFFICIENT_FUNDS:
        message = f"The partner turned down a payout, because our {payout.currency} float is too low."
        if is_news:
            change.alert(
                AlertKind.INSUFFICIENT_FUNDS, transfer.partner, message, about=payout.currency, at=reply.ended_at
            )
        if not payout.watched:
            # The first payout that a wallet refuses is a dead letter. The next ones wait for the top-up.
            payout.control.awaits_float = reply.float_is_held and _count_float_refusals(payout) < MAX_FLOAT_REFUSALS
            _hold_wallet(change, transfer, reply)
    elif reading.verdict is not Verdict.ACCEPTED:
        if reading.suspects_float and not payout.watched:
            _hold_wallet(change, transfer, reply)
        since = payout.control.retried_at
        tries = sum(later(send.began_at, since) for each in payout.transfers for send in each.evidence.sends)
        payout.control.retry_at = reply.ended_at + backoff(reading, change.settings(transfer), max(tries, 1), reply.id)


def backoff(reading: Reading, settings: PartnerSettings, tries: int, seed: str) -> timedelta:
    retry_after = reading.error.retry_after if reading.error else None
    if reading.code is ErrorCode.RATE_LIMIT:
        return timedelta(seconds=settings.rate_limit_seconds(retry_after))
    first, longest = OUTAGE_BACKOFF if reading.code is ErrorCode.PARTNER_OUTAGE else TRANSIENT_BACKOFF
    jitter = 1 - JITTER_SHARE * zlib.crc32(seed.encode()) / 2**32
    return timedelta(seconds=max(min(first * 2 ** min(tries - 1, 10), longest) * jitter, retry_after or 0))


def _clear_payment_discrepancies(change: Change, transfer: Transfer) -> None:
    """Its "paid" was old news, which its reversal had overtaken. What a statement has shown stays for a person."""
    payout = change.payout
    if any(each.evidence.statements for each in payout.transfers):
        return
    cleared = [(transfer, DiscrepancyKind.PAID_BUT_NOT_RECORDED)]
    if len(change.paid) + payout.control.said_paid_outside < 2:
        cleared += [(each, DiscrepancyKind.PAID_TWICE) for each in payout.transfers]
    for each, kind in cleared:
        change.clear(each, kind)


def _hold_wallet(change: Change, transfer: Transfer, reply: Reply) -> None:
    """Its payouts wait until the balance covers them."""
    payout = change.payout
    change.rows.append(
        FloatHoldRow(
            *(payout.id, transfer.partner, payout.recipient.country, payout.currency, payout.amount, change.now),
            sent_at=last_active_at(transfer),
            fails_later=reply.kind is not CallKind.SEND,
            is_suspected=reply.reading.suspects_float,
        )
    )


def _count_float_refusals(payout: Payout) -> int:
    """Since a person last retried it."""
    since, code = payout.control.retried_at, ErrorCode.INSUFFICIENT_FUNDS
    return sum(
        sum(send.code is code and later(send.began_at, since) for send in each.evidence.sends)
        or (each.failure_code is code and later(last_active_at(each), since))
        for each in payout.transfers
    )
