"""The database's clock steps under the running product."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import connection
from msgspec.structs import replace

from partners import clock as local
from payouts import models, store
from payouts.base import clock, timekeeping
from payouts.jobs import retention
from payouts.store.registry import load_registry
from project import backups
from project.devtools.drill import timing
from project.devtools.harness import wait_for
from tests.support.desk import observation


@pytest.fixture
def step(desk):
    def step_to(seconds):
        timing.step_database_clock(connection.connection, seconds)
        wait_for(lambda: clock.align() or abs(clock.state().behind.total_seconds() - seconds) < 5)

    connection.ensure_connection()
    timing.install_clock_steps(connection.connection)
    connection.close()
    connection.ensure_connection()
    yield step_to
    desk.stop()
    connection.ensure_connection()
    step_to(0)
    timing.remove_clock_steps(connection.connection)
    connection.close()


def test_a_step_forward_does_not_make_not_found_final(desk, step, signed_in):
    main = desk.partner(resend_after_seconds=300)
    fallback = desk.partner("fallback", priority=2)
    main.next_sends("lose_request")
    desk.wait(payout := desk.order(), "unsure")
    before = clock.now()
    step(20 * 60)

    assert desk.wait_for_checks(payout, 3)["state"] == "unsure"
    assert (len(main.requests("send")), fallback.requests("send")) == (1, [])
    assert clock.now() - before < timedelta(minutes=1)
    assert "20\xa0minutes ahead of" in signed_in("viewer").get("/").content.decode()


def test_a_step_back_does_not_prolong_a_rate_limit(desk, step):
    vendor = desk.partner(adapter="mtn_momo")
    vendor.behave(sends={"next": ["rate_limit"]}, retry_after_seconds=2)
    desk.start()
    payout = desk.order(**vendor.payout)
    wait_for(models.PartnerThrottle.objects.exclude(wait_until=None).exists)
    step(-3600)
    desk.wait(payout, "paid")


def test_a_sender_whose_clock_agrees_with_the_stepped_one_is_still_accepted(desk, step):
    desk.uncheckable()
    step(3 * 3600)
    (result,) = desk.observe(observation(at=clock.wall()))
    assert result["payout"]["state"] == "pending"


def test_nobody_is_signed_out_while_our_time_is_ahead(step, signed_in):
    signed_in("viewer")
    step(-30 * 24 * 3600)
    Session.objects.update(expire_date=clock.wall() + timedelta(hours=1))
    retention.purge()
    assert Session.objects.count() == 1


def test_a_worker_that_was_paused_does_not_date_its_send_before_the_pause(desk, monkeypatch):
    desk.partner(check_after_seconds=[3600]).next_sends("html_502")
    wait_for(lambda: clock.align() or models.Clock.objects.exists())
    resumed_at, pause = clock.now(), 20 * 60
    # Its monotonic clock stood still, and it has yet to look at the shared one.
    monkeypatch.setattr(clock, "ALIGN_SECONDS", 60)
    monkeypatch.setattr(timekeeping, "NOTICE_SECONDS", 60)
    monkeypatch.setattr(
        local, "reading", replace(local.reading, at=local.reading.at - pause, wall=local.reading.wall - pause)
    )
    desk.start()
    desk.wait(payout := desk.order(), "unsure")
    (send,) = store.get(payout).transfers[0].evidence.sends
    assert send.began_at < resumed_at < send.over_at


def test_a_restore_times_its_search_by_the_clock_in_the_backup(desk, monkeypatch, tmp_path):
    def load_one_that_was_an_hour_ahead(_):
        at = clock.now().timestamp() + 3600
        record = {"at": at, "wall": at - 3600, "notes": {clock._machine: [local.monotonic(), at]}}
        models.Clock.objects.update(record=record)

    wait_for(lambda: clock.align() or models.Clock.objects.exists())
    in_an_hour = clock.now() + timedelta(hours=1)
    for name in ("check_is_ours", "is_in_use", "has_records"):
        monkeypatch.setattr(backups, name, lambda *_: False)
    monkeypatch.setattr(backups, "load", load_one_that_was_an_hour_ahead)
    monkeypatch.setattr(clock, "_record", clock._record)  # so that later tests have the true time
    monkeypatch.setattr(local, "reading", local.reading)
    call_command("restore", tmp_path / "backup.dump")
    assert models.Installation.objects.get().recovery_began_at > in_an_hour


def test_the_time_in_which_every_machine_was_off_is_a_gap(desk, monkeypatch):
    wait_for(lambda: clock.align() or models.Clock.objects.exists())
    hour_ago = clock.now().timestamp() - 3600
    models.Clock.objects.update(record={"at": hour_ago, "wall": hour_ago, "notes": {"an earlier boot": [1, hour_ago]}})
    monkeypatch.setattr(clock, "LISTEN_SECONDS", 0.1)
    monkeypatch.setattr(clock, "_record", clock._record)  # so that later tests have no gap
    ((start, end),) = wait_for(lambda: clock.align() or load_registry().context.clock().gaps)
    assert (start.timestamp(), end.timestamp()) == pytest.approx((hour_ago, clock.now().timestamp()), abs=5, rel=0)
