"""Failing rows, gathered by what is to blame, in the words that the board and the alerts share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.utils.text import get_text_list

from partners.codes import country_name
from payouts.base.networks import NO_NETWORK, PartnerNetwork, network_name
from payouts.health.judging import HealthCause, HealthStatus
from payouts.health.reading import Health, HealthRow
from payouts.models.fields import label

MAX_NAMES = 4  # in one sentence


@dataclass(frozen=True, eq=False)
class Incident:
    """One partner's trouble, or one network's. Where nothing tells which, it is filed under the network."""

    cause: HealthCause | None
    rows: list[HealthRow]
    health: Health

    @property
    def is_down(self) -> bool:
        return any(row.status is HealthStatus.DOWN for row in self.rows)

    @property
    def subject(self) -> str:
        """What is failing, to begin a sentence with."""
        partners = _listed(str(row.partner) for row in self.rows)
        if self.cause is HealthCause.PARTNER:
            return partners
        network = network_in_words(self.rows[0].key)
        return network if self.cause else f"{network}, through {partners},"

    @property
    def title(self) -> str:
        if not self.is_down:
            return f"{self.subject} is failing some payouts"
        if self.cause is HealthCause.PARTNER and self._working(of_partner=True):
            return f"{self.subject} is down for {_listed(network_in_words(row.key) for row in self.rows)}"
        return f"{self.subject} is down"

    @property
    def explanation(self) -> str:
        attempts, failed = sum(row.attempts for row in self.rows), sum(row.recent.failed for row in self.rows)
        figures = f" In the last 15 minutes, {failed:,} of {attempts:,} attempts failed." if failed else ""
        return self._why + figures

    @property
    def _why(self) -> str:
        others = _listed(str(row.partner) for row in self._working(of_partner=False))
        if self.cause is HealthCause.NETWORK:
            failing = _listed(str(row.partner) for row in self.rows)
            advice = f"It still works through {others}." if others else "Another partner is unlikely to help."
            return f"It is the network, not a partner: payouts fail through {failing}. {advice}"
        if self.cause is None:
            return "We cannot tell yet whether it is the network or the partner. No other partner's payouts show it."
        if others:
            return f"It is the partner, not the network: payouts get through with {others}."
        its_own = [
            row for row in self.health.of(self.rows[0].key.partner) if row.status.is_failing and not row.is_by_breaker
        ]
        if len({row.key.network for row in its_own}) > 1:
            return f"It is the partner: its payouts fail to {_listed(network_in_words(row.key) for row in its_own)}."
        return "Our sends to it keep failing, so they wait until it answers again."

    def _working(self, *, of_partner: bool) -> list[HealthRow]:
        """The same partner's other networks, or the same networks at other partners."""
        partners, networks = {row.key.partner for row in self.rows}, {row.key.network for row in self.rows}
        working = [row for row in self.health.rows if row.status is HealthStatus.OK]
        if of_partner:
            return [row for row in working if row.key.partner in partners]
        return [row for row in working if row.key.network in networks and row.key.partner not in partners]


def incidents_of(health: Health, rows: Iterable[HealthRow] | None = None) -> list[Incident]:
    """Of these rows, or of all that are failing. The worst come first."""
    groups = defaultdict[object, list[HealthRow]](list)
    for row in (row for row in health.rows if row.status.is_failing) if rows is None else rows:
        groups[row.key.partner if row.cause is HealthCause.PARTNER else row.key.network].append(row)
    found = [Incident(next((row.cause for row in its if row.cause), None), its, health) for its in groups.values()]
    return sorted(found, key=lambda each: (not each.is_down, each.subject))


def network_in_words(key: PartnerNetwork) -> str:
    """For example Airtel in Zambia, or Mobile money in Zambia where payouts name no network."""
    name = label(key.method) if key.provider == NO_NETWORK else network_name(key.provider)
    return f"{name} in {country_name(key.country)}"


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > MAX_NAMES:
        distinct[MAX_NAMES - 1 :] = [f"{len(distinct) - MAX_NAMES + 1} more"]
    return str(get_text_list([*distinct], "and"))
