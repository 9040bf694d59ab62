"""Finds the days on which the price changed, for payouts that have no tariff.

Under any one price, a larger payout never costs less than a smaller one. So each fee is set between the earlier fees of
the nearest amounts, and another mix of amounts is never taken for a change.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db import transaction

from partners.codes import minor_unit, money_words
from partners.models import Partner
from partners.prices import percent_words
from payouts.models import FeeSum, RateChange

LEAST_PAYOUTS = 5  # before a change, and after it
LEAST_CONTRADICTED = 2  # earlier payouts. One may itself have been a mistake.
LEAST_SHARE = 0.2  # of a day's payouts. Fewer are mistakes, and no new price.
MOST_CONTRARY = 0.25  # of those. More that go the other way are noise.


class FeeSample(NamedTuple):
    amount: Decimal
    fee: Decimal
    payouts: int


class FeeShift(NamedTuple):
    """A fee, and an earlier one that the same price cannot have given."""

    now: FeeSample
    before: FeeSample

    @property
    def is_dearer(self) -> bool:
        return self.now.fee > self.before.fee


@dataclass
class _Run:
    """Days on end whose fees all went one way."""

    way: int = 0
    first_day: date = date.min
    shifts: list[FeeShift] = field(default_factory=list)
    unproven: list[FeeSample] = field(default_factory=list)  # of the days that had no shift

    @property
    def is_proven(self) -> bool:
        contradicted = sum(each.payouts for each in {shift.before for shift in self.shifts})
        return _payouts(self.shifts) >= LEAST_PAYOUTS and contradicted >= LEAST_CONTRADICTED

    @property
    def example(self) -> FeeShift:
        return min(self.shifts, key=lambda each: (abs(each.now.amount / each.before.amount - 1), -each.now.amount))


class _KnownFees:
    def __init__(self, samples: Iterable[FeeSample] = ()) -> None:
        self._amounts: list[Decimal] = []
        self._latest: dict[Decimal, FeeSample] = {}
        self.payouts = 0
        self.add(samples)

    def add(self, samples: Iterable[FeeSample]) -> None:
        for each in samples:
            if (was := self._latest.get(each.amount)) is None:
                insort(self._amounts, each.amount)
            alike = was.payouts if was and was.fee == each.fee else 0
            self._latest[each.amount] = each._replace(payouts=each.payouts + alike)
            self.payouts += each.payouts

    def leaning(self, sample: FeeSample, rounding: Decimal) -> int | None:
        """1, 0 or -1, as it is above, on or below the line between its neighbours. None if it has not two."""
        above, below = bisect_left(self._amounts, sample.amount), bisect_right(self._amounts, sample.amount) - 1
        if below < 0 or above == len(self._amounts):
            return None
        low, high = self._latest[self._amounts[below]], self._latest[self._amounts[above]]
        slope = 0 if low is high else (high.fee - low.fee) / (high.amount - low.amount)
        off = sample.fee - low.fee - slope * (sample.amount - low.amount)
        return (off > rounding) - (off < -rounding)

    def at_odds_with(self, sample: FeeSample, rounding: Decimal) -> FeeSample | None:
        above, below = bisect_left(self._amounts, sample.amount), bisect_right(self._amounts, sample.amount) - 1
        if above < len(self._amounts) and sample.fee > (larger := self._latest[self._amounts[above]]).fee + rounding:
            return larger
        if below >= 0 and sample.fee < (smaller := self._latest[self._amounts[below]]).fee - rounding:
            return smaller
        return None


def find_changes(days: Mapping[date, list[FeeSample]], currency: str) -> Iterator[tuple[date, FeeShift]]:
    """Each first day of a new price, with its plainest example."""
    known, rounding = _KnownFees(), minor_unit(currency)
    run = _Run()
    for day, samples in sorted(days.items()):
        compared = samples if known.payouts >= LEAST_PAYOUTS else []
        shifts = _common_shifts(compared, known, rounding)
        leanings = {known.leaning(each, rounding) for each in compared} - {None}
        # With few payouts a day, the first fees at a new price may prove nothing, and only lean its way.
        way = (1 if shifts[0].is_dearer else -1) if shifts else leanings.pop() if len(leanings) == 1 else 0
        if run.way and not shifts and all(known.leaning(each, rounding) is None for each in samples):
            continue  # the day tells nothing
        if not way or way != run.way:
            known.add(run.unproven)
            run = _Run(way or 0, day)
        run.shifts += shifts
        if not way:
            known.add(samples)
        elif not shifts:
            run.unproven += samples
        if run.is_proven:
            yield run.first_day, run.example
            # The first day may have begun at the old price.
            known, run = _KnownFees(each.now for each in run.shifts), _Run()


def _common_shifts(samples: list[FeeSample], known: _KnownFees, rounding: Decimal) -> list[FeeShift]:
    """None unless enough of the day's fees have moved, and nearly all the same way."""
    shifts = [FeeShift(each, was) for each in samples if (was := known.at_odds_with(each, rounding))]
    dearer, cheaper = ([each for each in shifts if each.is_dearer == way] for way in (True, False))
    contrary, shifts = sorted((dearer, cheaper), key=_payouts)
    is_common = _payouts(shifts) >= LEAST_SHARE * sum(each.payouts for each in samples)
    return shifts if is_common and _payouts(contrary) <= MOST_CONTRARY * _payouts(shifts) else []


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
