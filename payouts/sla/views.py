"""The SLA's pages and their CSV files. A report can be frozen, so that it is shown again as it was sent."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import periods
from payouts.jobs.scheduler import Job
from payouts.models import SlaReport
from payouts.sla import scorecard
from payouts.sla.corridors import corridor_links
from payouts.sla.forms import SlaForm
from payouts.sla.maintenance import ignored_windows
from payouts.sla.pages import FAULTS_FILE, PartnerPage
from payouts.sla.reading import SumsReader, read_sums
from payouts.tables.writing import csv_pieces, csv_response
from payouts.ui.access import needs, user_of
from payouts.ui.panels import Panel

MAX_CORRIDOR_IN_FILE_NAME = 80  # characters, since a file system takes 255 in all

_PARTNERS = Partner.objects.prefetch_related("maintenance_windows")


@needs("view_sla")
def all_partners(request: HttpRequest) -> HttpResponseBase:
    with read_sums() as reader:
        form = SlaForm(request.GET, reader, list(_PARTNERS.all()))
        panels = scorecard.scorecard(form, _shared_query(form)) if form.is_valid() else []
    context = {"definitions": scorecard.SCORECARD_COLUMNS, "corridors": corridor_links(form, form.corridor)}
    return page_or_csv(request, "sla/scorecard.html", "sla", form, panels, **context)


@needs("view_sla")
def one_partner(request: HttpRequest, slug: str, template: str) -> HttpResponseBase:
    with read_sums() as reader:
        form, page = _partner_page(request, slug, reader)
        if form.is_valid() and form.is_whole and request.GET.get("csv") == FAULTS_FILE:
            faults = page.faults()
        else:
            faults, context = None, _partner_context(form, page)
    if faults is not None:
        return _download(request, form, f"{slug}-{FAULTS_FILE}", page.fault_headings, faults)
    return page_or_csv(request, template, slug, **context)


@needs("view_sla")
@require_POST
def freeze_report(request: HttpRequest, slug: str) -> HttpResponse:
    with read_sums() as reader:
        form, page = _partner_page(request, slug, reader)
        if reader.is_behind or reader.is_finding_networks or not form.is_valid():
            messages.error(request, "The report was not frozen, for the reason below.")
            return redirect(f"{reverse('report', args=[slug])}?{request.GET.urlencode()}")
        context, faults, month = _partner_context(form, page), page.faults(), form.closed_month
        attained = page.attained() if month else None
    with timezone.override(reader.calendar.zone):
        html = render_to_string("sla/report_sheet.html", context)
    tables = {panel.name: (panel.exported_headings, panel.values) for panel in context["panels"]}
    tables[FAULTS_FILE] = (page.fault_headings, faults)
    report = SlaReport(
        partner_id=slug,
        title=", ".join(filter(None, [str(form.shown_period), str(form.corridor)])),
        frozen_at=reader.now,
        frozen_by=user_of(request).username,
        html=html,
        month=month,
        attained=attained,
        files={name: "".join(csv_pieces(*table)) for name, table in tables.items()},
    )
    with transaction.atomic():
        report.save()
        detail = f"Report {report.id}: {report.title}"
        audit.record(user_of(request), "report.frozen", slug, detail)
    Job.CHECK_FEES.request()  # which works out any service credit
    return redirect(report)


def _shared_query(form: SlaForm) -> str:
    """The part of the query that goes along from one SLA page to another."""
    return urlencode(form.query(SlaForm.base_fields))


def _partner_page(request: HttpRequest, slug: str, reader: SumsReader) -> tuple[SlaForm, PartnerPage]:
    partner = get_object_or_404(_PARTNERS.all(), slug=slug)
    form = SlaForm(request.GET, reader, [partner])
    return form, PartnerPage(form, partner)


def _partner_context(form: SlaForm, page: PartnerPage) -> dict[str, Any]:
    return {
        "form": form,
        "partner": form.partners[0],
        "ignored_windows": ignored_windows(form.partners[0].maintenance_windows.all()),
        "panels": page.panels() if form.is_valid() else [],
        "headlines": list(page.headlines()) if form.is_valid() else [],
    }


def page_or_csv(
    request: HttpRequest, template: str, name: str, form: SlaForm, panels: list[Panel], **context: Any
) -> HttpResponseBase:
    """The page, or one of its panels as CSV."""
    if panels and form.is_whole and (wanted := request.GET.get("csv")):
        for panel in panels:
            if panel.name == wanted:
                return _download(request, form, f"{name}-{panel.name}", panel.exported_headings, panel.values)
        raise Http404
    context |= {"form": form, "panels": panels, "presets": periods.PRESETS, "shared_query": _shared_query(form)}
    context["query"] = urlencode(form.query(form.fields))
    with timezone.override(form.reader.calendar.zone):
        return render(request, template, context)


def _download(
    request: HttpRequest, form: SlaForm, name: str, headings: Sequence[str], rows: Iterable[Sequence[object]]
) -> HttpResponseBase:
    audit.record(user_of(request), "export.made", f"SLA: {name}", f"{form.shown_period} {form.corridor}")
    first_day, corridor = form.reader.calendar.day_of(form.shown_period.since), slugify(str(form.corridor))
    ending = f"-{corridor[:MAX_CORRIDOR_IN_FILE_NAME]}" if corridor else ""
    return csv_response(f"{name}-{first_day}{ending}.csv", headings, rows)
