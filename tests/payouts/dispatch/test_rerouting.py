"""Payouts that wait for a partner are offered to the others, and waiting costs nothing."""

import pytest

from payouts import models, store
from payouts.dispatch import rerouting
from payouts.store.registry import load_registry


@pytest.fixture
def turn(monkeypatch):
    """Runs the job once, and gives the ids of the payouts that the policy was asked about."""
    asked, decide = [], store.decide
    monkeypatch.setattr(store, "decide", lambda payout, *rest: asked.append(payout.id) or decide(payout, *rest))
    monkeypatch.setattr(rerouting, "BATCH", 3)

    def take():
        asked.clear()
        rerouting.reroute()
        return list(asked)

    return take


def test_what_a_fallback_cannot_take_is_offered_once_and_again_only_after_a_change(desk, turn, monkeypatch):
    first, fallback = desk.partner("first"), desk.partner("fallback", priority=2)
    fallback.configure(route=[fallback.route | {"priority": 2, "requires": ["purpose"]}])
    stuck, able = desk.order_many(4), desk.order(purpose="salary")
    before_the_pause = load_registry().context
    first.configure(paused=True)
    assert [turn(), turn(), turn()] == [stuck[:3], [stuck[3], able], []]
    assert desk.payout(able)["partner"] == "fallback"

    # A process that has not yet heard of the pause puts it back, behind the place that the job has reached.
    store.apply(able, rerouting.Reevaluate(), before_the_pause)
    assert desk.payout(able)["partner"] == "first"
    assert [turn(), turn()] == [[able], []]
    assert desk.payout(able)["partner"] == "fallback"

    monkeypatch.setattr(rerouting, "LOOKED_AT_A_SECOND", 0.001)
    turn()
    desk.order()
    assert turn() == []  # a long queue is not even looked through for a while, unless a route opens
    fallback.configure(route=[fallback.route | {"priority": 2}])
    turn(), turn()
    assert set(models.Payout.objects.values_list("partner", flat=True)) == {"fallback"}
