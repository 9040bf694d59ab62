"""Service credits: the share of a month's fees that a partner owes when its frozen report falls below a level."""

from datetime import date
from decimal import ROUND_FLOOR, Decimal

from django.db import transaction
from django.db.models import Q, Sum

from partners.codes import minor_unit, money_words
from partners.models import Partner
from partners.prices import ZERO
from payouts.base import clock
from payouts.base.calendar import DAY, next_month
from payouts.models import (
    Discrepancy,
    DiscrepancyOutcome,
    FeeLine,
    FeeSum,
    Posting,
    ServiceCredit,
    SlaReport,
    StatementLine,
)
from payouts.models.fees import NOT_GIVEN_BACK
from payouts.policy.states import DiscrepancyKind, LineKind
from payouts.reconcile.fees.amounts import store_amount
from payouts.sla.credit_levels import earned_credit

_WORKING = ("report_id", "reason", "percent", "fees", "overcharged")


def update_credits(partner: Partner, *, fees_changed: bool) -> None:
    """From each month's latest report. The caller holds the partner's lock."""
    tiers, stored = list(partner.credit_tiers.all()), list(partner.credits.all())
    if not (tiers or stored):
        return
    reports = SlaReport.objects.filter(partner=partner).exclude(month=None).only("month", "attained")
    for report in reports.order_by("month", "-id").distinct("month"):
        assert report.month
        percent, reason = earned_credit(report.attained or {}, tiers)
        own = {each.currency: each for each in stored if each.month == report.month}
        seen = {(each.report_id, each.percent, each.reason) for each in own.values()}
        if not (percent or own) or (seen == {(report.pk, percent, reason)} and not fees_changed):
            continue
        fees, overcharged = _fees_of(partner, report.month), _overcharged_in(partner, report.month)
        for currency in sorted({*fees, *own}):
            credit = ServiceCredit(partner=partner, month=report.month, currency=currency, report=report)
            credit.percent, credit.reason = percent, reason
            credit.fees, credit.overcharged = fees.get(currency, ZERO), overcharged.get(currency, ZERO)
            _store(credit, own.get(currency))


def credit_amount(credit: ServiceCredit) -> Decimal:
    """Rounded down, so that we never ask for more than is owed."""
    share: Decimal = max(credit.fees - credit.overcharged, ZERO) * credit.percent / 100
    return share.quantize(minor_unit(credit.currency), ROUND_FLOOR)


def _working(credit: ServiceCredit) -> str:
    fees, overcharged, amount = (
        money_words(each, credit.currency) for each in (credit.fees, credit.overcharged, credit_amount(credit))
    )
    less = f", less {overcharged} that was overcharged," if credit.overcharged else ""
    share = f"{credit.share} of the month's fees of {fees}{less} is {amount}"
    return f"A service credit for {credit.month:%B %Y}. {credit.reason} {share}."


def _days_of(month: date) -> Q:
    return Q(day__gte=month, day__lt=next_month(month))


def _fees_of(partner: Partner, month: date) -> dict[str, Decimal]:
    """A lump sum that pays a claim is no refund of this month's fees."""
    counting = Q(statement__partner=partner, statement__counts=True) & _days_of(month)
    fees = dict(FeeSum.objects.filter(counting).values_list("currency").annotate(Sum("amount")))
    posted = Posting.objects.filter(finding__partner=partner).exclude(statement=None)
    lump_sums = StatementLine.objects.filter(counting, kind=LineKind.FEE, payout=None)
    if places := list(posted.values_list("statement", "line_number").distinct()):
        for currency, amount, fee in lump_sums.filter(pk__in=places).values_list("currency", "amount", "fee"):
            fees[currency] = fees.get(currency, ZERO) + max(amount, amount - fee, ZERO)
    return fees


def _overcharged_in(partner: Partner, month: date) -> dict[str, Decimal]:
    """Without what was given back, which the fees lack already, and what people have accepted as right."""
    accepted = Q(outcome=DiscrepancyOutcome.EXPLAINED, closed_at__isnull=False)
    findings = partner.discrepancy_set.filter(~accepted, kind=DiscrepancyKind.FEE_OVERCHARGED)
    lines = FeeLine.objects.filter(_days_of(month), finding__in=list(findings.values_list("pk", flat=True)))
    return dict(lines.values_list("finding__currency").annotate(net=NOT_GIVEN_BACK))


@transaction.atomic
def _store(credit: ServiceCredit, stored: ServiceCredit | None) -> None:
    amount = credit_amount(credit)
    if stored is None and not amount:
        return
    if stored is None:
        finding = Discrepancy(partner=credit.partner, kind=DiscrepancyKind.SLA_CREDIT, currency=credit.currency)
        finding.amount, finding.day, finding.opened_at = amount, next_month(credit.month) - DAY, clock.now()
    elif any(getattr(credit, name) != getattr(stored, name) for name in _WORKING):
        finding = Discrepancy.objects.select_for_update(no_key=True).get(pk=stored.pk)
    else:
        return
    was = finding.amount
    finding.detail = _working(credit) if amount else finding.detail
    store_amount(finding, amount, was, "the month's fees, its report or the contract's levels changed")
    credit.finding = finding
    credit.save()
