"""Brings a fee finding's figures, sentence and postings up to date with its lines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal

import polars as pl
from django.db import transaction
from django.db.models import Count, Max, Min, Q, Sum
from django.template.defaultfilters import pluralize

from partners.codes import money_words
from partners.models import Tariff
from partners.prices import ZERO, Price
from payouts.base.periods import days_in_words
from payouts.base.plurals import count_of
from payouts.models import Discrepancy, FeeCause, FeeFinding, FeeLine, Posting, PostingKind, StatementLine
from payouts.policy.states import DiscrepancyKind, LineKind
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.fees.amounts import FROZEN, store_amount
from payouts.reconcile.fees.wrong_rates import WrongRate, only_rate
from payouts.tables.amounts import AMOUNT

FEW_LINES = 5_000
REFUNDED = "Statements give back these payouts' fees."


def restate_findings(finding_ids: set[int], tariffs: Sequence[Tariff], amounts: Mapping[int, Decimal]) -> None:
    """`amounts` are those from before the check."""
    prices = {str(each): each.price for each in tariffs}
    for fees in FeeFinding.objects.filter(pk__in=finding_ids).order_by("pk"):
        _restate(fees, prices.get(fees.tariff), amounts.get(fees.pk, ZERO))


def few_lines(fees: FeeFinding) -> pl.DataFrame | None:
    """Each amount with its fee, or None if there are many."""
    rows = list(FeeLine.objects.filter(finding=fees.pk).values_list("amount", "charged")[: FEW_LINES + 1])
    schema = {"amount": AMOUNT, "charged": AMOUNT}
    return pl.DataFrame(rows, schema, orient="row") if len(rows) <= FEW_LINES else None


def _restate(fees: FeeFinding, price: Price | None, was: Decimal) -> None:
    found = FeeLine.objects.filter(finding=fees.pk, excess__gt=0).aggregate(
        total=Sum("excess", default=ZERO),
        given_back=Sum("refunded", default=ZERO),
        first=Min("day"),
        last=Max("day"),
        count=Count("payout", distinct=True),
    )
    fees.first_day, fees.last_day = found["first"] or fees.first_day, found["last"] or fees.last_day
    rate = _rate_of(fees, price) if price else None
    refunded_on = _last_refund(fees) if found["given_back"] else fees.last_day
    with transaction.atomic():
        finding = Discrepancy.objects.select_for_update(no_key=True).get(pk=fees.pk)
        finding.payout_count, finding.day, finding.amount = found["count"], fees.first_day, found["total"]
        if price and finding.amount and not Discrepancy.objects.filter(FROZEN, pk=fees.pk).exists():
            fees.terms, finding.detail = str(price), _sentence(finding, fees, price, rate)
        fees.save()
        store_amount(finding, found["total"], was, "a tariff or a statement changed")
        _post_refunds(finding, found["given_back"], refunded_on)


def _rate_of(fees: FeeFinding, price: Price) -> WrongRate | None:
    if fees.percent is not None and fees.fixed is not None:
        return WrongRate(fees.percent, fees.fixed)
    lines = few_lines(fees) if fees.cause == FeeCause.RATE else None
    return None if lines is None else only_rate(lines, price)


def _sentence(finding: Discrepancy, fees: FeeFinding, price: Price, rate: WrongRate | None) -> str:
    count = finding.payout_count
    payouts, days = f"{count_of(count, 'payout')}", days_in_words(fees.first_day, fees.last_day)
    if fees.cause == FeeCause.FAILURE:
        what = f"{payouts} that failed or {pluralize(count, 'was,were')} returned"
        return f"{finding.partner} charged a fee where the contract has none, on {what}, {days}."
    if fees.cause == FeeCause.SECOND_PAYMENT:
        return f"{finding.partner} charged a second fee, on {payouts} that it debited more than once, {days}."
    bare = replace(price, minimum=None, maximum=None, tax_percent=ZERO)
    if rate:
        what = f"{rate.in_place_of(bare)} where the contract says {bare}"
    else:
        way = "more" if finding.kind == DiscrepancyKind.FEE_OVERCHARGED else "less"
        terms = "bands" if price.is_banded else f"price of {price}"
        what = f"{money_words(finding.amount, finding.currency)} {way} than the contract's {terms}"
    return f"{finding.partner} charged {what}, on {payouts} {days}."


def _last_refund(fees: FeeFinding) -> date:
    payouts = FeeLine.objects.filter(finding=fees.pk, refunded__gt=0).values("payout")
    refunds = StatementLine.objects.filter(Q(kind=LineKind.FEE, amount__gt=0) | Q(fee__lt=0), payout__in=payouts)
    return refunds.aggregate(day=Max("day"))["day"] or fees.last_day


def _post_refunds(finding: Discrepancy, refunded: Decimal, day: date) -> None:
    """What a person recorded without naming a line is taken to be this same money, and gives way to it.

    The statement's fees have put it into the float, so the journal would have it twice if their posting stood.
    """
    history = postings.histories([finding.pk])[finding.pk]
    unnamed = [each for each in history.in_force(PostingKind.RECOVERED) if not each.statement_id]
    own, by_hand = ([each for each in unnamed if bool(each.posted_by) == is_by_hand] for is_by_hand in (False, True))
    more = refunded - sum(history.left_of(each.pk) for each in own)
    if more < 0:
        postings.add(_reversals(history, own, -more, "Statements no longer show that refund."))
        return
    giving_way = _reversals(history, by_hand, more, "A statement now shows this refund.", day)
    room = finding.amount - history.total(PostingKind.RECOVERED) - sum(each.amount for each in giving_way)
    if (new := min(more, room)) > 0:
        recovery = Posting(finding=finding, kind=PostingKind.RECOVERED, amount=new, day=day)
        postings.add([*giving_way, recovery], reason=REFUNDED)


def _reversals(
    history: postings.PostingHistory, among: Sequence[Posting], most: Decimal, reason: str, day: date | None = None
) -> list[Posting]:
    """Of the latest first."""
    found = []
    for posting in reversed(among):
        if (part := min(most, history.left_of(posting.pk))) > 0:
            found.append(postings.reversal(posting, part, day or posting.day, reason))
            most -= part
    return found
