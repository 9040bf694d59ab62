"""A partner's limits and circuit breaker. Workers share them through one row, which is locked while they lease."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from math import floor
from typing import Any, NamedTuple

from partners.errors import OUTAGE_CODES, ErrorCode, PartnerError
from partners.readings import CallKind, Reading, Verdict
from partners.settings import PartnerSettings
from payouts.base.networks import PartnerNetwork
from payouts.models import BreakerState, Outage, PartnerThrottle
from payouts.policy.context import network_of
from payouts.policy.snapshot import Payout
from payouts.store import db

BAD_SENDS_TO_OPEN = 5
GOOD_SENDS_TO_CLOSE = 3
FIRST_PROBE_SECONDS = 1  # doubled after each probe that fails
LONGEST_PROBE_SECONDS = 30
BURST = timedelta(milliseconds=50)  # how much of max_per_second may be saved up, so that leases can be batched
LONGEST_TRIAL = timedelta(minutes=2)  # a longer one had nothing to send, and the partner may have been up

# By hand, since the ORM would take a third of a small lease's time to compose these.
_COLUMNS = tuple(each.name for each in PartnerThrottle._meta.concrete_fields if each.name not in ("partner", "holders"))
_LOCK = f"""
    SELECT holders::text, {", ".join(_COLUMNS)} FROM payouts_gate AS t JOIN partners_partner AS p ON p.slug = partner_id
    WHERE partner_id = $1 AND p.changed_at = $2 FOR UPDATE OF t SKIP LOCKED
"""
_SAVE = f"""
    UPDATE payouts_gate SET holders = $2::jsonb, {", ".join(f"{name} = ${n}" for n, name in enumerate(_COLUMNS, 3))}
    WHERE partner_id = $1
