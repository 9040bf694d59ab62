"""Leases what is due, a batch for each partner, and only as many as can start now."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from django.db import connection, transaction

from partners.readings import CallKind
from payouts import store
from payouts.base import clock
from payouts.base.calendar import EARLIEST
from payouts.dispatch import account_calls, canaries, network_holds
from payouts.dispatch.floats import holds
from payouts.dispatch.throttle import (
    BreakerSignal,
    Capacity,
    ThrottleReport,
    apply_report,
    claim_probe,
    free_capacity,
    hold_capacity,
    is_rate_limited,
    lock_throttle,
    record_outage,
    save_throttle,
)
from payouts.jobs.heartbeats import HeartbeatWriter
from payouts.jobs.queues import CALLS_QUEUE
from payouts.models import BreakerState, PartnerThrottle
from payouts.policy.change import Change
from payouts.policy.facts import CallSlot
from payouts.store import db
from payouts.store.registry import DATABASE_START, PartnerRegistry

log = logging.getLogger(__name__)

BATCH = 200  # larger batches save little, and keep the partner's throttle locked for longer
MAX_CALLS_PER_PARTNER = 1000  # in one worker; it bounds memory and open sockets
IDLE_POLL = timedelta(milliseconds=250)  # the longest that a lost wake-up delays anything
BLOCKED_POLL = timedelta(milliseconds=25)  # while work is due and has to wait for capacity

_SURVEY = f"""
    SELECT p.slug, p.changed_at, t.breaker, t.wait_until,
        (SELECT min(send_at) FROM payouts_payout WHERE partner = p.slug AND send_at IS NOT NULL),
        least(
            (SELECT min(check_at) FROM payouts_payout WHERE check_partner = p.slug AND check_at IS NOT NULL),
            t.probe_at),
        {account_calls.DUE_AT},
        {canaries.OUTCOMES},
        EXISTS (SELECT FROM payouts_floathold WHERE partner = p.slug),
        {network_holds.HOLDS},
        (SELECT concat(paused, recovery_began_at, recovery_ended_at, ruled_out, md5(partners_words::text),
            database_start, {DATABASE_START}) FROM payouts_installation)
    FROM partners_partner AS p LEFT JOIN payouts_gate AS t ON t.partner_id = p.slug
"""
# A frozen worker loses its locks after a while. A lane is always read in its index's order, whatever stale statistics
# say of a backlog that has just arrived.
_SESSION = """
    SELECT set_config('idle_in_transaction_session_timeout', '5s', true), set_config('enable_sort', 'off', true),
        set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
        set_config('lock_timeout', '500ms', true)
