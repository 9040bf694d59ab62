"""The made-up company's partners, their contracts and its payouts. Amounts are in minor units."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from fractions import Fraction
from random import Random
from typing import NamedTuple

FIRST_NAMES = ["Amani", "Chanda", "Grace", "Joseph", "Mutinta", "Nakato", "Okello", "Thandiwe", "Wanjiru", "Yusuf"]
LAST_NAMES = ["Banda", "Kamau", "Mfano", "Mugisha", "Mwale", "Namukasa", "Ochieng", "Phiri", "Tembo", "Wekesa"]


class Contract(NamedTuple):
    slug: str
    name: str
    country: str
    currency: str
    account_prefix: str
    share: float  # of the payouts
    amounts: range
    tariff: str  # as the partners file has it
    fee: Callable[[int], Fraction]  # the same, before it is rounded
    wrong_fee: Callable[[int], Fraction]  # what the partner charges late in the month
    is_charged_on_failure: bool
    has_fee_rows: bool  # and no column of fees


def _banded_fee(amount: int) -> Fraction:
    return Fraction(500 if amount <= 50_000 else 1_000 if amount <= 250_000 else Fraction(amount, 200))


ZAMBEZI = Contract(
    *("zambezi", "Zambezi Pay", "ZM", "ZMW", "+26076"),
    share=0.9,
    amounts=range(50_00, 4_000_00, 50),
    tariff='percent = "1"',
    fee=lambda amount: Fraction(amount, 100),
    wrong_fee=lambda amount: Fraction(amount * 15, 1000),
    is_charged_on_failure=False,
    has_fee_rows=False,
)
NILE = Contract(
    *("nile", "Nile Money", "UG", "UGX", "+25677"),
    share=0.1,
    amounts=range(10_000, 500_000, 2_500),  # which has the bands' edges
    tariff='bands = [{ up_to = "50000", fixed = "500" }, { up_to = "250000", fixed = "1000" }, { percent = "0.5" }]',
    fee=_banded_fee,
    wrong_fee=_banded_fee,
    is_charged_on_failure=True,
    has_fee_rows=True,
)
CONTRACTS = [ZAMBEZI, NILE]


@dataclass(slots=True)
class SamplePayout:
    reference: str
    amount: int
    currency: str
    partner: str
    sent_at: datetime
    name: str
    account: str = ""


def made_up_name(random: Random) -> str:
    return f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"


def written(amount: int, currency: str) -> str:
    if currency == "UGX":
        return str(amount)
    return f"{'-' * (amount < 0)}{abs(amount) // 100}.{abs(amount) % 100:02}"


def partners_file(since: date) -> str:
    return "\n".join(
        f"""[[partner]]
slug = "{each.slug}"
name = "{each.name}"
adapter = "none"

[[partner.tariff]]
currency = "{each.currency}"
since = {since}
{each.tariff}
charged_on_failure = {str(each.is_charged_on_failure).lower()}
"""
        for each in CONTRACTS
    )
