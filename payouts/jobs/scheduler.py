"""Keeps the recurring jobs enqueued. Any number of tickers may run at once."""

import time

from payouts.jobs.queues import CALLS_QUEUE, CHORES_QUEUE, MONITOR_QUEUE, STATEMENTS_QUEUE, redis_answers, request_job

TICK_SECONDS = 0.5

APPLY_CALLBACKS = "payouts.dispatch.callbacks.apply_callbacks"
ADVANCE_BULK_ACTIONS = "payouts.review.bulk.advance_bulk_actions"
REREAD = "payouts.partner_admin.rereading.reread"
ADVANCE_BATCHES = "payouts.batches.jobs.advance_batches"
READ_BATCHES = "payouts.batches.jobs.read_batches"
PROCESS_RECOVERY = "payouts.recovery.jobs.process_recovery"
KEEP_SUMS = "payouts.sla.rollup.keep_sums"
PROCESS_STATEMENTS = "payouts.reconcile.jobs.process_statements"
# Each with its queue, and the least seconds between two requests.
RECURRING = {
    "payouts.dispatch.jobs.dispatch": (CALLS_QUEUE, 0),
    "payouts.dispatch.jobs.reroute": (CHORES_QUEUE, 1),
    APPLY_CALLBACKS: (CHORES_QUEUE, 2),
    ADVANCE_BULK_ACTIONS: (CHORES_QUEUE, 1),
    REREAD: (CHORES_QUEUE, 2),
    ADVANCE_BATCHES: (CHORES_QUEUE, 2),
    PROCESS_RECOVERY: (CHORES_QUEUE, 5),
    READ_BATCHES: (STATEMENTS_QUEUE, 5),
    KEEP_SUMS: (MONITOR_QUEUE, 2),  # by then most payouts have had both their send and their check
    "payouts.alerts.jobs.process_alerts": (MONITOR_QUEUE, 2),
    "payouts.alerts.jobs.open_threshold_alerts": (MONITOR_QUEUE, 10),
    "payouts.alerts.jobs.process_floats": (MONITOR_QUEUE, 10),
    "payouts.alerts.channels.deliver_alerts": (MONITOR_QUEUE, 1),
    "payouts.events.endpoints.process_endpoints": (MONITOR_QUEUE, 2),
    "payouts.store.retention.purge": (STATEMENTS_QUEUE, 30),
    PROCESS_STATEMENTS: (STATEMENTS_QUEUE, 3),
    "payouts.reconcile.jobs.follow_waiting_lines": (STATEMENTS_QUEUE, 15),
    "payouts.reconcile.jobs.sweep": (STATEMENTS_QUEUE, 900),
}

_next_at: dict[str, float] = {}


def tick() -> None:
    if not redis_answers():  # or each job would wait for it in turn
        return
    for job, (queue, seconds) in RECURRING.items():
        if time.monotonic() >= _next_at.get(job, 0):
            _next_at[job] = time.monotonic() + seconds
            request_job(queue, job)
