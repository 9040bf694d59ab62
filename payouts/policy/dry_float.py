"""The first payout that a wallet refuses for lack of funds is a dead letter. The next ones wait for the top-up."""

from partners.errors import ErrorCode
from partners.readings import CallKind
from payouts.policy.change import Change, FloatHoldRow
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.transfer_status import last_active_at, later

MAX_REFUSALS = 5  # then the fault may be the payout's own, and a person should look


def note_refusal(change: Change, transfer: Transfer, reply: Reply) -> None:
    payout = change.payout
    payout.control.awaits_float = reply.float_is_held and _refusals(payout) < MAX_REFUSALS
    change.rows.append(
        FloatHoldRow(
            *(payout.id, transfer.partner, payout.recipient.country, payout.currency, payout.amount, change.now),
            sent_at=last_active_at(transfer),
            fails_later=reply.kind is not CallKind.SEND,
        )
    )


def _refusals(payout: Payout) -> int:
    """Since a person last retried it."""
    since, code = payout.control.retried_at, ErrorCode.INSUFFICIENT_FUNDS
    return sum(
        sum(send.code is code and later(send.began_at, since) for send in each.evidence.sends)
        or (each.failure_code is code and later(last_active_at(each), since))
        for each in payout.transfers
    )
