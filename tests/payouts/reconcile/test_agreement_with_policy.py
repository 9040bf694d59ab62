"""Matching passes over the lines that plainly agree with us, for speed. The policy must find nothing in them either."""

from copy import copy
from datetime import timedelta
from decimal import Decimal
from functools import cache
from random import Random
from typing import NamedTuple
from uuid import UUID

import polars as pl
import pytest

from payouts.policy.states import PAYMENTS, LineStatus
from payouts.reconcile.matching import classify
from payouts.tables.amounts import AMOUNT
from tests.support.story import START, Story

pytestmark = pytest.mark.django_db

STORIES = {
    "paid": Story().send("accepted").check("paid"),
    "failed": Story().send("accepted").check("failed", "declined"),
    "dead letter": Story().send("accepted").check("failed", "invalid_account"),
    "refused": Story().send("refused", "invalid_account"),
    "pending": Story().send("accepted"),
    "unsure": Story().send("unknown", "timeout"),
    "returned": Story().send("accepted").check("paid").callback("returned"),
}
OURS = Decimal("250.50")


class Case(NamedTuple):
    story: str
    lines: list[dict]


def random_line(rng, kind):
    money = rng.choice(
        [
            *[(OURS, "ZMW", None, None)] * 6,
            (OURS - Decimal("0.01"), "ZMW", None, None),
            (OURS, "USD", None, None),
            (Decimal(10), "USD", OURS, "ZMW"),
            (Decimal(25), "USD", OURS, "ZMW"),
            (Decimal(10), "USD", OURS + 1, "ZMW"),
            (OURS + 5, "ZMW", OURS, "ZMW"),
            (OURS, "ZMW", Decimal(10), "USD"),
        ]
    )
    return dict(zip(("amount", "currency", "sent_amount", "sent_currency"), money, strict=True)) | {
        "kind": kind,
        "day": START.date() + timedelta(days=rng.randrange(2)),
        "is_other_account": kind in PAYMENTS and rng.random() < 0.1,
    }


@cache
def cases():
    rng, made = Random(1), []
    for _ in range(3000):
        usual = [rng.choice(PAYMENTS), rng.choice(["return", "refund"])][: rng.randint(1, 2)]
        kinds = usual if rng.random() < 0.6 else rng.choices(classify.OF_TRANSFERS, k=rng.randint(1, 3))
        lines = sorted((random_line(rng, str(kind)) for kind in kinds), key=lambda line: line["day"])
        made.append(Case(rng.choice(list(STORIES)), lines))
    return made


def passed_over():
    """For each case, whether matching keeps all of its lines from the policy."""
    rows = [
        line
        | {"payout_id": str(UUID(int=number)), "transfer_number": 1, "our_amount": OURS, "our_currency": "ZMW"}
        | {"outcome": STORIES[case.story].payout.transfer(1).milestones.outcome.value}
        | ({"amount": -line["amount"]} if line["kind"] in PAYMENTS else {})
        for number, case in enumerate(cases())
        for line in case.lines
    ]
    frame = pl.DataFrame(rows, schema_overrides=dict.fromkeys(["amount", "sent_amount", "our_amount"], AMOUNT))
    matched = classify.with_statuses(frame, "main").group_by("payout_id", maintain_order=True)
    return matched.agg((pl.col("status") == LineStatus.MATCHED).all())["status"].to_list()


def policy_finds_nothing(case):
    story = copy(before := STORIES[case.story])
    story.rows = []
    story.statements(*((line["kind"], {k: v for k, v in line.items() if k != "kind"}) for line in case.lines))
    is_quiet = not (story.discrepancies or story.alerts or story.events)
    is_unchanged = (story.state, story.payout.check_at) == (before.state, before.payout.check_at)
    return is_quiet and is_unchanged and set(story.statuses) == {LineStatus.MATCHED}


def wrongly_passed_over():
    return [
        case for case, passed in zip(cases(), passed_over(), strict=True) if passed and not policy_finds_nothing(case)
    ]


def test_the_policy_finds_nothing_in_what_matching_passes_over():
    assert wrongly_passed_over() == []
    passed = [case for case, passed in zip(cases(), passed_over(), strict=True) if passed]
    assert {(case.story, len(case.lines)) for case in passed} >= {("paid", 1), ("failed", 1), ("failed", 2)}


def test_the_two_agree_exactly_on_a_paid_transfers_one_payment():
    verdicts = {
        (passed, policy_finds_nothing(case))
        for case, passed in zip(cases(), passed_over(), strict=True)
        if case.story == "paid" and len(case.lines) == 1 and case.lines[0]["kind"] in PAYMENTS
    }
    assert verdicts == {(True, True), (False, False)}


def test_a_looser_match_is_noticed(monkeypatch):
    monkeypatch.setattr(classify, "_IS_OUR_AMOUNT", pl.col("amount").abs() == pl.col("our_amount"))  # in any currency
    assert wrongly_passed_over()
