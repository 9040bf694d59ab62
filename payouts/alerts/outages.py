"""One alert for a network that is failing, however many partners carry it, and one for a partner that is down."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q

from payouts.alerts.incidents import Condition, keep_open, still_open
from payouts.base.calendar import LATEST, Interval, TimeUnit, subtract_intervals
from payouts.dispatch.throttle import LONGEST_TRIAL
from payouts.health.attempts import WINDOW
from payouts.health.incidents import Incident, incidents_of
from payouts.health.judging import HealthCause, HealthStatus
from payouts.health.outages import CALM_FOR, keep_outages
from payouts.health.reading import Health, HealthRow, fresh_health
from payouts.models import Alert, NetworkOutage, Outage
from payouts.policy.states import AlertKind
from payouts.sla.reading import CorridorFilter, Scope, SumsReader

KINDS = (AlertKind.NETWORK_DOWN, AlertKind.PARTNER_DOWN)
SURE_AFTER = timedelta(minutes=1)  # a blip calls nobody, and other partners' payouts have time to show the cause
BREAKER_SURE_AFTER = timedelta(minutes=5)  # where too few payouts have failed to show anything
WORTH_AN_ALERT = 0.2  # the fault rate of a network that is not quite down

# Whether `payouts_alert AS a` is about a network that one of the partners of `payouts_channel AS c` was then carrying.
IS_OF_ITS_NETWORKS = f"""(a.kind = '{AlertKind.NETWORK_DOWN}' AND EXISTS (
    SELECT FROM payouts_countedattempt AS t, make_interval(secs => {WINDOW.seconds}) AS near
    WHERE t.partner = ANY(c.partners) AND t.at BETWEEN a.opened_at - near AND a.opened_at + near
        AND a.key = concat_ws(':', a.kind, '', t.country, t.method, t.provider) COLLATE "C"))"""


class KnownOutages(NamedTuple):
    """The times of faults that have an alert of their own, or may be about to."""

    of_partners: Mapping[str, list[Interval]]
    of_networks: Mapping[CorridorFilter, list[Interval]]

    def outside_partners_own(self, scope: Scope) -> Scope:
        return replace(scope, left_out=(*(scope.left_out or ()), *self.of_partners.get(scope.partner.slug, ())))

    def networks_within(self, scope: Scope) -> list[Scope]:
        """For each network, the part of the scope in which it was failing."""
        parts = (
            replace(
                scope, corridor=each, left_out=(*(scope.left_out or ()), *subtract_intervals(scope.interval, times))
            )
            for each, times in self.of_networks.items()
        )
        return [part for part in parts if part.counted_intervals]


def process_outages() -> None:
    if health := fresh_health():
        keep_outages(health)
        _keep_alerts(health)


def known_outages(since: datetime, reader: SumsReader) -> KnownOutages:
    now, known = reader.now, KnownOutages(defaultdict(list), defaultdict(list))

    def add_network(country: str, method: str, provider: str, start: datetime, end: datetime) -> None:
        """In whole hours, which are read from the sums."""
        hours = reader.calendar.around(TimeUnit.HOUR, start)[0], reader.calendar.around(TimeUnit.HOUR, end)[1]
        known.of_networks[CorridorFilter(country, "", method, provider)].append(Interval(*hours))

    for alert in Alert.objects.filter(Q(cleared_at=None) | Q(cleared_at__gt=since), kind__in=KINDS):
        start = alert.opened_at - WINDOW
        if alert.partner_id:
            known.of_partners[alert.partner_id].append(Interval(start, alert.cleared_at or LATEST))
        else:
            country, method, provider = alert.about.split(":", 2)
            add_network(country, method, provider, start, alert.cleared_at or now)
    for each in NetworkOutage.objects.filter(is_open=True, mended_at=None, has_alerted=False):
        add_network(*each.key.network, now - WINDOW, now)
    return known


def _keep_alerts(health: Health) -> None:
    outages = {each.key: each for each in NetworkOutage.objects.filter(is_open=True)}
    rows = [_as_recorded(row, outages.get(row.key)) for row in health.rows if row.key in outages or _counts(row)]
    long_open = Outage.objects.filter(
        Q(ended_at=None) | Q(ended_at__gt=health.at - LONGEST_TRIAL),
        by_breaker=True,
        began_at__lt=health.at - BREAKER_SURE_AFTER,
    )
    # A breaker may be open for a network's sake, and then the network has the alert.
    shut = set(long_open.values_list("partner", flat=True)) - {row.key.partner for row in rows}
    rows += [replace(row, cause=HealthCause.PARTNER) for row in health.rows if row.key.partner in shut]

    conditions = {incident: _condition(incident) for incident in incidents_of(health, rows)}
    alerts = Alert.objects.filter(kind__in=KINDS, cleared_at=None)
    # One that is only degraded has no outage on record, and may come and go.
    recent = alerts.filter(kind=AlertKind.NETWORK_DOWN, level=0, opened_at__gt=health.at - CALM_FOR)
    keep_open(KINDS, [*still_open(recent), *conditions.values()])
    opened = {alert.key: alert for alert in alerts.all()}
    for incident, condition in conditions.items():
        if alert := opened.get(condition.key):
            if condition.may_open and alert.subject != condition.subject:  # the cause has become known
                alerts.filter(id=alert.id).update(subject=condition.subject, message=condition.message)
            unmarked = [each.id for each in _outages_of(incident) if not each.has_alerted]
            NetworkOutage.objects.filter(id__in=unmarked).update(has_alerted=True)


def _counts(row: HealthRow) -> bool:
    """Without an outage on record."""
    return row.cause is HealthCause.NETWORK and (row.fault_rate or 0) >= WORTH_AN_ALERT


def _as_recorded(row: HealthRow, outage: NetworkOutage | None) -> HealthRow:
    """An outage keeps its cause while it mends, so that its alert stays the same one."""
    cause = HealthCause(outage.cause) if outage and outage.cause else None
    return replace(row, outage=outage, cause=cause if outage else row.cause)


def _outages_of(incident: Incident) -> Iterator[NetworkOutage]:
    return (row.outage for row in incident.rows if row.outage)


def _condition(incident: Incident) -> Condition:
    first, outages = incident.rows[0].key, list(_outages_of(incident))
    has_lasted = not outages or any(
        each.mended_at is None and incident.health.at >= each.began_at + SURE_AFTER for each in outages
    )
    if incident.cause is HealthCause.PARTNER:
        kind, partner, about = AlertKind.PARTNER_DOWN, first.partner, ""
    else:
        kind, partner, about = AlertKind.NETWORK_DOWN, "", ":".join(first.network)
    is_failing = any(row.status.is_failing for row in incident.rows)
    may_open = is_failing and (has_lasted or incident.cause is HealthCause.NETWORK)
    level = int(bool(outages) or any(row.status is HealthStatus.DOWN for row in incident.rows))
    message = f"{incident.title}. {incident.explanation}"
    return Condition(kind, partner, message, about, incident.subject, level, may_open)
