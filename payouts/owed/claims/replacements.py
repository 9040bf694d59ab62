"""The payout that pays the right account in a recalled one's place.

The link decides whether the sender is refunded, so making it and taking it away each take a second person.
"""

import msgspec
from django.contrib.auth.models import User
from django.db import transaction

from partners.codes import money_words
from payouts import store
from payouts.approvals import proposals
from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.models import Approval, ApprovalKind, Claim, DiscrepancyOutcome, Payout, Proposal, ProposalKind, Recall
from payouts.owed.claims import actions
from payouts.policy.facts import NotAllowedError, NoteReplacement
from payouts.policy.states import REFUNDABLE
from payouts.reconcile.ledger import marks


class ReplacementLink(msgspec.Struct, frozen=True):
    claim_id: int
    reference: str  # empty takes the link away
    # These two are as they were when it was asked for.
    earlier: str
    has_ended: bool


def may_be_refunded(payout: Payout) -> bool:
    """It ended while nothing replaced it, so its caller may have refunded it."""
    return _has_ended(payout) and not _replaced_by(payout)


def waiting(recall: Recall) -> list[Proposal]:
    return list(proposals.waiting().filter(kind=ProposalKind.REPLACEMENT, subject=recall.payout.reference))


@transaction.atomic
def propose(claim: Claim, reference: str, *, user: User) -> bool:
    """Returns whether it is done, and does not wait for approval."""
    recall = _locked(claim.pk)
    payout = recall.payout
    if reference == _replaced_by(payout):
        return True
    replacement = _checked(recall, reference)
    changes = [proposals.FieldChange("Replaced by", _replaced_by(payout), reference)]
    if replacement:
        # The names themselves would stay in the audit log for ever.
        old, new = (each.recipient["name"].casefold().split() for each in (payout, replacement))
        changes.append(proposals.FieldChange("Recipient's name", "", "The same" if old == new else "Another name"))
    proposal = proposals.propose(
        kind=ProposalKind.REPLACEMENT,
        subject=payout.reference,
        title=f"{reference or 'No payout'} replaces {payout.reference}, which is recalled",
        changes=changes,
        payload=msgspec.to_builtins(ReplacementLink(claim.pk, reference, _replaced_by(payout), _has_ended(payout))),
        reason=_consequence(payout, reference),
        user=user,
        apply=apply_proposal,
        approval_kind=ApprovalKind.OUTCOME,
    )
    return not proposal.is_waiting


def apply_proposal(proposal: Proposal) -> None:
    link, by = msgspec.convert(proposal.payload, ReplacementLink), proposal.proposed_by.username
    recall = _locked(link.claim_id)
    if (link.earlier, link.has_ended) != (_replaced_by(recall.payout), _has_ended(recall.payout)):
        raise NotAllowedError(
            "Nothing was done. Since this was proposed, the money has come back or another replacement was named. "
            "Reject this, and look at the recall again."
        )
    replacement = _checked(recall, link.reference)
    store.apply(str(recall.payout_id), NoteReplacement(by, link.reference))
    _link(recall, replacement)
    marks.mark([each for each in (recall.payout.reference, link.reference, link.earlier) if each])
    approver = Approval.objects.get(pk=proposal.approval_id).approved_by
    said = [link.reference and f"By payout {link.reference}.", f"Approved by {approver}." if approver else ""]
    actions.record(recall.claims.latest("id"), by, "replaced" if replacement else "not_replaced", " ".join(said))


def keep(recall: Recall, reference: str) -> None:
    """A payout that is recalled a second time has the replacement that it had."""
    if reference:
        _link(recall, Payout.objects.get(reference=reference))


def _link(recall: Recall, replacement: Payout | None) -> None:
    recall.payout.recalls.update(replacement=None)
    Recall.objects.filter(pk=recall.pk).update(replacement=replacement)


def _locked(claim_id: int) -> Recall:
    """Its payout cannot end while the caller's transaction lasts."""
    found = Recall.objects.select_related("payout", "finding").select_for_update(of=["payout"], no_key=True)
    recall = found.get(claims=claim_id)
    if recall.finding.outcome == DiscrepancyOutcome.CLEARED and not recall.replacement_id:
        raise NotAllowedError("Nothing was done. This recall is over.")
    return recall


def _checked(recall: Recall, reference: str) -> Payout | None:
    if not reference:
        return None
    found = Payout.objects.select_for_update(no_key=True).filter(reference=reference).first()
    if found is None:
        raise NotAllowedError(f"No payout has the reference {reference}.")
    if found == recall.payout:
        raise NotAllowedError("A payout cannot replace itself.")
    if found.state in REFUNDABLE:
        raise NotAllowedError(f"{found} is {found.state}.")
    if found.control.get("recalled") or _replaced_by(found):
        raise NotAllowedError(f"{found} is recalled too.")
    if other := Recall.objects.filter(replacement=found).exclude(payout=recall.payout).first():
        raise NotAllowedError(f"{found} already replaces {other.payout}.")
    if (found.amount, found.currency) != (recall.payout.amount, recall.payout.currency):
        raise NotAllowedError(f"{found} is for {money_words(found.amount, found.currency)}, which is another amount.")
    new, wrong = found.recipient, recall.payout.recipient
    is_same = compare_accounts(new["account"], wrong["account"], wrong["country"]) >= AccountMatch.EQUIVALENT
    if wrong["account"] and is_same and new["provider"] == wrong["provider"]:
        raise NotAllowedError(f"{found} goes to the same wrong account.")
    return found


def _consequence(payout: Payout, reference: str) -> str:
    if reference and may_be_refunded(payout):
        return "The money is back, so the sender may have been refunded. Approve this only if they were not."
    if reference:
        return "Nobody is told to refund the sender when the money comes back."
    if _has_ended(payout):
        return "A refund becomes due. The payout has ended already, so refund the sender by hand."
    return "Your system is told to refund the sender when the money comes back."


def _replaced_by(payout: Payout) -> str:
    return str(payout.control.get("replaced_by", ""))


def _has_ended(payout: Payout) -> bool:
    return bool(payout.control.get("refund_signalled"))
