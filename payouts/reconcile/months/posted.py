"""Which recoveries and write-offs belong to a month, and which side of the books each is on."""

from datetime import date

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.expressions import RawSQL

from payouts.base.calendar import next_month, previous_month
from payouts.models import Posting, PostingKind, StatementLine
from payouts.policy.states import LEDGER_KINDS, State
from payouts.policy.states import DiscrepancyKind as Kind
from payouts.reconcile.ledger.coverage import start_of
from payouts.reconcile.months.figures import Debt, MonthPostings, PostedKind
from payouts.reconcile.months.records import MonthRecords

_SIGNED_OFF = """
    SELECT jsonb_array_elements_text(figures -> 'postings' -> 'ids')::bigint
    FROM payouts_signoff WHERE partner = %s AND currency = %s
"""

_WE_GAINED = Q(finding__loss__lt=0)
_PAID_AFTER_A_REFUND = Q(finding__payout__state=State.PAID, finding__payout__control__contains={"refunded": True})
_ITS_LINE = StatementLine.objects.filter(
    statement=OuterRef("finding__statement"), number=OuterRef("finding__line_number")
)
# The first that fits. It ignores what is open or posted, so that a reversal undoes its posting in the same accounts.
_DEBTS = (
    (Q(finding__kind=Kind.FEE_OVERCHARGED), Debt.FEES),
    (Q(finding__kind=Kind.SLA_CREDIT), Debt.CREDIT),
    (Q(finding__kind__in=[Kind.REFUND_DUE, Kind.CHARGED_NOT_SENT]), Debt.TO_CUSTOMER),
    (Q(finding__kind=Kind.LEDGER_MISMATCH) & _WE_GAINED, Debt.TO_CUSTOMER),
    (Q(finding__kind__in=LEDGER_KINDS), Debt.BY_CUSTOMER),
    (Q(finding__kind=Kind.PAID_BUT_NOT_RECORDED) & _PAID_AFTER_A_REFUND, Debt.BY_CUSTOMER),
    (_WE_GAINED | Q(Exists(_ITS_LINE.filter(amount__gt=0))), Debt.TO_PARTNER),
)
DEBT = Case(
    *(When(condition, then=Value(debt.value)) for condition, debt in _DEBTS),
    default=Value(Debt.BY_PARTNER.value),
    output_field=TextField(),
)


def postings_of(records: MonthRecords) -> QuerySet[Posting]:
    """Of a month that is not signed off: those of its days, and those that came too late for the months before it.

    Each sign-off keeps the ids that it took, so no posting is in two, and none is lost in a race with one.
    """
    month, since = records.month, records.month.first
    if records.opens_with and month.first < records.opens_with:
        return Posting.objects.none()  # the first month has them
    signed = set(month.sign_offs.values_list("month", flat=True))
    while previous_month(since) in signed:
        since = previous_month(since)
    if records.opens_with and since <= records.opens_with <= month.first:
        since = date.min  # no earlier month will be signed off
    postings = Posting.objects.filter(finding__partner=month.partner, finding__currency=month.currency)
    return postings.filter(day__gte=since, day__lt=month.after).exclude(id__in=RawSQL(_SIGNED_OFF, month.key))


def postings_without_partner(first: date) -> QuerySet[Posting]:
    """No sign-off covers these. They go by when they were recorded, so a month that has ended never changes."""
    recorded = Q(posted_at__gte=start_of(first), posted_at__lt=start_of(next_month(first)))
    return Posting.objects.filter(recorded, finding__partner=None)


def summed_postings(postings: QuerySet[Posting], first: date) -> MonthPostings:
    """They are all in one currency."""
    grouped = postings.annotate(debt=DEBT).values_list("finding__kind", "debt").order_by("debt", "finding__kind")
    rows = grouped.annotate(
        recovered=Sum("amount", filter=Q(kind=PostingKind.RECOVERED), default=0),
        written_off=Sum("amount", filter=Q(kind=PostingKind.WRITTEN_OFF), default=0),
        ids=ArrayAgg("id"),
        late=Count("id", filter=Q(day__lt=first)),
    )
    summed = MonthPostings([], [], 0)
    for kind, debt, recovered, written_off, ids, late in rows:
        summed.kinds.append(PostedKind(kind, Debt(debt), recovered, written_off))
        summed.ids, summed.late = sorted([*summed.ids, *ids]), summed.late + late
    return summed
