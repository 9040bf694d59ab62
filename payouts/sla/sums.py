"""Adding to the sums by hour and by day."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from functools import cache

import msgspec

from payouts.base.calendar import Calendar, Span
from payouts.models import SumsState
from payouts.sla.measures import MEASURES, Table
from payouts.store import db

_SPANS = {measure.name: measure.spans for measure in MEASURES}
_Difference = tuple[str, datetime, str, str, str, str, str, Decimal]
_decode = msgspec.json.Decoder(list[_Difference]).decode

_ADD = """
    INSERT INTO payouts_sum AS s (measure, span, start, partner, country, currency, method, key, total)
    SELECT r ->> 0, r ->> 1, (r ->> 2)::timestamptz, r ->> 3, r ->> 4, r ->> 5, r ->> 6, r ->> 7, (r ->> 8)::numeric
    FROM jsonb_array_elements($1) AS r
    ON CONFLICT (measure, span, partner, start, country, currency, method, key)
    DO UPDATE SET total = s.total + excluded.total
"""


def differences(table: Table, rows: str) -> str:
    """SQL for what `rows`, which are those of `table` with a `sign`, add to each quarter of an hour."""
    each = [
        f"""
        SELECT '{measure.name}' AS measure, date_bin('15 minutes', at, 'epoch') AS quarter,
            partner, country, currency, method, ({measure.key})::text AS key, sum(sign * {measure.weight}) AS total
        FROM {rows} AS c {measure.join} WHERE {measure.condition} GROUP BY 2, 3, 4, 5, 6, 7"""
        for measure in MEASURES
        if measure.table is table
    ]
    return f"""
        SELECT json_agg(json_build_array(measure, quarter, partner, country, currency, method, key, total))::text
        FROM ({" UNION ALL ".join(each)}) AS each WHERE total <> 0"""


def add(differences: str | None, state: SumsState) -> None:
    """The calendar is ours and not the database's, whose rules for a zone may be of another year."""
    if differences is None:
        return
    around = cache(Calendar(state.zone).around)
    totals = defaultdict[tuple[str | Span | datetime, ...], Decimal](Decimal)
    for measure, quarter, *place, total in _decode(differences):
        for span in _SPANS[measure]:
            totals[measure, span, around(span, quarter)[0], *place] += total
    db.execute(_ADD, [msgspec.json.encode([(*key, total) for key, total in totals.items()]).decode()])
