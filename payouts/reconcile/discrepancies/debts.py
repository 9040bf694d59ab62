"""Who owes what a finding is about, and how much of it is still open.

Two findings of one payout can be about the same money. One of them counts, and the other is then nobody's debt.
"""

from enum import StrEnum
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.db.models import (
    Case,
    Exists,
    ExpressionWrapper,
    F,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.lookups import GreaterThan, GreaterThanOrEqual, IsNull
from django.db.models.sql.compiler import SQLCompiler

from payouts.models import Discrepancy, DiscrepancyOutcome, Payout, PostingKind, Transfer
from payouts.models.fields import AmountField
from payouts.policy.states import REFUNDABLE, State, TransferOutcome
from payouts.policy.states import DiscrepancyKind as Kind
from payouts.reconcile.discrepancies.queries import OPEN, OPEN_AMOUNT, Discrepancies, posted_as, sum_of, visible

Debts = QuerySet[Any]  # of discrepancies, with what `with_debts` adds


class OwedBy(StrEnum):
    PARTNER = "partner"
    CUSTOMER = "customer"
    US = "us"
    # No total has these three.
    DISPUTED = "disputed"  # it may yet become somebody's debt
    ELSEWHERE = "elsewhere"  # another finding counts the same money
    NOBODY = "nobody"


DEBTORS = (OwedBy.PARTNER, OwedBy.CUSTOMER, OwedBy.US)


_CLEARED = Q(outcome=DiscrepancyOutcome.CLEARED)
_IS_RECOVERED = Q(GreaterThan(posted_as(PostingKind.RECOVERED), 0))
# Its money is still open, or was recovered or written off.
_STANDS = OPEN | (Q(posted__gt=0) & (~_CLEARED | Q(posted__gte=F("amount")) & _IS_RECOVERED))
_OF_TWO_TRANSFERS = Q(kind=Kind.PAID_TWICE, occurrence=0)


def _has(*conditions: Q, **lookups: object) -> Q:
    """Its payout has such a finding too."""
    return Q(Exists(Discrepancy.objects.filter(_STANDS, *conditions, payout=OuterRef("payout"), **lookups)))


def _any(rows: QuerySet[Any]) -> Q:
    """As `Exists`, for which PostgreSQL might read all of a table with millions of rows."""
    return Q(IsNull(Subquery(rows.values(found=Value(1))[:1]), False))


def _its_payout(**lookups: object) -> Q:
    return _any(Payout.objects.filter(id=OuterRef("payout"), **lookups))


def _one_of(*kinds: Kind) -> Q:
    """These are about the same money. The first counts, unless money has been posted to another already."""
    cases = [
        Q(kind=kind) & _has(Q(kind__in=kinds[:place]) | Q(kind__in=kinds[place + 1 :], posted__gt=0))
        for place, kind in enumerate(kinds)
    ]
    return Q(*cases, _connector=Q.OR)


def _is_the_rightful_payment() -> Q:
    """A reply and a statement may each call another of the transfers the extra one. One of them was to be paid."""
    others = Discrepancy.objects.filter(_STANDS, _OF_TWO_TRANSFERS, payout=OuterRef("payout"))
    not_in_question = Transfer.objects.filter(
        ~Exists(others.filter(transfer_number=OuterRef("number"))),
        payout=OuterRef("payout"),
        milestones__outcome=TransferOutcome.PAID,
    )
    is_before_it = Q(posted=0, transfer_number__lt=OuterRef("transfer_number"))
    return (
        _OF_TWO_TRANSFERS
        & Exists(others.exclude(id=OuterRef("id")))
        & ~Exists(others.filter(is_before_it))
        & ~_any(not_in_question)
        & ~_its_payout(control__contains={"said_paid_outside": True})
    )


_UNRECORDED = Q(kind=Kind.PAID_BUT_NOT_RECORDED)
_WAS_REFUNDED = _its_payout(state=State.PAID, control__contains={"refunded": True})
_ITS_TRANSFER_IS_PAID = _any(
    Transfer.objects.filter(
        payout=OuterRef("payout"), number=OuterRef("transfer_number"), milestones__outcome=TransferOutcome.PAID
    )
)
_RETURNED_SHORT_BY = sum_of(
    Discrepancy.objects.filter(_STANDS, payout=OuterRef("payout"), kind=Kind.RETURNED, occurrence=1, loss__gt=0), "loss"
)
_LOSS_AND_SHORTFALL = ExpressionWrapper(OuterRef("loss") + _RETURNED_SHORT_BY, AmountField())

_OVERLAPS = (
    # The payout's amount went out once, and nobody paid us for it.
    _one_of(Kind.RECALL, Kind.REFUNDED_BUT_PAID, Kind.PAID_NOT_CHARGED, Kind.PAID_BUT_NOT_RECORDED),
    _is_the_rightful_payment(),
    # A late payment turned out to be one of two.
    _UNRECORDED & _has(_OF_TWO_TRANSFERS) & ~_WAS_REFUNDED,
    # What a return was short by is what is left of the debt that it paid.
    Q(kind=Kind.RETURNED, loss__gt=0)
    & _has(
        Q(kind=Kind.RECALL) | Q(kind__in=[Kind.PAID_TWICE, Kind.PAID_BUT_NOT_RECORDED], posted__gt=0),
        OPEN | Q(GreaterThan(posted_as(PostingKind.WRITTEN_OFF), 0)),
    ),
    # Of two payments the smaller came back, and what the other was too much by is written off already.
    Q(kind=Kind.AMOUNT_MISMATCH, occurrence=0, loss__gt=0)
    & _has(
        _CLEARED,
        Q(GreaterThanOrEqual(posted_as(PostingKind.WRITTEN_OFF), _LOSS_AND_SHORTFALL)),
        kind=Kind.PAID_TWICE,
        occurrence__gt=0,
        transfer_number=OuterRef("transfer_number"),
    ),
    # A reply told of the shortfall, and then a statement showed it.
    Q(kind=Kind.RETURNED, loss__gt=0)
    & (
        Q(occurrence=0) & _has(kind=Kind.RETURNED, occurrence=1, transfer_number=OuterRef("transfer_number"))
        | Q(occurrence=1) & _has(kind=Kind.RETURNED, occurrence=0, loss__gt=0, posted__gt=0)
    ),
    # The customer was charged just what the partner paid, so both show one difference from our records.
    Q(kind=Kind.LEDGER_MISMATCH)
    & _has(kind=Kind.AMOUNT_MISMATCH, loss=ExpressionWrapper(-OuterRef("loss"), AmountField())),
    Q(kind__in=[Kind.ACCOUNT_MISMATCH, Kind.CURRENCY_MISMATCH, Kind.MISSING_AT_PARTNER]) & _has(kind=Kind.RECALL),
)
_IS_COUNTED_ELSEWHERE = Q(payout__isnull=False, posted=0) & Q(*_OVERLAPS, _connector=Q.OR)

_BY_DIFFERENCE = Q(kind__in=[Kind.AMOUNT_MISMATCH, Kind.RETURNED])
# The first that fits.
_RULES = (
    (_IS_COUNTED_ELSEWHERE, OwedBy.ELSEWHERE),
    # Our records have two payments, and the partner's statements do not show both.
    (_OF_TWO_TRANSFERS & Q(posted=0) & _has(OPEN, kind=Kind.MISSING_AT_PARTNER), OwedBy.DISPUTED),
    (Q(kind__in=[Kind.PAID_TWICE, Kind.FEE_OVERCHARGED, Kind.RECALL, Kind.SLA_CREDIT]), OwedBy.PARTNER),
    (_BY_DIFFERENCE & Q(loss__gt=0), OwedBy.PARTNER),
    # It took the money for a transfer that, by its own word or two people's, it did not pay.
    (_UNRECORDED & _its_payout(state__in=[*REFUNDABLE, State.DEAD_LETTER]), OwedBy.PARTNER),
    (_UNRECORDED & _its_payout(state=State.PAID) & ~_ITS_TRANSFER_IS_PAID, OwedBy.PARTNER),
    (_UNRECORDED & _WAS_REFUNDED, OwedBy.CUSTOMER),
    (Q(kind__in=[Kind.REFUNDED_BUT_PAID, Kind.REFUNDED_TWICE, Kind.PAID_NOT_CHARGED]), OwedBy.CUSTOMER),
    (Q(kind=Kind.LEDGER_MISMATCH, loss__gt=0), OwedBy.CUSTOMER),
    # A statement shows the payment, so a refund might lose the money.
    (Q(kind=Kind.REFUND_DUE) & _has(OPEN, _UNRECORDED), OwedBy.DISPUTED),
    (Q(kind__in=[Kind.REFUND_DUE, Kind.CHARGED_NOT_SENT]) | Q(kind=Kind.LEDGER_MISMATCH, loss__lt=0), OwedBy.US),
    (Q(kind=Kind.FEE_UNDERCHARGED) | Q(kind=Kind.RETURNED) | _BY_DIFFERENCE & Q(loss__lt=0), OwedBy.NOBODY),
)


class _DebtorOf(Func):
    """The rules, for the finding whose id it is given. Their SQL is kept, since building it is slow."""

    def as_sql(self, compiler: SQLCompiler, *_: Any, **__: Any) -> tuple[str, tuple[Any, ...]]:
        (column,) = self.get_source_expressions()
        sql, values = _rules_in_sql()
        row = f"SELECT {compiler.quote_name_unless_alias(column.alias)}.*"  # whatever this query calls its table
        return f"(SELECT {sql} FROM ({row}) AS {Discrepancy._meta.db_table})", values


@cache
def _rules_in_sql() -> tuple[str, tuple[Any, ...]]:
    cases = (When(condition, then=Value(who.value)) for condition, who in _RULES)
    query = Discrepancy.objects.annotate(who=Case(*cases, default=Value(OwedBy.DISPUTED.value))).query
    sql, values = query.get_compiler(DEFAULT_DB_ALIAS).compile(query.annotations["who"])
    return sql, tuple(values)


OWED_BY = _DebtorOf("id", output_field=TextField())


def with_debts(findings: Discrepancies) -> Debts:
    """Adds `owed_by` and `still_open`."""
    return findings.annotate(owed_by=OWED_BY, still_open=OPEN_AMOUNT)


def owed() -> Debts:
    """The open findings that are somebody's debt."""
    return with_debts(visible().filter(OPEN)).filter(owed_by__in=DEBTORS)
