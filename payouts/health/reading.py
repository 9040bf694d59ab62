"""Health now: the one reading that the board, the API, alerts, metrics and routing share."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from django.db.models import Max, Q

from partners.models import Partner
from partners.profiles import profile_of
from payouts.base.calendar import Interval
from payouts.base.networks import PartnerNetwork
from payouts.health.attempts import WINDOW, RecentAttempts, read_attempts
from payouts.health.judging import (
    Assessment,
    AttemptResult,
    HealthCause,
    HealthStatus,
    causes,
    judge,
    judge_apart_from_breaker,
)
from payouts.health.usual import UsualTraffic, read_usual
from payouts.models import BreakerState, NetworkOutage, Outage, PartnerThrottle
from payouts.sla.reading import CorridorFilter, Scope, read_sums

# A reading of many attempts is used again for a while, so that however often it is asked for, it takes a small share
# of the database's time.
BUSY_FROM = 2000  # attempts
KEPT_SECONDS_PER_ATTEMPT = 0.0001
SHORTEST_KEPT_SECONDS, LONGEST_KEPT_SECONDS = 1, 30

T = TypeVar("T")


@dataclass(frozen=True)
class HealthRow:
    key: PartnerNetwork
    partner: Partner
    status: HealthStatus
    cause: HealthCause | None
    recent: RecentAttempts
    outage: NetworkOutage | None  # that is open, though it may have mended
    is_by_breaker: bool = False  # its own attempts do not show it to be down

    @property
    def is_down_itself(self) -> bool:
        return self.status is HealthStatus.DOWN and not self.is_by_breaker

    @property
    def attempts(self) -> int:
        return self.recent.attempts

    @property
    def fault_rate(self) -> float | None:
        """The share of attempts that failed by the partner's or the network's fault, or are left hanging."""
        return self.recent.failed / self.attempts if self.attempts else None

    @property
    def corridor(self) -> CorridorFilter:
        return CorridorFilter(*self.key[1:])


@dataclass(frozen=True)
class Health:
    at: datetime
    lag: timedelta  # the newest changes have waited this long to be counted
    rows: list[HealthRow]

    def of(self, partner: str) -> list[HealthRow]:
        return [row for row in self.rows if row.key.partner == partner]

    def scope_of(self, row: HealthRow) -> Scope:
        """For `drilldown_url`."""
        return Scope(row.partner, self.at - WINDOW, self.at, row.corridor)


class _Kept(Generic[T]):
    def __init__(self) -> None:
        self._value: T | None = None
        self.until = 0.0

    def get(self) -> T | None:
        return self._value if time.monotonic() < self.until else None

    def keep(self, value: T, attempts: int) -> T:
        seconds = min(max(attempts * KEPT_SECONDS_PER_ATTEMPT, SHORTEST_KEPT_SECONDS), LONGEST_KEPT_SECONDS)
        self._value, self.until = value, time.monotonic() + seconds if attempts >= BUSY_FROM else 0
        return value


_health, _usual = _Kept[Health](), _Kept[UsualTraffic]()


def current_health() -> Health:
    """Call it outside any transaction."""
    return _health.get() or _read_health()


def fresh_health() -> Health | None:
    """None while it is too soon to read it again."""
    return None if _health.get() else _read_health()


def forget_health() -> None:
    _health.until = _usual.until = 0


def _read_health() -> Health:
    with read_sums() as reader:
        partners = {partner.slug: partner for partner in Partner.objects.all()}
        if (usual := _usual.get()) is None:
            usual = read_usual(list(partners.values()), reader)
            _usual.keep(usual, usual.attempts)
        outages = {each.key: each for each in NetworkOutage.objects.filter(is_open=True)}
        found = read_attempts(partners, outages, usual.hangs_after, _breaker_runs(partners, reader.now), reader.now)
        open_for = _open_breakers(reader.now)
    keys = sorted(key for key in {*found, *usual.networks, *outages} if key.partner in partners)
    rows = _judge_all({key: found.get(key) or RecentAttempts() for key in keys}, outages, partners)
    rows = [_behind_breaker(row, open_for[row.key.partner]) if row.key.partner in open_for else row for row in rows]
    attempts = max(sum(row.attempts for row in rows), min(usual.attempts, BUSY_FROM))
    return _health.keep(Health(reader.now, reader.lag, rows), attempts)


def _judge_all(
    recent: Mapping[PartnerNetwork, RecentAttempts],
    outages: Mapping[PartnerNetwork, NetworkOutage],
    partners: Mapping[str, Partner],
) -> list[HealthRow]:
    down = {key for key, outage in outages.items() if outage.mended_at is None}
    judged = {key: judge(each.votes, was_down=key in down) for key, each in recent.items()}
    why = _causes(judged, recent)
    return [
        HealthRow(key, partners[key.partner], judged[key].status, why.get(key), each, outages.get(key))
        for key, each in recent.items()
    ]


def _causes(
    judged: Mapping[PartnerNetwork, Assessment], recent: Mapping[PartnerNetwork, RecentAttempts]
) -> dict[PartnerNetwork, HealthCause | None]:
    """When our own connection is away, every breaker opens. The sends that opened them blame no network."""
    excused = {
        key
        for key, each in recent.items()
        if each.is_left_to_breaker and not judge_apart_from_breaker(each.votes).status.is_failing
    }
    apart = causes({key: each for key, each in judged.items() if key not in excused or not each.status.is_failing})
    return {
        key: apart.get(key, HealthCause.PARTNER) if key in excused or cause is HealthCause.NETWORK else cause
        for key, cause in causes(judged).items()
    }


def _breaker_runs(partners: Mapping[str, Partner], now: datetime) -> dict[str, Interval]:
    """By partner, when the sends were made that last opened its breaker."""
    lately = Outage.objects.filter(by_breaker=True, began_at__gt=now - WINDOW)
    return {
        slug: Interval(at - timedelta(seconds=profile_of(partners[slug]).settings.lease_seconds), at)
        for slug, at in lately.values_list("partner").annotate(at=Max("began_at"))
    }


def _open_breakers(now: datetime) -> dict[str, timedelta]:
    """By partner, for how long."""
    began = Max("partner__outages__began_at", filter=Q(partner__outages__by_breaker=True))
    breakers = PartnerThrottle.objects.filter(breaker=BreakerState.OPEN).values_list("partner").annotate(at=began)
    return {slug: now - (at or now) for slug, at in breakers}


def _behind_breaker(row: HealthRow, open_for: timedelta) -> HealthRow:
    """An open breaker sends nothing. Only a watched sender can show that the partner works all the same."""
    if row.status is HealthStatus.DOWN:
        return replace(row, cause=row.cause or HealthCause.PARTNER)
    if any(each.result is AttemptResult.GOOD and each.age < open_for for each in row.recent.votes):
        return row
    return replace(row, status=HealthStatus.DOWN, cause=HealthCause.PARTNER, is_by_breaker=True)
