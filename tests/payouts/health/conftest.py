import itertools
from datetime import timedelta

import pytest

from payouts.base import clock
from payouts.sla.rollup import count_changes
from tests.support.desk import observation

PAID, ACCEPTED = {"verdict": "paid"}, {"verdict": "accepted"}
OUTAGE = {"verdict": "refused", "code": "partner_outage"}


@pytest.fixture
def report(desk):
    """Reports a send of each of some new payouts, and perhaps a later word on it."""
    numbers = itertools.count(1)

    def report(partner, provider, reply, count=6, *, ago=0, then=None, sends=1, **changes):
        at, sent = clock.now() - timedelta(seconds=ago), []
        for number in itertools.islice(numbers, count):
            for kind, said in [*[("send", reply)] * sends, *([("callback", then)] if then else [])]:
                at += timedelta(microseconds=1)
                sent.append(observation(kind, said, number=number, at=at, partner=partner, **changes))
                sent[-1]["payout"]["recipient"]["provider"] = provider
        assert {each["status"] for each in desk.observe(*sent)} <= {200, 201}
        count_changes()

    return report


def board(desk, **filters):
    rows = desk.get("/health", **filters)["results"]
    return {f"{row['partner']} {row['provider']}": (row["status"], row["cause"]) for row in rows}
