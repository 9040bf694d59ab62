"""Working the sums out afresh, a step at a time. Readers use the counted rows for what is yet to be summed."""

import time
from collections.abc import Callable
from datetime import timedelta

from payouts.base.calendar import EARLIEST, LATEST, Span
from payouts.base.ids import first_id
from payouts.models import CountedAttempt, CountedTransfer, Payout, SumsState
from payouts.sla import outages, rollup, sums
from payouts.sla.measures import MEASURES
from payouts.store import db

ROWS_PER_STEP = 2000  # of each partner

_TABLES = (CountedAttempt, CountedTransfer)
_AT_EACH_PARTNER = "partner = ANY(ARRAY(SELECT slug::text FROM partners_partner))"
_STEP_ENDS = """
    SELECT min((SELECT at FROM {} WHERE partner = slug AND at >= $1 ORDER BY at OFFSET $2 LIMIT 1))
    FROM partners_partner
"""
_DROP = f"""
    DELETE FROM payouts_sum
    WHERE measure = ANY($3::text[]) AND span = ANY($4::text[]) AND {_AT_EACH_PARTNER} AND start >= $1 AND start < $2
"""
_ROWS = f"(SELECT *, 1 AS sign FROM {{}} WHERE {_AT_EACH_PARTNER} AND at >= $1 AND at < $2)"


def rebuild(progress: Callable[[int], None] = lambda payouts: None) -> int:
    """Returns how many payouts there are."""
    start_summing_afresh()
    ids, after, done = Payout.objects.order_by("id").values_list("id", flat=True), first_id(EARLIEST), 0
    while batch := [str(each) for each in ids.filter(id__gt=after)[: rollup.BATCH]]:
        with rollup.alone(wait=True) as state:
            assert state
            rollup.recount(batch, state)
        after, done = batch[-1], done + len(batch)
        progress(done)
    go_on_summing()
    rollup.count_changes()
    return done


def follow_zone(zone: str) -> None:
    SumsState.objects.exclude(zone=zone).update(zone=zone, summed_until=EARLIEST)


def start_summing_afresh() -> None:
    SumsState.objects.update(summed_until=EARLIEST)


def go_on_summing(seconds: float = float("inf"), *, wait: bool = True) -> bool:
    """Returns whether it stopped for lack of time."""
    until = time.monotonic() + seconds
    while SumsState.objects.exclude(summed_until=None).exists():
        if time.monotonic() > until:
            return True
        with rollup.alone(wait=wait) as state:
            if state is None:
                break
            _step(state)
    return False


def _step(state: SumsState) -> None:
    if (since := state.summed_until) is None:
        return
    ends = [db.execute(_STEP_ENDS.format(each._meta.db_table), [since, ROWS_PER_STEP])[0][0] for each in _TABLES]
    until = min((end + timedelta(microseconds=1) for end in ends if end), default=LATEST)
    db.execute(_DROP, [since, until, [measure.name for measure in MEASURES], [span.value for span in Span]])
    for table in _TABLES:
        ((differences,),) = db.execute(sums.differences(table, _ROWS.format(table._meta.db_table)), [since, until])
        sums.add(differences, state)
    outages.find_all_again(since, until)
    state.summed_until = None if until == LATEST else until
    state.save()
