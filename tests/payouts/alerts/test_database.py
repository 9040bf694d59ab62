"""When our own database runs short, or is held up, work goes on or someone is told."""

import shutil
from types import SimpleNamespace

import psycopg
import pytest
from django.db.backends.postgresql.base import DatabaseWrapper
from django.test import Client

from payouts import models
from payouts.alerts import database, incidents
from payouts.alerts.database import GB, check_database
from payouts.events import feed
from payouts.policy.states import AlertKind
from payouts.store import db, server
from tests.support.channel import deliver
from tests.support.connections import another_connection


@pytest.fixture
def disk(monkeypatch, settings, tmp_path):
    usage = SimpleNamespace(total=500 * GB, free=100 * GB)
    settings.PRIVATE_DATABASE_HOME = tmp_path
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


def open_kinds():
    check_database()
    return sorted(models.Alert.objects.filter(cleared_at=None).values_list("kind", flat=True))


def test_a_disk_that_fills_gives_a_warning_then_an_urgent_alert_and_then_503(desk, disk, signed_in):
    for free, kinds, status in [
        (11, [], 200),
        (9, ["disk_low"], 200),
        (1, ["disk_full", "disk_low"], 200),
        (0.01, ["disk_full", "disk_low"], 503),
        (11, ["disk_low"], 200),
        (13, [], 200),
    ]:
        disk.free = int(free * GB)
        assert (open_kinds(), Client().get("/healthz").status_code) == (kinds, status)
    alert = models.Alert.objects.get(kind="disk_low")
    assert "9.0 GB of 500.0 GB is free" in " ".join(signed_in("viewer").get(alert.get_absolute_url()).text.split())
    assert "payoutdesk_disk_free_bytes 1.39" in desk.client.get("/metrics").text


def test_an_outside_server_that_cannot_make_a_file_gives_503(desk, settings):
    settings.PRIVATE_DATABASE_HOME = None
    assert (open_kinds(), Client().get("/healthz").status_code) == ([], 200)
    assert db.execute("SHOW work_mem") != [("64kB",)]
    db.execute("SET temp_file_limit = 0")  # until the failure closes this connection
    assert Client().get("/healthz").status_code == 503


def test_a_write_in_another_database_holds_no_event_back_and_one_in_ours_is_reported(desk, disk, skip_ahead):
    desk.partner()
    with another_connection(dbname="postgres") as elsewhere, elsewhere.transaction(), another_connection() as here:
        elsewhere.execute("SELECT pg_current_xact_id()")
        first = desk.order()
        with here.transaction():
            here.execute("SELECT pg_current_xact_id()")
            second = desk.order()
            assert ([each["payout"]["id"] for each in feed.read_events(feed.START, 9)], open_kinds()) == ([first], [])
            skip_ahead(minutes=3)
            assert open_kinds() == ["feed_held"]
            assert "payoutdesk_feed_lag_seconds 18" in desk.client.get("/metrics").text
        assert [each["payout"]["id"] for each in feed.read_events(feed.START, 9)] == [first, second]
        assert (open_kinds(), server.feed_lag().total_seconds()) == ([], 0)


def test_connections_that_run_short_are_reported(desk, disk, monkeypatch):
    free, allowed = server.connections()
    assert 0 < free < allowed
    monkeypatch.setattr(database, "FEW_CONNECTIONS", 1)
    assert open_kinds() == ["few_connections"]


def test_an_alert_leaves_though_no_new_connection_can_be_made(inbox, monkeypatch):
    def refuse(*_):
        raise psycopg.OperationalError("sorry, too many clients already")

    channel = inbox().as_channel()
    incidents.open_alert(AlertKind.FEW_CONNECTIONS, "", "None is free.")
    monkeypatch.setattr(DatabaseWrapper, "get_new_connection", refuse)
    for _ in range(3):
        deliver()
    assert channel.titles == ["Payout Desk's database is running out of connections (Warning)"]
