"""Exact totals for any stretch of time: whole days and hours from the sums, and its ends from the counted rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
from django.db import transaction

from payouts.base import clock
from payouts.base.calendar import EARLIEST, LATEST, Calendar
from payouts.models import SumsState
from payouts.sla import rollup
from payouts.sla.measures import Measure
from payouts.sla.scope import Scope
from payouts.store import db

Tally = Counter[str]

MAX_LAG = timedelta(seconds=10)  # beyond this, a reader is told that the figures are behind
HELP_AFTER = timedelta(seconds=5)  # the job is not keeping up, or not running, so a reader counts too
HELP_FOR_SECONDS = 3

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_IN_CORRIDOR = (
    "piece.country IN ('', c.country) AND piece.currency IN ('', c.currency) AND piece.method IN ('', c.method)"
)


class Reader:
    def __init__(self) -> None:
        state = SumsState.objects.get()
        self.calendar, self.now, self.lag = Calendar(state.zone), clock.now(), rollup.lag()
        self._summed_until = state.summed_until or LATEST
        self._cover = cache(lambda *stretch: list(self.calendar.cover(*stretch)))

    @property
    def is_behind(self) -> bool:
        return self.lag > MAX_LAG

    def tallies(self, scopes: Sequence[Scope], measure: Measure) -> list[Tally]:
        pieces = [
            {"scope": number, "partner": scope.partner.slug, **scope.corridor._asdict(), **piece}
            for number, scope in enumerate(scopes)
            for piece in self._pieces(scope, measure)
        ]
        found = dict(db.execute(_sql(measure), [msgspec.json.encode(pieces).decode()]))
        return [Counter(_decode(found.get(number, "{}"))) for number in range(len(scopes))]

    def _pieces(self, scope: Scope, measure: Measure) -> Iterator[dict[str, Any]]:
        for stretch in scope.stretches:
            since, until = (min(max(edge, EARLIEST), LATEST) for edge in stretch)
            middle = min(max(since, self._summed_until), until)
            for span, start, end in [*self._cover(since, middle, measure.spans), *self._cover(middle, until, ())]:
                yield {"span": span, "since": start, "until": end}


@contextmanager
def reading(*, catches_up: bool = True) -> Iterator[Reader]:
    """All that is read inside is as of one moment."""
    if catches_up and rollup.lag() > HELP_AFTER:
        rollup.count_changes(HELP_FOR_SECONDS)
    with transaction.atomic(durable=True):
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off")
        yield Reader()


@cache
def _sql(measure: Measure) -> str:
    return f"""
        WITH piece AS (
            SELECT * FROM jsonb_to_recordset($1) AS piece(scope int, partner text,
                country text, currency text, method text, span text, since timestamptz, until timestamptz)),
        part AS (
            SELECT scope, key, total FROM piece, LATERAL (
                SELECT key, sum(total) AS total FROM payouts_sum AS c
                WHERE measure = '{measure.name}' AND c.span = piece.span AND c.partner = piece.partner
                    AND start >= since AND start < until AND {_IN_CORRIDOR}
                GROUP BY key) AS summed
            UNION ALL
            SELECT scope, key, total FROM piece, LATERAL (
                SELECT ({measure.key})::text AS key, sum({measure.weight}) AS total
                FROM {measure.table._meta.db_table} AS c {measure.join}
                WHERE c.partner = piece.partner AND at >= since AND at < until AND {_IN_CORRIDOR}
                    AND {measure.condition}
                GROUP BY 1) AS counted
            WHERE piece.span IS NULL)
        SELECT scope, json_object_agg(key, total)::text
        FROM (SELECT scope, key, sum(total) AS total FROM part GROUP BY scope, key HAVING sum(total) <> 0) AS totals
        GROUP BY scope"""
