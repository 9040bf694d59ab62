"""What follows from health: the alerts, and where our own payouts go."""

import itertools
from datetime import timedelta

import pytest

from payouts import models
from payouts.alerts import actions, channels, incidents
from payouts.alerts.burn import check_error_budgets
from payouts.alerts.outages import process_outages
from payouts.base import clock
from payouts.dispatch import network_holds
from payouts.dispatch.rerouting import reroute
from payouts.policy.states import AlertKind
from payouts.sla.rollup import count_changes
from payouts.store import db
from project.devtools.harness import payout
from tests.payouts.health.conftest import ACCEPTED, OUTAGE, board
from tests.support.desk import ROUTE, dispatcher_passes, leases_of

CODES = {"mtn": "MTN_MOMO_ZMB", "airtel": "AIRTEL_OAPI_ZMB"}
CLOSED = {CODES["airtel"]: {"chances": {"provider_closed": 1}}}


def alerts():
    process_outages()
    check_error_budgets()
    return sorted(map(str, models.Alert.objects.filter(cleared_at=None)))


def test_a_networks_outage_is_one_alert_from_start_to_end(desk, report, skip_ahead):
    for slug in "ab":
        desk.uncheckable(slug, sla_target_percent=99)
        report(slug, "mtn", ACCEPTED)
    report("a", "airtel", OUTAGE)
    assert alerts() == []
    skip_ahead(seconds=61)
    assert alerts() == ["Airtel in Zambia, through a, is failing"]
    report("b", "airtel", OUTAGE)
    assert alerts() == ["Airtel in Zambia is failing"]
    assert "It is the network, not a partner" in models.Alert.objects.get().message

    for slug in "bc":
        models.Channel.objects.create(name=slug, partners=[slug])
    db.execute(channels._QUEUE_OPENED_AND_CLEARED, [clock.now()])
    assert [each.channel.name for each in models.AlertDelivery.objects.all()] == ["b"]

    for slug in "ab":  # one partner has it back before the other
        skip_ahead(minutes=2)
        report(slug, "airtel", ACCEPTED, 8)
        assert alerts() == ["Airtel in Zambia is failing"]
    for minutes in (4, 2):
        skip_ahead(minutes=minutes)
        process_outages()
    assert alerts() == []
    assert models.Alert.objects.get().message.startswith("Airtel in Zambia is down.")


def test_a_partner_that_is_down_is_one_alert_and_a_few_faults_are_none(desk, report):
    for slug in "ab":
        desk.uncheckable(slug, sla_target_percent=99)
    for provider in CODES:
        report("a", provider, OUTAGE, ago=90)
    report("b", "mtn", ACCEPTED)
    report("b", "zamtel", OUTAGE, 4, ago=90)
    assert alerts() == ["Payouts through a are failing"]
    assert "It is the partner, not the network" in models.Alert.objects.get().message


def test_a_network_that_fails_some_payouts_hides_no_partners_own_faults(desk, report):
    for slug in "ab":
        desk.uncheckable(slug, sla_target_percent=99)
        report(slug, "mtn", ACCEPTED)
        report(slug, "airtel", ACCEPTED, 8)
        report(slug, "airtel", OUTAGE)
    assert alerts() == ["Airtel in Zambia is failing"]
    report("a", "mtn", OUTAGE, 5)
    check_error_budgets()
    assert models.Alert.objects.get(kind="fast_burn").partner_id == "a"


@pytest.fixture
def sending(desk):
    numbers = itertools.count(1)

    class Sending:
        def partner(self, slug, priority=1):
            routes = [ROUTE | {"provider": name, "provider_code": CODES[name], "priority": priority} for name in CODES]
            return desk.partner(slug, route=routes, check_after_seconds=[0, 1])

        def order(self, provider, count):
            recipients = (payout(next(numbers))["recipient"] | {"provider": provider} for _ in range(count))
            return [desk.order(recipient=each) for each in recipients]

        def work(self):
            self.dispatch()
            process_outages()
            reroute()
            self.dispatch()

        def dispatch(self):
            while leases_of(run_pass()):
                pass
            count_changes()

    with dispatcher_passes() as run_pass:
        yield Sending()


def where(ids):
    return set(models.Payout.objects.filter(id__in=ids).values_list("state", "partner"))


