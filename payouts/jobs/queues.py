"""Redis only wakes the workers. What is due is in PostgreSQL, so a lost wake-up costs a little time and no more."""

import logging
from collections.abc import Callable
from functools import cache

import django_rq
import redis
from django.db import connection, transaction
from rq import Queue

log = logging.getLogger(__name__)

CALLS_QUEUE = "calls"
CHORES_QUEUE = "chores"
MONITOR_QUEUE = "monitor"  # sums and alerts, which must not hold up a payout
STATEMENTS_QUEUE = "statements"  # an import may take minutes
WEBHOOKS_QUEUE = "webhooks"
DUE_CHANNEL = "payoutdesk:due"
NO_TIMEOUT = -1  # RQ's timeout is an exception that can arrive at any line


@cache
def queue(name: str) -> Queue:
    return django_rq.get_queue(name)


def wake_dispatchers() -> None:
    _after_commit(lambda: queue(CALLS_QUEUE).connection.publish(DUE_CHANNEL, ""))


def enqueue_once(queue_name: str, path: str) -> None:
    """Enqueues a function, unless the queue already holds it. Features call `Job.request`."""

    def enqueue() -> None:
        jobs = queue(queue_name)
        if not any(waiting.func_name == path for waiting in jobs.jobs):
            jobs.enqueue(path, job_timeout=NO_TIMEOUT, result_ttl=0, failure_ttl=3600)

    _after_commit(enqueue)


def redis_answers() -> bool:
    try:
        return bool(queue(CALLS_QUEUE).connection.ping())
    except redis.RedisError as error:
        log.warning("Redis does not answer, so background jobs wait: %s", error)
        return False


def has_jobs(queue_name: str) -> bool:
    try:
        return not queue(queue_name).is_empty()
    except redis.RedisError:  # `redis_answers` has logged it, on the same tick
        return False


def _after_commit(wake: Callable[[], object]) -> None:
    def attempt() -> None:
        try:
            wake()
        except redis.RedisError as error:
            log.warning("Could not wake the workers through Redis: %s", error)

    if connection.in_atomic_block:
        transaction.on_commit(attempt, robust=True)
    else:
        attempt()  # `on_commit` would connect first, and the supervisor must enqueue without PostgreSQL
