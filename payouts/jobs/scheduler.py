"""Every background job, and the tick that keeps the recurring ones enqueued. Any number of processes may tick at once.

A job is a function without arguments. It finds what is due in PostgreSQL, so it is safe to lose, and to run twice.
"""

import time
from enum import Enum

from payouts.jobs import queues
from payouts.jobs.queues import CALLS_QUEUE, CHORES_QUEUE, MONITOR_QUEUE, STATEMENTS_QUEUE, WEBHOOKS_QUEUE

TICK_SECONDS = 0.5


class Job(Enum):
    """A job's function, its queue, and the least seconds between two of the scheduler's requests for it.

    The function is named by its path, so that any layer can request it and only its own worker imports it.
    """

    DISPATCH = "payouts.dispatch.jobs.dispatch", CALLS_QUEUE, 0
    REROUTE = "payouts.dispatch.rerouting.reroute", CHORES_QUEUE, 1
    APPLY_CALLBACKS = "payouts.dispatch.callbacks.apply_callbacks", CHORES_QUEUE, 2
    ADVANCE_BULK_ACTIONS = "payouts.review.bulk.advance_bulk_actions", CHORES_QUEUE, 1
    ADVANCE_DISCREPANCY_ACTIONS = "payouts.reconcile.discrepancies.bulk.advance_discrepancy_actions", CHORES_QUEUE, 2
    REREAD = "payouts.partner_admin.rereading.reread", CHORES_QUEUE, 2
    ADVANCE_BATCHES = "payouts.batches.jobs.advance_batches", CHORES_QUEUE, 2
    PROCESS_RECOVERY = "payouts.recovery.jobs.process_recovery", CHORES_QUEUE, 5
    # By then most payouts have had both their send and their check.
    KEEP_SUMS = "payouts.sla.rollup.keep_sums", MONITOR_QUEUE, 2
    PROCESS_ALERTS = "payouts.alerts.jobs.process_alerts", MONITOR_QUEUE, 2
    PROCESS_OUTAGES = "payouts.alerts.outages.process_outages", MONITOR_QUEUE, 5
    OPEN_THRESHOLD_ALERTS = "payouts.alerts.jobs.open_threshold_alerts", MONITOR_QUEUE, 10
    PROCESS_FLOATS = "payouts.alerts.jobs.process_floats", MONITOR_QUEUE, 10
    CHECK_DATABASE = "payouts.alerts.database.check_database", MONITOR_QUEUE, 10
    DELIVER_ALERTS = "payouts.alerts.channels.deliver_alerts", MONITOR_QUEUE, 1
    QUEUE_DIGESTS = "payouts.pages.digest.queue_digests", MONITOR_QUEUE, 30
    PROCESS_ENDPOINTS = "payouts.events.endpoints.process_endpoints", MONITOR_QUEUE, 2
    PROCESS_SOURCES = "payouts.sources.jobs.process_sources", MONITOR_QUEUE, 10
    READ_BATCHES = "payouts.batches.jobs.read_batches", STATEMENTS_QUEUE, 5
    PURGE = "payouts.jobs.retention.purge", STATEMENTS_QUEUE, 30
    ERASE_BY_AGE = "payouts.personal_data.by_age.erase_by_age", STATEMENTS_QUEUE, 60
    CARRY_OUT_ERASURES = "payouts.personal_data.erasing.carry_out_erasures", STATEMENTS_QUEUE, 30
    PROCESS_STATEMENTS = "payouts.reconcile.jobs.process_statements", STATEMENTS_QUEUE, 3
    PROCESS_IMPORTS = "payouts.imports.jobs.process_imports", STATEMENTS_QUEUE, 5
    FOLLOW_WAITING_LINES = "payouts.reconcile.jobs.follow_waiting_lines", STATEMENTS_QUEUE, 15
    FOLLOW_LEDGER = "payouts.reconcile.ledger.matching.follow_ledger", STATEMENTS_QUEUE, 2
    FREEZE_CLAIMS = "payouts.owed.claims.sending.freeze_claims", STATEMENTS_QUEUE, 30
    FOLLOW_CLAIMS = "payouts.reconcile.claimed_money.follow_claims", STATEMENTS_QUEUE, 10
    CHECK_FEES = "payouts.reconcile.jobs.check_fees", STATEMENTS_QUEUE, 15
    CHECK_IDLE_IDENTITIES = "payouts.user_admin.identities.check_idle_identities", STATEMENTS_QUEUE, 60
    SWEEP = "payouts.reconcile.jobs.sweep", STATEMENTS_QUEUE, 900
    # Requested while there is an endpoint.
    DELIVER_WEBHOOKS = "payouts.events.webhook_delivery.deliver_webhooks", WEBHOOKS_QUEUE, None

    def __init__(self, path: str, queue: str, every_seconds: int | None) -> None:
        self.path, self.queue, self.every_seconds = path, queue, every_seconds

    def request(self) -> None:
        """Has it run soon after the caller's transaction commits."""
        queues.enqueue_once(self.queue, self.path)


_next_at: dict[Job, float] = {}


def tick() -> None:
    if not queues.redis_answers():  # or each job would wait for it in turn
        return
    for job in Job:
        if job.every_seconds is not None and time.monotonic() >= _next_at.get(job, 0):
            _next_at[job] = time.monotonic() + job.every_seconds
            job.request()
