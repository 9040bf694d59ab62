from payouts.sla import counting, rebuilding
from payouts.ticker import KEEP_SUMS
from payouts.wakeups import MONITOR_QUEUE, request_job


def keep_sums() -> None:
    has_more = [work(counting.TURN_SECONDS, wait=False) for work in (counting.count_changes, rebuilding.go_on_summing)]
    if any(has_more):
        request_job(MONITOR_QUEUE, KEEP_SUMS)
