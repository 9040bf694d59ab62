"""The queues and the list of all payouts, with their search box and their exports."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from partners.models import Partner
from payouts.audit import log as audit
from payouts.audit.pseudonyms import record_search
from payouts.base.totals import total, totals_by
from payouts.models import Payout
from payouts.review import exporting, inquiry_sheet
from payouts.review.actions import ACTIONS
from payouts.review.bulk import MAX_ROWS
from payouts.review.filters import select_payouts
from payouts.review.forms import PartnerChoiceForm
from payouts.review.holds import holds_of
from payouts.review.queues import (
    ALL,
    GROUPED_BY,
    HELD,
    MAX_TOTALLED,
    Queue,
    WaitsFor,
    by_state,
    is_more_than,
    sums,
    waits_for,
)
from payouts.store.registry import partner_names
from payouts.tables.writing import csv_response, xlsx_response
from payouts.ui.access import may, needs, user_of
from payouts.ui.lists import NONE, Selection

MAX_TOTALLED_UNASKED = 10_000  # adding up more would slow each page of a wide filter


@needs("view_payout")
def payouts(request: HttpRequest, queue: Queue) -> HttpResponse:
    selection = select_payouts(queue, request)
    _note_look_up(request)
    shows_groups = queue.has_groups and request.GET.get("view") != "payouts"
    is_filtered = bool(selection.chips)
    context: dict[str, Any] = {
        "queue": queue,
        "selection": selection,
        "shows_groups": shows_groups,
        "partners": partner_names(),
        "actions": _bulk_menu(request, queue),
    }
    rows = []
    if shows_groups:
        rows = sums(selection.rows, *GROUPED_BY, status=waits_for())
        context["sections"] = _sections(rows, selection, context["partners"])
    else:
        context["page"] = page = selection.page(Payout.objects.select_related("case__assignee"))
        context["holds"] = holds_of(page.rows) if queue is HELD else {}
        if drilldown := selection.form.cleaned_data.get("behind"):
            context |= {"behind": drilldown.summary, "counted": drilldown.attempts_of([each.id for each in page.rows])}
            timezone.activate(drilldown.calendar.zone)  # until the request ends
        if queue.has_groups:
            rows = sums(selection.rows, "partner", "state")
        elif is_filtered:
            # What fits on one page is not looked for a second time.
            is_whole = not (page.before or page.after)
            matching = Payout.objects.filter(id__in=[each.id for each in page.rows]) if is_whole else selection.rows
            most = MAX_TOTALLED if request.GET.get("totals") else MAX_TOTALLED_UNASKED
            if is_more_than(most, matching):
                context |= {"more_than": most, "can_total": most < MAX_TOTALLED}
            else:
                rows = sums(matching, "partner", "state")
    context |= {
        "total": total(rows),
        "by_partner": totals_by(rows, "partner"),
        "by_state": by_state(rows) if is_filtered else {},
    }
    return render(request, f"review/{queue.name}.html", context)


@needs("view_payout")
def search(request: HttpRequest) -> HttpResponse:
    query = urlencode({"q": request.GET.get("q", "")})
    found = list(select_payouts(ALL, request).rows.order_by("-id").values_list("id", flat=True)[:2])
    if len(found) == 1 and request.GET.get("q", "").strip():
        _note_look_up(request)
        return redirect("payout", found[0])
    return redirect(f"{reverse('queue', args=[ALL.name])}?{query}")


@needs("view_payout")
def export(request: HttpRequest, queue: Queue) -> HttpResponseBase:
    selection = select_payouts(queue, request)
    if not selection.is_valid:
        return redirect(selection.url)
    audit.record(user_of(request), "export.made", queue.title, str(selection))
    return csv_response(f"{queue.name}.csv", exporting.headings(selection), exporting.exported_rows(request, selection))


@needs("view_account")
def sheet(request: HttpRequest, queue: Queue) -> HttpResponseBase:
    selection = select_payouts(queue, request)
    found = list(selection.rows.order_by("id").values_list("id", "partner")[: MAX_ROWS + 1])
    partners = {partner for _, partner in found}
    if len(found) > MAX_ROWS or len(partners) != 1:
        messages.error(request, f"A sheet is for one partner, and from 1 to {MAX_ROWS:,} payouts. Narrow the filter.")
        return redirect(selection.url)
    (partner,) = partners
    audit.record(user_of(request), "export.made", f"Sheet for {partner}", f"{len(found):,} of {selection}")
    rows = inquiry_sheet.inquiry_rows([str(id_) for id_, _ in found], partner)
    if request.GET.get("format") == "csv":
        return csv_response(f"questions-{partner}.csv", list(inquiry_sheet.WIDTHS), rows)
    return xlsx_response(f"questions-{partner}.xlsx", inquiry_sheet.WIDTHS, rows, inquiry_sheet.CHOICES)


def _sections(
    rows: list[dict[str, Any]], selection: Selection[Payout], names: dict[str, str]
) -> dict[WaitsFor, list[Any]]:
    sections: dict[WaitsFor, list[Any]] = {status: [] for status in WaitsFor}
    for (status, *values), group in totals_by(rows, "status", *GROUPED_BY).items():
        keys = dict(zip(GROUPED_BY, values, strict=True))
        query = selection.query | {name: value or NONE for name, value in keys.items()}
        link = urlencode({**query, "waits_for": status, "view": "payouts"})
        sections[status].append({**keys, "name": names[keys["partner"]], "total": group, "link": f"?{link}"})
    return {status: groups for status, groups in sections.items() if groups}


def _bulk_menu(request: HttpRequest, queue: Queue) -> list[tuple[str, str]]:
    """An action that names a partner is listed for each, since its preview depends on which."""
    routed = list(Partner.objects.exclude(routes=None))
    menu = []
    for name in (each for each in queue.bulk_actions if may(request, ACTIONS[each].permission)):
        title = ACTIONS[name].title
        if ACTIONS[name].form is not PartnerChoiceForm:
            menu.append((name, title))
        elif len(routed) > 1:
            menu += [(f"{name}:{partner.slug}", title.replace("another partner", str(partner))) for partner in routed]
    return menu


def _note_look_up(request: HttpRequest) -> None:
    if "HX-Request" not in request.headers:
        record_search(user_of(request), request.GET.get("q", ""), "From the search box.")
