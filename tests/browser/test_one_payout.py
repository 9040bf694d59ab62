from playwright.sync_api import expect

from project.devtools.harness import wait_for
from tests.browser.steps import GROUNDS, approve, fill_in, press, shows, shows_state
from tests.support.desk import TIMEOUT

RARE_CHECKS = {"check_after_seconds": [3600]}


def ordered(desk, visit, state, *faults, **settings):
    """A payout that has met these faults, and its page."""
    vendor = desk.partner(**settings)
    vendor.next_sends(*faults)
    payout_id = desk.order()
    desk.start()
    desk.wait(payout_id, state)
    return vendor, payout_id, visit("operator", f"/payouts/{payout_id}/")


def test_check_now_settles_it_the_page_follows_and_it_prints_as_a_proof(desk, visit):
    vendor, _, page = ordered(desk, visit, "unsure", "html_502", **RARE_CHECKS)
    shows(page, "We don't know if this was paid.")
    page.get_by_text("HTTP 502,").first.click()
    expect(page.locator("pre")).to_contain_text("<html>")
    shows(page, "How it was read: HTTP 500-599")
    vendor.behave(reply_seconds=1)
    press(page, "Check now")
    page.get_by_label("Note").fill("Half typed")
    shows_state(page, "Paid")
    expect(page.get_by_label("Note")).to_have_value("Half typed")

    page.emulate_media(media="print")
    shows(page, f"Receipt number {vendor.payments[0]['receipt']}")
    expect(page.get_by_role("heading", name="History")).to_be_hidden()
    page.emulate_media(media="screen")
    with page.expect_download() as download:
        press(page, "Export evidence")
    assert download.value.suggested_filename.endswith(".zip")


def test_retry_pressed_twice_or_while_a_worker_holds_the_payout_sends_once(desk, visit):
    vendor, payout_id, page = ordered(desk, visit, "dead_letter", "recipient_limit")
    other = visit("operator", f"/payouts/{payout_id}/", "colleague")
    other.route("**/?version=*", lambda route: route.fulfill(status=204))  # it has not updated itself yet
    vendor.behave(reply_seconds=2)
    page.get_by_role("button", name="Retry").dblclick()
    desk.wait(payout_id, "sending")
    press(other, "Retry")
    shows(other, "Nothing was done. The payout has changed")
    shows_state(page, "Paid")
    assert (len(vendor.requests("send")), len(vendor.payments)) == (2, 1)


def test_the_fresh_check_stops_not_paid_where_the_partner_has_since_paid(desk, visit):
    vendor, _, page = ordered(desk, visit, "unsure", "drop_reply", **RARE_CHECKS)
    press(page, "Mark not paid")
    page.get_by_label("written word").check()
    fill_in(page, GROUNDS, "Propose")
    shows(page, "waits for a second person")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    approve(visit, "Mark not paid")
    shows_state(page, "Paid")
    shows(page, "Outcome The partner says that it paid.")
    assert len(vendor.payments) == 1


def test_not_paid_with_a_file_makes_a_dead_letter_that_is_then_failed(desk, visit):
    _, payout_id, page = ordered(desk, visit, "unsure", "lose_request", **RARE_CHECKS)
    press(page, "Mark not paid")
    page.get_by_label("File").set_input_files({"name": "mail.txt", "mimeType": "text/plain", "buffer": b"Never got it"})
    fill_in(page, GROUNDS, "Propose")
    approver = approve(visit, "Mark not paid")
    with approver.expect_download() as download:
        press(approver, "mail.txt")
    assert download.value.path().read_bytes() == b"Never got it"
    shows_state(page, "Dead letter")
    page.get_by_role("link", name="Fail", exact=True).click()
    fill_in(page, {"Reason": "The sender wants a refund"}, "Fail, for good")
    shows_state(page, "Failed")
    assert desk.events(payout_id)[-1]["decision"] == {
        "kind": "fail",
        "by": "operator",
        "reason": "The sender wants a refund",
    }


def test_a_watched_payout_marked_paid_goes_back_to_its_sender(desk, visit):
    desk.uncheckable()
    (payout_id,) = desk.watch(TIMEOUT)
    page = visit("operator", f"/payouts/{payout_id}/mark_paid/")
    fill_in(page, {"The partner's reference": "RC-881", **GROUNDS}, "Propose")
    approve(visit, "Mark paid")
    press(page, "Proof of payment")
    shows(page, "Receipt number RC-881")
    shows(page, "Marked paid by operator, and approved by approver")
    told = desk.events(payout_id)[-1]
    assert (told["type"], told["decision"]["kind"]) == ("payout.paid", "paid")


