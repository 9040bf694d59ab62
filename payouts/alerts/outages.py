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
from payouts.policy.change import alert_key
from payouts.policy.states import AlertKind
from payouts.sla.reading import CorridorFilter, Scope, SumsReader

KINDS = (AlertKind.NETWORK_DOWN, AlertKind.PARTNER_DOWN)
SURE_AFTER = timedelta(minutes=1)  # a blip calls nobody, and other partners' payouts have time to show the cause
BREAKER_SURE_AFTER = timedelta(minutes=5)  # where too few payouts have failed to show anything
WORTH_AN_ALERT = 0.2  # the fault rate of a network that is not quite down
STILL_WORTH_IT = WORTH_AN_ALERT / 2  # for an alert that is open, or chance would clear it and open it again all day

# Whether `payouts_alert AS a` is about a network that one of the partners of `payouts_channel AS c` was then carrying,
# or that is down behind one of them now.
_IS_OF_T = """t.partner = ANY(c.partners)
    AND a.key = concat_ws(':', a.kind, '', t.country, t.method, t.provider) COLLATE "C"
"""
IS_OF_ITS_NETWORKS = f"""(a.kind = '{AlertKind.NETWORK_DOWN}' AND (
    EXISTS (SELECT FROM payouts_networkoutage AS t WHERE t.is_open AND a.cleared_at IS NULL AND {_IS_OF_T})
    OR EXISTS (
        SELECT FROM payouts_countedattempt AS t, make_interval(secs => {WINDOW.seconds}) AS near
        WHERE t.at BETWEEN a.opened_at - near AND a.opened_at + near AND {_IS_OF_T})))"""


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
    rows += _more_of_partners(rows, health)

    conditions = {incident: _condition(incident) for incident in incidents_of(health, rows)}
    alerts = Alert.objects.filter(kind__in=KINDS, cleared_at=None)
    # One that is only degraded has no outage on record, and may come and go.
    poor = [alert_key(AlertKind.NETWORK_DOWN, "", ":".join(row.key.network)) for row in health.rows if _is_poor(row)]
    recent = alerts.filter(
        Q(opened_at__gt=health.at - CALM_FOR) | Q(key__in=poor), kind=AlertKind.NETWORK_DOWN, level=0
    )
    keep_open(KINDS, [*still_open(recent), *conditions.values()])
    opened = {alert.key: alert for alert in alerts.all()}
    for incident, condition in conditions.items():
        if alert := opened.get(condition.key):
            if condition.may_open and alert.subject != condition.subject:  # the cause has become known
                alerts.filter(id=alert.id).update(subject=condition.subject, message=condition.message)
            unmarked = [each.id for each in _outages_of(incident) if not each.has_alerted]
            NetworkOutage.objects.filter(id__in=unmarked).update(has_alerted=True)


def _more_of_partners(rows: list[HealthRow], health: Health) -> list[HealthRow]:
    """What else belongs in partners' alerts. Those silence their burn alerts, so they must show all that is wrong."""
    blamed = {row.key for row in rows if row.cause is HealthCause.PARTNER}
    down, shut = {key.partner for key in blamed}, _shut_partners(rows, health)
    listed = {row.key for row in rows}

    def belongs(row: HealthRow) -> bool:
        is_failing = row.status is HealthStatus.DEGRADED and (row.fault_rate or 0) >= WORTH_AN_ALERT
        return row.key.partner in shut or (row.key.partner in down and is_failing and row.key not in listed)

    return [replace(row, cause=HealthCause.PARTNER) for row in health.rows if row.key not in blamed and belongs(row)]


def _shut_partners(rows: list[HealthRow], health: Health) -> set[str]:
    """Those whose breaker has long been open, unless that is for the sake of a network, which then has the alert."""
    lately = health.at - LONGEST_TRIAL
    long_open = Outage.objects.filter(
        Q(ended_at=None) | Q(ended_at__gt=lately), by_breaker=True, began_at__lt=health.at - BREAKER_SURE_AFTER
    )
    excused = {row.key.partner for row in rows if row.cause is not HealthCause.PARTNER}
    # A partner that answered its probes would have been sent a payout on trial.
    sent_to = {row.key.partner for row in health.rows if row.recent.last_at and row.recent.last_at > lately}
    return {
        partner
        for partner, ended_at in long_open.values_list("partner", "ended_at")
        if partner not in excused or not (ended_at or partner in sent_to)
    }


def _counts(row: HealthRow) -> bool:
    """Without an outage on record."""
    return row.cause is HealthCause.NETWORK and (row.fault_rate or 0) >= WORTH_AN_ALERT


def _is_poor(row: HealthRow) -> bool:
    return row.status.is_failing and (row.fault_rate or 0) >= STILL_WORTH_IT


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
    is_down = bool(outages) or incident.is_down
    level = len(incident.rows) if is_down else 0  # so that an outage that spreads calls people again
    message = f"{incident.title}. {incident.explanation}" if may_open else ""
    return Condition(kind, partner, message, about, incident.subject, level, may_open)
