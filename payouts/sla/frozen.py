"""The list of frozen reports, and each as it was sent."""

from typing import Any

import django_filters
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from partners.models import Partner
from payouts.audit import log as audit
from payouts.models import SlaReport, SlaSumsState
from payouts.sla.credit_levels import earned_credit
from payouts.tables.writing import CSV, as_download
from payouts.ui.access import needs, user_of
from payouts.ui.lists import Selection, model_filter


class FrozenReportFilter(django_filters.FilterSet):  # type: ignore[misc]
    partner = model_filter("Partner", Partner)


@needs("view_sla")
def frozen_reports(request: HttpRequest) -> HttpResponse:
    reports, orders = SlaReport.objects.select_related("partner").defer("html", "files"), {"newest": ["-id"]}
    selection = Selection(
        reports, FrozenReportFilter, request.GET, title="Frozen reports", path=request.path, orders=orders
    )
    context = {"selection": selection, "page": selection.page(), "chosen": selection.form.cleaned_data.get("partner")}
    return _render_in_sla_zone(request, "sla/frozen_list.html", context)


@needs("view_sla")
def frozen_report(request: HttpRequest, report_id: int) -> HttpResponse:
    report = get_object_or_404(SlaReport.objects.defer("files"), id=report_id)
    if (name := request.GET.get("csv")) is None:
        return _render_in_sla_zone(request, "sla/frozen.html", {"report": report, **_credit_context(report)})
    if name not in report.files:
        raise Http404
    audit.record(user_of(request), "export.made", f"Report {report.id}: {name}")
    return HttpResponse(
        report.files[name], CSV, headers=as_download(f"{report.partner_id}-report-{report.id}-{name}.csv")
    )


def _render_in_sla_zone(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    with timezone.override(SlaSumsState.objects.get().zone):
        return render(request, template, context)


def _credit_context(report: SlaReport) -> dict[str, Any]:
    """It is no part of the frozen page, since the month's statements may come later."""
    if not (tiers := list(report.partner.credit_tiers.all())) or report.month is None:
        return {"has_levels": bool(tiers)}
    credits = report.partner.credits.filter(month=report.month, report=report, finding__amount__gt=0)
    return {
        "has_levels": True,
        "reason": earned_credit(report.attained or {}, tiers)[1],
        "credits": credits.select_related("finding").order_by("currency"),
        "later": report.partner.reports.filter(month=report.month, id__gt=report.id).only("id").order_by("id").last(),
    }
