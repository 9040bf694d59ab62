"""The statements that came in one ZIP archive, to be looked over and imported together."""

from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_list_or_404, redirect, render
from django.views.decorators.http import require_POST

from payouts.models import Statement, UploadState
from payouts.models.uploads import STOPPED
from payouts.reconcile import effects, uploads
from payouts.ui.access import needs, reporting, user_of


@needs("view_account")
def show(request: HttpRequest, archive: UUID) -> HttpResponse:
    statements = _statements_of(archive)
    ready = _ready(statements)
    context = {
        "archive": archive,
        "partner": statements[0].partner,
        "rows": [(each, effects.preview_of(each) if each in ready else None) for each in statements],
        "worked_on": sum(each.is_worked_on for each in statements),
        "ready": len(ready),
        "is_waiting": any(each.state in STOPPED for each in statements),
        "seen": uploads.previews_seen(ready),
    }
    return render(request, "reconcile/statements/archive.html", context)


@needs("reconcile")
@require_POST
def confirm(request: HttpRequest, archive: UUID) -> HttpResponse:
    ready = _ready(_statements_of(archive))
    with reporting(request):
        uploads.confirm_together(ready, actor=user_of(request).username, seen=request.POST.get("seen", ""))
    return redirect("archive", archive)


@needs("reconcile")
@require_POST
def cancel(request: HttpRequest, archive: UUID) -> HttpResponse:
    with reporting(request), transaction.atomic():
        for statement in _statements_of(archive):
            if statement.state in STOPPED:
                uploads.cancel(statement, actor=user_of(request).username)
    return redirect("archive", archive)


def _statements_of(archive: UUID) -> list[Statement]:
    return get_list_or_404(Statement.objects.select_related("partner").order_by("pk"), archive=archive)


def _ready(statements: list[Statement]) -> list[Statement]:
    return [each for each in statements if each.state == UploadState.UNCONFIRMED and each.preview]
