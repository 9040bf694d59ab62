"""The pages that show how fetching goes. Their buttons only make work due."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from partners.models import Partner, Source
from partners.source_form import fingerprint
from payouts.approvals import proposals
from payouts.audit import log as audit
from payouts.base import clock
from payouts.jobs.scheduler import Job
from payouts.models import ProposalKind, SourceStatus, Statement
from payouts.sources.changes import version_of
from payouts.sources.jobs import is_failing, is_late
from payouts.ui.access import acts_on, needs, user_of

TEST_SHOWN_FOR = timedelta(hours=1)
MAX_FILES_SHOWN = 50  # the newest. The others are under Statements.
MAX_STATEMENTS_SHOWN = 3  # of one archive


@needs("view_account")
def sources(request: HttpRequest) -> HttpResponse:
    listed = Source.objects.select_related("partner", "status")
    context = {
        "rows": [(each, status := getattr(each, "status", None), _badge(each, status)) for each in listed],
        "without": Partner.objects.filter(sources=None),
        "proposals": proposals.waiting().filter(kind=ProposalKind.SOURCE),
    }
    return render(request, "sources/list.html", context)


@needs("view_account")
def show(request: HttpRequest, source_id: int) -> HttpResponse:
    source = get_object_or_404(Source.objects.select_related("partner", "status"), pk=source_id)
    status: SourceStatus | None = getattr(source, "status", None)
    files = source.files.order_by("-seen_at", "-id")[:MAX_FILES_SHOWN]
    statements = Statement.objects.in_bulk([pk for each in files for pk in each.statements[:MAX_STATEMENTS_SHOWN]])
    is_tested = status and status.test_requested_at and status.test_requested_at + TEST_SHOWN_FOR > clock.now()
    context = {
        "source": source,
        "status": status,
        "badge": _badge(source, status),
        "fingerprints": list(map(fingerprint, source.host_key.splitlines())),
        "files": [
            (each, [statements[pk] for pk in each.statements[:MAX_STATEMENTS_SHOWN] if pk in statements])
            for each in files
        ],
        "is_testing": bool(status and is_tested and not status.test),
        "test": _test_shown(source, status.test) if status and is_tested and status.test else None,
        "proposals": proposals.waiting(partner=source.partner_id).filter(kind=ProposalKind.SOURCE),
    }
    return render(request, "sources/source.html", context)


@needs("test_connection")
@acts_on(Source)
def ask_for_test(request: HttpRequest, source: Source) -> None:
    user = user_of(request)
    _ask(source, user.username, "tested", test_requested_at=clock.now(), test_requested_by=user.username, test=None)


@needs("reconcile", "test_connection")
@acts_on(Source, "It is being fetched. A new file is taken once it has stayed the same for a minute.")
def ask_for_fetch(request: HttpRequest, source: Source) -> None:
    _ask(source, user_of(request).username, "fetch_requested", due_at=clock.now())


@transaction.atomic
def _ask(source: Source, actor: str, action: str, **columns: object) -> None:
    SourceStatus.objects.get_or_create(source=source, defaults={"due_at": clock.now()})
    SourceStatus.objects.filter(pk=source.pk).update(**columns)
    audit.record(actor, f"source.{action}", f"{source.partner_id} {source.url}")
    Job.PROCESS_SOURCES.request()


def _badge(source: Source, status: SourceStatus | None) -> tuple[str, str]:
    """Its colour, as that of a payout's state, and its words."""
    if status and (status.problem or is_failing(status, clock.now())):
        return "failed", "Failing"
    if not (status and status.worked_at):
        return "pending", "Not fetched yet"
    return ("unsure", "Statement is late") if is_late(status, clock.now()) else ("paid", "Working")


def _test_shown(source: Source, test: dict[str, Any]) -> dict[str, Any]:
    return test | {
        "is_outdated": test["settings_at"] != version_of(source),
        "files": [(name, size, datetime.fromisoformat(at)) for name, size, at in test.get("files", [])],
    }
