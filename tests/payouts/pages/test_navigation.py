from colorsys import rgb_to_hsv
from datetime import UTC, datetime, timedelta

import lxml.html

from partners.errors import ErrorCode
from payouts.base import clock
from payouts.models import FloatHold
from payouts.pages.navigation import MOST_COUNTED, _counting_sql
from payouts.sla.rollup import count_changes
from payouts.ui.plots import COLOURS
from tests.support.admin import words
from tests.support.desk import NO_ACCOUNT, TIMEOUT
from tests.support.endpoint import add_endpoint
from tests.support.fees import charging_nothing
from tests.support.statements import import_rows, row


def menu_of(person, path="/alerts/"):
    """The addresses in view, and those under "More"."""
    menu = lxml.html.fromstring(person.get(path).text).get_element_by_id("side")
    return set(menu.xpath("div//a/@href")), set(menu.xpath("details//a/@href"))


def figures_of(person):
    page = lxml.html.fromstring(person.get("/today/").text)
    lines = [" ".join(each.text_content().split()) for each in page.xpath("//section | //p[@class='paid-today']")]
    return " | ".join(lines)


def test_the_sql_that_is_cached_depends_on_neither_the_data_nor_the_time(db, django_assert_num_queries, skip_ahead):
    """Otherwise the menu's counts would go stale, and only in a process that had run for a while."""
    build = _counting_sql.__wrapped__
    with django_assert_num_queries(0):
        before = build(MOST_COUNTED)
        skip_ahead(days=400)
        assert build(MOST_COUNTED) == before


def test_the_menu_has_only_what_this_role_and_this_installation_use(desk, signed_in):
    desk.partner(route=[])
    operator, of_some = signed_in("operator"), {"/payout-files/", "/claims/", "/webhooks/"}
    shown, folded = menu_of(operator)
    assert (shown & {*of_some, "/reconciliation/", "/audit/", "/admin/"}, folded) == ({"/reconciliation/"}, of_some)
    assert "/claims/" in menu_of(operator, "/claims/")[0]
    assert "Pause all sending" not in words(operator.get("/partners/"))
    assert "Paused or down" not in words(operator.get("/"))
    shown, folded = menu_of(signed_in("viewer"))
    assert (shown & {*of_some, "/payouts/", "/reconciliation/", "/sla/"}, folded) == ({"/payouts/"}, set())

    desk.partner("other")
    add_endpoint("https://ledger.example/hooks")
    assert menu_of(operator)[1] == {"/claims/"}
    assert "Pause all sending" in words(operator.get("/partners/"))
    assert "Paused or down" in words(operator.get("/"))


def test_a_new_installation_has_first_steps_until_its_payouts_come(desk, signed_in):
    administrator = signed_in("administrator", is_staff=True)

    def done():
        return [step.title for step in administrator.get("/").context["steps"].with_a_sender if step.is_done]

    assert done() == ["Create an API key"]
    assert "Ask an administrator" in words(signed_in("approver").get("/"))
    desk.partner()
    assert done() == ["Add a colleague as approver", "Connect a partner", "Create an API key"]
    desk.order()
    assert "First steps" not in words(administrator.get("/"))


def test_home_has_todays_volume_success_rate_float_and_money_owed(desk, signed_in):
    desk.partner(name="Acme")
    viewer, paid = signed_in("viewer"), {"verdict": "paid"}
    assert "Sent today 0 0 yesterday | Success rate None yet" in figures_of(viewer)
    desk.watch(paid, [1, 2])
    desk.watch(NO_ACCOUNT, [3])
    desk.watch(TIMEOUT, [4])
    desk.watch(paid, [5], at=clock.now() - timedelta(days=1))
    count_changes()
    charging_nothing()
    import_rows(row(1, fee="1.50"))
    wallet = {"partner_id": "main", "country": "ZM", "currency": "ZMW"}
    FloatHold.objects.create(**wallet, needed=1, balance=0, check_at=datetime.now(UTC))
    assert figures_of(signed_in("operator")).split(" | ") == [
        "Sent today 4 1 yesterday",
        "Success rate 66.6% Not paid 1 No result yet 1 Yesterday 100.0%",
        "Float 1 running low Acme Run out",
        "Partners owe us 1.50 ZMW See all money owed",
        "Paid today 501.00 ZMW",
    ]
    assert "Float" not in figures_of(viewer)


def test_no_error_code_is_green_since_that_means_paid():
    assert set(COLOURS) == set(ErrorCode)
    hues = {code: rgb_to_hsv(*bytes.fromhex(colour[1:]))[0] * 360 for code, colour in COLOURS.items()}
    assert [code for code, hue in hues.items() if 70 < hue < 185] == []
