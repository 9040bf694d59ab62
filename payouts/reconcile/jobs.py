"""The background work on statements. Each job is safe to lose, and to run twice at once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta

from django.db.models import Min, Q

from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import Interval
from payouts.jobs.worker import Worker
from payouts.models import Statement, StatementState
from payouts.models.statements import BUSY
from payouts.reconcile.apply_lines import apply_new_lines, apply_waiting_lines
from payouts.reconcile.lines import delete_lines
from payouts.reconcile.locks import PartnerBusyError, partner_locked
from payouts.reconcile.months.exports import freeze_exports
from payouts.reconcile.progress import Progress
from payouts.reconcile.unmatched import find_missing_payouts
from payouts.store import db, files

log = logging.getLogger(__name__)

MAX_TRIES = 3  # so that a file that kills its worker does not do so for ever
SWEPT_BACK = timedelta(days=90)
HIT_A_BUG = "It hit a bug, or its worker kept dying. The log has the details."


def process_statements() -> None:
    freeze_exports()
    for statement in Statement.objects.filter(Q(state__in=BUSY) | Q(is_preview_due=True), problem="").order_by("pk"):
        with suppress(PartnerBusyError), partner_locked(statement.partner_id, wait_seconds=0), Worker.beating():
            advance(statement, Progress(statement))


def advance(statement: Statement, progress: Progress) -> None:
    """Previews, imports or withdraws it, if that is still to do. The caller holds the partner's lock."""
    # Here, so that an idle worker does not hold polars in memory.
    from payouts.reconcile.steps import take_step

    statement.refresh_from_db()
    if not statement.is_worked_on:
        return
    freeze_exports()
    statement.summary["tries"] = statement.summary.get("tries", 0) + 1
    statement.save(update_fields=["summary"])
    is_new = statement.state in (StatementState.IMPORTING, StatementState.UNCONFIRMED)
    try:
        if statement.summary["tries"] > MAX_TRIES:
            raise RuntimeError(f"{MAX_TRIES} tries were cut short.")
        take_step(statement, progress)
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("A statement could not be worked on", extra={"partner": statement.partner_id})
        statement.refresh_from_db()
        if is_new and not statement.counts:
            delete_lines(statement)
            statement.end(StatementState.REFUSED, HIT_A_BUG)
        elif not statement.is_busy:  # only the preview of its withdrawal failed
            statement.end(StatementState.IMPORTED)
        else:  # it is half done, so it stays busy, and the sweep has it tried again
            statement.end(StatementState(statement.state), HIT_A_BUG)


def follow_waiting_lines() -> None:
    _for_each_partner(_follow)


def _follow(partner: Partner) -> None:
    if not partner.statements.filter(state__in=BUSY).exists():  # which hears its own, and counts their effects
        apply_new_lines(partner)  # those of payouts that were parked
    apply_waiting_lines(partner)


def sweep() -> None:
    """Our books go on changing after an import, and the lag runs out."""
    Statement.objects.filter(state__in=BUSY).exclude(problem="").update(problem="")
    files.delete_unused()
    _for_each_partner(_sweep)


def _sweep(partner: Partner) -> None:
    from payouts.reconcile.unmatched import rematch_unknown_lines

    now, open_ = clock.now(), partner.discrepancy_set.filter(closed_at=None, statement__isnull=False)
    first: date = min(open_.aggregate(first=Min("day"))["first"] or date.max, (now - SWEPT_BACK).date())
    rematch_unknown_lines(partner, first, date.max)
    apply_new_lines(partner)
    find_missing_payouts(partner, Interval(now - SWEPT_BACK, now))


def _for_each_partner(work: Callable[[Partner], None]) -> None:
    for partner in Partner.objects.filter(statements__counts=True).distinct():
        with suppress(PartnerBusyError), partner_locked(partner.slug, wait_seconds=0), Worker.beating():
            work(partner)
