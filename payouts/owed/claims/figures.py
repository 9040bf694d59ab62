"""What can be claimed, and how each claim stands. None of it is stored: it follows from the findings' postings."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import (
    Case,
    Exists,
    ExpressionWrapper,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    TextChoices,
    Value,
    When,
)
from django.db.models.functions import Abs, Coalesce, Greatest, Least
from django.utils import timezone

from partners.codes import money_words
from payouts.base import clock
from payouts.models import Claim, ClaimItem, DiscrepancyOutcome, Posting, PostingKind
from payouts.models.fields import AmountField
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies import debts

ZERO = Decimal()


class ClaimStatus(TextChoices):
    DRAFT = "draft"
    SENT = "sent"
    SETTLED = "settled"
    CANCELLED = "cancelled"


@dataclass
class ClaimTotal:
    """In one currency."""

    claimed: Decimal = ZERO
    recovered: Decimal = ZERO
    written_off: Decimal = ZERO
    outstanding: Decimal = ZERO

    @property
    def dropped(self) -> Decimal:
        """What is asked for no longer, since a finding was cleared or the claim cancelled."""
        return max(self.claimed - self.recovered - self.written_off - self.outstanding, ZERO)


def owed_by_partners() -> debts.Debts:
    return debts.owed().filter(owed_by=debts.OwedBy.PARTNER)


def claimable() -> debts.Debts:
    """Not recalls, each of which has a claim and a letter of its own."""
    is_claimed = Exists(outstanding_items().filter(finding=OuterRef("id")))
    return owed_by_partners().filter(~is_claimed, still_open__gt=0).exclude(kind=DiscrepancyKind.RECALL)


def still_owed(claim: Claim) -> debts.Debts:
    """Its outstanding findings. Their ids are read first, since a join is planned badly just after an import."""
    ids = list(outstanding_items().filter(claim=claim).values_list("finding", flat=True))
    return owed_by_partners().filter(id__in=ids)


def with_outstanding(items: QuerySet[ClaimItem]) -> QuerySet[Any]:
    """Adds `outstanding`, which is never more than was asked for."""
    owed_now = Coalesce(Abs("finding__loss"), "finding__amount", output_field=AmountField())
    # LEAST passes over `at_stake` and `amount` while a draft has yet to fill them.
    unposted = ExpressionWrapper(Least(owed_now, "at_stake") - F("finding__posted"), AmountField())
    outstanding = Greatest(Least(unposted, "amount"), ZERO, output_field=AmountField())
    is_live = Q(ended_at=None, finding__closed_at=None)
    return items.annotate(outstanding=Case(When(is_live, then=outstanding), default=ZERO, output_field=AmountField()))


def outstanding_items() -> QuerySet[Any]:
    items: QuerySet[Any] = with_outstanding(ClaimItem.objects.filter(ended_at=None, finding__closed_at=None))
    return items.filter(outstanding__gt=0)


def with_figures(items: QuerySet[ClaimItem]) -> QuerySet[Any]:
    """Adds `outstanding`, and what was `recovered` and `written_off` while the claim had the finding."""
    posted = items.annotate(recovered=_posted(PostingKind.RECOVERED), written_off=_posted(PostingKind.WRITTEN_OFF))
    return with_outstanding(posted)


def items_of(claim: Claim) -> QuerySet[Any]:
    """The oldest first."""
    return with_figures(claim.items.select_related("finding").order_by("finding__day", "finding"))


def with_status(claims: QuerySet[Claim]) -> QuerySet[Any]:
    status = Case(
        When(cancelled_at__isnull=False, then=Value(ClaimStatus.CANCELLED.value)),
        When(~Exists(outstanding_items().filter(claim=OuterRef("id"))), then=Value(ClaimStatus.SETTLED.value)),
        When(sent_at=None, then=Value(ClaimStatus.DRAFT.value)),
        default=Value(ClaimStatus.SENT.value),
    )
    return claims.annotate(status=status)


def to_chase() -> QuerySet[Claim]:
    due = Claim.objects.filter(chase_on__lte=timezone.localdate(clock.now()), cancelled_at=None)
    return due.filter(Exists(outstanding_items().filter(claim=OuterRef("id")))).order_by("chase_on", "id")


def totals(claims: Iterable[Claim]) -> dict[int, dict[str, ClaimTotal]]:
    """By claim, and then by currency."""
    found = defaultdict[int, dict[str, ClaimTotal]](dict)
    items = with_figures(ClaimItem.objects.filter(claim__in=list(claims))).order_by("finding__currency")
    columns = ("claim", "finding__currency", "amount", "recovered", "written_off", "outstanding")
    for claim, currency, amount, recovered, written_off, outstanding in items.values_list(*columns):
        total = found[claim].setdefault(currency, ClaimTotal())
        total.claimed += amount or recovered + written_off + outstanding
        total.recovered += recovered
        total.written_off += written_off
        total.outstanding += outstanding
    return found


def changes_since_sent(claim: Claim, items: Iterable[Any]) -> list[tuple[Any, str]]:
    """Those of `items_of` it whose findings have changed, but for money that came back, each with how."""
    if not claim.sent_at or claim.cancelled_at:
        return []
    owed = set(still_owed(claim).values_list("id", flat=True))
    return [(item, words) for item in items if (words := _change(item, is_owed=item.finding_id in owed))]


def _change(item: Any, *, is_owed: bool) -> str:
    finding = item.finding
    if item.recovered == item.amount and finding.owed_amount >= item.at_stake:
        return ""
    if finding.closed_at and finding.outcome == DiscrepancyOutcome.CLEARED:
        return "It has cleared, since the evidence no longer shows it."
    if finding.closed_at and finding.outcome == DiscrepancyOutcome.EXPLAINED:
        return "It was closed as explained."
    if item.ended_at:
        return "More became owed, and a later claim asks for that."
    if finding.owed_amount != item.at_stake:
        was, now = (money_words(each, finding.currency) for each in (item.at_stake, finding.owed_amount))
        why = (
            "A tariff was corrected, or a statement withdrawn. "
            if finding.kind == DiscrepancyKind.FEE_OVERCHARGED
            else ""
        )
        return f"{why}It was {was}, and is now {now}."
    if item.outstanding and not is_owed:
        return "The partner may not owe it after all. Open it to see why."
    return ""


def _posted(kind: PostingKind) -> Coalesce:
    first_at = Coalesce("reverses__posted_at", "posted_at")  # a reversal belongs with what it reverses
    postings = Posting.objects.alias(first_at=first_at).filter(
        finding=OuterRef("finding"),
        kind=kind,
        first_at__gte=Coalesce(OuterRef("claim__sent_at"), OuterRef("claim__created_at")),
        first_at__lte=Coalesce(OuterRef("ended_at"), "posted_at"),
    )
    total = postings.values("finding").annotate(total=Sum("amount")).values("total")
    return Coalesce(Subquery(total), ZERO, output_field=AmountField())
