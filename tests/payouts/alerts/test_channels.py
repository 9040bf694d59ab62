"""Alerts reach their channels, through apprise and real HTTP."""

from datetime import timedelta

import pytest
from apprise.plugins import pagerduty

from payouts import models
from payouts.alerts import channels, incidents
from payouts.alerts.channels import deliver_alerts
from payouts.base import clock
from project.devtools.harness import wait_for
from tests.support.channel import SECRET, Inbox
from tests.support.desk import closed_port

AUTH, DRY = ({"verdict": "refused", "code": code} for code in ("auth", "insufficient_funds"))
REFUSED = "main is refusing the watched sender's credentials"
OPENED_AND_CLEARED = [f"{REFUSED} (Urgent)", f"Cleared: {REFUSED}"]
ADMIN = "/admin/payouts/channel/"


@pytest.fixture
def inbox(desk):
    desk.uncheckable()
    made = []
    yield lambda: made.append(Inbox()) or made[-1]
    for each in made:
        each.close()
    finish()


def finish():
    for thread in channels._threads.values():
        thread.join()


def deliver():
    deliver_alerts()
    finish()


def clear_all():
    incidents.clear(models.Alert.objects.all())


def test_each_channel_is_told_once_of_what_it_takes_and_of_its_end(desk, inbox, settings):
    everything, pages, off = inbox().as_channel(), inbox().as_channel("Pager", takes="page"), inbox()
    off.as_channel("Off", enabled=False)
    desk.watch(AUTH, range(1, 20))
    desk.watch(DRY, [20])
    for step in (deliver, deliver, clear_all, deliver, deliver):
        step()
    assert pages.titles == OPENED_AND_CLEARED
    assert everything.titles[:2] == [OPENED_AND_CLEARED[0], "Our ZMW float at main has run out (Warning)"]
    assert [message["type"] for message in everything.received] == ["failure", "warning", "success", "success"]
    assert off.received == []
    address, alert = settings.PUBLIC_URL, models.Alert.objects.get(kind="auth")
    links = f"See it: {address}/alerts/{alert.id}/\nPlaybook: {address}/playbook/#auth"
    assert pages.received[0]["message"].endswith(links)


def test_a_channel_that_is_down_loses_nothing(desk, inbox, signed_in, skip_ahead):
    channel = inbox().as_channel()
    channel.status = 503
    desk.watch(AUTH)
    deliver()
    clear_all()
    for _ in range(3):
        skip_ahead(hours=12)
        deliver()
    assert "On call is not taking alerts" in signed_in("viewer").get("/alerts/").text
    channel.status = 200
    skip_ahead(minutes=2)
    deliver()
    assert channel.titles == OPENED_AND_CLEARED
    assert "not taking alerts" not in signed_in("viewer").get("/alerts/").text


def test_an_all_clear_waits_for_the_message_that_its_alert_opened(desk, inbox):
    channel = inbox().as_channel()
    channel.status = 503
    desk.watch(AUTH)
    deliver()
    channel.status = 200
    models.AlertDelivery.objects.update(due_at=clock.now() + timedelta(minutes=2))
    clear_all()
    deliver()
    assert channel.received == []


def test_a_channel_that_hangs_delays_no_other_and_no_job(desk, inbox):
    hung, well = inbox().as_channel("A"), inbox().as_channel("B")
    hung.answers.clear()
    desk.watch(AUTH)
    deliver_alerts()
    wait_for(lambda: well.received)
    assert hung.received == []
    assert models.AlertDelivery.objects.filter(channel__name="A", error="", sent_at=None).exists()


def test_a_message_whose_worker_died_is_sent_again(desk, inbox, skip_ahead, monkeypatch):
    channel = inbox().as_channel()
    desk.watch(AUTH)
    with monkeypatch.context() as patch:
        patch.setattr(channels, "_deliver", lambda delivery: False)
        deliver()
    deliver()
    assert channel.received == []
    skip_ahead(seconds=31)
    deliver()
    assert len(channel.received) == 1


def test_pagerduty_resolves_the_incident_that_it_opened(desk, inbox, monkeypatch):
    events = inbox().as_channel(address="pagerduty://integration@key")
    for region in pagerduty.PAGERDUTY_API_LOOKUP:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, f"http://{events.host}/")
    desk.watch(AUTH)
    desk.watch(DRY, [2])
    for step in (deliver, clear_all, deliver):
        step()
    assert [event["event_action"] for event in events.received] == ["trigger", "trigger", "resolve", "resolve"]
    keys = [event["dedup_key"] for event in events.received]
    assert keys[:2] == keys[2:]
    assert keys[0] != keys[1]


def test_an_administrator_sets_up_and_tests_a_channel_and_never_sees_its_address(inbox, signed_in):
    admin, channel = signed_in("administrator", is_staff=True), inbox()
    for address, said in [
        ("nonsense", "cannot read this address"),
        ("env:UNSET", "UNSET is not set"),
        ("", "Give the"),
    ]:
        assert said in admin.post(f"{ADMIN}add/", {"name": "Ops", "address": address}).text
    admin.post(f"{ADMIN}add/", {"name": "Ops", "address": channel.address, "enabled": "on"})
    page = f"{ADMIN}{models.Channel.objects.get().id}/change/"
    renamed = {"name": "Ops room", "enabled": "on", "_test": "1"}
    assert "Ops room took the test" in admin.post(page, renamed, follow=True).text
    admin.get(page)
    assert signed_in("manager", is_staff=True).post(page, renamed).status_code == 403
    assert channel.titles == ["Test from Payout Desk"]

    nowhere = f"{closed_port().replace('http', 'json')}/{SECRET}"
    refused = admin.post(f"{ADMIN}add/", renamed | {"name": "Spare", "address": nowhere}, follow=True).text
    assert "not reach Spare" in refused
    assert "Connection error" in refused
    logged = str(list(models.AuditEntry.objects.filter(action__startswith="channel.").values()))
    assert "Ops room" in logged
    assert SECRET not in refused + logged + str(list(models.Channel.objects.values()))
