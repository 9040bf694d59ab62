"""The pages of the company's own files, and their buttons."""

from decimal import Decimal
from pathlib import PurePath

import django_filters
from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from msgspec.structs import replace

from payouts.audit.log import record
from payouts.imports import uploads
from payouts.imports.forms import FORMS
from payouts.imports.layouts import ImportLayout
from payouts.imports.loaders import loader_of
from payouts.jobs.scheduler import Job
from payouts.mappings import screen
from payouts.models import Import, ImportKind, Upload, UploadState
from payouts.models.fields import labelled
from payouts.models.uploads import STOPPED
from payouts.store import files
from payouts.tables.cells import text_of
from payouts.tables.errors import UnreadableFileError
from payouts.tables.writing import CSV, as_download
from payouts.ui.access import acts_on, needs, reporting, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import Selection


class ImportFilter(django_filters.FilterSet):  # type: ignore[misc]
    kind = django_filters.ChoiceFilter(label="Kind", choices=labelled(ImportKind), empty_label="Any")


@needs("view_account")
def imports(request: HttpRequest) -> HttpResponse:
    listed, path = Import.objects.all(), reverse("imports")
    selection = Selection(listed, ImportFilter, request.GET, title="Imports", path=path, orders={"newest": ["-id"]})
    page = selection.page()
    context = {"page": page, "selection": selection, "is_busy": any(each.is_worked_on for each in page.rows)}
    return render(request, "imports/list.html", context)


@needs("reconcile")
def upload_file(request: HttpRequest, kind: str) -> HttpResponse:
    if kind not in FORMS:
        raise Http404
    form = FORMS[kind](request.POST or None, request.FILES or None)
    if not form.is_valid():
        return render(request, "imports/upload.html", {"form": form, "kind": kind})
    upload = form.unsaved()
    stored = uploads.receive(
        upload, form.cleaned_data["file"].chunks(), actor=user_of(request).username, asks_first=True
    )
    if stored is not upload:
        messages.info(request, "This very file was uploaded before, so nothing was added.")
    Job.PROCESS_IMPORTS.request()
    return redirect(stored)


@needs("view_account")
def show(request: HttpRequest, import_id: int) -> HttpResponse:
    upload = get_object_or_404(Import.objects.select_related("partner"), pk=import_id)
    can_be_withdrawn = uploads.can_be_withdrawn(upload)
    context = {
        "upload": upload,
        "totals": [(kind, count, Decimal(sum_), code) for kind, count, sum_, code in upload.summary.get("totals", [])],
        "is_waiting": upload.is_worked_on and not upload.problem,
        "can_be_withdrawn": can_be_withdrawn,
        "obstacle": loader_of(upload).obstacle_to_withdrawing(upload) if can_be_withdrawn else "",
        "has_table": upload.state == UploadState.NEEDS_MAPPING or "rows" in upload.summary or bool(upload.mapping),
    }
    return render(request, "imports/import.html", context)


@needs("view_account")
def download(request: HttpRequest, import_id: int) -> HttpResponseBase:
    return as_uploaded(request, get_object_or_404(Import, pk=import_id))


def as_uploaded(request: HttpRequest, upload: Upload) -> HttpResponseBase:
    record(user_of(request), "export.made", str(upload), upload.name)
    parts = files.parts_of(upload.file)
    return StreamingHttpResponse(parts, "application/octet-stream", headers=as_download(upload.name))


@needs("view_account")
def bad_rows(request: HttpRequest, import_id: int) -> HttpResponseBase:
    upload = get_object_or_404(Import, pk=import_id)
    if not upload.bad_rows:
        raise Http404
    name = f"{PurePath(upload.name).stem}-bad-rows.csv"
    record(user_of(request), "export.made", str(upload), name)
    return StreamingHttpResponse(files.parts_of(upload.bad_rows), CSV, headers=as_download(name))


@needs("reconcile")
def map_import(request: HttpRequest, import_id: int) -> HttpResponse:
    upload = get_object_or_404(Import, pk=import_id)
    if upload.state not in STOPPED or upload.is_preview_due:
        messages.info(request, "This file is not waiting for a mapping.")
        return screen.leave_screen(request, upload.get_absolute_url())
    return map_columns(request, upload)


def map_columns(request: HttpRequest, upload: Import, edited: ImportLayout | None = None) -> HttpResponse:
    """A saved mapping that is `edited` is only shown on the file, which is not read again."""
    from payouts.imports.mapping import MAPPING_FORMS  # it loads polars, which most web processes never need

    try:
        form = MAPPING_FORMS[upload.kind](request, upload, edited)
    except UnreadableFileError as error:
        return screen.leave_unreadable(request, error, upload.get_absolute_url())
    if not screen.is_submitted(request, form):
        return screen.render_screen(request, form, "imports/mapping.html", upload=upload, edited=edited)
    saved = "The mapping is saved. The next file with these columns will be read with it."
    with reporting(request, saved), transaction.atomic():
        actor, layout = user_of(request).username, form.tried_mapping()
        if edited:  # under the headings that it had, so that it takes the old one's place
            uploads.save_mapping(upload.kind, replace(layout, headings=edited.headings), actor=actor)
        else:
            uploads.save_mapping(upload.kind, layout, actor=actor)
            uploads.read_again(upload, actor=actor, mapping=layout.settings(), partner_id=form.partner_id)
    return redirect("mappings" if edited else upload)


@needs("reconcile")
@acts_on(Import)
def confirm(request: HttpRequest, upload: Import) -> None:
    uploads.confirm(upload, actor=user_of(request).username, seen=text_of(request.POST.get("seen", "")))


@needs("reconcile")
@acts_on(Import)
def cancel(request: HttpRequest, upload: Import) -> None:
    uploads.cancel(upload, actor=user_of(request).username)


@needs("reconcile")
@acts_on(Import)
def read_again(request: HttpRequest, upload: Import) -> None:
    uploads.read_again(upload, actor=user_of(request).username)


@needs("reconcile")
@acts_on(Import)
def withdraw(request: HttpRequest, upload: Import) -> None:
    uploads.withdraw(upload, actor=user_of(request).username, reason=given_reason(request.POST))
