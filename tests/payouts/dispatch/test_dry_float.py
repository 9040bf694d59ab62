"""After the first refusal for lack of funds the rest wait, and one step after the top-up sends them all."""

from datetime import timedelta

import pytest
from django.utils.html import strip_tags
from msgspec.structs import replace

from partners.client import Client
from partners.sandbox.twins import TWINS
from payouts import models, store
from payouts.alerts.jobs import flag_overdue_queued_payouts, process_alerts
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.dispatch.floats import holds
from payouts.dispatch.floats.positions import dry_floats
from payouts.policy.facts import Propose
from payouts.policy.snapshot import OpenDecision
from payouts.policy.states import DecisionKind
from tests.support.desk import ROUTE, own_check

NO_BALANCE = {name: value for name, value in TWINS["http"].options.items() if not name.startswith("balance")}
TOP_UP = "/floats/main/ZMW/topped-up/"


@pytest.fixture(autouse=True)
def _holds_are_looked_at_often(monkeypatch):
    for name in ("ASK_WHILE_HELD", "LOOK_WHILE_TRYING", "LOOK_WHILE_WAITING"):
        monkeypatch.setattr(holds, name, timedelta(milliseconds=50))


def blind(desk, balance, **settings):
    """A partner that has no way to tell its balance."""
    vendor = desk.partner(adapter="http", options=NO_BALANCE, **settings)
    vendor.behave(balance=balance, currency="GHS")
    return vendor


def order(desk, vendor, *amounts):
    return [desk.order(**vendor.payout | {"amount": str(amount)}) for amount in amounts]


def counts(desk):
    return tuple(desk.count(state) for state in ("paid", "dead_letter", "queued"))


def wait_until_resting(desk, *expected):
    """A trial has been refused, so nothing of that size is sent for a while."""
    resting = models.FloatHold.objects.filter(trying=[]).exclude(refuses_until=None)
    desk.until(lambda: resting.exists() and counts(desk) == expected)


def test_refusals_in_flight_at_two_workers_make_one_dead_letter_and_one_step_pays_all(desk, signed_in):
    vendor, person = desk.partner(), signed_in("operator")
    vendor.behave(balance="300", reply_seconds=0.2)
    desk.order_many(80)
    desk.start(workers=2)
    desk.until(lambda: counts(desk) == (1, 1, 78) and models.FloatHold.objects.filter(balance="49.50").exists())
    # Those in flight, and one more if the payout that was taken freed its place before a refusal was stored.
    assert len(vendor.requests("send")) in (50, 51)
    assert desk.alerts() == [("insufficient_funds", "notify")]
    assert models.Event.objects.filter(type="payout.dead_letter").count() == 1
    waiting = models.Payout.objects.filter(state="queued", error_code="insufficient_funds").first()
    assert "once the float is topped up" in person.get(f"/payouts/{waiting.id}/").context["status"].next_steps

    vendor.behave(balance="19789.50", reply_seconds=0)
    desk.until(lambda: counts(desk) == (79, 1, 0))
    assert "Topped up: retry 1" in person.get("/").text  # the step outlasts the hold
    assert person.submit(TOP_UP, country="ZM") == "1 dead letter is queued again."
    desk.until(lambda: desk.count("paid") == 80)
    assert len({each["account"] for each in vendor.payments}) == len(vendor.payments) == 80
    assert "already been seen" in person.submit(TOP_UP, country="ZM")


def test_with_no_balance_the_rest_wait_and_a_step_taken_too_early_does_no_harm(desk, signed_in):
    vendor, person = blind(desk, "150", max_in_flight=10), signed_in("operator")
    desk.order_many(40, **vendor.payout | {"amount": "100"})
    desk.start(workers=2)
    wait_until_resting(desk, 1, 1, 38)
    assert len(vendor.requests("send")) <= 21  # those in flight, and one trial
    page = strip_tags(person.get("/partners/").text)
    assert ("main says that our GHS float is too low" in page, "resume and retry 1" in page) == (True, True)

    person.post("/floats/main/GHS/topped-up/", {"country": "GH"})
    wait_until_resting(desk, 1, 1, 38)
    vendor.behave(balance="3900")
    person.post("/floats/main/GHS/topped-up/", {"country": "GH"})
    desk.until(lambda: desk.count("paid") == 40)
    assert (len(vendor.payments), models.FloatHold.objects.count()) == (40, 0)


