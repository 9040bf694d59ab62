"""What the policy is told of partners: their settings, their routes, and which are unavailable."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from partners.codes import Corridor
from partners.settings import PartnerSettings
from payouts.base.networks import NO_NETWORK, PartnerNetwork, network_key
from payouts.base.timekeeping import ClockState
from payouts.policy.canaries import CanaryHistory
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import LostEnding


class Route(Struct, frozen=True):
    partner: str
    provider: str = ""  # empty takes any
    provider_code: str = ""
    priority: int = 1
    needs_provider: bool = False
    requires: tuple[str, ...] = ()  # such as `sender.name`, `recipient.details.ifsc` or `purpose`
    decimals: int | None = None  # where the partner takes fewer than the currency has

    def unmet(self, payout: Payout) -> dict[str, str]:
        """By field, why the payout cannot go this way."""
        problems = {name: "Is needed" for name in self.requires if not _has(payout, name)}
        if self.decimals is not None and payout.amount != round(payout.amount, self.decimals):
            problems["amount"] = f"Must have at most {self.decimals} decimals" if self.decimals else "Must be whole"
        return problems


class RouteOption(Struct, frozen=True):
    """A partner that can take a payout, and its name for the payout's provider."""

    partner: str
    provider_code: str = ""
    priority: int = 1


class WrittenWord(Struct, frozen=True):
    """What a partner has said, in writing, that it took since the backup. Two people vouch for it."""

    at: datetime
    references: frozenset[str] = frozenset()  # in lower case


class Recovery(Struct, frozen=True):
    """The latest. It outlasts its end, for the payouts that were there by then."""

    began_at: datetime
    ended_at: datetime | None
    possible_partners: Callable[[Corridor], Sequence[str]]  # that could have paid there, whatever their routes
    words: Mapping[str, WrittenWord] = {}
    endings: Mapping[str, LostEnding] = {}  # by reference; only the restore itself has them


class DatabaseStart(Struct, frozen=True):
    """The database's latest. Whatever puts old files in its place has to start it again."""

    id: int
    possible_partners: Callable[[Corridor], Sequence[str]]
    repeats_until: datetime | None = None  # until then, a new order may be one that the records have lost
    head: str | None = None  # the id of the last payout at the head of the queue, where more wait behind it
    silent: frozenset[str] = frozenset()  # the partners whose answers are not worth waiting for


class PolicyContext(Struct, frozen=True):
    installation: str
    settings: Mapping[str, PartnerSettings]
    routes: Mapping[Corridor, Sequence[Route]]
    unavailable: frozenset[str] = frozenset()
    sequence_floor: int = 0  # a restore raises it, since consumers have seen numbers that the records have lost
    recovery: Recovery | None = None
    clock: Callable[[], ClockState] = ClockState
    canaries: Mapping[str, CanaryHistory] = {}
    database_start: DatabaseStart | None = None
    down_networks: Mapping[PartnerNetwork, frozenset[str]] = {}  # each with the ids of the payouts on trial there

    @property
    def is_recovering(self) -> bool:
        return self.recovery is not None and self.recovery.ended_at is None

    def is_unavailable(self, partner: str, payout: Payout) -> bool:
        """For every payout, or for those to this one's network."""
        on_trial = self.down_networks.get(network_of(payout, partner)) if self.down_networks else None
        return partner in self.unavailable or (on_trial is not None and payout.id not in on_trial)

    def can_check(self, transfers: Iterable[Transfer]) -> bool:
        return all(self.settings[each.partner].can_check for each in transfers)

    def route_options(self, payout: Payout) -> list[RouteOption]:
        return [
            RouteOption(route.partner, route.provider_code or payout.recipient.provider, route.priority)
            for route in self.routes_for(payout)
            if not route.unmet(payout)
        ]

    def first_choice(self, payout: Payout) -> str | None:
        """The partner that it goes to while all are available."""
        options = self.route_options(payout)
        return min(options, key=lambda option: option.priority).partner if options else None

    def routes_for(self, payout: Payout) -> Iterable[Route]:
        """One for each partner. Its route for the very provider comes before its route for any."""
        recipient, routes = payout.recipient, dict[str, Route]()
        for route in self.routes.get(corridor_of(payout), ()):
            code = route.provider_code or recipient.provider
            if payout.pinned_partner not in ("", route.partner) or (route.needs_provider and not code):
                continue
            if route.provider.casefold() == recipient.provider.casefold() or not (
                route.provider or route.partner in routes
            ):
                routes[route.partner] = route
        return routes.values()


def corridor_of(payout: Payout) -> Corridor:
    return Corridor(payout.recipient.country, payout.currency, payout.recipient.method)


def network_of(payout: Payout, partner: str) -> PartnerNetwork:
    return PartnerNetwork(partner, *corridor_of(payout), network_key(payout.recipient.provider) or NO_NETWORK)


def _has(payout: Payout, name: str) -> bool:
    """Text that is not blank, or a number."""
    value: object = payout
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else getattr(value, part, None)
    return bool(value.strip()) if isinstance(value, str) else type(value) in (int, float)
