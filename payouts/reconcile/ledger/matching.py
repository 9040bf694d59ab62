"""Finds the references that need judging: those whose entries or payout have changed, or whose lag has run out.

Payouts' changes are read from the event feed, so sending does nothing for the ledger. Where very many have changed,
one pass over both tables passes over all that plainly agree. The same pass gives the sums.
"""

from collections.abc import Iterable
from datetime import date, timedelta

from django.conf import settings
from django.db.models import Model

from payouts.base import clock
from payouts.jobs.worker import Worker
from payouts.models import Discrepancy, DiscrepancyOutcome, LedgerDay, LedgerEntry, LedgerMark, LedgerProgress, Payout
from payouts.reconcile.ledger.basis import MatchingBasis
from payouts.reconcile.ledger.judging import judge
from payouts.store import db
from payouts.store.sql import HORIZON

REFERENCES_AT_ONCE = 2_000
FEW = 5_000  # references, which are always judged one by one
SCANNED_PER_JUDGED = 20  # about so many payouts are passed over in the time that it takes to judge one
MOST_DAYS = 62  # that are passed over one by one
SUM_EVERY = timedelta(minutes=1)
LOCK = ("ledger", "matching")

_CHANGED = """
    SELECT (SELECT reference FROM payouts_payout WHERE id = payout_id) FROM (
        SELECT payout_id FROM payouts_event WHERE feed_position >= $1 AND feed_position < $2 LIMIT $3) AS e
"""
_ESTIMATED_ROWS = "SELECT greatest(reltuples, 0) FROM pg_class WHERE oid = $1::regclass"


def follow_ledger() -> None:
    """The job. It leaves the work to anyone who is at it already."""
    with db.session_lock(*LOCK) as is_ours, Worker.beating():
        if is_ours:
            _match(everything=False, sum_every=SUM_EVERY)


def match_ledger(*, everything: bool = False) -> None:
    """Leaves the findings and the sums up to date. `everything` is for changes that made no event and no mark."""
    with db.session_lock(*LOCK, wait_seconds=float("inf")):
        _match(everything=everything, sum_every=timedelta())


def most_to_judge() -> int:
    """With more references than this, a pass over everything is quicker."""
    return max(FEW, _estimated_rows(Payout) // SCANNED_PER_JUDGED)


def _estimated_rows(model: type[Model]) -> int:
    return int(db.execute(_ESTIMATED_ROWS, [model._meta.db_table])[0][0])


def _match(*, everything: bool, sum_every: timedelta) -> None:
    """Each step is noted only once it is done, so a run that is cut short loses nothing."""
    if not (LedgerProgress.objects.exists() or LedgerDay.objects.exists()):
        return
    progress, now = LedgerProgress.objects.get_or_create()[0], clock.now()
    basis = MatchingBasis.read()
    _follow_changes(progress, basis, everything=everything)
    while due := dict(LedgerMark.objects.filter(due_at__lte=now).values_list("id", "reference")[:REFERENCES_AT_ONCE]):
        _note(progress, unsummed=_texts(_days(progress.unsummed) | judge(list(due.values()), basis)))
        LedgerMark.objects.filter(id__in=due).delete()
    if progress.unsummed and (progress.summed_at is None or now >= progress.summed_at + sum_every):
        for day in _days(progress.unsummed):
            _pass_over_day(day, basis)
        _note(progress, unsummed=[], summed_at=now)


def _follow_changes(progress: LedgerProgress, basis: MatchingBasis, *, everything: bool) -> None:
    """Of payouts, of the days that are covered, and of the settings."""
    settled = {
        "lag": basis.lag.days,
        "fee": str(basis.fee_share),
        "without_history": _texts(basis.without_history),
        "zone": settings.TIME_ZONE,
    }
    ((horizon,),), limit = db.execute(f"SELECT {HORIZON}"), most_to_judge()
    changed = db.execute(_CHANGED, [progress.feed_position or horizon, horizon, limit + 1])
    was_covered = _days(progress.covered)
    days = basis.covered ^ was_covered
    # Only a whole pass finds the refunds with no payout, whose charges an earlier day might have had.
    everything |= bool(days and was_covered) and min(days) <= max(was_covered)
    days |= {near for day in days for near in basis.days_near(day)} & basis.covered
    if everything or len(changed) > limit or len(days) > MOST_DAYS or settled != (progress.basis or settled):
        _pass_over_everything(basis)
        unsummed = set()
    else:
        unsummed = _days(progress.unsummed) | _judge_all((each for (each,) in changed if each), basis)
        for day in days:
            _pass_over_day(day, basis)
    position = horizon if changed else progress.feed_position or horizon
    _note(progress, feed_position=position, basis=settled, covered=_texts(basis.covered), unsummed=_texts(unsummed))


def _note(progress: LedgerProgress, **columns: object) -> None:
    """With nothing new, it writes nothing."""
    new = {name: value for name, value in columns.items() if getattr(progress, name) != value}
    vars(progress).update(new)
    progress.save(update_fields=new)


def _days(texts: Iterable[str]) -> set[date]:
    return set(map(date.fromisoformat, texts))


def _texts(days: Iterable[date]) -> list[str]:
    return sorted(map(str, days))


def _pass_over_everything(basis: MatchingBasis) -> None:
    from payouts.reconcile.ledger import sifting  # so that an idle worker holds no polars

    suspects = sifting.sift_everything(basis, max(map(_estimated_rows, (Payout, LedgerEntry))))
    _judge_all([*suspects, *_with_live_findings()], basis)


def _pass_over_day(day: date, basis: MatchingBasis) -> None:
    from payouts.reconcile.ledger import sifting

    _judge_all([*sifting.sift_day(day, basis), *_with_live_findings(day=day)], basis)


def _with_live_findings(**filters: object) -> list[str]:
    """Those that are open, and those that were written off, which may have ceased to hold too."""
    found = Discrepancy.objects.filter(ledger_reference__gt="", **filters).values_list("ledger_reference", flat=True)
    return [*found.filter(closed_at=None), *found.filter(posted__gt=0, outcome=DiscrepancyOutcome.WRITTEN_OFF)]


def _judge_all(references: Iterable[str], basis: MatchingBasis) -> set[date]:
    ordered, days = sorted(set(references)), set()
    for start in range(0, len(ordered), REFERENCES_AT_ONCE):
        days |= judge(ordered[start : start + REFERENCES_AT_ONCE], basis)
    return days
