import time
from datetime import timedelta

import pytest

from payouts import models
from project.devtools.harness import wait_for
from tests.browser.steps import GROUNDS, fill_in, press, shows, shows_state
from tests.support.desk import TIMEOUT


def give_reason(page, opener, button):
    page.locator("summary", has_text=opener).click()
    fill_in(page, {"Reason": "Suspected fraud"}, button)


@pytest.mark.parametrize(
    ("path", "pause", "resume"),
    [
        ("/partners/main/", ("Pause main", "Pause this partner"), ("Resume main", "Resume this partner")),
        ("/partners/", ("Pause all sending", "Pause everything"), ("Resume all sending", "Resume")),
    ],
)
def test_a_pause_stops_sends_within_a_second_and_checks_go_on(desk, visit, path, pause, resume):
    vendor = desk.partner(max_in_flight=2, check_after_seconds=[0.5])
    vendor.behave(reply_seconds=0.1)
    vendor.next_sends("stall")
    stalled, *_ = desk.order_many(300)
    page = visit("operator", path)
    desk.start()
    wait_for(lambda: desk.count("paid"))
    give_reason(page, *pause)
    shows(page, "Suspected fraud")
    paused_at = models.AuditEntry.objects.get(action="sending.paused", actor="operator").at.timestamp()
    wait_for(lambda: time.time() > paused_at + 1.5)
    desk.wait_for_checks(stalled)
    sends = vendor.requests("send")
    assert max(each["at"] for each in sends) < paused_at + 1
    assert desk.count("queued")
    give_reason(page, *resume)
    wait_for(lambda: len(vendor.requests("send")) > len(sends))


def test_a_dry_float_shows_its_shortfall_and_resumes_after_a_top_up(desk, visit, monkeypatch):
    monkeypatch.setattr("payouts.dispatch.floats.holds.ASK_WHILE_HELD", timedelta(hours=1))
    vendor = desk.partner(max_in_flight=1)
    vendor.behave(balance="600")
    desk.order_many(6)
    desk.start()
    wait_for(lambda: models.FloatHold.objects.exclude(balance=None).exists() and desk.count("paid") == 2)
    page = visit("operator", "/")
    shows(page, "The float at main is short by 903.00 ZMW")
    press(page, "Topped up: resume and retry 1")
    shows(page, "1 dead letter is queued again")
    shows(page, "The ZMW float is still too low")
    assert (desk.count("queued"), len(vendor.requests("send"))) == (4, 3)  # the balance said otherwise

    vendor.behave(balance="1002")
    press(page, "Topped up: resume")
    shows(page, "No payout is waiting for ZMW float now")
    wait_for(lambda: desk.count("paid") == 6)


def test_switching_approval_off_lets_one_operator_decide_and_is_in_the_audit_log(desk, visit):
    desk.uncheckable()
    (payout_id,) = desk.watch(TIMEOUT)
    page, admin = visit("operator", "/"), visit("administrator", "/approvals/")
    give_reason(admin, "Switch it off", "Ask a second person")
    shows(admin, "administrator asks to switch it off")
    page.reload()
    press(page, "asks to switch two-person approval off")
    press(page, "Agree to switch it off")
    shows(page, "Two-person approval is switched off")
    page.goto(f"/payouts/{payout_id}/mark_paid/")
    fill_in(page, {"The partner's reference": "R1", **GROUNDS}, "Mark paid")
    shows_state(page, "Paid")

    press(admin, "Audit log")
    admin.get_by_label("Containing").fill("switched off")
    press(admin, "Filter")
    shows(admin, "Two-person approval switched off")
    with admin.expect_download() as download:
        press(admin, "Export CSV")
    assert "Asked by administrator" in download.value.path().read_text()


def test_a_browser_cuts_nothing_down_to_fit_a_field(desk, visit):
    desk.partner()
    page = visit("administrator", "/")
    page.goto("/admin/partners/partner/main/change/")
    name, country = page.locator("[name=name]"), page.locator("[name=route-0-country]")
    name.fill("")
    name.focus()
    page.keyboard.insert_text("x" * 300)
    assert "has 300" in name.evaluate("field => field.validationMessage")
    name.fill("Main")
    press(page, "Routes")
    country.fill("")
    country.press_sequentially("Nigeria")
    press(page, "Save")
    shows(page, "Give the two-letter code: NG for Nigeria.")
