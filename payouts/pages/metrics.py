"""Metrics for Prometheus. Each is read from the database when asked for, so every process gives the same answer."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import product
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from ninja.errors import AuthorizationError
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from partners.errors import ErrorCode
from partners.models import Partner
from partners.profiles import profile_of
from partners.readings import CallKind
from payouts.api.keys import KeyAuth
from payouts.base import clock
from payouts.base.calendar import EARLIEST, LATEST
from payouts.base.networks import PartnerNetwork
from payouts.dispatch.floats import WalletKey
from payouts.dispatch.floats.positions import positions
from payouts.dispatch.sending_status import SendingStatus, sending_statuses
from payouts.dispatch.settling import fallback_counts
from payouts.health.judging import HealthCause, HealthStatus
from payouts.health.reading import Health, current_health
from payouts.jobs.heartbeats import live_workers
from payouts.models import Alert, AlertDelivery, BreakerState, Installation, KeyScope, PartnerThrottle, Payout
from payouts.policy.states import QUEUED_KINDS, DiscrepancyKind, Severity, State
from payouts.reconcile.discrepancies import queries as discrepancies
from payouts.sla.measures import CALLS
from payouts.sla.reading import Scope, SumsReader, read_sums
from payouts.store import db, server

_OLDEST_DUE = """
    SELECT slug, (SELECT min(send_at) FROM payouts_payout WHERE partner = slug AND send_at IS NOT NULL),
        (SELECT min(check_at) FROM payouts_payout WHERE check_partner = slug AND check_at IS NOT NULL)
    FROM partners_partner ORDER BY slug
