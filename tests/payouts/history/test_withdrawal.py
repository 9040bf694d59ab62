import pytest
from django.apps import apps
from django.db import IntegrityError

from payouts import models, store
from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.history.withdrawal import obstacle_to_withdrawing
from payouts.imports import importing
from payouts.reconcile import manual_match
from payouts.store import db
from tests.payouts.history.test_loader import RECIPIENT, findings, states, sums
from tests.support import claims, fees, ledger, statements
from tests.support.desk import own_check
from tests.support.discrepancies import step
from tests.support.history import load, past, withdraw


def id_of(number):
    return str(models.Payout.objects.get(reference=f"theirs-{number}").id)


def test_withdrawing_takes_back_all_that_each_load_did(desk):
    desk.partner()
    line = statements.row
    first = load(past(1, took=3, **RECIPIENT), past(2, "pending"), past(3, "failed"), past(4, "unknown"))
    store.apply(id_of(4), own_check(id_of(4), "not_found"))
    statements.import_rows(line(1), line(3), line(9), line(8, status="failed"))
    before = states(), findings(), sums("transfers"), sums("attempts")
    second = load(past(1, "returned"), past(2, took=5), past(3, minutes=1, transfer=line(9)["reference"]), past(8))
    assert states() != before[0]
    assert f"Import {second.pk} (export.csv) has some of the same payouts" in obstacle_to_withdrawing(first)

    withdraw(second)
    assert (states(), findings(), sums("transfers"), sums("attempts")) == before
    withdraw(first)
    assert findings() == [("unknown_line", None)] * 3
    assert not models.SlaSum.objects.exclude(total=0).exists()
    naming_a_payout = [
        (model, field.attname)
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        if field.related_model is models.Payout or field.name == "payout_id"
    ]
    assert [model for model, name in naming_a_payout if model.objects.filter(**{f"{name}__isnull": False})] == []
    statements.moved()  # which holds the sums to the lines
    assert load(past(1)).tally.counts["new"] == 1
    assert findings() == [("unknown_line", None)] * 2


def test_it_says_what_rests_on_a_load(desk, signed_in):
    desk.partner()
    answered, noted, owned, posted, signed = (
        load(past(n, "pending" if n == 1 else "paid"), *[past(n, transfer=f"again-{n}")] * (n in (3, 4)))
        for n in range(1, 6)
    )
    assert {obstacle_to_withdrawing(each) for each in (answered, noted, owned, posted, signed)} == {""}
    store.apply(id_of(1), own_check(id_of(1), "paid"))
    person = signed_in("operator")
    person.press(id_of(2), "note", reason="The customer rang.")
    step(signed_in("finance"), models.Discrepancy.objects.get(payout=id_of(3)), "take")
    finding, now = models.Discrepancy.objects.get(payout=id_of(4)), clock.now()
    models.Posting.objects.create(finding=finding, kind="recovered", amount=1, day=now.date(), posted_at=now)
    assert "has told us of “theirs-1”" in obstacle_to_withdrawing(answered)
    assert obstacle_to_withdrawing(noted) == "Someone has worked on “theirs-2”, or on a discrepancy of it."
    assert "worked on “theirs-3”" in obstacle_to_withdrawing(owned)
    assert "recovered or written off for “theirs-4”" in obstacle_to_withdrawing(posted)
    assert obstacle_to_withdrawing(signed) == ""
    month = now.date().replace(day=1)
    models.SignOff.objects.create(partner_id="main", currency="ZMW", month=month, signed_at=now, figures={})
    assert "signed off" in obstacle_to_withdrawing(signed)


def test_a_match_by_hand_rests_on_a_load_and_a_payout_that_is_relied_on_meanwhile_stays(desk, signed_in):
    desk.uncheckable()
    upload = load(past(1, currency="KES", account="254763456789"), past(2))
    statements.import_file(statements.mpesa(("RCPT00001", 5, "-250.50", "254763456789")))
    assert obstacle_to_withdrawing(upload) == ""
    manual_match.accept(models.MatchSuggestion.objects.all(), actor="finance")
    assert obstacle_to_withdrawing(upload) == "Someone has matched a statement's line to “theirs-1”."
    models.Import.objects.update(state="withdrawing", counts=False)
    importing.withdraw(upload, StageReporter())
    assert states() == {"theirs-1": "paid"}
    assert (
        f'Check it: <a href="/payouts/{id_of(1)}/">theirs-1' in signed_in("finance").get(upload.get_absolute_url()).text
    )


def test_fee_findings_go_with_a_load_and_come_back_with_the_next_unless_they_are_claimed(desk, signed_in):
    fees.priced(desk, fees.ONE_PERCENT)
    statements.import_rows(*fees.with_fees([statements.row(1), statements.row(2)], "3.76", "3.76"))
    first, second = load(past(1)), load(past(2))
    assert fees.at_stake() == [(2, "2.50")]
    withdraw(first)
    assert fees.at_stake() == [(1, "1.25")]
    withdraw(second)
    assert (fees.at_stake(), findings()) == ([], [("unknown_line", None)] * 2)
    again = load(past(1), past(2))
    assert fees.at_stake() == [(2, "2.50")]
    claims.gather(signed_in("finance"), *fees.standing())
    assert "is in a claim" in obstacle_to_withdrawing(again)


def test_the_ledgers_findings_follow_a_load_and_its_withdrawal(desk):
    desk.uncheckable()
    load(past(3))
    ledger.book(desk, ledger.charge(1), ledger.refund(1), ledger.charge(2), ledger.charge(3))
    assert [kind for kind, _ in findings()] == ["charged_not_sent"]
    upload = load(past(1), past(2))
    assert findings() == [("refunded_but_paid", "theirs-1")]
    withdraw(upload)
    assert [kind for kind, _ in findings()] == ["charged_not_sent"]


def test_the_database_lets_only_a_withdrawal_remove_a_payout(desk):
    desk.partner()
    (watched,) = desk.watch({"verdict": "paid"}, [9])
    upload = load(past(1, "pending"), past(2, "pending"))
    store.apply(id_of(1), own_check(id_of(1), "not_found"))
    store.apply(id_of(2), own_check(id_of(2), "accepted"))

    def assert_guarded(payout_id):
        for table in ("call", "event", "transfer", "payout"):
            key = "id" if table == "payout" else "payout_id"
            with pytest.raises(IntegrityError, match="append-only"):
                db.execute(f"DELETE FROM payouts_{table} WHERE {key} = $1", [payout_id])

    assert_guarded(id_of(1))
    models.Import.objects.update(state="withdrawing", counts=False)
    assert_guarded(watched)
    assert_guarded(id_of(2))
    for model in (models.Payout, models.Transfer):
        with pytest.raises(IntegrityError, match="append-only"):
            model.objects.update(loaded_by=upload.pk)
