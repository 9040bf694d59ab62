"""Exact totals for any scope: whole days and hours from the sums, and its ends from the counted rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import msgspec
from django.db import transaction

from partners.codes import country_name
from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import EARLIEST, LATEST, Calendar, Interval, subtract_intervals
from payouts.base.networks import network_name
from payouts.models import SlaSumsState
from payouts.models.fields import label
from payouts.sla import rollup
from payouts.sla.maintenance import maintenance_times
from payouts.sla.measures import Measure
from payouts.store import db

Counts = Counter[str]

MAX_LAG = timedelta(seconds=10)  # beyond this, a reader is told that the figures are behind
HELP_AFTER = timedelta(seconds=5)  # the job is not keeping up, or not running, so a reader counts too
HELP_FOR_SECONDS = 3

_decode = msgspec.json.Decoder(float_hook=Decimal).decode


class CorridorFilter(NamedTuple):
    """An empty part takes any."""

    country: str = ""
    currency: str = ""
    method: str = ""
    provider: str = ""  # a `network_key`, or `NO_NETWORK`

    def __str__(self) -> str:
        parts = [country_name(self.country), self.currency, label(self.method).lower(), network_name(self.provider)]
        return ", ".join(filter(None, parts))


_IN_CORRIDOR = " AND ".join(f"piece.{name} IN ('', c.{name})" for name in CorridorFilter._fields)


@dataclass(frozen=True)
class Scope:
    """What a number is about."""

    partner: Partner
    since: datetime
    until: datetime
    corridor: CorridorFilter = CorridorFilter()  # noqa: RUF009
    left_out: tuple[Interval, ...] | None = None  # set where maintenance is left out

    @property
    def interval(self) -> Interval:
        return Interval(self.since, self.until)

    @property
    def counted_intervals(self) -> list[Interval]:
        return subtract_intervals(self.interval, self.left_out or ())

    def in_currency(self, currency: str) -> "Scope":
        return replace(self, corridor=self.corridor._replace(currency=currency))

    def on_network(self, provider: str) -> "Scope":
        return replace(self, corridor=self.corridor._replace(provider=provider))

    def outside_maintenance(self, calendar: Calendar) -> "Scope":
        return replace(self, left_out=tuple(maintenance_times(self.partner, self.interval, calendar)))


class SumsReader:
    def __init__(self) -> None:
        state = SlaSumsState.objects.get()
        self.calendar, self.now, self.lag = Calendar(state.zone), clock.now(), rollup.lag()
        self._summed_until = state.summed_until or LATEST
        self.is_finding_networks = state.networks_from is not None  # then only totals over all networks are whole
        self._cover = cache(lambda *interval: list(self.calendar.cover(*interval)))

    @property
    def is_behind(self) -> bool:
        return self.lag > MAX_LAG

    def tallies(self, scopes: Sequence[Scope], measure: Measure) -> list[Counts]:
        return [each.get(CorridorFilter(), Counter()) for each in self.breakdowns(scopes, measure, by=())]

    def breakdowns(
        self, scopes: Sequence[Scope], measure: Measure, by: tuple[str, ...] = CorridorFilter._fields
    ) -> list[dict[CorridorFilter, Counts]]:
        """Each scope's tally for each corridor and network that has any. The keys have only the parts in `by`."""
        pieces = [
            {"scope": number, "partner": scope.partner.slug, **scope.corridor._asdict(), **piece}
            for number, scope in enumerate(scopes)
            for piece in self._pieces(scope, measure)
        ]
        found: list[dict[CorridorFilter, Counts]] = [{} for _ in scopes]
        for number, *parts, totals in db.execute(_sql(measure, by), [msgspec.json.encode(pieces).decode()]):
            found[number][CorridorFilter(**dict(zip(by, parts, strict=True)))] = Counter(_decode(totals))
        return found

    def _pieces(self, scope: Scope, measure: Measure) -> Iterator[dict[str, Any]]:
        for interval in scope.counted_intervals:
            since, until = (min(max(edge, EARLIEST), LATEST) for edge in interval)
            middle = min(max(since, self._summed_until), until)
            for unit, start, end in [*self._cover(since, middle, measure.units), *self._cover(middle, until, ())]:
                yield {"span": unit, "since": start, "until": end}


@contextmanager
def read_sums(*, catches_up: bool = True) -> Iterator[SumsReader]:
    """All that is read inside is as of one moment."""
    if catches_up and rollup.lag() > HELP_AFTER:
        rollup.count_changes(HELP_FOR_SECONDS)
    with transaction.atomic(durable=True):
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off")
        yield SumsReader()


@cache
def _sql(measure: Measure, by: tuple[str, ...]) -> str:
    parts = "".join(f"c.{name}, " for name in by)
    return f"""
        WITH piece AS (
            SELECT * FROM jsonb_to_recordset($1) AS piece(scope int, partner text, country text,
                currency text, method text, provider text, span text, since timestamptz, until timestamptz)),
        part AS (
            SELECT scope, {parts}key, total FROM piece, LATERAL (
                SELECT {parts}key, sum(total) AS total FROM payouts_sum AS c
                WHERE measure = '{measure.name}' AND c.span = piece.span AND c.partner = piece.partner
                    AND start >= since AND start < until AND {_IN_CORRIDOR}
                GROUP BY {parts}key) AS c
            UNION ALL
            SELECT scope, {parts}key, total FROM piece, LATERAL (
                SELECT {parts}({measure.key})::text AS key, sum({measure.weight}) AS total
                FROM {measure.table._meta.db_table} AS c {measure.join}
                WHERE c.partner = piece.partner AND at >= since AND at < until AND {_IN_CORRIDOR}
                    AND {measure.condition}
                GROUP BY {parts}{len(by) + 1}) AS c
            WHERE piece.span IS NULL)
        SELECT scope, {parts}json_object_agg(key, total)::text FROM (
            SELECT scope, {parts}key, sum(total) AS total FROM part AS c
            GROUP BY scope, {parts}key HAVING sum(total) <> 0) AS c
        GROUP BY {parts}scope"""
