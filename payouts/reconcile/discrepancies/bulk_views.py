from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from payouts.base.totals import total, totals_by
from payouts.models import Discrepancy
from payouts.reconcile.discrepancies import bulk
from payouts.reconcile.discrepancies.comparison import compare_sides
from payouts.reconcile.discrepancies.filters import select_discrepancies
from payouts.reconcile.discrepancies.queries import for_rows, sums
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.lists import PAGE_SIZE, Selection, ids_in


@needs("reconcile", *bulk.ACTIONS["approve"].permissions)
@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    selection = select_discrepancies(request.GET, request.POST.getlist("only"))
    if (action := bulk.offered(user_of(request)).get(request.POST.get("action", ""))) is None:
        return redirect(selection.url)
    found = selection.rows
    taken = bulk.applicable(action, found, user_of(request))
    ids = bulk.included(action, taken)
    applicable = taken.count() if len(ids) == bulk.MAX_AT_ONCE else len(ids)
    counts = {"beyond": applicable - len(ids), "left_out": found.count() - applicable}
    return _preview(request, selection, action, ids, action.form(), **counts)


@needs("reconcile", *bulk.ACTIONS["approve"].permissions)
@require_POST
def confirm(request: HttpRequest) -> HttpResponse:
    selection, ids = (
        select_discrepancies(request.GET),
        ids_in(Discrepancy, request.POST.get("ids", "").split()[: bulk.MAX_AT_ONCE]),
    )
    if (action := bulk.offered(user_of(request)).get(request.POST.get("action", ""))) is None:
        return redirect(selection.url)
    if not (form := action.form(request.POST)).is_valid():
        return _preview(request, selection, action, ids, form)
    done = 0
    with reporting(request):
        for count in bulk.carry_out(action, ids, form.cleaned_data, user_of(request)):
            done += count
        if skipped := len(ids) - done:
            messages.warning(request, f"{skipped:,} skipped, having changed since the preview.")
    if done:
        messages.success(request, f"{done:,} {action.done}.")
    return redirect(selection.url)


def _preview(
    request: HttpRequest,
    selection: Selection[Discrepancy],
    action: bulk.DiscrepancyAction,
    ids: list[int],
    form: forms.Form,
    **counts: int,
) -> HttpResponse:
    rows = sums(Discrepancy.objects.filter(action.having(ids)))
    first = for_rows().filter(id__in=Discrepancy.objects.filter(action.having(ids[:PAGE_SIZE])))
    context = {
        "selection": selection,
        "action": action,
        "ids": " ".join(map(str, ids)),
        "total": total(rows),
        "kinds": totals_by(rows, "kind"),
        "rows": compare_sides(list(first.order_by("id"))),
        "form": form,
    }
    return render(request, "reconcile/discrepancies/bulk.html", context | counts)
