"""Alerts reach their channels, through apprise and real HTTP and SMTP."""

import sys
import threading
import time
import traceback
from datetime import timedelta

import pytest
from apprise.plugins import pagerduty

from payouts import models
from payouts.alerts import actions, channels, incidents, services
from payouts.alerts.channels import deliver_alerts
from payouts.base import clock
from project.devtools.harness import wait_for
from tests.support.channel import SECRET, add_channel, deliver, mail_server
from tests.support.desk import closed_port
from tests.support.tls import listening

AUTH, DRY = ({"verdict": "refused", "code": code} for code in ("auth", "insufficient_funds"))
REFUSED = "main is refusing the watched sender's credentials"
OPENED_AND_CLEARED = [f"{REFUSED} (Urgent)", f"Cleared: {REFUSED}"]
ADMIN = "/admin/payouts/channel/"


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


def test_pagerduty_resolves_the_incident_that_it_opened(desk, inbox, monkeypatch, signed_in):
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

    events.received.clear()
    desk.watch(AUTH, [3])
    deliver()
    alert, user = models.Alert.objects.get(cleared_at=None), signed_in("operator").user
    actions.acknowledge(alert.id, seen=actions.extent_of(alert), user=user)
    actions.hand_back(alert.id, seen="operator", user=user)
    deliver()
    assert [event["event_action"] for event in events.received] == ["trigger", "acknowledge", "resolve", "trigger"]
    assert len({event["dedup_key"] for event in events.received}) == 1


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


def test_a_channel_takes_chosen_kinds_and_partners_and_what_none_takes_is_shown(desk, inbox, signed_in):
    desk.uncheckable("other")
    treasury = inbox().as_channel("Treasury", kinds=["insufficient_funds"], partners=["main"])
    team = inbox().as_channel("Team", takes="page", partners=["other"])
    for number, (reply, partner) in enumerate([(AUTH, "main"), (DRY, "main"), (AUTH, "other"), (DRY, "other")]):
        desk.watch(reply, [number], partner=partner)
    deliver()
    assert treasury.titles == ["Our ZMW float at main has run out (Warning)"]
    assert team.titles == ["other is refusing the watched sender's credentials (Urgent)"]
    page = signed_in("viewer").get("/alerts/")
    assert set(page.context["unsent"]) == set(models.Alert.objects.filter(deliveries=None))
    assert page.text.count("No channel takes it") == 2
    assert "Credentials refused (at main);" in page.text
    assert "Float has run out (at other);" in signed_in("administrator", is_staff=True).get(ADMIN).text


def test_making_a_channel_hear_less_takes_a_second_person(inbox, signed_in):
    inbox().as_channel(takes="page")
    admin, approver = signed_in("administrator", is_staff=True), signed_in("approver")
    page, wide = f"{ADMIN}{models.Channel.objects.get().id}/change/", {"name": "On call", "takes": "", "enabled": "on"}
    assert "would never be sent: Float is low" in admin.post(page, wide | {"takes": "page", "kinds": "low_float"}).text
    assert "time zone, such as" in admin.post(page, wide | {"digest_hour": 7}).context["errors"].as_text()
    admin.post(page, wide)
    proposal = admin.post(page, wide | {"kinds": "low_float"}).url
    assert models.Channel.objects.values_list("takes", "kinds").get() == ("", [])
    assert "Float is low" in approver.get(proposal).text
    approver.post(f"{proposal}approve/")
    assert models.Channel.objects.get().kinds == ["low_float"]

    proposal = admin.post(page.replace("change", "delete"), {"post": "yes"}).url
    admin.post(page, wide)
    assert "has been changed" in approver.submit(f"{proposal}approve/")
    assert models.Channel.objects.get().kinds == []


def test_e_mail_goes_only_to_a_trusted_server_and_waits_for_the_right_password(desk, monkeypatch, skip_ahead):
    def error_with(password):
        monkeypatch.setenv("MAIL", f"mailtos://desk:{password}@{host}?from=desk@ours.example&to=treasury@ours.example")
        skip_ahead(minutes=2)
        deliver()
        return models.AlertDelivery.objects.get().error

    desk.uncheckable(name="Côte <b>d'Ivoire</b>")
    add_channel("Treasury", "env:MAIL")
    desk.watch(DRY)
    with mail_server() as (host, authority, mail), authority.cert_pem.tempfile() as trusted:
        assert "certificate verify failed" in error_with(SECRET)
        monkeypatch.setenv("SSL_CERT_FILE", trusted)
        assert "credentials invalid" in error_with("wrong")
        assert error_with(SECRET) == ""
    ((recipients, message),) = mail
    assert recipients == ["treasury@ours.example"]
    assert message["Subject"] == "Our ZMW float at Côte <b>d'Ivoire</b> has run out (Warning)"
    link = models.Alert.objects.get().get_absolute_url()
    assert link in message.get_body(["plain"]).get_content()


@pytest.mark.parametrize(
    ("address", "start"),
    [
        ("json://{host}/", b"HTTP/1.1 200 OK\r\nX-Slow: "),
        ("jsons://{host}/", b"\x16\x03\x03\x40\x00"),  # the start of a long TLS record
        ("mailto://{host}?from=desk@ours.example&to=us@ours.example", b"220 "),
    ],
    ids=["http", "tls", "smtp"],
)
def test_a_channel_that_drips_bytes_is_cut_off_at_its_limit(desk, monkeypatch, address, start):
    def drip(client):
        try:
            client.sendall(start)
            while not hung_up.is_set():
                client.sendall(b"x")
                time.sleep(0.02)
        finally:
            hung_up.set()

    def is_sending():
        stacks = [traceback.extract_stack(frame) for frame in sys._current_frames().values()]
        return any("/apprise/" in line.filename for stack in stacks for line in stack)

    hung_up = threading.Event()
    monkeypatch.setattr(services, "SEND_SECONDS", 0.3)
    with listening(drip) as port:
        channel = add_channel("Slow", address.format(host=f"127.0.0.1:{port}"))
        try:
            with pytest.raises(services.NotSentError):
                services.send(channel, services.Message("incident", "opened", "warning", "Title", "Body"))
            assert hung_up.wait(10)
            wait_for(lambda: not is_sending())
        finally:
            hung_up.set()
