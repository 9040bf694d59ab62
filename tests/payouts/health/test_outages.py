"""What follows from health: the alerts, and where our own payouts go."""

import itertools
from datetime import timedelta

import pytest
from django.db import OperationalError

from partners.readings import CallKind
from partners.tokens import SharedTokens
from payouts import models, store
from payouts.alerts import actions, channels, incidents
from payouts.alerts.burn import check_error_budgets
from payouts.alerts.outages import process_outages
from payouts.base import clock
from payouts.dispatch import network_holds
from payouts.dispatch.rerouting import reroute
from payouts.health import outages
from payouts.policy.facts import CallSlot
from payouts.policy.states import AlertKind
from payouts.sla.rollup import count_changes
from payouts.store import db
from project.devtools.harness import payout
from tests.payouts.health.conftest import ACCEPTED, OUTAGE, PAID, board
from tests.support.desk import ROUTE, TIMEOUT, dispatcher_passes, leases_of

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

        def order(self, provider, count, **changes):
            recipients = (payout(next(numbers))["recipient"] | {"provider": provider} for _ in range(count))
            return [desk.order(recipient=each, **changes) for each in recipients]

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


def breakers():
    return set(models.PartnerThrottle.objects.values_list("breaker", flat=True))


def held():
    return set(models.NetworkOutage.objects.filter(hold_until__gt=clock.now()).values_list("partner", "provider"))


def lose_five_sends_at_each(slugs, sending, report):
    """On one network. The partners have another, which has nothing to send just now."""
    vendors = [sending.partner(slug) for slug in slugs]
    for vendor in vendors:
        report(vendor.slug, "mtn", PAID, 1, ago=3600)
        vendor.always("lose_request", "sends")
        vendor.configure(resend_after_seconds=600)
        sending.order("airtel", 5, partner=vendor.slug)
    sending.work()
    return vendors


def test_after_a_blip_of_our_own_no_network_is_blamed_and_the_breakers_alone_set_the_pace(sending, report, skip_ahead):
    vendors = lose_five_sends_at_each("ab", sending, report)
    assert (models.Outage.objects.filter(by_breaker=True).count(), held(), alerts()) == (2, set(), [])
    waiting = [each for slug in "ab" for each in sending.order("airtel", 5, partner=slug)]
    for vendor in vendors:
        vendor.behave(sends={"chances": {}})
    skip_ahead(seconds=1)
    for _ in ("probe", "trial"):
        sending.work()
    assert where(waiting) == {("paid", "a"), ("paid", "b")}
    assert (breakers(), held(), alerts()) == ({"closed"}, set(), [])


def test_a_network_that_gets_no_reply_though_its_partner_answers_is_held_after_one_more_send(
    sending, report, skip_ahead, monkeypatch
):
    monkeypatch.setattr(outages, "FIRST_WAIT", outages.LONGEST_WAIT)
    [vendor] = lose_five_sends_at_each("a", sending, report)
    vendor.behave(sends={"chances": {}}, networks={CODES["airtel"]: {"chances": {"lose_request": 1}}})
    sending.order("airtel", 3)
    healthy = sending.order("mtn", 4)
    skip_ahead(seconds=1)
    for _ in ("probe", "trial"):
        sending.work()
    assert (where(healthy), breakers(), held()) == ({("paid", "a")}, {"closed"}, {("a", "airtel")})
    assert len(vendor.requests("send")) == 5 + 1 + 4


def test_a_blip_lifts_no_hold_that_was_there_before(sending, report):
    sending.partner("a")
    report("a", "mtn", ACCEPTED)
    report("a", "airtel", OUTAGE, ago=300)
    report("a", "airtel", TIMEOUT, 1, ago=2)
    shut("a", seconds=1)
    process_outages()
    assert held() == {("a", "airtel")}


def test_one_trial_serves_both_a_hold_and_a_breaker_and_a_payout_that_leaves_it_is_replaced_at_once(
    desk, sending, report, skip_ahead
):
    sending.partner("a")
    report("a", "mtn", ACCEPTED)
    report("a", "airtel", OUTAGE)
    process_outages()
    models.PartnerThrottle.objects.update_or_create(partner_id="a", defaults={"breaker": "trial"})
    first, *others = sending.order("airtel", 6)
    skip_ahead(seconds=6)
    process_outages()
    assert models.NetworkOutage.objects.get().trying == [first]
    assert desk.post(f"/payouts/{first}/cancel", {"reason": "Not wanted"}).status_code == 200
    for _ in ("one", "two", "the rest"):
        sending.work()
    assert (where(others), breakers(), held()) == ({("paid", "a")}, {"closed"}, set())


def test_rerouting_moves_a_payout_once_and_touches_none_that_waits_for_a_reply(sending, report):
    sending.partner("a"), sending.partner("b", 2)
    in_flight, *waiting = sending.order("airtel", 3)
    store.apply(in_flight, CallSlot(CallKind.SEND, "a"))
    for slug, state in itertools.product("ab", ("open", "trial", "open", "closed")):
        models.PartnerThrottle.objects.update_or_create(partner_id=slug, defaults={"breaker": state})
        reroute()
        if slug == "a":
            assert where(waiting) == {("queued", "b")}
    assert where(waiting) == {("queued", "a")}
    assert [store.get(each).version for each in (in_flight, *waiting)] == [2, 3, 3]


def test_sends_that_our_own_database_kept_from_leaving_count_against_nobody(desk, monkeypatch):
    def fail(*_):
        raise OperationalError

    vendor = desk.partner("a", "airtel")
    monkeypatch.setattr(SharedTokens, "_find", fail)
    desk.order_many(5, **vendor.payout)
    assert desk.dispatch() == 5
    count_changes()
    assert ({status for status, _ in board(desk).values()}, desk.count("queued")) == ({"no_data"}, 5)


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


@pytest.mark.parametrize(("last_sent", "also"), [(30, []), (500, ["Payouts through a are failing"])])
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
    backlog = sending.order("airtel", 3)
    skip_ahead(seconds=3)
    sending.dispatch()
    old, new = sending.order("mtn", 2)
    models.Payout.objects.filter(id=old).update(send_at=clock.now() - timedelta(hours=1))
    sending.dispatch()
    assert (where([old, *backlog]), where([new])) == ({("queued", "a")}, {("paid", "a")})
    skip_ahead(seconds=31)
    sending.dispatch()
    assert (where(backlog), where([old])) == ({("queued", "a")}, {("paid", "a")})
