"""The passes by which other tests settle payouts. One that did nothing would prove every absence."""

import threading


def test_one_pass_sends_what_is_due_and_leaves_no_thread(desk):
    vendor = desk.partner(check_after_seconds=[3600])
    desk.order_many(3)
    threads = set(threading.enumerate())
    assert (desk.dispatch(), len(vendor.requests("send"))) == (3, 3)
    assert desk.dispatch() == 0
    assert set(threading.enumerate()) <= threads


def test_passes_work_through_more_than_a_partner_takes_at_once(desk):
    vendor = desk.partner(max_in_flight=2, check_after_seconds=[0])
    desk.order_many(5)
    desk.dispatch_all()
    assert (desk.count("paid"), len(vendor.payments)) == (5, 5)


def test_waiting_for_a_state_does_the_work(desk):
    vendor = desk.partner()
    vendor.next_sends("lose_request")
    desk.wait(desk.order(), "paid")
    assert (len(vendor.requests("send")), len(vendor.payments)) == (2, 1)
