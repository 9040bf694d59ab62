"""Opening balance + top-ups - payouts - fees + returns = closing balance."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db.models import BigIntegerField, Case, F, Q, Sum, When
from django.db.models.functions import TruncMonth

from payouts.policy.states import PAYMENTS, RETURNS, UNBOOKED, LineKind, LineStatus
from payouts.reconcile.months.figures import Balance, Figures, Movement, Total, total_of
from payouts.reconcile.months.month import Month, previous_month
from payouts.reconcile.months.stated import late_beginning, stated_balances

_MOVEMENTS: dict[str, Movement] = {
    **dict.fromkeys(PAYMENTS, Movement.PAYOUTS),
    **dict.fromkeys(RETURNS, Movement.RETURNS),
    LineKind.TOP_UP: Movement.TOP_UPS,
    LineKind.FEE: Movement.FEES,
    LineKind.SWEEP: Movement.SWEEPS,
    LineKind.BATCH: Movement.BATCHES,
}


class _Sum(NamedTuple):
    statement: int | None  # None for all that were summed in earlier months
    dated: date  # the first day of the lines' own month
    is_too_old: bool  # they are from before the balance that we began from
    kind: str
    status: str
    lines: int
    amount: Decimal
    fee: Decimal


def movement_of(kind: str, status: str) -> Movement | None:
    """None for a line that counts for nothing."""
    return None if kind in UNBOOKED or status == LineStatus.ITEMISED else _MOVEMENTS.get(kind, Movement.OTHER)


def balance_of(month: Month) -> Balance:
    """The closing balance that is carried forward is the one that was worked out, and not the stated one. So a line
    that was missing makes up the difference when it comes, and is not counted twice."""
    signed = month.sign_offs.filter(month__lt=month.first).order_by("month").last()
    began = None if signed else late_beginning(month)
    accounts = stated_balances(month, began or month.start)
    last = Figures.of(signed).balance if signed else None
    stated_opening = total_of([each.opening for each in accounts])
    if last and last.closing is None and stated_opening is not None:
        last = None  # there is no balance to carry, so it starts afresh from the statements
    began_on = began.date() if began and stated_opening is not None else None
    counted_from = last.counted_from if last else began_on or month.first

    own, of_earlier_lines = _sums(month, counted_from)
    moved, late = {movement: Total() for movement in Movement}, Total()
    for each in own:
        if movement := movement_of(each.kind, each.status):
            moved[movement].add(each.lines, each.amount)
            moved[Movement.FEES].add(0, -each.fee)
            if each.dated < month.first:
                late.add(each.lines, each.amount - each.fee)
    too_old = _net(each for each in own if each.is_too_old)
    earlier = _net(each for each in of_earlier_lines if not each.is_too_old)

    opening, carried_from, revised = stated_opening, None, Decimal()
    if signed and last:
        opening, carried_from, since_signed = last.closing, signed.month, earlier - last.moved_since
        if signed.month == previous_month(month.first):
            revised = since_signed
        elif opening is not None:
            opening += since_signed  # the open months in between
    return Balance(
        opening=opening,
        carried_from=None if opening is None else carried_from,
        moved=moved,
        late=late,
        already_in_opening=Decimal() if opening is None else -too_old,
        revised=revised,
        accounts=accounts,
        statements=sorted({each.statement for each in own if each.statement}),
        counted_from=counted_from,
        moved_since=earlier + _net(own) - too_old,
        began_on=began_on,
    )


def _net(sums: Iterable[_Sum]) -> Decimal:
    return sum((each.amount - each.fee for each in sums if movement_of(each.kind, each.status)), Decimal())


def _sums(month: Month, counted_from: date) -> tuple[list[_Sum], list[_Sum]]:
    """Those of this month's lines, and those of earlier months' lines."""
    sums = month.sums.filter(Q(month=month.first) | Q(month__lt=month.first, day__gte=counted_from))
    holder = Case(When(month=month.first, then=F("statement_id")), output_field=BigIntegerField())
    keys = ("holder", "dated", "is_too_old", "kind", "status")
    grouped = sums.annotate(holder=holder, dated=TruncMonth("day"), is_too_old=Q(day__lt=counted_from)).values_list(
        *keys
    )
    found = [_Sum(*row) for row in grouped.annotate(Sum("count"), Sum("amount"), Sum("fee")).order_by(*keys)]

    # A change to a signed-off line is summed in the next open month, where it takes away as many lines as it adds.
    added = Counter[tuple[int | None, date]]()
    for each in found:
        added[each.statement, each.dated] += each.lines if each.statement else 0
    return (
        [each for each in found if added[each.statement, each.dated]],
        [each for each in found if not added[each.statement, each.dated]],
    )