def test_a_dead_network_waits_while_the_partners_others_are_paid(desk, sending, skip_ahead):
    vendor = sending.partner("a")
    sending.order("mtn", 1)
    sending.work()
    vendor.behave(networks=CLOSED)
    waiting = sending.order("airtel", 5)
    sending.work()
    waiting += sending.order("airtel", 2)
    healthy = sending.order("mtn", 2)
    sending.work()
    assert where(healthy) == {("paid", "a")}
    assert len(vendor.requests("send")) == 1 + 5 + 2
    assert not models.Outage.objects.filter(by_breaker=True).exists()
    assert board(desk) == {"a airtel": ("down", None), "a mtn": ("ok", None)}

    skip_ahead(seconds=40)
    sending.work()
    skip_ahead(seconds=10)
    sending.dispatch()
    assert len(vendor.requests("send")) == 9  # one on trial, once

    vendor.behave(networks={})
    for _ in range(5):
        skip_ahead(seconds=31)
        sending.work()
    assert where(waiting) == {("paid", "a")}
    assert len(vendor.payments) == 10


def test_a_hold_ends_by_itself_if_no_job_renews_it(desk, sending, report, skip_ahead):
    sending.partner("a")
    report("a", "airtel", OUTAGE, 5)
    process_outages()
    waiting = sending.order("airtel", 1)
    sending.dispatch()
    assert where(waiting) == {("queued", "a")}
    skip_ahead(minutes=3)
    sending.dispatch()
    assert where(waiting) == {("paid", "a")}


def test_payouts_move_only_to_a_partner_whose_network_is_up(desk, sending, report, skip_ahead):
    first, second = sending.partner("a"), sending.partner("b", 2)
    for slug in "ab":
        report(slug, "mtn", ACCEPTED)
        report(slug, "airtel", OUTAGE)
    process_outages()
    waiting = sending.order("airtel", 2)
    first.configure(paused=True)
    healthy = sending.order("mtn", 1)
    sending.work()
    assert where(waiting) == {("queued", "a")}
    assert where(healthy) == {("paid", "b")}

    first.configure(paused=False)
    skip_ahead(seconds=3)
    report("b", "airtel", ACCEPTED, 8)
    sending.work()
    assert where(waiting) == {("paid", "b")}

    # Nothing waits at the first partner, so it is tried with new payouts.
    for _ in range(3):
        skip_ahead(seconds=31)
        sending.work()
        last = sending.order("airtel", 1)
        sending.work()
        assert where(last) == {("paid", "a")}
    sending.work()
    assert board(desk)["a airtel"] == ("ok", None)
    assert (len(first.payments), len(second.payments)) == (3, 3)


def test_a_partner_that_fails_on_two_networks_opens_its_breaker(desk, sending):
    sending.partner("a").always("down", "sends", "checks")
    for _ in range(3):
        for provider in CODES:
            sending.order(provider, 1)
    sending.dispatch()
    assert models.PartnerThrottle.objects.get().breaker == "open"


def test_a_partner_that_is_down_opens_its_breaker_though_one_network_has_all_its_payouts(desk, sending, report):
    sending.partner("a").always("down", "sends", "checks")
    report("a", "mtn", ACCEPTED, 1, ago=3600)
    sending.order("airtel", 5)
    for _ in ("send", "probe", "report"):
        sending.dispatch()
    assert models.PartnerThrottle.objects.get().breaker == "open"
    assert board(desk)["a airtel"] == ("down", "partner")


def test_a_watched_senders_faults_hold_back_none_of_our_payouts_while_those_get_through(desk, sending, report):
    sending.partner("a")
    report("a", "mtn", ACCEPTED)
    report("a", "airtel", OUTAGE, 20, ago=90)
    sending.order("airtel", 3)
    sending.dispatch()
    report("a", "airtel", OUTAGE, 20)
    process_outages()
    assert alerts() == ["Airtel in Zambia, through a, is failing"]
    ours = sending.order("airtel", 2)
    sending.dispatch()
    assert where(ours) == {("paid", "a")}


def shut(slug, **ago):
    models.PartnerThrottle.objects.update_or_create(partner_id=slug, defaults={"breaker": "open"})
    models.Outage.objects.create(partner_id=slug, by_breaker=True, began_at=clock.now() - timedelta(**ago))


