"""Mapping a payout file whose headings are not recognised."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.contrib.auth.models import Permission
from django.db import connection, transaction

from payouts import models
from payouts.batches import actions
from payouts.batches.jobs import read_batches
from payouts.mappings import forms, samples
from payouts.store import db
from project.devtools.harness import wait_for
from tests.support.batches import as_csv, finish_batches, go_on, line, results, upload

LIVE = {"headers": {"HX-Request": "true"}}
HEADINGS = "Staff no,Voucher no,Employee,Amount,Net pay,Devise,Pays,Paid by,Wallet,Operator"


def payroll(*numbers, month="jan"):
    rows = [
        f"E{number},{month}-{number},Amani Mfano,900,{number}50.50,ZMW,ZM,Cell,+26076{number:07},mtn"
        for number in numbers
    ]
    return "\n".join(["January wages", HEADINGS, *rows]).encode()


CHOICES = {"amount_column": "Net pay", "method-cell": "mobile_money"}


def mapped(person, address, **fields):
    """Returns the address of its preview."""
    address = person.post(f"{address}mapping/", CHOICES | fields).url
    finish_batches()
    return address


@pytest.fixture
def operator(desk, signed_in):
    desk.partner()
    return signed_in("operator")


def test_a_mapped_file_is_previewed_and_approved_by_someone_who_sees_the_mapping(operator, signed_in):
    address = upload(operator, content=payroll(1, 2))
    assert f"{address}mapping/" in operator.get(address).text
    assert "cannot be submitted" in go_on(operator, address, "submit")
    form = operator.get(f"{address}mapping/").context["form"]
    assert form.chosen.items() >= {"reference": "Voucher no", "amount": "Amount", "account": "Wallet"}.items()
    assert (form.preview.new, [each.number for each in form.preview.bad]) == (0, [3, 4])

    assert operator.post(f"{address}mapping/", CHOICES, **LIVE).context["form"].preview.new == 2
    assert models.Batch.objects.get().state == "needs_mapping"
    assert mapped(operator, address) == address
    assert (models.Batch.objects.get().state, models.Payout.objects.count()) == ("draft", 0)

    go_on(operator, address, "submit")
    assert set(models.Payout.objects.values_list("state", flat=True)) == {"held"}
    approver = signed_in("approver")
    summary = approver.get(address).text.partition('id="mapping"')[2].partition("</section>")[0]
    detail = models.AuditEntry.objects.get(action="batch.submitted").detail
    for fact in ("“Net pay”", "“Voucher no”", "“cell” means", "“Amount”"):
        assert (fact in summary, fact in detail) == (True, True), fact
    assert "not waiting for a mapping" in go_on(operator, address, "mapping", reference_column="Staff no")
    go_on(approver, address, "approve")
    assert results(operator, address, "Reference", "Amount") == [("jan-1", "150.50"), ("jan-2", "250.50")]


def test_the_next_file_starts_from_the_same_choices_and_still_asks(operator):
    go_on(operator, mapped(operator, upload(operator, content=payroll(1))), "submit")
    address = upload(operator, content=payroll(1, month="feb"))
    assert models.Batch.objects.latest("pk").state == "needs_mapping"
    form = operator.get(f"{address}mapping/").context["form"]
    assert (form.chosen["amount"], form.preview.new) == ("Net pay", 1)


def test_a_file_that_is_recognised_cannot_be_mapped(operator):
    address = upload(operator, line(1, Bonus="9000"))
    assert "not waiting for a mapping" in go_on(operator, address, "mapping", amount_column="Bonus")
    assert (models.Batch.objects.get().mapping, results(operator, address, "Amount")) == (None, [("250.50",)])


def test_a_mapping_that_cannot_be_right_is_not_taken(operator, signed_in):
    address = upload(operator, content=payroll(1))
    for fields, problem in [
        ({"currency_column": ""}, "currency"),
        ({"reference_column": "Wallet"}, "“Wallet” is chosen twice"),
        ({"name_column": "Nothing"}, "valid choice"),
        ({"method-cell": "cash"}, "valid choice"),
    ]:
        assert problem in operator.post(f"{address}mapping/", CHOICES | fields).context["form"].problem
    assert "Only the person who uploaded" in go_on(signed_in("approver"), address, "mapping", **CHOICES)
    assert models.Batch.objects.get().state == "needs_mapping"


def test_a_first_payout_is_not_taken_for_the_headings(operator):
    address = upload(operator, content=payroll(1, 2).split(b"\n", 2)[2])
    assert "needs a row of" in go_on(operator, address, "mapping")


def test_a_stale_preview_cannot_submit_what_a_later_mapping_read(operator):
    first = mapped(operator, upload(operator, content=payroll(1)))
    second = mapped(operator, first, amount_column="Amount")
    assert operator.post(f"{first}submit/").status_code == 404
    assert "mapped again" in go_on(operator, first, "mapping", **CHOICES)
    assert (results(operator, second, "Amount"), models.Payout.objects.count()) == ([("900.00",)], 0)


def test_another_column_of_references_does_not_pay_a_file_twice(operator):
    first = mapped(operator, upload(operator, content=payroll(1)))
    second = mapped(operator, upload(operator, content=payroll(1)), reference_column="Staff no")
    go_on(operator, first, "submit")
    assert "pay it twice" in go_on(operator, second, "submit")
    third = f"{upload(operator, content=payroll(1))}mapping/"
    assert "pay it twice" in operator.post(third, CHOICES | {"reference_column": "Staff no"}).context["form"].problem
    go_on(operator, first, "reject", reason="The wrong column")
    go_on(operator, second, "submit")
    assert dict(models.Payout.objects.values_list("reference", "state")) == {"jan-1": "cancelled", "E1": "held"}


@pytest.mark.parametrize("is_approved", [False, True])
def test_nor_does_it_pay_an_edited_copy_twice(operator, signed_in, is_approved):
    copy = payroll(3, 2).replace(b"Voucher no", b"Slip").replace(b"250.50", b"251.50")
    choices = CHOICES | {"reference_column": "Staff no"}
    early = mapped(operator, upload(operator, content=copy), **choices)
    go_on(operator, first := mapped(operator, upload(operator, content=payroll(1, 2))), "submit")
    if is_approved:
        go_on(signed_in("approver"), first, "approve")
    assert "pay it twice" in go_on(operator, early, "submit")
    late = upload(operator, content=copy)
    problem = operator.post(f"{late}mapping/", choices).context["form"].problem
    assert ("Row 4" in problem, "“Slip”" in problem) == (True, True)
    go_on(operator, mapped(operator, late, reference_column="Slip"), "submit")
    assert set(models.Payout.objects.values_list("reference", flat=True)) == {"jan-1", "jan-2", "jan-3"}


def test_nor_a_copy_of_a_file_that_was_recognised_or_is_still_being_stored(operator):
    first = upload(operator, line(1, Slip="S1"))
    copy = as_csv(line(1, Slip="S1")).replace(b"currency", b"Devise")
    second = mapped(operator, upload(operator, content=copy), amount_column="amount", reference_column="Slip")
    actions.submit(models.Batch.objects.get(pk=first.split("/")[2]), operator.user)
    assert "pay it twice" in go_on(operator, second, "submit")
    assert list(models.Payout.objects.values_list("reference", flat=True)) == ["wage-1"]


def test_nor_a_copy_whose_headings_were_put_right(operator):
    content = as_csv(line(1, Slip="S1"))
    first = upload(operator, content=content.replace(b"currency", b"Devise"))
    go_on(operator, mapped(operator, first, amount_column="amount", reference_column="Slip"), "submit")
    assert "pay it twice" in go_on(operator, upload(operator, content=content), "submit")


def test_nor_two_copies_that_are_submitted_at_once(operator):
    mapped(operator, upload(operator, content=payroll(1)))
    mapped(operator, upload(operator, content=payroll(1, 2)), reference_column="Staff no")
    first, second = models.Batch.objects.order_by("pk")

    def submit_second():
        with closing(connection):
            actions.submit(second, operator.user)

    with ThreadPoolExecutor(1) as thread, transaction.atomic():
        actions.submit(first, operator.user)
        other = thread.submit(submit_second)
        wait_for(lambda: other.done() or db.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
    assert "pay it twice" in str(other.exception())


def test_a_staff_number_that_was_once_the_reference_does_not_stop_the_next_month(operator):
    go_on(operator, mapped(operator, upload(operator, content=payroll(1)), reference_column="Staff no"), "submit")
    february = mapped(operator, upload(operator, content=payroll(1, month="feb")), reference_column="Voucher no")
    go_on(operator, february, "submit")
    assert set(models.Payout.objects.values_list("reference", flat=True)) == {"E1", "feb-1"}


def test_the_choices_of_a_rejected_file_are_not_offered_again(operator):
    go_on(
        operator, first := mapped(operator, upload(operator, content=payroll(1)), reference_column="Staff no"), "submit"
    )
    go_on(operator, first, "reject", reason="The wrong column")
    form = operator.get(f"{upload(operator, content=payroll(2))}mapping/").context["form"]
    assert form.chosen["reference"] == "Voucher no"


def test_row_numbers_are_not_taken_for_references(operator):
    address = upload(operator, content=payroll(1, 2, 3).replace(b"\nE", b"\n") + b"\nTotal")
    page = operator.post(f"{address}mapping/", CHOICES | {"reference_column": "Staff no"}, **LIVE)
    assert "numbers the rows" in page.context["form"].problem


@pytest.mark.parametrize("heading", ["Amount (cents)", "amount_minor", "NetPayInKobo", "Montant en centimes"])
def test_minor_units_are_not_paid_as_whole_ones(operator, heading):
    address = upload(operator, content=payroll(1).replace(b"Amount", heading.encode()))
    page = operator.post(f"{address}mapping/", CHOICES | {"amount_column": heading}, **LIVE)
    assert "minor units" in page.context["form"].problem


@pytest.mark.parametrize("heading", ["Wallet", "MoMo no", "Celular", "Tél."])
def test_a_mobile_number_is_not_paid_as_a_bank_account(operator, heading):
    content = payroll(1).replace(b"Wallet", heading.encode()).replace(b"Cell", b"Bank")
    page = operator.post(f"{upload(operator, content=content)}mapping/", CHOICES | {"account_column": heading}, **LIVE)
    assert "needs a bank account" in page.context["form"].preview.bad[0].cause


def test_markup_in_a_file_stays_text(operator):
    content = payroll(1).replace(b"Net pay", b"<i>Net</i>").replace(b"Cell", b"<i>")
    address, choices = upload(operator, content=content, name="<i>.csv"), {"amount_column": "<i>Net</i>"}
    pages = operator.get(f"{address}mapping/").text + operator.post(f"{address}mapping/", choices, **LIVE).text
    pages += operator.get(mapped(operator, address, **choices, **{"method-i": "mobile_money"})).text
    assert ("<i>" in pages, "&lt;i&gt;Net" in pages) == (False, True)


def test_a_long_file_is_tried_on_its_first_rows_and_then_read_whole(operator, monkeypatch):
    for module in (samples, forms):
        monkeypatch.setattr(module, "FIRST_ROWS", 5)
    address = upload(operator, content=payroll(*range(1, 201)) + b"\nTotal,,,,1,,,,,")
    assert operator.post(f"{address}mapping/", CHOICES, **LIVE).context["form"].preview.tried == 5
    mapped(operator, address)
    batch = models.Batch.objects.get()
    assert (batch.state, "total" in batch.problem, batch.can_be_mapped) == ("refused", True, True)


def test_accounts_are_masked_for_an_uploader_who_may_not_see_them(operator):
    operator.user.groups.clear()
    operator.user.user_permissions.add(Permission.objects.get(codename="operate"))
    address = f"{upload(operator, content=payroll(1))}mapping/"
    for fields in (CHOICES, {"method_column": "Wallet", "account_column": "Paid by"}):
        page = operator.post(address, fields, **LIVE).text + operator.get(address).text
        assert ("760000001" in page, "•••001" in page) == (False, True)


def test_a_file_that_nobody_maps_is_dropped_after_a_day(operator, skip_ahead):
    upload(operator, content=payroll(1))
    skip_ahead(days=2)
    read_batches()
    assert not models.Batch.objects.exists()