"""


class BreakerSignal(Enum):
    GOOD_SEND = auto()
    BAD_SEND = auto()
    GOOD_PROBE = auto()
    BAD_PROBE = auto()


class BadSend(NamedTuple):
    payout_id: str
    network: PartnerNetwork | None  # None where it did not even reach the partner
    unanswered_since: datetime | None  # when it began, if no reply came. Our own connection may be why.


@dataclass
class ThrottleReport:
    """What a worker has in flight at a partner, and what it has seen there since its last report."""

    calls: int = 0
    sends: int = 0
    signals: list[BreakerSignal] = field(default_factory=list)
    wait_until: datetime | None = None
    awaits_token: bool = False  # calls leased now would pile up, and then leave all at once
    bad_sends: tuple[BadSend, ...] = ()  # the latest few, which outlast a report

    def note(
        self,
        kind: CallKind,
        reading: Reading,
        settings: PartnerSettings,
        now: datetime,
        payout: Payout | None = None,
        partner: str = "",
    ) -> None:
        if reading.verdict is Verdict.NEVER_SENT:
            is_bad = kind is CallKind.SEND and reading.code in (*OUTAGE_CODES, ErrorCode.UNRECOGNISED)
        else:
            is_bad = reading.code in OUTAGE_CODES and (kind is CallKind.SEND or reading.verdict is Verdict.FAILED)
        if is_bad:
            self.signals.append(BreakerSignal.BAD_SEND)
            if payout:
                network = None if reading.verdict is Verdict.NEVER_SENT else network_of(payout, partner)
                lease, is_unanswered = payout.control.lease, reading.verdict is Verdict.UNKNOWN and not reading.status
                bad = BadSend(payout.id, network, lease.began_at if lease and is_unanswered else None)
                self.bad_sends = (*self.bad_sends, bad)[-BAD_SENDS_TO_OPEN:]
        elif kind is CallKind.SEND and reading.verdict is not Verdict.NEVER_SENT:
            self.signals.append(BreakerSignal.GOOD_SEND)
        if reading.verdict is not Verdict.FAILED:
            self.note_rate_limit(reading.error, settings, now)

    def note_rate_limit(self, error: PartnerError | None, settings: PartnerSettings, now: datetime) -> None:
        if error and error.code is ErrorCode.RATE_LIMIT:
            until = now + timedelta(seconds=settings.rate_limit_seconds(error.retry_after))
            self.wait_until = max(until, self.wait_until or until)


class Capacity(NamedTuple):
    calls: int
    sends: int


def lock_throttle(slug: str, changed_at: datetime) -> PartnerThrottle | None:
    """None if another worker has it, or the partner has been changed since."""
    for holders, *values in db.execute(_LOCK, [slug, changed_at]):
        return PartnerThrottle(partner_id=slug, holders=json.loads(holders), **dict(zip(_COLUMNS, values, strict=True)))
    return None


def save_throttle(throttle: PartnerThrottle) -> None:
    values = (getattr(throttle, name) for name in _COLUMNS)
    db.execute(_SAVE, [throttle.partner_id, json.dumps(throttle.holders), *values])


def apply_report(throttle: PartnerThrottle, report: ThrottleReport, now: datetime) -> None:
    """Moves the breaker: closed, open after a run of bad sends, on trial after a good probe, and closed again."""
    if report.wait_until:
        throttle.wait_until = max(report.wait_until, throttle.wait_until or report.wait_until)
    for signal in report.signals:
        match throttle.breaker, signal:
            case (BreakerState.CLOSED, BreakerSignal.GOOD_SEND):
                throttle.run = 0
            case (BreakerState.CLOSED, BreakerSignal.BAD_SEND) if throttle.run + 1 < BAD_SENDS_TO_OPEN:
                throttle.run += 1
            case (BreakerState.CLOSED | BreakerState.TRIAL, BreakerSignal.BAD_SEND):
                _open(throttle, now)
            case (_, BreakerSignal.BAD_PROBE) if _wants_probe(throttle):
                _open(throttle, now)
            case (BreakerState.OPEN, BreakerSignal.GOOD_PROBE):
                throttle.breaker, throttle.run, throttle.probe_at = BreakerState.TRIAL, 0, None
            case (_, BreakerSignal.GOOD_PROBE):
                throttle.probe_at = None
            case (BreakerState.TRIAL, BreakerSignal.GOOD_SEND) if throttle.run + 1 < GOOD_SENDS_TO_CLOSE:
                throttle.run += 1
            case (BreakerState.TRIAL, BreakerSignal.GOOD_SEND):
                throttle.breaker, throttle.run, throttle.probes = BreakerState.CLOSED, 0, 0


def _open(throttle: PartnerThrottle, now: datetime) -> None:
    wait = min(FIRST_PROBE_SECONDS * 2 ** min(throttle.probes, 10), LONGEST_PROBE_SECONDS)
    throttle.breaker, throttle.probe_at = BreakerState.OPEN, now + timedelta(seconds=wait)
    throttle.probes += 1


def _wants_probe(throttle: PartnerThrottle) -> bool:
    """Its breaker is open, or was kept from opening because only one network seems to be failing."""
    return throttle.breaker == BreakerState.OPEN or throttle.probe_at is not None


def record_outage(throttle: PartnerThrottle, now: datetime) -> None:
    """For a breaker that has just opened, or just ceased to be open."""
    outages = Outage.objects.filter(partner=throttle.partner_id, by_breaker=True)
    last = outages.filter(id__in=outages.order_by("-began_at")[:1], ended_at__gte=now - LONGEST_TRIAL)
    failed_its_trial = throttle.probes > 1
    if throttle.breaker != BreakerState.OPEN:
        outages.filter(ended_at=None).update(ended_at=now)
    elif not (failed_its_trial and last.update(ended_at=None)):
        Outage.objects.create(partner_id=throttle.partner_id, by_breaker=True, began_at=now)


def is_rate_limited(throttle: PartnerThrottle, now: datetime) -> bool:
    return throttle.wait_until is not None and now < throttle.wait_until


def free_capacity(
    throttle: PartnerThrottle, worker: str, report: ThrottleReport, settings: PartnerSettings, now: datetime
) -> Capacity:
    """How many calls may start now, and how many of them may come from the send lane."""
    if report.awaits_token or is_rate_limited(throttle, now):
        return Capacity(0, 0)
    others = _other_holders(throttle, worker, now).values()
    calls = settings.max_in_flight - report.calls - sum(holder["calls"] for holder in others)
    if settings.max_per_second:
        calls = min(calls, floor((now - _next_call_at(throttle, now)).total_seconds() * settings.max_per_second) + 1)
    calls = max(calls, 0)
    if throttle.breaker == BreakerState.CLOSED:
        return Capacity(calls, calls)
    may_try = (
        throttle.breaker == BreakerState.TRIAL and not report.sends and not any(holder["sends"] for holder in others)
    )
    return Capacity(calls, min(calls, int(may_try)))


def claim_probe(throttle: PartnerThrottle, settings: PartnerSettings, now: datetime) -> bool:
    """Whether this worker is to probe the partner. If it dies, another does once a lease has run out."""
    if not _wants_probe(throttle) or (throttle.probe_at and now < throttle.probe_at):
        return False
    throttle.probe_at = now + timedelta(seconds=settings.lease_seconds)
    return True


def hold_capacity(
    throttle: PartnerThrottle, worker: str, in_flight: Capacity, started: int, settings: PartnerSettings, now: datetime
) -> None:
    """Records a worker's calls in flight. They count until it reports again, or until their leases have run out."""
    throttle.holders = _other_holders(throttle, worker, now)
    if in_flight.calls:
        throttle.holders[worker] = {**in_flight._asdict(), "until": now.timestamp() + settings.lease_seconds}
    if settings.max_per_second and started:
        throttle.next_call_at = _next_call_at(throttle, now) + timedelta(seconds=started / settings.max_per_second)


def _other_holders(throttle: PartnerThrottle, worker: str, now: datetime) -> dict[str, Any]:
    return {name: held for name, held in throttle.holders.items() if name != worker and held["until"] > now.timestamp()}


def _next_call_at(throttle: PartnerThrottle, now: datetime) -> datetime:
    return max(throttle.next_call_at or now, now - BURST)