"""
_STATUS_NUMBERS = {HealthStatus.NO_DATA: -1, HealthStatus.OK: 0, HealthStatus.DEGRADED: 1, HealthStatus.DOWN: 2}


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        key = KeyAuth(KeyScope.METRICS)(request)
    except AuthorizationError as error:
        return HttpResponse(f"{error.message}\n", "text/plain", status=403)
    if not key:
        message = "Send a valid API key, as Authorization: Bearer KEY.\n"
        return HttpResponse(message, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    health = current_health()
    with read_sums() as reader:
        return HttpResponse(generate_latest(_DeskCollector(reader, health)), CONTENT_TYPE_PLAIN_0_0_4)


class _DeskCollector(Collector):
    def __init__(self, reader: SumsReader, health: Health) -> None:
        self._reader, self._health, self._partners = reader, health, list(Partner.objects.all())

    def collect(self) -> Iterator[Metric]:
        slugs = [partner.slug for partner in self._partners]
        yield self._calls()
        yield _settler_fallbacks()

        unpaid = _counts(Payout.objects.exclude(state=State.PAID), "state")
        states = {state.value: unpaid.get(state, 0) for state in State}
        states[State.PAID] = Payout.objects.count() - sum(unpaid.values())
        yield _gauge("payouts", "Payouts in each state.", ["state"], states)

        due = {
            (slug, kind): self._age(at)
            for slug, *times in db.execute(_OLDEST_DUE)
            for kind, at in zip((CallKind.SEND, CallKind.CHECK), times, strict=True)
        }
        yield _gauge("oldest_due_seconds", "How long the oldest due call has waited.", ["partner", "kind"], due)

        oldest = dict(Payout.objects.filter(state=State.UNSURE).values_list("partner").annotate(Min("created_at")))
        unsure = {slug: self._age(oldest.get(slug)) for slug in slugs}
        yield _gauge("oldest_unsure_seconds", "The age of the oldest unsure payout.", ["partner"], unsure)

        counted = discrepancies.open_discrepancies().values_list("partner", "kind").annotate(n=Count("*"))
        disagreeing = dict.fromkeys(product(slugs, QUEUED_KINDS), 0)
        disagreeing |= {(slug or "", DiscrepancyKind(kind)): count for slug, kind, count in counted}
        yield _gauge("open_discrepancies", "Discrepancies not yet closed.", ["partner", "kind"], disagreeing)

        yield from self._floats()
        yield from self._networks()
        yield from _database()

        yield _gauge("live_workers", "Workers that are alive.", ["queue"], live_workers())

        step = clock.state().behind.total_seconds()
        yield _gauge("clock_step_seconds", "How far the database's clock is ahead of ours.", [], {(): step})

        all_paused = Installation.objects.get().paused
        paused = {partner.slug: partner.paused or all_paused for partner in self._partners}
        yield _gauge("partner_paused", "1 while sending is paused.", ["partner"], paused)
        opened = set(PartnerThrottle.objects.filter(breaker=BreakerState.OPEN).values_list("partner", flat=True))
        down = {slug: slug in opened for slug in slugs}
        yield _gauge("partner_down", "1 while its breaker is open.", ["partner"], down)
        statuses = product(sending_statuses().items(), SendingStatus)
        badges = {(slug, each.name.lower()): each is its for (slug, its), each in statuses}
        yield _gauge("partner_status", "1 for the badge beside a partner's name.", ["partner", "status"], badges)

        alerts = _counts(Alert.objects.filter(cleared_at=None), "severity")
        yield _gauge("open_alerts", "Alerts not yet cleared.", ["severity"], {s: alerts.get(s, 0) for s in Severity})
        waiting = AlertDelivery.objects.filter(sent_at=None, channel__enabled=True).count()
        yield _gauge("undelivered_alerts", "Messages that channels have yet to take.", [], {(): waiting})
        lag = self._reader.lag.total_seconds()
        yield _gauge("sla_lag_seconds", "How long the oldest change has waited to be counted.", [], {(): lag})

    def _calls(self) -> Metric:
        """Every code is there from the start, or Prometheus would miss its first rise."""
        calls = CounterMetricFamily(
            "payoutdesk_calls", "Finished calls, ours and watched.", labels=["partner", "kind", "code"]
        )
        tallies = self._reader.tallies([Scope(partner, EARLIEST, LATEST) for partner in self._partners], CALLS)
        for partner, tally in zip(self._partners, tallies, strict=True):
            for kind in CallKind:
                for code in ("", *ErrorCode):
                    calls.add_metric([partner.slug, kind, code or "none"], tally[f"{kind}:{code}"])
        return calls

    def _floats(self) -> Iterator[Metric]:
        """Prometheus has only floating-point numbers. A balance that was never read is left out, and is not 0."""
        labels, wallets = list(WalletKey._fields), positions({each.slug: profile_of(each) for each in self._partners})
        read = {each.key: each.balance for each in wallets if each.balance and each.balance.amount_at}
        amounts = {key: float(each.amount or 0) for key, each in read.items()}
        yield _gauge("float_balance", "A wallet's balance when it was last read.", labels, amounts)
        ages = {key: self._age(each.amount_at) for key, each in read.items()}
        yield _gauge("float_balance_age_seconds", "How long ago that was.", labels, ages)
        queued = {each.key: float(each.queued.amount) for each in wallets}
        yield _gauge("float_queued", "The amount that waits to be sent from a wallet.", labels, queued)
        lasts = {each.key: each.lasts.total_seconds() for each in wallets if each.lasts is not None}
        yield _gauge("float_lasts_seconds", "How long what is left after the queue will last.", labels, lasts)
        low = {each.key: each.is_low() for each in wallets}
        yield _gauge("float_low", "1 while a wallet is short or running low.", labels, low)

    def _networks(self) -> Iterator[Metric]:
        labels, rows = list(PartnerNetwork._fields), self._health.rows
        statuses = {row.key: _STATUS_NUMBERS[row.status] for row in rows}
        yield _gauge("network_status", "0 is OK, 1 degraded, 2 down and -1 no data.", labels, statuses)
        causes = {
            (*row.key, cause or "unknown"): row.status.is_failing and row.cause is cause
            for row in rows
            for cause in (*HealthCause, None)
        }
        yield _gauge("network_cause", "1 for the cause, while it is degraded or down.", [*labels, "cause"], causes)
        attempts = {row.key: row.attempts for row in rows}
        yield _gauge("network_attempts", "Attempts in the last 15 minutes.", labels, attempts)
        shares = {row.key: row.fault_rate for row in rows if row.fault_rate is not None}
        yield _gauge("network_fault_ratio", "The share of those attempts that had a fault.", labels, shares)

    def _age(self, at: datetime | None) -> float:
        return max((self._reader.now - at).total_seconds(), 0) if at else 0


def _database() -> Iterator[Metric]:
    lag = server.feed_lag().total_seconds()
    yield _gauge("feed_lag_seconds", "How long an open transaction has kept the next event back.", [], {(): lag})
    yield _gauge("free_connections", "Connections that PostgreSQL has left.", [], {(): server.connections().free})
    if disk := server.disk_bytes():
        yield _gauge("disk_free_bytes", "Room on the private PostgreSQL's disk.", [], {(): disk.free})
        yield _gauge("disk_size_bytes", "The size of that disk.", [], {(): disk.size})


def _settler_fallbacks() -> Metric:
    fallbacks = CounterMetricFamily(
        "payoutdesk_settler_fallbacks", "Replies that were stored by the slow path.", labels=["cause"]
    )
    for cause, count in fallback_counts().items():
        fallbacks.add_metric([cause], count)
    return fallbacks


def _counts(rows: QuerySet[Any], field: str) -> dict[str, int]:
    return dict(rows.values_list(field).annotate(count=Count("*")))


def _gauge(name: str, description: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"payoutdesk_{name}", description, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key if isinstance(key, tuple) else [key], value)
    return gauge
