"""The event feed across a restore, which may bring any transaction ids."""

import pytest

from payouts import models
from payouts.events.feed import START, raise_epoch, read_events
from payouts.store import db
from project.devtools.harness import wait_for
from tests.support.desk import history_unguarded


def read(after, count):
    return wait_for(lambda: len(events := read_events(after, 100)) == count and events)


@pytest.mark.parametrize("ahead", [10**9, -1], ids=["ids are lower now", "ids are higher now"])
def test_a_reader_with_any_old_cursor_misses_nothing(desk, ahead):
    desk.partner()
    models.Installation.objects.update(feed_epoch=ahead)  # as if it were another cluster
    kept = desk.order()
    for _ in range(2):  # the same backup, twice
        desk.post(f"/payouts/{desk.order()}/cancel")
        first, *_, lost = read(START, 3)
        with history_unguarded():
            db.execute("DELETE FROM payouts_event WHERE payout_id <> $1", [kept])
        models.Installation.objects.update(feed_epoch=0, sequence_floor=0)
        raise_epoch()
        assert read(START, 1) == [first]

    desk.post(f"/payouts/{kept}/cancel")
    (event,) = read(lost["id"], 1)
    assert (event["type"], event["payout"]["id"]) == ("payout.cancelled", kept)
    assert event["sequence"] > 1000
    assert read(first["id"], 1) == [event]
    assert read_events(event["id"], 100) == []
