"""Working a month's figures out, and signing them off.

Its open items are those that were open at the cut-off, going by all that was known at some later time.
"""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Case, Count, DecimalField, ExpressionWrapper, F, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.functions import Abs, Coalesce
from django.urls import reverse

from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.calendar import DAY
from payouts.jobs.scheduler import Job
from payouts.models import DiscrepancyOutcome, FeeLine, Payout, Posting, PostingKind, SignOff
from payouts.models.fields import AmountField
from payouts.models.uploads import BUSY
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DiscrepancyKind, State
from payouts.reconcile import coverage, locks
from payouts.reconcile.coverage import Gap, gaps_in
from payouts.reconcile.discrepancies.queries import counted_discrepancies, sum_of
from payouts.reconcile.months.balance import balances_of
from payouts.reconcile.months.figures import Month, MonthFigures, OpenItem, OpenItems, OpenKind, Subtotal, UncoveredDays
from payouts.reconcile.months.posted import postings_of, summed_postings
from payouts.reconcile.months.records import MonthRecords, records_of
from payouts.reconcile.months.sides import sides_of
from payouts.sla.reading import SumsReader, read_sums
from payouts.store import db

MAX_LISTED = 20  # the export has them all
OLDEST_FIRST = ["day", "id"]

_UNDECIDED = (State.SENDING, State.PENDING, State.UNSURE)
# The SLA's rows tell which transfers had not ended, and the payout's history tells what state it was in. A transfer
# that was reported only after the news of its end has no history from before, and was pending. Most are
# still unsure, and two small indexes tell that without reading each one's history.
_UNDECIDED_PAYOUTS = """
    WITH unended AS (
        SELECT payout_id, amount, min(at) AS at, bool_and(outcome <> 'open') AS is_over FROM (
            SELECT * FROM payouts_countedtransfer
            WHERE partner = $1 AND at < $3 AND at >= $3 - interval '1 hour'
            UNION ALL
            SELECT * FROM payouts_countedtransfer
            WHERE partner = $1 AND at < $3 - interval '1 hour' AND (final_ms IS NULL OR final_ms >= 3600000)
        ) AS recent_or_slow
        WHERE currency = $2 AND (final_ms IS NULL OR at + final_ms * interval '1 millisecond' >= $3)
        GROUP BY payout_id, amount),
    unsure_ever_since AS MATERIALIZED (
        SELECT payout_id FROM payouts_event
        WHERE type = 'payout.unsure' AND payout_id IN (SELECT id FROM payouts_payout WHERE state = 'unsure')
        GROUP BY payout_id HAVING max(at) < $3),
    stood AS MATERIALIZED (
        SELECT *, coalesce(CASE WHEN payout_id IN (TABLE unsure_ever_since) THEN 'unsure' END, (
            SELECT substr(type, length('payout.') + 1) FROM payouts_event AS e
            WHERE e.payout_id = unended.payout_id AND e.at < $3 AND type = ANY($4::text[])
            ORDER BY sequence DESC LIMIT 1), 'pending') AS state
        FROM unended)
"""
_EACH = """
    SELECT payout_id, state, (at AT TIME ZONE $6)::date, amount, is_over
    FROM stood WHERE state = ANY($5::text[]) ORDER BY at, payout_id
"""
# The oldest, and then a row with no payout for each state's sums.
_SUMMED = f"""
    SELECT *, 0, 0 FROM ({_EACH} LIMIT {MAX_LISTED}) AS oldest
    UNION ALL
    SELECT NULL, state, NULL, sum(amount), NULL, count(*), count(*) FILTER (WHERE is_over) FROM stood GROUP BY state
"""


class UndecidedPayout(NamedTuple):
    payout_id: UUID
    state: str
    day: date  # on which it was sent
    amount: Decimal
    is_over: bool  # by now


def figures_of(records: MonthRecords, reader: SumsReader) -> MonthFigures:
    month = records.month
    zone, cut_off = month.partner.statement_zone.key, month.cut_off
    covered = coverage.covered_spans(month.partner.slug).get(month.currency, [])
    (balance,), gaps = balances_of([records]), gaps_in(reader, month.partner, month.currency, month.days, covered)
    return MonthFigures(
        zone=zone,
        cut_off=cut_off,
        balance=balance,
        gaps=_uncovered_runs(gaps),
        discrepancies=_summed_discrepancies(month, reader.now),
        payouts=_summed_payouts(month, cut_off, zone),
        sides=sides_of(month, balance, sum((gap.value for gap in gaps), Decimal()), reader),
        postings=summed_postings(postings_of(records), month.first),
    )


def why_not_signable(month: Month, due: date | None) -> str:
    """Why a month that is not signed off cannot be yet. `due` is the next to sign."""
    if clock.now() < month.cut_off:
        return "This month has not ended."
    if due is None:
        return f"No statement in {month.currency} has been imported for this partner."
    if month.first > due:
        return f"Sign off {due:%B %Y} first."
    return f"The statements begin in a later month, {due:%B %Y}." if month.first < due else ""


