"""A payroll as HR sends it: no references, and no currency, country or method."""

import hashlib
import io
import json
import zipfile
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from partners.codes import Corridor
from payouts import models
from payouts.base import clock
from payouts.batches.given import clean_label, label_key
from payouts.batches.labels import Payee, references_for
from payouts.batches.networks import as_routes_spell
from tests.support.batches import finish_batches, go_on, held_file, line, results, upload
from tests.support.desk import ROUTE

HEADINGS = "Staff No,Staff Name,Mobile Number,Network,Net Pay (ZMW)"
AMANI, GRACE = 'S01,Amani Mfano,0760000001,MTN Zambia,"1,200.50"', "S02,Grace Tembo,0760000002,mtn momo,900"
SET = ["--set", "currency=ZMW", "--set", "country=Zambia", "--set", "method=mobile_money"]


def payroll(*rows, headings=HEADINGS):
    return "\n".join(["Wages,,,,", headings, *rows]).encode()


def without_ids(*rows):
    return payroll(*(row.partition(",")[2] for row in rows), headings=HEADINGS.partition(",")[2])


def with_references(*rows):
    return payroll(*(f"pay-{row[:3]},{row}" for row in rows), headings=f"Reference,{HEADINGS}")


def mapped(person, content, **fields):
    address = person.post(f"{upload(person, content=content)}mapping/", {"label": "Wages 2027/01", **fields}).url
    finish_batches()
    return address


@pytest.fixture
def operator(desk, signed_in):
    desk.partner(route=[ROUTE | {"provider": "mtn"}])
    return signed_in("operator")


@pytest.fixture
def imported(operator, tmp_path):
    def run(content, label, *more):
        (file := tmp_path / "wages.csv").write_bytes(content)
        call_command("importbatch", file, *SET, "--label", label, "--json", *more, stdout=(out := io.StringIO()))
        return json.loads(out.getvalue())

    return run


def payees(text):
    return [Payee.of(*each.split(",")) for each in text.split(";")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("11,E1,Ann;22,E2,Bo", "22,E2,Bo;11,E1,Ann", [1, 0]),  # reordered
        ("11,E1,Ann;22,E2,Bo", "11,,Ann;22,,Bo", [0, 1]),  # the ids are dropped
        ("11,,Ann;22,,Bo", "11,E1,Anne;22,E2,Bo;33,E3,Cy", [0, 1, None]),  # or added
        ("11,007,Ann", "99,7.0,Anne", [0]),  # all but the id is corrected
        ("0011,,Ann", "11,,Anne", [0]),
        ("11,E1,Zoé Mfano", "99,,MFANO ZOE", [0]),  # only the name is left
        ("11,1,Ann;22,2,Bo", "33,1,Cy;11,2,Ann;22,3,Bo", [None, 0, 1]),  # renumbered
        ("11,E1,Ann;22,E2,Bo", "22,E1,Ann;11,E2,Bo", [0, 1]),  # the accounts were swapped
        ("11,E1,Ann", "11,E1,Ann;22,E2,Ann;11,E3,Bo", [0, None, None]),  # a namesake, and a shared phone
        ("11,E1,Ann", "11,E1,Ann;11,E9,Ann;11,,Bo", [0, 0, 0]),
        ("11,1,Ann;11,2,Bo", "11,1,Bo;33,2,Cy;99,3,Ann", [1, None, 0]),  # renumbered, where two share a phone
        ("11,1,Ann;11,2,Bo", "11,1,Bob;99,3,Ann", [0, 0]),
    ],
)
def test_a_row_takes_the_reference_of_whoever_it_may_be(first, second, expected):
    ordered = references_for("jan", payees(first), [], "secret")
    again = references_for("jan", payees(second), zip(payees(first), ordered, strict=True), "secret")
    assert [ordered.index(each) if each in ordered else None for each in again] == expected


@pytest.mark.parametrize("rows", ["11,E1,Ann;22,e-1,Bo", "11,,Ann;11,,Bo", "11,E1,Ann;11,E2,Ann", "11,,Ann;11,E2,Bo"])
def test_two_rows_for_one_person_have_one_reference(rows):
    assert len(set(references_for("jan", payees(rows), [], "secret"))) == 1


def test_a_label_is_the_same_however_it_is_written():
    same = ["wages-2027-01", " WAGES  2027/1", "Wages202701", "wages ٢٠٢٧ 1"]
    assert len({label_key(clean_label(each)) for each in same}) == 1
    assert label_key("day-1-11") != label_key("day-11-1")


def test_the_command_pays_each_person_once_under_a_label(imported):
    first = imported(payroll(AMANI, GRACE, ',TOTAL,,,"2,100.50"'), "jan")["payouts"]
    read = [(each["reference"], each["amount"], each["recipient"]["provider"]) for each in first]
    assert read == [("jan-S01", "1200.50", "mtn"), ("jan-S02", "900.00", "mtn")]
    assert imported(without_ids(GRACE.replace("076", "+260 76"), AMANI), " JAN")["known"] == ["jan-S02", "jan-S01"]
    (error,) = imported(without_ids(AMANI.replace("0001", "0009")), "jan", "--skip-bad-rows")["errors"]
    assert ("The account differs" in error["message"], error["amount"]) == (True, "1200.50")
    assert models.Payout.objects.count() == 2
    assert imported(payroll(AMANI), "feb")["payouts"][0]["reference"] == "feb-S01"
    for slip, said in [("amount=5", "its own"), ("colour=red", "no column"), ("currency=USD", "twice")]:
        with pytest.raises(CommandError, match=said):
            imported(payroll(AMANI), "mar", "--set", slip)


