"""Which discrepancies are in the queue, which wait for a second person, and the statements' lines that bear on them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import (
    Case,
    Count,
    Expression,
    ExpressionWrapper,
    F,
    Func,
    Min,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    Value,
    When,
    Window,
)
from django.db.models.functions import Abs, Coalesce, RowNumber

from payouts.models import (
    Discrepancy,
    DiscrepancyOutcome,
    Posting,
    PostingKind,
    Statement,
    StatementLine,
    StatementSection,
    UploadState,
)
from payouts.models.fields import AmountField
from payouts.policy.states import UNQUEUED_KINDS, LineStatus

Discrepancies = QuerySet[Discrepancy]

OPEN = Q(closed_at=None)
PROPOSED = OPEN & Q(outcome__gt="")
CHANGES_NO_LINE = Q(recorded_as="", match_payout=None)
# As `Discrepancy.open_amount`, and what is left of a closed one too.
UNPOSTED = ExpressionWrapper(Coalesce(Abs("loss"), "amount", output_field=AmountField()) - F("posted"), AmountField())
OPEN_AMOUNT = Case(When(OPEN, then=UNPOSTED), default=Value(0), output_field=AmountField())
MAX_LINES = 100  # shown of one payout. More would mean that a column was taken for our reference by mistake.
MONEY = ("open", *map(str, PostingKind))
IN_ORDER = ("day", "at", "statement_id", "number")

_COUNT = "SELECT count(*) FROM payouts_discrepancy WHERE closed_at IS NULL"
_OPEN_COUNT = f"""
    SELECT ({_COUNT}) - ({_COUNT} AND kind IN {tuple(map(str, UNQUEUED_KINDS))})
        - ({_COUNT} AND statement_id = ANY(%s::bigint[]) AND outcome <> 'cleared')
"""


def visible() -> Discrepancies:
    """Not those of a statement that is on its way in or out. A withdrawn one's are closed, and stay on record."""
    return Discrepancy.objects.exclude(statement__in=_unsettled())


def queued() -> Discrepancies:
    return visible().exclude(kind__in=UNQUEUED_KINDS)


def open_discrepancies() -> Discrepancies:
    return queued().filter(OPEN)


def open_count() -> int:
    """Every page shows it. Counted in parts, it reads indexes, and not every row."""
    with connection.cursor() as cursor:
        cursor.execute(_OPEN_COUNT, [list(_unsettled())])
        return int(cursor.fetchone()[0])


def proposed() -> Discrepancies:
    return visible().filter(PROPOSED)


def for_rows(amount: Expression | F = OPEN_AMOUNT) -> Discrepancies:
    shown = Discrepancy.objects.annotate(figure=amount).select_related("payout", "partner", "owner")
    return shown.annotate(suggested=Count("suggestions"), first_suggested=Min("suggestions__payout__reference"))


def sums(discrepancies: Discrepancies, amount: Expression | F = OPEN_AMOUNT) -> list[dict[str, Any]]:
    """A row for each kind and currency, as `totals_by` takes them."""
    rows = discrepancies.order_by().values("kind", "currency").annotate(count=Count("*"), value=Sum(amount))
    return [dict(row) for row in rows]


def posted_as(kind: str) -> Subquery:
    """The sum of each discrepancy's postings of that kind."""
    return sum_of(Posting.objects.filter(finding=OuterRef("id"), kind=kind), "amount")


def sum_of(rows: QuerySet[Any], column: str) -> Subquery:
    total = Coalesce(Func(column, function="sum"), Value(0), output_field=AmountField())
    return Subquery(rows.order_by().values(total=total))


def with_money(discrepancies: Discrepancies) -> QuerySet[Any]:
    """Adds each of `MONEY`."""
    return discrepancies.annotate(open=OPEN_AMOUNT, **{kind.value: posted_as(kind) for kind in PostingKind})


def written_off_in_vain(discrepancies: Discrepancies) -> Discrepancies:
    """They no longer hold, or have shrunk since. Nothing reverses the write-off, as a file may be imported again."""
    is_too_much = Q(outcome=DiscrepancyOutcome.CLEARED) & (Q(rest__gt=0) | Q(posted=F("given_up"))) | Q(rest__lt=0)
    found = discrepancies.filter(posted__gt=0).alias(rest=UNPOSTED, given_up=posted_as(PostingKind.WRITTEN_OFF))
    return found.filter(is_too_much, given_up__gt=0)


def counted_discrepancies() -> QuerySet[Discrepancy]:
    """Without those about the lines of a statement that is not yet imported, or was withdrawn."""
    return Discrepancy.objects.filter(Q(statement=None) | Q(statement__in=Statement.objects.filter(counts=True)))


def counted_lines() -> QuerySet[StatementLine]:
    return StatementLine.objects.filter(statement__counts=True)


def lines_of_payouts(ids: Iterable[UUID]) -> QuerySet[StatementLine]:
    """Up to `MAX_LINES` for each."""
    place = Window(RowNumber(), partition_by=F("payout"), order_by=IN_ORDER)
    return counted_lines().filter(payout__in=ids).alias(place=place).filter(place__lte=MAX_LINES).order_by(*IN_ORDER)


def lines_at(places: Iterable[tuple[int | None, int | None]]) -> QuerySet[StatementLine]:
    """Each place is a statement's id and a line's number."""
    numbers = defaultdict(list)
    for statement, number in places:
        if statement:
            numbers[statement].append(number)
    wanted = [Q(statement=statement, number__in=each) for statement, each in numbers.items()]
    return counted_lines().filter(Q(*wanted, _connector=Q.OR)) if wanted else StatementLine.objects.none()


def unknown_lines_naming(reference: str) -> QuerySet[StatementLine]:
    found = counted_lines().filter(status=LineStatus.UNKNOWN, reference=reference).select_related("statement")
    return found.order_by(*IN_ORDER) if reference else found.none()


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
    assert missing.partner
    start = datetime.combine(missing.day, time(), missing.partner.statement_zone)
    sections = StatementSection.objects.filter(
        currency=missing.currency, since__lt=start + timedelta(days=1), until__gt=start
    )
    return Statement.objects.filter(partner=missing.partner, counts=True, id__in=sections.values("statement"))


def _unsettled() -> QuerySet[Statement, int]:
    return Statement.objects.filter(counts=False).exclude(state=UploadState.WITHDRAWN).values_list("id", flat=True)
