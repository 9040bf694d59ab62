"""The time that a table covers, and its balances."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from payouts.reconcile.formats.contents import ParsedSection
from payouts.reconcile.formats.table.lines import IS_BOOKED
from payouts.tables.dates import DateStyle, WrittenDate
from payouts.tables.mappings import DateOrder

Balances = tuple[Decimal | None, Decimal | None]

NO_BALANCES: Balances = (None, None)

after, moved = pl.col("balance"), pl.col("moved")


def stated_span(
    lines: pl.DataFrame, period: tuple[WrittenDate, ...], style: DateStyle
) -> tuple[datetime, datetime] | None:
    """The period in the titles, if exactly one reading of it holds every line."""
    if not period:
        return None
    (first, last), (since, until) = period, span_of_lines(lines, style)
    orders = [order for order in DateOrder if order in first.days and order in last.days]
    spans = {order: (first.start(order, style.zone), last.end(order, style.zone)) for order in orders}
    slack = timedelta(days=1) if lines["at"].null_count() == lines.height else timedelta(seconds=1)
    holding = {order: span for order, span in spans.items() if span[0] < since + slack and until - slack < span[1]}
    if style.is_known and style.order in spans:
        return holding.get(style.order)
    return next(iter(holding.values())) if len(set(holding.values())) == 1 else None


def span_of_lines(lines: pl.DataFrame, style: DateStyle) -> tuple[datetime, datetime]:
    first, last = lines.select(first=pl.col("at").min(), last=pl.col("at").max()).row(0)
    if first:
        return first, last.replace(microsecond=0) + timedelta(seconds=1)
    first, last = lines.select(first=pl.col("day").min(), last=pl.col("day").max()).row(0)
    since, until = (datetime.combine(day, time(), style.zone).astimezone(UTC) for day in (first, last + timedelta(1)))
    return since, until


def sections_of(lines: pl.DataFrame, span: tuple[datetime, datetime], stated: Balances) -> list[ParsedSection]:
    """One for each currency, in alphabetical order."""
    sections, currencies = [], sorted(lines["currency"].unique())
    for currency in currencies:
        balances = stated if len(currencies) == 1 else NO_BALANCES
        if None in balances and "balance" in lines:
            running = _running_balances(lines, currency)
            balances = (
                running[0] if balances[0] is None else balances[0],
                running[1] if balances[1] is None else balances[1],
            )
        sections.append(ParsedSection("", currency, *span, *balances))
    return sections


def _running_balances(lines: pl.DataFrame, currency: str) -> Balances:
    when = "day" if lines["at"].has_nulls() else "at"
    rows = lines.select("currency", "kind", after, "amount", "fee", when=when)
    rows = rows.filter(IS_BOOKED, currency=currency).select(after, "when", moved=pl.col("amount") - pl.col("fee"))
    if rows["balance"].null_count() == rows.height:
        return NO_BALANCES
    first, last = (rows.filter(pl.col("when") == end) for end in (pl.col("when").min(), pl.col("when").max()))
    if not rows["balance"].has_nulls():
        # Rows of one time come in any order. The first has a balance before it that no other leaves, and so on.
        first, last = (each.with_columns(before=after - moved) for each in (first, last))
        opening, closing = _unmatched(first, "before", "balance"), _unmatched(last, "balance", "before")
        if len(opening) == len(closing) == 1:
            return opening[0], closing[0]
    rows = (rows.reverse() if _is_newest_first(rows) else rows).sort("when", maintain_order=True)
    start = (after - moved.cum_sum()).drop_nulls()
    found: tuple[Any, Any] = rows.select(opening=start.first(), closing=start.last() + moved.sum()).row(0)
    return found


def _unmatched(rows: pl.DataFrame, these: str, those: str) -> pl.Series:
    return rows[these].filter(~rows[these].is_in(rows[those].implode()))


def _is_newest_first(rows: pl.DataFrame) -> bool:
    forward, backward = (rows.select((after - moved == after.shift(step)).sum()).item() for step in (1, -1))
    return bool(backward > forward if backward != forward else rows["when"][0] > rows["when"][-1])
