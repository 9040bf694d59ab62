"""django-rq with a job for each call. Its `SimpleWorker` saves the default worker's fork for each job."""

from functools import cache

import django
from django.conf import settings
from rq import Queue, SimpleWorker

from benchmarks.peers import blocking, work


@cache
def _queue() -> Queue:
    from django_rq import get_queue  # which needs the settings

    queue: Queue = get_queue()
    return queue


def send(payout: int) -> None:
    blocking.send(payout)
    _queue().enqueue(blocking.check, payout, result_ttl=0)


def _enqueue(payouts: range) -> None:
    _queue().enqueue_many([Queue.prepare_data(f"{__spec__.name}.send", [each], result_ttl=0) for each in payouts])


if __name__ == "__main__":
    settings.configure(RQ_QUEUES={"default": {"URL": work.REDIS}}, RQ={"COMMIT_MODE": "auto"})
    django.setup()
    work.run(_enqueue, lambda: SimpleWorker([_queue()], connection=_queue().connection).work(logging_level="ERROR"))
