"""Which days the ledger covers, and which our own records do. Absence shows something only on such a day."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from django.db.models import Sum
from django.utils.timezone import get_default_timezone

from payouts.base import clock
from payouts.base.ids import first_id
from payouts.models import Import, ImportKind, LedgerDay, LedgerSettings
from payouts.models.ledger import FROM_THE_API
from payouts.store import db

DAY = timedelta(days=1)
LONGEST_WEEKEND = timedelta(days=4)
LONGEST_GAP = timedelta(days=27)  # a longer one between two charges is a month that was not exported
STRAY_SHARE = 0.01  # so few charges, apart from the rest at either end, were booked late or misdated
BUSY_DAY = 1_000  # charges. With so many and no payout at all, the day's history has yet to be loaded.

_WITHOUT_PAYOUTS = """
    SELECT day FROM unnest($1::date[], $2::uuid[], $3::uuid[]) AS r(day, first, next)
    WHERE (SELECT id FROM payouts_payout WHERE id >= first AND id < next ORDER BY id LIMIT 1) IS NULL
"""


def ledger_lag() -> timedelta:
    return timedelta(days=(LedgerSettings.objects.first() or LedgerSettings()).lag_days)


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
    days = sorted(busy.values_list("day", flat=True))
    ids = ([first_id(start_of(day + shift)) for day in days] for shift in (timedelta(), DAY))
    return [day for (day,) in db.execute(_WITHOUT_PAYOUTS, [days, *ids])]


def _days(first: date, last: date) -> Iterator[date]:
    return (first + DAY * step for step in range((last - first).days + 1))
