def test_it_pays(desk, public_address):
    vendor = desk.partner(adapter="mpesa", check_after_seconds=[1])
    vendor.next_sends("none", "lose_callback")
    ids = desk.order_many(2, **vendor.payout)
    desk.start()
    for each in ids:
        print([(c["kind"], c["verdict"]) for c in desk.wait(each, "paid")["transfers"][0]["calls"]])
