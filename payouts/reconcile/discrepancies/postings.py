"""The one way in which money is recovered or written off, and in which that is put right.

A finding is closed once its postings come to what is owed, and opens again if one of them is reversed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F
from msgspec.structs import asdict

from partners.codes import money_words
from payouts.approvals import proposals
from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.models import (
    Approval,
    ApprovalKind,
    Discrepancy,
    DiscrepancyOutcome,
    Posting,
    PostingKind,
    Proposal,
    ProposalKind,
)
from payouts.models.fields import label
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.discrepancies.debts import OwedBy, with_debts
from payouts.reconcile.discrepancies.grounds import unfounded
from payouts.reconcile.discrepancies.queries import OPEN, UNPOSTED
from payouts.reconcile.ledger.marks import mark
from payouts.reconcile.manual_match import record_history
from payouts.store import db
from payouts.store.sql import CLEARED

MAX_AT_ONCE = 5000  # in one transaction
PAYOUTS_AT_ONCE = 200  # that are loaded, in one transaction
MAX_DESCRIBED = 200  # on a proposal's page

CAME_BACK = "The money came back after all."
STANDS_AGAIN = "The recovery that had replaced this write-off was reversed."

_NOT_POSTED = (DiscrepancyOutcome.CLEARED, DiscrepancyOutcome.EXPLAINED)  # they stay closed, whatever is posted

_STORE_SUMS = """
    UPDATE payouts_discrepancy AS d SET posted = r.posted
    FROM unnest($1::bigint[], $2::numeric[]) AS r(id, posted) WHERE d.id = r.id
"""
# Any outcome that waited is dropped, since it was proposed for what was open before.
_STORE_OUTCOMES = """
    UPDATE payouts_discrepancy AS d
    SET outcome = coalesce(p.kind, ''), outcome_amount = r.amount, reason = coalesce(p.reason, ''),
        decided_by = coalesce(p.posted_by, ''), approved_by = coalesce(p.approved_by, ''),
        closed_at = CASE WHEN p.id IS NOT NULL THEN coalesce(d.closed_at, $4) END,
        approval_id = NULL, outcome_day = NULL, recorded_as = '', match_payout_id = NULL, match_transfer_number = NULL
    FROM unnest($1::bigint[], $2::bigint[], $3::numeric[]) AS r(id, posting, amount)
        LEFT JOIN payouts_posting AS p ON p.id = r.posting
    WHERE d.id = r.id
"""
_CLEAR = f"UPDATE payouts_discrepancy SET {CLEARED}, closed_at = $2 WHERE id = ANY($1::bigint[])"


class ProposedPosting(msgspec.Struct):
    finding_id: int
    kind: PostingKind
    amount: Decimal
    day: date
    statement_id: int | None
    line_number: int | None
    reverses_id: int | None


class PostingHistory:
    """One finding's postings, and what still stands of each."""

    def __init__(self, stored: Iterable[Posting] = ()) -> None:
        self.all: list[Posting] = []
        self._left: dict[int, Decimal] = {}
        for posting in stored:
            self.append(posting)

    def append(self, posting: Posting) -> None:
        self.all.append(posting)
        key = posting.reverses_id or posting.pk
        self._left[key] = self._left.get(key, Decimal()) + posting.amount

    def left_of(self, posting_id: int) -> Decimal:
        return self._left.get(posting_id, Decimal())

    def in_force(self, kind: PostingKind | None = None) -> list[Posting]:
        return [each for each in self.all if self.left_of(each.pk) and kind in (None, each.kind)]

    def total(self, kind: PostingKind | None = None) -> Decimal:
        return sum((each.amount for each in self.all if kind in (None, each.kind)), Decimal())

    def came_on_top(self, posting: Posting, day: date) -> bool:
        """Whether a person made it while what a statement shows for that day stood as recovered."""
        before = PostingHistory(each for each in self.all if each.pk < posting.pk)
        shown = (each for each in before.in_force(PostingKind.RECOVERED) if each.statement_id and not each.posted_by)
        return bool(posting.posted_by) and any(each.day == day for each in shown)


def histories(finding_ids: Iterable[int]) -> dict[int, PostingHistory]:
    found = defaultdict[int, PostingHistory](PostingHistory)
    for posting in Posting.objects.filter(finding__in=list(finding_ids)).order_by("id"):
        found[posting.finding_id].append(posting)
    return found


def reversal(posting: Posting, amount: Decimal, day: date, reason: str = "") -> Posting:
    """Unsaved. It takes back that much."""
    place = {"statement_id": posting.statement_id, "line_number": posting.line_number}
    return Posting(
        finding_id=posting.finding_id,
        kind=posting.kind,
        amount=-amount,
        day=day,
        reverses=posting,
        reason=reason,
        **place,
    )


@transaction.atomic
def add(postings: Sequence[Posting], *, by: str = "", approved_by: str = "", reason: str = "") -> None:
    """Stores all or none, with no approval. Each needs its finding, kind, amount and day. Raises `NotAllowedError`.

    A recovery of more than is open takes back that much of what was written off.
    """
    second = f"\nApproved by {approved_by}." if approved_by else ""
    stored = store(postings, by=by, approved_by=approved_by, reason=reason)
    notes = [(row.finding, f"{in_words(row, row.finding)}. {row.reason}".strip() + second) for row in stored]
    record_history(notes, "posted", by or "Payout Desk")


