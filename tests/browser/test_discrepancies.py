from playwright.sync_api import expect

from tests.browser.steps import act_on_all, approve, fill_in, press, shows, shows_state
from tests.support.statements import import_rows, row, sent


def test_working_through_a_statements_discrepancies(desk, visit):
    desk.uncheckable()
    sent(desk)
    import_rows(row(2), row(3), row(), row())
    page = visit("finance", "/discrepancies/")
    page.get_by_role("checkbox", name="Tick discrepancy").last.check()
    act_on_all(page, "Explain")
    fill_in(page, {"Reason": "A test payment"}, "Confirm for 1 discrepancy")
    shows(page, "1 explained, or proposed")
    shows_state(approve(visit, "Explained: unknown line"), "Explained")

    page.wait_for_load_state()  # the keys need its script
    page.keyboard.press("j")
    expect(page.locator("[data-row] a").first).to_be_focused()
    page.keyboard.press("Enter")
    shows(page, "Payment, again")
    expect(page.get_by_label("Amount in ZMW")).to_be_hidden()
    page.get_by_label("Outcome").select_option("Recovered")
    fill_in(page, {"Amount in ZMW": "200", "Reason": "Reversed, less their fee"}, "Propose")
    shows_state(page, "Awaiting approval")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    shows(approve(visit, "Recovered: paid twice"), "The other 50.50 ZMW stays open")
    page.reload()
    page.get_by_label("Outcome").select_option("Written off")
    fill_in(page, {"Reason": "Their fee"}, "Propose")
    shows_state(approve(visit, "Written off: paid twice"), "Written off")

    press(page, "Discrepancies")
    press(page, "Unknown line")
    page.get_by_label("Record as").select_option("Fee")
    fill_in(page, {"How you know": "It is on their invoice"}, "Record it")
    approve(visit, "Explained: unknown line")
    press(page, "Discrepancies")
    shows(page, "Nothing disagrees with our records")
