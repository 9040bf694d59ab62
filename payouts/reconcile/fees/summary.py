"""What a statement's fees come to, for its page, the commands and the API."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, F, Q, QuerySet, Sum

from partners.codes import in_decimals, money_words
from partners.models import Partner
from payouts.base.periods import day_in_words
from payouts.models import Discrepancy, FeeStatus, FeeSum, RateChange, Statement
from payouts.models.fees import NOT_GIVEN_BACK
from payouts.policy.states import DiscrepancyKind, LineKind


class FeeShare(NamedTuple):
    """One finding's lines on one statement."""

    finding: Discrepancy
    payouts: int
    amount: Decimal

    @property
    def is_over(self) -> bool:
        return self.finding.kind == DiscrepancyKind.FEE_OVERCHARGED

    def __str__(self) -> str:
        way, amount = "Overcharged" if self.is_over else "Undercharged", money_words(self.amount, self.finding.currency)
        return f"{way} by {amount} on this statement. {self.finding.detail}"


class FeeCoverage(NamedTuple):
    """Fees that were checked, or that were not for one reason."""

    partner: str
    partner_name: str
    currency: str
    status: FeeStatus
    scope: str
    fees: int
    amount: Decimal

    @property
    def is_checked(self) -> bool:
        return self.status is FeeStatus.CHECKED

    @property
    def wants_a_tariff(self) -> bool:
        return self.status in (FeeStatus.NO_TARIFF, FeeStatus.BEYOND_BANDS)

    def __str__(self) -> str:
        fees = f"{money_words(self.amount, self.currency)} in fees{f' ({self.scope})' if self.scope else ''}"
        return f"Checked: {fees}." if self.is_checked else f"Not checked: {fees}. {self.status.label}."


def fee_shares(statement: Statement) -> list[FeeShare]:
    lines = statement.fee_lines.filter(excess__gt=F("refunded")).values_list("finding").order_by("finding")
    sums = list(lines.annotate(Count("pk"), net=NOT_GIVEN_BACK)) if statement.counts else []
    findings = Discrepancy.objects.in_bulk([id_ for id_, *_ in sums])
    return [FeeShare(findings[id_], count, amount) for id_, count, amount in sums]


def fee_coverage(sums: QuerySet[FeeSum]) -> list[FeeCoverage]:
    keys = ("statement__partner", "statement__partner__name", "currency", "status", "scope")
    return [
        FeeCoverage(slug, name or slug, currency, FeeStatus(status), *rest)
        for slug, name, currency, status, *rest in sums.values_list(*keys)
        .annotate(Sum("count"), Sum("amount"))
        .order_by(*keys)
    ]


def fees_in_words(statement: Statement) -> list[str]:
    if not statement.partner.tariffs.exists() and statement.sums.filter(Q(kind=LineKind.FEE) | ~Q(fee=0)).exists():
        return [f"Its fees were not checked, because {statement.partner} has no tariff."]
    return [*map(str, fee_shares(statement)), *map(str, fee_coverage(statement.fee_sums.all()))]


def public_fees(statement: Statement) -> list[dict[str, Any]]:
    return [
        {
            "discrepancy": each.finding.pk,
            "kind": each.finding.kind,
            "count": each.payouts,
            "amount": f"{in_decimals(each.amount, each.finding.currency):f}",
            "currency": each.finding.currency,
            "detail": each.finding.detail,
        }
        for each in fee_shares(statement)
    ]


def unpriced_in_words(filters: Mapping[str, Any]) -> list[str]:
    """Where more may be owed than is known. `filters` may have a `partner`, a day `since` and a day `until`."""
    days = Q(day__range=(filters.get("since") or date.min, filters.get("until") or date.max))
    statuses = [FeeStatus.NO_TARIFF, FeeStatus.BEYOND_BANDS]
    sums = FeeSum.objects.filter(days, status__in=statuses, statement__counts=True)
    changes = RateChange.objects.filter(days).select_related("partner").order_by("-day")
    if isinstance(partner := filters.get("partner"), Partner):
        sums, changes = sums.filter(statement__partner=partner), changes.filter(partner=partner)
    totals = sums.values_list("currency").annotate(Sum("amount")).order_by("currency")
    if not (amounts := ", ".join(money_words(amount, currency) for currency, amount in totals)):
        return []
    return [
        f"Fees of {amounts} were not checked, because no tariff covers them.",
        *(f"{each.partner} changed its price on {day_in_words(each.day)}. {each.detail}" for each in changes[:1]),
    ]
