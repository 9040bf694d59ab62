"""Asking for a paid payout back. The policy is told, and a claim of its own follows the money."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from partners.codes import money_words
from payouts import store
from payouts.base import clock
from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.models import Claim, ClaimItem, Discrepancy, Payout, Recall
from payouts.owed.claims import actions
from payouts.policy import decide, snapshot
from payouts.policy.context import PolicyContext
from payouts.policy.facts import AskBack, NotAllowedError, NoteReplacement, WithdrawRecall
from payouts.policy.states import REFUNDABLE, DiscrepancyKind, State
from payouts.reconcile.ledger import marks


def obstacle(payout: snapshot.Payout, context: PolicyContext) -> str:
    """Why it cannot be recalled. Empty if it can."""
    try:
        decide(payout, [AskBack("")], context, clock.now())
    except NotAllowedError as error:
        return str(error)
    return ""


def recalls_of(payout: Payout) -> QuerySet[Any]:
    """Its own, and the one whose payout it replaces. Each has the id of its latest claim."""
    found = Recall.objects.filter(Q(payout=payout) | Q(replacement=payout)).exclude(finding__outcome="cleared")
    return found.select_related("finding", "payout", "replacement").annotate(claim_id=Max("claims")).order_by("id")


@transaction.atomic
def ask_back(payout: Payout, *, reason: str, right_account: str, replacement: str, seen: str, user: User) -> Claim:
    recalled = store.apply(str(payout.id), AskBack(user.username, reason=reason, seen=seen))
    open_ones = payout.discrepancies.filter(kind=DiscrepancyKind.RECALL, closed_at=None)
    finding = open_ones.filter(transfer_number=recalled.control.recalled, recall=None).first()
    if finding is None:
        raise NotAllowedError("It was recalled before, and that recall is closed.")
    recall = Recall.objects.create(
        finding=finding, payout=payout, reason=reason, right_account=right_account, asked_by=user.username
    )
    claim = _claim(recall, user)
    if replacement := replacement or recalled.control.replaced_by:
        link_replacement(claim, replacement, user=user)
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
        _set_replacement(claim.recall, None)
    actions.cancel(claim, reason, user=user)
    return withdraws


def is_withdrawable(recall: Recall, user: User) -> bool:
    """Whoever asked for it can undo a slip, until the partner has been asked or money has come back."""
    is_untouched = not (recall.finding.posted or recall.finding.closed_at) and recall.payout.state == State.PAID
    was_sent = recall.claims.exclude(sent_at=None, sending_by="").exists()
    return recall.asked_by == user.username and is_untouched and not was_sent


@transaction.atomic
def link_replacement(claim: Claim, reference: str, *, user: User) -> None:
    """An empty reference takes the link away."""
    recall = claim.recall
    assert recall
    replacement = _replacement(recall, reference) if reference else None
    store.apply(str(recall.payout_id), NoteReplacement(user.username, reference))
    _set_replacement(recall, replacement)
    actions.record(claim, user, "replaced" if reference else "not_replaced", reference and f"By payout {reference}.")


def _set_replacement(recall: Recall, replacement: Payout | None) -> None:
    """The ledger's findings about all three payouts may change with it."""
    earlier = list(Payout.objects.filter(replaces__payout=recall.payout_id))
    recall.payout.recalls.update(replacement=None)
    Recall.objects.filter(pk=recall.pk).update(replacement=replacement)
    marks.mark([each.reference for each in (recall.payout, replacement, *earlier) if each])


def _claim(recall: Recall, user: User) -> Claim:
    """It is due at once, so that Home shows one that nobody has sent."""
    assert recall.finding.partner_id
    claim = actions.new_claim(recall.finding.partner_id, user, recall=recall, chase_on=timezone.localdate(clock.now()))
    ClaimItem.objects.create(claim=claim, finding=recall.finding)
    actions.record(claim, user, "requested", recall.reason)
    return claim


def _replacement(recall: Recall, reference: str) -> Payout:
    found = Payout.objects.select_for_update(no_key=True).filter(reference=reference).first()
    if found is None:
        raise NotAllowedError(f"No payout has the reference {reference}.")
    if found == recall.payout:
        raise NotAllowedError("A payout cannot replace itself.")
    if found.state in REFUNDABLE or found.control.get("recalled"):
        raise NotAllowedError(f"{found} is {'recalled too' if found.state == State.PAID else found.state}.")
    if other := Recall.objects.filter(replacement=found).exclude(payout=recall.payout).first():
        raise NotAllowedError(f"{found} already replaces {other.payout}.")
    if (found.amount, found.currency) != (recall.payout.amount, recall.payout.currency):
        raise NotAllowedError(f"{found} is for {money_words(found.amount, found.currency)}, which is another amount.")
    new, wrong = found.recipient, recall.payout.recipient
    is_same = compare_accounts(new["account"], wrong["account"], wrong["country"]) >= AccountMatch.EQUIVALENT
    if wrong["account"] and is_same and new["provider"] == wrong["provider"]:
        raise NotAllowedError(f"{found} goes to the same wrong account.")
    return found
