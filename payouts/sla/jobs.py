from payouts.jobs.queues import MONITOR_QUEUE, request_job
from payouts.jobs.scheduler import KEEP_SUMS
from payouts.sla import rebuilding, rollup


def keep_sums() -> None:
    has_more = [work(rollup.TURN_SECONDS, wait=False) for work in (rollup.count_changes, rebuilding.go_on_summing)]
    if any(has_more):
        request_job(MONITOR_QUEUE, KEEP_SUMS)
