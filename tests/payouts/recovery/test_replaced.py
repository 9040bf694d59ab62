"""What a restore carries over from the records that it replaces."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db.models import F

from payouts import models, store
from payouts.policy.states import LostEnding
from payouts.recovery import replaced
from tests.support.desk import in_thread


@pytest.fixture
def cancelled_since(desk):
    """A payout that the backup has as queued, and the records in which it was then cancelled."""
    desk.partner(paused=True)
    payout_id = desk.order(reference="cancelled")
    endings = {"cancelled": LostEnding.CANCELLED, "not in the backup": LostEnding.FAILED}
    return payout_id, replaced.read_replaced()._replace(endings=endings)


def test_an_ending_reaches_a_payout_that_changes_under_it(cancelled_since, monkeypatch):
    (payout_id, records), write = cancelled_since, store.write

    def after_another_writer(changes):
        monkeypatch.setattr(store, "write", write)
        models.Payout.objects.update(version=F("version") + 1)
        return write(changes)

    monkeypatch.setattr(store, "write", after_another_writer)
    assert replaced.start_recovery_from(records, "backup.dump") == {"not in the backup": "failed"}
    assert store.get(payout_id).control.stop_request.state == "cancelled"


def test_no_worker_sees_the_recovery_before_the_endings_are_in(cancelled_since, monkeypatch):
    def look_from_another_connection(_):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(in_thread(lambda: models.Installation.objects.get().is_recovering)).result()

    monkeypatch.setattr(replaced, "_carry_over_endings", look_from_another_connection)
    assert replaced.start_recovery_from(cancelled_since[1], "backup.dump") is False
    assert models.Installation.objects.get().is_recovering