def test_never_send_again_keeps_checking(desk, visit):
    vendor, payout_id, page = ordered(desk, visit, "unsure", "lose_request", resend_after_seconds=3600)
    press(page, "Never send again")
    fill_in(page, {"Reason": "Refunded at the counter"}, "Never send again, for good")
    shows(page, "It is never sent again, since the customer was refunded")
    vendor.configure(resend_after_seconds=0)
    assert desk.wait_for_checks(payout_id, 5)["refunded"]
    assert len(vendor.requests("send")) == 1


def test_correcting_the_recipient(desk, visit):
    vendor, _, page = ordered(desk, visit, "dead_letter", "no_such_account")
    press(page, "Correct the recipient")
    fill_in(page, {"Account": "076", **GROUNDS}, "Propose")
    shows(page, "A mobile number in Zambia has 9 digits")
    fill_in(page, {"Account": "076 0000999"}, "Propose")
    shows(approve(visit, "Correct the recipient"), "To Amani Mfano, +260760000999")
    shows_state(page, "Paid")
    assert [each["account"] for each in vendor.payments] == ["260760000999"]


def test_sending_through_another_partner(desk, visit):
    other = desk.partner("other", priority=2)
    vendor, _, page = ordered(desk, visit, "dead_letter", "recipient_limit")
    press(page, "Send through another partner")
    fill_in(page, {"Reason": "It has a higher limit"}, "Send through another partner")
    shows_state(page, "Paid")
    assert (len(vendor.payments), len(other.payments)) == (0, 1)


def test_paid_outside_the_desk_can_be_rejected_and_proposed_again(desk, visit):
    vendor, payout_id, page = ordered(desk, visit, "dead_letter", "recipient_limit")
    for reference in ("CASH-1", "CASH-2"):
        press(page, "Paid another way")
        fill_in(page, {"The payment's reference": reference, **GROUNDS}, "Propose")
        if reference == "CASH-1":
            approver = visit("approver", f"/payouts/{payout_id}/")
            press(approver, "Reject")
            fill_in(approver, {"Reason": "Wrong receipt"}, "Reject")
            shows(page, "Wrong receipt")
    approve(visit, "Paid another way")
    shows(page, "The recipient was paid another way")
    box = page.get_by_label("Search payouts")
    page.goto("/")
    box.fill("CASH-2")
    box.press("Enter")
    shows_state(page, "Paid")
    assert len(vendor.requests("send")) == 1


def test_a_queued_payout_is_moved_or_cancelled(desk, visit):
    vendor, other = desk.partner(paused=True), desk.partner("other", priority=2)
    moved, cancelled = desk.order_many(2, partner="main")
    desk.start()
    page = visit("operator", f"/payouts/{cancelled}/")
    shows(page, "We send it to main once someone resumes sending")
    press(page, "Cancel")
    fill_in(page, {"Reason": "Asked by the sender"}, "Cancel, for good")
    shows_state(page, "Cancelled")
    page.goto(f"/payouts/{moved}/")
    press(page, "Move to another partner")
    fill_in(page, {"Reason": "Urgent"}, "Move to another partner")
    wait_for(lambda: other.payments)
    assert (len(other.payments), vendor.requests("send")) == (1, [])


def test_claiming_assigning_and_notes(desk, visit):
    desk.uncheckable()
    (payout_id,) = desk.watch(TIMEOUT)
    colleague, page = (visit("operator", f"/payouts/{payout_id}/", name) for name in ("colleague", "operator"))
    page.get_by_label("Note").fill("Rang them twice")
    press(page, "Assign to me")
    expect(page.get_by_label("Note")).to_have_value("Rang them twice")
    page.get_by_role("button", name="Add note").dblclick()
    shows(page, "Noted.")
    expect(page.get_by_label("Note")).to_have_value("")
    expect(page.get_by_text("Rang them twice")).to_have_count(1)
    shows(colleague, "Assigned to operator")
    shows(colleague, "Note by operator Rang them twice")
    press(page, "Assign")
    page.get_by_label("Assign to").select_option("colleague")
    page.get_by_role("button", name="Assign").click()
    colleague.goto("/")
    press(colleague, "1 in Unsure")
    shows(colleague, "theirs-1")
