"""What the policy is told of partners: their terms, their routes, and which are unavailable."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from partners.terms import Terms
from payouts.policy.snapshot import Payout, Transfer

Corridor = tuple[str, str, str]  # country, currency, method


class Route(Struct, frozen=True):
    partner: str
    provider: str = ""  # empty takes any
    provider_code: str = ""
    priority: int = 1
    needs_provider: bool = False


class Offer(Struct, frozen=True):
    """A partner that can take a payout, and its name for the payout's provider."""

    partner: str
    provider_code: str = ""
    priority: int = 1


class World(Struct, frozen=True):
    installation: str
    terms: Mapping[str, Terms]
    routes: Mapping[Corridor, Sequence[Route]]
    unavailable: frozenset[str] = frozenset()

    def can_check(self, transfers: Iterable[Transfer]) -> bool:
        return all(self.terms[each.partner].can_check for each in transfers)

    def offers(self, payout: Payout) -> list[Offer]:
        """One for each partner. Its route for the very provider comes before its route for any."""
        recipient, offers = payout.recipient, dict[str, Offer]()
        for route in self.routes.get((recipient.country, payout.currency, recipient.method), ()):
            code = route.provider_code or recipient.provider
            if payout.pinned_partner not in ("", route.partner) or (route.needs_provider and not code):
                continue
            if route.provider.casefold() == recipient.provider.casefold() or not (
                route.provider or route.partner in offers
            ):
                offers[route.partner] = Offer(route.partner, code, route.priority)
        return list(offers.values())
