"""The sandbox's books for the demo's past, and the statements that it issues from them."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from pathlib import Path

from django.utils import timezone

from partners.models import Partner
from partners.readings import Verdict
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Entry
from partners.sandbox.statements import Booking, BookingKind, Layout, bookings_of, statement
from payouts.base.calendar import DAY
from payouts.imports.periods import StatedPeriod
from payouts.policy.facts import Reply
from payouts.policy.snapshot import Payout
from payouts.reconcile import uploads
from payouts.reconcile.coverage import span_of_days
from project.devtools.demo.history import DAYS

BANK = "lakeside-bank"
LAYOUTS = {"pawapay-zm": Layout.PAWAPAY, "pawapay-ke": Layout.PAWAPAY, "mtn-ug": Layout.PLAIN, BANK: Layout.CAMT}
FEES = {"ZMW": Decimal("1.50"), "UGX": Decimal(300), "KES": Decimal("12.00")}
# The tariffs in partners.toml have those fees. This partner has charged half as much again for some days.
OVERCHARGING, OVERCHARGED_DAYS, OVERCHARGE = "pawapay-ke", 24, Decimal("1.5")
# Each hits the first transfer that it suits, so many days ago.
FAULTS = {
    "pawapay-zm": {Fault.BOOK_NOTHING: [12]},
    "pawapay-ke": {Fault.BOOK_MORE: [9], Fault.BOOK_UNNAMED: [6]},
    "mtn-ug": {Fault.BOOK_A_FAILURE: [20], Fault.BOOK_NOTHING: [15]},
    BANK: {Fault.BOOK_TWICE: [5, 22], Fault.BOOK_MORE: [26], Fault.BOOK_UNNAMED: [4, 8, 11]},
}
DAYS_BEHIND = {"mtn-ug": 7}  # of the last statement. The others end the day before yesterday.
TOP_UP_DAYS = 7


def entry_of(payout: Payout, replies: Sequence[Reply]) -> Entry:
    """What really happened. A send that nobody heard of again was paid."""
    verdict_times = {reply.reading.verdict: reply.began_at.timestamp() for reply in replies}
    taken_at = verdict_times.get(Verdict.ACCEPTED) or verdict_times[Verdict.UNKNOWN]
    return Entry(
        *(replies[0].transfer, payout.amount, payout.currency, payout.recipient.account.removeprefix("+")),
        receipt=f"R{payout.id[-10:].upper()}",
        taken_at=taken_at,
        paid_at=None if Verdict.FAILED in verdict_times else verdict_times.get(Verdict.PAID, taken_at),
        taken_back_at=verdict_times.get(Verdict.FAILED) or verdict_times.get(Verdict.RETURNED),
    )


def upload_statements(partner: Partner, entries: list[Entry], now: datetime, spare: Path) -> None:
    """One for each month and currency, for the workers to import. The bank's latest is left in `spare`."""
    today, layout = timezone.localdate(now), LAYOUTS[partner.slug]
    entries.sort(key=lambda each: each.taken_at)
    _add_faults(partner.slug, entries, now)
    days = [today - ago * DAY for ago in range(DAYS - 1, DAYS_BEHIND.get(partner.slug, 2) - 1, -1)]
    for currency in sorted({each.currency for each in entries}):
        ever = list(bookings_of((each for each in entries if each.currency == currency), layout, FEES[currency]))
        if partner.slug == OVERCHARGING:
            ever = list(_with_higher_fees(ever, span_of_days(partner, today - OVERCHARGED_DAYS * DAY, today).since))
        ever += _top_ups(partner, ever, days[0])
        for _, (first, *rest) in groupby(days, lambda day: day.month):
            last = max([first, *rest])
            text = statement(ever, layout, currency, *(at.timestamp() for at in span_of_days(partner, first, last)))
            name = f"{partner.slug}-{currency}-{first:%Y-%m}.{'xml' if layout is Layout.CAMT else 'csv'}"
            uploads.receive(partner, name, [text.encode()], StatedPeriod(first, last), actor="finance")
        if partner.slug == BANK:
            since = span_of_days(partner, days[-1], days[-1]).until
            spare.write_text(statement(ever, layout, currency, since.timestamp(), now.timestamp()))


def _add_faults(slug: str, entries: list[Entry], now: datetime) -> None:
    for fault, days in FAULTS[slug].items():
        for since in ((now - ago * DAY).timestamp() for ago in days):
            suited = (each for each in entries if (each.paid_at is None) == (fault is Fault.BOOK_A_FAILURE))
            if entry := next((each for each in suited if each.taken_at > since), None):
                entry.fault = fault


def _with_higher_fees(ever: list[Booking], since: datetime) -> Iterator[Booking]:
    for each in ever:
        is_higher = each.kind is BookingKind.FEE and each.at >= since.timestamp()
        yield each._replace(amount=round(each.amount * OVERCHARGE, 2)) if is_higher else each


def _top_ups(partner: Partner, ever: list[Booking], first: date) -> Iterator[Booking]:
    """A little more than a week takes, every week."""
    weekly = round(-1.15 * float(sum(each.amount for each in ever)) * TOP_UP_DAYS / DAYS, -3)
    for day in (first + timedelta(days=offset) for offset in range(-TOP_UP_DAYS, DAYS - 1, TOP_UP_DAYS)):
        at = span_of_days(partner, day, day).since.timestamp() + 60
        yield Booking(at, BookingKind.TOP_UP, Decimal(int(weekly)), ever[0].currency)