def test_with_no_balance_someone_is_told_and_a_top_up_is_found_unasked(desk, signed_in, skip_ahead):
    vendor = blind(desk, "0", max_in_flight=1, overdue_after_seconds=30)
    order(desk, vendor, *[100] * 8)
    wait_until_resting(desk, 0, 1, 7)
    signed_in("operator").post(f"/alerts/{models.Alert.objects.get().id}/clear/", {"seen": 9})
    skip_ahead(seconds=31)
    flag_overdue_queued_payouts()
    assert (desk.alerts(), len(vendor.requests("send"))) == ([("overdue", "notify")], 2)
    vendor.behave(balance="700")
    skip_ahead(seconds=30)
    desk.until(lambda: counts(desk) == (7, 1, 0) and not models.FloatHold.objects.exists())


@pytest.mark.parametrize("has_balance", [True, False])
def test_payouts_larger_than_the_float_hold_up_no_others(desk, has_balance):
    vendor = desk.partner(max_in_flight=1) if has_balance else blind(desk, "0", max_in_flight=1)
    vendor.behave(balance="1000")
    order(desk, vendor, 5000, 6000, *[10] * 6)
    desk.until(lambda: counts(desk) == (6, 1, 1))
    desk.wait(*order(desk, vendor, 20), "paid")
    assert models.FloatHold.objects.count() == 1


def test_a_balance_that_misleads_is_not_trusted(desk, monkeypatch):
    vendor, balance = desk.partner(max_in_flight=1), Client.balance

    async def before_fees(*given):
        return await balance(*given) + 1000

    monkeypatch.setattr(Client, "balance", before_fees)
    vendor.behave(balance="0")
    desk.order_many(6, amount="100")
    wait_until_resting(desk, 0, 1, 5)
    several_readings_later = clock.now() + 4 * holds.LOOK_WHILE_WAITING
    desk.until(lambda: models.Balance.objects.filter(amount_at__gt=several_readings_later).exists())
    assert len(vendor.requests("send")) == 2
    vendor.behave(balance="500")
    desk.until(lambda: counts(desk) == (5, 1, 0))


def test_a_partner_that_takes_transfers_and_then_fails_them_makes_one_dead_letter(desk, signed_in):
    vendor = desk.partner(adapter="xendit", max_per_second=1000)
    vendor.behave(balance="0", currency=vendor.payout["currency"])
    desk.order_many(10, **vendor.payout)
    desk.until(lambda: counts(desk) == (0, 1, 9) and models.Call.objects.filter(verdict="failed").count() > 1)
    vendor.behave(balance="100000000")
    signed_in("operator").post(f"/floats/main/{vendor.payout['currency']}/topped-up/")
    desk.until(lambda: desk.count("paid") == 10)
    assert len(vendor.payments) == 10


def test_each_currency_has_its_own_hold_alert_and_step(desk, signed_in):
    desk.partner(route=[ROUTE, ROUTE | {"currency": "USD"}]).behave(balance="0")
    desk.order_many(2), desk.order_many(3, currency="USD")
    desk.until(lambda: counts(desk) == (0, 2, 3) and models.FloatHold.objects.count() == 2)
    assert sorted(each.key for each in models.Alert.objects.all()) == [
        "insufficient_funds:main:USD",
        "insufficient_funds:main:ZMW",
    ]
    signed_in("operator").post(TOP_UP, {"country": "ZM"})
    assert models.Payout.objects.get(state="dead_letter").currency == "USD"


