"""What becomes of matched lines when history changes their payout, or takes their transfer away."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from payouts.models import ReportedStatus, StatementLine
from payouts.policy.states import PAYMENTS, RETURNS, LineKind, LineStatus, StatusResult
from payouts.reconcile import lines

LINES_AT_ONCE = 5000


def apply_again(partner: str, payouts: Iterable[UUID]) -> None:
    """Leaves them for the policy, since a line that plainly agreed with us may no longer."""
    theirs = StatementLine.objects.filter(statement__partner=partner, payout__in=payouts).exclude(kind=LineKind.FEE)
    updates = [lines.LineUpdate(*key, LineStatus.NEW) for key in theirs.values_list("statement_id", "number")]
    for start in range(0, len(updates), LINES_AT_ONCE):
        lines.update(partner, updates[start : start + LINES_AT_ONCE])


def release_statuses(theirs: QuerySet[ReportedStatus]) -> None:
    theirs.update(payout=None, transfer_number=None, is_other_account=False, result=StatusResult.UNKNOWN)


def release(partner: str, theirs: QuerySet[StatementLine]) -> None:
    """They become what they would have been had we never had the transfer."""
    found = theirs.filter(statement__partner=partner).values_list("statement_id", "number", "kind")
    updates = [
        lines.LineUpdate(
            statement,
            number,
            LineStatus.UNKNOWN if kind in (*PAYMENTS, *RETURNS) else LineStatus.RECORDED,
            LineKind(kind),
            is_other_account=False,
            is_released=True,
        )
        for statement, number, kind in found
    ]
    lines.update(partner, updates)
