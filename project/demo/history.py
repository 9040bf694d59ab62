"""A week of a sender's logs, as `importobservations` takes them."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from uuid import UUID

from project.demo.samples import sample_payout

PAYOUTS_PER_PARTNER = 400
PERIOD = timedelta(days=6, hours=20)

# Each story is the sender's readings of one transfer: kind, verdict and code.
Story = tuple[tuple[str, str, str | None], ...]
_PAID: Story = (("send", "accepted", None), ("check", "paid", None))
_TIMED_OUT: Story = (("send", "unknown", "timeout"), ("check", "paid", None))
_OUTAGE: Story = (("send", "never_sent", "partner_outage"), *_PAID)
_THROTTLED: Story = (("send", "refused", "rate_limit"), ("check", "not_found", None), *_PAID)
_STRANGE: Story = (("send", "unknown", "unrecognised"), ("check", "paid", None))
_DECLINED: Story = (("send", "accepted", None), ("check", "failed", "declined"))
_NO_ACCOUNT: Story = (("send", "accepted", None), ("check", "failed", "invalid_account"))
_NO_ANSWER: Story = (("send", "unknown", "timeout"),)

_WEIGHTS: dict[str, dict[Story, float]] = {
    "pawapay-zm": {_PAID: 97, _TIMED_OUT: 0.7, _OUTAGE: 0.5, _THROTTLED: 1, _DECLINED: 0.8},
    "mtn-ug": {_PAID: 91, _TIMED_OUT: 2.5, _OUTAGE: 4, _STRANGE: 1, _DECLINED: 1, _NO_ACCOUNT: 0.5},
    "pawapay-ke": {_PAID: 97, _TIMED_OUT: 1, _THROTTLED: 1.5, _DECLINED: 0.5},
    "lakeside-bank": {_PAID: 96.5, _OUTAGE: 1.5, _NO_ANSWER: 1.2, _NO_ACCOUNT: 0.8},
}

# Last night the bank, which cannot be checked, was down for half an hour.
OUTAGE_BEGAN, OUTAGE_LASTED = timedelta(hours=9), timedelta(minutes=30)
_BAD_GATEWAY: Story = (("send", "unknown", "partner_outage"),)
_BAD_GATEWAY_REPLY = {"status": 502, "body": "<html><body><h1>502 Bad Gateway</h1></body></html>"}
_IN_THE_OUTAGE = [_BAD_GATEWAY] * 140 + [_NO_ANSWER] * 35


def history_lines(now: datetime) -> Iterator[str]:
    random = Random(1)
    for partner, weights in _WEIGHTS.items():
        for number, story in enumerate(random.choices(list(weights), list(weights.values()), k=PAYOUTS_PER_PARTNER)):
            yield from _tell(story, partner, number, now - timedelta(hours=1) - PERIOD * random.random(), random)
    for number, story in enumerate(_IN_THE_OUTAGE, PAYOUTS_PER_PARTNER):
        yield from _tell(story, "lakeside-bank", number, now - OUTAGE_BEGAN + OUTAGE_LASTED * random.random(), random)


def _tell(story: Story, partner: str, number: int, at: datetime, random: Random) -> Iterator[str]:
    payout = sample_payout(random, partner, f"{partner.split('-')[1]}-{70_000 + number}")
    transfer = str(UUID(int=random.getrandbits(128), version=4))
    for step, (kind, verdict, code) in enumerate(story):
        observation = {
            "id": f"{payout['reference']}/{step}",
            "payout": payout,
            "partner": partner,
            "transfer": transfer,
            "kind": kind,
            "at": (at + timedelta(seconds=40 * step)).isoformat(),
            "duration_ms": 30_000 if code == "timeout" else random.randint(180, 900),
            "reply": _BAD_GATEWAY_REPLY if story is _BAD_GATEWAY else {"verdict": verdict, "code": code},
        }
        yield json.dumps(observation)
