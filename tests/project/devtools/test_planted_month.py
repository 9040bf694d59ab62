"""History, statements, tariffs, the ledger and Money owed together, against a month whose losses are known."""

import json
from collections import Counter
from io import StringIO

import pytest
from django.core.management import call_command
from django.utils import timezone

from payouts.models import Discrepancy, FeeLine, StatementSection
from payouts.policy.states import LEDGER_KINDS
from project.devtools.samples.answer import expected_report, in_order
from project.devtools.samples.month import write_month

KINDS = {*LEDGER_KINDS, "paid_twice", "amount_mismatch", "returned", "paid_but_not_recorded", "fee_overcharged"}


def run(*arguments):
    call_command(*map(str, arguments), stdout=(printed := StringIO()), stderr=StringIO())
    return printed.getvalue()


def found():
    """Every finding that is open, with the payouts that it is about."""
    open_ = Discrepancy.objects.filter(closed_at=None).exclude(kind="fee_overcharged")
    findings = Counter((each.kind, each.ledger_reference or getattr(each.payout, "reference", "")) for each in open_)
    fees = FeeLine.objects.filter(excess__gt=0).values_list("payout__reference", flat=True)
    return findings + Counter({("fee_overcharged", reference) for reference in fees})


@pytest.mark.parametrize(("seed", "order"), [(2, "ledger statements history"), (3, "statements history ledger")])
def test_each_planted_loss_is_found_once_and_nothing_else_is(desk, tmp_path, seed, order):
    files = write_month(tmp_path, timezone.localdate(), payouts=240, seed=seed)
    assert {each.kind for each in files.losses} == KINDS
    imports = {
        "history": [("importhistory", files.history)],
        "statements": [("reconcile", slug, file) for slug, file in files.statements.items()],
        "ledger": [("importledger", files.ledger)],
    }
    run("loadpartners", files.partners)
    for name in order.split():
        for command in imports[name]:
            run(*command)

    report = json.loads(run("owed", "--json"))["results"]

    assert found() == Counter({(each.kind, each.reference) for each in files.losses})
    assert in_order(report) == expected_report(files.losses)
    assert not Discrepancy.objects.filter(kind="fee_undercharged").exists()
    assert [each.difference for each in StatementSection.objects.all()] == [0, 0]
