"""The lines of statements that bear on discrepancies and payouts."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from uuid import UUID

from django.db.models import F, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from payouts.models import Discrepancy, Line, Section, Statement

MAX_LINES = 100  # shown of one payout. More would mean that a column was taken for our reference by mistake.
IN_ORDER = ("day", "at", "statement_id", "number")


def counted() -> QuerySet[Line]:
    return Line.objects.filter(statement__counts=True)


def of_payouts(ids: Iterable[UUID]) -> QuerySet[Line]:
    """Up to `MAX_LINES` for each."""
    place = Window(RowNumber(), partition_by=F("payout"), order_by=IN_ORDER)
    return counted().filter(payout__in=ids).alias(place=place).filter(place__lte=MAX_LINES).order_by(*IN_ORDER)


def at_places(places: Iterable[tuple[int | None, int | None]]) -> QuerySet[Line]:
    """Each place is a statement's id and a line's number."""
    numbers = defaultdict(list)
    for statement, number in places:
        if statement:
            numbers[statement].append(number)
    wanted = [Q(statement=statement, number__in=each) for statement, each in numbers.items()]
    return counted().filter(Q(*wanted, _connector=Q.OR)) if wanted else Line.objects.none()


def days_covered(statement: Statement) -> set[tuple[str, tuple[date, date]]]:
    """Each currency, with a first and a last day."""
    zone, tick = statement.partner.statement_zone, timedelta(microseconds=1)
    return {
        (currency, (since.astimezone(zone).date(), (until - tick).astimezone(zone).date()))
        for currency, since, until in statement.sections.values_list("currency", "since", "until")
        if since and until
    }


def statements_covering(missing: Discrepancy) -> QuerySet[Statement]:
    """Those that should have had a line for it."""
    start = datetime.combine(missing.day, time(), missing.partner.statement_zone)
    sections = Section.objects.filter(currency=missing.currency, since__lt=start + timedelta(days=1), until__gt=start)
    return Statement.objects.filter(partner=missing.partner, counts=True, id__in=sections.values("statement"))
