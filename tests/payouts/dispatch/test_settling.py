"""The settler by itself: which path a reply takes, that it is stored once, and that a fallback is counted."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import OperationalError, transaction

from payouts import models, store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.dispatch import settling
from payouts.dispatch.leasing import Leaser
from payouts.dispatch.settling import Pipeline, Settler, fallback_counts
from payouts.policy.facts import Reply
from payouts.store import db
from project.devtools.harness import wait_for
from tests.support.desk import in_thread
from tests.support.story import reading


class Sends:
    """Leased sends, and a settler for their replies."""

    def __init__(self, desk):
        self.desk, self.settler = desk, Settler()
        self._runner = asyncio.Runner()

    def run(self, work):
        return self._runner.run(work)

    def lease(self, count=1):
        self.desk.order_many(count)
        leased = Leaser().lease({})
        self.context = leased.registry.context
        return [change.payout for change in leased.grants["main"].calls]

    def settle(self, payout, verdict="accepted", code=None):
        lease, now = payout.control.lease, clock.now()
        about = {"partner": "main", "transfer": payout.transfers[-1].reference, "kind": lease.kind}
        reply = Reply(id=new_id(now), began_at=lease.began_at, ended_at=now, reading=reading(verdict, code), **about)
        return self.run(self.settler.settle(payout, reply, [], self.context))

    def save_counts(self, *, at_once=True):
        """Returns the installation's."""
        self.run(self.settler.save_counts(self.settler.thread, at_once=at_once))
        return {cause: count for cause, count in fallback_counts().items() if count}

    def close(self):
        self.run(self.settler.close())
        self._runner.close()


@pytest.fixture
def unconnected(desk, caplog):
    caplog.set_level(logging.INFO, settling.__name__)
    desk.partner(check_after_seconds=[3600])
    yield (sends := Sends(desk))
    sends.close()


@pytest.fixture
def sends(unconnected):
    unconnected.run(unconnected.settler.connect())
    return unconnected


def stored(payout):
    """Its state, and how many calls and changes of state it has."""
    events = models.Event.objects.filter(payout=payout.id, type__startswith="payout.")
    return store.get(payout.id).state, models.Call.objects.filter(payout=payout.id).count(), events.count()


ACCEPTED_ONCE = ("pending", 1, 3)


def logged(caplog):
    return [
        (each.levelname, each.exc_info and each.exc_info[0])
        for each in caplog.records
        if each.name == settling.__name__
    ]


@pytest.mark.parametrize(
    ("verdict", "code", "state"),
    [
        ("accepted", None, "pending"),
        ("paid", None, "paid"),
        ("unknown", "timeout", "unsure"),
        ("never_sent", "transient", "queued"),
        ("refused", "invalid_account", "dead_letter"),
        ("refused", "auth", "queued"),
    ],
)
def test_a_reply_takes_the_fast_path(sends, caplog, verdict, code, state):
    (payout,) = sends.lease()
    change = sends.settle(payout, verdict, code)
    assert (sends.save_counts(), logged(caplog)) == ({}, [])
    assert stored(payout)[:2] == (state, 1)
    assert (change.payout.state, change.payout.version) == (state, store.get(payout.id).version)
    assert not models.SettlerFallback.objects.exists()


def test_a_reply_that_lost_a_race_is_stored_on_the_payout_as_it_now_is(sends, caplog):
    (payout,) = sends.lease()
    db.execute("UPDATE payouts_payout SET version = version + 1")
    assert sends.settle(payout) is None
    assert (stored(payout), sends.save_counts(), logged(caplog)) == (ACCEPTED_ONCE, {"race": 1}, [("INFO", None)])


def test_a_reply_waits_for_a_locked_payout_and_that_counts_as_a_race(sends, caplog, monkeypatch):
    monkeypatch.setattr(settling, "RETRY_SECONDS", 0.01)
    (payout,) = sends.lease()
    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            models.Payout.objects.select_for_update().get()
            settled = pool.submit(sends.settle, payout)
            wait_for(lambda: "Could not store a reply" in caplog.text, every=0.01)
        assert settled.result() is None
    assert (stored(payout), sends.save_counts()) == (ACCEPTED_ONCE, {"race": 1})


def test_a_refusal_for_lack_of_funds_takes_the_slow_path_so_that_only_the_first_is_a_dead_letter(sends):
    payouts = sends.lease(2)
    assert [sends.settle(each, "refused", "insufficient_funds") for each in payouts] == [None, None]
    assert [stored(each)[:2] for each in payouts] == [("dead_letter", 1), ("queued", 1)]
    assert sends.save_counts() == {"lack_of_funds": 2}


def test_a_pipeline_that_cannot_connect_is_logged_and_is_used_once_it_can(unconnected, caplog, monkeypatch):
    async def refuse():
        raise psycopg.OperationalError("too many clients")

    sends = unconnected
    first, second = sends.lease(2)
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "connect", refuse)
        for _ in range(3):
            sends.run(sends.settler.connect())
    assert caplog.text.count("too many clients") == 1
    assert sends.settle(first) is None
    sends.run(sends.settler.connect())
    assert sends.settle(second)
    assert (stored(first), stored(second)) == (ACCEPTED_ONCE, ACCEPTED_ONCE)
    assert (sends.save_counts(), logged(caplog)) == ({"no_pipeline": 1}, [("WARNING", None)] * 2)


