"""Alerts before a partner's client certificate, or the authority that we trust for it, expires."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta

from partners import transport
from partners.errors import PartnerError
from partners.profiles import Profile
from payouts.alerts.incidents import clear, open_alert
from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.models import Alert
from payouts.policy.change import alert_key
from payouts.policy.states import AlertKind

WARNING_DAYS = (0, 7, 30)  # people are told again at each, since renewing may be left for later


def check_certificates(profiles: Mapping[str, Profile]) -> None:
    kind, kept = AlertKind.CERTIFICATE_EXPIRING, set()
    alerts = Alert.objects.filter(kind=kind, cleared_at=None)
    opened = set(alerts.values_list("key", flat=True))
    for slug, profile in profiles.items():
        for about, message in _warnings(profile):
            kept.add(key := alert_key(kind, slug, about))
            if key not in opened:
                open_alert(kind, slug, message, about=about)
    if over := opened - kept:
        clear(alerts.filter(key__in=over))


def _warnings(profile: Profile) -> Iterator[tuple[str, str]]:
    with suppress(PartnerError):  # credentials that cannot be read have an alert of their own, at the first call
        for name, expires_at in transport.expiries(profile.credentials).items():
            left = expires_at - clock.now()
            if (days := next((each for each in WARNING_DAYS if left <= timedelta(days=each)), None)) is not None:
                which = "client certificate" if name == transport.CERTIFICATE.name else "CA certificate"
                when = f"{'expires' if days else 'expired'} on {day_in_words(expires_at)}"
                yield f"{name}{days}", f"The {which} {when}. Calls to the partner fail without a valid one."
