"""Writes the month's files: the partners, the company's export and ledger, and each partner's statement."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import count
from pathlib import Path
from random import Random
from typing import IO, NamedTuple

from project.devtools.samples import ledger, partner
from project.devtools.samples.answer import PlantedLoss
from project.devtools.samples.company import (
    CONTRACTS,
    NILE,
    ZAMBEZI,
    Contract,
    SamplePayout,
    made_up_name,
    partners_file,
)
from project.devtools.samples.ledger import Bookkeeping, PayoutEnding, SampleLedger
from project.devtools.samples.partner import Fate, PayingPartner
from project.devtools.samples.sheets import DatedSheet

DAYS = 30
PAYOUTS = 3_000
WRONG_RATE_FROM_DAY = 17
DAYS_WITH_LOSSES = 23  # so that the last of them is well past the lag
PAYOUTS_FOR_EACH_LOSS = 10_000  # of one kind, beyond the first few
OPENS_AT, OPEN_SECONDS = timedelta(hours=6), 16 * 3600

Story = tuple[Fate, Bookkeeping]
_EVERYDAY_STORIES: list[Story] = [
    *[(partner.paid, ledger.charged)] * 95,
    *[(partner.failed, ledger.refunded)] * 3,
    *[(partner.paid_at_the_second_try, ledger.charged)] * 2,
]


class SampleFiles(NamedTuple):
    partners: Path
    history: Path
    ledger: Path
    statements: dict[str, Path]  # by the partner's slug
    losses: list[PlantedLoss]


def write_month(folder: Path, today: date, *, payouts: int = PAYOUTS, seed: int = 1) -> SampleFiles:
    """The 30 days before `today`. Times name no zone, and a seed gives the same amounts on any day."""
    folder.mkdir(parents=True, exist_ok=True)
    # Named so that they are not written over a company's own.
    partners, export, books = (folder / f"sample-{name}" for name in ("partners.toml", "payouts.csv", "ledger.csv"))
    statements = {each.slug: folder / f"sample-{each.slug}-statement.csv" for each in CONTRACTS}
    files = SampleFiles(partners, export, books, statements, [])
    first = today - timedelta(DAYS)
    files.partners.write_text(partners_file(date(first.year - 1, 1, 1)))
    with ExitStack() as stack:
        opened = {
            path: stack.enter_context(path.open("w", newline=""))
            for path in (files.history, files.ledger, *statements.values())
        }
        _Month(files, opened, Random(seed)).write(datetime.combine(first, time()), payouts)
    return files


class _Month:
    def __init__(self, files: SampleFiles, opened: Mapping[Path, IO[str]], random: Random) -> None:
        self._random, self._numbers = random, count(1)  # unpadded, so that PAY-12 is the start of PAY-123
        self._export = DatedSheet(opened[files.history], partner.EXPORT_HEADINGS)
        self._ledger = SampleLedger(opened[files.ledger], files.losses)
        self._partners = {
            each.slug: PayingPartner(each, opened[files.statements[each.slug]], self._export, files.losses, random)
            for each in CONTRACTS
        }

    def write(self, start: datetime, payouts: int) -> None:
        stories = list(self._rare_stories(payouts))
        per_day = max(payouts // DAYS, len(stories) // DAYS_WITH_LOSSES + 1)
        rare = dict(zip(self._random.sample(range(per_day * DAYS_WITH_LOSSES), len(stories)), stories, strict=True))
        self._begin(start)
        for day in range(DAYS):
            midnight = start + timedelta(day)
            self._open_day(day, midnight, per_day)
            for place, second in enumerate(sorted(self._random.choices(range(OPEN_SECONDS), k=per_day)), day * per_day):
                at = midnight + OPENS_AT + timedelta(seconds=second)
                if place in rare:
                    contract, story = rare[place]
                    self._tell(self._new_payout(at, contract), *story)
                else:
                    self._tell_an_everyday_story(at)
            if day == DAYS - 1:
                self._end(midnight)
            for sheet in (self._export, self._ledger, *(each.statement for each in self._partners.values())):
                sheet.write_until(midnight.date())

    def _rare_stories(self, payouts: int) -> Iterator[tuple[Contract, Story]]:
        """Each is told at least once. A partner's fault may meet a fault in the ledger, and then both count."""
        random = self._random
        stories: list[Story] = [(partner.paid_but_recorded_as_failed, ledger.refunded)]
        for ending in PayoutEnding:
            unusual = ledger.HARMLESS_BOOKKEEPING[ending] + ledger.WRONG_BOOKKEEPING[ending]
            stories += [(partner.USUAL_FATES[ending], each) for each in unusual]
            for fate in partner.RARE_FATES[ending]:
                stories += [(fate, ledger.USUAL_BOOKKEEPING[ending])]
                stories += [(fate, random.choice(unusual))] * (random.random() < 0.3)
        for story in stories:
            yield ZAMBEZI, story
            for _ in range(random.randrange(2) + payouts // PAYOUTS_FOR_EACH_LOSS):
                yield random.choice(CONTRACTS), story

    def _open_day(self, day: int, midnight: datetime, payouts: int) -> None:
        for each in self._partners.values():
            if day == WRONG_RATE_FROM_DAY:
                each.rate = each.contract.wrong_fee
            if day % 7 == 0:
                a_week = round(each.contract.amounts.stop * (4.2 * payouts * each.contract.share + 40), -5)
                each.statement.book(midnight, ("", each.new_receipt()), "top-up", "completed", int(a_week))

    def _tell_an_everyday_story(self, at: datetime) -> None:
        payout = self._new_payout(at, ZAMBEZI if self._random.random() < ZAMBEZI.share else NILE)
        self._tell(payout, *self._random.choice(_EVERYDAY_STORIES))
        if self._random.random() < 0.02:  # the same amount to the same person again, and meant
            twin = replace(payout, reference=self._new_reference(), sent_at=at + timedelta(seconds=40))
            self._tell(twin, partner.paid, ledger.charged)

    def _begin(self, start: datetime) -> None:
        """Two payouts were charged the day before the ledger begins. One was paid after midnight, and one failed."""
        for contract in CONTRACTS:
            paying = self._partners[contract.slug]
            partner.paid(paying, self._new_payout(start - timedelta(seconds=5), contract))
            failed = self._new_payout(start - timedelta(seconds=3), contract)
            partner.failed(paying, failed)
            self._ledger.refund(failed, days_later=1)
            self._tell(self._new_payout(start, contract), partner.paid, ledger.charged)

    def _end(self, midnight: datetime) -> None:
        """On the last day, what is missing is only late."""
        noon, last_second = midnight + timedelta(hours=12), midnight + timedelta(days=1, seconds=-1)
        self._tell(self._new_payout(noon, ZAMBEZI), partner.failed, ledger.charged)
        self._tell(self._new_payout(noon, NILE), partner.never_sent, ledger.charged)
        partner.paid(self._partners[ZAMBEZI.slug], self._new_payout(noon, ZAMBEZI))
        self._tell(self._new_payout(last_second, NILE), partner.paid, ledger.charged)  # on the next statement

    def _tell(self, payout: SamplePayout, fate: Fate, bookkeeping: Bookkeeping) -> None:
        fate(self._partners[payout.partner], payout)
        bookkeeping(self._ledger, payout)

    def _new_reference(self) -> str:
        return f"PAY-{next(self._numbers)}"

    def _new_payout(self, at: datetime, contract: Contract) -> SamplePayout:
        name = made_up_name(self._random)
        account = f"{contract.account_prefix}{self._random.randrange(10**7):07}"
        amount = self._random.choice(contract.amounts)
        return SamplePayout(self._new_reference(), amount, contract.currency, contract.slug, at, name, account)
