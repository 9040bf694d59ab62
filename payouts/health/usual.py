"""What is usual: which networks each partner carries, and how soon they pay."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from partners.models import Method, Partner, Route
from partners.profiles import profile_of
from payouts.base.calendar import TimeUnit
from payouts.base.networks import NO_NETWORK, PartnerNetwork, network_key
from payouts.sla import measures
from payouts.sla.numbers import percentile
from payouts.sla.reading import Counts, Scope, SumsReader

USUAL_FOR = timedelta(days=7)
MIN_PAID = 20  # fewer do not show what is usual, or even that we hear of outcomes
USUAL_RANK = 90
TIMES_USUAL = 2
LONGEST_PATIENCE = timedelta(minutes=10)  # a slower network's hanging payouts would leave the window before they showed


class UsualTraffic(NamedTuple):
    networks: set[PartnerNetwork]  # that have a route, or have been sent to lately
    hangs_after: dict[PartnerNetwork, timedelta]  # only where that can be told within the window
    attempts: int


def read_usual(partners: Sequence[Partner], reader: SumsReader) -> UsualTraffic:
    today, tomorrow = reader.calendar.around(TimeUnit.DAY, reader.now)
    since = reader.calendar.around(TimeUnit.DAY, today - USUAL_FOR)[0]  # whole days, so that only sums are read
    scopes = [Scope(partner, since, tomorrow) for partner in partners]
    wanted = (measures.ATTEMPTS, measures.IMPORTED_ATTEMPTS, measures.MINUTES_TO_PAY)
    attempts, imported, minutes = (
        {
            PartnerNetwork(partner.slug, *corridor): counts
            for partner, found in zip(partners, reader.breakdowns(scopes, measure), strict=True)
            for corridor, counts in found.items()
        }
        for measure in wanted
    )
    loaded = {key: counts.total() for key, counts in imported.items()}
    live = {key for key, counts in attempts.items() if counts.total() > loaded.get(key, 0)}
    times = _times_to_pay(live, minutes, loaded)
    overdue = {each.slug: timedelta(seconds=profile_of(each).settings.overdue_after_seconds) for each in partners}
    limits = {key: min(TIMES_USUAL * usual, overdue[key.partner]) for key, usual in times.items()}
    return UsualTraffic(
        live | _routed(live),
        {key: limit for key, limit in limits.items() if limit <= LONGEST_PATIENCE},
        sum(counts.total() for counts in attempts.values()),
    )


def _times_to_pay(
    networks: set[PartnerNetwork], minutes: dict[PartnerNetwork, Counts], loaded: dict[PartnerNetwork, int]
) -> dict[PartnerNetwork, timedelta]:
    """Imported history does not show that the sender reports outcomes now, so enough must be paid besides."""
    known = {
        key: counts
        for key, counts in minutes.items()
        if counts.total() - counts[""] - loaded.get(key, 0) >= MIN_PAID  # the empty key is for those not paid
    }
    # A corridor's mobile-money networks pay about as soon as each other. Its banks may differ by days.
    peers = defaultdict[tuple[str, ...], Counts](Counter)
    for key, counts in known.items():
        if key.method == Method.MOBILE_MONEY:
            peers[key[:-1]].update(counts)
    found = {key: known.get(key) or peers[key[:-1]] for key in networks}
    return {
        key: max(usual, timedelta(minutes=1))
        for key, counts in found.items()
        if (usual := percentile(counts, USUAL_RANK, unit=timedelta(minutes=1))) is not None
    }


def _routed(live: set[PartnerNetwork]) -> set[PartnerNetwork]:
    """A route for any network stands for its corridor only until something has been sent there."""
    in_use = {key[:-1] for key in live}
    routes = Route.objects.values_list("partner", "country", "currency", "method", "provider")
    return {
        PartnerNetwork(partner, country, currency, method, network_key(provider) or NO_NETWORK)
        for partner, country, currency, method, provider in routes
        if provider or (partner, country, currency, method) not in in_use
    }
