"""An export's rows about a payout that is not history: one ordered from us, or that its sender reports as it happens.

We know more of it than the file does, so they change nothing. They are only compared.
"""

from partners.readings import Verdict
from payouts.policy.facts import HistoryTransfer, LoadHistory
from payouts.policy.history_rows import HistorySend, deciding_send, sends_of
from payouts.policy.snapshot import Payout
from payouts.policy.states import State

_MAY_BE_SENT = (State.HELD, State.QUEUED, State.DEAD_LETTER)
# The states that each status agrees with, or is merely older than. Of a payout's transfers, the first here counts.
_AGREES_WITH = {
    Verdict.PAID: (State.PAID, State.RETURNED),
    Verdict.RETURNED: (State.RETURNED,),
    Verdict.ACCEPTED: tuple(State),
    Verdict.UNKNOWN: tuple(State),
    Verdict.FAILED: (*_MAY_BE_SENT, State.FAILED, State.CANCELLED, State.RETURNED),
}


def risk_of_paying_twice(payout: Payout, fact: LoadHistory) -> tuple[int, str] | None:
    """The row, with why, that says paid of a payout which may yet be sent."""
    row = _telling_send(fact)[1].row
    if row.status is not Verdict.PAID or payout.state not in _MAY_BE_SENT:
        return None
    return row.row, (
        f"It says paid, and we have “{payout.reference}” as {_words(payout.state)}, so it may be sent again. "
        "If it was paid, record that on its page. If it was not, leave the row out."
    )


def disagreements(payout: Payout, fact: LoadHistory) -> list[tuple[int, str]]:
    """The rows that a person should look at, by their numbers, each with why."""
    source = "your sender reports to us as it happens" if payout.watched else "was ordered from Payout Desk"
    about = f"“{payout.reference}” is a payout that {source}"
    found = [
        (send.row.row, f"{about}, and this row has a transfer of it that we do not have. Was it paid twice?")
        for told in fact.transfers
        for send in sends_of(told.rows)
        if send.row.status is not Verdict.FAILED and not _is_ours(payout, told, send)
    ]
    told, send = _telling_send(fact)
    ours = payout.find_transfer(told.partner, told.reference)
    is_older = send.row.status is Verdict.FAILED and ours and ours.evidence.failed_at and not ours.evidence.paid_at
    if found or is_older or payout.state in _AGREES_WITH[send.row.status]:
        return found
    return [(send.row.row, f"It says {send.row.status}. {about}, and we have it as {_words(payout.state)}.")]


def _telling_send(fact: LoadHistory) -> tuple[HistoryTransfer, HistorySend]:
    """The one that says what became of the payout."""
    sends = [(told, deciding_send(sends_of(told.rows))) for told in reversed(fact.transfers)]
    return min(sends, key=lambda pair: list(_AGREES_WITH).index(pair[1].row.status))


def _is_ours(payout: Payout, told: HistoryTransfer, send: HistorySend) -> bool:
    """A company's table may know an ordered payout's transfer only by the payout's reference or id."""
    there = [each for each in payout.transfers if each.partner == told.partner]
    receipts = {each.partner_reference for each in there if each.partner_reference}
    if send.receipt in receipts or any(told.reference in (each.reference, each.short_reference) for each in there):
        return True
    is_elsewhere = (payout.transfers and not there) or (send.receipt and receipts)
    return told.reference in (payout.reference, payout.id) and not is_elsewhere


def _words(state: State) -> str:
    return "a dead letter" if state is State.DEAD_LETTER else state
