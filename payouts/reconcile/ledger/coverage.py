"""Which days the ledger covers, and which our own records do. Absence shows something only on such a day."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from django.db.models import Sum
from django.utils.timezone import get_default_timezone

from payouts.base import clock
from payouts.base.calendar import DAY
from payouts.base.ids import first_id
from payouts.models import Import, ImportKind, LedgerDay, LedgerSettings
from payouts.models.ledger import FROM_THE_API
from payouts.store import db

LONGEST_WEEKEND = timedelta(days=4)
LONGEST_GAP = timedelta(days=27)  # a longer one between two charges is a month that was not exported
STRAY_SHARE = 0.01  # so few charges, apart from the rest at either end, were booked late or misdated
BUSY_DAY = 1_000  # charges. With so many and no payout at all, the day's history may have yet to be loaded.
LONGEST_OUTAGE = timedelta(days=7)  # with payouts this near on both sides, its charges really were not sent

_NEAREST_PAYOUTS = """
    SELECT day, (SELECT created_at FROM payouts_payout WHERE id < first ORDER BY id DESC LIMIT 1),
        (SELECT created_at FROM payouts_payout WHERE id >= first ORDER BY id LIMIT 1)
    FROM unnest($1::date[], $2::uuid[]) AS r(day, first)
"""


def ledger_settings() -> LedgerSettings:
    return LedgerSettings.objects.first() or LedgerSettings()


def ledger_lag() -> timedelta:
    return ledger_settings().lag_days * DAY


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), get_default_timezone())


def day_of(moment: datetime) -> date:
    return moment.astimezone(get_default_timezone()).date()


def covered_days() -> set[date]:
    """In the installation's time zone."""
    charges = defaultdict[int, dict[date, int]](dict)
    for source, day, count in LedgerDay.objects.filter(charges__gt=0).values_list("source", "day", "charges"):
        charges[source][day] = count
    covered = set(days_spanned(charges[FROM_THE_API]))
    files = Import.objects.filter(kind=ImportKind.LEDGER, counts=True, is_partial=False)
    for source, since, until in files.values_list("id", "covers_from", "covers_to"):
        spanned = days_spanned(charges[source])
        if since or until:
            known = [*spanned, *filter(None, (since, until))]
            spanned = list(_days(since or min(known), min(until or max(known), day_of(clock.now()))))
        covered.update(spanned)
    return covered


def days_spanned(charges: Mapping[date, int]) -> list[date]:
    """From the first day of one source's charges to the last, without strays and long gaps."""
    runs: list[Counter[date]] = []
    for before, day in pairwise([date.min, *sorted(charges)]):
        if not runs or day - before > LONGEST_WEEKEND:
            runs.append(Counter())
        runs[-1][day] = charges[day]
    few = sum(charges.values()) * STRAY_SHARE
    for end in (0, -1):
        while len(runs) > 1 and runs[end].total() < few:
            del runs[end]
    days = [day for run in runs for day in run]
    bridged = (day for first, last in pairwise(days) if last - first <= LONGEST_GAP for day in _days(first, last))
    return sorted({*days, *bridged})


def days_without_history() -> list[date]:
    """Their charges wait for it, rather than each be called a payout that was never sent."""
    busy = LedgerDay.objects.values("day").annotate(total=Sum("charges")).filter(total__gte=BUSY_DAY)
    if not (days := sorted(busy.values_list("day", flat=True))):
        return []
    nearest = db.execute(_NEAREST_PAYOUTS, [days, [first_id(start_of(day)) for day in days]])
    return [day for day, before, after in nearest if not _is_within_records(day, before, after)]


def _is_within_records(day: date, before: datetime | None, after: datetime | None) -> bool:
    if before and after and max(day - day_of(before), day_of(after) - day) <= LONGEST_OUTAGE:
        return True
    return after is not None and day_of(after) == day


def _days(first: date, last: date) -> Iterator[date]:
    return (first + DAY * step for step in range((last - first).days + 1))
