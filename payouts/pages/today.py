"""Today's figures on Home. The page fetches them afterwards, so what needs a person never waits for them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone

from partners.models import Partner
from partners.profiles import profile_of
from payouts.base.calendar import DAY
from payouts.dispatch.floats.positions import Position, positions
from payouts.owed.filters import select_lines
from payouts.policy.states import TransferOutcome
from payouts.reconcile.discrepancies.debts import OwedBy
from payouts.sla import measures
from payouts.sla.drilldown import EVERY_PARTNER, drilldown_url
from payouts.sla.numbers import share
from payouts.sla.reading import Counts, Scope, SumsReader, read_sums
from payouts.ui.access import may, needs
from payouts.ui.panels import percent

DAYS_DRAWN = 14
MAX_LINES = 3  # of amounts, in one figure


@dataclass(frozen=True)
class DaySent:
    """The transfers that were first sent on one day, through any partner."""

    day: date
    scope: Scope
    outcomes: Counts

    @property
    def sent(self) -> int:
        return self.outcomes.total()

    @property
    def paid(self) -> int:
        return self.outcomes[TransferOutcome.PAID]

    @property
    def success(self) -> Fraction | None:
        """Of those that have ended."""
        return share(self.paid, self.sent - self.outcomes[TransferOutcome.OPEN])

    @property
    def success_in_words(self) -> str:
        return percent(self.success, places=1, down=True).text

    @property
    def links(self) -> dict[str, str]:
        return {what: drilldown_url(self.scope, what) for what in ("transfers", *TransferOutcome)}


@needs("view_payout")
def today(request: HttpRequest) -> HttpResponse:
    partners = list(Partner.objects.all())
    with read_sums(catches_up=False) as reader:
        days = _recent_days(reader, partners)
        paid = _paid_by_currency(reader, partners, days[-1].scope)
    wallets = _wallets(partners) if may(request, "view_account") else None
    owed = _owed_by_partners()
    context = {
        "days": days,
        "today": days[-1],
        "yesterday": days[-2],
        "busiest": max(each.sent for each in days),
        "outcomes": {outcome.value: days[-1].outcomes[outcome] for outcome in TransferOutcome},
        "reader": reader,
        "is_in_another_zone": str(reader.calendar.zone) != timezone.get_current_timezone_name(),
        "paid": paid,
        "wallets": wallets and wallets[:MAX_LINES],
        "low": sum(each.is_held or each.is_low() for each in wallets or ()),
        "names": {each.slug: str(each) for each in partners},
        "owed": owed[:MAX_LINES],
        "more_owed": len(owed[MAX_LINES:]),
    }
    return render(request, "pages/today.html", context)


def _recent_days(reader: SumsReader, partners: Sequence[Partner]) -> list[DaySent]:
    calendar = reader.calendar
    days = [calendar.day_of(reader.now) - back * DAY for back in reversed(range(DAYS_DRAWN))]
    edges = [(calendar.start_of(day), calendar.start_of(day + DAY)) for day in days]
    found = [DaySent(day, Scope(EVERY_PARTNER, *each), Counter()) for day, each in zip(days, edges, strict=True)]
    tallies = reader.tallies([Scope(partner, *each) for each in edges for partner in partners], measures.TRANSFERS)
    for place, tally in enumerate(tallies):
        for key, count in tally.items():
            found[place // len(partners)].outcomes[key.partition(":")[0]] += count
    return found


def _paid_by_currency(reader: SumsReader, partners: Sequence[Partner], day: Scope) -> list[tuple[Decimal, str, str]]:
    """Each amount and currency, with the link to its payouts."""
    values = sum(reader.tallies([Scope(each, *day.interval) for each in partners], measures.VALUE), Counter[str]())
    by_key = ((key.partition(":"), value) for key, value in sorted(values.items()))
    return [
        (Decimal(value), currency, drilldown_url(day.in_currency(currency), TransferOutcome.PAID))
        for (outcome, _, currency), value in by_key
        if outcome == TransferOutcome.PAID
    ]


def _wallets(partners: Sequence[Partner]) -> list[Position]:
    """Those that are held or whose balance we know. The first to run out comes first."""
    wallets = [each for each in positions({p.slug: profile_of(p) for p in partners}) if each.is_known or each.is_held]
    return sorted(
        wallets,
        key=lambda each: (not each.is_held, not each.is_low(), timedelta.max if each.lasts is None else each.lasts),
    )


def _owed_by_partners() -> list[dict[str, object]]:
    """By currency. The one with most findings comes first, since amounts in two currencies cannot be ranked."""
    lines = select_lines(QueryDict(f"owed_by={OwedBy.PARTNER}")).rows
    return list(lines.values("currency").annotate(count=Count("*"), value=Sum("figure")).order_by("-count", "currency"))
