"""The background work on statements.

The modules that read and match files are imported where they are used, so that an idle worker does not hold polars.
"""

from collections.abc import Callable
from datetime import date, datetime, timedelta

from django.db.models import Min, Q, QuerySet

from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import EARLIEST, Interval
from payouts.base.progress import Progress, StageReporter
from payouts.jobs import worklist
from payouts.jobs.scheduler import Job
from payouts.jobs.worker import Worker
from payouts.models import Statement, UploadState
from payouts.models.uploads import BUSY
from payouts.reconcile.apply_lines import apply_new_lines, apply_waiting_lines
from payouts.reconcile.claimed_money import follow_claims
from payouts.reconcile.discrepancies.recoveries import follow_returns
from payouts.reconcile.effects import effects_recorder
from payouts.reconcile.fees import checking
from payouts.reconcile.ledger.matching import match_ledger
from payouts.reconcile.lines import delete_lines
from payouts.reconcile.locks import partner_lock, partner_locked
from payouts.reconcile.months.exports import freeze_exports, freeze_exports_of
from payouts.reconcile.reports import applying
from payouts.sla.rollup import count_changes
from payouts.store import files
from payouts.store.db import session_lock

SWEPT_BACK = timedelta(days=90)


def process_statements() -> None:
    freeze_exports()
    _STATEMENTS.run()


def advance(statement: Statement, *listeners: Callable[[Progress], object]) -> None:
    """Previews, imports or withdraws it, if that is still to do. The caller holds the partner's lock."""
    if not statement.is_worked_on:
        return
    freeze_exports_of(statement.partner_id)
    is_new = statement.state in (UploadState.IMPORTING, UploadState.UNCONFIRMED)
    with worklist.giving_up_on_error(statement, lambda: _give_up(statement, is_new=is_new)):
        worklist.limit_tries(statement.count_try())
        _take_step(statement, StageReporter(statement.store_progress, *listeners))


_STATEMENTS = worklist.Worklist(
    job=Job.PROCESS_STATEMENTS,
    due=Statement.objects.filter(Q(state__in=BUSY) | Q(is_preview_due=True), problem=""),
    step=advance,
    lock=lambda statement: partner_lock(statement.partner_id),
)


def follow_waiting_lines() -> None:
    _for_each_partner(_follow)


def check_fees() -> None:
    """After a tariff has changed, a report was frozen, or a partner with no tariff has had a statement."""
    _for_each_partner(checking.check_fees)


def sweep() -> None:
    """Our records go on changing after an import, and the lag runs out."""
    Statement.objects.filter(state__in=BUSY).exclude(problem="").update(problem="")
    files.delete_unused()
    _for_each_partner(lambda partner: _sweep(partner, clock.now() - SWEPT_BACK))
    _for_each_partner(follow_returns, Partner.objects.all())


def catch_up() -> None:
    """Brings every finding up to date, however old, with no worker running. It waits for a partner that is busy."""
    count_changes()
    for partner in _with_statements():
        with partner_locked(partner.slug, wait_seconds=float("inf")):
            _follow(partner)
            _sweep(partner, EARLIEST)
    _for_each_partner(follow_returns, Partner.objects.all())
    follow_claims()
    match_ledger()


def _take_step(statement: Statement, progress: StageReporter) -> None:
    from payouts.reconcile import importing, previewing
    from payouts.reconcile.formats.contents import IsReportError
    from payouts.reconcile.reports import importing as reports

    try:
        if statement.state == UploadState.IMPORTING and statement.is_report:
            reports.import_report(statement, progress)
        elif statement.state == UploadState.IMPORTING:
            importing.import_statement(statement, progress, reports.withdraw_either)
        elif statement.state == UploadState.WITHDRAWING:
            reports.withdraw_either(statement, progress, effects_recorder(statement))
        else:
            previewing.store_preview(statement, progress)
    except IsReportError:
        statement.is_report = True
        statement.save(update_fields=["is_report"])
        _take_step(statement, progress)
    except importing.ImportStoppedError as stopped:
        statement.save(update_fields=importing.DESCRIBED)
        statement.end(stopped.state, str(stopped))
    Job.FOLLOW_CLAIMS.request()


def _give_up(statement: Statement, *, is_new: bool) -> None:
    statement.refresh_from_db()
    if is_new and not statement.counts:
        delete_lines(statement)
        statement.end(UploadState.REFUSED, worklist.HIT_A_BUG)
    elif not statement.is_busy:  # only the preview of its withdrawal failed
        statement.end(UploadState.IMPORTED)
    else:  # it is half done, so it stays busy, and the sweep has it tried again
        statement.end(UploadState(statement.state), worklist.HIT_A_BUG)


def _follow(partner: Partner) -> None:
    if not partner.statements.filter(state__in=BUSY).exists():  # which applies its own, and counts their effects
        apply_new_lines(partner)  # those of payouts that were parked
        if applying.followed_reports(partner).exists():
            _follow_reports(partner, rematches=applying.names_a_newcomer(partner))
    apply_waiting_lines(partner)


def _follow_reports(partner: Partner, *, rematches: bool) -> None:
    if rematches:
        from payouts.reconcile.reports.matching import rematch_unknown

        count_changes()
        rematch_unknown(partner)
    applying.apply_due(partner)


def _sweep(partner: Partner, since: datetime) -> None:
    from payouts.reconcile.unmatched import find_missing_payouts, rematch_unknown_lines

    now, open_ = clock.now(), partner.discrepancy_set.filter(closed_at=None, statement__isnull=False)
    first: date = min(open_.aggregate(first=Min("day"))["first"] or date.max, since.date())
    _follow_reports(partner, rematches=True)
    rematch_unknown_lines(partner, first, date.max)
    apply_new_lines(partner)
    find_missing_payouts(partner, Interval(since, now))
    checking.check_fees(partner, retry_since=since.date())


def _with_statements() -> QuerySet[Partner]:
    return Partner.objects.filter(statements__counts=True).distinct()


def _for_each_partner(work: Callable[[Partner], None], partners: QuerySet[Partner] | None = None) -> None:
    """Those with statements, by default. One that is busy waits for the next run."""
    for partner in _with_statements() if partners is None else partners:
        with session_lock(*partner_lock(partner.slug)) as is_ours, Worker.beating():
            if is_ours:
                work(partner)
