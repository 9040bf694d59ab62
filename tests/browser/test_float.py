from payouts.alerts.jobs import process_floats
from tests.browser.steps import press, shows


def test_an_operator_sees_a_shortfall_tops_up_and_tests_the_connection(desk, visit):
    vendor = desk.partner(paused=True)
    vendor.behave(balance="600")
    desk.order_many(6)
    process_floats()
    desk.start()
    page = visit("operator", "/partners/")
    press(page, "main")
    shows(page, "Top up by 903.00 ZMW")
    vendor.behave(balance="5000")
    press(page, "Read the balance now")
    shows(page, "Covered")
    press(page, "Connection")
    press(page, "Test connection")
    shows(page, "The connection works")
    assert vendor.requests("send") == []
