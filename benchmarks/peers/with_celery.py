"""Celery on Redis, with threads, no results and none of the chatter between workers."""

from celery import Celery

from benchmarks.peers import blocking, work

THREADS = 40  # in each process; more are no faster

app = Celery(broker=work.REDIS.replace("unix://", "redis+socket://"))
app.conf.update(task_ignore_result=True, broker_pool_limit=THREADS, worker_enable_remote_control=False)


def _send(payout: int) -> None:
    blocking.send(payout)
    check.delay(payout)


send, check = app.task(_send, name="send"), app.task(blocking.check, name="check")


def _enqueue(payouts: range) -> None:
    for payout in payouts:
        send.delay(payout)


if __name__ == "__main__":
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=ERROR"]
    worker = ["--quiet", "worker", "--pool=threads", f"--concurrency={THREADS}", *quiet]
    work.run(_enqueue, lambda: app.worker_main(worker))