"""
_SENDS = f"WHERE partner = $1 AND send_at <= $2 AND {holds.NOT_HELD}"
_LANES = {
    CallKind.SEND: f"{_SENDS} ORDER BY send_at, p.id",
    CallKind.CHECK: "WHERE check_partner = $1 AND check_at <= $2 ORDER BY check_at",
}
_LEASE = "LIMIT $3 FOR UPDATE SKIP LOCKED"
_SENDS_PAST_HOLDS = f"{_SENDS} AND send_at >= $4 AND {network_holds.NOT_HELD} ORDER BY send_at, p.id {_LEASE}"


class _PartnerSurvey(NamedTuple):
    slug: str
    changed_at: datetime
    breaker: str | None
    wait_until: datetime | None
    send_at: datetime | None
    other_at: datetime | None
    account_call_at: datetime | None
    canary_outcomes: str | None
    is_held: bool
    network_holds: str | None
    installation: str  # what the registry takes from it

    @property
    def for_registry(self) -> tuple[object, ...]:
        is_down = self.breaker == BreakerState.OPEN
        return self.slug, self.changed_at, is_down, self.installation, self.canary_outcomes, self.network_holds


@dataclass
class Grant:
    """What a worker is to do at one partner."""

    calls: list[Change] = field(default_factory=list)
    probe: bool = False
    account_call: account_calls.AccountCall | None = None
    wait_until: datetime | None = None
    has_more: bool = False

    @property
    def size(self) -> int:
        return len(self.calls) + bool(self.account_call)


class LeaseRound(NamedTuple):
    registry: PartnerRegistry
    grants: dict[str, Grant]  # a partner is here only if its report was taken
    next_at: datetime


class Leaser:
    def __init__(self) -> None:
        self.worker = uuid4().hex
        self._heartbeat = HeartbeatWriter(self.worker, CALLS_QUEUE)
        self._registry: PartnerRegistry | None = None
        self._seen: object = None
        self._lanes: dict[str, list[CallKind | None]] = {}  # None is for account calls
        self._reported: dict[str, tuple[int, datetime]] = {}
        self._bookmarks: dict[str, network_holds.Bookmark] = {}

    def lease(self, reports: Mapping[str, ThrottleReport], *, stopping: bool = False) -> LeaseRound:
        """While stopping, it only hands in the reports."""
        clock.align()
        self._heartbeat.stop() if stopping else self._heartbeat.beat()
        surveys = [_PartnerSurvey(*row) for row in db.execute(_SURVEY, [clock.now()])]
        seen = {each.for_registry for each in surveys}
        if self._registry is None or seen != self._seen:
            self._registry, self._seen = canaries.load_for_calling(), seen
        PartnerThrottle.objects.bulk_create(
            [PartnerThrottle(partner_id=each.slug) for each in surveys if each.breaker is None], ignore_conflicts=True
        )

        registry, grants = self._registry, dict[str, Grant]()
        next_at = clock.now() + IDLE_POLL
        for survey in surveys:
            slug, now = survey.slug, clock.now()
            report = reports.get(slug) or ThrottleReport()
            due_at = None if stopping else _due_at(survey, registry)
            is_due = due_at is not None and due_at <= now
            if slug in registry.profiles and (is_due or self._must_report(slug, report, now)):
                try:
                    grant = self._lease_at(registry, survey, report, is_due)
                except Exception as error:
                    # Other partners' sends may be committed already, and are in doubt unless they are made.
                    log.warning("Could not lease: %r", error, extra={"partner": slug})
                    connection.close()
                    continue
                if grant:
                    grants[slug] = grant
                waits_for_a_hold = (survey.is_held or survey.network_holds) and grant and not grant.calls
                if not waits_for_a_hold:
                    next_at = min(next_at, now if grant and grant.has_more else now + BLOCKED_POLL)
            elif due_at:
                next_at = min(next_at, due_at)
        return LeaseRound(registry, grants, next_at)

    def _must_report(self, slug: str, report: ThrottleReport, now: datetime) -> bool:
        calls, renew_at = self._reported.get(slug, (0, now))
        return bool(report.signals or report.wait_until or report.calls != calls or (calls and now >= renew_at))

    def _lease_at(
        self, registry: PartnerRegistry, survey: _PartnerSurvey, report: ThrottleReport, is_due: bool
    ) -> Grant | None:
        profile = registry.profiles[survey.slug]
        with transaction.atomic():
            db.execute(_SESSION)
            # Settings that have just changed, such as a pause, are read again before anything is leased under them.
            throttle = lock_throttle(profile.slug, profile.changed_at)
            if throttle is None:
                return None
            now, settings = clock.now(), profile.settings
            if _move_breaker(throttle, report, now):
                survey = survey._replace(network_holds="may have begun")
            grant = Grant(wait_until=throttle.wait_until)
            if is_due:
                capacity = free_capacity(throttle, self.worker, report, settings, now)
                calls = max(min(capacity.calls, BATCH, MAX_CALLS_PER_PARTNER - report.calls), 0)
                self._fill(grant, registry, survey, Capacity(calls, 0 if profile.paused else capacity.sends), now)
                if settings.can_check and not is_rate_limited(throttle, now):
                    grant.probe = claim_probe(throttle, settings, now)
            sends = sum(change.started is not None and change.started.kind is CallKind.SEND for change in grant.calls)
            in_flight = Capacity(report.calls + grant.size, report.sends + sends)
            hold_capacity(throttle, self.worker, in_flight, grant.size + grant.probe, settings, now)
            save_throttle(throttle)
        self._reported[profile.slug] = in_flight.calls, now + timedelta(seconds=settings.timeout_seconds)
        return grant

    def _fill(
        self, grant: Grant, registry: PartnerRegistry, survey: _PartnerSurvey, capacity: Capacity, now: datetime
    ) -> None:
        slug = survey.slug
        lanes = self._lanes.setdefault(slug, [None, *_LANES])
        due_at = {
            None: _account_call_at(survey, registry),
            CallKind.SEND: survey.send_at,
            CallKind.CHECK: survey.other_at,
        }
        for lane in [each for each in lanes if (at := due_at[each]) and at <= now]:
            limit = capacity.calls - grant.size
            limit = min(limit, capacity.sends) if lane is CallKind.SEND else limit
            if limit <= 0:
                continue
            if lane is None:
                grant.account_call = account_calls.claim(registry, slug, now)
                had_turn = bool(grant.account_call)
            else:
                if lane is CallKind.SEND and survey.network_holds:
                    rows = self._sends_past_holds(slug, survey.network_holds, limit, now)
                else:
                    rows = store.select(f"{_LANES[lane]} {_LEASE}", [slug, now, limit])
                changes = store.apply_to_all(rows, CallSlot(lane, slug), registry.context)
                grant.calls += [change for change in changes if change.started]
                grant.has_more = grant.has_more or len(rows) == BATCH
                had_turn = bool(rows)
            if had_turn:
                # The lanes take turns, so that a backlog in one never starves another.
                lanes.remove(lane)
                lanes.append(lane)

    def _sends_past_holds(self, slug: str, held: str, limit: int, now: datetime) -> list[store.PayoutJson]:
        mark = self._bookmarks.get(slug)
        mark = mark if mark and mark.holds == held and now < mark.until else None
        rows = store.select(_SENDS_PAST_HOLDS, [slug, now, limit, mark.send_at if mark else EARLIEST])
        reached = (rows and store.snapshot_of(rows[0]).send_at) or now
        if mark := mark or network_holds.bookmark(slug, held, reached, now):
            self._bookmarks[slug] = mark.moved_to(reached, now)
        return rows


def _move_breaker(throttle: PartnerThrottle, report: ThrottleReport, now: datetime) -> bool:
    """Returns whether it would have opened, but that only one network is failing.

    That may be the only network with anything to send, so a probe then asks whether the partner itself still answers.
    """
    was, probes, probe_at = throttle.breaker, throttle.probes, throttle.probe_at
    apply_report(throttle, report, now)
    is_open = throttle.breaker == BreakerState.OPEN
    if is_open == (was == BreakerState.OPEN):
        return False
    is_for_sends = is_open and BreakerSignal.BAD_PROBE not in report.signals
    on_trial = was == BreakerState.TRIAL
    if is_for_sends and network_holds.confine_to_network(throttle.partner_id, report.bad_sends, on_trial, now):
        throttle.breaker, throttle.probes, throttle.run, throttle.probe_at = was, probes, 0, probe_at or now
        return True
    record_outage(throttle, now)
    return False


def _account_call_at(survey: _PartnerSurvey, registry: PartnerRegistry) -> datetime | None:
    profile = registry.profiles.get(survey.slug)
    return survey.account_call_at if profile and profile.settings.can_check else None


def _due_at(survey: _PartnerSurvey, registry: PartnerRegistry) -> datetime | None:
    send_at = None if survey.slug in registry.context.unavailable else survey.send_at
    times = [at for at in (send_at, survey.other_at, _account_call_at(survey, registry)) if at]
    return max(min(times), survey.wait_until or min(times)) if times else None
