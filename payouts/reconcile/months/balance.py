"""Opening balance + top-ups - payouts - fees + returns = closing balance."""

from datetime import date
from decimal import Decimal

from django.db.models import BigIntegerField, Case, F, Q, Sum, When
from django.db.models.functions import TruncMonth

from payouts.policy.states import PAYMENTS, RETURNS, UNBOOKED, LineKind, LineStatus
from payouts.reconcile.months.figures import Balance, Figures, Movement, Total, total_of
from payouts.reconcile.months.month import Month, previous_month
from payouts.reconcile.months.stated import stated_balances

_MOVEMENTS: dict[str, Movement] = {
    **dict.fromkeys(PAYMENTS, Movement.PAYOUTS),
    **dict.fromkeys(RETURNS, Movement.RETURNS),
    LineKind.TOP_UP: Movement.TOP_UPS,
    LineKind.FEE: Movement.FEES,
    LineKind.SWEEP: Movement.SWEEPS,
    LineKind.BATCH: Movement.BATCHES,
}


def movement_of(kind: str, status: str) -> Movement | None:
    """None for a line that counts for nothing."""
    return None if kind in UNBOOKED or status == LineStatus.ITEMISED else _MOVEMENTS.get(kind, Movement.OTHER)


def balance_of(month: Month) -> Balance:
    """The closing balance that is carried forward is the one that was worked out, and not the stated one. So a line
    that was missing makes up the difference when it comes, and is not counted twice."""
    accounts, signed = stated_balances(month), month.sign_offs.filter(month__lt=month.first).order_by("month").last()
    last = Figures.of(signed).balance if signed else None
    stated_opening = total_of([each.opening for each in accounts])
    if last and last.closing is None and stated_opening is not None:
        last = None  # there is no balance to carry, so it starts afresh from the statements
    counted_from = last.counted_from if last else month.first

    moved = {movement: Total() for movement in Movement}
    late, too_old, earlier, statements = Total(), Decimal(), Decimal(), set[int]()
    for statement, belongs_to, dated, kind, status, count, amount, fee in _sums(month, counted_from):
        if belongs_to == month.first and count:
            statements.add(statement)
        if (movement := movement_of(kind, status)) is None:
            continue
        if belongs_to < month.first:
            earlier += amount - fee
            continue
        moved[movement].add(count, amount)
        moved[Movement.FEES].add(0, -fee)
        if dated < month.first:
            late.add(count, amount - fee)
        if dated < counted_from:
            too_old += amount - fee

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
        statements=sorted(statements),
        counted_from=counted_from,
        moved_since=earlier + sum(each.amount for each in moved.values()) - too_old,
    )


def _sums(month: Month, counted_from: date) -> list[tuple[int, date, date, str, str, int, Decimal, Decimal]]:
    """This month's, and those of earlier ones from `counted_from`, whose statements need not be told apart."""
    sums = month.sums.filter(Q(month=month.first) | Q(month__lt=month.first, day__gte=counted_from))
    holder = Case(When(month=month.first, then=F("statement_id")), default=0, output_field=BigIntegerField())
    keys = ("holder", "month", "dated", "kind", "status")
    grouped = sums.annotate(holder=holder, dated=TruncMonth("day")).values_list(*keys)
    return list(grouped.annotate(Sum("count"), Sum("amount"), Sum("fee")).order_by(*keys))
