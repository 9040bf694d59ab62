"""What a restore carries over from the records that it replaces."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models import F

from payouts import models, store
from payouts.policy.states import LostEnding
from payouts.recovery import replaced
from payouts.store import db
from project import backups
from project.devtools.harness import wait_for
from project.home import home, unfinished_restore
from project.running.schema import is_migrated, migrate
from project.running.supervisor import check_before_working
from tests.support.desk import in_thread

ENDINGS = {"cancelled": LostEnding.CANCELLED, "not in the backup": LostEnding.FAILED}
WAITING = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"


@pytest.fixture
def queued(desk):
    desk.partner(paused=True)
    return desk.order(reference="cancelled")


@pytest.fixture
def restore(queued, monkeypatch, tmp_path):
    """Over records in which the payout was cancelled. Loading the backup brings back a revoked key, and the payout."""
    key = models.ApiKey.objects.create(name="leaked", digest="leaked", revoked_at="2026-01-01T00:00Z")
    read_present = replaced._read_present

    def load(_):
        monkeypatch.setattr(replaced, "_read_present", read_present)
        models.ApiKey.objects.filter(pk=key.pk).update(revoked_at=None)
        models.Installation.objects.update(database_mark="that of the database that was backed up")

    monkeypatch.setenv("PAYOUTDESK_HOME", str(tmp_path))
    monkeypatch.setattr(replaced, "_read_present", lambda: read_present()._replace(endings=ENDINGS))
    monkeypatch.setattr(replaced, "continues_backup", lambda _: True)
    for name in ("check_is_ours", "is_in_use", "dump"):
        monkeypatch.setattr(backups, name, lambda *_: False)
    monkeypatch.setattr(backups, "load", load)
    return lambda: call_command("restore", tmp_path / "backup.dump", "--replace")


def assert_all_is_carried_over(payout_id):
    assert store.get(payout_id).control.stop_request.state == "cancelled"
    assert models.ApiKey.objects.get(name="leaked").revoked_at
    (listing,) = home().iterdir()
    assert listing.read_text().splitlines() == ["reference,ended_as", "not in the backup,failed"]


def test_an_ending_reaches_a_payout_that_changes_under_it(queued, restore, monkeypatch):
    write = store.write

    def after_another_writer(changes):
        monkeypatch.setattr(store, "write", write)
        models.Payout.objects.update(version=F("version") + 1)
        return write(changes)

    monkeypatch.setattr(store, "write", after_another_writer)
    restore()
    assert_all_is_carried_over(queued)


@pytest.mark.parametrize("start", [is_migrated, migrate], ids=["worker", "serve"])
def test_nothing_starts_before_the_endings_are_in(queued, restore, monkeypatch, start):
    carry_over, started = replaced._carry_over_endings, []

    def start_and_look():
        start()
        return store.get(queued).control.stop_request

    def while_another_starts(endings):
        assert not connection.in_atomic_block  # there may be very many
        started.append(thread.submit(in_thread(start_and_look)))
        wait_for(lambda: db.execute(WAITING))
        return carry_over(endings)

    monkeypatch.setattr(replaced, "_carry_over_endings", while_another_starts)
    with ThreadPoolExecutor(1) as thread:
        restore()
    assert started[0].result().state == "cancelled"


@pytest.mark.parametrize("step", ["start_after_restore", "_carry_over_endings"])
def test_a_second_run_finishes_a_restore_that_was_interrupted(queued, restore, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as first_run:
        first_run.setattr(replaced, step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            restore()
    with pytest.raises(CommandError, match="restore was interrupted"):
        check_before_working()
    restore()
    assert_all_is_carried_over(queued)


@pytest.mark.parametrize("was_interrupted", [False, True])
def test_a_backup_that_does_not_load_leaves_no_more_to_finish_than_there_was(restore, monkeypatch, was_interrupted):
    def refuse(_):
        raise CommandError("Nothing was changed.")

    if was_interrupted:
        replaced.read_replaced(unfinished_restore())
    monkeypatch.setattr(backups, "load", refuse)
    with pytest.raises(CommandError, match="Nothing was changed"):
        restore()
    assert unfinished_restore().exists() is was_interrupted


@pytest.mark.parametrize("order", [list, reversed])
def test_paid_outside_outranks_a_cancellation_that_another_run_read(queued, tmp_path, order):
    (records,) = replaced.read_replaced(tmp_path / "note.json")
    endings = order([LostEnding.PAID_OUTSIDE, LostEnding.CANCELLED])
    replaced.start_recovery_from([records._replace(endings={"cancelled": each}) for each in endings], "backup.dump")
    control = store.get(queued).control
    assert (control.said_paid_outside, control.stop_request) == (True, None)


def test_a_copy_that_has_had_no_recovery_vouches_for_no_key(desk, tmp_path):
    assert replaced.read_replaced(tmp_path / "first.json")[0].working_keys
    models.Installation.objects.update(database_mark="another database's")
    assert replaced.read_replaced(tmp_path / "second.json")[0].working_keys == []
