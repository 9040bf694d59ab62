"""How many of a partner's payouts met its faults, on each network. A payout counts once, however often it was tried."""

from collections.abc import Collection
from typing import NamedTuple

from django.db.models import Count, Q

from partners.errors import ErrorCode, FaultOwner
from payouts.comparison.estimates import Estimate, estimate_share
from payouts.sla import measures
from payouts.sla.drilldown import Drilldown
from payouts.sla.numbers import faults
from payouts.sla.reading import Scope, SumsReader


class Reliability(NamedTuple):
    payouts: int
    with_faults: int
    attempts: int
    faults: int

    @classmethod
    def total(cls, parts: Collection["Reliability"]) -> "Reliability":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def estimate(self) -> Estimate:
        """Of the share of payouts that met no fault."""
        return estimate_share(self.payouts - self.with_faults, self.payouts)


def reliability_by_network(scope: Scope, reader: SumsReader) -> dict[str, Reliability]:
    """Attempts come from the sums. A retry follows an error, so only payouts with an error are read one by one."""
    attempts = Drilldown(scope, "attempts", reader.calendar).rows
    with_errors = attempts.filter(payout_id__in=attempts.filter(code__in=list(ErrorCode)).values("payout_id"))
    is_fault = Q(code__in=[code for code in ErrorCode if code.fault is FaultOwner.PARTNER])
    counts = with_errors.values_list("provider").annotate(
        retries=Count("*") - Count("payout_id", distinct=True),
        with_faults=Count("payout_id", distinct=True, filter=is_fault),
    )
    troubled = {network: rest for network, *rest in counts}
    (tallies,) = reader.breakdowns([scope], measures.ATTEMPTS, by=("provider",))
    found = {}
    for corridor, tally in tallies.items():
        retries, with_faults = troubled.get(corridor.provider, (0, 0))
        total = tally.total()
        found[corridor.provider] = Reliability(total - retries, with_faults, total, faults(tally, FaultOwner.PARTNER))
    return found
