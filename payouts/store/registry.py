"""The partners as they are now: what is needed to call them, and what the policy is told of them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import NamedTuple, cast

import msgspec
from django.db.models import QuerySet
from django.utils.functional import SimpleLazyObject

from partners import models as partner_models
from partners.adapters.base import Adapter, Demands
from partners.codes import Corridor
from partners.models import Partner
from partners.profiles import Profile, destination_of, profile_of
from payouts.base import clock
from payouts.base.networks import PartnerNetwork
from payouts.models import (
    BreakerState,
    CanaryCheck,
    Installation,
    PartnerThrottle,
    Payout,
    SlaSumsState,
    Transfer,
    UsedCredentials,
)
from payouts.policy.canaries import CanaryHistory, CanaryOutcome
from payouts.policy.context import DatabaseStart, PolicyContext, Recovery, Route, WrittenWord
from payouts.policy.states import NOT_OVER, State

DATABASE_START = "(extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint"

# Most requests and jobs load the registry, and the ORM would take longer to build these than to run them.
_INSTALLATION = f"""
    SELECT *, {DATABASE_START} AS started,
        ARRAY(SELECT partner_id FROM payouts_gate WHERE breaker = '{BreakerState.OPEN}') AS down,
        (SELECT coalesce(json_agg(json_build_array(partner, country, currency, method, provider, trying)), '[]')
            FROM payouts_networkoutage WHERE is_open AND hold_until > %s AND NOT wants_trial) AS down_networks
    FROM payouts_installation
"""
_PARTNERS = "SELECT * FROM partners_partner ORDER BY slug"
_ROUTES = "SELECT * FROM partners_route WHERE partner_id = ANY(%s) ORDER BY priority, partner_id, provider DESC"


class PartnerRegistry(NamedTuple):
    profiles: dict[str, Profile]
    context: PolicyContext


def load_registry() -> PartnerRegistry:
    [installation] = Installation.objects.raw(_INSTALLATION, [clock.now()])
    started, down, down_networks = attrgetter("started", "down", "down_networks")(installation)
    partners = list(Partner.objects.raw(_PARTNERS))
    stored = list(partner_models.Route.objects.raw(_ROUTES, [[each.slug for each in partners]]))
    by_partner = defaultdict[str, list[partner_models.Route]](list)
    for route in stored:
        by_partner[route.partner_id].append(route)
    profiles = {
        each.slug: profile_of(each, all_paused=installation.paused, routes=by_partner[each.slug]) for each in partners
    }
    routes = defaultdict[Corridor, list[Route]](list)
    for route in stored:
        adapter, corridor = profiles[route.partner_id].adapter, Corridor(route.country, route.currency, route.method)
        if adapter.objection(destination_of(route), profiles[route.partner_id].destinations):
            continue
        if (demands := _demands(adapter, corridor)) is not None:
            routes[corridor].append(_route(route, adapter, demands))
    context = PolicyContext(
        installation=str(installation.identity),
        settings={slug: profile.settings for slug, profile in profiles.items()},
        routes=dict(routes),
        unavailable=frozenset([*down, *(slug for slug, profile in profiles.items() if profile.paused)]),
        down_networks={PartnerNetwork(*key): frozenset(on_trial) for *key, on_trial in down_networks},
        clock=clock.state,
        canaries=cast(dict[str, CanaryHistory], SimpleLazyObject(_canary_histories)),  # which ordering never needs
        sequence_floor=installation.sequence_floor,
        recovery=_recovery(installation, profiles),
        database_start=_database_start(installation, started, profiles),
    )
    return PartnerRegistry(profiles, context)


def create_installation() -> None:
    Installation.objects.get_or_create()
    SlaSumsState.objects.get_or_create()


def live_transfers(partner: Partner) -> int:
    return Transfer.objects.filter(
        partner=partner, payout__state__in=[State.SENDING, State.PENDING, State.UNSURE]
    ).count()


def stop_leasing(partner: Partner) -> None:
    """Until this transaction ends, so that no transfer opens between a count and the change that rests on it."""
    list(PartnerThrottle.objects.select_for_update().filter(partner=partner))


def object_to_repointing(partner: Partner, **_: object) -> str:
    stop_leasing(partner)
    count = live_transfers(partner)
    return f"Transfers may still be paid ({count}), and only the old account can confirm them." if count else ""


def partner_names() -> dict[str, str]:
    return {partner.slug: str(partner) for partner in Partner.objects.all()}


def awaiting_lookup() -> QuerySet[Payout]:
    return Payout.objects.filter(state__in=NOT_OVER, control__search__is_open=True)


def _canary_histories() -> dict[str, CanaryHistory]:
    used, answered = defaultdict[str, list[UsedCredentials]](list), defaultdict[str, list[CanaryCheck]](list)
    for credentials in UsedCredentials.objects.order_by("since", "id"):
        used[credentials.partner_id].append(credentials)
    for canary in CanaryCheck.objects.exclude(outcome=None):
        answered[canary.partner_id].append(canary)
    return {
        slug: CanaryHistory(
            tuple((each.fingerprint, each.since) for each in used[slug]),
            {each.key: CanaryOutcome(each.outcome or "") for each in answered[slug]},
            max((each.age_days for each in answered[slug] if each.outcome == CanaryOutcome.FOUND), default=0),
        )
        for slug in {*used, *answered}
    }


def _recovery(installation: Installation, profiles: dict[str, Profile]) -> Recovery | None:
    if installation.recovery_began_at is None:
        return None
    searched = [each for slug, each in profiles.items() if installation.is_searched(slug)]
    words = msgspec.convert(installation.partners_words, dict[str, WrittenWord])
    return Recovery(installation.recovery_began_at, installation.recovery_ended_at, _possible_partners(searched), words)


def _database_start(installation: Installation, started: int, profiles: dict[str, Profile]) -> DatabaseStart:
    possible_partners = _possible_partners(list(profiles.values()))
    if installation.database_start not in (None, started):  # and nothing has looked at this start yet
        return DatabaseStart(started, possible_partners, datetime.max.replace(tzinfo=UTC))
    head = str(installation.queue_head) if installation.queue_head else None
    return DatabaseStart(started, possible_partners, installation.repeats_until, head)


def _possible_partners(profiles: list[Profile]) -> Callable[[Corridor], list[str]]:
    @cache
    def possible_partners(corridor: Corridor) -> list[str]:
        askable = (each for each in profiles if each.settings.can_check)
        return [each.slug for each in askable if _demands(each.adapter, corridor) is not None]

    return possible_partners


def _demands(adapter: Adapter, corridor: Corridor) -> Demands | None:
    """None where the adapter does not pay there, which `demands` says by raising."""
    with suppress(ValueError):
        return adapter.demands(corridor) if corridor.method in adapter.methods else None
    return None


def _route(route: partner_models.Route, adapter: Adapter, demands: Demands) -> Route:
    requires = tuple(dict.fromkeys([*demands.details, *route.requires]))
    given = (route.partner_id, route.provider, route.provider_code, route.priority)
    return Route(*given, adapter.needs_provider, requires, demands.decimals)
