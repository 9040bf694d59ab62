"""Countries, currencies and the corridors that they make, and amounts in a currency's own decimals."""

from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import iso4217
import pycountry

# Digits after the point. Gold, drawing rights and the like have none, and are not currencies to pay in.
EXPONENTS: dict[str, int] = {each.code: each.exponent for each in iso4217.Currency if each.exponent is not None}
# The codes that ISO 4217 has withdrawn since 2000, by their digits. Old records have them, and no new order may.
_WITHDRAWN = {
    0: "BEF BYR ESP GRD ITL LUF MGF PTE TRL",
    2: "AFA ANG ATS AZM BGN CSD CUC CYP DEM EEK FIM FRF GHC GWP HRK IEP LTL LVL MRO MTL MZM NLG ROL SDD SIT SKK SLL "
    "SRG STD TMM VEB VEF YUM ZMK ZWD ZWL ZWN ZWR",
}
RECORDED_EXPONENTS = {code: digits for digits, codes in _WITHDRAWN.items() for code in codes.split()} | EXPONENTS


class Corridor(NamedTuple):
    """Where, in what and how a recipient is paid."""

    country: str
    currency: str
    method: str


def currency_code(text: str, *, may_be_withdrawn: bool = False) -> str:
    code = text.strip().upper()
    if code not in (RECORDED_EXPONENTS if may_be_withdrawn else EXPONENTS):
        raise ValueError("Not an ISO 4217 currency code, such as ZMW.")
    return code


def country_code(text: str) -> str:
    code = text.strip().upper()
    if code not in _countries():
        with suppress(LookupError):  # no country has such a name either
            meant = pycountry.countries.lookup(code)
            raise ValueError(f"Give the two-letter code: {meant.alpha_2} for {meant.name}.")
        raise ValueError("Not an ISO 3166 two-letter country code, such as ZM.")
    return code


def named_country(text: str) -> str:
    """The code of a country that a person gave by its code or its name."""
    try:
        return str(pycountry.countries.lookup(text.strip()).alpha_2)
    except LookupError:
        raise ValueError("Give a country's name or its two-letter code, such as Zambia or ZM.") from None


def country_name(code: str) -> str:
    country = pycountry.countries.get(alpha_2=code) if code else None
    return str(getattr(country, "common_name", country.name)) if country else code


def currency_name(code: str) -> str:
    """Such as Zambian Kwacha. Empty for one that is withdrawn."""
    currency = pycountry.currencies.get(alpha_3=code)
    return str(currency.name) if currency else ""


def in_decimals(amount: Decimal, currency: str) -> Decimal:
    """With the currency's own number of decimals, unless that would round it."""
    usual = Decimal(f"{amount:z.{RECORDED_EXPONENTS.get(currency, 2)}f}")
    return usual if usual == amount else amount.normalize()


def minor_unit(currency: str) -> Decimal:
    return Decimal(1).scaleb(-RECORDED_EXPONENTS.get(currency, 2))


def money_words(amount: Decimal, currency: str) -> str:
    return f"{in_decimals(amount, currency):,f} {currency}"


@cache
def _countries() -> frozenset[str]:
    return frozenset(country.alpha_2 for country in pycountry.countries)
