"""Finds the days on which the price changed, for payouts that have no tariff.

Under any one price, a larger payout never costs less than a smaller one. So each fee is set between the earlier fees of
the nearest amounts, and another mix of amounts is never taken for a change.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db import transaction

from partners.codes import minor_unit, money_words
from partners.models import Partner
from partners.prices import percent_words
from payouts.models import FeeSum, RateChange

LEAST_PAYOUTS = 5  # before a change, and after it
LEAST_SHARE = 0.2  # of a day's payouts. Fewer are mistakes, and no new price.
MOST_CONTRARY = 0.25  # of those. More that go the other way are noise.


class FeeSample(NamedTuple):
    amount: Decimal
    fee: Decimal
    payouts: int


class FeeShift(NamedTuple):
    """A fee, and an earlier one that the same price cannot have given."""

    day: date
    now: FeeSample
    before: FeeSample

    @property
    def is_dearer(self) -> bool:
        return self.now.fee > self.before.fee


class _KnownFees:
    def __init__(self, samples: Iterable[FeeSample] = ()) -> None:
        self._amounts: list[Decimal] = []
        self._latest: dict[Decimal, FeeSample] = {}
        self.payouts = 0
        self.add(samples)

    def add(self, samples: Iterable[FeeSample]) -> None:
        for each in samples:
            if each.amount not in self._latest:
                insort(self._amounts, each.amount)
            self._latest[each.amount] = each
            self.payouts += each.payouts

    def surrounds(self, sample: FeeSample) -> bool:
        return self._amounts[0] <= sample.amount <= self._amounts[-1]

    def at_odds_with(self, sample: FeeSample, rounding: Decimal) -> FeeSample | None:
        above, below = bisect_left(self._amounts, sample.amount), bisect_right(self._amounts, sample.amount) - 1
        if above < len(self._amounts) and sample.fee > (larger := self._latest[self._amounts[above]]).fee + rounding:
            return larger
        if below >= 0 and sample.fee < (smaller := self._latest[self._amounts[below]]).fee - rounding:
            return smaller
        return None


def find_changes(days: Mapping[date, list[FeeSample]], currency: str) -> Iterator[tuple[date, FeeShift]]:
    """Each first day of a new price, with its plainest example."""
    known, run, rounding = _KnownFees(), list[FeeShift](), minor_unit(currency)
    for day, samples in sorted(days.items()):
        compared = samples if known.payouts >= LEAST_PAYOUTS else []
        shifts = [FeeShift(day, each, was) for each in compared if (was := known.at_odds_with(each, rounding))]
        if run and not shifts and not any(map(known.surrounds, samples)):  # so the day tells nothing
            continue
        dearer, cheaper = ([each for each in shifts if each.is_dearer == way] for way in (True, False))
        contrary, shifts = sorted((dearer, cheaper), key=_payouts)
        is_common = _payouts(shifts) >= LEAST_SHARE * sum(each.payouts for each in samples)
        if not is_common or _payouts(contrary) > MOST_CONTRARY * _payouts(shifts):
            known.add(samples)
            run = []
            continue
        run = [each for each in run if each.is_dearer == shifts[0].is_dearer] + shifts
        if _payouts(run) >= LEAST_PAYOUTS:
            yield (
                run[0].day,
                min(run, key=lambda each: (abs(each.now.amount / each.before.amount - 1), -each.now.amount)),
            )
            # The first day may have begun at the old price.
            known, run = _KnownFees(each.now for each in run), []


def store_rate_changes(partner: Partner) -> None:
    sampled = FeeSum.objects.filter(statement__partner=partner, statement__counts=True).exclude(samples=[])
    found = defaultdict[tuple[str, str], dict[date, list[FeeSample]]](dict)
    for currency, scope, day, samples in sampled.values_list("currency", "scope", "day", "samples"):
        own = (FeeSample(Decimal(amount), Decimal(fee), int(count)) for amount, fee, count in map(str.split, samples))
        found[currency, scope].setdefault(day, []).extend(own)
    changes = [
        RateChange(partner=partner, currency=currency, scope=scope, day=day, detail=_in_words(shift, currency))
        for (currency, scope), days in found.items()
        for day, shift in find_changes(days, currency)
    ]
    with transaction.atomic():
        partner.rate_changes.all().delete()
        RateChange.objects.bulk_create(changes)


def _payouts(shifts: list[FeeShift]) -> int:
    return sum(each.now.payouts for each in shifts)


def _in_words(shift: FeeShift, currency: str) -> str:
    def cost(sample: FeeSample) -> str:
        rate = percent_words(round(100 * sample.fee / sample.amount, 2))
        return f"{money_words(sample.amount, currency)} cost {money_words(sample.fee, currency)} ({rate})"

    way = "rose" if shift.is_dearer else "fell"
    return f"Fees {way}. A payout of {cost(shift.now)}. Before, one of {cost(shift.before)}."
