"""What is summed. The sums, and the ends of a period that they do not cover, are both worked out from this."""

from dataclasses import dataclass

from payouts.base.calendar import TimeUnit
from payouts.models import CountedAttempt, CountedTransfer, SlaSum

Table = type[CountedAttempt] | type[CountedTransfer]

_SECOND, _MINUTE, _HOUR = 1000, 60_000, 3_600_000
# A time up to each limit is rounded up to that step, and a longer one to the hour. Rounding keeps the order, so a
# percentile of the rounded times is the true one, rounded.
ROUNDING_MS = {
    _SECOND: 10,
    10 * _SECOND: 100,
    2 * _MINUTE: _SECOND,
    10 * _MINUTE: 10 * _SECOND,
    2 * _HOUR: _MINUTE,
    12 * _HOUR: 10 * _MINUTE,
}


def _rounded(column: str) -> str:
    steps = [f"WHEN {column} <= {top} THEN ({column} + {by - 1}) / {by} * {by}" for top, by in ROUNDING_MS.items()]
    return f"CASE {' '.join(steps)} ELSE ({column} + {_HOUR - 1}) / {_HOUR} * {_HOUR} END"


@dataclass(frozen=True)
class Measure:
    """Each counted row `c` that meets `condition` adds its `weight` under its `key`."""

    name: str
    table: Table
    key: str
    weight: str = "1"
    condition: str = "true"
    join: str = ""
    units: tuple[TimeUnit, ...] = (TimeUnit.DAY, TimeUnit.HOUR)


_OUTCOME = "outcome || ':' || currency"
_DAYS_ONLY = (TimeUnit.DAY,)  # an hour has nearly as many different times as it has rows

ATTEMPTS = Measure("attempts", CountedAttempt, "code")
IMPORTED_ATTEMPTS = Measure("imported", CountedAttempt, "code", condition="imported")
REPLY_MS = Measure("reply_ms", CountedAttempt, _rounded("reply_ms"), condition="reply_ms >= 0", units=_DAYS_ONLY)
TRANSFERS = Measure("transfers", CountedTransfer, _OUTCOME)
VALUE = Measure(SlaSum.VALUE_MEASURE, CountedTransfer, _OUTCOME, weight="amount")
RECALLED = Measure("recalled", CountedTransfer, "currency", condition="was_recalled")
FINAL_MS = Measure(
    "final_ms", CountedTransfer, _rounded("final_ms"), condition="final_ms >= 0 AND is_timed", units=_DAYS_ONLY
)
# The key is empty for a transfer that is still unsure, or has not been paid.
UNSURE_MS = Measure(
    "unsure_ms", CountedTransfer, f"coalesce(({_rounded('unsure_ms')})::text, '')", condition="went_unsure"
)
MINUTES_TO_PAY = Measure(
    "minutes_to_pay",
    CountedTransfer,
    f"CASE WHEN outcome IN ('paid', 'returned') THEN ((final_ms + {_MINUTE - 1}) / {_MINUTE})::text ELSE '' END",
    condition="is_owed",
)
CALLS = Measure("calls", CountedTransfer, "call.key", weight="call.value::int", join=", jsonb_each(calls) AS call")

MEASURES = (
    ATTEMPTS,
    IMPORTED_ATTEMPTS,
    REPLY_MS,
    TRANSFERS,
    VALUE,
    RECALLED,
    FINAL_MS,
    UNSURE_MS,
    MINUTES_TO_PAY,
    CALLS,
)
