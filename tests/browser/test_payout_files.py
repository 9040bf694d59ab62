"""An operator uploads a payout file, and an approver sends it."""

from playwright.sync_api import expect

from tests.browser.steps import approve, press, shows, shows_state
from tests.support.batches import as_csv, line


def test_a_file_is_previewed_approved_and_followed_to_its_end(desk, visit):
    vendor = desk.partner()
    desk.start()
    page = visit("operator", "/")
    press(page, "Payout files")
    press(page, "Upload a file")
    content = as_csv(line(1, name="<b>Amani"), line(2), line(3, account="2.6076E+11"))
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "wages.csv", "mimeType": "text/csv", "buffer": content}
    )
    press(page, "Preview")
    shows(page, "<b>Amani")
    press(page, "1 bad row")
    expect(page.locator("[data-row]")).to_contain_text(["A spreadsheet has rounded 2.6076E+11"])
    press(page, "Submit 2 payouts")
    shows_state(page, "Awaits approval")

    shows_state(approve(visit, "2 payouts"), "Approved")
    shows(page, "2 payouts Paid")
    assert len(vendor.payments) == 2
