"""Money that comes back by itself, as a later statement or ledger shows. Going over the same again changes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from partners.models import Partner
from payouts import store
from payouts.base import clock
from payouts.models import Discrepancy, DiscrepancyOutcome, Posting, PostingKind, Transfer
from payouts.policy.facts import MatchedLine
from payouts.policy.snapshot import Payout
from payouts.policy.statements import NettedLines
from payouts.policy.states import PAYMENTS, RETURNS, DiscrepancyKind, TransferOutcome
from payouts.reconcile.apply_lines import line_facts, lines_of
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.discrepancies.debts import DEBTORS, with_debts
from payouts.reconcile.discrepancies.found_again import merge_found_again
from payouts.reconcile.discrepancies.postings import PAYOUTS_AT_ONCE, PostingHistory
from payouts.reconcile.discrepancies.queries import OPEN, UNPOSTED, counted_lines

LinePlace = tuple[int | None, int | None]  # a statement's id, and a line's number
_NO_LINE = (None, None)

_PAID_IN_ERROR = Q(kind__in=[DiscrepancyKind.PAID_TWICE, DiscrepancyKind.PAID_BUT_NOT_RECORDED])
_MAY_COME_BACK = ~Q(outcome=DiscrepancyOutcome.EXPLAINED, closed_at__isnull=False) & (
    _PAID_IN_ERROR | Q(kind__in=[DiscrepancyKind.AMOUNT_MISMATCH, DiscrepancyKind.RETURNED], loss__gt=0)
)


class MoneyBack(NamedTuple):
    amount: Decimal
    currency: str
    day: date
    reason: str
    place: LinePlace = _NO_LINE


def follow_returns(partner: Partner) -> None:
    """Posts what came back for its findings, and reverses what rested on a statement that was withdrawn.

    The caller holds the partner's lock.
    """
    merge_found_again(partner.slug)
    postings.reopen_unsettled(partner.slug)
    payouts = _to_follow(partner)
    for start in range(0, len(payouts), PAYOUTS_AT_ONCE):
        with transaction.atomic():
            _follow(partner, payouts[start : start + PAYOUTS_AT_ONCE])
    postings.clear_unfounded_write_offs(partner.slug)


@transaction.atomic
def put_right(days: Mapping[int, date]) -> None:
    """The ledger shows these findings settled, each on that day. Whatever is not yet recovered now is."""
    found = Discrepancy.objects.filter(OPEN | Q(posted__gt=0), id__in=days).exclude(outcome=DiscrepancyOutcome.CLEARED)
    debts = list(with_debts(found).filter(owed_by__in=DEBTORS).select_for_update(no_key=True).order_by("id"))
    known = postings.histories(each.id for each in debts)
    _add(
        [
            Posting(
                finding=each, kind=PostingKind.RECOVERED, amount=rest, day=days[each.id], reason="The ledger shows it."
            )
            for each in debts
            if (rest := each.owed_amount - known[each.id].total(PostingKind.RECOVERED)) > 0
        ]
    )


@transaction.atomic
def take_back(finding_ids: Collection[int]) -> None:
    """Undoes `put_right`, since the entries that it rested on are gone. The findings open again."""
    _add(
        [
            postings.reversal(each, history.left_of(each.pk), each.day, "The ledger no longer shows it.")
            for history in postings.histories(finding_ids).values()
            for each in history.in_force(PostingKind.RECOVERED)
            if not each.posted_by
        ]
    )


def _add(new: Sequence[Posting]) -> None:
    for start in range(0, len(new), postings.MAX_AT_ONCE):
        postings.add(new[start : start + postings.MAX_AT_ONCE])


def _to_follow(partner: Partner) -> list[UUID | None]:
    its_postings = Posting.objects.filter(finding=OuterRef("id"))
    is_unrecovered = Q(unposted__gt=0) | Exists(its_postings.filter(kind=PostingKind.WRITTEN_OFF))
    returns = counted_lines().filter(payout=OuterRef("payout"), kind__in=RETURNS)
    reversed_transfers = Transfer.objects.filter(
        payout=OuterRef("payout"), milestones__outcome=TransferOutcome.RETURNED
    )
    odd_returns = Discrepancy.objects.filter(
        payout=OuterRef("payout"), kind=DiscrepancyKind.AMOUNT_MISMATCH, occurrence__gt=0
    )
    is_short_return = Q(kind=DiscrepancyKind.RETURNED)  # which always has a return, so that alone is no news
    has_news = (
        (is_short_return & Exists(odd_returns))
        | (~is_short_return & Exists(returns))
        | (_PAID_IN_ERROR & Exists(reversed_transfers))
    )
    in_doubt = its_postings.filter(
        Q(statement=None) | Q(statement__counts=False), posted_by="", reverses=None, reversals=None
    )
    found = Discrepancy.objects.filter(_MAY_COME_BACK, partner=partner, payout__isnull=False).alias(unposted=UNPOSTED)
    found = found.filter((is_unrecovered & has_news) | (Q(posted__gt=0) & Exists(in_doubt)))
    return list(found.order_by("payout").values_list("payout", flat=True).distinct())


def _follow(partner: Partner, payout_ids: Sequence[UUID | None]) -> None:
    locked = Discrepancy.objects.filter(_MAY_COME_BACK, payout__in=payout_ids).select_for_update(no_key=True)
    by_payout = defaultdict[str, list[Discrepancy]](list)
    for finding in locked.order_by("id"):
        by_payout[str(finding.payout_id)].append(finding)
    known = postings.histories(each.id for own in by_payout.values() for each in own)
    payouts = store.load("WHERE id = ANY($1::uuid[])", list(by_payout))
    stored = lines_of([(payout.id, transfer.number) for payout in payouts for transfer in payout.transfers])
    facts = line_facts(partner, stored, {})
    new: list[Posting] = []
    for payout in payouts:
        places = {
            id(line): (row.statement_id, row.number)
            for fact in facts[payout.id]
            for line, row in zip(fact.lines, stored[payout.id, fact.transfer], strict=True)
        }
        netted = {fact.transfer: NettedLines.of(payout, fact) for fact in facts[payout.id]}
        shown = PayoutReturns(payout, netted, places).shared_among(by_payout[payout.id])
        for finding in by_payout[payout.id]:
            new += _to_post(finding, shown[finding.id], known[finding.id])
    _add(new)
    _explain_credits(new)


def _explain_credits(new: Sequence[Posting]) -> None:
    """A credit that undoes no payment has a discrepancy of its own, which is answered if all of it paid a debt."""
    for posting in (each for each in new if each.statement_id and not each.reverses_id):
        credits = Discrepancy.objects.filter(
            OPEN, kind=DiscrepancyKind.AMOUNT_MISMATCH, occurrence__gt=0, posted=0, outcome=""
        )
        same = credits.filter(payout=posting.finding.payout_id, day=posting.day, amount=posting.amount).order_by("id")
        reason = f"It paid back {str(posting.finding).lower()}."
        Discrepancy.objects.filter(id__in=same[:1]).update(
            outcome=DiscrepancyOutcome.EXPLAINED, reason=reason, closed_at=clock.now()
        )


class PayoutReturns:
    """What came back of one payout, and which finding each part pays. No part pays two."""

    def __init__(self, payout: Payout, netted: Mapping[int, NettedLines], places: Mapping[int, LinePlace]) -> None:
        self._payout, self._netted, self._places = payout, netted, places
        self._used = defaultdict[object, Decimal](Decimal)  # by line, or by transfer where there is none

    def shared_among(self, findings: Sequence[Discrepancy]) -> dict[int, list[MoneyBack]]:
        """`findings` are the oldest first. One that was cleared and found again counts as the later."""
        newest = {(each.transfer_number, each.kind, each.occurrence): each for each in findings}
        shares = defaultdict[int, list[MoneyBack]](list)
        # A second payment comes before what the first was wrong by.
        for finding in sorted(newest.values(), key=lambda each: each.kind != DiscrepancyKind.PAID_TWICE):
            wanted = finding.owed_amount
            for key, back in (*self._undoing(finding), *self._odd_returns(finding)):
                if back.currency == finding.currency and (part := min(wanted, back.amount - self._used[key])) > 0:
                    shares[finding.id].append(back._replace(amount=part))
                    self._used[key] += part
                    wanted -= part
        return shares

    def _undoing(self, finding: Discrepancy) -> Iterator[tuple[object, MoneyBack]]:
        """The return of the very payment that the finding is about."""
        number = finding.transfer_number or 0
        if finding.kind == DiscrepancyKind.RETURNED:
            return
        if finding.kind != DiscrepancyKind.PAID_TWICE:
            yield from self._return_of(number)
        elif finding.occurrence and (netted := self._netted.get(number)):
            payments = sum(line.kind in PAYMENTS for line in netted.lines)
            still_shown = {(each.kind, each.occurrence) for each in netted.findings()}
            if payments >= finding.occurrence and (finding.kind, finding.occurrence) not in still_shown:
                paired = netted.returns[:-1] if netted.undoing else netted.returns
                yield from [self._of_line(each.line) for each in paired if not self._used[id(each.line)]][-1:]
        elif not finding.occurrence:
            yield from self._return_of_either_transfer(finding)

    def _return_of_either_transfer(self, finding: Discrepancy) -> Iterator[tuple[object, MoneyBack]]:
        returns = {each.number: list(self._return_of(each.number)) for each in self._payout.transfers}
        kept = [
            each
            for each in self._payout.transfers
            if not returns[each.number]
            and (
                each.milestones.outcome is TransferOutcome.PAID
                or (each.number in self._netted and self._netted[each.number].kept)
            )
        ]
        is_twice = len(kept) + self._payout.control.said_paid_outside > 1
        numbers = [finding.transfer_number] if is_twice else [finding.transfer_number, *reversed(returns)]
        found = [each for number in numbers for each in returns[number or 0] if not self._used[each[0]]]
        # An earlier transfer may have come back before this one was sent, and been the reason for it.
        sent_on = timezone.localdate(self._payout.transfer(finding.transfer_number or 0).opened_at)
        yield from [(key, back) for key, back in found if back.day >= min(sent_on, finding.day)][:1]

    def _return_of(self, number: int) -> Iterator[tuple[object, MoneyBack]]:
        """Once a statement has the payment, it must show the return too. Until then the partner's word is enough."""
        transfer, netted = self._payout.transfer(number), self._netted.get(number)
        if self._payout.is_recalled(transfer):  # its return pays the recall
            return
        if netted and netted.undoing:
            yield self._of_line(netted.undoing.line)
        elif not (netted and netted.kept) and transfer.milestones.outcome is TransferOutcome.RETURNED:
            amount, today = transfer.evidence.returned_amount or self._payout.amount, timezone.localdate(clock.now())
            yield (
                f"transfer {number}",
                MoneyBack(amount, self._payout.currency, today, "The partner took the payment back."),
            )

    def _odd_returns(self, finding: Discrepancy) -> list[tuple[object, MoneyBack]]:
        """Those that undo no payment, such as the part that was debited too much."""
        netted = self._netted.get(finding.transfer_number or 0)
        if not netted or netted.is_recalled or finding.outcome == DiscrepancyOutcome.CLEARED:
            return []
        return [self._of_line(line) for line in netted.odd_returns if line.day >= finding.day]

    def _of_line(self, line: MatchedLine) -> tuple[object, MoneyBack]:
        place = self._places.get(id(line), _NO_LINE)
        return id(line), MoneyBack(line.amount, line.currency, line.day, f"A statement shows it ({line.where}).", place)


