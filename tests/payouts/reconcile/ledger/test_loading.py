from collections import Counter

import polars as pl
import pytest
from django.core.management import CommandError

from payouts.imports import jobs
from payouts.imports.frames import LEDGER_ROWS
from payouts.models import Import, LedgerEntry, LedgerSum
from payouts.reconcile.ledger import loader
from tests.support.ledger import charge, import_ledger, open_findings, post_entries, refund, refunded
from tests.support.statements import PAID, days_ago, sent


def withdraw(person, upload):
    person.submit(f"{upload.get_absolute_url()}withdraw/", reason="It is the wrong file.")
    jobs.process_imports()
    upload.refresh_from_db()
    assert upload.state == "withdrawn"


def test_overlapping_files_and_the_api_count_once_and_each_file_can_be_withdrawn(desk, signed_in, tmp_path):
    desk.uncheckable()
    sent(desk, PAID, [1, 2, 3])
    twice = [charge("twice", id="1"), refund("twice"), refund("twice")]
    post_entries(desk, charge(1, id="2"))
    assert import_ledger(tmp_path, charge(1), charge(2), *twice)["new"] == 4
    assert import_ledger(tmp_path, *twice, charge("lost", ago=11))["new"] == 1
    assert post_entries(desk, charge(2, id="3")) == [200]
    both = {"twice": ("refunded_twice", "250.50"), "theirs-3": ("paid_not_charged", "250.50")}
    assert open_findings() == both | {"lost": ("charged_not_sent", "250.50")}

    with pytest.raises(CommandError, match=r"Row 3.*The id 2 is already that of a charge of 250.50 ZMW for theirs-1"):
        import_ledger(tmp_path, charge(3), charge(1, "9.00", id="2"))

    finance, (first, second) = signed_in("finance"), Import.objects.filter(counts=True).order_by("id")
    assert second.get_absolute_url() in finance.get(f"/discrepancies/{lost_id(desk)}/").text
    assert "Refunded twice: 1 open after this import, with 250.50 ZMW at stake." in first.summary["sentences"]
    withdraw(finance, first)
    assert open_findings() == both | {"lost": ("charged_not_sent", "250.50")}
    withdraw(finance, second)
    assert open_findings().keys() == {"theirs-3"}
    assert list(LedgerSum.objects.values_list("charges", flat=True)) == [2]


def lost_id(desk):
    return desk.get("/discrepancies", kind="charged_not_sent")["results"][0]["id"]


def test_withdrawing_a_refund_sends_nothing(desk, signed_in, tmp_path):
    desk.partner()
    import_ledger(tmp_path, *refunded("order"))
    payout_id = desk.order(reference="order")
    withdraw(signed_in("finance"), Import.objects.get())
    assert (desk.dispatch(), desk.payout(payout_id)["reason"]) == (0, "refund_withdrawn")


def chunk(reference):
    row = {"reference": reference, "type": "refund", "amount": 1, "currency": "ZMW", "day": days_ago(10).date()}
    return pl.DataFrame([row | {"row": number} for number in (2, 3)], LEDGER_ROWS)


def test_requests_during_a_load_count_once_with_it(desk):
    names = "abcdefgh"

    def chunks():
        for name, stored_later in zip(names, reversed(names), strict=True):
            yield chunk(name)
            post_entries(desk, refund(name, "1"), refund(stored_later, "1"))

    loader.load(Import(pk=7), chunks())
    assert Counter(LedgerEntry.objects.filter(counts=True).values_list("reference", flat=True)) == Counter(names * 2)


def test_a_load_that_was_cut_short_goes_on_from_where_it_was(transactional_db):
    upload, chunks = Import(pk=7), [chunk(name) for name in "abcd"]
    loader.load(upload, chunks[:1])
    assert loader.load(upload, chunks).counts == {"entries": 8, "new": 8}
    assert LedgerEntry.objects.filter(counts=True).count() == LedgerEntry.objects.count() == 8
