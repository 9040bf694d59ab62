"""The Fees page, and the lines of a fee finding with their export."""

from collections.abc import Iterator

import django_filters
from django import forms
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from partners.codes import in_decimals
from partners.models import Partner
from payouts.audit import log as audit
from payouts.models import (
    Discrepancy,
    DiscrepancyOutcome,
    FeeFinding,
    FeeLine,
    FeeStatus,
    FeeSum,
    RateChange,
    Statement,
    Transfer,
)
from payouts.reconcile.fees.summary import fee_coverage
from payouts.ui.access import needs, user_of
from payouts.ui.lists import Row, Selection, csv_export, day_filter, every_row, model_filter

MAX_LISTED = 50
LINES_SHOWN = 8  # on the finding's own page
BY_DAY = ["day", "id"]

_AMOUNTS = {
    "amount": "Payout amount",
    "charged": "Fee charged",
    "allowed": "Fee in the contract",
    "earlier": "In an earlier finding",
    "lapsed": "No longer holds",
    "excess": "Difference",
    "refunded": "Given back",
}
EXPORTED = {
    "day": "Day",
    "payout__reference": "Payout",
    "sent_as": "Reference sent",
    "receipt": "Partner's reference",
    "statement": "Statement",
    "row": "Row",
    **_AMOUNTS,
    "currency": "Currency",
}


class FeeDaysFilter(django_filters.FilterSet):  # type: ignore[misc]
    since = day_filter("From", field_name="day", lookup_expr="gte")
    until = day_filter("To", field_name="day", lookup_expr="lte")


class FeeSumFilter(FeeDaysFilter):
    partner = model_filter("Partner", Partner, field_name="statement__partner")


class FeeLineFilter(FeeDaysFilter):
    statement = model_filter("Statement", Statement, widget=forms.HiddenInput)


@needs("view_payout")
def fees(request: HttpRequest) -> HttpResponse:
    sums, orders = FeeSum.objects.filter(statement__counts=True), {"day": BY_DAY}
    selection = Selection(sums, FeeSumFilter, request.GET, title="Fees", path=reverse("fees"), orders=orders)
    selection.form.order_fields(["partner"])
    findings = FeeFinding.objects.exclude(finding__outcome=DiscrepancyOutcome.CLEARED).select_related("finding")
    changes = RateChange.objects.select_related("partner")
    given = selection.form.cleaned_data
    if partner := given.get("partner"):
        findings, changes = findings.filter(finding__partner=partner), changes.filter(partner=partner)
    if since := given.get("since"):
        findings, changes = findings.filter(last_day__gte=since), changes.filter(day__gte=since)
    if until := given.get("until"):
        findings, changes = findings.filter(first_day__lte=until), changes.filter(day__lte=until)
    unnamed = selection.rows.filter(status__in=[FeeStatus.NO_PAYOUT, FeeStatus.OTHER_CURRENCY]).values("statement")
    context = {
        "selection": selection,
        "findings": findings.order_by("-last_day", "-pk")[:MAX_LISTED],
        "changes": changes.order_by("-day", "pk")[:MAX_LISTED],
        "coverage": fee_coverage(selection.rows),
        "unnamed_in": Statement.objects.filter(pk__in=unnamed).only("name").order_by("-pk")[:MAX_LISTED],
        "most": MAX_LISTED,
    }
    return render(request, "reconcile/fees/fees.html", context)


@needs("view_payout")
def lines(request: HttpRequest, discrepancy_id: int) -> HttpResponse:
    finding, selection = _select(request, discrepancy_id)
    page = selection.page(FeeLine.objects.select_related("payout"))
    return render(request, "reconcile/fees/lines.html", {"discrepancy": finding, "selection": selection, "page": page})


@needs("view_payout")
def export(request: HttpRequest, discrepancy_id: int) -> HttpResponseBase:
    finding, selection = _select(request, discrepancy_id)
    if not selection.is_valid:
        return redirect(selection.url)
    audit.record(user_of(request), "export.made", f"{finding}: its fees", str(selection))
    return csv_export(f"fees-{finding.pk}.csv", EXPORTED, _exported_rows(selection.rows, finding.currency))


def first_lines(finding: Discrepancy) -> list[FeeLine]:
    return list(finding.fee_lines.select_related("payout").order_by(*BY_DAY)[:LINES_SHOWN])


def _select(request: HttpRequest, discrepancy_id: int) -> tuple[Discrepancy, Selection[FeeLine]]:
    finding = get_object_or_404(Discrepancy.objects.filter(fees__isnull=False), pk=discrepancy_id)
    path, orders = reverse("fee_lines", args=[finding.pk]), {"day": BY_DAY}
    return finding, Selection(
        FeeLine.objects.filter(finding=finding), FeeLineFilter, request.GET, title="Fees", path=path, orders=orders
    )


def _exported_rows(chosen: QuerySet[FeeLine], currency: str) -> Iterator[Row]:
    transfer = Transfer.objects.filter(payout=OuterRef("payout"), number=OuterRef("transfer_number"))
    named = chosen.annotate(
        sent_as=Subquery(transfer.values("reference")), receipt=Subquery(transfer.values("partner_reference"))
    )
    for row in every_row(named, BY_DAY, *EXPORTED.keys() - {"lapsed", "currency"}):
        row["lapsed"] = abs(row["charged"] - row["allowed"]) - row["earlier"] - row["excess"]
        yield row | {name: in_decimals(row[name], currency) for name in _AMOUNTS} | {"currency": currency}
