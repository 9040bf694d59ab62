"""What findings rest on, besides a reference's own entries and payout."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Self

from django.conf import settings

from payouts.base.calendar import DAY
from payouts.base.ids import first_id
from payouts.reconcile.ledger.coverage import covered_days, day_of, days_without_history, ledger_settings, start_of
from payouts.store import db

HOUR = timedelta(hours=1)

# Of the latest payouts that were charged on another day than their own: the hours from the payout to that day.
_CROSSINGS = """
    SELECT day > made::date, ceil(extract(epoch FROM greatest(day - made, made - (day + 1))) / 3600)::int, count(*)
    FROM (
        SELECT reference, created_at AT TIME ZONE $3 AS made FROM payouts_payout
        WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT 40000
    ) AS p, LATERAL (
        SELECT min(day) AS day FROM payouts_ledgerentry WHERE reference = p.reference AND counts AND type = 'charge'
    ) AS e
    WHERE day <> made::date GROUP BY 1, 2
"""
_REFUND_DELAY = """
    SELECT coalesce(percentile_disc(0.99) WITHIN GROUP (ORDER BY r.day - c.day), 0)
    FROM (SELECT reference, day FROM payouts_ledgerentry WHERE type = 'refund' AND amount > 0 LIMIT 10000) AS r,
        LATERAL (SELECT min(day) AS day FROM payouts_ledgerentry WHERE reference = r.reference AND type = 'charge') AS c
    WHERE r.day >= c.day
"""


@dataclass(frozen=True)
class MatchingBasis:
    lag: timedelta
    fee_share: Decimal  # of a payout's amount, which its charge may have on top
    covered: set[date]
    without_history: set[date]

    @classmethod
    def read(cls) -> Self:
        chosen = ledger_settings()
        return cls(chosen.lag_days * DAY, chosen.fee_percent / 100, covered_days(), set(days_without_history()))

    def days_near(self, day: date) -> set[date]:
        """On which a payout of that day may be charged."""
        return {day + step * DAY for step in range(-self.lag.days, self.lag.days + 1)}

    def covers_charge(self, made_at: datetime) -> bool:
        """Near its first and last day, a charge may be just outside it, by as much as its other charges show."""
        if (day := day_of(made_at)) not in self.covered:
            return False
        return self.days_near(day) <= self.covered or {day_of(made_at + each) for each in self._reach} <= self.covered

    def covers_charge_before(self, refunded_on: date) -> bool:
        """With no payout to date it, a charge may be as long before its refund as others are."""
        return refunded_on - self._refund_delay in self.covered

    @cached_property
    def _reach(self) -> tuple[timedelta, timedelta]:
        span = first_id(start_of(min(self.covered))), first_id(start_of(max(self.covered) + DAY))
        crossings: tuple[dict[int, int], dict[int, int]] = {}, {}
        for is_later, hours, count in db.execute(_CROSSINGS, [*span, settings.TIME_ZONE]):
            crossings[is_later][hours] = count
        early, late = (min(usual_hours(each) * HOUR, self.lag) for each in crossings)
        return -early, late

    @cached_property
    def _refund_delay(self) -> timedelta:
        return timedelta(days=db.execute(_REFUND_DELAY)[0][0])


def usual_hours(charges: Mapping[int, int]) -> int:
    """The longest that is a habit, given the charges for each number of hours.

    The longer it is, the more it excuses. So ten hours take ten charges of more than five.
    """

    def is_habit(hours: int) -> bool:
        return sum(count for each, count in charges.items() if hours / 2 < each <= hours) >= hours

    return max(filter(is_habit, charges), default=0)
