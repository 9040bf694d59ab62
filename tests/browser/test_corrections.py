"""People put right what a wrong statement did."""

from playwright.sync_api import expect

from tests.browser.steps import GROUNDS, approve, fill_in, press, shows, shows_state
from tests.support.desk import TIMEOUT
from tests.support.statements import import_rows, row, sent, withdraw


def test_two_people_take_a_payment_back_and_it_takes_two_to_send_it_again(desk, visit):
    desk.uncheckable()
    (payout_id,) = sent(desk, TIMEOUT)
    statement = import_rows(row(1))
    page = visit("operator", f"/payouts/{payout_id}/")
    shows_state(page, "Paid")
    press(page, "Mark not paid")
    shows(page, "This corrects a payout that we have as paid")
    page.get_by_label("written word").check()
    fill_in(page, GROUNDS, "Propose")
    approve(visit, "theirs-1")
    shows(page, "The evidence that it was paid was taken back")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    withdraw(statement)
    page.reload()
    press(page, "Send it again")
    fill_in(page, GROUNDS, "Propose")
    approve(visit, "theirs-1")
    shows(page, "Your system may now send it again")
    assert [event.get("corrects") for event in desk.events(payout_id)] == [None, None, True, None]
