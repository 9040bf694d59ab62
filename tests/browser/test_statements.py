"""Finance uploads statements in the browser."""

import threading

from playwright.sync_api import expect

from payouts.reconcile import jobs
from tests.browser.steps import fill_in, press, shows, shows_state
from tests.support.desk import TIMEOUT, in_thread
from tests.support.statements import plain, row, sent


def upload(page, partner, content):
    page.goto("/reconciliation/statements/")
    press(page, "Upload a statement")
    page.get_by_label("Partner").select_option(partner)
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "<b>.csv", "mimeType": "text/csv", "buffer": content}
    )
    press(page, "Continue")


def work(page, state=None):
    """The page follows the background job by itself."""
    expect(page.get_by_role("progressbar")).to_be_visible()
    thread = threading.Thread(target=in_thread(jobs.process_statements))
    thread.start()
    thread.join()
    expect(page.get_by_role("progressbar")).to_be_hidden()
    if state:
        shows_state(page, state)


def test_a_statement_goes_to_the_wrong_partner_and_then_to_the_right_one(desk, visit):
    desk.uncheckable(), desk.uncheckable("other")
    sent(desk, TIMEOUT, [1, 2])
    page, content = visit("finance", "/"), plain(row(1), row(2), row(2), row(reference="<i>odd</i>"))

    upload(page, "other", content)
    work(page, "Held")
    shows(page, "Its references are those of main")
    page.get_by_text("Withdraw", exact=True).click()
    fill_in(page, {"Reason": "The wrong partner."}, "Withdraw it")
    work(page, "Withdrawn")

    upload(page, "main", content)
    work(page, "Unconfirmed")
    shows(page, "Settles 2 unsure payouts as paid.")
    assert desk.count("paid") == 0
    press(page, "Import")
    work(page, "Imported")
    shows(page, "Settled 2 unsure payouts as paid.")
    expect(page.locator("h1")).to_contain_text("<b>.csv")
    press(page, "Unknown 1")
    expect(page.locator("[data-row]")).to_contain_text(["<i>odd</i>"])
    press(page, "Paid twice")
    expect(page.locator("[data-row]")).to_contain_text(["theirs-2"])
    assert desk.count("paid") == 2

    page.go_back()
    press(page, "Withdraw")
    work(page)
    shows(page, "Clears 1 discrepancy: paid twice.")
    fill_in(page, {"Reason": "A test file."}, "Withdraw it")
    work(page, "Withdrawn")
    shows(page, "Cleared 1 discrepancy: paid twice.")
