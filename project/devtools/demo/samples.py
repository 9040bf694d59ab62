"""Made-up payouts."""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from partners.sandbox.twins import TWINS
from project.devtools.demo.vendors import SMALL_PARTNERS, SmallPartner

FIRST_NAMES = ["Amani", "Chanda", "Grace", "Joseph", "Mutinta", "Nakato", "Okello", "Thandiwe", "Wanjiru", "Yusuf"]
LAST_NAMES = ["Banda", "Kamau", "Mfano", "Mugisha", "Mwale", "Namukasa", "Ochieng", "Phiri", "Tembo", "Wekesa"]
NARRATIONS = ["Family support", "School fees", "Salary", "Rent", "Supplier invoice"]


class Corridor(NamedTuple):
    country: str
    currency: str
    method: str
    provider: str
    account_prefix: str
    step: int  # amounts are multiples of this
    details: Mapping[str, str] = {}


def _corridor_of(partner: SmallPartner) -> Corridor:
    sample = TWINS[partner.adapter].sample
    where = sample.country, sample.currency, sample.method
    return Corridor(*where, partner.provider, partner.account_prefix, partner.step, sample.details)


CORRIDORS = {
    "pawapay-zm": Corridor("ZM", "ZMW", "mobile_money", "mtn", "+26076", 25),
    "mtn-ug": Corridor("UG", "UGX", "mobile_money", "mtn", "+25677", 5000),
    "pawapay-ke": Corridor("KE", "KES", "mobile_money", "mpesa", "+25470", 150),
    "lakeside-bank": Corridor("KE", "KES", "bank", "lakeside", "00120", 1000),
    **{partner.slug: _corridor_of(partner) for partner in SMALL_PARTNERS},
}


def sample_payout(random: Random, partner: str, reference: str) -> dict[str, Any]:
    corridor = CORRIDORS[partner]
    return {
        "reference": reference,
        "amount": str(corridor.step * random.randint(2, 90)),
        "currency": corridor.currency,
        "narration": random.choice(NARRATIONS),
        "metadata": {"order": reference.upper(), "cost_centre": corridor.country},
        "sender": {"id": f"customer-{random.randrange(1000, 1400)}", "name": _name(random)},
        "recipient": {
            "name": _name(random),
            "country": corridor.country,
            "method": corridor.method,
            "account": f"{corridor.account_prefix}{random.randrange(10**7):07}",
            "provider": corridor.provider,
            "details": dict(corridor.details),
        },
    }


def _name(random: Random) -> str:
    return f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"