def test_a_payroll_is_agreed_to_its_total_paid_and_exported(desk, operator, signed_in):
    content = payroll(
        AMANI, GRACE.replace("mtn momo", "Yello"), "S03,Bo Phiri,0760000003,MTN Uganda,50", "Total,,,,2150.50"
    )
    form = operator.get(f"{upload(operator, content=content)}mapping/").context["form"]
    assert "label" in form.problem
    assert [field.label for field in form.word_groups()[0][1]] == ["“Yello”", "“MTN Uganda”"]
    address = mapped(operator, content, **{"provider-yello": "mtn"})
    page = operator.get(address)
    assert [str(page.context[name].amounts["ZMW"]) for name in ("bad", "whole")] == ["50.00", "2150.50"]
    assert "Give MTN." in page.text
    go_on(operator, address, "submit")
    assert "wages-2027-01" in models.AuditEntry.objects.get(action="batch.submitted").detail
    go_on(signed_in("approver"), address, "approve")
    for payout in models.Payout.objects.all():
        desk.wait(str(payout.id), "paid")
    today = str(timezone.localdate())
    paid = [("1200.50", "1200.50", today), ("900.00", "900.00", today), ("50.00", "", "")]
    assert results(operator, address, "Amount", "Amount paid", "Paid on") == paid
    with zipfile.ZipFile(io.BytesIO(operator.get(f"{address}export.xlsx").content)) as workbook:
        assert b"<v>1200.50</v>" in workbook.read("xl/worksheets/sheet1.xml")


def test_two_previews_with_one_label_do_not_both_pay_nor_does_a_column_of_references(operator):
    first, second = mapped(operator, payroll(AMANI)), mapped(operator, without_ids(AMANI), label="wages 2027 1")
    go_on(operator, first, "submit")
    assert "same label" in go_on(operator, second, "submit")
    again = operator.post(f"{upload(operator, content=payroll(AMANI))}mapping/", {"reference_column": "Staff No"})
    assert "paid twice" in again.context["form"].problem
    assert models.Payout.objects.count() == 1


def test_the_approver_of_a_file_is_told_what_has_expired(operator, signed_in, skip_ahead):
    soon = {"expires_at": (clock.now() + timedelta(seconds=60)).isoformat()}
    all_late, one_late = held_file(operator, line(1, **soon)), held_file(operator, line(2, **soon), line(3))
    skip_ahead(seconds=61)
    approver = signed_in("approver")
    assert "have expired" in go_on(approver, all_late, "approve")
    assert "1 of its payouts has expired" in approver.get(one_late).text
    go_on(approver, one_late, "approve")
    assert results(approver, one_late, "State") == [("dead_letter",), ("queued",)]


def test_a_label_pays_once_though_a_column_of_references_is_dropped_or_added(imported, operator):
    imported(with_references(AMANI), "jan")
    assert imported(payroll(AMANI), "Jan")["known"] == ["pay-S01"]
    imported(payroll(GRACE), "feb")
    with pytest.raises(CommandError, match="twice"):
        imported(with_references(GRACE), "feb")
    address = upload(operator, content=with_references(GRACE))
    assert "twice" in operator.post(f"{address}mapping/", {"label": "feb"}).context["form"].problem
    assert models.Payout.objects.count() == 2


def test_the_ids_of_a_labelled_file_are_not_the_references_of_its_saved_copy(imported, operator):
    imported(payroll(AMANI), "jan")
    address = upload(operator, content=payroll(AMANI).replace(b"\n", b"\r\n"))
    again = operator.post(f"{address}mapping/", {"reference_column": "Staff No"})
    assert "twice" in again.context["form"].problem


def test_a_row_that_is_struck_out_does_not_make_its_correction_someone_else(imported):
    imported(without_ids(AMANI), "jan")
    imported(without_ids(AMANI.replace('"1,200.50"', "0"), AMANI.replace("0001", "0009")), "jan", "--skip-bad-rows")
    assert models.Payout.objects.count() == 1


def test_a_viewer_cannot_work_an_account_out_from_its_reference(imported):
    first = imported(without_ids(AMANI), "jan", "--dry-run")["payouts"][0]["reference"]
    assert imported(without_ids(AMANI), "jan", "--dry-run")["payouts"][0]["reference"] == first
    assert hashlib.sha256(b"260760000001").hexdigest()[:12] not in first


@pytest.mark.parametrize(
    ("method", "route", "written", "is_read"),
    [
        ("bank", "zenith", "Zenith Bank Plc", True),
        ("bank", "zenith", "Zenith Mobile", False),
        ("bank", "eco_bank", "Eco Cash", False),
        ("mobile_money", "orange", "Orange Money Nigeria", True),
        ("mobile_money", "orange", "Orange Bank", False),
    ],
)
def test_a_wallet_is_not_taken_for_the_bank_of_that_name(method, route, written, is_read):
    corridor = Corridor("NG", "NGN", method)
    context = SimpleNamespace(routes={corridor: [SimpleNamespace(provider=route, needs_provider=False)]})
    assert as_routes_spell(written, corridor, context, tidies=True) == (route if is_read else written)


def test_an_id_is_paid_once_though_its_details_were_erased():
    assert references_for("jan", payees("11,E1,Ann"), [(Payee("", "", ""), "jan-E1")], "secret") == ["jan-E1"]
