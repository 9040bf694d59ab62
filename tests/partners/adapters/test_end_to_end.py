"""Every vendor's faults through the whole product, judged by the twins' own books."""

from collections import Counter

from partners.adapters.registry import ADAPTERS
from partners.sandbox.twins import TWINS
from payouts import models
from project.devtools.harness import wait_for
from tests.partners.adapters.acme import Acme, AcmeTwin
from tests.support.desk import CREDENTIALS
from tests.support.sandbox import sandbox_of

ENDS = {
    **dict.fromkeys(["none", "drop_reply", "html_502", "strange_status", "lose_callback", "early_callback"], "paid"),
    **dict.fromkeys(["lose_request", "land_late"], "paid"),
    "bad_request": "dead_letter",
    "stall": "pending",
}


def test_each_payout_ends_as_its_vendors_books_have_it(desk, public_address):
    vendors = [desk.partner(name, name, check_after_seconds=[0.2, 0.5, 1], max_per_second=1000) for name in TWINS]
    for vendor in vendors:
        address = f"{public_address}/callbacks/{vendor.slug}/"
        vendor.behave(sends={"next": list(ENDS)}, late_seconds=0.5, callback_url=address)
        desk.order_many(len(ENDS), **vendor.payout, partner=vendor.slug)
    desk.start()

    def states():
        payouts = models.Payout.objects.values_list("partner", "state")
        return {each.slug: Counter(state for slug, state in payouts if slug == each.slug) for each in vendors}

    expected = {name: Counter(ENDS.values()) for name in TWINS}
    try:
        wait_for(lambda: states() == expected)
    finally:
        assert states() == expected
    assert {vendor.slug: len(vendor.payments) for vendor in vendors} == dict.fromkeys(TWINS, expected["http"]["paid"])
    assert not models.Discrepancy.objects.exists()


def test_another_packages_adapter_pays_once_and_is_believed_by_callback(desk, public_address, monkeypatch):
    for registry, entry in ((ADAPTERS, Acme()), (TWINS, AcmeTwin), (CREDENTIALS, AcmeTwin.credentials)):
        monkeypatch.setitem(registry, "acme", entry)
    with sandbox_of([AcmeTwin]) as desk.sandbox:
        vendor = desk.partner("acme", "acme", check_after_seconds=[3600])
        vendor.next_sends("drop_reply")
        desk.wait(desk.order(**vendor.payout), "paid")
        assert (len(vendor.payments), vendor.requests("check")) == (1, [])
