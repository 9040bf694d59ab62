"""Recovery with real calls, and its screen."""

from datetime import timedelta

import pytest
from django.db.models import F

from partners.sandbox.twins import TWINS
from payouts import models
from payouts.recovery import actions
from payouts.recovery.jobs import process_recovery
from payouts.store import db
from project.devtools.harness import payout
from tests.support.desk import history_unguarded


def lose_the_payouts():
    with history_unguarded():
        for table in ("call", "event", "transfer", "searchterm", "countedattempt", "countedtransfer", "payout"):
            db.execute(f"DELETE FROM payouts_{table}")


def recover(*, and_resume=True):
    """A day ago, so that nothing has to be waited out."""
    actions.start_recovery("tests", "")
    earlier = F("recovery_began_at") - timedelta(days=1)
    models.Installation.objects.update(recovery_began_at=earlier, paused=not and_resume)


@pytest.mark.parametrize("adapter", TWINS)
def test_each_adapter_finds_a_lost_payment_and_sends_a_new_one(desk, public_address, adapter):
    vendor = desk.partner(adapter=adapter, max_per_second=1000, not_found_final_seconds=3600)
    desk.wait(desk.order(reference="lost", **vendor.payout), "paid")
    lose_the_payouts()
    recover()
    for reference in ("lost", "new"):
        desk.wait(desk.order(reference=reference, **vendor.payout), "paid")
    assert (len(vendor.requests("send")), len(vendor.payments), desk.alerts()) == (2, 2, [("restored", "page")])


def test_a_dead_letter_that_was_retried_since_the_backup_is_found_by_itself(desk, signed_in):
    vendor = desk.partner()
    vendor.next_sends("no_such_account")
    desk.wait(payout_id := desk.order(), "dead_letter")
    backup = models.Payout.objects.values().get()
    signed_in("operator").press(payout_id, "retry")
    desk.wait(payout_id, "paid")
    with history_unguarded():
        models.Transfer.objects.filter(number=2)._raw_delete("default")
        models.Call.objects.filter(transfer_number=2)._raw_delete("default")
        models.Payout.objects.update(**backup)
    recover(and_resume=False)
    process_recovery()
    assert len(desk.wait(payout_id, "paid")["transfers"]) == 2
    assert b"which the restore had lost" in signed_in("operator").get(f"/payouts/{payout_id}/").content
    assert len(vendor.payments) == 1


def test_two_people_rule_out_a_partner_that_cannot_be_asked_and_two_end_it(desk, signed_in):
    main, closed = desk.partner(), desk.partner("closed", priority=2)
    closed.always("down", "checks")
    administrator = signed_in("administrator", is_staff=True)
    assert "all sending is paused" in administrator.submit("/recovery/start/", reason="A snapshot")
    administrator.post(f"/recovery/keys/{models.ApiKey.objects.get().pk}/confirm/")
    recover()
    expired = desk.order(expires_at="2026-01-01T00:00:00Z")
    payout_id = desk.order()
    desk.until(lambda: ("stuck_search", "page") in desk.alerts())
    assert (main.requests("send"), administrator.get("/recovery/").context["sought"]) == ([], 2)
    assert b"ruled out first" in administrator.get("/admin/partners/partner/closed/delete/").content

    proposal = administrator.post("/recovery/closed/rule-out/", {"reason": "Closed last year"}).url
    assert "their own" in administrator.submit(f"{proposal}approve/")
    signed_in("approver").post(f"{proposal}approve/")
    desk.wait(payout_id, "paid")
    assert desk.wait(expired, "dead_letter")["reason"] == "expired"
    ending = administrator.post("/recovery/end/", {"reason": "All is back"}).url
    assert models.Installation.objects.get().is_recovering
    signed_in("approver").post(f"{ending}approve/")
    desk.until(lambda: desk.alerts() == [])
    assert [call["kind"] for call in desk.wait(desk.order(), "paid")["transfers"][0]["calls"]] == ["send", "check"]
    assert desk.post("/payouts", payout(99) | {"expires_at": "2026-01-01T00:00:00Z"}).status_code == 422


def test_a_database_that_is_not_the_same_starts_recovery_by_itself(desk):
    process_recovery()
    process_recovery()
    assert not models.Installation.objects.get().is_recovering
    models.Installation.objects.update(database_mark="another cluster's")
    process_recovery()
    installation = models.Installation.objects.get()
    assert (installation.is_recovering, installation.paused, desk.alerts()) == (True, True, [("restored", "page")])
