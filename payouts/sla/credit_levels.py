"""Which of a contract's levels a month fell below, and so what share of its fees the partner gives back."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from partners.models import CreditTier, SlaTarget
from partners.prices import ZERO, percent_words
from payouts.ui.panels import percent

Attained = Mapping[str, Sequence[int]]  # by `SlaTarget`: how many were judged, and how many of those missed

_MET = {
    SlaTarget.FAULT_FREE: "attempts were free of the partner's faults",
    SlaTarget.PAID_IN_TIME: "transfers were paid in time",
}


def earned_credit(attained: Attained, tiers: Sequence[CreditTier]) -> tuple[Decimal, str]:
    """The percent, and why. Each target earns its largest credit, and the targets' credits are added."""
    total, reasons = ZERO, []
    for target in SlaTarget:
        judged, missed = attained.get(target, (0, 0))
        share = Fraction(judged - missed, judged) if judged else Fraction(1)
        fallen_below = (each for each in tiers if each.target == target and 100 * share < Fraction(each.below))
        if tier := max(fallen_below, key=lambda each: each.percent, default=None):
            total += tier.percent
            reasons.append(
                f"{judged - missed:,} of {judged:,} {_MET[target]} ({percent(share, down=True).text}). "
                f"Below {percent_words(tier.below)}, the contract gives back {percent_words(tier.percent)}."
            )
    return min(total, Decimal(100)), " ".join(reasons)
