"""How the demo's sandbox accounts behave: their faults, their callbacks and their balances."""

import asyncio
from collections.abc import Mapping
from decimal import Decimal

import msgspec
from django.conf import settings

from partners.sandbox.behaviour import Behaviour
from project.devtools.demo.samples import CORRIDORS
from project.devtools.demo.vendors import LOW_ON_FLOAT

WATCHED = "pawapay-ke"
TOP_UP_SECONDS = 600
# Balances, in the corridor's steps. A payout is 46 of them on average.
AMPLE_STEPS, LOW_STEPS = 400_000, 1_500

_CHANCES = {
    "drop_reply": 0.004,
    "slow_reply": 0.001,
    "html_502": 0.002,
    "lose_request": 0.001,
    "land_late": 0.001,
    "strange_status": 0.005,
    "rate_limit": 0.005,
    "lose_callback": 0.05,
    "glitch": 0.002,
    "no_such_account": 0.01,
    "recipient_limit": 0.005,
    "blocked": 0.005,
    "vanish": 0.003,
    "reverse": 0.002,
}
# Each account opens with a few faults, so that every queue has something in it within seconds.
_FIRST_FAULTS = {
    "pawapay-zm": ["drop_reply", "html_502", "recipient_limit", "none", "no_such_account", "land_late"],
    "mtn-ug": ["vanish", "no_such_account", "drop_reply", "none", "lose_request", "strange_status"],
    WATCHED: ["drop_reply", "none", "lose_request", "no_such_account", "html_502"],
    "mpesa-ke": ["none", "lose_callback"],
    "airtel-ug": ["none", "no_such_account"],
    "paystack-ng": ["none", "reverse"],
    "flutterwave-ng": ["none", "glitch"],
    "xendit-ph": ["none", "none"],
    "razorpayx-in": ["none", "no_such_account"],
    "kestrel-gh": ["no_such_account", "none", "recipient_limit", "no_such_account"],
}
# The watched sender would get its own, and Airtel makes none. MTN is given an address with each send.
_WITHOUT_AN_ADDRESS = (WATCHED, "airtel-ug", "mtn-ug")


def opening_behaviours() -> dict[str, Behaviour]:
    return {slug: msgspec.convert(_behaviour(slug), Behaviour) for slug in _FIRST_FAULTS}


async def keep_topped_up(behaviours: Mapping[str, Behaviour]) -> None:
    """As a treasurer would, so that the low float stays low, and none runs dry."""
    while True:
        await asyncio.sleep(TOP_UP_SECONDS)
        for slug, behaviour in behaviours.items():
            behaviour.balance = _balance(slug)


def _behaviour(slug: str) -> dict[str, object]:
    return {
        "sends": {"next": _FIRST_FAULTS[slug], "chances": _CHANCES},
        "reply_seconds": 0.2,
        "settle_seconds": 1,
        "late_seconds": 5,
        "balance": _balance(slug),
        "currency": CORRIDORS[slug].currency,
        "callback_url": "" if slug in _WITHOUT_AN_ADDRESS else f"{settings.PUBLIC_URL}/callbacks/{slug}/",
    }


def _balance(slug: str) -> Decimal:
    return Decimal(CORRIDORS[slug].step * (LOW_STEPS if slug == LOW_ON_FLOAT else AMPLE_STEPS))
