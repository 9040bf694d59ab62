from tests.payouts.health.conftest import OUTAGE, PAID
from tests.payouts.pages.test_monitoring import samples
from tests.payouts.pages.test_partners import words


def test_the_list_a_partners_page_and_the_metrics_say_which_partner_is_down(desk, report, signed_in):
    desk.partner("alpha", route=[]), desk.partner("zulu", route=[])
    report("alpha", "mtn", PAID)
    report("zulu", "mtn", OUTAGE)
    operator = signed_in("operator")
    listed = words(operator, "/partners/")
    assert listed.index("zulu is down") < listed.index("alpha Watched only OK")
    assert "It is the partner, not the network" in words(operator, "/partners/zulu/")
    assert "is down" not in words(operator, "/partners/alpha/")
    found = samples(desk.client.get("/metrics").text)
    assert {name: value for name, value in found.items() if name.startswith("network") and value} == {
        "network_attempts ZM ZMW mobile_money alpha mtn": 6,
        "network_attempts ZM ZMW mobile_money zulu mtn": 6,
        "network_fault_ratio ZM ZMW mobile_money zulu mtn": 1,
        "network_status ZM ZMW mobile_money zulu mtn": 2,
        "network_cause partner ZM ZMW mobile_money zulu mtn": 1,
    }
