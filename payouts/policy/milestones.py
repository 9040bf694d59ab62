"""How each transfer has fared, for the SLA. No money rule reads this."""

from datetime import datetime

from partners.errors import ErrorCode, Fault
from partners.readings import Verdict
from payouts.policy.change import Change
from payouts.policy.snapshot import Milestones, Send, Transfer
from payouts.policy.standing import LIVE, Standing, sends_in_doubt, trouble
from payouts.policy.states import Outcome

_OUTCOMES = {Standing.PAID: Outcome.PAID, Standing.RETURNED: Outcome.RETURNED, Standing.UNMOVED: Outcome.UNPAID}
_OUR_SIDE = frozenset(code for code in ErrorCode if code.fault in (Fault.US, Fault.RECIPIENT))


def note_milestones(change: Change, at: datetime) -> None:
    for transfer in change.payout.transfers:
        is_, evidence = change.standing(transfer), transfer.evidence
        is_open = is_ in LIVE or (is_ is Standing.UNMOVED and not transfer.closed)
        outcome = Outcome.OPEN if is_open else _OUTCOMES[is_]
        final_at = (
            None if is_open else evidence.paid_at or evidence.first_failed_at or transfer.milestones.final_at or at
        )
        # The partner's clock does not run while we ourselves keep the transfer from it.
        began_at = next((send.began_at for send in evidence.sends if not _is_our_doing(send)), None)
        transfer.milestones = Milestones(
            began_at or (evidence.sends[0].began_at if evidence.sends else transfer.opened_at),
            outcome,
            began_at is not None and _is_owed(transfer, is_),
            final_at,
            *_unsure_spell(transfer, is_, final_at, at),
        )


def _is_our_doing(send: Send) -> bool:
    return send.code in _OUR_SIDE if send.code else send.verdict is Verdict.NEVER_SENT


def _is_owed(transfer: Transfer, is_: Standing) -> bool:
    if is_ in (Standing.PAID, Standing.RETURNED):
        return True
    code = trouble(transfer)
    return code not in _OUR_SIDE if is_ in LIVE else code is not None and code.fault is Fault.PARTNER


def _unsure_spell(
    transfer: Transfer, is_: Standing, final_at: datetime | None, at: datetime
) -> tuple[datetime | None, datetime | None]:
    """A send in doubt counts even where it is reported only after the news that settled it."""
    was, evidence = transfer.milestones, transfer.evidence
    is_unsure = is_ is Standing.UNSURE and bool(evidence.sends or evidence.acknowledged_at)
    starts = [was.unsure_at, at if is_unsure else None, *(send.over_at for send in sends_in_doubt(evidence))]
    since = min(filter(None, starts), default=None)
    if since is None or is_unsure:
        return since, None
    until = was.sure_at or (at if was.unsure_at else final_at or evidence.acknowledged_at or at)
    return since, max(until, since)
