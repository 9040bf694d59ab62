"""Acknowledging, owning and annotating alerts, and handing them over."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from partners.models import Partner
from payouts import models
from payouts.alerts import actions, incidents
from payouts.alerts.jobs import process_alerts
from payouts.base import clock
from payouts.pages.digest import latest_day, queue_digests
from payouts.policy.states import AlertKind
from tests.support.channel import deliver

AUTH, DRY = ({"verdict": "refused", "code": code} for code in ("auth", "insufficient_funds"))


def news_at(channel):
    """The start of each title that it has been sent since the last look."""
    actions.end_outgrown_acknowledgements()
    deliver()
    news = [title.partition(":")[0] if ":" in title else "Opened" for title in channel.titles]
    channel.received.clear()
    return news


def test_an_urgent_alert_reminds_until_it_is_acknowledged_and_again_if_it_grows(desk, inbox, signed_in, skip_ahead):
    channel, amina, ben = inbox().as_channel(remind_minutes=30), signed_in("operator", "amina"), signed_in("finance")
    desk.watch(AUTH, [1, 2])
    page = models.Alert.objects.get().get_absolute_url()
    for minutes, news in ((0, ["Opened"]), (29, []), (2, ["Reminder"])):
        skip_ahead(minutes=minutes)
        assert news_at(channel) == news
    assert "has got worse" in amina.submit(f"{page}acknowledge/", seen=1)
    amina.submit(f"{page}acknowledge/", seen=2)
    assert "amina has already" in ben.submit(f"{page}acknowledge/", seen=2)
    assert (models.Alert.objects.get().owner, ben.get(page).context["waiting"].pages) == (amina.user, 0)
    desk.watch(AUTH, [3])
    assert news_at(channel) == ["Acknowledged"]
    skip_ahead(minutes=31)
    assert news_at(channel) == []
    desk.watch(AUTH, [4])
    assert news_at(channel) == ["Needs someone again"]
    assert "grown from 2 to 4 payouts" in ben.get(page).text

    amina.submit(f"{page}acknowledge/", seen=4)
    assert "has changed" in ben.submit(f"{page}hand-back/", seen="someone")
    amina.submit(f"{page}hand-back/", seen="amina")
    assert news_at(channel) == ["Acknowledged", "Needs someone again"]
    assert models.Alert.objects.get().owner is None
    amina.submit(f"{page}clear/", seen=4)
    assert "already cleared" in ben.submit(f"{page}acknowledge/", seen=4)


def test_a_measured_alert_needs_someone_again_only_at_a_higher_level(desk, signed_in):
    desk.uncheckable()
    low = incidents.Condition(AlertKind.LOW_FLOAT, "main", "It will be gone soon.", "ZMW")
    incidents.keep_open([low.kind], [low])
    actions.acknowledge(models.Alert.objects.get().id, seen=0, user=signed_in("finance").user)
    for level, acknowledged_by in ((0, "finance"), (1, "")):
        incidents.keep_open([low.kind], [low._replace(level=level)])
        actions.end_outgrown_acknowledgements()
        assert models.Alert.objects.get().acknowledged_by == acknowledged_by


def test_an_alert_has_one_owner_and_notes_that_a_viewer_cannot_read(desk, signed_in):
    desk.uncheckable()
    desk.watch(DRY)
    amina, finance, viewer = signed_in("operator", "amina"), signed_in("finance"), signed_in("viewer")
    alert = models.Alert.objects.get()
    page = alert.get_absolute_url()
    assert "may not work on alerts" in amina.submit(f"{page}assign/", owner="viewer")
    finance.post(f"{page}assign/", {"take": "", "seen": ""})
    assert "finance has it now" in amina.submit(f"{page}assign/", take="", seen="")
    assert [len(viewer.get("/alerts/", {"owner": each}).context["alerts"]) for each in ("finance", "amina")] == [1, 0]
    for _ in range(2):
        finance.post(f"{page}note/", {"text": "Wired <b>5,000</b>"})
    assert "y" * 4001 in finance.post(f"{page}note/", {"text": "y" * 4001}).text
    assert amina.get(page).text.count("Wired &lt;b&gt;5,000") == 1
    assert "Wired" in amina.get("/handover/").text
    assert "Wired" not in viewer.get(page).text + viewer.get("/handover/").text
    logged = models.AuditEntry.objects.filter(action__startswith="alert.").order_by("id")
    assert list(logged.values_list("actor", "action")) == [("finance", "alert.assigned"), ("finance", "alert.note")]


def test_resuming_a_partner_that_still_refuses_us_is_the_same_alert(desk, skip_ahead):
    vendor = desk.partner(max_in_flight=1)
    vendor.always("not_permitted", "sends")
    payout_id = desk.order()
    for _ in range(3):
        desk.until(lambda: Partner.objects.get().paused)
        vendor.configure(paused=False)
        skip_ahead(seconds=30)
        process_alerts()  # as it runs while the partner takes its time to answer
        assert desk.alerts() == [("auth", "page")]
    vendor.next_sends()
    desk.wait(payout_id, "paid")
    desk.until(lambda: desk.alerts() == [])
    assert models.Alert.objects.count() == 1


def test_the_handover_begins_where_my_last_visit_ended(desk, signed_in, skip_ahead):
    def opened(person, **query):
        return [alert.kind for alert in person.get("/handover/", query).context["summary"].opened.shown]

    desk.uncheckable()
    desk.watch(AUTH)
    amina = signed_in("operator", "amina")
    for _ in range(2):  # a second look is the same visit
        skip_ahead(minutes=5)
        assert opened(amina) == ["auth"]
    skip_ahead(minutes=31)
    desk.watch(DRY, [2])
    alert = models.Alert.objects.get(kind="auth")
    actions.acknowledge(alert.id, seen=1, user=amina.user)
    incidents.clear(models.Alert.objects.filter(id=alert.id))
    assert opened(amina) == opened(amina, period="nonsense") == ["insufficient_funds"]
    assert opened(amina, period="8h") == opened(signed_in("viewer")) == ["auth", "insufficient_funds"]
    summary = amina.get("/handover/").context["summary"]
    assert (summary.cleared.shown, [deed.actor for deed in summary.deeds]) == ([alert], ["amina"])


def test_a_digest_goes_once_a_day_and_leaves_out_no_day(desk, inbox, skip_ahead):
    def digests():
        for step in (queue_digests, queue_digests, deliver):
            step()
        return [message["message"] for message in channel.received]

    hour = (clock.now().hour + 12) % 24
    channel = inbox().as_channel(takes="none", kinds=["insufficient_funds"], digest_hour=hour, digest_zone="UTC")
    (first,) = digests()
    assert "Open alerts: none." in first
    desk.watch(AUTH)
    desk.watch(DRY, [2])
    skip_ahead(hours=1)
    assert len(digests()) == 1
    skip_ahead(days=3)
    _, second = digests()
    assert "Alerts that opened:\n- Our ZMW float at main has run out (Warning)" in second
    assert "credentials" not in second


@pytest.mark.parametrize(("now", "day"), [("2027-03-28T00:59Z", 27), ("2027-03-28T01:00Z", 28)])
def test_a_digest_is_due_when_the_clocks_jump_over_its_hour(now, day):
    assert latest_day(datetime.fromisoformat(now), 2, ZoneInfo("Europe/Paris")) == date(2027, 3, day)
