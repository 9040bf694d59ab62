"""Which alerts reach no channel, and whether a change makes a channel hear less."""

from collections.abc import Iterable
from typing import NamedTuple

from partners.models import Partner
from payouts.models import Alert, Channel
from payouts.policy.states import AlertKind


class UnheardKind(NamedTuple):
    kind: AlertKind
    partners: list[Partner]  # empty where nobody is told of it at all


def unheard_kinds(channels: Iterable[Channel]) -> list[UnheardKind]:
    """The kinds that no channel takes, or that none takes for some partners."""
    partners, unheard = list(Partner.objects.all()), []
    for kind in AlertKind:
        taking = [channel for channel in channels if channel.takes_kind(kind)]
        if any(not channel.partners for channel in taking):
            continue
        if not (taking and kind.is_about_a_partner):
            unheard.append(UnheardKind(kind, []))
        elif left := [each for each in partners if not any(channel.takes_partner(each.slug) for channel in taking)]:
            unheard.append(UnheardKind(kind, left))
    return unheard


def reaches_nobody(alert: Alert, channels: Iterable[Channel]) -> bool:
    return not any(each.takes_kind(alert.what) and each.takes_partner(alert.partner_id) for each in channels)


def hears_less(before: Channel, after: Channel) -> bool:
    """A list in place of "all" is less even if it names all there are, since more will come."""
    kinds = [kind for kind in AlertKind if before.takes_kind(kind)]
    has_digest = before.enabled and before.digest_hour is not None
    return bool(kinds or has_digest) and (
        before.encrypted_credentials != after.encrypted_credentials  # another address may lead nowhere
        or not after.enabled
        or not all(map(after.takes_kind, kinds))
        or _is_narrower(before.kinds, after.kinds)
        or _is_narrower(before.partners, after.partners)
        or (has_digest and after.digest_hour is None)
    )


def _is_narrower(before: list[str], after: list[str]) -> bool:
    return bool(after) and not (before and set(before) <= set(after))
