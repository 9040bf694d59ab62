"""Which jobs there are, and how they reach a worker."""

import inspect
import subprocess
import sys
from uuid import uuid4

import pytest
from django.conf import settings
from django.utils.module_loading import import_string
from rq import Queue
from rq.serializers import JSONSerializer

from payouts.jobs import queues, scheduler
from payouts.jobs.scheduler import Job
from payouts.jobs.worker import Worker


@pytest.fixture
def chores(transactional_db, monkeypatch):
    """A queue of this test's own, under the name of the real one."""
    monkeypatch.setattr(Queue, "redis_queue_namespace_prefix", f"test:{uuid4()}:")
    queue = Queue(queues.CHORES_QUEUE, queues.queue(queues.CHORES_QUEUE).connection, serializer=JSONSerializer)
    monkeypatch.setattr(queues, "queue", lambda name: queue)
    return queue


def test_every_job_is_a_function_of_its_name_on_a_queue_that_has_a_worker():
    for name, job in Job.__members__.items():
        function = import_string(job.path)
        inspect.signature(function).bind()
        assert (function.__name__, job.queue in settings.RQ_QUEUES) == (name.lower(), True)


def test_an_idle_worker_holds_neither_polars_nor_plotly():
    script = """
import sys, django
django.setup()
from django.utils.module_loading import import_string
from payouts.jobs.scheduler import Job
[import_string(job.path) for job in Job]
print(*{"polars", "plotly"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_a_tick_requests_the_recurring_jobs_that_are_due_and_none_twice(chores, monkeypatch):
    monkeypatch.setattr(scheduler, "_next_at", {})
    scheduler.tick(), Job.SWEEP.request()
    assert [each.func_name for each in chores.jobs] == [job.path for job in Job if job is not Job.DELIVER_WEBHOOKS]
    chores.empty(), scheduler.tick()
    again = {each.func_name for each in chores.jobs}
    assert (Job.DISPATCH.path in again, Job.SWEEP.path in again) == (True, False)


def test_a_job_that_another_release_left_is_skipped_and_the_next_runs(chores, monkeypatch):
    ran = []
    monkeypatch.setattr(Job.REROUTE.path, lambda: ran.append("reroute"))
    monkeypatch.setattr(Worker, "_install_signal_handlers", lambda self: None)
    old = chores.enqueue("payouts.review.bulk_jobs.advance_bulk_actions")
    Job.REROUTE.request()
    Worker([chores], connection=chores.connection, serializer=JSONSerializer).work(burst=True, logging_level="WARNING")
    assert (ran, old.get_status(), chores.count) == (["reroute"], "finished", 0)


def test_a_tick_needs_no_connection_to_the_database(chores, monkeypatch, django_db_blocker):
    monkeypatch.setattr(scheduler, "_next_at", {})
    with django_db_blocker.block():
        scheduler.tick()
    assert Job.DELIVER_ALERTS.path in [each.func_name for each in chores.jobs]
