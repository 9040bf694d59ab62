"""Previews, imports and withdraws status reports. The caller holds the partner's lock.

Nothing of a report counts until all of it is stored, and an import or a withdrawal that is cut short is run again.
"""

from collections import defaultdict
from typing import NamedTuple

import polars as pl
from django.db import transaction

from partners.models import Partner
from partners.readings import Verdict
from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.models import RejectedFile, ReportedStatus, Statement, UploadState
from payouts.policy.states import LineKind, StatusResult
from payouts.reconcile import apply_lines, importing, storing
from payouts.reconcile.apply_lines import TRANSFERS_AT_ONCE, OutcomeListener, TransferKey
from payouts.reconcile.effects import Effects, effects_recorder
from payouts.reconcile.formats.reports.contents import ParsedRejection
from payouts.reconcile.formats.reports.reading import read_report
from payouts.reconcile.importing import ImportStoppedError
from payouts.reconcile.reports import applying, matching, trust
from payouts.reconcile.uploads import obstacle_to_withdrawing, stop_counting
from payouts.sla.rollup import count_changes
from payouts.store import db, files
from payouts.tables.errors import UnreadableFileError

_DELETE = """
    DELETE FROM payouts_status WHERE statement_id = $1 AND "row" IN (
        SELECT "row" FROM payouts_status WHERE statement_id = $1 ORDER BY "row" LIMIT $2)
    RETURNING 1
"""


class MatchedReport(NamedTuple):
    statuses: pl.DataFrame
    rejections: list[ParsedRejection]


def read_and_match(report: Statement, progress: StageReporter, data: bytes | None = None) -> MatchedReport:
    """Sets the fields `DESCRIBED` without saving them. Raises `ImportStoppedError`."""
    progress.begin("Reading", until=20)
    try:
        data = files.content_of(report.file) if data is None else data
        contents = read_report(data, report.partner.statement_zone, importing.mappings_for(report))
    except UnreadableFileError as error:
        raise ImportStoppedError.for_unreadable(error) from None
    report.format, report.layout, report.mapping = contents.format, contents.layout, contents.mapping
    report.first_day = report.last_day = None  # it covers no day
    report.remarks = list(contents.remarks)
    report.summary |= {"lines": len(contents.statuses), "rejected_files": len(contents.rejections)}

    progress.begin("Matching", until=40)
    count_changes()
    statuses = matching.matched(matching.with_times(contents.statuses, report.uploaded_at), report.partner)
    if not report.is_vouched_for and (slug := _likelier_partner(report, statuses)):
        problem = f"Its references are those of {Partner.objects.get(slug=slug)}, and not of {report.partner}."
        raise ImportStoppedError(UploadState.HELD, problem)
    return MatchedReport(statuses, contents.rejections)


def import_report(report: Statement, progress: StageReporter) -> None:
    """Raises `ImportStoppedError`."""
    if not report.counts:
        _store_report(report, progress)
    listener = effects_recorder(report)
    if (old := report.replaces) and old.state == UploadState.WITHDRAWING:
        if not old.is_report:  # first, so that a payout that both readings show paid is never without its evidence
            applying.apply_due(report.partner, listener=listener)
        withdraw_either(old, StageReporter(old.store_progress), listener)
    progress.begin("Updating payouts", until=100)
    applying.apply_due(report.partner, progress.reach, listener)
    _follow_up(report.partner, listener)
    report.end(UploadState.IMPORTED)


def withdraw_either(statement: Statement, progress: StageReporter, listener: OutcomeListener) -> None:
    """A statement or a status report."""
    (_withdraw_report if statement.is_report else importing.withdraw_statement)(statement, progress, listener)


def _withdraw_report(report: Statement, progress: StageReporter, listener: OutcomeListener) -> None:
    """Takes back what rested on it alone. It has stopped counting already."""
    progress.begin("Updating payouts", until=90)
    transfers = sorted(_transfers_losing_statuses(report))
    applying.apply_to(report.partner, transfers, progress.reach, listener, is_withdrawal=True)
    _follow_up(report.partner, listener)
    delete_statuses(report)
    report.end(UploadState.WITHDRAWN)