def test_the_step_retries_nothing_old_or_ordered_again_and_needs_an_operator(desk, signed_in, skip_ahead):
    vendor = desk.partner()
    vendor.behave(balance="0")
    desk.wait(*order(desk, vendor, 100), "dead_letter")
    assert "dead letter" not in signed_in("administrator").submit(TOP_UP, country="ZM")
    skip_ahead(days=8)
    assert "1 dead letter was not retried. After 7 days" in signed_in("operator").submit(TOP_UP, country="ZM")
    order(desk, vendor, 100)
    assert "1 dead letter was not retried. The same amount" in signed_in("operator").submit(TOP_UP, country="ZM")
    assert counts(desk) == (0, 1, 1)


def test_the_step_leaves_a_payout_that_was_ordered_again_between_its_refusals(desk, signed_in):
    vendor, person = desk.partner(), signed_in("operator")
    vendor.behave(balance="0")
    (first,) = order(desk, vendor, 100)
    desk.wait(first, "dead_letter")
    person.submit(TOP_UP, country="ZM")
    desk.watch({"verdict": "paid"}, payout=vendor.payout | {"reference": "by-hand", "amount": "100"})
    models.FloatHold.objects.all().delete()  # as when the balance seems to cover it
    desk.wait(first, "dead_letter")
    assert "1 dead letter was not retried. The same amount" in person.submit(TOP_UP, country="ZM")


def test_the_step_leaves_a_payout_that_people_were_about_to_act_on(desk, signed_in):
    desk.partner(check_after_seconds=[3600]).behave(settle_seconds=3600)
    desk.wait(payout_id := desk.order(), "pending")
    decision = OpenDecision(id=new_id(clock.now()), kind=DecisionKind.NOT_PAID, proposed_by="one")
    store.apply(payout_id, Propose(decision))
    store.apply_reply(payout_id, own_check(payout_id, "failed", "insufficient_funds"))
    assert "1 dead letter was not retried. Sending it was stopped" in signed_in("operator").submit(TOP_UP, country="ZM")
    assert counts(desk) == (0, 1, 0)


@pytest.mark.parametrize("is_dry", [True, False])
def test_after_a_failure_that_may_be_for_lack_of_funds_the_balance_decides(desk, skip_ahead, is_dry):
    vendor = desk.partner(adapter="mtn_momo", check_after_seconds=[0], max_per_second=1000)
    vendor.behave(balance="1000000", currency=vendor.payout["currency"])
    vendor.next_sends("glitch")
    payout_id = desk.order(**vendor.payout)
    desk.dispatch()
    if is_dry:
        vendor.behave(balance="1")
    desk.until(models.FloatHold.objects.exists)
    assert is_dry or dry_floats() == []
    skip_ahead(seconds=5)
    if is_dry:
        desk.until(models.FloatHold.objects.filter(balance=1, is_suspected=False).exists)
        desk.dispatch_all()
        assert (len(vendor.requests("send")), desk.payout(payout_id)["state"]) == (1, "queued")
        process_alerts()
        assert (len(dry_floats()), desk.alerts()) == (1, [("insufficient_funds", "notify")])
        vendor.behave(balance="1000000")
        skip_ahead(seconds=5)
    desk.wait(payout_id, "paid")
    assert (len(vendor.payments), models.FloatHold.objects.count()) == (1, 0)


@pytest.mark.parametrize("codes", [("transient", "insufficient_funds"), ("insufficient_funds", "transient")])
def test_a_suspicion_neither_hides_a_refusal_nor_lifts_its_hold(desk, codes):
    desk.partner(check_after_seconds=[3600])
    payout_ids = [desk.order(), desk.order()]
    desk.dispatch_all()
    for payout_id, code in zip(payout_ids, codes, strict=True):
        models.FloatHold.objects.update(check_at=clock.now() - timedelta(hours=code == "transient"))
        reply = own_check(payout_id, "failed", code)
        store.apply_reply(payout_id, replace(reply, reading=replace(reply.reading, suspects_float=code == "transient")))
    (dry,) = dry_floats()
    holds.apply_balance(dry.key, None, clock.now(), has_risen=False, may_be_stale=False)
    assert (holds.dry_holds().count(), desk.count("dead_letter")) == (1, 1)
