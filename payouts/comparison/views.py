"""The comparison's page."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from partners.models import Partner
from payouts.comparison.forms import ComparisonForm
from payouts.sla.reading import read_sums
from payouts.sla.views import page_or_csv
from payouts.ui.access import needs


@needs("view_sla")
def compare(request: HttpRequest) -> HttpResponseBase:
    with read_sums() as reader:
        form = ComparisonForm(request.GET, reader, list(Partner.objects.prefetch_related("maintenance_windows")))
        shared = form.shared_corridors() if form.is_valid() else []
        panels = form.panels()
    addresses = [(corridor, _address(form, corridor._asdict(), slugs)) for corridor, slugs in shared]
    if addresses and not form.pair:
        return redirect(f"{request.path}{addresses[0][1]}")
    is_fair = form.corridor in dict(shared)
    return page_or_csv(request, "sla/compare.html", "comparison", form, panels, shared=addresses, is_fair=is_fair)


def _address(form: ComparisonForm, corridor: dict[str, str], slugs: list[str]) -> str:
    given = {**dict(form.data.items()), **corridor, "first": slugs[0], "second": slugs[1]}
    return f"?{urlencode({name: value for name, value in given.items() if value})}"
