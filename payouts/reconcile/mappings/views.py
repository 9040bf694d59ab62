from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect
from msgspec.structs import replace

from payouts.models import SavedMapping, Statement, StatementState
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.presets import PRESETS
from payouts.reconcile.mappings import saving
from payouts.tables.cells import text_of
from payouts.tables.errors import UnreadableFileError
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import MAX_REASON_CHARACTERS

MAX_OUTDATED_SHOWN = 10


@needs("reconcile")
def map_statement(request: HttpRequest, statement_id: int) -> HttpResponse:
    statement = get_object_or_404(Statement.objects.select_related("partner"), pk=statement_id)
    if not saving.can_be_mapped(statement):
        messages.info(request, "This statement is not waiting for a mapping.")
        return _leave(request, statement.get_absolute_url())
    return _map(request, statement)


@needs("reconcile")
def edit_mapping(request: HttpRequest, mapping_id: int) -> HttpResponse:
    """On the newest file that was read with it."""
    mapping = SavedMapping.objects.filter(pk=mapping_id).first()
    if not (mapping and (statement := saving.read_with(mapping).first())):
        messages.error(request, "That mapping has been changed or removed, or no file was read with it.")
        return _leave(request, reverse("mappings"))
    return _map(request, statement, StatementLayout.from_settings(mapping.settings))


def _map(request: HttpRequest, statement: Statement, edited: StatementLayout | None = None) -> HttpResponse:
    # These load polars, which most web processes never need.
    from payouts.reconcile.mappings.previews import preview_of

    is_live, actor = "HX-Request" in request.headers, user_of(request).username
    try:
        preview = preview_of(statement, {name: request.POST.get(name, "") for name in request.POST}, edited)
    except UnreadableFileError as error:
        messages.error(request, f"No mapping can read this file. {error}")
        return _leave(request, statement.get_absolute_url())
    if request.method != "POST" or is_live or preview.problem:
        context = {"statement": statement, "preview": preview, "form": preview.form, "edited": edited}
        return render(
            request, "reconcile/mappings/live.html" if is_live else "reconcile/mappings/mapping.html", context
        )
    with reporting(request, "The mapping is saved. The next file with these columns will be read with it."):
        if edited:  # under the headings that it had, so that it takes the old one's place
            saving.save(statement.partner, replace(preview.form.layout(), headings=edited.headings), actor=actor)
        else:
            statement = saving.save_and_read(statement, preview.form.layout(), actor=actor)
    return redirect("mappings" if edited else statement)


def _leave(request: HttpRequest, address: str) -> HttpResponse:
    return (HttpResponseClientRedirect if "HX-Request" in request.headers else redirect)(address)


@needs("view_account")
def mappings(request: HttpRequest) -> HttpResponse:
    rows = []
    for mapping in SavedMapping.objects.select_related("partner").order_by("partner", "-saved_at"):
        outdated = saving.read_with(mapping).filter(state=StatementState.IMPORTED).exclude(mapping=mapping.settings)
        rows.append((mapping, StatementLayout.from_settings(mapping.settings), outdated[:MAX_OUTDATED_SHOWN]))
    return render(request, "reconcile/mappings/list.html", {"saved": rows, "presets": PRESETS})


@needs("reconcile")
@require_POST
def remove_mapping(request: HttpRequest, mapping_id: int) -> HttpResponse:
    if not (reason := text_of(request.POST.get("reason", ""))[:MAX_REASON_CHARACTERS]):
        messages.error(request, "Give a reason.")
    else:
        for mapping in SavedMapping.objects.filter(pk=mapping_id):
            saving.remove(mapping, actor=user_of(request).username, reason=reason)
        messages.success(request, "The mapping is removed. Statements that were read with it stay as they are.")
    return redirect("mappings")
