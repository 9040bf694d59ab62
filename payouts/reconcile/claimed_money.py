"""Keeps what claims have recovered in line with the evidence. Going over the same again changes nothing."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import groupby

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, Sum
from django.db.models.functions import Abs
from django.utils import timezone

from payouts import store
from payouts.base import clock
from payouts.models import Claim, ClaimNote, Discrepancy, DiscrepancyOutcome, Posting, PostingKind, Recall
from payouts.models.statements import IS_CREDIT
from payouts.policy.facts import NotAllowedError, WithdrawRecall
from payouts.policy.recalls import amount_back
from payouts.policy.states import RETURNS, State
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.discrepancies.queries import IN_ORDER, counted_lines

CREDIT_IS_GONE = "The statement that showed this credit was withdrawn, or its line turned out to be something else."


def follow_claims() -> None:
    _reverse_lost_credits()
    # What the partner has said may count for more once a person's posting is reversed.
    has_news = ~Q(followed_version=F("payout__version")) | Q(finding__closed_at=None, payout__state=State.RETURNED)
    for recall in Recall.objects.filter(has_news).exclude(finding__outcome=DiscrepancyOutcome.CLEARED):
        follow_recall(recall)
    _withdraw_explained()


def _withdraw_explained() -> None:
    """Two people have found that nothing is owed, so the payout is an ordinary one again, with its proof."""
    explained = Recall.objects.filter(
        finding__outcome=DiscrepancyOutcome.EXPLAINED, finding__closed_at__isnull=False, finding__posted=0
    )
    is_recalled_again = Exists(Recall.objects.filter(payout=OuterRef("payout"), id__gt=OuterRef("id")))
    still_recalled = explained.filter(
        ~is_recalled_again, payout__state=State.PAID, payout__control__has_key="recalled", replacement=None
    )
    for payout_id, by, reason in still_recalled.values_list("payout", "finding__decided_by", "finding__reason"):
        with suppress(NotAllowedError):  # it has changed meanwhile
            store.apply(str(payout_id), WithdrawRecall(by, reason=reason))


def _reverse_lost_credits() -> None:
    """Those that a person chose. The rest are reversed by whatever posted them."""
    stands = counted_lines().filter(IS_CREDIT, statement=OuterRef("statement"), number=OuterRef("line_number"))
    chosen = Posting.objects.filter(statement__isnull=False, reverses=None, posted_by__gt="").filter(~Exists(stands))
    lost = chosen.alias(reversed=Sum(Abs("reversals__amount"), default=0)).filter(reversed__lt=F("amount"))
    for _, together in groupby(lost.order_by("id"), lambda posting: posting.posted_at):
        _reverse(list(together))


@transaction.atomic
def _reverse(lost: list[Posting]) -> None:
    ids = [each.finding_id for each in lost]
    list(Discrepancy.objects.select_for_update(no_key=True).filter(id__in=ids).order_by("id").values("id"))
    known = postings.histories(ids)
    reversals = [
        postings.reversal(each, left, each.day, CREDIT_IS_GONE)
        for each in lost
        if (left := known[each.finding_id].left_of(each.pk))
    ]
    if reversals:
        postings.add(reversals)
        _note(ids, "recovery_reversed", CREDIT_IS_GONE)


@transaction.atomic
def follow_recall(recall: Recall) -> None:
    finding = Discrepancy.objects.select_for_update(no_key=True).get(pk=recall.finding_id)
    payout = store.get(str(recall.payout_id))
    is_over = finding.closed_at and finding.outcome in (DiscrepancyOutcome.CLEARED, DiscrepancyOutcome.EXPLAINED)
    if not is_over and (new := list(_to_post(finding, amount_back(payout)))):
        postings.add(new)
        action = "recovered" if new[0].amount > 0 else "recovery_reversed"
        _note([finding.id], action, "\n".join(f"{postings.in_words(each, finding)}. {each.reason}" for each in new))
    if recall.followed_version != payout.version:
        Recall.objects.filter(pk=recall.pk).update(followed_version=payout.version)


def _to_post(finding: Discrepancy, came_back: Decimal) -> Iterator[Posting]:
    """What a person has recorded as recovered is taken to be the same money."""
    history = postings.histories([finding.id])[finding.id]
    excess = history.total(PostingKind.RECOVERED) - came_back
    if excess < 0:
        yield _recovery(finding, -excess)
    for posting in reversed(history.in_force(PostingKind.RECOVERED)):
        if not posting.posted_by and (part := min(excess, history.left_of(posting.pk))) > 0:
            yield postings.reversal(posting, part, posting.day, "The evidence no longer shows that this came back.")
            excess -= part


def _recovery(finding: Discrepancy, amount: Decimal) -> Posting:
    returns = counted_lines().filter(payout=finding.payout_id, transfer_number=finding.transfer_number or 0)
    line = returns.filter(kind__in=RETURNS).order_by(*IN_ORDER).last()
    day: date = line.day if line else timezone.localdate(clock.now())
    posting = Posting(finding=finding, kind=PostingKind.RECOVERED, amount=amount, day=day)
    posting.reason = "A statement shows the reversal." if line else "The partner reversed the payment."
    if line:
        posting.statement_id, posting.line_number = line.statement_id, line.number
    return posting


def _note(finding_ids: list[int], action: str, text: str) -> None:
    """The postings are in the audit log already."""
    claims = Claim.objects.filter(items__finding__in=finding_ids, items__ended_at=None).distinct()
    ClaimNote.objects.bulk_create(ClaimNote(claim=each, at=clock.now(), action=action, text=text) for each in claims)