def _to_post(finding: Discrepancy, shown: Sequence[MoneyBack], history: PostingHistory) -> Iterator[Posting]:
    """What a person has recorded as recovered is taken to be the same money, unless it names another line.

    Nor is it if they recorded it while that money was posted already.
    """
    recovered = history.total(PostingKind.RECOVERED)
    posted = {each.place: Decimal() for each in shown}
    unplaced = dict[Posting, Decimal]()
    for posting in history.in_force(PostingKind.RECOVERED):
        place, left = (posting.statement_id, posting.line_number), history.left_of(posting.pk)
        if place == _NO_LINE and (posting.posted_by or left <= sum(each.amount for each in shown)):
            unplaced[posting] = left
        elif place in posted:
            posted[place] += left
        elif not posting.posted_by:
            recovered -= left
            yield postings.reversal(posting, left, posting.day, "The evidence no longer shows it.")
    # Two people who reversed one have said that its line is something else.
    overruled = {each.reverses_id for each in history.all if each.posted_by}
    denied = {
        (each.statement_id, each.line_number) for each in history.all if each.pk in overruled and not each.posted_by
    }
    for back in (each for each in shown if each.place not in denied):
        rest = max(back.amount - posted[back.place], Decimal())
        for posting in (each for each in unplaced if not history.came_on_top(each, back.day)):
            same = min(rest, unplaced[posting])
            unplaced[posting] -= same
            rest -= same
        if (amount := min(rest, finding.owed_amount - recovered)) > 0:
            recovered += amount
            posting = Posting(
                finding=finding, kind=PostingKind.RECOVERED, amount=amount, day=back.day, reason=back.reason
            )
            posting.statement_id, posting.line_number = back.place
            yield posting
