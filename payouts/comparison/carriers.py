"""Reads all that is compared, for each partner that carried a corridor."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from payouts.base.calendar import clip_intervals, total_length
from payouts.comparison.fees import ended_transfers, pricing_by_network
from payouts.comparison.pairs import Carrier
from payouts.comparison.reliability import reliability_by_network
from payouts.sla.outages import outages_of
from payouts.sla.reading import Scope, SumsReader


def read_carriers(scopes: Sequence[Scope], reader: SumsReader) -> list[Carrier]:
    """Those that had payouts. All are priced on the same amounts, which are those that any of them paid."""
    amounts, carriers = defaultdict[str, Counter[Decimal]](Counter), []
    for scope in scopes:
        agreed = scope.outside_maintenance(reader.calendar)
        if not (reliability := reliability_by_network(agreed, reader)):
            continue
        transfers = ended_transfers(scope, reader)
        for network, its_transfers in transfers.items():
            for each in (each for each in its_transfers if each.is_paid):
                amounts[network][each.amount] += each.weight
        pricing = pricing_by_network(scope, reader, transfers)
        carriers.append(Carrier(agreed, reliability, pricing, amounts, _time_stopped(agreed, reader)))
    return carriers


def _time_stopped(scope: Scope, reader: SumsReader) -> timedelta:
    slug = scope.partner.slug
    outages = outages_of([slug], scope.since, reader.now, breakers_only=True)[slug]
    return total_length(part for each in scope.counted_intervals for part in clip_intervals(outages, *each))
