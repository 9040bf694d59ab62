"""What people do to discrepancies. Each step goes in the history and the audit log."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from payouts.approvals import two_people
from payouts.base import clock
from payouts.models import Approval, ApprovalKind, Discrepancy, DiscrepancyOutcome, MatchSuggestion, Posting
from payouts.models.fields import label
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import LineKind
from payouts.reconcile import manual_match
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.discrepancies.comparison import compare_sides
from payouts.reconcile.discrepancies.queries import CHANGES_NO_LINE, OPEN, PROPOSED, Discrepancies, visible
from payouts.reconcile.locks import partner_locked
from payouts.store import db

AS_SUGGESTED = "It was suggested for this line."

# Django's `bulk_update` would spend most of the transaction's time on building its SQL.
_STORE_PROPOSALS = """
    UPDATE payouts_discrepancy AS d
    SET approval_id = r.approval, recorded_as = r.kind, match_payout_id = r.payout, match_transfer_number = r.transfer
    FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::uuid[], $5::int[])
        AS r(id, approval, kind, payout, transfer)
    WHERE d.id = r.id
"""


class AcceptedSuggestions(NamedTuple):
    matched: int
    proposed: int


def take(discrepancies: Discrepancies, *, user: User) -> int:
    """This and the next two pass over those that they do not apply to, and return how many they did."""
    return _change(discrepancies.filter(OPEN, owner=None), user, "taken", "", owner=user)


def assign(discrepancies: Discrepancies, owner: User | None, *, user: User) -> int:
    return _change(discrepancies.filter(OPEN), user, "assigned", f"To {owner or 'nobody'}.", owner=owner)


@transaction.atomic
def explain(discrepancies: Discrepancies, reason: str, *, user: User, took_two: bool = False) -> int:
    """`took_two` when it was asked for. Switching approval off since then frees nothing."""
    found = _locked(discrepancies.filter(OPEN, outcome=""))
    _give_outcome(found, DiscrepancyOutcome.EXPLAINED, None, reason, user, took_two=took_two)
    return len(found)


@transaction.atomic
def approve_all(discrepancies: Discrepancies, *, user: User) -> int:
    approver = two_people.Approver(user)
    proposed = _locked(discrepancies.filter(PROPOSED, CHANGES_NO_LINE))
    found = [each for each in proposed if each.approval and not approver.refusal(each.approval)]
    _approve(found, approver)
    return len(found)


@transaction.atomic
def add_note(discrepancy: Discrepancy, text: str, *, user: User) -> None:
    manual_match.record_history([(discrepancy, text)], "note", user.username)


@transaction.atomic
def decide(
    discrepancy_id: int,
    outcome: DiscrepancyOutcome,
    amount: Decimal | None,
    reason: str,
    day: date | None = None,
    *,
    seen: str,
    user: User,
) -> bool:
    """`day` is when the money came back. Returns whether it is done, and not merely proposed."""
    it = undecided(discrepancy_id, seen)
    if amount:
        postings.refuse_if_counted_elsewhere([it.id])
        _update([it], outcome_day=day)
    return _give_outcome([it], outcome, amount, reason, user)


def record_as(discrepancy_id: int, kind: LineKind, reason: str, *, seen: str, user: User) -> bool:
    """Calling an unknown line a fee or a top-up closes it as any outcome does. Returns whether it is closed."""
    if not two_people.takes_two(ApprovalKind.OUTCOME, user):
        manual_match.record_as(undecided(discrepancy_id, seen), kind, actor=user.username, reason=reason)
        return True
    with transaction.atomic():
        discrepancy = undecided(discrepancy_id, seen)
        discrepancy.recorded_as = kind.value
        _propose([discrepancy], DiscrepancyOutcome.EXPLAINED, None, reason, user)
    return False


def accept(suggestions: QuerySet[MatchSuggestion], *, user: User, took_two: bool = False) -> AcceptedSuggestions:
    """No such line names its payout, so a match that could change what we hold of the payout takes two."""
    chosen = list(suggestions.select_related("discrepancy", "payout").order_by("pk"))
    news = (
        manual_match.could_change_a_payout(chosen)
        if took_two or two_people.takes_two(ApprovalKind.OUTCOME, user)
        else []
    )
    wanted = {each.discrepancy_id: each for each in news}
    with transaction.atomic():
        found = _locked(visible().filter(OPEN, outcome="", id__in=wanted))
        for each in found:
            each.match_payout, each.match_transfer_number = wanted[each.id].payout, wanted[each.id].transfer_number
        _propose(found, DiscrepancyOutcome.EXPLAINED, None, AS_SUGGESTED, user)
    try:
        matched = manual_match.accept(
            [each for each in chosen if each.discrepancy_id not in wanted], actor=user.username
        )
    except NotAllowedError:  # the rest have changed, but what was proposed stands
        if not found:
            raise
        matched = 0
    return AcceptedSuggestions(matched, len(found))


def approve(discrepancy_id: int, *, seen: str, user: User) -> None:
    shown = _proposal(discrepancy_id, seen)
    # The partner's lock comes before the row's, as in an import.
    changes_its_line = shown.recorded_as or shown.match_payout_id
    with partner_locked(shown.partner_id or "") if changes_its_line else nullcontext(), transaction.atomic():
        it = _proposal(discrepancy_id, seen)
        if it.recorded_as:
            manual_match.record_as(it, LineKind(it.recorded_as), actor=it.decided_by, reason=it.reason)
        elif it.match_payout_id:
            _match(it)
        _approve([it], two_people.Approver(user))


@transaction.atomic
def reject(discrepancy_id: int, reason: str, *, seen: str, user: User) -> None:
    it, stored = _proposal(discrepancy_id, seen), Discrepancy.objects.filter(id=discrepancy_id)
    action = "outcome_withdrawn" if it.approval and it.approval.asked_by == user else "outcome_rejected"
    undone = {
        "outcome": "",
        "outcome_amount": None,
        "outcome_day": None,
        "reason": "",
        "recorded_as": "",
        "match_payout": None,
        "match_transfer_number": None,
        "decided_by": "",
        "approval": None,
    }
    _change(stored, user, action, reason, **undone)


def _give_outcome(
    found: Sequence[Discrepancy],
    outcome: DiscrepancyOutcome,
    amount: Decimal | None,
    reason: str,
    user: User,
    *,
    took_two: bool = False,
) -> bool:
    """Whatever the outcome, closing one with money at stake takes two. Returns whether all were carried out."""
    takes_two = took_two or two_people.takes_two(ApprovalKind.OUTCOME, user)
    waiting = [each for each in found if takes_two and each.amount]
    _propose(waiting, outcome, amount, reason, user)
    closed = [each for each in found if not (takes_two and each.amount)]
    columns = {"outcome": outcome, "outcome_amount": amount, "reason": reason, "decided_by": user.username}
    _update(closed, **columns)
    _carry_out(closed)
    why = "No money is at stake." if takes_two else "Two-person approval is switched off."
    manual_match.record_history(
        [(each, f"{_in_words(each)}. {reason}\n{why}") for each in closed], outcome, user.username
    )
    return not waiting


def _propose(
    found: Sequence[Discrepancy], outcome: DiscrepancyOutcome, amount: Decimal | None, reason: str, user: User
) -> None:
    if not found:
        return
    asked = Approval.objects.bulk_create(
        two_people.unsaved_approval(ApprovalKind.OUTCOME, user, takes_two=True) for _ in found
    )
    rows = [
        (each.id, approval.pk, each.recorded_as, each.match_payout_id, each.match_transfer_number)
        for each, approval in zip(found, asked, strict=True)
    ]
    db.execute(_STORE_PROPOSALS, list(map(list, zip(*rows, strict=True))))
    _update(found, outcome=outcome, outcome_amount=amount, reason=reason, decided_by=user.username)
    manual_match.record_history(
        [(each, f"{_in_words(each)}. {reason}") for each in found], "outcome_proposed", user.username
    )


def _approve(found: Sequence[Discrepancy], approver: two_people.Approver) -> None:
    approvals = [each.approval for each in found if each.approval]
    assert len(approvals) == len(found)
    approver.approve(*approvals)
    _carry_out(found, approver.user.username)
    steps = [(each, f"{_in_words(each)}, as {each.decided_by} proposed.") for each in found]
    manual_match.record_history(steps, "outcome_approved", approver.user.username)


def _carry_out(found: Sequence[Discrepancy], approved_by: str = "") -> None:
    """An amount becomes a posting, which leaves the rest open. Any other outcome closes it."""
    _update([each for each in found if not each.outcome_amount], approved_by=approved_by, closed_at=clock.now())
    today, by_person = timezone.localdate(clock.now()), defaultdict(list)
    for it in found:
        if it.outcome_amount:
            day = it.outcome_day or today
            by_person[it.decided_by].append(
                Posting(finding=it, kind=it.outcome, amount=it.outcome_amount, day=day, reason=it.reason)
            )
    for person, theirs in by_person.items():
        postings.store(theirs, by=person, approved_by=approved_by)


def _match(it: Discrepancy) -> None:
    proposed = it.suggestions.filter(payout=it.match_payout_id, transfer_number=it.match_transfer_number or 0)
    if not proposed:
        raise NotAllowedError("Nothing was done. That payout no longer fits this line, so reject the match.")
    manual_match.accept(proposed, actor=it.decided_by)


def _in_words(it: Discrepancy) -> str:
    if it.match_payout:
        return f"Matched to {it.match_payout.reference}"
    if it.recorded_as:
        return f"Recorded as {label(it.recorded_as).lower()}"
    return label(it.outcome) + (f": {it.outcome_amount:,f} {it.currency}" if it.outcome_amount else "")


def _locked(discrepancies: Discrepancies) -> list[Discrepancy]:
    return list(discrepancies.select_related("approval").select_for_update(no_key=True, of=["self"]).order_by("id"))


def _update(found: Sequence[Discrepancy], **columns: object) -> None:
    Discrepancy.objects.filter(id__in=[each.id for each in found]).update(**columns)
    for each in found:
        vars(each).update(columns)


@transaction.atomic
def _as_seen(discrepancy_id: int, seen: str) -> Discrepancy:
    """Locks it for the caller's transaction, if it is open and still as the person's page showed it."""
    found = visible().filter(OPEN, id=discrepancy_id).select_for_update(no_key=True).first()
    if found is None:
        raise NotAllowedError("Nothing was done. This discrepancy is no longer open.")
    if compare_sides([found])[0].version_token != seen:
        raise NotAllowedError("Nothing was done. This discrepancy has changed since it was shown. Look at it again.")
    return found


def undecided(discrepancy_id: int, seen: str) -> Discrepancy:
    if (discrepancy := _as_seen(discrepancy_id, seen)).outcome:
        raise NotAllowedError("Nothing was done. An outcome already waits for approval.")
    return discrepancy


def _proposal(discrepancy_id: int, seen: str) -> Discrepancy:
    if not (discrepancy := _as_seen(discrepancy_id, seen)).outcome:
        raise NotAllowedError("Nothing was done. No outcome waits for approval.")
    return discrepancy


@transaction.atomic
def _change(discrepancies: Discrepancies, user: User, action: str, text: str, /, **columns: object) -> int:
    locked = list(discrepancies.select_for_update(no_key=True).order_by("id").only("payout"))
    Discrepancy.objects.filter(id__in=[each.id for each in locked]).update(**columns)
    manual_match.record_history([(each, text) for each in locked], action, user.username)
    return len(locked)
