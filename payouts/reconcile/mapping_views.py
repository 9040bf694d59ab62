"""Mapping a statement, and the mappings that are saved for each partner."""

from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from msgspec.structs import replace

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import clock
from payouts.imports.layouts import ImportLayout
from payouts.imports.views import map_columns
from payouts.mappings import screen
from payouts.models import Import, SavedMapping, Statement, UploadState
from payouts.reconcile import uploads
from payouts.reconcile.formats.table.layouts import NO_STATEMENT, StatementLayout
from payouts.reconcile.formats.table.presets import PRESETS
from payouts.tables.errors import UnreadableFileError
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason

MAX_OUTDATED_SHOWN = 10


@needs("reconcile")
def map_statement(request: HttpRequest, statement_id: int) -> HttpResponse:
    statement = get_object_or_404(Statement.objects.select_related("partner"), pk=statement_id)
    if not can_be_mapped(statement):
        messages.info(request, "This statement is not waiting for a mapping.")
        return screen.leave_screen(request, statement.get_absolute_url())
    return _map(request, statement)


@needs("reconcile")
def edit_mapping(request: HttpRequest, mapping_id: int) -> HttpResponse:
    """On the newest file that was read with it."""
    mapping = SavedMapping.objects.filter(pk=mapping_id).first()
    if mapping and mapping.kind:
        read = Import.objects.filter(kind=mapping.kind, mapping__headings=mapping.settings["headings"])
        if upload := read.order_by("pk").last():
            return map_columns(request, upload, ImportLayout.from_settings(mapping.settings))
    if not (mapping and (statement := _read_with(mapping).first())):
        messages.error(request, "That mapping has been changed or removed, or no file was read with it.")
        return screen.leave_screen(request, reverse("mappings"))
    return _map(request, statement, StatementLayout.from_settings(mapping.settings))


def _map(request: HttpRequest, statement: Statement, edited: StatementLayout | None = None) -> HttpResponse:
    # These load polars, which most web processes never need.
    from payouts.reconcile.mapping import StatementMappingForm
    from payouts.reconcile.reports.mapping import ReportMappingForm

    is_report = edited.is_report if edited else request.GET.get("as", statement.is_report and "report") == "report"
    saved = [edited] if edited else list(_saved_layouts(statement.partner).values())
    try:
        form = (ReportMappingForm if is_report else StatementMappingForm)(request, statement, saved)
    except UnreadableFileError as error:
        return screen.leave_unreadable(request, error, statement.get_absolute_url())
    if not screen.is_submitted(request, form):
        template = "reconcile/mappings/mapping.html"
        return screen.render_screen(request, form, template, statement=statement, edited=edited, is_report=is_report)
    actor = user_of(request).username
    with reporting(request, "The mapping is saved. The next file with these columns will be read with it."):
        if edited:  # under the headings that it had, so that it takes the old one's place
            _save(statement.partner, replace(form.mapping(), headings=edited.headings), actor=actor)
        else:
            statement = _save_and_read(statement, form.mapping(), actor=actor)
    return redirect("mappings" if edited else statement)


@needs("view_account")
def mappings(request: HttpRequest) -> HttpResponse:
    rows: list[tuple[SavedMapping, object, object]] = []
    for mapping in SavedMapping.objects.select_related("partner").order_by("partner", "kind", "-saved_at"):
        if mapping.kind:
            rows.append((mapping, ImportLayout.from_settings(mapping.settings), []))
            continue
        outdated = _read_with(mapping).filter(state=UploadState.IMPORTED).exclude(mapping=mapping.settings)
        rows.append((mapping, StatementLayout.from_settings(mapping.settings), outdated[:MAX_OUTDATED_SHOWN]))
    return render(request, "reconcile/mappings/list.html", {"saved": rows, "presets": PRESETS})


@needs("reconcile")
@require_POST
def remove_mapping(request: HttpRequest, mapping_id: int) -> HttpResponse:
    removed = "The mapping is removed. Files that were read with it stay as they are."
    with reporting(request, removed), transaction.atomic():
        reason = given_reason(request.POST)
        for mapping in SavedMapping.objects.select_for_update().filter(pk=mapping_id):
            audit.record(
                user_of(request),
                "mapping.removed",
                mapping.partner_id or str(mapping.kind),
                f"{mapping.settings['name']}. {reason}",
            )
            mapping.delete()
    return redirect("mappings")


def _saved_layouts(partner: Partner) -> dict[int, StatementLayout]:
    """By the mapping's id, the newest first."""
    saved = SavedMapping.objects.filter(partner=partner).order_by("-saved_at")
    return {mapping.pk: StatementLayout.from_settings(mapping.settings) for mapping in saved}


def can_be_mapped(statement: Statement) -> bool:
    """Whether it is a table, and may be read again."""
    if statement.state == UploadState.NEEDS_MAPPING:
        return True
    if statement.state == UploadState.REFUSED:  # a table with no dates can still be a status report
        return NO_STATEMENT in statement.problem
    is_table = statement.layout.startswith("table ") or any(statement.layout == each.layout.preset for each in PRESETS)
    return is_table and statement.state in (UploadState.UNCONFIRMED, UploadState.IMPORTED)


def _read_with(mapping: SavedMapping) -> QuerySet[Statement]:
    """With any version of it, the newest first."""
    headings = mapping.settings.get("headings", [])
    return Statement.objects.filter(partner=mapping.partner_id, mapping__headings=headings).order_by("-pk")


@transaction.atomic
def _save(partner: Partner, layout: StatementLayout, *, actor: str) -> None:
    """It replaces any that could never again be chosen."""
    replaced = [pk for pk, old in _saved_layouts(partner).items() if old.headings == layout.headings]
    SavedMapping.objects.filter(pk__in=replaced).delete()
    SavedMapping.objects.create(partner=partner, settings=layout.settings(), saved_at=clock.now(), saved_by=actor)
    audit.record(actor, "mapping.saved", partner.pk, f"{layout.name}. {layout.description()}")


@transaction.atomic
def _save_and_read(statement: Statement, layout: StatementLayout, *, actor: str) -> Statement:
    """Returns the new reading, which waits to be confirmed. Raises `NotAllowedError`."""
    _save(statement.partner, layout, actor=actor)
    return uploads.read_again(statement, actor=actor, mapping=layout.settings())
