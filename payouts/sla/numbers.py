"""The SLA's numbers. Shares are exact fractions, and None where there is nothing to take a share of."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property
from itertools import accumulate

from partners.errors import ErrorCode, FaultOwner
from partners.readings import CallKind
from payouts.base import calendar
from payouts.base.calendar import Interval
from payouts.policy.states import TransferOutcome
from payouts.sla import measures
from payouts.sla.measures import Measure
from payouts.sla.outages import failing_runs, outages_of
from payouts.sla.reading import CorridorFilter, Counts, Scope, SumsReader

PERCENTILES = (50, 95, 99)


def share(part: int, whole: int) -> Fraction | None:
    return Fraction(part, whole) if whole else None


def faults(attempts: Counts, fault: FaultOwner) -> int:
    return sum(attempts[code] for code in ErrorCode if code.fault is fault)


def percentile(times: Counts, rank: int, unit: timedelta = timedelta(milliseconds=1)) -> timedelta | None:
    """The shortest time that `rank` percent took no longer than."""
    ordered = sorted((int(key), count) for key, count in times.items() if key)
    total = sum(count for _, count in ordered)
    for (units, _), so_far in zip(ordered, accumulate(count for _, count in ordered), strict=True):
        if 100 * so_far >= rank * total:
            return units * unit
    return None


@dataclass(frozen=True)
class Attainment:
    judged: int
    missed: int
    target_percent: float | None

    @property
    def target(self) -> Fraction | None:
        return None if self.target_percent is None else Fraction(str(self.target_percent)) / 100

    @property
    def attained(self) -> Fraction | None:
        return share(self.judged - self.missed, self.judged)

    @property
    def budget(self) -> Fraction | None:
        """How many misses the target allows."""
        return None if self.target is None or not self.judged else (1 - self.target) * self.judged

    @property
    def is_met(self) -> bool | None:
        return None if self.budget is None else self.missed <= self.budget

    @property
    def allowed(self) -> int | None:
        """The most misses that still meet the target."""
        return None if self.budget is None else int(self.budget)


class SlaNumbers:
    """Of one scope. A measure is read when it is first needed, for all the scopes that were asked for together."""

    def __init__(self, scope: Scope, reader: SumsReader, tally: "_TallyOf", outages: "_OutagesOf") -> None:
        self.scope, self._reader, self._tally, self._outages = scope, reader, tally, outages

    @classmethod
    def of(cls, scopes: Sequence[Scope], reader: SumsReader) -> list["SlaNumbers"]:
        @cache
        def tallies(measure: Measure, view: str) -> list[Counts]:
            return reader.tallies([getattr(each, view) for each in together], measure)

        @cache
        def stored_outages(*, breakers_only: bool) -> dict[str, list[Interval]]:
            slugs, since = {each.partner.slug for each in scopes}, min(each.since for each in scopes)
            return outages_of(slugs, since, reader.now, breakers_only=breakers_only)

        @cache
        def outages(slug: str, corridor: CorridorFilter) -> list[Interval]:
            """An open breaker stops every corridor, but a run of failures may be of one network alone."""
            if not any(corridor):
                return stored_outages(breakers_only=False)[slug]
            since, until = min(each.since for each in scopes), max(each.until for each in scopes)
            return [*stored_outages(breakers_only=True)[slug], *failing_runs(slug, corridor, since, until)]

        def one(place: int, scope: Scope) -> SlaNumbers:
            return cls(scope, reader, lambda *what: tallies(*what)[place], outages)

        together = [one(place, scope) for place, scope in enumerate(scopes)]
        return list(together)

    def by_network(self) -> list["SlaNumbers"]:
        """One for each network that had traffic. A measure is read once for them all, however many they are."""

        @cache
        def split(measure: Measure, view: str) -> dict[CorridorFilter, Counts]:
            return self._reader.breakdowns([getattr(self, view)], measure, by=("provider",))[0]

        def one(network: CorridorFilter) -> SlaNumbers:
            scope = self.scope.on_network(network.provider)
            return SlaNumbers(scope, self._reader, lambda *what: split(*what).get(network, Counter()), self._outages)

        return [one(each) for each in sorted(split(measures.ATTEMPTS, "scope") | split(measures.TRANSFERS, "scope"))]

    @cached_property
    def agreed_scope(self) -> Scope:
        return self.scope.outside_maintenance(self._reader.calendar)

    @cached_property
    def due_scope(self) -> Scope:
        """Leaves out the transfers that still have time, or the quick ones alone would be judged."""
        minutes = self.scope.partner.sla_paid_within_minutes
        due_by = self._reader.now - timedelta(minutes=minutes) if minutes else self.scope.since
        return replace(self.agreed_scope, until=max(min(self.scope.until, due_by), self.scope.since))

    def tally(self, measure: Measure) -> Counts:
        return self._tally(measure, "scope")

    @property
    def attempts(self) -> Counts:
        return self.tally(measures.ATTEMPTS)

    @cached_property
    def fault_free(self) -> Attainment:
        agreed = self._tally(measures.ATTEMPTS, "agreed_scope")
        return Attainment(agreed.total(), faults(agreed, FaultOwner.PARTNER), self.scope.partner.sla_target_percent)

    @cached_property
    def paid_in_time(self) -> Attainment:
        partner, owed = self.scope.partner, self._tally(measures.MINUTES_TO_PAY, "due_scope")
        late = sum(count for key, count in owed.items() if not key or int(key) > (partner.sla_paid_within_minutes or 0))
        return Attainment(owed.total(), late, partner.sla_paid_percent)

    @property
    def checks(self) -> Counts:
        prefix, calls = f"{CallKind.CHECK}:", self.tally(measures.CALLS)
        return Counter({key.removeprefix(prefix): count for key, count in calls.items() if key.startswith(prefix)})

    @property
    def currencies(self) -> list[str]:
        return sorted({key.partition(":")[2] for key in self.tally(measures.TRANSFERS)})

    def transfers(self, outcome: TransferOutcome | None = None, currency: str = "") -> int:
        counts = self.tally(measures.TRANSFERS).items()
        return sum(count for key, count in counts if key.startswith(outcome or "") and key.endswith(currency))

    @property
    def taken_back(self) -> int:
        """The returned transfers that we had not recalled."""
        return self.transfers(TransferOutcome.RETURNED) - self.tally(measures.RECALLED).total()

    def value(self, outcome: TransferOutcome, currency: str) -> Decimal:
        return Decimal(self.tally(measures.VALUE)[f"{outcome}:{currency}"])

    @cached_property
    def outages(self) -> list[Interval]:
        """Outside maintenance."""
        return [
            part
            for each in self.agreed_scope.counted_intervals
            for part in calendar.clip_intervals(self._outages(self.scope.partner.slug, self.scope.corridor), *each)
        ]

    @property
    def down(self) -> timedelta | None:
        return calendar.total_length(self.outages) if self.attempts or self.outages else None


_TallyOf = Callable[[Measure, str], Counts]
_OutagesOf = Callable[[str, CorridorFilter], list[Interval]]
