"""The list of partners, a partner's page, and the word for how it stands."""

from datetime import timedelta

import lxml.html

from partners.models import Partner, Route
from payouts import models
from payouts.base import clock
from payouts.dispatch.floats import WalletKey
from payouts.dispatch.floats.holds import apply_balance
from payouts.dispatch.sending_status import sending_statuses
from payouts.roles import ROLES
from payouts.sla.rollup import count_changes
from tests.support.desk import NO_ACCOUNT, TIMEOUT
from tests.support.fees import charging_nothing
from tests.support.statements import PAID, import_rows, row


def main_of(person, path):
    return lxml.html.fromstring(person.get(path, follow=True).text).find(".//main")


def words(person, path):
    return " ".join(" ".join(main_of(person, path).itertext()).split())


def hold_float():
    return models.FloatHold.objects.create(
        partner_id="main", country="ZM", currency="ZMW", needed=300, check_at=clock.now()
    )


def test_the_gravest_cause_says_how_a_partner_stands(desk):
    desk.partner()
    throttle = models.PartnerThrottle.objects
    throttle.get_or_create(partner_id="main")
    desk.order()
    for change, word in [
        (lambda: None, "Sending"),
        (lambda: Route.objects.all().delete(), "Sending"),  # its queued payout still goes out
        (lambda: throttle.update(breaker="trial"), "Recovering"),
        (hold_float, "Out of float"),
        (lambda: throttle.update(breaker="open"), "Down"),
        (lambda: models.Installation.objects.update(paused=True), "All sending paused"),
        (lambda: models.Payout.objects.update(send_at=None), "Watched only"),
        (lambda: Partner.objects.update(paused=True), "Paused"),
        (lambda: Partner.objects.update(adapter="gone"), "Settings are invalid"),
    ]:
        change()
        assert sending_statuses()["main"].word == word


def test_each_role_sees_its_parts_and_can_open_every_link(desk, signed_in):
    desk.partner(sla_target_percent=99.5)
    desk.partner("other")
    desk.watch(PAID, [1, 2]), desk.watch(TIMEOUT, [3]), desk.watch(NO_ACCOUNT, [4])
    desk.watch(TIMEOUT, [5], partner="other")
    charging_nothing()
    import_rows(row(1, fee="1.25"), row(2))
    count_changes()
    for role in ROLES:
        person = signed_in(role, is_staff=role == "administrator")
        page = main_of(person, "/partners/main/")
        parts = {heading.text.strip() for heading in page.iter("h2")}
        assert any(part.startswith("Health") for part in parts), role
        assert ("SLA" in parts) == (role in ("manager", "administrator")), role
        assert ({"Float", "Latest statements", "Settings"} <= parts) == (role != "viewer"), role
        assert bool(page.xpath("//form[contains(@action, '/pause/')]")) == ("pause" in ROLES[role]), role
        if role in ("viewer", "finance", "administrator"):
            for link in {*page.xpath(".//a/@href"), *main_of(person, "/partners/").xpath(".//a/@href")}:
                assert person.get(link).status_code in (200, 302), (role, link)
    shown = words(person, "/partners/main/")
    for part in ("2 of the 4 sent", "501.00 ZMW", "were paid. 1", "Retry or fail them. 1", "1.25 ZMW", "99.5%"):
        assert part in shown


def test_a_watched_partner_is_offered_nothing_about_sending_whatever_its_slug(desk, signed_in):
    desk.partner("rules", route=[])
    operator, address = signed_in("operator"), Partner.objects.get().get_absolute_url()
    for path in (address, "/sending/"):
        shown = words(operator, path)
        assert ("Watched only" in shown, "Pause" in shown) == (True, False)
    Partner.objects.update(paused=True)
    assert "Resume this partner" in words(operator, address)


def test_a_top_up_is_followed_until_the_balance_answers(desk, signed_in):
    def read(amount):
        now = clock.now() + timedelta(seconds=1)
        read = {"amount": amount, "amount_at": now, "created_at": now, "due_at": now}
        models.Balance.objects.update_or_create(partner_id="main", currency="ZMW", country="ZM", defaults=read)
        apply_balance(WalletKey("main", "ZMW", "ZM"), amount, now, has_risen=False, may_be_stale=False)

    desk.partner()
    desk.order()
    hold_float()
    operator = signed_in("operator")
    address = operator.post("/floats/main/ZMW/topped-up/", {"country": "ZM"}).url
    assert "We are asking main for the ZMW balance" in words(operator, address)
    read(100)
    shown = words(operator, address)
    assert ("Out of float" in shown, "still too low" in shown, "short by 150.50" in shown) == (True, True, True)
    assert "in Zambia" in shown
    read(900)
    shown = words(operator, address)
    assert ("Out of float" in shown, "No payout is waiting for ZMW float now" in shown) == (False, True)
