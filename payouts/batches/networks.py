"""Takes a network's name as people spell it: "MTN Zambia", "M-Pesa" or "Airtel Money"."""

from collections.abc import Iterable
from functools import lru_cache

import pycountry
from django.utils.text import get_text_list

from partners.codes import Corridor, country_name
from payouts.base.networks import network_name
from payouts.batches.given import bare_words
from payouts.policy.context import PolicyContext, Route

MAX_NAMED = 12

# They may follow a name, and add nothing to it. By method, since Zenith Mobile is not Zenith Bank.
_ENDINGS = {"mobile_money": ("mobile", "money", "momo", "cash", "wallet", "network"), "bank": ("bank",)}
_OF_A_COMPANY = ("plc", "ltd", "limited")
_OTHER_NAMES = {"safaricom": "mpesa", "safaricommpesa": "mpesa", "guarantytrust": "gt", "gtb": "gt", "gtbank": "gt"}


def as_routes_spell(text: str, corridor: Corridor, context: PolicyContext, *, tidies: bool) -> str:
    """A spelling that a route takes stays as it is, unless `tidies`. Even then, a vendor's own code does."""
    routes = context.routes.get(corridor, ())
    named = {route.provider.casefold() for route in routes}
    if text.casefold() in named or ("" in named and not tidies):
        return text
    core = _core(text, corridor)
    alike = [each for each in named if each and bare_name(each) == bare_name(text)]
    alike = alike or [each for each in named if each and _core(each, corridor) == core]
    if len(alike) == 1:
        return alike[0]
    is_passed_on = any(route.needs_provider and not (route.provider or route.provider_code) for route in routes)
    takes_any = "" in named or not context.routes
    return core if tidies and takes_any and not is_passed_on and corridor.method == "mobile_money" and core else text


def bare_name(text: str) -> str:
    return "".join(bare_words(text))


def network_choices(routes: Iterable[Route]) -> list[tuple[str, str]]:
    """Those that the routes name, each with its proper name."""
    return [(key, network_name(key)) for key in sorted({route.provider.casefold() for route in routes} - {""})]


def networks_in_words(routes: Iterable[Route]) -> str:
    """Such as "Airtel or MTN"."""
    names = [name for _, name in network_choices(routes)]
    if len(names) > MAX_NAMED:
        names[MAX_NAMED:] = [f"one of {len(names) - MAX_NAMED:,} more"]
    return str(get_text_list(list(names)))


def networks_by_corridor(context: PolicyContext) -> list[tuple[str, str]]:
    """For the upload page. A corridor that takes any network has no list."""
    return [
        (f"{country_name(corridor.country)}, {corridor.currency}", networks_in_words(routes))
        for corridor, routes in sorted(context.routes.items())
        if routes and all(route.provider for route in routes)
    ]


@lru_cache(1000)
def _core(text: str, corridor: Corridor) -> str:
    """Only the row's own country is dropped: MTN Uganda is no network of Zambia."""
    country, usual = corridor.country, (*_ENDINGS.get(corridor.method, ()), *_OF_A_COMPANY)
    found = pycountry.countries.get(alpha_2=country) if country else None
    of_country = (country, found.alpha_3, country_name(country)) if found else ()
    endings, words = [bare_words(each) for each in (*usual, *of_country)], bare_words(text)
    while ending := next((each for each in endings if len(each) < len(words) and words[-len(each) :] == each), None):
        del words[-len(ending) :]
    return _OTHER_NAMES.get(core := "".join(words), core)
