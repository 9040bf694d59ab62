"""What people do to discrepancies. Each step goes in the history and the audit log, and none touches a payout."""

from decimal import Decimal

from django.contrib.auth.models import User
from django.db import transaction

from payouts import clock
from payouts.models import Discrepancy, DiscrepancyOutcome
from payouts.models.fields import label
from payouts.policy.facts import NotAllowedError
from payouts.reconcile import history
from payouts.reconcile.queue.sides import sides_of
from payouts.reconcile.queue.waiting import OPEN, Discrepancies, visible
from payouts.review.two_people import takes_two


def claim(discrepancies: Discrepancies, *, user: User) -> int:
    """This and the next two pass over those that they do not apply to, and return how many they did."""
    return _change(discrepancies.filter(OPEN, owner=None), user, "claimed", "", owner=user)


def assign(discrepancies: Discrepancies, owner: User | None, *, user: User) -> int:
    return _change(discrepancies.filter(OPEN), user, "assigned", f"To {owner or 'nobody'}.", owner=owner)


def explain(discrepancies: Discrepancies, reason: str, *, user: User) -> int:
    outcome = DiscrepancyOutcome.EXPLAINED
    columns = {"outcome": outcome, "reason": reason, "decided_by": user.username, "closed_at": clock.now()}
    return _change(discrepancies.filter(OPEN, outcome=""), user, outcome, reason, **columns)


@transaction.atomic
def add_note(discrepancy: Discrepancy, text: str, *, user: User) -> None:
    history.record([(discrepancy, text)], "note", user.username)


@transaction.atomic
def decide(
    discrepancy_id: int, outcome: DiscrepancyOutcome, amount: Decimal | None, reason: str, *, seen: str, user: User
) -> bool:
    """Returns whether that closed it, and did not merely propose to."""
    discrepancy, stored = undecided(discrepancy_id, seen), Discrepancy.objects.filter(id=discrepancy_id)
    if outcome is DiscrepancyOutcome.EXPLAINED:
        explain(stored, reason, user=user)
        return True
    columns = {"outcome": outcome, "outcome_amount": amount, "reason": reason, "decided_by": user.username}
    words = f"{label(outcome)}: {amount:,f} {discrepancy.currency}. {reason}"
    if takes_two():
        _change(stored, user, "outcome_proposed", words, **columns)
        return False
    _change(stored, user, outcome, f"{words}\nTwo-person approval is switched off.", closed_at=clock.now(), **columns)
    return True


@transaction.atomic
def approve(discrepancy_id: int, *, seen: str, user: User) -> None:
    it, stored = _proposal(discrepancy_id, seen), Discrepancy.objects.filter(id=discrepancy_id)
    if it.decided_by == user.username:
        raise NotAllowedError("Nobody approves their own outcome.")
    words = f"{label(it.outcome)}: {it.outcome_amount:,f} {it.currency}, as {it.decided_by} proposed."
    _change(stored, user, "outcome_approved", words, approved_by=user.username, closed_at=clock.now())


@transaction.atomic
def reject(discrepancy_id: int, reason: str, *, seen: str, user: User) -> None:
    it, stored = _proposal(discrepancy_id, seen), Discrepancy.objects.filter(id=discrepancy_id)
    action = "outcome_withdrawn" if it.decided_by == user.username else "outcome_rejected"
    _change(stored, user, action, reason, outcome="", outcome_amount=None, reason="", decided_by="")


@transaction.atomic
def _as_seen(discrepancy_id: int, seen: str) -> Discrepancy:
    """Locks it for the caller's transaction, if it is open and still as the person's page showed it."""
    found = visible().filter(OPEN, id=discrepancy_id).select_for_update(no_key=True).first()
    if found is None:
        raise NotAllowedError("Nothing was done. This discrepancy is no longer open.")
    if sides_of([found])[0].sighting != seen:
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
    history.record([(each, text) for each in locked], action, user.username)
    return len(locked)
