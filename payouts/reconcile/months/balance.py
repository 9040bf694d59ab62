"""Opening balance + top-ups - payouts - fees + returns = closing balance, and what statements state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from django.db.models import BigIntegerField, Case, DateField, F, Q, Sum, Value, When
from django.db.models.functions import TruncMonth

from payouts.base.calendar import previous_month
from payouts.models import LineSum, SignOff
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
from payouts.reconcile.months.records import KEY, MonthRecords, PartnerAndCurrency, StatedSection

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


class _Start(NamedTuple):
    """Where a month's balance begins."""

    last: MonthBalance | None  # the signed-off one that it is carried from
    accounts: list[AccountBalances]
    began_on: date | None
    counted_from: date


def movement_of(kind: str, status: str) -> MovementKind | None:
    """None for a line that counts for nothing."""
    return None if kind in UNBOOKED or status == LineStatus.ITEMISED else _MOVEMENTS.get(kind, MovementKind.OTHER)


def balances_of(months: Sequence[MonthRecords]) -> list[MonthBalance]:
    """Of one month, at several partners or in several currencies."""
    starts = [_start_of(each) for each in months]
    sums = _sums([(each.month, start.counted_from) for each, start in zip(months, starts, strict=True)])
    return [_balance(each, start, sums[each.month.key]) for each, start in zip(months, starts, strict=True)]


def _start_of(records: MonthRecords) -> _Start:
    month, signed = records.month, records.signed_before
    began = None if signed else _first_statement_start(records)
    accounts = _stated_balances(records, began or month.start)
    last = MonthFigures.of(signed).balance if signed else None
    is_stated = total_stated([each.opening for each in accounts]) is not None
    if last and last.closing is None and is_stated:
        last = None  # there is no balance to carry, so it starts afresh from the statements
    began_on = began.date() if began and is_stated else None
    return _Start(last, accounts, began_on, last.counted_from if last else began_on or month.first)


def _balance(records: MonthRecords, start: _Start, sums: Sequence[_Sum]) -> MonthBalance:
    """The closing balance that is carried forward is the one that was worked out, and not the stated one. So a line
    that was missing makes up the difference when it comes, and is not counted twice."""
    month, signed = records.month, records.signed_before
    last, accounts, began_on, counted_from = start
    own, of_earlier_lines = _own_and_earlier(sums)
    moved, late = {movement: Subtotal() for movement in MovementKind}, Subtotal()
    for each in own:
        if movement := movement_of(each.kind, each.status):
            moved[movement].add(each.lines, each.amount)
            moved[MovementKind.FEES].add(0, -each.fee)
            if each.dated < month.first:
                late.add(each.lines, each.amount - each.fee)
    too_old = _net(each for each in own if each.is_too_old)
    earlier = _net(each for each in of_earlier_lines if not each.is_too_old)

    opening, carried_from, revised = total_stated([each.opening for each in accounts]), None, Decimal()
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
        reclassified=_reclassified(each for each in of_earlier_lines if each.statement),
        next_opening=_opening_as_signed(records.signed_after),
    )


def _reclassified(changes: Iterable[_Sum]) -> dict[MovementKind, Subtotal]:
    """A change of status alone takes out what it puts in."""
    moved = defaultdict[MovementKind, Subtotal](Subtotal)
    for each in changes:
        if movement := movement_of(each.kind, ""):
            moved[movement].add(each.lines, each.amount)
    return {movement: total for movement, total in moved.items() if total != Subtotal()}


def _opening_as_signed(sign_off: SignOff | None) -> Decimal | None:
    balance = MonthFigures.of(sign_off).balance if sign_off else None
    return balance.opening if balance and not balance.began_on else None


def _net(sums: Iterable[_Sum]) -> Decimal:
    return sum((each.amount - each.fee for each in sums if movement_of(each.kind, each.status)), Decimal())


def _sums(months: Sequence[tuple[Month, date]]) -> dict[PartnerAndCurrency, list[_Sum]]:
    """Those of the month, and those of earlier months from the day that is given with it."""
    found = defaultdict[PartnerAndCurrency, list[_Sum]](list)
    if not months:
        return found
    first = months[0][0].first
    days = [When(statement__partner=month.partner, currency=month.currency, then=Value(day)) for month, day in months]
    sums = LineSum.objects.filter(statement__partner__in={month.partner for month, _ in months}, statement__counts=True)
    sums = sums.alias(counted_from=Case(*days, output_field=DateField()))
    sums = sums.filter(Q(month=first) | Q(month__lt=first, day__gte=F("counted_from")))
    holder = Case(When(month=first, then=F("statement_id")), output_field=BigIntegerField())
    sums = sums.annotate(holder=holder, dated=TruncMonth("day"), is_too_old=Q(day__lt=F("counted_from")))
    grouped = sums.values_list(*KEY, "holder", "dated", "is_too_old", "kind", "status")
    for slug, currency, *fields in grouped.annotate(Sum("count"), Sum("amount"), Sum("fee")):
        found[slug, currency].append(_Sum(*fields))
    return found


def _own_and_earlier(found: Sequence[_Sum]) -> tuple[list[_Sum], list[_Sum]]:
    """The sums of this month's lines, and those of earlier months' lines."""
    # A change to a signed-off line is summed in the next open month, where it takes away as many lines as it adds.
    added = Counter[tuple[int | None, date]]()
    for each in found:
        added[each.statement, each.dated] += each.lines if each.statement else 0
    return (
        [each for each in found if added[each.statement, each.dated]],
        [each for each in found if not added[each.statement, each.dated]],
    )


def _first_statement_start(records: MonthRecords) -> datetime | None:
    """When the first statement of all begins, if that is during this month and no line is older."""
    month, since = records.month, records.covered_since
    if since is None or not month.start < since < month.cut_off:
        return None
    since = since.astimezone(month.partner.statement_zone)
    return None if records.oldest_line and records.oldest_line < since.date() else since


def _stated_balances(records: MonthRecords, start: datetime) -> list[AccountBalances]:
    month, cut_off = records.month, records.month.cut_off
    by_account = defaultdict[str, list[StatedSection]](list)
    for section in records.sections:
        if section.since <= cut_off and section.until >= start:
            by_account[section.account].append(section)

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
def _opening(sections: Sequence[StatedSection], day: date, edge: datetime) -> StatedBalance | None:
    reaching = [each for each in sections if each.since <= edge]
    if own := [each for each in reaching if each.until > edge]:
        moving = [each for each in own if each.moves(day, before=False)]
        return (min(moving, key=_in_order) if moving else max(own, key=_in_order)).balance(day, from_opening=True)
    return max(reaching, key=_in_order).balance(day, from_opening=False) if reaching else None


def _closing(sections: Sequence[StatedSection], day: date, edge: datetime) -> StatedBalance | None:
    reaching = [each for each in sections if each.until >= edge]
    if own := [each for each in reaching if each.since < edge]:
        moving = [each for each in own if each.moves(day, before=True)]
        return (max(moving, key=_in_order) if moving else min(own, key=_in_order)).balance(day, from_opening=False)
    return min(reaching, key=_in_order).balance(day, from_opening=True) if reaching else None


def _in_order(section: StatedSection) -> tuple[datetime, datetime, int]:
    return section.since, section.until, section.id
