"""Which wallets we have at each partner, and making their balances due."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from django.db.models import F, QuerySet
from django.db.models.functions import Least

from partners.adapters.base import CallingAdapter
from partners.models import Route
from partners.profiles import Profile
from payouts.base import clock
from payouts.base.calendar import Span
from payouts.jobs.queues import wake_dispatchers
from payouts.models import Balance, FloatHold, Payout, Sum
from payouts.policy.states import Outcome
from payouts.sla.measures import VALUE

LATELY = timedelta(days=7)


class WalletKey(NamedTuple):
    partner: str
    currency: str
    country: str  # empty where the partner has one balance for all countries

    @classmethod
    def paying(cls, profile: Profile, currency: str, country: str) -> Self:
        is_apart = isinstance(profile.adapter, CallingAdapter) and profile.adapter.balance_is_per_country
        return cls(profile.slug, currency, country if is_apart else "")

    @classmethod
    def of(cls, row: Balance | FloatHold) -> Self:
        return cls(row.partner_id, row.currency, row.country)

    def __str__(self) -> str:
        return f"{self.currency} in {self.country}" if self.country else self.currency


Wallets = dict[WalletKey, list[str]]  # each with the countries that it pays in


def payouts_of(key: WalletKey) -> QuerySet[Payout]:
    """Those that we send from it."""
    payouts = Payout.objects.filter(partner=key.partner, currency=key.currency, watched=False)
    return payouts.filter(recipient__country=key.country) if key.country else payouts


def wallets_at(profiles: Mapping[str, Profile]) -> Wallets:
    """Those that a route pays from, that have lately paid, or that are held."""
    paid = Sum.objects.filter(
        measure=VALUE.name, span=Span.DAY, start__gt=clock.now() - LATELY, key__startswith=f"{Outcome.PAID}:"
    )
    wallets: Wallets = {}
    for rows in (Route.objects.all(), paid, FloatHold.objects.all()):
        corridors = rows.filter(partner__in=profiles).values_list("partner", "currency", "country")
        for slug, currency, country in corridors.order_by("country").distinct():
            countries = wallets.setdefault(WalletKey.paying(profiles[slug], currency, country), [])
            if country and country not in countries:
                countries.append(country)
    return dict(sorted(wallets.items()))


def keep_balances(profiles: Mapping[str, Profile]) -> None:
    """Gives each wallet of these partners a balance to be asked for, where the partner can be called."""
    wallets = wallets_at({slug: profile for slug, profile in profiles.items() if profile.settings.can_check})
    stored = {WalletKey.of(each): each for each in Balance.objects.filter(partner__in=profiles)}
    Balance.objects.filter(id__in=[each.id for key, each in stored.items() if key not in wallets]).delete()
    for key, countries in wallets.items():
        if key not in stored:
            add_balance(key, countries[0] if countries else "")
        elif countries and stored[key].asked_for != countries[0]:
            Balance.objects.filter(id=stored[key].id).update(asked_for=countries[0])
    ask_soon(key for key, each in stored.items() if each.asked_at and each.asked_at < profiles[key.partner].changed_at)


def add_balance(key: WalletKey, asked_for: str) -> None:
    now, (slug, currency, country) = clock.now(), key
    balance = Balance(
        partner_id=slug, currency=currency, country=country, asked_for=asked_for, created_at=now, due_at=now
    )
    Balance.objects.bulk_create([balance], ignore_conflicts=True)


def ask_soon(keys: Iterable[WalletKey], at: datetime | None = None) -> None:
    for key in keys:
        Balance.objects.filter(**key._asdict()).update(due_at=Least(F("due_at"), at or clock.now()))
        wake_dispatchers()


def ask_for_all(profiles: Mapping[str, Profile]) -> None:
    keep_balances(profiles)
    ask_soon(map(WalletKey.of, Balance.objects.filter(partner__in=profiles)))
