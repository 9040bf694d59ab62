"""Money that a claim recovers, and writing off the rest. Each is spread over the claim's findings as postings."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from partners.codes import money_words
from payouts.approvals import proposals
from payouts.base import clock
from payouts.models import (
    Approval,
    ApprovalKind,
    Claim,
    Discrepancy,
    Posting,
    PostingKind,
    Proposal,
    ProposalKind,
    StatementLine,
)
from payouts.models.fields import label
from payouts.owed.claims import actions, credits, figures
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import LineKind, LineStatus
from payouts.reconcile import lines, manual_match
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.locks import partner_locked

CREDIT_IS_USED = "Nothing was done. That credit is used already, or its statement was withdrawn."


class Settlement(msgspec.Struct, frozen=True):
    claim_id: int
    kind: PostingKind
    amounts: dict[str, Decimal]  # by currency
    day: date
    seen: str  # the claim's `version_token` when it was asked for
    credit: tuple[int, int] | None = None  # a statement's id, and a line's number


def version_token(items: Iterable[Any]) -> str:
    """Changes with any posting, since what was recovered meanwhile may be the same money."""
    return f"{hash(tuple((each.finding_id, each.recovered, each.written_off, each.outstanding) for each in items)):x}"


def recoverable(items: Iterable[Any]) -> dict[str, Decimal]:
    """By currency. Money may still come back after it was written off."""
    found: dict[str, Decimal] = {}
    for item in items:
        if room := item.outstanding + _written_off(item):
            found[item.finding.currency] = found.get(item.finding.currency, 0) + room
    return found


def suggested_credits(claim: Claim, items: Sequence[Any]) -> list[credits.SuggestedCredit]:
    if not (claim.sent_at and (room := recoverable(items))):
        return []
    amounts: dict[str, set[Any]] = {}
    for currency, most in room.items():
        its = [each for each in items if each.finding.currency == currency]
        outstanding = [each.outstanding for each in its]
        amounts[currency] = {most, sum(outstanding), sum(each.amount for each in its), *outstanding}
    return credits.suggestions(claim, amounts)


def spread(amount: Decimal, rooms: Sequence[Decimal]) -> list[Decimal]:
    """To the one that it fits exactly, or else to each in turn. Nothing is divided, so nothing is rounded."""
    shares = [Decimal()] * len(rooms)
    for place in sorted(range(len(rooms)), key=lambda place: rooms[place] != amount):
        shares[place] = min(rooms[place], amount)
        amount -= shares[place]
    return shares


@transaction.atomic
def use_credit(claim: Claim, credit: tuple[int, int], amount: Decimal, *, seen: str, user: User) -> bool:
    """Returns whether it is done, and does not wait for approval.

    It takes two whatever the credit quotes, since one person can write and upload a statement.
    """
    claim, items = _as_seen(claim, seen)
    line = _credit(claim, credit, recoverable(items))
    settlement = Settlement(claim.pk, PostingKind.RECOVERED, {line.currency: amount}, line.day, seen, credit)
    reason = f"Credited on {line.statement.name}, row {line.row}. {line.text or line.reference or ''}".strip()
    return _propose(claim, items, settlement, reason, user)


@transaction.atomic
def recover_by_hand(
    claim: Claim, currency: str, amount: Decimal, day: date, *, reason: str, seen: str, user: User
) -> bool:
    claim, items = _as_seen(claim, seen)
    return _propose(
        claim, items, Settlement(claim.pk, PostingKind.RECOVERED, {currency: amount}, day, seen), reason, user
    )


@transaction.atomic
def write_off(claim: Claim, *, reason: str, seen: str, user: User) -> bool:
    """All that is outstanding, which ends the claim."""
    claim, items = _as_seen(claim, seen)
    amounts = {code: each.outstanding for code, each in figures.totals([claim])[claim.pk].items() if each.outstanding}
    if not amounts:
        raise NotAllowedError("Nothing was done. Nothing is outstanding.")
    today = timezone.localdate(clock.now())
    return _propose(claim, items, Settlement(claim.pk, PostingKind.WRITTEN_OFF, amounts, today, seen), reason, user)


def apply_proposal(proposal: Proposal) -> None:
    settlement, reason = msgspec.convert(proposal.payload, Settlement), proposal.reason
    by = proposal.proposed_by.username
    approved_by = str(Approval.objects.get(pk=proposal.approval_id).approved_by or "")
    claim, items = _as_seen(Claim(pk=settlement.claim_id), settlement.seen)
    postings.add(_postings(claim, items, settlement), by=by, approved_by=approved_by, reason=f"{claim}. {reason}")
    second = f"\nApproved by {approved_by}." if approved_by else ""
    actions.record(claim, by, settlement.kind, f"{_in_words(settlement)}. {reason}{second}")
    if settlement.credit and not credits.unused_credits(claim.partner_id).filter(pk=settlement.credit).exists():
        _explain_line(claim, StatementLine.objects.get(pk=settlement.credit), by)


def _propose(claim: Claim, items: Sequence[Any], settlement: Settlement, reason: str, user: User) -> bool:
    _postings(claim, items, settlement)
    if other := next(iter(actions.waiting(claim)), None):
        raise NotAllowedError(f"Nothing was done. “{other.title}” waits for approval. Have that answered first.")
    totals, what = figures.totals([claim])[claim.pk], label(settlement.kind)
    changes = [
        proposals.FieldChange(
            f"{what}, in {code}",
            f"{money_words(totals[code].outstanding, code)} outstanding",
            f"{money_words(max(totals[code].outstanding - amount, Decimal()), code)} outstanding",
        )
        for code, amount in settlement.amounts.items()
    ]
    proposal = proposals.propose(
        kind=ProposalKind.CLAIM,
        subject=str(claim),
        title=f"{claim} to {claim.partner}: {_in_words(settlement)} {what.lower()}",
        changes=changes,
        payload=msgspec.to_builtins(settlement),
        reason=reason,
        user=user,
        apply=apply_proposal,
        approval_kind=ApprovalKind.OUTCOME,
    )
    return not proposal.is_waiting


def _postings(claim: Claim, items: Sequence[Any], settlement: Settlement) -> list[Posting]:
    """Unsaved. What is outstanding is recovered first, and then what was written off."""
    room, (statement, number) = recoverable(items), settlement.credit or (None, None)
    found = []
    for currency, amount in settlement.amounts.items():
        most = room.get(currency, Decimal())
        if settlement.credit:
            most = min(most, _credit(claim, settlement.credit, room).unused)
        if not 0 < amount <= most:
            raise NotAllowedError(f"Nothing was done. Give more than 0, and at most {money_words(most, currency)}.")
        its = [each for each in items if each.finding.currency == currency]
        first = spread(amount, [each.outstanding for each in its])
        then = spread(amount - sum(first), [_written_off(each) for each in its])
        found += [
            Posting(
                finding_id=item.finding_id,
                kind=settlement.kind,
                amount=sum(shares),
                day=settlement.day,
                statement_id=statement,
                line_number=number,
            )
            for item, *shares in zip(its, first, then, strict=True)
            if any(shares)
        ]
    return found


def _as_seen(claim: Claim, seen: str) -> tuple[Claim, list[Any]]:
    """Locks it and its findings, for the caller's transaction."""
    claim = actions.locked(claim)
    if not claim.sent_at:
        raise NotAllowedError("Nothing was done. Mark the claim as sent first.")
    findings = Discrepancy.objects.filter(id__in=claim.items.values("finding"))
    list(findings.select_for_update(no_key=True).order_by("id").values("id"))
    items = list(figures.items_of(claim))
    if version_token(items) != seen:
        raise NotAllowedError(f"Nothing was done. What is owed under {claim} has changed meanwhile. Look at it again.")
    return claim, items


