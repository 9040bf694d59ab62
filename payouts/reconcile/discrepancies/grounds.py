"""Whether a finding that was closed by postings still holds. New evidence clears only those that are open."""

from collections.abc import Sequence

from payouts import store
from payouts.models import Discrepancy
from payouts.policy import reports
from payouts.policy.snapshot import Payout
from payouts.policy.states import DiscrepancyKind, LineStatus, TransferOutcome
from payouts.reconcile.discrepancies.queries import OPEN, lines_at


def unfounded(findings: Sequence[Discrepancy]) -> set[int]:
    """The ids of those that do not. The fees, missing payouts and most of the ledger's are left to their own checks."""
    references = [each.ledger_reference for each in findings if each.ledger_reference]
    newer = Discrepancy.objects.filter(OPEN, ledger_reference__in=references, ledger_reference__gt="")
    superseded = set(newer.values_list("ledger_reference", flat=True))
    of_lines = [each for each in findings if each.statement_id]
    places = [(each.statement_id, each.line_number) for each in of_lines]
    unknown = set(lines_at(places).filter(status=LineStatus.UNKNOWN).values_list("statement", "number"))
    of_transfers = [each for each in findings if each.payout_id and each.transfer_number]
    ids = [str(each.payout_id) for each in of_transfers]
    payouts = {each.id: each for each in store.load("WHERE id = ANY($1::uuid[])", ids)} if ids else {}
    return {
        *(each.id for each in findings if each.ledger_reference in superseded),
        *(each.id for each, place in zip(of_lines, places, strict=True) if place not in unknown),
        *(each.id for each in of_transfers if not holds(each, payouts[str(each.payout_id)])),
    }


def holds(finding: Discrepancy, payout: Payout) -> bool:
    transfer = payout.transfer(finding.transfer_number or 0)
    statements, outcome = transfer.evidence.statements, transfer.milestones.outcome
    if statements and (finding.kind, finding.occurrence) in statements.findings:
        return True
    if finding.occurrence == reports.OCCURRENCE:
        return transfer.evidence.reports is not None and finding.kind in transfer.evidence.reports.findings
    if finding.occurrence:  # only statements show those
        return False
    paid = sum(each.milestones.outcome is TransferOutcome.PAID for each in payout.transfers)
    by_replies: dict[str, bool] = {
        DiscrepancyKind.PAID_TWICE: paid + payout.control.said_paid_outside > 1,
        DiscrepancyKind.PAID_BUT_NOT_RECORDED: outcome is TransferOutcome.PAID,
        DiscrepancyKind.RETURNED: outcome is TransferOutcome.RETURNED,
    }
    is_mismatch = finding.kind.endswith("_mismatch")
    return by_replies.get(finding.kind, not is_mismatch or transfer.evidence.mismatch_at is not None)
