"""Float: the money that we keep at partners to pay from, in one wallet for each currency, and perhaps each country.

`wallets` knows which there are and reads their balances. `holds` keeps payouts back while one is dry, and lets them go.
`positions` works out, for a partner's page and the alert, how long the money will last and how much is missing.
"""

from typing import NamedTuple, Self

from django.db.models import QuerySet

from partners.adapters.base import CallingAdapter
from partners.profiles import Profile
from payouts.models import Balance, FloatHold, Payout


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


def payouts_of(key: WalletKey) -> QuerySet[Payout]:
    """Those that we send from it."""
    payouts = Payout.objects.filter(partner=key.partner, currency=key.currency, watched=False)
    return payouts.filter(recipient__country=key.country) if key.country else payouts
