"""The one definition of "the same account", and those who go by it."""

import random
from collections import Counter

import polars as pl
import pytest

from payouts.base.accounts import AccountMatch, compare_accounts, endings_differ
from payouts.reconcile.matching import classify
from tests.support.story import Story

PHONE = "+260760000001"


@pytest.mark.parametrize(
    ("given", "ours", "grade"),
    [
        (PHONE, PHONE, "IDENTICAL"),
        ("260760000001", PHONE, "IDENTICAL"),
        ("amani@bank", "amani@bank", "IDENTICAL"),
        ("0760000001", PHONE, "EQUIVALENT"),
        ("tel:+260 (0)76 000-0001", PHONE, "EQUIVALENT"),
        (PHONE, "0760000001", "EQUIVALENT"),
        ("071234", "+68271234", "EQUIVALENT"),
        ("12345678", "0012345678", "EQUIVALENT"),
        ("gb29 nwbk 6016 1331 9268 19", "GB29NWBK60161331926819", "EQUIVALENT"),
        ("+256760000001", PHONE, "POSSIBLE"),
        ("+256760000001", "0760000001", "POSSIBLE"),
        ("2607****001", PHONE, "POSSIBLE"),
        ("2607******9", PHONE, "POSSIBLE"),
        ("FR1420041010050500013M02606", "0500013026", "POSSIBLE"),
        ("N/A", PHONE, "POSSIBLE"),
        ("260760000002", PHONE, "DIFFERENT"),
        ("2607****002", PHONE, "DIFFERENT"),
        ("2607****607", PHONE, "DIFFERENT"),
        ("GB29NWBK60161331926819", PHONE, "DIFFERENT"),
    ],
)
def test_each_spelling_has_its_grade(given, ours, grade):
    assert compare_accounts(given, ours, "ZM").name == grade


@pytest.mark.parametrize(
    ("account", "state"),
    [("0012", "paid"), ("+0012", "paid"), *((each, "unsure") for each in ("12", "00012", "00-12", "*012", "990012"))],
)
def test_a_partners_paid_is_believed_only_of_the_identical_account(account, state):
    assert Story().send("accepted").check("paid", account=account).state == state  # it was sent to 0012


def respelt(account, rng):
    at = rng.randrange(len(account) + 1)
    return rng.choice(
        [
            account,
            account[at:],
            account[:at] + rng.choice(["*", "•••", "#", "…", "xxx", "XX", "...", "..", " ", "-"]) + account[at + 2 :],
            account[:at] + rng.choice("0123456789 -(٣\n") + account[at + rng.randrange(2) :],
            rng.choice(["+", "0", "00", "+260", "256", "ZM84BANK"]) + account,
            account + rng.choice(["06", "@bank"]),
        ]
    )


def test_statements_tell_another_account_just_as_the_definition_does():
    rng, pairs = random.Random(1), []
    for _ in range(10_000):
        number = "".join(rng.choices("0123456789", k=rng.randrange(1, 13)))
        pairs.append((respelt(respelt(number, rng), rng), respelt(number, rng)))
    frame = pl.DataFrame(pairs, ["theirs", "ours"], orient="row")
    agrees = frame.select(classify.accounts_agree(pl.col("theirs"), pl.col("ours")).fill_null(True)).to_series()
    assert [pair for pair, agreed in zip(pairs, agrees, strict=True) if agreed == endings_differ(*pair)] == []
    grades = [compare_accounts(*pair) for pair in pairs]
    assert min(Counter(grades)[grade] for grade in AccountMatch) > 200
