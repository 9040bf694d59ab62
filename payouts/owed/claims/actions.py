"""What people do to a claim, apart from sending and settling it. Each step goes in its history and the audit log."""

from collections.abc import Sequence
from datetime import date

from django.contrib.auth.models import User
from django.db import transaction

from partners.models import Partner
from payouts.approvals import proposals
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.models import Claim, ClaimItem, ClaimNote, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.discrepancies import debts

MAX_FINDINGS = 2000  # so that settling a whole claim is one short transaction


@transaction.atomic
def gather(partner: Partner, findings: debts.Debts, *, by: User | str) -> Claim:
    """Adds those of the `figures.claimable` findings that are the partner's to its draft, or to a new one."""
    Partner.objects.select_for_update(no_key=True).get(pk=partner.pk)  # so that two people make one draft
    drafts = partner.claims.filter(sent_at=None, cancelled_at=None, sending_by="", recall=None)
    claim = drafts.select_for_update(no_key=True).order_by("id").last()
    room = MAX_FINDINGS - (claim.items.count() if claim else 0)
    oldest = findings.filter(partner=partner).order_by("day", "id")
    if not (ids := list(oldest.values_list("id", flat=True)[: room or MAX_FINDINGS])):
        raise NotAllowedError(f"Nothing was done. {partner} owes none of this, or it is in a claim already.")
    if not (claim and room):
        claim = new_claim(partner.slug, by)
    ClaimItem.objects.filter(finding__in=ids, ended_at=None, amount=None).delete()
    ClaimItem.objects.filter(finding__in=ids, ended_at=None).update(ended_at=clock.now())
    ClaimItem.objects.bulk_create(ClaimItem(claim=claim, finding_id=each) for each in ids)
    record(claim, by, "gathered", f"{_findings_in_words(len(ids))}.")
    return claim


def new_claim(partner: str, by: User | str, **more: object) -> Claim:
    owner = by if isinstance(by, User) else None
    return Claim.objects.create(partner_id=partner, created_at=clock.now(), created_by=str(by), owner=owner, **more)


@transaction.atomic
def take_out(claim: Claim, item_ids: Sequence[int], *, user: User) -> None:
    claim = locked(claim)
    if claim.sent_at or claim.sending_by:
        raise NotAllowedError("Nothing was done. It is marked as sent, and stays as it was sent.")
    removed, _ = claim.items.filter(id__in=item_ids).delete()
    if not (removed and claim.items.exists()):
        raise NotAllowedError("Nothing was done. Tick the findings to take out. To take all out, cancel the claim.")
    record(claim, user, "taken_out", f"{_findings_in_words(removed)}.")


@transaction.atomic
def follow_up(claim: Claim, *, owner: User | None, ticket: str, chase_on: date | None, user: User) -> None:
    claim = locked(claim)
    claim.owner, claim.ticket, claim.chase_on = owner, ticket, chase_on
    claim.save(update_fields=["owner", "ticket", "chase_on"])
    when = f"{day_in_words(chase_on)}" if chase_on else "no day"
    record(claim, user, "changed", f"Owner: {owner or 'nobody'}. Ticket: {ticket or 'none'}. To chase on {when}.")


@transaction.atomic
def chase(claim: Claim, *, chase_on: date, note: str, user: User) -> None:
    claim = locked(claim)
    if not claim.sent_at:
        raise NotAllowedError("Nothing was done. Mark it as sent first.")
    Claim.objects.filter(pk=claim.pk).update(chase_on=chase_on)
    record(claim, user, "chased", f"{note}\nTo chase again on {day_in_words(chase_on)}.")


@transaction.atomic
def cancel(claim: Claim, reason: str, *, user: User) -> None:
    """Its findings stay owed, and can be claimed again. So it takes one person."""
    claim, now = locked(claim), clock.now()
    Claim.objects.filter(pk=claim.pk).update(cancelled_at=now, sending_by="")
    claim.items.filter(ended_at=None).update(ended_at=now)
    record(claim, user, "cancelled", reason)
    for proposal in waiting(claim):
        proposals.reject(proposal.pk, reason="Its claim was cancelled.", user=user)


def waiting(claim: Claim) -> list[Proposal]:
    return list(proposals.waiting().filter(kind=ProposalKind.CLAIM, subject=str(claim)))


def locked(claim: Claim) -> Claim:
    """As it is now, for the caller's transaction."""
    claim = Claim.objects.select_for_update(no_key=True).get(pk=claim.pk)
    if claim.cancelled_at:
        raise NotAllowedError(f"Nothing was done. {claim} is cancelled.")
    return claim


@transaction.atomic
def record(claim: Claim, by: User | str, action: str, text: str) -> None:
    ClaimNote.objects.create(claim=claim, at=clock.now(), author=str(by), action=action, text=text.strip())
    audit.record(by, f"claim.{action}", str(claim), text)


def _findings_in_words(count: int) -> str:
    return f"{count:,} finding{'' if count == 1 else 's'}"
