"""What both the list and a partner's page say of a partner. More partners take no more queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Count

from partners.models import Partner
from payouts.base.calendar import TimeUnit
from payouts.base.totals import Total
from payouts.dispatch.floats.positions import DryFloat, dry_floats
from payouts.dispatch.sending_status import SendingStatus, sending_statuses
from payouts.health.board import Board
from payouts.health.reading import Health
from payouts.models import Payout
from payouts.pages.partners.wallets import WalletRow, wallet_rows
from payouts.policy.states import State, TransferOutcome
from payouts.reconcile.discrepancies.queries import open_discrepancies
from payouts.review.queues import DEAD_LETTERS, UNSURE
from payouts.sla.numbers import SlaNumbers
from payouts.sla.reading import Scope, SumsReader


@dataclass(frozen=True)
class OpenWork:
    title: str
    meaning: str
    link: str
    count: int


class DayVolume(NamedTuple):
    """Of the transfers that were first sent on one day, by us or by a watched sender."""

    sent: int
    paid: Total
    still_open: int

    @property
    def not_paid(self) -> int:
        return self.sent - self.paid.count - self.still_open


@dataclass(frozen=True)
class PartnerSummary:
    partner: Partner
    status: SendingStatus
    health: Board
    today: DayVolume
    wallets: list[WalletRow]
    dry: list[DryFloat]
    work: list[OpenWork]
    queued: int

    @property
    def needs_a_person(self) -> bool:
        lacks_float = any(row.status.needs_a_person for row in self.wallets)
        return self.status.is_stopped or lacks_float or bool(self.health.incidents)


def summaries(partners: Sequence[Partner], reader: SumsReader, health: Health) -> list[PartnerSummary]:
    slugs, today = [each.slug for each in partners], reader.calendar.around(TimeUnit.DAY, reader.now)
    numbers = SlaNumbers.of([Scope(each, *today) for each in partners], reader)
    statuses, dry, work = sending_statuses(*slugs), dry_floats(), _open_work(slugs)
    wallets = wallet_rows(partners, dry)
    waiting = Payout.objects.filter(partner__in=slugs, send_at__isnull=False, state=State.QUEUED)
    queued = dict(waiting.values_list("partner").annotate(Count("partner")))
    return [
        PartnerSummary(
            partner=partner,
            status=statuses[partner.slug],
            health=Board(health, partner.slug),
            today=_volume(its_numbers),
            wallets=[row for row in wallets if row.position.key.partner == partner.slug],
            dry=[each for each in dry if each.partner == partner],
            work=work[partner.slug],
            queued=queued.get(partner.slug, 0),
        )
        for partner, its_numbers in zip(partners, numbers, strict=True)
    ]


def _volume(numbers: SlaNumbers) -> DayVolume:
    paid = {currency: numbers.value(TransferOutcome.PAID, currency) for currency in numbers.currencies}
    return DayVolume(
        sent=numbers.transfers(),
        paid=Total(numbers.transfers(TransferOutcome.PAID), {name: value for name, value in paid.items() if value}),
        still_open=numbers.transfers(TransferOutcome.OPEN),
    )


def _open_work(slugs: Sequence[str]) -> dict[str, list[OpenWork]]:
    payouts, work = Payout.objects, defaultdict[str, list[OpenWork]](list)
    for title, meaning, path, rows in (
        ("Unsure", "We don't know if these were paid.", "/unsure/", payouts.filter(UNSURE.condition)),
        ("Dead letters", "Not paid. Retry or fail them.", "/dead-letters/", payouts.filter(DEAD_LETTERS.condition)),
        ("Discrepancies", "Our records and other evidence disagree.", "/discrepancies/", open_discrepancies()),
    ):
        for slug, count in rows.filter(partner__in=slugs).values_list("partner").annotate(count=Count("*")):
            work[slug].append(OpenWork(title, meaning, f"{path}?partner={slug}", count))
    return work