@pytest.mark.parametrize("how", ["down", "degraded", "shut"])
def test_an_acknowledged_outage_of_one_network_calls_again_when_it_spreads(desk, report, admin_user, how):
    for slug in "ab":
        desk.uncheckable(slug)
    report("a", "airtel", OUTAGE, ago=500)
    report("b", "airtel", ACCEPTED, ago=500)
    report("a", "mtn", ACCEPTED, 8, ago=500)
    assert alerts() == ["Payouts through a are failing"]
    alert = models.Alert.objects.get()
    actions.acknowledge(alert.id, seen=actions.extent_of(alert), user=admin_user)
    if how == "shut":
        shut("a", minutes=6)
    else:
        report("a", "mtn", OUTAGE, ago=0 if how == "down" else 500)
    process_outages()
    actions.end_outgrown_acknowledgements()
    assert models.Alert.objects.get().acknowledged_at is None


@pytest.mark.parametrize(("last_sent", "also"), [(30, []), (400, ["Payouts through a are failing"])])
def test_a_networks_outage_hides_no_partner_that_has_stopped_answering(desk, report, last_sent, also):
    for slug in "ab":
        desk.uncheckable(slug)
        report(slug, "airtel", OUTAGE, ago=last_sent)
    shut("a", minutes=6)
    assert alerts() == ["Airtel in Zambia is failing", *also]


def test_a_partners_channel_is_told_of_an_outage_that_reaches_it_late(desk, report, skip_ahead):
    for slug in "ab":
        desk.uncheckable(slug)
    models.Channel.objects.create(name="b", partners=["b"])
    report("a", "airtel", OUTAGE, ago=90)
    process_outages()
    skip_ahead(minutes=20)
    for slug in "ab":
        report(slug, "airtel", OUTAGE)
    process_outages()
    db.execute(channels._QUEUE_OPENED_AND_CLEARED, [clock.now()])
    assert [str(each.alert) for each in models.AlertDelivery.objects.all()] == ["Airtel in Zambia is failing"]


def test_an_acknowledgement_does_not_cover_an_outage_that_has_shrunk_and_spread_again(desk, admin_user):
    desk.uncheckable("a")
    outage = incidents.Condition(AlertKind.PARTNER_DOWN, "a", "It is down.", level=3)
    incidents.keep_open([outage.kind], [outage])
    actions.acknowledge(models.Alert.objects.get().id, seen=3, user=admin_user)
    for level, by in ((1, "admin"), (3, "")):
        incidents.keep_open([outage.kind], [outage._replace(level=level)])
        actions.end_outgrown_acknowledgements()
        assert models.Alert.objects.get().acknowledged_by == by


def test_a_network_that_fails_about_one_in_five_calls_people_once(desk, report, skip_ahead):
    for slug in "ab":
        desk.uncheckable(slug)
    for good, bad in ((18, 6), (16, 2)):
        for slug in "ab":
            report(slug, "airtel", ACCEPTED, good)
            report(slug, "airtel", OUTAGE, bad)
        assert alerts() == ["Airtel in Zambia is failing"]
        skip_ahead(minutes=6)
    skip_ahead(minutes=10)
    assert alerts() == []


def test_a_long_held_backlog_is_read_past_only_now_and_then(sending, report, skip_ahead, monkeypatch):
    monkeypatch.setattr(network_holds, "LONG_BACKLOG", 1)
    monkeypatch.setattr(network_holds, "BOOKMARK_FOR", timedelta(seconds=30))
    monkeypatch.setattr(network_holds, "BOOKMARK_TIMES", 0)
    sending.partner("a")
    report("a", "airtel", OUTAGE, 5)
    process_outages()
    held = sending.order("airtel", 3)
    skip_ahead(seconds=3)
    sending.dispatch()
    old, new = sending.order("mtn", 2)
    models.Payout.objects.filter(id=old).update(send_at=clock.now() - timedelta(hours=1))
    sending.dispatch()
    assert (where([old, *held]), where([new])) == ({("queued", "a")}, {("paid", "a")})
    skip_ahead(seconds=31)
    sending.dispatch()
    assert (where(held), where([old])) == ({("queued", "a")}, {("paid", "a")})
