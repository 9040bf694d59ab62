"""Working a month's figures out, and signing them off."""

from collections.abc import Sequence
from datetime import date

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, Min

from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.calendar import DAY
from payouts.base.periods import next_month
from payouts.models import SignOff
from payouts.models.statements import BUSY
from payouts.policy.facts import NotAllowedError
from payouts.reconcile import coverage, locks, uploads
from payouts.reconcile.coverage import Gap, calendar_of, gaps_in
from payouts.reconcile.months import open_items
from payouts.reconcile.months.balance import balance_of
from payouts.reconcile.months.figures import Figures, Total, Uncovered
from payouts.reconcile.months.month import Month
from payouts.sla.reading import Reader, reading


def figures_of(month: Month, reader: Reader) -> Figures:
    zone, cut_off = month.partner.statement_zone.key, month.cut_off
    covered = coverage.covered(month.partner.slug).get(month.currency, [])
    return Figures(
        zone=zone,
        cut_off=cut_off,
        balance=balance_of(month),
        gaps=_in_runs(gaps_in(reader, month.partner, month.currency, month.days, covered)),
        discrepancies=open_items.summed_discrepancies(open_items.discrepancies_open(month, cut_off, reader.now)),
        payouts=open_items.summed_payouts(month, cut_off, zone),
    )


def _in_runs(gaps: Sequence[Gap]) -> list[Uncovered]:
    runs: list[Uncovered] = []
    for gap in gaps:
        if not (runs and runs[-1].last + DAY == gap.day and runs[-1].is_partial == gap.is_partial):
            runs.append(Uncovered(gap.day, gap.day, gap.is_partial, Total()))
        runs[-1].last = gap.day
        runs[-1].paid.add(gap.payouts, gap.value)
    return runs


def next_to_sign(month: Month) -> date | None:
    """Of this partner and currency: the month after the last that was signed off, or else the first on a statement."""
    if last := month.sign_offs.aggregate(last=Max("month"))["last"]:
        return next_month(last)
    first: date | None = month.sums.aggregate(first=Min("month"))["first"]
    if first is None and (since := month.sections.aggregate(first=Min("since"))["first"]):
        return calendar_of(month.partner).day_of(since).replace(day=1)
    return first


def objection(month: Month, due: date | None) -> str:
    """Why a month that is not signed off cannot be yet. `due` is the next to sign."""
    if clock.now() < month.cut_off:
        return "This month has not ended."
    if due is None:
        return f"No statement in {month.currency} has been imported for this partner."
    if month.first > due:
        return f"Sign off {due:%B %Y} first."
    return "Sign-offs begin with a later month." if month.first < due else ""


def sign_off(month: Month, *, by: User, seen: str, note: str) -> None:
    """`seen` is the fingerprint of the figures that the person saw. Call it outside any transaction."""
    with locks.partner_locked(month.partner.slug):
        if earlier := month.sign_offs.filter(month=month.first).first():
            raise NotAllowedError(f"{earlier.signed_by} has signed this month off already.")
        if cause := objection(month, next_to_sign(month)):
            raise NotAllowedError(cause)
        if month.partner.statements.filter(state__in=BUSY).exists():
            raise locks.BusyError
        with reading() as reader:
            figures = figures_of(month, reader)
        if figures.fingerprint != seen:
            raise NotAllowedError("The figures have changed since you opened the page. Look at them again.")
        if figures.to_explain and not note:
            raise NotAllowedError(f"Write a note, since {figures.to_explain}.")
        with transaction.atomic():
            subject = f"{month.partner.slug} {month.currency} {month.first:%Y-%m}"
            audit.record(by, "month.signed_off", subject, f"{figures.balance.tie}. {note}")
            SignOff.objects.create(
                partner=month.partner,
                currency=month.currency,
                month=month.first,
                signed_at=reader.now,
                signed_by=by.username,
                note=note,
                figures=figures.as_json,
            )
    uploads.wake()  # to freeze its exports, which takes the lock
