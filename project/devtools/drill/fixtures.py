"""The drill's partners and payouts. Each payout has a recipient of its own, so the vendors' books can be read alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from partners.adapters.registry import ADAPTERS
from partners.sandbox.statements import Layout
from partners.sandbox.twins import TWINS, pawapay
from partners.sandbox.vendor import Sample, Vendor
from project.devtools.drill import timing

NUMBER_DIGITS = 6  # the end of a recipient's account is the payout's number
MAX_PAYOUTS = 900_000  # in the storm. The numbers above are for all other payouts.
AMOUNTS = 997  # so that a line with no reference can be told by its amount

_SETTINGS = {
    "timeout_seconds": timing.TIMEOUT,
    "check_after_seconds": list(timing.CHECK_AFTER),
    "resend_after_seconds": timing.RESEND_AFTER,
    "overdue_after_seconds": timing.OVERDUE_AFTER,
    "rate_limit_wait_seconds": 1,
    "statement_lag_seconds": 0,
    "max_in_flight": 30,
    "max_per_second": 1000,
}
_QUICK = {
    "timeout_seconds": 1,
    "check_after_seconds": [*[0.2] * 9, 1],  # some payouts stay in doubt until the drill ends
    "resend_after_seconds": 0.1,
    "not_found_final_seconds": None,
    "max_per_second": None,
}
_FOR_CALLBACKS = {"pawapay": {"callback_public_key": pawapay.PUBLIC_KEY}, "mtn_momo": {"callback_host": "127.0.0.1"}}


@dataclass(frozen=True)
class SandboxAccount:
    """At a twin, and the partner that we have for it."""

    slug: str
    twin: type[Vendor]
    priorities: Mapping[str, int]  # by the provider that callers name
    layout: Layout
    settings: Mapping[str, object] = field(default_factory=dict)

    def partner(self, sandbox: str) -> dict[str, Any]:
        """As the partners file has it."""
        twin, sample = self.twin, self.twin.sample
        has_deadline = ADAPTERS[twin.name].defaults.not_found_final_seconds is not None
        route = _corridor(sample) | {"provider_code": sample.provider_code}
        return {
            "slug": self.slug,
            "adapter": twin.name,
            "base_url": f"{sandbox}/{twin.name}/{self.slug}",
            "credentials": {**twin.credentials, **_FOR_CALLBACKS.get(twin.name, {})},
            "options": dict(twin.options),
            "rule": [dict(rule) for rule in twin.rules],
            "route": [route | {"provider": name, "priority": place} for name, place in self.priorities.items()],
            "not_found_final_seconds": timing.NOT_FOUND_FINAL if has_deadline else None,
            **_SETTINGS,
            **self.settings,
        }

    def order(self, number: int) -> dict[str, Any]:
        """A payout whose first choice it is."""
        return order(number, self.twin, self.slug)


def quick_account(slug: str, twin: type[Vendor], provider: str = "", **settings: object) -> SandboxAccount:
    """For a scripted situation. With a provider, it is the fallback of the account that has that name."""
    return SandboxAccount(slug, twin, {provider or slug: 1 + bool(provider)}, twin.layout, _QUICK | settings)


def storm_accounts() -> Iterator[SandboxAccount]:
    """Two at each twin. A payout falls back on another vendor with its corridor, and then on the spare account."""
    for name, twin in TWINS.items():
        rivals = [other for other, each in TWINS.items() if _corridor(each.sample) == _corridor(twin.sample)]
        yield SandboxAccount(name, twin, dict.fromkeys(rivals, 2) | {name: 1}, twin.layout)
        yield SandboxAccount(f"{name}-spare", twin, {name: 3}, Layout.CAMT)


WATCHED_IN_STORM = SandboxAccount("watched-in-storm", pawapay.PawaPay, {"watched-in-storm": 1}, Layout.PAWAPAY)


def storm_twin(number: int) -> type[Vendor]:
    """The payout's first choice."""
    return list(TWINS.values())[number % len(TWINS)]


def storm_order(number: int) -> dict[str, Any]:
    return order(number, storm_twin(number), storm_twin(number).name)


def order(number: int, twin: type[Vendor], provider: str) -> dict[str, Any]:
    sample = twin.sample
    recipient = {
        "name": "Amani Mfano",
        "country": sample.country,
        "method": sample.method,
        "account": f"{sample.account[:-NUMBER_DIGITS]}{number:0{NUMBER_DIGITS}}",
        "provider": provider,
        "details": dict(sample.details),
    }
    amount = Decimal(sample.amount) + number % AMOUNTS
    return {"reference": f"drill-{number}", "amount": str(amount), "currency": sample.currency, "recipient": recipient}


def number_of(account: str) -> int:
    return int(account[-NUMBER_DIGITS:])


def _corridor(sample: Sample) -> dict[str, str]:
    return {"country": sample.country, "currency": sample.currency, "method": sample.method}
