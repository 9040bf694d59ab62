"""The pages of a bulk action on discrepancies: its preview, and then its progress."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from payouts.base.totals import total, totals_by
from payouts.models import BulkState, Discrepancy, DiscrepancyBulkAction
from payouts.reconcile.discrepancies import bulk
from payouts.reconcile.discrepancies.comparison import compare_sides
from payouts.reconcile.discrepancies.filters import select_discrepancies
from payouts.reconcile.discrepancies.queries import for_rows, sums
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.lists import PAGE_SIZE

_PERMISSIONS = sorted({permission for action in bulk.ACTIONS.values() for permission in action.permissions})


@needs(*_PERMISSIONS)
@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    selection, user = select_discrepancies(request.GET, request.POST.getlist("only")), user_of(request)
    if (name := request.POST.get("action", "")) not in bulk.offered(user) or not selection.is_valid:
        return redirect(selection.url)
    return redirect(bulk.start(name, selection.rows, selection=str(selection), list_url=selection.url, user=user))


@needs(*_PERMISSIONS)
def show(request: HttpRequest, action_id: int) -> HttpResponse:
    shown = get_object_or_404(DiscrepancyBulkAction, pk=action_id)
    return _render(request, shown, bulk.ACTIONS[shown.action].form())


@needs(*_PERMISSIONS)
@require_POST
def confirm(request: HttpRequest, action_id: int) -> HttpResponse:
    """One that is done at once leads back to the list."""
    shown = get_object_or_404(DiscrepancyBulkAction, pk=action_id)
    action = bulk.ACTIONS[shown.action]
    if not (form := action.form(request.POST)).is_valid():
        return _render(request, shown, form)
    with reporting(request):
        bulk.confirm(shown, form.cleaned_data, user_of(request))
        shown.refresh_from_db()
        if shown.state == BulkState.DONE:
            if shown.skipped:
                messages.warning(request, f"{shown.skipped:,} skipped, having changed since the preview.")
            if shown.applied:
                messages.success(request, f"{shown.applied:,} {action.done}.")
            return redirect(shown.list_url)
    return redirect(shown)


def _render(request: HttpRequest, shown: DiscrepancyBulkAction, form: forms.Form) -> HttpResponse:
    action = bulk.ACTIONS[shown.action]
    context = {
        "bulk": shown,
        "action": action,
        "form": form,
        "is_own": shown.proposed_by == request.user,
        "is_busy": shown.state == BulkState.RUNNING,
    }
    if shown.state == BulkState.DRAFT:
        rows = sums(Discrepancy.objects.filter(action.having(shown.keys)))
        first = for_rows().filter(id__in=Discrepancy.objects.filter(action.having(shown.keys[:PAGE_SIZE])))
        context |= {
            "total": total(rows),
            "kinds": totals_by(rows, "kind"),
            "rows": compare_sides(list(first.order_by("id"))),
        }
    return render(request, "reconcile/discrepancies/bulk.html", context)
