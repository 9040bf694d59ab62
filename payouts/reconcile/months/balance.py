"""Opening balance + top-ups - payouts - fees + returns = closing balance, and what statements state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from django.db.models import BigIntegerField, Case, F, Min, Q, Sum, When
from django.db.models.functions import TruncMonth

from payouts.base.calendar import previous_month
from payouts.policy.states import PAYMENTS, RETURNS, UNBOOKED, LineKind, LineStatus
from payouts.reconcile.months.figures import (
    AccountBalances,
    Month,
    MonthBalance,
    MonthFigures,
    MovementKind,
    StatedBalance,
    Subtotal,
    total_stated,
)

_MOVEMENTS: dict[str, MovementKind] = {
    **dict.fromkeys(PAYMENTS, MovementKind.PAYOUTS),
    **dict.fromkeys(RETURNS, MovementKind.RETURNS),
    LineKind.TOP_UP: MovementKind.TOP_UPS,
    LineKind.FEE: MovementKind.FEES,
    LineKind.SWEEP: MovementKind.SWEEPS,
    LineKind.BATCH: MovementKind.BATCHES,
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


class _Section(NamedTuple):
    since: datetime
    until: datetime
    id: int  # in the file's order, which tells the pages of one day apart
    opening: Decimal | None
    closing: Decimal | None
    moved_by_month: dict[str, str]
    statement_id: int
    statement__name: str

    def moves(self, day: date, *, before: bool) -> list[Decimal]:
        moved = self.moved_by_month.items()
        return [Decimal(amount) for month, amount in moved if (month < f"{day:%Y-%m}") is before]

    def balance(self, day: date, *, from_opening: bool) -> StatedBalance:
        """At the start of a month. It is worked out from the balance that is asked for, if the section has that."""
        if self.opening is not None and (from_opening or self.closing is None):
            amount = self.opening + sum(self.moves(day, before=True))
        else:
            assert self.closing is not None
            amount = self.closing - sum(self.moves(day, before=False))
        return StatedBalance(amount, self.statement_id, self.statement__name)


def movement_of(kind: str, status: str) -> MovementKind | None:
    """None for a line that counts for nothing."""
    return None if kind in UNBOOKED or status == LineStatus.ITEMISED else _MOVEMENTS.get(kind, MovementKind.OTHER)


def balance_of(month: Month) -> MonthBalance:
    """The closing balance that is carried forward is the one that was worked out, and not the stated one. So a line
    that was missing makes up the difference when it comes, and is not counted twice."""
    signed = month.sign_offs.filter(month__lt=month.first).order_by("month").last()
    began = None if signed else _first_statement_start(month)
    accounts = _stated_balances(month, began or month.start)
    last = MonthFigures.of(signed).balance if signed else None
    stated_opening = total_stated([each.opening for each in accounts])
    if last and last.closing is None and stated_opening is not None:
        last = None  # there is no balance to carry, so it starts afresh from the statements
    began_on = began.date() if began and stated_opening is not None else None
    counted_from = last.counted_from if last else began_on or month.first

    own, of_earlier_lines = _sums(month, counted_from)
    moved, late = {movement: Subtotal() for movement in MovementKind}, Subtotal()
    for each in own:
        if movement := movement_of(each.kind, each.status):
            moved[movement].add(each.lines, each.amount)
            moved[MovementKind.FEES].add(0, -each.fee)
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
    return MonthBalance(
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
    sums = sums.annotate(holder=holder, dated=TruncMonth("day"), is_too_old=Q(day__lt=counted_from))
    grouped = sums.values_list(*keys).annotate(Sum("count"), Sum("amount"), Sum("fee"))
    found = [_Sum(*row) for row in grouped.order_by(*keys)]

    # A change to a signed-off line is summed in the next open month, where it takes away as many lines as it adds.
    added = Counter[tuple[int | None, date]]()
    for each in found:
        added[each.statement, each.dated] += each.lines if each.statement else 0
    return (
        [each for each in found if added[each.statement, each.dated]],
        [each for each in found if not added[each.statement, each.dated]],
    )


def _first_statement_start(month: Month) -> datetime | None:
    """When the first statement of all begins, if that is during this month and no line is older."""
    since: datetime | None = month.sections.aggregate(since=Min("since"))["since"]
    if since is None or not month.start < since < month.cut_off:
        return None
    since = since.astimezone(month.partner.statement_zone)
    return None if month.sums.filter(day__lt=since.date()).exists() else since


def _stated_balances(month: Month, start: datetime) -> list[AccountBalances]:
    cut_off = month.cut_off
    touching = month.sections.filter(since__lte=cut_off, until__gte=start).exclude(opening=None, closing=None)
    by_account = defaultdict[str, list[_Section]](list)
    for account, *fields in touching.values_list("account", *_Section._fields):
        by_account[account].append(_Section(*fields))

    # A table seldom names its account. Beside named ones it is taken to be one of those, and not a further one.
    if len(by_account) > 1 and (unnamed := by_account.pop("", None)) and len(by_account) == 1:
        by_account[max(by_account)] += unnamed
    # An account that only a neighbouring month has may be the same one, as another format names it.
    within = [name for name, all_ in by_account.items() if any(s.since < cut_off and s.until > start for s in all_)]
    return [
        AccountBalances(
            name, _opening(by_account[name], month.first, start), _closing(by_account[name], month.after, cut_off)
        )
        for name in sorted(within or by_account)
    ]


# Each edge is read from the month's own side of it, so that a statement that does not add up shows as a difference.
def _opening(sections: Sequence[_Section], day: date, edge: datetime) -> StatedBalance | None:
    reaching = [each for each in sections if each.since <= edge]
    if own := [each for each in reaching if each.until > edge]:
        moving = [each for each in own if each.moves(day, before=False)]
        return (min(moving, key=_in_order) if moving else max(own, key=_in_order)).balance(day, from_opening=True)
    return max(reaching, key=_in_order).balance(day, from_opening=False) if reaching else None


def _closing(sections: Sequence[_Section], day: date, edge: datetime) -> StatedBalance | None:
    reaching = [each for each in sections if each.until >= edge]
    if own := [each for each in reaching if each.since < edge]:
        moving = [each for each in own if each.moves(day, before=True)]
        return (max(moving, key=_in_order) if moving else min(own, key=_in_order)).balance(day, from_opening=False)
    return min(reaching, key=_in_order).balance(day, from_opening=True) if reaching else None


def _in_order(section: _Section) -> tuple[datetime, datetime, int]:
    return section.since, section.until, section.id
