"""Tells the policy what reports say of transfers, and keeps each status's result in step with its answer.

The caller holds the partner's lock. This module does not load polars.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import F, QuerySet

from partners.adapters.generic import iso20022
from partners.errors import ErrorCode
from partners.models import Partner
from partners.readings import Verdict
from payouts import store
from payouts.base import clock
from payouts.jobs.queues import wake_dispatchers
from payouts.models import ReportedStatus, Statement
from payouts.models.reports import MAY_CHANGE
from payouts.policy import decide
from payouts.policy.facts import MatchedStatus, ReportedStatuses
from payouts.policy.reports import status_results
from payouts.policy.states import StatusResult
from payouts.reconcile import apply_lines
from payouts.reconcile.apply_lines import TRANSFERS_AT_ONCE, LineOutcome, OutcomeListener, TransferKey
from payouts.store import db
from payouts.store.registry import load_registry

FOLLOWED_FOR = timedelta(days=90)  # then a report is not compared again with payouts that come or change

StatusesByTransfer = Mapping[TransferKey, list[ReportedStatus]]

_STORE_RESULTS = """
    UPDATE payouts_status AS l SET result = r.result, payout_version = r.version
    FROM jsonb_to_recordset($1) AS r(statement_id bigint, "row" int, result text, version int)
    WHERE (l.statement_id, l.row) = (r.statement_id, r.row)
"""
_NAMES_A_NEWCOMER = """
    SELECT EXISTS (
        SELECT FROM payouts_statement AS s JOIN payouts_status AS l ON l.statement_id = s.id
            JOIN payouts_transfer AS t ON t.partner = $1 AND t.reference IN (l.reference, l.partner_reference)
        WHERE s.partner = $1 AND s.counts AND s.uploaded_at > $2 AND l.result <> 'agrees' AND l.result = 'unknown')
