"""The worklist, on payout files that stand for any item: `done` of `size` steps are taken."""

import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from django.db import OperationalError, connection
from django.db.models import F

from payouts.base import clock
from payouts.base.progress import Progress, StageReporter
from payouts.jobs import queues, worklist
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import TryLaterError, Worklist
from payouts.models import Batch
from payouts.policy.facts import NotAllowedError
from tests.support.desk import in_thread

pytestmark = pytest.mark.django_db(transaction=True)


def item(name, size):
    return Batch.objects.create(name=name, size=size, file=uuid4(), uploaded_at=clock.now())


def done():
    return dict(Batch.objects.values_list("name", "done"))


@pytest.fixture(autouse=True)
def requested(monkeypatch):
    paths = []
    monkeypatch.setattr(queues, "enqueue_once", lambda queue, path: paths.append(path))
    monkeypatch.setattr(worklist, "TURN_SECONDS", 60)
    return paths


@pytest.fixture(params=[None, lambda each: ("test", str(each.pk))], ids=["row lock", "session lock"])
def make(request):
    """Gives a worklist whose step first calls `before`."""

    def make(before=lambda each: None):
        def step(each):
            before(each)
            each.done += 1
            each.save(update_fields=["done"])

        due = Batch.objects.filter(done__lt=F("size"))
        return Worklist(job=Job.ADVANCE_BATCHES, due=due, step=step, lock=request.param)

    return make


def raising(error, name):
    def before(each):
        if each.name == name:
            raise error

    return before


def test_items_take_steps_in_rotation_until_all_are_done(make, requested):
    item("long", 4), item("short", 2), item("finished", 0)
    order = []
    make(lambda each: order.append(each.name)).run()
    assert (order, requested) == (["long", "short", "long", "short", "long", "long"], [])


def test_when_the_turn_is_over_each_has_had_a_step_and_the_job_is_requested_again(make, requested, monkeypatch):
    monkeypatch.setattr(worklist, "TURN_SECONDS", 0)
    item("first", 2), item("second", 2)
    work = make()
    work.run()
    assert (done(), len(requested)) == ({"first": 1, "second": 1}, 1)
    item("late", 1)
    work.run()
    assert (done(), requested) == ({"first": 2, "second": 2, "late": 1}, [Job.ADVANCE_BATCHES.path])


@pytest.mark.parametrize(("error", "logged"), [(ZeroDivisionError(), 1), (TryLaterError(), 0)])
def test_one_that_raises_holds_up_no_other_and_waits_for_the_next_turn(make, requested, caplog, error, logged):
    item("bad", 2), item("good", 3)
    make(raising(error, "bad")).run()
    assert (done(), requested) == ({"bad": 0, "good": 3}, [])
    assert len([each for each in caplog.records if each.exc_info]) == logged
    make().run()
    assert done() == {"bad": 2, "good": 3}


def test_an_outage_ends_the_turn_and_the_next_goes_on(make):
    item("first", 2), item("second", 2)
    with pytest.raises(OperationalError):
        make(raising(OperationalError(), "second")).run()
    assert done() == {"first": 1, "second": 0}
    make().run()
    assert done() == {"first": 2, "second": 2}


def test_a_second_worker_passes_over_a_held_item_and_takes_it_up_once_the_first_is_killed(make):
    held, _ = item("held", 3), item("free", 2)
    is_held, is_killed, backends = threading.Event(), threading.Event(), []

    def hang(each):
        backends.append(connection.connection.info.backend_pid)
        is_held.set()
        is_killed.wait(30)

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(in_thread(make(hang).advance), held)
        assert is_held.wait(30)
        make().run()
        assert done() == {"held": 0, "free": 2}
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(%s, 30000)", backends)
        make().run()
        is_killed.set()
        with pytest.raises(OperationalError):
            first.result()
    assert done() == {"held": 3, "free": 2}


def test_workers_at_once_take_each_step_once(make):
    for name in "abc":
        item(name, 10)
    steps = []
    work = make(lambda each: steps.append((each.name, each.done)))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(in_thread(lambda _: work.run()), range(3)))
    work.run()
    assert sorted(steps) == [(name, number) for name in "abc" for number in range(10)]


def test_one_that_is_deleted_meanwhile_is_passed_over(make, caplog):
    item("first", 1), item("gone", 1)
    make(lambda each: Batch.objects.filter(name="gone").delete()).run()
    assert (done(), caplog.records) == ({"first": 1}, [])


def test_a_small_one_is_done_at_once_and_any_other_is_left_to_the_job(make, requested):
    work = make(raising(ZeroDivisionError(), "bad"))
    work.start(item("small", 2), at_once=True)
    assert requested == []
    work.start(item("large", 2), at_once=False), work.start(item("bad", 2), at_once=True)
    assert (done(), len(requested)) == ({"small": 2, "large": 0, "bad": 0}, 2)


def test_a_bug_or_too_many_tries_gives_an_item_up_and_an_outage_does_not():
    def attempt(tries, error=None):
        with worklist.giving_up_on_error(Batch(pk=1), lambda: given_up.append(tries)):
            worklist.limit_tries(tries)
            if error:
                raise error

    given_up = []
    attempt(worklist.MAX_TRIES), attempt(worklist.MAX_TRIES + 1), attempt(1, ZeroDivisionError())
    with pytest.raises(OperationalError):
        attempt(2, OperationalError())
    assert given_up == [worklist.MAX_TRIES + 1, 1]


def test_of_two_changes_from_one_state_the_second_is_refused():
    first = item("file", 1)
    stale = Batch.objects.get()
    worklist.change_state(first, ["reading"], "Too late.", state="draft")
    with pytest.raises(NotAllowedError, match="Too late"):
        worklist.change_state(stale, ["reading"], "Too late.", state="refused")
    assert first.state == Batch.objects.get().state == "draft"


def test_stages_add_up_to_one_percentage():
    seen = []
    reporter = StageReporter(seen.append)
    reporter.begin("Reading", until=20), reporter.begin("Storing", until=100), reporter.reach(0.5)
    assert seen == [Progress(0, 100, "Reading"), Progress(20, 100, "Storing"), Progress(60, 100, "Storing")]
    assert Progress(1500, 20000, unit="rows").text == "1,500 of 20,000 rows"
