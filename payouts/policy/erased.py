"""A payout whose personal data is erased: what it lacks, and that later news does not bring that back."""

from msgspec.structs import replace

from payouts.policy.change import CallRow, Change
from payouts.policy.snapshot import Payout
from payouts.policy.states import NOT_OVER

ERASED = "[erased]"  # in place of a name, and of whatever is taken out of a text


def without_personal_data(payout: Payout) -> Payout:
    recipient = replace(payout.recipient, name=ERASED, account="", details={})
    return replace(payout, recipient=recipient, narration="", purpose="", sender={}, metadata={})


def keep_erased(change: Change) -> None:
    """A raw reply that changes anything is evidence, so it stays until the payout is settled again.

    One that nobody can read may be a return, so it stays for someone to write a rule.
    """
    payout = change.payout
    for transfer in payout.transfers:
        transfer.account = ""
        transfer.evidence.history = tuple(replace(row, error="") for row in transfer.evidence.history)
    is_settled = payout.state is change.before.state and payout.state not in NOT_OVER and payout.check_at is None
    calls = [row for row in change.rows if isinstance(row, CallRow)]
    if is_settled and len(calls) == len(change.rows):
        for call in calls:
            if not call.reply_group:
                call.body, call.message = "", ""