def preview_report(report: Statement, progress: StageReporter, data: bytes | None = None) -> Effects:
    """Of its import, with any approval that it needs, or, once it is imported, of its withdrawal."""
    added = defaultdict[TransferKey, list[ReportedStatus]](list)
    leaving = report if report.counts else report.replaced
    if not report.counts:
        statuses = read_and_match(report, progress, data).statuses
        counts = dict(statuses["result"].value_counts().rows())
        report.summary["foreseen"] = {
            "agreeing": counts.get(StatusResult.AGREES, 0),
            "unknown": counts.get(StatusResult.UNKNOWN, 0),
            "recorded": counts.get(StatusResult.SILENT, 0),
        }
        is_rejected = pl.col("verdict") == Verdict.FAILED
        report.summary["takes_two"] = statuses.select(is_rejected.any()).item() and trust.takes_two(report)
        as_trusted = Statement(pk=report.pk, name=report.name, uploaded_at=report.uploaded_at, is_trusted=True)
        is_new = pl.col("result") == StatusResult.NEW
        said = statuses.filter(is_new.any().over("payout_id"), pl.col("verdict") != Verdict.UNKNOWN)
        for row in said.iter_rows(named=True):
            added[row["payout_id"], row["transfer_number"]].append(ReportedStatus(statement=as_trusted, **row))

    progress.begin("Trying its statuses", until=100)
    effects = Effects(clock.now())
    transfers = sorted(added.keys() | (_transfers_losing_statuses(leaving) if leaving else set()))
    for start in range(0, len(transfers), TRANSFERS_AT_ONCE):
        progress.reach(start / len(transfers))
        some = apply_lines.without_parked(transfers[start : start + TRANSFERS_AT_ONCE])
        stored, without = applying.statuses_of(some), leaving and leaving.pk
        then = {key: [each for each in stored[key] if each.statement_id != without] + added[key] for key in some}
        decided = applying.decide_statuses(report.partner, then, is_withdrawal=bool(leaving))
        effects.add_outcomes([outcome for outcome, _ in decided], is_withdrawal=report.counts)
    return effects


def delete_statuses(report: Statement) -> None:
    while db.execute(_DELETE, [report.pk, matching.ROWS_AT_ONCE]):
        pass
    report.rejected_files.all().delete()


def _store_report(report: Statement, progress: StageReporter) -> None:
    delete_statuses(report)  # of a try that was cut short
    old = report.replaced
    if old and (obstacle := obstacle_to_withdrawing(old)):
        raise ImportStoppedError(UploadState.REFUSED, f"The earlier reading cannot be withdrawn. {obstacle}")
    statuses, rejections = read_and_match(report, progress)
    progress.begin("Storing", until=50)
    matching.store_statuses(report, statuses)
    with transaction.atomic():
        RejectedFile.objects.bulk_create(
            RejectedFile(
                statement=report,
                name=each.name,
                words=each.words,
                count=each.size,
                control_sum=each.control_sum,
                at=min(each.at or report.uploaded_at, report.uploaded_at),
            )
            for each in rejections
        )
        report.counts, report.is_trusted = True, not trust.takes_two(report)
        report.summary["effects"] = Effects.load(None).stored()
        report.save(update_fields=["counts", "is_trusted", *importing.DESCRIBED])
        if old:
            stop_counting(old)


def _follow_up(partner: Partner, listener: OutcomeListener) -> None:
    """A statement's line may have waited for its transfer to fail, or have disputed a failure that is gone."""
    apply_lines.apply_waiting_lines(partner, listener)
    count_changes()


def _transfers_losing_statuses(report: Statement) -> set[TransferKey]:
    """Not those that only had an acceptance which was no news."""
    seen = ReportedStatus.objects.filter(statement=report, payout__transfers__evidence__has_key="reports")
    return applying.transfers_of(seen.exclude(verdict=Verdict.UNKNOWN))


def _likelier_partner(report: Statement, statuses: pl.DataFrame) -> str:
    nothing = pl.lit(None, pl.String)
    lines = statuses.select(
        *("reference", "other_reference", "partner_reference", "payout_id"),
        **dict.fromkeys(("text", "linked_reference", "outcome"), nothing),
        kind=pl.lit(LineKind.PENDING.value),
    )
    return storing.likelier_partner(report, lines)
