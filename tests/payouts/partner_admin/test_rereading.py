"""Re-reading that takes several batches and turns, at more than one partner, while things change or go wrong."""

import json

import pytest
from django.db import IntegrityError

from payouts import models, store
from payouts.jobs import worklist
from payouts.partner_admin import rereading

DONE = {"status": 200, "body": json.dumps({"state": "DONE"})}
PAYS = {"kind": "send", "statuses": 200, "equals": {"state": "DONE"}, "verdict": "paid"}
NUMBERS = {"first": range(1, 8), "second": range(11, 18)}


@pytest.fixture(autouse=True)
def ids(desk, monkeypatch):
    """Seven unsure payouts at each of two partners, oldest first, and a new rule at each that pays them."""
    monkeypatch.setattr(rereading, "BATCH", 2)
    monkeypatch.setattr(
        rereading, "_NEXT_PAYOUTS", rereading._NEXT_PAYOUTS.replace(str(rereading.PAYOUTS_PER_PAGE), "3")
    )
    monkeypatch.setattr(worklist, "TURN_SECONDS", 60)
    found = {}
    for slug, numbers in NUMBERS.items():
        desk.uncheckable(slug)
        found[slug] = sorted(desk.watch(DONE, numbers, partner=slug))
        desk.uncheckable(slug, rule=[PAYS])
    return found


def paid():
    return [models.Payout.objects.filter(partner=slug, state="paid").count() for slug in NUMBERS]


def before_each_write(monkeypatch, act):
    write = store.write

    def acting(changes):
        act(changes)
        return write(changes)

    monkeypatch.setattr(store, "write", acting)


def test_partners_take_a_batch_each_and_go_on_where_they_stopped(desk, ids, monkeypatch):
    monkeypatch.setattr(worklist, "TURN_SECONDS", 0)
    for count in (2, 4, 6, 7, 7):
        rereading.reread()
        assert paid() == [count, count]
    assert [desk.states(each) for each in ids["first"]] == [["unsure", "paid"]] * 7


def test_one_long_turn_does_every_page_and_a_second_pass_changes_nothing(skip_ahead):
    rereading.reread()
    calls = models.Call.objects.count()
    assert paid() == [7, 7]
    skip_ahead(minutes=5)
    rereading.reread()
    assert (models.Call.objects.count(), models.Rereading.objects.exclude(due_at=None).count()) == (calls, 0)


@pytest.mark.parametrize("turn_seconds", [0, 60])
def test_what_a_rule_paid_is_taken_back_though_it_was_removed_in_mid_turn(desk, monkeypatch, turn_seconds):
    monkeypatch.setattr(worklist, "TURN_SECONDS", turn_seconds)
    before_each_write(monkeypatch, lambda _: paid()[0] and desk.uncheckable("first", rule=[]))
    for _ in range(8):
        rereading.reread()
    assert paid() == [0, 7]
    assert models.Event.objects.filter(type="payout.paid", payout__partner="first").exists()


def test_a_worker_that_still_has_the_old_rule_is_put_right_by_the_second_pass(desk, monkeypatch, skip_ahead):
    overtakings = [True]

    def overtake(_):
        if overtakings and overtakings.pop():
            desk.uncheckable("first", rule=[])
            rereading.reread()

    before_each_write(monkeypatch, overtake)
    rereading.reread()
    skip_ahead(minutes=5)
    rereading.reread()
    assert paid() == [0, 7]


def test_a_payout_that_raises_is_parked_and_holds_up_no_other(desk, ids, monkeypatch):
    decide, broken = rereading.decide, ids["first"][-2]
    monkeypatch.setattr(rereading, "decide", lambda payout, *more: 1 / (payout.id != broken) and decide(payout, *more))
    rereading.reread()
    assert paid() == [6, 7]
    assert (store.get(broken).state, store.get(broken).reason) == ("unsure", "parked")


def test_a_partner_whose_batch_cannot_be_written_holds_up_no_other_and_is_tried_again(ids, monkeypatch, caplog):
    unwritable = set(ids["first"])

    def refuse(changes):
        if any(change.payout.id in unwritable for change in changes):
            raise IntegrityError

    before_each_write(monkeypatch, refuse)
    rereading.reread()
    assert paid() == [0, 7]
    assert [record.partner for record in caplog.records if record.exc_info] == ["first"]
    unwritable.clear()
    rereading.reread()
    assert paid() == [7, 7]
