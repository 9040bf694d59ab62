"""Past traffic for the SLA's tests, and reading its pages."""

import itertools
from datetime import timedelta

from payouts.sla.rollup import count_changes
from project.devtools.harness import payout
from tests.support.desk import observation

PAID, ACCEPTED = {"verdict": "paid"}, {"verdict": "accepted"}
DOWN = {"verdict": "never_sent", "code": "partner_outage"}
UGANDA = {"currency": "UGX", "amount": "5000", "recipient": {"country": "UG", "method": "bank", "account": "1"}}

_numbers = itertools.count(1)


def failed(code):
    return {"verdict": "failed", "code": code}


def transfer(at, *story, partner="main", ms=200, **changes):
    """The observations of one transfer. The story is its send's reply, and then (seconds later, a check's reply)."""
    number, (send, *checks) = next(_numbers), story
    common = {"number": number, "partner": partner, "payout": payout(number, "theirs") | changes, "duration_ms": ms}
    return [
        observation("send", send, at=at, **common),
        *(
            observation("check", reply, at=at + timedelta(seconds=after), **common | {"duration_ms": 0})
            for after, reply in checks
        ),
    ]


def many(count, at, *story, apart=timedelta(seconds=1), **more):
    return [each for number in range(count) for each in transfer(at + number * apart, *story, **more)]


def report(desk, *lists):
    observations = [each for observations in lists for each in observations]
    for start in range(0, len(observations), 1000):
        assert {result["status"] for result in desk.observe(*observations[start : start + 1000])} == {201}
    count_changes()


def panel(person, path, name, **query):
    return next(each for each in person.get(path, query).context["panels"] if each.name == name)


def column(person, path, name, heading="This period", **query):
    """What a panel shows under a heading, by each row's name."""
    shown = panel(person, path, name, **query)
    return {row[0].text: row[shown.headings.index(heading)].text for row in shown.rows if len(row) > 1}
