"""Freezing a report, so that it can be shown again as it was sent."""

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from payouts.audit import log as audit
from payouts.models import Report
from payouts.sla.partner import FAULT_HEADINGS, FAULTS_FILE
from payouts.sla.reading import reading
from payouts.sla.views import partner_context, partner_page
from payouts.tables.writing import CSV, as_download, csv_pieces
from payouts.ui.access import needs, user_of


@needs("view_sla")
@require_POST
def freeze(request: HttpRequest, slug: str) -> HttpResponse:
    with reading() as reader:
        question, page = partner_page(request, slug, reader)
        if reader.is_behind or not question.is_valid():
            messages.error(request, "The report was not frozen, for the reason below.")
            return redirect(f"{reverse('report', args=[slug])}?{request.GET.urlencode()}")
        context, faults = partner_context(question, page), page.faults()
    with timezone.override(reader.calendar.zone):
        html = render_to_string("sla/report_sheet.html", context)
    tables = {panel.name: (panel.headings, panel.values) for panel in context["panels"]}
    tables[FAULTS_FILE] = (FAULT_HEADINGS, faults)
    report = Report(
        partner_id=slug,
        title=", ".join(filter(None, [str(question.span), str(question.corridor)])),
        frozen_at=reader.now,
        frozen_by=user_of(request).username,
        html=html,
        files={name: "".join(csv_pieces(*table)) for name, table in tables.items()},
    )
    with transaction.atomic():
        report.save()
        detail = f"Report {report.id}: {report.title}"
        audit.record(user_of(request), "report.frozen", slug, detail)
    return redirect(report)


@needs("view_sla")
def frozen(request: HttpRequest, report_id: int) -> HttpResponse:
    report = get_object_or_404(Report.objects.defer("files"), id=report_id)
    if (name := request.GET.get("csv")) is None:
        return render(request, "sla/frozen.html", {"report": report})
    if name not in report.files:
        raise Http404
    audit.record(user_of(request), "export.made", f"Report {report.id}: {name}")
    return HttpResponse(
        report.files[name], CSV, headers=as_download(f"{report.partner_id}-report-{report.id}-{name}.csv")
    )
