"""Keeps the recurring jobs enqueued. Any number of tickers may run at once."""

from payouts.wakeups import CALLS_QUEUE, CHORES_QUEUE, request_job

TICK_SECONDS = 0.5

APPLY_CALLBACKS = "payouts.callbacks.jobs.apply_callbacks"
ADVANCE_BULK_ACTIONS = "payouts.review.bulk_jobs.advance_bulk_actions"
RECURRING = {
    "payouts.dispatch.jobs.dispatch": CALLS_QUEUE,
    "payouts.dispatch.jobs.reroute": CHORES_QUEUE,
    APPLY_CALLBACKS: CHORES_QUEUE,
    ADVANCE_BULK_ACTIONS: CHORES_QUEUE,
    "payouts.alerts.jobs.clear_ended_alerts": CHORES_QUEUE,
}


def tick() -> None:
    for job, queue in RECURRING.items():
        request_job(queue, job)