"""


def followed_reports(partner: Partner) -> QuerySet[Statement]:
    return partner.statements.filter(is_report=True, counts=True, uploaded_at__gt=clock.now() - FOLLOWED_FOR)


def names_a_newcomer(partner: Partner) -> bool:
    """Whether a payout has been reported since a status of the last day that names it. It is only a quick look."""
    return bool(db.execute(_NAMES_A_NEWCOMER, [partner.slug, clock.now() - timedelta(days=1)])[0][0])


def apply_due(
    partner: Partner, progress: Callable[[float], None] = lambda share: None, listener: OutcomeListener | None = None
) -> None:
    """Those that are new, and those whose payout has changed."""
    counting = ReportedStatus.objects.filter(statement__partner=partner, statement__counts=True)
    changed = ReportedStatus.objects.filter(MAY_CHANGE, statement__in=followed_reports(partner))
    due = transfers_of(counting.filter(result=StatusResult.NEW))
    due |= transfers_of(changed.filter(payout_version__lt=F("payout__version")))
    apply_to(partner, sorted(due), progress, listener)


def transfers_of(statuses: QuerySet[ReportedStatus]) -> set[TransferKey]:
    found = statuses.filter(payout__isnull=False).values_list("payout", "transfer_number")
    return {(str(payout_id), number or 0) for payout_id, number in found}


def apply_to(
    partner: Partner,
    transfers: Sequence[TransferKey],
    progress: Callable[[float], None],
    listener: OutcomeListener | None,
    *,
    is_withdrawal: bool = False,
) -> None:
    for start in range(0, len(transfers), TRANSFERS_AT_ONCE):
        progress(start / len(transfers))
        some = apply_lines.without_parked(transfers[start : start + TRANSFERS_AT_ONCE])
        stored = statuses_of(some)
        left = {transfer: stored[transfer] for transfer in some}
        while left:
            done = _write(decide_statuses(partner, left, is_withdrawal=is_withdrawal), listener)
            left = {transfer: own for transfer, own in left.items() if transfer[0] not in done}


def statuses_of(transfers: Collection[TransferKey]) -> defaultdict[TransferKey, list[ReportedStatus]]:
    """Those that count and say something, each with its report."""
    found = list(
        ReportedStatus.objects.filter(payout__in={UUID(payout_id) for payout_id, _ in transfers}).exclude(
            verdict=Verdict.UNKNOWN
        )
    )
    reports = Statement.objects.filter(counts=True).only("name", "is_trusted", "uploaded_at")
    counting = reports.in_bulk({each.statement_id for each in found})
    by_transfer = defaultdict[TransferKey, list[ReportedStatus]](list)
    for status in (each for each in found if each.statement_id in counting):
        status.statement = counting[status.statement_id]
        by_transfer[str(status.payout_id), status.transfer_number or 0].append(status)
    return by_transfer


def decide_statuses(
    partner: Partner, said: StatusesByTransfer, *, is_withdrawal: bool = False
) -> list[tuple[LineOutcome, list[tuple[ReportedStatus, StatusResult]]]]:
    """Writes nothing. Each transfer has all of its statuses, and they need not be stored ones."""
    own = defaultdict[str, list[tuple[ReportedStatuses, list[ReportedStatus]]]](list)
    for (payout_id, number), statuses in said.items():
        in_order = sorted(statuses, key=lambda each: (each.latest, each.statement_id, each.row))
        own[payout_id].append((ReportedStatuses(number, tuple(map(_matched_status, in_order))), in_order))
    context, now, decided = load_registry().context, clock.now(), []
    for payout in store.load("WHERE id = ANY($1::uuid[])", list(own)):
        # A statement that merely agreed with a report's payment has to bear it once the report is gone.
        paid = [each.number for each in payout.transfers if each.evidence.reports and each.evidence.reports.paid_at]
        lines = apply_lines.stored_line_facts(partner.slug, payout.id, paid) if is_withdrawal and paid else []
        change = decide(payout, [*lines, *(fact for fact, _ in own[payout.id])], context, now)
        results = [
            pair for fact, stored in own[payout.id] for pair in zip(stored, status_results(change, fact), strict=True)
        ]
        decided.append((LineOutcome(change, []), results))
    return decided


@transaction.atomic
def _write(
    decided: list[tuple[LineOutcome, list[tuple[ReportedStatus, StatusResult]]]], listener: OutcomeListener | None
) -> set[str]:
    """Returns the ids of the payouts that are done. The others have changed meanwhile."""
    written = store.write([each.change for each, _ in decided if not each.change.is_empty])
    done = [(each, results) for each, results in decided if each.change.is_empty or each.change.payout.id in written]
    updates: list[dict[str, Any]] = [
        {
            "statement_id": status.statement_id,
            "row": status.row,
            "result": result,
            "version": each.change.payout.version,
        }
        for each, results in done
        for status, result in results
        if status.result != result or status.verdict == Verdict.FAILED or result is StatusResult.DIFFERS
    ]
    db.execute(_STORE_RESULTS, [msgspec.json.encode(updates).decode()])
    if listener:
        listener([each for each, _ in done])
    if written:
        wake_dispatchers()
    return {each.change.payout.id for each, _ in done}


def _matched_status(status: ReportedStatus) -> MatchedStatus:
    return MatchedStatus(
        report=status.statement_id,
        is_trusted=status.statement.is_trusted,
        verdict=Verdict(status.verdict),
        code=ErrorCode(status.code) if status.code else None,
        reason=next(iter((status.reason or "").split()), "")[:4].upper() or iso20022.reason_in(status.text or ""),
        words=status.words,
        where=f"{status.statement.name}, row {status.row}",
        message=status.message or "",
        earliest=status.earliest,
        latest=status.latest,
        received_at=status.statement.uploaded_at,
        amount=status.amount,
        currency=status.currency or "",
        is_other_account=status.is_other_account,
    )
