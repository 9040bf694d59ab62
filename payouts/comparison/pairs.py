"""Two partners like for like: on the networks that they share, each weighted alike for both. It reads no database."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from itertools import combinations

from partners.prices import ZERO
from payouts.comparison.estimates import Estimate, weighted_mean
from payouts.comparison.prices import PayoutCost, Pricing, costs_alike
from payouts.comparison.reliability import Reliability
from payouts.sla.reading import Scope

MIN_PAYOUTS = 30  # at each partner. A few strays on a busy network would hide what the other networks show.
LEAST_DIFFERENCE = Fraction(1, 1000)  # at a high volume, even a difference that matters to nobody is sure
EQUAL_WITHIN = Fraction(1, 100)
SAME_COST_WITHIN = Decimal("0.01")  # of the higher cost


@dataclass(frozen=True, eq=False)
class Carrier:
    """A partner on one corridor. Each mapping is by network."""

    scope: Scope
    reliability: Mapping[str, Reliability]
    pricing: Mapping[str, Pricing]
    amounts: Mapping[str, Mapping[Decimal, int]]  # how often each was paid, by any partner
    stopped: timedelta = timedelta()  # its breaker was open, so few payouts could meet its faults

    def __str__(self) -> str:
        return str(self.scope.partner)


class Lead(Enum):
    """Which of two is the more reliable."""

    FIRST = auto()
    SECOND = auto()
    EQUAL = auto()
    TOO_FEW = auto()

    @classmethod
    def of(cls, difference: Estimate) -> "Lead":
        if (difference.low > 0 or difference.high < 0) and abs(difference.value) >= LEAST_DIFFERENCE:
            return cls.FIRST if difference.value > 0 else cls.SECOND
        return cls.EQUAL if difference.low >= -EQUAL_WITHIN and difference.high <= EQUAL_WITHIN else cls.TOO_FEW


@dataclass(frozen=True)
class PartnerPair:
    first: Carrier
    second: Carrier

    @property
    def both(self) -> tuple[Carrier, Carrier]:
        return self.first, self.second

    @cached_property
    def weights(self) -> dict[str, Fraction]:
        """The compared networks, the busiest first, each with its share of the two partners' payouts on them."""
        shared = {
            network: [each.reliability[network].payouts for each in self.both]
            for network in sorted(self.first.reliability.keys() & self.second.reliability.keys())
        }
        enough = {network: counts for network, counts in shared.items() if min(counts) >= MIN_PAYOUTS} or shared
        payouts = Counter({network: sum(counts) for network, counts in enough.items()})
        return {network: Fraction(count, payouts.total()) for network, count in payouts.most_common()}

    @property
    def left_out(self) -> list[str]:
        return sorted({*self.first.reliability, *self.second.reliability} - self.weights.keys())

    def other(self, carrier: Carrier) -> Carrier:
        return self.second if carrier is self.first else self.first

    def estimate(self, carrier: Carrier, network: str = "") -> Estimate:
        """Here and below, no network means all the compared ones."""
        weights = self._weights_of(network).items()
        return weighted_mean([(weight, carrier.reliability[name].estimate) for name, weight in weights])

    def difference(self, network: str = "") -> Estimate:
        return self.estimate(self.first, network).minus(self.estimate(self.second, network))

    def lead(self, network: str = "") -> Lead:
        return Lead.of(self.difference(network)) if self.weights else Lead.TOO_FEW

    def more_reliable(self, network: str = "") -> Carrier | None:
        return {Lead.FIRST: self.first, Lead.SECOND: self.second}.get(self.lead(network))

    def costs(self, network: str = "") -> dict[Carrier, PayoutCost]:
        """Empty unless both partners' are known."""
        weights = self._weights_of(network)
        if not weights or not weights.keys() <= self._costs.keys():
            return {}

        def mean(carrier: Carrier) -> PayoutCost:
            parts = [
                [part * weight.numerator / weight.denominator for part in self._costs[name][carrier]]
                for name, weight in weights.items()
            ]
            return PayoutCost(*(sum(each, ZERO) for each in zip(*parts, strict=True)))

        return {each: mean(each) for each in self.both}

    @property
    def cheaper(self) -> Carrier | None:
        if not (costs := self.costs()):
            return None
        low, high = sorted(self.both, key=lambda each: costs[each].total)
        return low if costs[high].total - costs[low].total > SAME_COST_WITHIN * costs[high].total else None

    @property
    def better(self) -> Carrier | None:
        """Cost decides only between two that are known to be equally reliable."""
        return self.cheaper if self.lead() is Lead.EQUAL else self.more_reliable()

    def was_stopped_longer(self, carrier: Carrier) -> bool:
        """Than the other, by a share of the period that would matter as a share of payouts."""
        period = carrier.scope.until - carrier.scope.since
        return carrier.stopped - self.other(carrier).stopped > period * float(LEAST_DIFFERENCE)

    def _weights_of(self, network: str) -> dict[str, Fraction]:
        return {network: Fraction(1)} if network else self.weights

    @cached_property
    def _costs(self) -> dict[str, dict[Carrier, PayoutCost]]:
        found = {}
        for network in self.weights.keys() & self.first.pricing.keys() & self.second.pricing.keys():
            if costs := costs_alike([each.pricing[network] for each in self.both], self.first.amounts[network]):
                found[network] = dict(zip(self.both, costs, strict=True))
        return found


def ranked_pairs(carriers: Sequence[Carrier]) -> list[PartnerPair]:
    """Every two. First come those that share most of the corridor's traffic, and of these the two that did best."""
    pairs = [PartnerPair(*two) for two in combinations(carriers, 2)]
    payouts = sum(
        (Counter({name: its.payouts for name, its in each.reliability.items()}) for each in carriers), Counter()
    )
    points = defaultdict[frozenset[str], Counter[Carrier]](Counter)  # won and lost on the same networks
    for pair in pairs:
        if better := pair.better:
            points[frozenset(pair.weights)].update({better: 1, pair.other(better): -1})

    def rank(pair: PartnerPair) -> tuple[int, list[int]]:
        won = sorted((points[frozenset(pair.weights)][each] for each in pair.both), reverse=True)
        return sum(payouts[network] for network in pair.weights), won

    return sorted(pairs, key=rank, reverse=True)