def sign_off(month: Month, *, by: User, seen: str, note: str) -> None:
    """`seen` is the fingerprint of the figures that the person saw. Call it outside any transaction."""
    with locks.partner_locked(month.partner.slug):
        records = records_of(month)
        if earlier := records.sign_off:
            raise NotAllowedError(f"{earlier.signed_by} has signed this month off already.")
        if cause := why_not_signable(month, records.due):
            raise NotAllowedError(cause)
        if month.partner.statements.filter(state__in=BUSY).exists():
            raise locks.PartnerBusyError
        with read_sums() as reader:
            figures = figures_of(records, reader)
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
    Job.PROCESS_STATEMENTS.request()  # to freeze its exports, which takes the lock


def discrepancies_open(month: Month, cut_off: datetime, as_of: datetime) -> QuerySet[Any]:
    """Each has what was `left` of it at the cut-off, by the days of its postings.

    A statement comes after its month, so most are opened after the cut-off. One of those that went away by itself,
    as when a wrong statement is withdrawn, never held.
    """
    is_cleared, closed_since = Q(outcome=DiscrepancyOutcome.CLEARED), Q(closed_at__gte=cut_off)
    found = counted_discrepancies().filter(
        (~is_cleared & (Q(closed_at=None) | closed_since))
        | (is_cleared & closed_since & Q(opened_at__lt=cut_off))
        | (is_cleared & closed_since & Q(closed_at__gt=as_of)),
        partner=month.partner,
        currency=month.currency,
        day__lt=month.after,
        opened_at__lte=as_of,
    )
    found = found.exclude(kind=DiscrepancyKind.FEE_UNDERCHARGED)  # it is shown, and was never open
    # A wrong rate is one finding, however many months its fees run over.
    later_fees = sum_of(FeeLine.objects.filter(finding=OuterRef("id"), day__gte=month.after), "excess")
    of_fees = When(
        kind=DiscrepancyKind.FEE_OVERCHARGED, then=ExpressionWrapper(F("amount") - later_fees, AmountField())
    )
    found = found.annotate(owed=Case(of_fees, default=Coalesce(Abs("loss"), "amount"), output_field=DecimalField()))
    return found.annotate(left=F("owed") - posted_sum(as_of, day__lt=month.after)).filter(Q(left__gt=0) | Q(owed=0))


def posted_sum(as_of: datetime, **lookups: object) -> Coalesce:
    """Of each discrepancy's postings that fit, and were known by then."""
    postings = Posting.objects.filter(finding=OuterRef("id"), posted_at__lte=as_of, **lookups).values("finding")
    return Coalesce(Subquery(postings.annotate(total=Sum("amount")).values("total")), 0, output_field=DecimalField())


def payouts_undecided(month: Month, cut_off: datetime, zone: str) -> list[UndecidedPayout]:
    return [UndecidedPayout(*row) for row in _select_undecided(_EACH, month, cut_off, zone)]


def _uncovered_runs(gaps: Sequence[Gap]) -> list[UncoveredDays]:
    runs: list[UncoveredDays] = []
    for gap in gaps:
        if not (runs and runs[-1].last + DAY == gap.day and runs[-1].is_partial == gap.is_partial):
            runs.append(UncoveredDays(gap.day, gap.day, gap.is_partial, Subtotal()))
        runs[-1].last = gap.day
        runs[-1].paid.add(gap.payouts, gap.value)
    return runs


def _summed_discrepancies(month: Month, as_of: datetime) -> OpenItems:
    discrepancies = discrepancies_open(month, month.cut_off, as_of)
    since = {
        kind: Sum(posted_sum(as_of, kind=kind, day__gte=month.after), filter=Q(posted__gt=0), default=0)
        for kind in PostingKind
    }
    kinds = discrepancies.values_list("kind").annotate(Count("id"), Sum("left"), Count("closed_at")).annotate(**since)
    oldest = discrepancies.order_by(*OLDEST_FIRST).values_list("id", "kind", "payout__reference", "day", "left")
    return OpenItems(
        [OpenKind(kind, Subtotal(count, amount), *rest) for kind, count, amount, *rest in kinds.order_by("kind")],
        [
            OpenItem(kind, reference or f"Discrepancy {number}", reverse("discrepancy", args=[number]), day, amount)
            for number, kind, reference, day, amount in oldest[:MAX_LISTED]
        ],
    )


def _summed_payouts(month: Month, cut_off: datetime, zone: str) -> OpenItems:
    rows = _select_undecided(_SUMMED, month, cut_off, zone)
    oldest = [UndecidedPayout(*row[:-2]) for row in rows if row[0]]
    kinds = {
        state: OpenKind(state, Subtotal(count, value), over)
        for _, state, _, value, _, count, over in rows[len(oldest) :]
    }
    named = Payout.objects.filter(id__in=[each.payout_id for each in oldest]).values_list("id", "reference")
    references = dict(named)
    return OpenItems(
        [kinds[state] for state in _UNDECIDED if state in kinds],
        [
            OpenItem(
                each.state, references[each.payout_id], reverse("payout", args=[each.payout_id]), each.day, each.amount
            )
            for each in oldest
        ],
    )


def _select_undecided(select: str, month: Month, cut_off: datetime, zone: str) -> list[tuple[Any, ...]]:
    entering, undecided = [f"payout.{state}" for state in State], [state.value for state in _UNDECIDED]
    given = [month.partner.slug, month.currency, cut_off, entering, undecided, zone]
    return db.execute(_UNDECIDED_PAYOUTS + select, given)
