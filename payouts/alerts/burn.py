"""Alerts on how fast each partner's faults spend its error budget."""

from datetime import timedelta
from fractions import Fraction
from typing import NamedTuple

from django.db.models import Q

from partners.errors import FaultOwner
from partners.models import Partner
from payouts.alerts.incidents import clear, is_relapse, open_alert
from payouts.alerts.outages import known_outages
from payouts.base import calendar, clock
from payouts.base.calendar import DAY, HOUR, TimeUnit
from payouts.base.periods import rough_duration
from payouts.dispatch.throttle import BAD_SENDS_TO_OPEN
from payouts.models import Alert
from payouts.policy.states import AlertKind
from payouts.sla import measures
from payouts.sla.numbers import Attainment, faults
from payouts.sla.outages import outages_of
from payouts.sla.reading import Scope, SumsReader, read_sums
from payouts.ui.panels import percent

MIN_FAULTS = BAD_SENDS_TO_OPEN  # in a rule's long window; on thin traffic, fewer are chance


class BurnRule(NamedTuple):
    kind: AlertKind
    times: Fraction  # the burn rate
    long: timedelta  # shows that it matters
    short: timedelta  # shows that it is still going on

    def threshold(self, target: Fraction) -> Fraction:
        """At most halfway from the budget to everything, or a low target could never fire."""
        return min(self.times * (1 - target), 1 - target / 2)


RULES = (
    BurnRule(AlertKind.FAST_BURN, Fraction("14.4"), HOUR, timedelta(minutes=5)),
    BurnRule(AlertKind.FAST_BURN, Fraction(6), 6 * HOUR, timedelta(minutes=30)),
    BurnRule(AlertKind.SLOW_BURN, Fraction(3), DAY, 2 * HOUR),
    BurnRule(AlertKind.SLOW_BURN, Fraction(1), 3 * DAY, 6 * HOUR),
)
_LENGTHS = sorted({length for rule in RULES for length in (rule.long, rule.short)})
# For so long, an outage that has called people still looks like a slow burn.
_AFTERMATH = max(rule.short for rule in RULES)


class Window(NamedTuple):
    faults: Attainment
    down: timedelta
    length: timedelta

    def burns(self, threshold: Fraction, least: int = 1) -> bool:
        """An open breaker sends nothing, so its time counts as if every attempt had failed."""
        missed, judged = self.faults.missed, self.faults.judged
        by_faults = missed >= least and missed >= threshold * judged
        return by_faults or (bool(self.down) and self.down / self.length >= threshold)

    def __str__(self) -> str:
        missed, judged = self.faults.missed, self.faults.judged
        share = percent(Fraction(missed, judged or 1)).text
        met = f"{missed:,} of {judged:,} attempts failed by the partner's fault ({share})"
        down = f", and it was down for {rough_duration(self.down)}" if self.down else ""
        target = f"Its target of {self.faults.target_percent:.10g}% fault-free allows {self.faults.allowed or 0:,}."
        return f"In the last {'hour' if self.length == HOUR else rough_duration(self.length)}, {met}{down}. {target}"


def check_error_budgets() -> None:
    with read_sums() as reader:
        partners = Partner.objects.exclude(sla_target_percent=None).prefetch_related("maintenance_windows")
        windows = _windows(list(partners), reader)
    burning = Alert.objects.filter(kind__in=[AlertKind.FAST_BURN, AlertKind.SLOW_BURN])
    clear(burning.exclude(partner__in=windows))
    for slug, by_length in windows.items():
        paged = burning.filter(Q(cleared_at=None) | Q(cleared_at__gt=reader.now - _AFTERMATH), kind=AlertKind.FAST_BURN)
        for kind in (AlertKind.FAST_BURN, AlertKind.SLOW_BURN):
            long, short = _burning_rules(kind, by_length)
            firing = [rule for rule in long if rule in short]
            if alert := burning.filter(partner=slug, kind=kind, cleared_at=None).first():
                if not (short or (long and is_relapse(alert)) or _is_only_silenced(alert, by_length)):
                    clear(burning.filter(id=alert.id))
            elif firing and (kind is AlertKind.FAST_BURN or not paged.filter(partner=slug).exists()):
                open_alert(kind, slug, str(by_length[firing[0].long]))


def _is_only_silenced(alert: Alert, windows: dict[timedelta, Window]) -> bool:
    """Pausing a partner ends its faults and mends nothing, so for a day the alert waits for an attempt."""
    assert alert.partner
    changed_at, short = alert.partner.changed_at, max(rule.short for rule in RULES if rule.kind == alert.kind)
    return max(alert.opened_at, clock.now() - DAY) < changed_at and not windows[short].faults.judged


def _burning_rules(kind: AlertKind, windows: dict[timedelta, Window]) -> tuple[list[BurnRule], list[BurnRule]]:
    """The rules whose long window burns, and those whose short one does."""
    target, rules = windows[HOUR].faults.target, [rule for rule in RULES if rule.kind is kind]
    assert target is not None
    return (
        [rule for rule in rules if windows[rule.long].burns(rule.threshold(target), MIN_FAULTS)],
        [rule for rule in rules if windows[rule.short].burns(rule.threshold(target))],
    )


def _windows(partners: list[Partner], reader: SumsReader) -> dict[str, dict[timedelta, Window]]:
    """Imported history is left out, since it calls nobody, and so is an outage that has an alert of its own."""
    now = reader.now
    until = reader.calendar.around(TimeUnit.HOUR, now)[1]  # so that the hour under way comes from the sums
    known = known_outages(now - _LENGTHS[-1], reader)
    wholes = [
        known.outside_partners_own(Scope(partner, now - length, until).outside_maintenance(reader.calendar))
        for partner in partners
        for length in _LENGTHS
    ]
    parts = [known.networks_within(scope) for scope in wholes]
    scopes = [each for scope, its_parts in zip(wholes, parts, strict=True) for each in (scope, *its_parts)]
    outages = outages_of([partner.slug for partner in partners], now - _LENGTHS[-1], now, breakers_only=True)
    tallies = [reader.tallies(scopes, measure) for measure in (measures.ATTEMPTS, measures.IMPORTED_ATTEMPTS)]
    live_tallies = (attempts - imported for attempts, imported in zip(*tallies, strict=True))
    windows: dict[str, dict[timedelta, Window]] = {}
    for scope, its_parts in zip(wholes, parts, strict=True):
        partner, live, length = scope.partner, next(live_tallies), now - scope.since
        left_out = list(scope.left_out or ())
        for part in its_parts:
            live -= (in_outage := next(live_tallies))
            if faults(in_outage, FaultOwner.PARTNER):  # which may be why its breaker was open
                left_out += part.counted_intervals
        down = (
            part
            for interval in calendar.subtract_intervals(scope.interval, left_out)
            for part in calendar.clip_intervals(outages[partner.slug], *interval)
        )
        attainment = Attainment(live.total(), faults(live, FaultOwner.PARTNER), partner.sla_target_percent)
        windows.setdefault(partner.slug, {})[length] = Window(attainment, calendar.total_length(down), length)
    return windows
