"""After a start of the database, which may be a snapshot's, and after a restore: with real calls and screens."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test import Client

from payouts import models, store
from payouts.alerts.jobs import clear_ended_alerts
from payouts.api.keys import create_key
from payouts.base import clock
from payouts.policy import start_checks
from payouts.policy.facts import Release
from payouts.policy.snapshot import derive_references
from payouts.recovery import actions, detection
from payouts.recovery.jobs import process_recovery
from payouts.store import db, registry
from project.devtools.harness import wait_for
from tests.payouts.recovery.test_recovery import lose_the_payouts, recover
from tests.support.batches import go_on, held_file, line
from tests.support.desk import history_unguarded


def restart():
    """The records as they are after the database has started again."""
    process_recovery()
    db.execute("UPDATE payouts_payout SET course = course - 'start'")
    models.Installation.objects.update(database_start=F("database_start") - 1)
    process_recovery()


def go_back_to(snapshot):
    with history_unguarded():
        for table in ("call", "event", "countedattempt", "countedtransfer", "transfer"):
            db.execute(f"DELETE FROM payouts_{table}")
        for row in snapshot:
            models.Payout.objects.filter(id=row["id"]).update(**row)


def is_recovering():
    process_recovery()
    return models.Installation.objects.get().is_recovering


def test_a_snapshot_does_not_pay_again_what_the_fallback_paid(desk, skip_ahead):
    main, spare = desk.partner(paused=True), desk.partner("spare", priority=2, paused=True)
    desk.order_many(25)
    snapshot = list(models.Payout.objects.values())
    spare.configure(paused=False)
    desk.until(lambda: desk.count("paid") == 25)
    go_back_to(snapshot)
    main.configure(paused=False)
    restart()
    desk.until(is_recovering)
    skip_ahead(minutes=20)
    desk.until(lambda: process_recovery() or desk.count("paid") == 25)
    assert (len(main.requests("send")), len(spare.payments), desk.alerts()) == (0, 25, [("restored", "page")])


def test_a_recovery_reaches_a_payout_that_a_worker_changes_under_its_sweep(desk, monkeypatch):
    desk.partner(paused=True)
    payout_id, apply_to_all = desk.order(), store.apply_to_all
    actions.start_recovery("tests", "")

    def after_a_worker(rows, *rest):
        monkeypatch.setattr(store, "apply_to_all", apply_to_all)
        models.Payout.objects.update(version=F("version") + 1)
        return apply_to_all(rows, *rest)

    monkeypatch.setattr(store, "apply_to_all", after_a_worker)
    process_recovery()
    assert store.get(payout_id).control.in_restore_search


def test_an_order_that_a_snapshot_has_lost_is_not_paid_again(desk):
    main, spare = desk.partner(paused=True), desk.partner("spare", priority=2)
    desk.wait(desk.order(reference="lost"), "paid")
    lose_the_payouts()
    main.configure(paused=False)
    desk.post(f"/payouts/{desk.order()}/cancel")
    models.Payout.objects.update(created_at=clock.now() - timedelta(hours=1))
    restart()
    desk.order(reference="lost")
    desk.until(is_recovering)
    assert (len(main.requests("send")), len(spare.payments)) == (0, 1)


def test_a_new_order_soon_after_a_restart_costs_two_checks_at_each_partner(desk):
    _, spare = desk.partner(), desk.partner("spare", priority=2)
    desk.post(f"/payouts/{desk.order()}/cancel")
    models.Payout.objects.update(created_at=clock.now() - timedelta(hours=1))
    restart()
    desk.wait(desk.order(), "paid")
    assert len(spare.requests("check")) == 2


def test_after_an_ordinary_restart_payouts_are_sent_and_cancelled_as_ever(desk):
    main, _ = desk.partner(paused=True), desk.partner("spare", priority=2, paused=True)
    sent, cancelled = desk.order(), desk.order()
    restart()
    desk.start()  # the request waits for partners' answers
    assert desk.post(f"/payouts/{cancelled}/cancel").status_code in (200, 202)
    desk.wait(cancelled, "cancelled")
    main.configure(paused=False)
    desk.wait(sent, "paid")
    assert (len(main.payments), is_recovering(), desk.alerts()) == (1, False, [])


@pytest.mark.parametrize("silence", ["down", "rate_limited"])
def test_a_silent_partner_does_not_hold_up_a_restart(desk, monkeypatch, silence):
    monkeypatch.setattr(start_checks, "ASK_AGAIN_AFTER", timedelta())
    _, spare = desk.partner(), desk.partner("spare", priority=2)
    if silence == "down":
        spare.always("down", "checks")
    else:
        models.PartnerThrottle.objects.create(partner_id="spare", wait_until=clock.now() + timedelta(hours=1))
    payout_id = desk.order()
    restart()
    desk.until(lambda: process_recovery() or desk.count("paid"))
    assert any("spare could not be asked" in each["note"] for each in desk.payout(payout_id)["history"])


def test_a_slow_partner_does_not_set_the_pace_of_the_queue_after_a_restart(desk, monkeypatch):
    monkeypatch.setattr(detection, "HEAD_OF_THE_QUEUE", 1)
    monkeypatch.setattr(start_checks, "BRIEF_CHECK_TIMEOUT", timedelta(seconds=0.5))
    desk.partner(), desk.partner("spare", priority=2, max_per_second=0.01)
    desk.order_many(5)
    restart()
    desk.start()
    wait_for(lambda: process_recovery() or desk.count("paid") == 4)
    assert models.Payout.objects.order_by("id")[0].state == "queued"  # the head waits for every answer


def test_partners_with_no_route_are_all_asked_for_the_head_and_shared_out_behind_it(desk, monkeypatch):
    monkeypatch.setattr(detection, "HEAD_OF_THE_QUEUE", 1)
    desk.partner()
    unrouted = [desk.partner(f"other-{number}", route=[]) for number in range(5)]
    head, behind = sorted(desk.order_many(2))
    restart()
    desk.until(lambda: desk.count("paid") == 2)
    asked = models.Call.objects.filter(transfer_number=0)
    assert [asked.filter(payout=each).count() for each in (head, behind)] == [3 * 8 + 3 * 2, 3 * 2]
    assert all(each.requests("check") for each in unrouted)


def test_what_is_asked_for_during_the_search_is_carried_out_when_it_ends(desk, signed_in):
    vendor = desk.partner(max_per_second=1000)
    operator, approver = signed_in("operator"), signed_in("approver")
    approved, rejected = held_file(operator, line(1)), held_file(operator, line(2))
    by_api, by_hand = desk.order(reference="by-api"), desk.order(reference="by-hand")
    recover()
    process_recovery()
    go_on(approver, approved, "approve")
    go_on(approver, rejected, "reject", reason="It was rejected before the restore too")
    replies = [desk.post(f"/payouts/{by_api}/cancel") for _ in range(2)]
    assert [(each.status_code, each.json()["state"]) for each in replies] == [(202, "queued")] * 2
    assert "It will be cancelled once" in operator.press(by_hand, "cancel", reason="Refunded")
    assert desk.count("cancelled") == 0
    desk.until(lambda: (desk.count("paid"), desk.count("cancelled")) == (1, 3))
    assert len(vendor.requests("send")) == 1


def test_a_file_approved_while_a_found_transfer_is_pending_is_not_held_for_ever(desk, signed_in):
    vendor = desk.partner()
    vendor.next_sends("stall")
    batch = held_file(signed_in("operator"), line(1))
    snapshot = list(models.Payout.objects.values())
    payout_id = str(snapshot[0]["id"])
    store.apply(payout_id, Release("approver", models.Batch.objects.get().pk))
    desk.wait(payout_id, "pending")
    go_back_to(snapshot)
    recover()
    process_recovery()
    desk.until(lambda: desk.count("pending") and not registry.awaiting_lookup().exists())
    go_on(signed_in("approver"), batch, "approve")
    vendor.conclude("failed")
    desk.until(lambda: desk.count("paid") or desk.count("dead_letter"))
    assert not store.get(payout_id).control.hold


def test_the_fallback_does_not_pay_on_a_not_found_from_mpesa(desk, signed_in, public_address, monkeypatch):
    monkeypatch.setattr("tests.support.desk.JOBS_EVERY_SECONDS", 0.02)  # each of its many answers waits for a job
    mpesa = desk.partner("mpesa", "mpesa", max_per_second=1000)
    spare = desk.partner("spare", priority=0, route=[mpesa.route | {"priority": 0, "provider_code": "MPESA_KEN"}])
    recover()
    listed, unlisted = (desk.order(reference=each, **mpesa.payout) for each in ("listed", "unlisted"))
    administrator = signed_in("administrator", is_staff=True)
    desk.until(lambda: registry.awaiting_lookup().filter(control__search__awaits_word=["mpesa"]).count() == 2)
    assert b"2 payouts wait for that" in administrator.get("/recovery/").content
    clear_ended_alerts()
    assert (spare.requests("send"), ("stuck_search", "page") in desk.alerts()) == ([], True)
    assert b"written word" in administrator.get(f"/payouts/{listed}/").content

    assert "none of our references" in administrator.submit("/recovery/mpesa/word/", references="QA7", reason="x")
    reference, _ = derive_references(str(models.Installation.objects.get().identity), "listed", 1)
    given = {"references": f"QA7,{reference.upper()},250.00", "reason": "Ticket 4471"}
    approver, proposal = signed_in("approver"), administrator.post("/recovery/mpesa/word/", given).url
    administrator.post(f"{proposal}approve/")
    assert models.Installation.objects.get().partners_words == {}
    approver.post(f"{proposal}approve/")
    process_recovery()
    desk.wait(unlisted, "paid")
    assert (desk.wait(listed, "unsure")["reason"], len(spare.payments)) == ("vanished", 1)
    desk.until(lambda: not registry.awaiting_lookup().exists())
    clear_ended_alerts()
    assert ("stuck_search", "page") not in desk.alerts()


def test_an_old_safe_to_resend_is_gone_from_the_start_of_recovery_until_a_person_retries(desk, signed_in):
    desk.partner()
    (watched,) = desk.watch({"verdict": "never_sent", "code": "partner_outage"})
    assert desk.payout(watched)["safe_to_resend"]
    actions.start_recovery("tests", "")
    assert not desk.payout(watched)["safe_to_resend"]
    assert desk.events(watched)[-1]["type"] == "payout.not_safe_to_resend"
    signed_in("administrator", is_staff=True).submit("/recovery/end/", reason="All is submitted")
    assert not is_recovering()
    assert desk.post(f"/payouts/{watched}/claim-resend").status_code == 409
    operator = signed_in("operator")
    assert b"Look in your own system" in operator.get(f"/payouts/{watched}/").content
    operator.press(watched, "send_again", reason="Its sender has sent nothing since", evidence="Its log")
    signed_in("approver").press(watched, "approve")
    assert desk.post(f"/payouts/{watched}/claim-resend").status_code == 200


def test_after_a_restore_keys_wait_to_be_confirmed_and_sessions_are_over(desk, signed_in):
    leaked = Client(headers={"Authorization": f"Bearer {create_key('leaked')}"})
    operator, administrator = signed_in("operator"), signed_in("administrator", is_staff=True)
    administrator.post("/recovery/start/", {"reason": "A snapshot"})
    assert operator.get("/recovery/").status_code == 302
    assert [each.get("/api/v1/payouts").status_code for each in (desk.client, leaked)] == [503, 503]
    assert desk.client.get("/metrics").status_code == 200

    leaked_id = models.ApiKey.objects.get(name="leaked").pk
    assert signed_in("operator").post(f"/recovery/keys/{leaked_id}/confirm/").status_code == 403
    administrator.post(f"/recovery/keys/{leaked_id}/confirm/")  # which waits for a second person
    assert leaked.get("/api/v1/payouts").status_code == 503
    assert "revoked" in administrator.submit(f"/recovery/keys/{leaked_id}/revoke/")
    assert "already" in administrator.submit(f"/recovery/keys/{leaked_id}/confirm/")
    assert "already" in signed_in("approver").submit(f"{models.Proposal.objects.get().get_absolute_url()}approve/")
    with pytest.raises(CommandError, match="Waiting: tests"):
        call_command("confirmapikey", "leaked")
    call_command("confirmapikey", "tests")
    assert [each.get("/api/v1/payouts").status_code for each in (desk.client, leaked)] == [200, 401]
