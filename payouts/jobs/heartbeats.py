"""Which workers are alive. They say so in PostgreSQL, so that the answer holds while Redis is down."""

from collections import Counter
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from partners.credentials import key_fingerprint
from payouts.base import clock
from payouts.jobs.queues import CALLS_QUEUE, CHORES_QUEUE, MONITOR_QUEUE, STATEMENTS_QUEUE, WEBHOOKS_QUEUE
from payouts.models import Endpoint, Heartbeat

BEAT_EVERY = timedelta(seconds=5)
ALIVE_FOR = 4 * BEAT_EVERY

# What stops without a worker on each queue.
WORK = {
    CALLS_QUEUE: "Nothing is being sent or checked.",
    CHORES_QUEUE: "Callbacks, fallbacks, bulk actions and payout files wait.",
    MONITOR_QUEUE: "No alerts go out.",
    STATEMENTS_QUEUE: "Statements are not being imported.",
    WEBHOOKS_QUEUE: "No webhooks go out.",
}


class HeartbeatWriter:
    def __init__(self, worker: str, queue: str) -> None:
        self._worker, self._queue = worker, queue
        self._beat_at: datetime | None = None

    def beat(self) -> None:
        now = clock.now()
        if self._beat_at is None or abs(now - self._beat_at) > BEAT_EVERY:
            Heartbeat(self._worker, self._queue, now, key_fingerprint()).save()
            self._beat_at = now

    def stop(self) -> None:
        Heartbeat.objects.filter(Q(worker=self._worker) | Q(at__lt=clock.now() - ALIVE_FOR)).delete()


def live_heartbeats() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(at__gte=clock.now() - ALIVE_FOR)


def live_workers() -> dict[str, int]:
    """The worker for webhooks is not missed until an endpoint has been waiting for it."""
    since = clock.now() - ALIVE_FOR
    alive = Counter(live_heartbeats().values_list("queue", flat=True))
    has_endpoint = alive[WEBHOOKS_QUEUE] or Endpoint.objects.filter(enabled=True, changed_at__lt=since).exists()
    return {queue: alive[queue] for queue in WORK if has_endpoint or queue != WEBHOOKS_QUEUE}


def stopped_work() -> list[str]:
    return [WORK[queue] for queue, count in live_workers().items() if not count]