def store(postings: Sequence[Posting], *, by: str = "", approved_by: str = "", reason: str = "") -> list[Posting]:
    """As `add`, for a caller that has a transaction, and writes the history itself."""
    findings = _locked(postings)
    known, now = histories(findings), clock.now()
    rows = _checked(postings, findings, known, by_hand=bool(by))
    for row in rows:
        row.finding, row.posted_at, row.reason = findings[row.finding_id], now, row.reason or reason
        row.posted_by, row.approved_by = by, approved_by
    for row in Posting.objects.bulk_create(rows):
        known[row.finding_id].append(row)
    _store_sums(findings, known)
    return rows


@transaction.atomic
def propose(postings: Sequence[Posting], *, title: str, subject: str, reason: str, user: User) -> Proposal:
    """As `add`, once a second person approves. Where that takes one person, they are added at once."""
    findings = _locked(postings)
    _checked(postings, findings, histories(findings), by_hand=True)
    changes = [
        proposals.FieldChange(
            f"{it}: {label(it.kind).lower()}", f"{money_words(it.open_amount, it.currency)} open", in_words(each, it)
        )
        for each in postings[:MAX_DESCRIBED]
        for it in [findings[each.finding_id]]
    ]
    if rest := len(postings) - len(changes):
        changes.append(proposals.FieldChange(f"And {rest:,} more", "", ""))
    rows = msgspec.to_builtins(msgspec.convert(postings, list[ProposedPosting], from_attributes=True))
    return proposals.propose(
        kind=ProposalKind.POSTINGS,
        subject=subject,
        title=title,
        changes=changes,
        payload={"postings": rows, "posted": _sums(findings)},
        reason=reason,
        user=user,
        apply=apply_proposal,
        approval_kind=ApprovalKind.OUTCOME,
    )


def apply_proposal(proposal: Proposal) -> None:
    postings = [Posting(**asdict(row)) for row in msgspec.convert(proposal.payload["postings"], list[ProposedPosting])]
    if _sums(_locked(postings)) != proposal.payload["posted"]:  # it may be the same money
        raise NotAllowedError("Nothing was done. Money has been recovered or written off since this was proposed.")
    approver = Approval.objects.get(pk=proposal.approval_id).approved_by
    add(postings, by=proposal.proposed_by.username, approved_by=str(approver or ""), reason=proposal.reason)


@transaction.atomic
def restate(finding_ids: Iterable[int]) -> None:
    """Closes or opens those that have postings, after what is owed of them has changed."""
    found = Discrepancy.objects.filter(id__in=list(finding_ids), posted__gt=0).order_by("id")
    changed = {
        each.id: each
        for each in found.select_for_update(no_key=True)
        if bool(each.closed_at) != (each.posted >= each.owed_amount)
    }
    _store_sums(changed, histories(changed))


def reopen_unsettled(partner: str) -> None:
    """Earlier versions closed a discrepancy on a part of its amount, and the rest was then in no figure."""
    closed = Discrepancy.objects.filter(partner=partner, posted__gt=0, closed_at__isnull=False, outcome__in=PostingKind)
    if found := list(closed.alias(rest=UNPOSTED).filter(rest__gt=0)[:MAX_AT_ONCE]):
        with transaction.atomic():
            restate(each.id for each in found)
            reopened = Discrepancy.objects.filter(OPEN, id__in=[each.id for each in found])
            rests = [(each, money_words(each.open_amount, each.currency)) for each in reopened]
            notes = [(each, f"{rest} was neither recovered nor written off.") for each, rest in rests]
            record_history(notes, "reopened", "Payout Desk")


def clear_unfounded_write_offs(partner: str) -> None:
    """Their write-offs stand, for when they are found again. Until then Money owed points them out."""
    closed = Discrepancy.objects.filter(~OPEN, partner=partner, posted__gt=0, outcome=DiscrepancyOutcome.WRITTEN_OFF)
    wholly = closed.filter(posted=F("outcome_amount")).order_by("id")
    ids = list(wholly.values_list("id", flat=True))
    for start in range(0, len(ids), PAYOUTS_AT_ONCE):
        with transaction.atomic():
            locked = list(wholly.filter(id__in=ids[start : start + PAYOUTS_AT_ONCE]).select_for_update(no_key=True))
            db.execute(_CLEAR, [list(unfounded(locked)), clock.now()])


def in_words(posting: Posting, finding: Discrepancy) -> str:
    what = label(posting.kind)
    if posting.amount < 0:
        what = "Recovery reversed" if posting.kind == PostingKind.RECOVERED else "Write-off reversed"
    return f"{what}: {money_words(abs(posting.amount), finding.currency)} on {day_in_words(posting.day)}"


def _sums(findings: Mapping[int, Discrepancy]) -> list[str]:
    return [f"{each.posted.normalize():f}" for each in findings.values()]