def lose_the_commits_answer(monkeypatch):
    execute = Pipeline.execute

    async def lose_the_answer(*given):
        assert await execute(*given)
        raise psycopg.OperationalError("the connection is lost")

    monkeypatch.setattr(Pipeline, "execute", lose_the_answer)


def test_a_reply_whose_commit_was_not_heard_of_is_not_stored_again(sends, caplog, monkeypatch):
    lose_the_commits_answer(monkeypatch)
    (payout,) = sends.lease()
    assert sends.settle(payout) is None
    assert (stored(payout), store.get(payout.id).reason) == (ACCEPTED_ONCE, None)
    assert (sends.save_counts(), logged(caplog)) == ({"error": 1}, [("WARNING", psycopg.OperationalError)])


def test_a_check_that_was_leased_by_a_commit_that_was_not_heard_of_waits_for_its_lease(desk, monkeypatch, skip_ahead):
    vendor, payout_id = desk.partner(check_after_seconds=[0]), desk.order()
    with monkeypatch.context() as patch:
        lose_the_commits_answer(patch)
        assert desk.dispatch() == 1
    assert (stored(store.get(payout_id)), vendor.requests("check")) == (ACCEPTED_ONCE, [])
    skip_ahead(minutes=1)
    desk.wait(payout_id, "paid")
    assert len(vendor.requests("send")) == 1


def test_a_check_that_is_due_at_once_is_leased_with_its_sends_reply(desk):
    desk.partner(check_after_seconds=[0])
    payout_id = desk.order()
    assert desk.dispatch() == 1
    assert stored(store.get(payout_id))[:2] == ("paid", 2)
    assert not any(fallback_counts().values())


def test_a_check_that_was_not_committed_is_not_made(desk, monkeypatch):
    async def write_nothing(*_):
        return 0

    vendor, payout_id = desk.partner(check_after_seconds=[0]), desk.order()
    monkeypatch.setattr(Pipeline, "execute", write_nothing)
    assert desk.dispatch() == 1
    assert (stored(store.get(payout_id)), vendor.requests("check")) == (ACCEPTED_ONCE, [])


def test_a_bug_is_counted_each_time_and_its_traceback_is_logged_now_and_then(sends, caplog, monkeypatch):
    execute = Pipeline.execute
    *payouts, last = sends.lease(5)
    monkeypatch.setattr(Pipeline, "execute", lambda self, sql, given: execute(self, f"{sql} nonsense (", given))
    assert [sends.settle(each) for each in payouts[:3]] == [None] * 3
    assert logged(caplog) == [("ERROR", psycopg.errors.SyntaxError)]
    monkeypatch.setattr(settling, "decide", lambda *_: 1 / 0)
    monkeypatch.setattr(settling, "LOG_EVERY_SECONDS", 0)
    sends.settle(payouts[3]), sends.settle(last)
    assert logged(caplog)[1:] == [("ERROR", ZeroDivisionError)] * 2
    assert ({stored(each) for each in (*payouts, last)}, sends.save_counts()) == ({ACCEPTED_ONCE}, {"error": 5})


def test_a_stopping_settler_gives_up_on_a_database_that_is_down_and_says_so(unconnected, caplog, monkeypatch):
    def go_down(*_):
        raise OperationalError("the database system is shutting down")

    (payout,) = unconnected.lease()
    monkeypatch.setattr(store, "apply_reply", go_down)
    monkeypatch.setattr(settling, "GIVE_UP_SECONDS", 0)
    unconnected.settler.hurry()
    assert unconnected.settle(payout) is None
    assert (stored(payout)[:2], "Gave up on storing a reply" in caplog.text) == (("sending", 0), True)


def test_counts_are_saved_only_now_and_then_and_outlast_a_failure_to_save_them(unconnected, monkeypatch):
    sends = unconnected
    monkeypatch.setattr(settling, "SAVE_COUNTS_SECONDS", 3600)
    for payout in sends.lease(3):
        sends.settle(payout)
        assert sends.save_counts(at_once=False) == {"no_pipeline": 1}
    with monkeypatch.context() as patch:
        patch.setattr(settling, "_ADD_COUNTS", "SELECT 1 / 0, $1::text")
        assert sends.save_counts() == {"no_pipeline": 1}
    assert sends.save_counts() == sends.save_counts() == {"no_pipeline": 3}


def test_a_running_worker_saves_its_counts_and_sends_on_while_they_are_locked(desk, caplog, monkeypatch):
    monkeypatch.setattr(settling, "SAVE_COUNTS_SECONDS", 0)
    desk.partner("dry").behave(balance="0")
    desk.partner("well")
    desk.order(partner="dry")
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        db.execute("LOCK TABLE payouts_settlerfallback")
        desk.start()
        desk.until(lambda: "Could not save the count" in caplog.text)
        desk.wait(pool.submit(in_thread(lambda: desk.order(partner="well"))).result(), "paid")
    desk.until(lambda: fallback_counts()["lack_of_funds"] == 1)


def test_the_metric_adds_up_the_counts_of_workers_that_have_stopped(desk):
    for slug in ("one", "other"):
        desk.partner(slug).behave(balance="0")
        desk.order(partner=slug)
        assert desk.dispatch() == 1
    lines = desk.client.get("/metrics").text.splitlines()
    assert [line for line in lines if line.startswith("payoutdesk_settler_fallbacks_total")] == [
        f'payoutdesk_settler_fallbacks_total{{cause="{cause}"}} {count}'
        for cause, count in {"race": 0.0, "no_pipeline": 0.0, "error": 0.0, "lack_of_funds": 2.0}.items()
    ]
