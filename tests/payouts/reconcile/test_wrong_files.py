"""Wrong and misread files, from the upload to what callers are told, with a partner that can be asked."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from payouts import models
from payouts.alerts.jobs import process_alerts
from payouts.base import clock
from payouts.reconcile import effects
from tests.support.person import GROUNDS
from tests.support.statements import confirm, import_file, open_discrepancies, withdraw, worked_on


def table(headings, *rows, money="250.50,ZMW"):
    """Each row is a payout's id and its last cells."""
    lines = [f"{reference_of(payout_id)},{money},{clock.now().date()},{cells}" for payout_id, cells in rows]
    return "\n".join([f"reference,amount,currency,date,{headings}", *lines]).encode()


def reference_of(payout_id):
    return models.Transfer.objects.get(payout=payout_id).reference


def posted(desk, content):
    taken = desk.client.post("/api/v1/statements", {"partner": "main", "file": SimpleUploadedFile("a.csv", content)})
    return worked_on(models.Statement.objects.get(pk=taken.json()["id"]))


def checked_since(desk, moment, *payout_ids):
    checks = models.Call.objects.filter(kind="check", began_at__gte=moment)
    desk.until(lambda: all(checks.filter(payout=each).exists() for each in payout_ids))


def endings(desk, payout_id):
    return [state for state in desk.states(payout_id) if state in ("paid", "failed", "returned", "cancelled", "closed")]


def ordered(desk, state, **changes):
    desk.wait(payout_id := desk.order(**changes), state)
    return payout_id


def is_quiet(desk):
    process_alerts()
    return (open_discrepancies(), desk.alerts()) == ([], [])


@pytest.mark.parametrize(("headings", "cells"), [("Type,Status", "Credit,Successful"), ("status", "reversed")])
def test_a_row_alone_returns_no_payout_and_withdrawing_it_leaves_nothing_open(desk, headings, cells):
    desk.partner()
    payout_id, began = ordered(desk, "paid"), clock.now()
    statement = posted(desk, table(headings, (payout_id, cells)))
    checked_since(desk, began, payout_id)
    assert (endings(desk, payout_id), open_discrepancies()) == (["paid"], ["returned"])
    assert desk.alerts() == [("returned", "notify")]
    withdraw(statement)
    assert (endings(desk, payout_id), is_quiet(desk)) == (["paid"], True)


def test_an_unsure_payout_listed_without_a_status_stays_unsure(desk):
    vendor = desk.partner(adapter="mtn_momo", resend_after_seconds=300)
    paid = ordered(desk, "paid", **vendor.payout)
    vendor.next_sends("down")
    lost, money = ordered(desk, "unsure", **vendor.payout), "{amount},{currency}".format(**vendor.payout)
    result = desk.get(f"/statements/{posted(desk, table('status', (lost, 'N/A'), (paid, 'paid'), money=money)).pk}")
    assert (result["state"], result["matched"], result["effects"]) == ("imported", 1, [])
    assert (desk.payout(lost)["state"], "Row 2 has no status" in result["remarks"][0]) == ("unsure", True)

    # Had the file said paid, and been wrong, withdrawing it takes that back.
    wrong = posted(desk, table("status", (lost, "paid"), money=money))
    assert desk.payout(lost)["state"] == "paid"
    withdraw(wrong)
    assert (desk.payout(lost)["state"], desk.events(lost)[-1]["corrects"]) == ("unsure", True)
    desk.dispatch_all()
    assert len(vendor.payments) == 1


@pytest.mark.parametrize("remedy", ["withdraw", "read again"])
def test_failed_rows_that_a_mapping_reads_as_paid_pay_nobody_and_can_be_put_right(desk, signed_in, remedy):
    vendor, finance = desk.partner(), signed_in("finance")
    vendor.next_sends(*["blocked"] * 3)
    failed, paid = [ordered(desk, "failed") for _ in range(3)], ordered(desk, "paid")
    rows = [(paid, "Successful"), *((each, "Failed") for each in failed)]
    statement = posted(desk, table("Response", *rows).replace(b"reference", b"Order"))
    assert statement.state == "needs_mapping"

    mapping, began = f"{statement.get_absolute_url()}mapping/", clock.now()
    finance.post(mapping, {"status_column": "", "unread-4": "ignore"})
    worst = effects.preview_of(worked_on(statement)).listed[0]
    assert (worst.action, worst.of, worst.count) == ("contradicts", "failed", 3)
    confirm(statement), checked_since(desk, began, *failed)
    assert (open_discrepancies(), desk.alerts()) == (["paid_but_not_recorded"] * 3, [("paid_late", "page")])

    if remedy == "withdraw":
        withdraw(statement)
    else:
        finance.post(mapping, {"status_column": "Response"})
        assert confirm(statement.replacements.get()).lines.filter(status="matched").count() == 4
    assert [endings(desk, each) for each in (*failed, paid)] == [["failed"]] * 3 + [["paid"]]
    assert (is_quiet(desk), models.Discrepancy.objects.count()) == (True, 3)


@pytest.mark.parametrize("fault", ["lose_request", "bad_request"])
def test_a_debit_that_the_partner_cannot_find_is_not_failed_cancelled_or_retried(desk, signed_in, fault):
    vendor, operator = desk.partner(max_attempts=1, not_found_final_seconds=0.2), signed_in("operator")
    vendor.next_sends(fault)
    payout_id, began = ordered(desk, "dead_letter"), clock.now()
    import_file(
        "Creation Date,MSISDN,Transaction ID,Amount,Currency,Type\n"
        f"{began:%Y-%m-%dT%H:%M:%SZ},,{reference_of(payout_id)},-250.50,ZMW,Payout".encode()
    )
    checked_since(desk, began, payout_id)
    assert not operator.offered(payout_id) & {"fail", "cancel", "retry"}
    for action in ("fail", "cancel", "retry"):
        operator.press(payout_id, action, **GROUNDS)
    assert desk.post(f"/payouts/{payout_id}/cancel").status_code == 409
    desk.dispatch_all()
    assert (desk.payout(payout_id)["state"] in ("unsure", "dead_letter"), endings(desk, payout_id)) == (True, [])
    assert (len(vendor.requests("send")), open_discrepancies()) == (1, ["paid_but_not_recorded"])


@pytest.mark.parametrize("confirmed_by", ["a check", "two people"])
def test_the_caller_is_told_how_much_came_back_once_the_return_is_confirmed(desk, signed_in, confirmed_by):
    vendor = desk.partner(adapter="paystack")
    payout_id, began = ordered(desk, "paid", **vendor.payout | {"amount": "250.50"}), clock.now()
    if confirmed_by == "a check":
        vendor.conclude("failed")
    currency = vendor.payout["currency"]
    posted(desk, table("status", (payout_id, "paid"), money=f"250.50,{currency}"))
    posted(desk, table("status", (payout_id, "reversed"), money=f"130.00,{currency}"))
    checked_since(desk, began, payout_id)
    if confirmed_by == "two people":  # the partner's API goes on saying paid
        assert endings(desk, payout_id) == ["paid"]
        signed_in("operator").press(payout_id, "mark_not_paid", written_word="on", **GROUNDS)
        signed_in("approver").press(payout_id, "approve")
    desk.wait(payout_id, "returned")
    event = desk.events(payout_id)[-1]
    assert (event["type"], event["payout"]["returned_amount"]) == ("payout.returned", "130.00")
