"""The RQ worker that runs Payout Desk's jobs."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from types import FrameType
from typing import ClassVar

import redis
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection
from rq import Queue, SimpleWorker
from rq.job import Job as QueuedJob

from payouts.base import clock
from payouts.jobs.heartbeats import BEAT_EVERY, HeartbeatWriter
from payouts.jobs.queues import CALLS_QUEUE
from payouts.jobs.scheduler import Job

log = logging.getLogger(__name__)


class Worker(SimpleWorker):
    """It does not fork, so that no child outlives it and connections are kept."""

    _running: ClassVar["Worker | None"] = None
    max_connection_wait_time = 2.0
    log_job_description = False

    @classmethod
    def running(cls) -> "Worker":
        if cls._running is None:
            raise RuntimeError("This job runs only in Payout Desk's own worker.")
        return cls._running

    @classmethod
    @contextmanager
    def beating(cls) -> Iterator[None]:
        """Keeps the running worker, if there is one, known to be alive through a job that takes long."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(BEAT_EVERY.total_seconds()):
                with _despite_outage(), closing(connection):
                    clock.align()
                    if worker := cls._running:
                        worker._heartbeat.beat()
                        worker.beat()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @property
    def is_stopping(self) -> bool:
        return self._stop_requested

    def beat(self) -> None:
        """RQ sends no heartbeat while a job runs."""
        if execution := self.execution:
            self.maintain_heartbeats(execution.job, execution)

    def execute_job(self, job: QueuedJob, queue: Queue) -> None:
        Worker._running = self
        if connection.errors_occurred:
            connection.close()  # it may be stuck on a server that has become read-only
        close_old_connections()
        clock.align()
        if queue.name != CALLS_QUEUE:  # the dispatcher speaks for itself, as it leases
            with _despite_outage():
                self._heartbeat.beat()
        if (job.func_name, queue.name) not in {(each.path, each.queue) for each in Job}:
            job.func_name, job.args, job.kwargs = f"{__name__}.skip_unknown_job", (job.func_name,), {}
        try:
            super().execute_job(job, queue)
        finally:
            Worker._running = None

    def teardown(self) -> None:
        with _despite_outage():
            self._heartbeat.stop()
        super().teardown()  # type: ignore[no-untyped-call]

    @cached_property
    def _heartbeat(self) -> HeartbeatWriter:
        return HeartbeatWriter(self.name, self.queues[0].name)

    def set_shutdown_requested_date(self) -> None:
        """This runs in a signal handler, where an error would land in the middle of the job."""
        with suppress(redis.RedisError):
            super().set_shutdown_requested_date()  # type: ignore[no-untyped-call]

    def request_force_stop(self, signum: int, frame: FrameType | None) -> None:
        """A second signal does not cut calls short, since each would leave a payout unsure."""


def skip_unknown_job(path: str) -> None:
    """Runs in place of a job that another release left in Redis. What is due is still in PostgreSQL."""
    log.info("Skipped the job %s, which this version does not have.", path)


@contextmanager
def _despite_outage() -> Iterator[None]:
    """A missed heartbeat must not stop the work."""
    try:
        yield
    except (DatabaseError, redis.RedisError) as error:
        log.warning("Could not write the worker's heartbeat: %s", error)
