"""Alerts before a partner's client certificate, or the authority that we trust for it, expires."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from partners import transport
from partners.errors import PartnerError
from partners.profiles import Profile
from payouts.alerts.incidents import Condition, keep_open, still_open
from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.models import Alert
from payouts.policy.states import AlertKind

_KIND = AlertKind.CERTIFICATE_EXPIRING
WARNING_DAYS = (0, 7, 30)  # people are told again at each, since renewing may be left for later


def check_certificates(profiles: Mapping[str, Profile]) -> None:
    keep_open([_KIND], [condition for profile in profiles.values() for condition in _conditions(profile)])


def _conditions(profile: Profile) -> Iterator[Condition]:
    try:
        expiries = transport.expiries(profile.credentials)
    except PartnerError:  # credentials that cannot be read do not show that a certificate was replaced
        yield from still_open(Alert.objects.filter(kind=_KIND, partner=profile.slug))
        return
    for name, expires_at in expiries.items():
        left = expires_at - clock.now()
        if (days := next((each for each in WARNING_DAYS if left <= timedelta(days=each)), None)) is not None:
            which = "client certificate" if name == transport.CERTIFICATE.name else "CA certificate"
            when = f"{'expires' if days else 'expired'} on {day_in_words(expires_at)}"
            message = f"The {which} {when}. Calls to the partner fail without a valid one."
            yield Condition(_KIND, profile.slug, message, f"{name}{days}")