def _credit(claim: Claim, place: tuple[int, int], currencies: Iterable[str]) -> Any:
    """Locked first, and read afresh, so that two claims cannot both take what is unused."""
    list(StatementLine.objects.filter(pk=place).select_for_update(no_key=True).values("number"))
    if line := credits.credits_for(claim, list(currencies)).filter(pk=place).first():
        return line
    raise NotAllowedError(CREDIT_IS_USED)


def _explain_line(claim: Claim, line: StatementLine, by: str) -> None:
    """All of it is a recovery, so it is no top-up, and unknown no longer."""
    if unknown := Discrepancy.objects.filter(
        statement=line.statement_id, line_number=line.number, closed_at=None
    ).first():
        manual_match.record_as(unknown, LineKind.OTHER, actor=by, reason=f"It is the recovery of {claim}.")
    elif line.kind == LineKind.TOP_UP:
        with partner_locked(claim.partner_id):
            update = lines.LineUpdate(line.statement_id, line.number, LineStatus.RECORDED, LineKind.OTHER)
            lines.update(claim.partner_id, [update])


def _written_off(item: Any) -> Decimal:
    """What a credit may still recover. A later claim's findings are that claim's."""
    return Decimal() if item.ended_at else item.written_off


def _in_words(settlement: Settlement) -> str:
    return " and ".join(money_words(amount, currency) for currency, amount in settlement.amounts.items())
