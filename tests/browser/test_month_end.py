from pathlib import Path

from playwright.sync_api import expect

from payouts.reconcile.months.exports import freeze_exports
from tests.browser.steps import fill_in, press, shows
from tests.support.months import line, stored


def test_finance_goes_from_the_overview_to_a_signed_off_month_that_prints(desk, visit):
    desk.uncheckable()
    stored("03-01", "04-01", line("03-05", "payment", -100), opening=1000, closing=860)
    stored("03-01", "04-01", currency="UGX")
    page = visit("finance", "/reconciliation/?period=2025-03")
    page.locator(".chart .scatterlayer .point").last.click(force=True)
    expect(page.locator(".chart .legend")).to_contain_text("Value matched")

    page.goto("/reconciliation/months/2025-03/")
    press(page, "ZMW · main")
    shows(page, "The stated closing balance is 40.00 ZMW lower than the lines give.")
    fill_in(page, {"Note": "Asked the bank"}, "Sign off March 2025")
    shows(page, "The frozen files are being made.")
    freeze_exports()
    press(page, "Look again")
    with page.expect_download() as download:
        press(page, "Summary")
    assert download.value.suggested_filename == "main-ZMW-2025-03-summary.csv"
    assert '"Difference","","-40.00"' in Path(download.value.path()).read_text()

    page.emulate_media(media="print")
    shows(page, "Note: Asked the bank")
    expect(page.locator("main :is(button, .button, nav):visible")).to_have_count(0)
