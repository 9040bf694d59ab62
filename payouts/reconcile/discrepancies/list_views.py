from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from payouts.audit import log as audit
from payouts.base.totals import total, totals_by
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies.bulk import offered
from payouts.reconcile.discrepancies.comparison import sides_of
from payouts.reconcile.discrepancies.export import HEADINGS, rows_of
from payouts.reconcile.discrepancies.filters import Selection
from payouts.reconcile.discrepancies.queries import URGENT_FIRST, for_rows, ranked, sums
from payouts.tables.writing import csv_response
from payouts.ui.access import needs, user_of
from payouts.ui.paging import page_of

ORDERS = {
    "urgent": URGENT_FIRST,
    "oldest": ["id"],
    "newest": ["-id"],
    "largest": ["currency", "-amount", "id"],
    "smallest": ["currency", "amount", "id"],
    "partner": ["partner_id", "id"],
}


@needs("view_payout")
def discrepancies(request: HttpRequest) -> HttpResponse:
    selection, sort = Selection(request.GET), request.GET.get("sort", "")
    if sort not in ORDERS:
        sort = "urgent" if selection.status in ("open", "proposed") else "newest"
    page = page_of(ranked(selection.discrepancies).only("id"), request.GET, ORDERS[sort])
    ids = [each.id for each in page.rows]
    shown = for_rows().in_bulk(ids)
    rows = sums(selection.discrepancies)
    by_kind = totals_by(rows, "kind")
    context = {
        "selection": selection,
        "page": page,
        "rows": sides_of([shown[each] for each in ids if each in shown]),
        "sort": sort,
        "total": total(rows),
        "kinds": {kind: by_kind[kind,] for kind in DiscrepancyKind if (kind,) in by_kind},
        "actions": offered(user_of(request)),
    }
    return render(request, "reconcile/discrepancies/list.html", context)


@needs("view_payout")
def export(request: HttpRequest) -> HttpResponseBase:
    selection = Selection(request.GET)
    if not selection.is_valid:
        return redirect(selection.url)
    audit.record(user_of(request), "export.made", "Discrepancies", str(selection))
    return csv_response("discrepancies.csv", HEADINGS, rows_of(selection.discrepancies, request))
