"""How sure a share is: Wilson's interval, combined by Newcombe's method. Both hold at low volume and near 100%."""

from collections.abc import Sequence
from fractions import Fraction
from math import hypot, sqrt
from statistics import NormalDist
from typing import NamedTuple

CONFIDENCE_PERCENT = 95

_Z = NormalDist().inv_cdf((100 + CONFIDENCE_PERCENT) / 200)


class Estimate(NamedTuple):
    """What was seen, and how far below and above it the truth may be."""

    value: Fraction
    below: float
    above: float

    @property
    def low(self) -> Fraction:
        return self.value - Fraction(self.below)

    @property
    def high(self) -> Fraction:
        return self.value + Fraction(self.above)

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, hypot(self.below, other.above), hypot(self.above, other.below))


def estimate_share(part: int, whole: int) -> Estimate:
    middle = (part + _Z**2 / 2) / (whole + _Z**2)
    reach = _Z * sqrt(part * (whole - part) / whole + _Z**2 / 4) / (whole + _Z**2)
    seen = part / whole
    return Estimate(Fraction(part, whole), max(seen - middle + reach, 0), max(middle + reach - seen, 0))


def weighted_mean(parts: Sequence[tuple[Fraction, Estimate]]) -> Estimate:
    """The weights add up to 1."""
    return Estimate(
        sum((weight * each.value for weight, each in parts), Fraction()),
        hypot(*(weight * each.below for weight, each in parts)),
        hypot(*(weight * each.above for weight, each in parts)),
    )
