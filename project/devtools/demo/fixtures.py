"""The demo's corridors, its smaller partners (one for each of the other vendors), and made-up payouts."""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from partners.partners_file import Table
from partners.sandbox.twins import TWINS
from partners.settings import DAY_SECONDS
from project.devtools.samples.company import made_up_name

NARRATIONS = ["Family support", "School fees", "Salary", "Rent", "Supplier invoice"]


class SmallPartner(NamedTuple):
    slug: str
    name: str
    adapter: str
    provider: str
    account_prefix: str
    step: int  # amounts are multiples of this
    reply_seconds: float  # the medians, in its history
    settle_seconds: float


SMALL_PARTNERS = [
    SmallPartner("daraja-ke", "M-Pesa Kenya", "mpesa", "mpesa", "+25471", 100, 0.45, 4),
    SmallPartner("airtel-ug", "Airtel Uganda", "airtel", "airtel", "+25675", 5000, 1.4, 2),
    SmallPartner("paystack-ng", "Paystack Nigeria", "paystack", "gtbank", "012", 2500, 0.6, 20),
    SmallPartner("flutterwave-ng", "Flutterwave Nigeria", "flutterwave", "access", "069", 2500, 0.9, 45),
    SmallPartner("xendit-ph", "Xendit Philippines", "xendit", "gcash", "+63917", 150, 0.3, 30),
    SmallPartner("razorpayx-in", "RazorpayX India", "razorpayx", "hdfc", "5010000", 500, 0.5, 12),
    SmallPartner("kestrel-gh", "Kestrel Pay Ghana", "http", "mtn", "+23324", 20, 0.4, 8),
]
LOW_ON_FLOAT = "xendit-ph"

_SETTINGS = {
    "timeout_seconds": 2,
    "check_after_seconds": [2, 3, 5, 30],
    "resend_after_seconds": 4,
    "overdue_after_seconds": 60,
    "sla_target_percent": 97,
    "sla_paid_percent": 90,
    "sla_paid_within_minutes": 10,
}
_PROVIDER_CODES = {"access": "044"}  # where it is not that of the twin's sample


class SampleCorridor(NamedTuple):
    country: str
    currency: str
    method: str
    provider: str
    account_prefix: str
    step: int  # amounts are multiples of this
    details: Mapping[str, str] = {}


def _corridor_of(partner: SmallPartner) -> SampleCorridor:
    sample = TWINS[partner.adapter].sample
    where = sample.country, sample.currency, sample.method
    return SampleCorridor(*where, partner.provider, partner.account_prefix, partner.step, sample.details)


CORRIDORS = {
    "pawapay-zm": SampleCorridor("ZM", "ZMW", "mobile_money", "mtn", "+26076", 25),
    "mtn-ug": SampleCorridor("UG", "UGX", "mobile_money", "mtn", "+25677", 5000),
    "pawapay-ke": SampleCorridor("KE", "KES", "mobile_money", "mpesa", "+25470", 150),
    "lakeside-bank": SampleCorridor("KE", "KES", "bank", "lakeside", "00120", 1000),
    **{partner.slug: _corridor_of(partner) for partner in SMALL_PARTNERS},
}


def partner_settings(partner: SmallPartner, sandbox: str) -> Table:
    """As a partners file would have it."""
    twin = TWINS[partner.adapter]
    corridor = {name: getattr(twin.sample, name) for name in ("country", "currency", "method")}
    provider_code = _PROVIDER_CODES.get(partner.provider, twin.sample.provider_code)
    return _SETTINGS | {
        "slug": partner.slug,
        "name": partner.name,
        "adapter": partner.adapter,
        "base_url": f"{sandbox}/{partner.adapter}/{partner.slug}",
        "credentials": dict(twin.credentials),
        "options": dict(twin.options),
        "float_warning_seconds": 3 * DAY_SECONDS if partner.slug == LOW_ON_FLOAT else None,
        "route": [corridor | {"provider": partner.provider, "provider_code": provider_code}],
        # Kestrel's failures are left unrecognised, for a visitor to write their rules.
        "rule": [dict(rule) for rule in twin.rules if rule["verdict"] != "failed"],
    }


def sample_payout(random: Random, partner: str, reference: str) -> dict[str, Any]:
    corridor = CORRIDORS[partner]
    return {
        "reference": reference,
        "amount": str(corridor.step * random.randint(2, 90)),
        "currency": corridor.currency,
        "narration": random.choice(NARRATIONS),
        "metadata": {"order": reference.upper(), "cost_centre": corridor.country},
        "sender": {"id": f"customer-{random.randrange(1000, 1400)}", "name": made_up_name(random)},
        "recipient": {
            "name": made_up_name(random),
            "country": corridor.country,
            "method": corridor.method,
            "account": f"{corridor.account_prefix}{random.randrange(10**7):07}",
            "provider": corridor.provider,
            "details": dict(corridor.details),
        },
    }
