"""The page that says who should get a corridor, and its downloads."""

from io import BytesIO
from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.text import slugify

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base.networks import network_name
from payouts.comparison.answer import answer, reasons
from payouts.comparison.export import comparison_sheets
from payouts.comparison.forms import ComparisonForm
from payouts.comparison.pairs import PartnerPair
from payouts.comparison.panels import detail_panels, summary_panels
from payouts.sla.corridors import corridor_links, corridor_query
from payouts.sla.reading import CorridorFilter, read_sums
from payouts.sla.views import page_or_csv
from payouts.tables.workbooks import Sheet, write_workbook
from payouts.tables.writing import XLSX, as_download, csv_response
from payouts.ui.access import needs, user_of
from payouts.ui.panels import Panel


@needs("view_sla")
def compare(request: HttpRequest) -> HttpResponseBase:
    sheets, panels = dict[str, Sheet](), list[Panel]()
    with read_sums() as reader:
        form = ComparisonForm(request.GET, reader, list(Partner.objects.prefetch_related("maintenance_windows")))
        if form.is_valid() and not form.names_a_corridor and (busiest := form.busiest_corridor()):
            corridor = busiest._replace(provider=form.corridor.provider)
            return redirect(f"{request.path}?{urlencode(request.GET.dict() | corridor_query(corridor))}")
        pairs = form.pairs()
        pair = next(filter(form.is_chosen, pairs), None)
        context: dict[str, Any] = {"pair": pair, "corridors": corridor_links(form, CorridorFilter())}
        said = _said(pair, pairs) if pair else []
        if pair and ("xlsx" in request.GET or request.GET.get("csv")):
            sheets = comparison_sheets(form, pair, said)
        elif pair:
            asked = request.GET.get("detail", "")
            network = asked if asked in pair.weights else next(iter(pair.weights), "")
            summary, details = summary_panels(pair), detail_panels(form, pair, network) if network else []
            panels = summary + details
            context |= {
                "said": said,
                "summary": summary,
                "details": details,
                "detailed": network,
                "networks": {each: network_name(each) for each in pair.weights},
                "others": [(each, answer(each, is_final=False)) for each in pairs if each.weights and each is not pair],
            }
    if sheets:
        return _download(request, form, sheets)
    return page_or_csv(request, "sla/compare.html", "comparison", form, panels, **context)


def _said(pair: PartnerPair, pairs: list[PartnerPair]) -> list[str]:
    """The answer, and then its reasons. Only the best two can say who should get the corridor."""
    return [answer(pair, is_final=pair is pairs[0]), *reasons(pair)]


def _download(request: HttpRequest, form: ComparisonForm, sheets: dict[str, Sheet]) -> HttpResponseBase:
    if (wanted := request.GET.get("csv")) and wanted not in sheets:
        raise Http404
    about = f"{form.corridor} {form.shown_period}"
    audit.record(user_of(request), "export.made", f"SLA: comparison {wanted or 'workbook'}", about)
    name = slugify(f"comparison {about} {wanted or ''}")
    if wanted:
        return csv_response(f"{name}.csv", list(sheets[wanted].widths), sheets[wanted].rows)
    write_workbook(content := BytesIO(), sheets.values())
    return HttpResponse(content.getvalue(), XLSX, headers=as_download(f"{name}.xlsx"))
