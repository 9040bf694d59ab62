from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from payouts.access import needs, reporting, user_of
from payouts.models import Mapping, Statement, StatementState
from payouts.reconcile.formats.table.layouts import Layout
from payouts.reconcile.formats.table.presets import PRESETS
from payouts.reconcile.mappings import saving
from payouts.review.forms import MAX_REASON_CHARACTERS
from payouts.tables.cells import text_of


@needs("reconcile")
def map_statement(request: HttpRequest, statement_id: int) -> HttpResponse:
    # These load polars, which most web processes never need.
    from payouts.reconcile.formats.contents import StatementError
    from payouts.reconcile.mappings.previews import preview_of

    statement = get_object_or_404(Statement.objects.select_related("partner"), pk=statement_id)
    is_live = "HX-Request" in request.headers
    leave = (HttpResponseClientRedirect if is_live else redirect)(statement.get_absolute_url())
    if statement.state != StatementState.NEEDS_MAPPING:
        messages.info(request, "This statement is not waiting for a mapping.")
        return leave
    try:
        preview = preview_of(statement, {name: request.POST.get(name, "") for name in request.POST})
    except StatementError as error:
        messages.error(request, f"No mapping can read this file. {error}")
        return leave
    if request.method == "POST" and not is_live and not preview.problem:
        with reporting(request, "The mapping is saved. The next file with these columns will be read with it."):
            saving.save_and_read(statement, preview.form.layout(), actor=user_of(request).username)
        return leave
    template = "reconcile/mapping_live.html" if is_live else "reconcile/mapping.html"
    return render(request, template, {"statement": statement, "preview": preview, "form": preview.form})


@needs("view_account")
def mappings(request: HttpRequest) -> HttpResponse:
    saved = Mapping.objects.select_related("partner").order_by("partner", "-saved_at")
    rows = [(mapping, Layout.from_settings(mapping.settings)) for mapping in saved]
    return render(request, "reconcile/mappings.html", {"saved": rows, "presets": PRESETS})


@needs("reconcile")
@require_POST
def remove_mapping(request: HttpRequest, mapping_id: int) -> HttpResponse:
    if not (reason := text_of(request.POST.get("reason", ""))[:MAX_REASON_CHARACTERS]):
        messages.error(request, "Give a reason.")
    else:
        for mapping in Mapping.objects.filter(pk=mapping_id):
            saving.remove(mapping, actor=user_of(request).username, reason=reason)
        messages.success(request, "The mapping is removed. Statements that were read with it stay as they are.")
    return redirect("mappings")
