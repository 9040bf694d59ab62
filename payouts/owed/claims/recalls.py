"""Asking for a paid payout back. The policy is told, and a claim of its own follows the money."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from payouts import store
from payouts.base import clock
from payouts.models import Claim, ClaimItem, Discrepancy, Payout, Recall
from payouts.owed.claims import actions, replacements
from payouts.policy import decide, snapshot
from payouts.policy.context import PolicyContext
from payouts.policy.facts import AskBack, NotAllowedError, WithdrawRecall
from payouts.policy.states import DiscrepancyKind, State
from payouts.reconcile.claimed_money import follow_recall


def obstacle(payout: snapshot.Payout, context: PolicyContext) -> str:
    """Why it cannot be recalled. Empty if it can."""
    try:
        decide(payout, [AskBack("")], context, clock.now())
    except NotAllowedError as error:
        return str(error)
    return ""


def recalls_of(payout: Payout) -> QuerySet[Any]:
    """Its own, and the one whose payout it replaces. Each has the id of its latest claim."""
    is_withdrawn = Q(replacement=None) & (Q(finding__outcome="cleared") | ~Q(payout__control__has_key="recalled"))
    found = Recall.objects.filter(Q(payout=payout) | Q(replacement=payout)).exclude(is_withdrawn)
    return found.select_related("finding", "payout", "replacement").annotate(claim_id=Max("claims")).order_by("id")


@transaction.atomic
def ask_back(payout: Payout, *, reason: str, right_account: str, replacement: str = "", seen: str, user: User) -> Claim:
    short_returns = payout.discrepancies.filter(kind=DiscrepancyKind.RETURNED)
    if short_returns.filter(Q(posted__gt=0) | Q(claim_items__isnull=False, claim_items__ended_at=None)).exists():
        raise NotAllowedError("What its return was short by is claimed or settled already.")
    recalled = store.apply(str(payout.id), AskBack(user.username, reason=reason, seen=seen))
    open_ones = payout.discrepancies.filter(kind=DiscrepancyKind.RECALL, closed_at=None)
    finding = open_ones.filter(transfer_number=recalled.control.recalled, recall=None).first()
    if finding is None:
        raise NotAllowedError("It was recalled before, and that recall is closed.")
    recall = Recall.objects.create(
        finding=finding, payout=payout, reason=reason, right_account=right_account, asked_by=user.username
    )
    claim = _claim(recall, user)
    replacements.keep(recall, recalled.control.replaced_by)
    if replacement and replacement != recalled.control.replaced_by:
        replacements.propose(claim, replacement, user=user)
    follow_recall(recall)
    return claim


@transaction.atomic
def claim_again(recall: Recall, *, user: User) -> Claim:
    finding = Discrepancy.objects.select_for_update(no_key=True).get(pk=recall.finding_id)
    if finding.closed_at or finding.claim_items.filter(ended_at=None).exists():
        raise NotAllowedError("Nothing was done. This recall is over, or is in another claim already.")
    return _claim(recall, user)


@transaction.atomic
def cancel(claim: Claim, reason: str, *, user: User) -> bool:
    """Returns whether that withdrew the recall too. Otherwise the money stays owed, until two people close it."""
    assert claim.recall
    withdraws = is_withdrawable(claim.recall, user)
    if withdraws:
        store.apply(str(claim.recall.payout_id), WithdrawRecall(user.username, reason=reason))
    actions.cancel(claim, reason, user=user)
    return withdraws


def is_withdrawable(recall: Recall, user: User) -> bool:
    """Whoever asked for it can undo a slip, until the partner has been asked, money has come back or it is replaced."""
    is_untouched = not (recall.finding.posted or recall.finding.closed_at) and recall.payout.state == State.PAID
    was_sent = recall.claims.exclude(sent_at=None, sending_by="").exists()
    return recall.asked_by == user.username and is_untouched and not (was_sent or recall.replacement_id)


def _claim(recall: Recall, user: User) -> Claim:
    """It is due at once, so that Home shows one that nobody has sent."""
    assert recall.finding.partner_id
    claim = actions.new_claim(recall.finding.partner_id, user, recall=recall, chase_on=timezone.localdate(clock.now()))
    ClaimItem.objects.create(claim=claim, finding=recall.finding)
    actions.record(claim, user, "requested", recall.reason)
    return claim