def _locked(postings: Sequence[Posting]) -> dict[int, Discrepancy]:
    if not 0 < len(postings) <= MAX_AT_ONCE:
        raise NotAllowedError(f"Nothing was done. Choose at least one line, and at most {MAX_AT_ONCE:,} at once.")
    found = Discrepancy.objects.filter(id__in={each.finding_id for each in postings}).order_by("id")
    return {each.id: each for each in found.select_for_update(no_key=True)}


def _checked(
    postings: Sequence[Posting], findings: Mapping[int, Discrepancy], known: dict[int, PostingHistory], *, by_hand: bool
) -> list[Posting]:
    """With the reversals of any write-offs that these recover."""
    if by_hand:
        refuse_if_counted_elsewhere(findings)
    rows: list[Posting] = []
    left = {each.pk: known[id_].left_of(each.pk) for id_ in findings for each in known[id_].all}
    room = {id_: finding.owed_amount - known[id_].total() for id_, finding in findings.items()}
    for posting in postings:
        finding, new = findings[posting.finding_id], [posting]
        if posting.reverses_id:
            if not 0 < -posting.amount <= left.get(posting.reverses_id, 0):
                raise NotAllowedError(f"Nothing was done. That posting of {str(finding).lower()} is reversed already.")
        elif by_hand and finding.closed_at and finding.outcome in _NOT_POSTED:
            raise NotAllowedError(f"Nothing was done. {finding} is {finding.outcome}, so nothing is owed.")
        elif posting.kind == PostingKind.RECOVERED:
            excess = posting.amount - room[finding.id]
            for write_off in reversed(known[finding.id].in_force(PostingKind.WRITTEN_OFF)):
                # It only stood in for this recovery, while the evidence was away.
                stood_in = not by_hand and (write_off.reason, write_off.day) == (STANDS_AGAIN, posting.day)
                untaken = sum((each.amount for each in new), Decimal())
                if (part := min(untaken if stood_in else excess, left[write_off.pk])) > 0:
                    new.insert(0, reversal(write_off, part, posting.day, CAME_BACK))
                    excess -= part
        for each in new:
            room[finding.id] -= each.amount
            if each.reverses_id:
                left[each.reverses_id] += each.amount
        if not posting.reverses_id and (posting.amount <= 0 or room[finding.id] < 0):
            most = money_words(max(room[finding.id] + posting.amount, Decimal()), finding.currency)
            raise NotAllowedError(f"Nothing was done. Give more than 0, and at most the {most} left of {finding}.")
        rows += new
    return rows if by_hand else [*rows, *_restored_write_offs(rows, known, room)]


def _restored_write_offs(
    rows: Sequence[Posting], known: Mapping[int, PostingHistory], room: dict[int, Decimal]
) -> Iterator[Posting]:
    """Evidence that is taken away leaves a finding as it was before that evidence came."""
    lost = {row.finding_id: row for row in rows if row.reverses_id and row.kind == PostingKind.RECOVERED}
    for id_, row in lost.items():
        write_offs = (each for each in known[id_].all if each.kind == PostingKind.WRITTEN_OFF)
        replaced = -sum((each.amount for each in write_offs if each.reason in (CAME_BACK, STANDS_AGAIN)), Decimal())
        if (amount := min(replaced, room[id_])) > 0:
            yield Posting(finding_id=id_, kind=PostingKind.WRITTEN_OFF, amount=amount, day=row.day, reason=STANDS_AGAIN)


def refuse_if_counted_elsewhere(finding_ids: Iterable[int]) -> None:
    twice = with_debts(Discrepancy.objects.filter(id__in=list(finding_ids))).filter(owed_by=OwedBy.ELSEWHERE)
    if finding := twice.first():
        raise NotAllowedError(
            f"Nothing was done. {finding} is about the same money as another finding of its payout. "
            "Record the money on that one, and close this one as explained."
        )


def _store_sums(findings: Mapping[int, Discrepancy], known: Mapping[int, PostingHistory]) -> None:
    """And closes or opens each, to suit."""
    db.execute(_STORE_SUMS, [list(findings), [known[id_].total() for id_ in findings]])
    following = [each for each in findings.values() if not (each.closed_at and each.outcome in _NOT_POSTED)]
    reopened = [each for each in following if each.closed_at and known[each.id].total() < each.owed_amount]
    mark([each.ledger_reference for each in reopened if each.ledger_reference])
    empty = {each.id for each in following if not (each.owed_amount or known[each.id].total())}
    if gone := unfounded(reopened) | empty:
        db.execute(_CLEAR, [list(gone), clock.now()])
    outcomes: list[tuple[int, int | None, Decimal | None]] = []
    for finding in (each for each in following if each.id not in gone):
        id_, history = finding.id, known[finding.id]
        if history.total() < finding.owed_amount:
            outcomes.append((id_, None, None))
        else:
            last = (history.in_force(PostingKind.WRITTEN_OFF) or history.in_force())[-1]
            outcomes.append((id_, last.pk, history.total(PostingKind(last.kind))))
    if outcomes:
        db.execute(_STORE_OUTCOMES, [*map(list, zip(*outcomes, strict=True)), clock.now()])
