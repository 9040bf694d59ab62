from payouts.alerts.jobs import process_floats
from tests.browser.steps import press, shows


def test_an_operator_sees_a_shortfall_tops_up_and_tests_the_connection(desk, visit):
    vendor = desk.partner(paused=True)
    vendor.behave(balance="600")
    desk.order_many(6)
    process_floats()
    desk.start()
    page = visit("operator", "/partners/")
    shows(page, "Top up by 903.00 ZMW")
    vendor.behave(balance="5000")
    press(page, "Refresh main")
    shows(page, "Covered")
    press(page, "Test connection to main")
    shows(page, "The connection works")
    assert vendor.requests("send") == []
