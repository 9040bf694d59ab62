"""What people ask for: to preview one of the company's files, import it, read it again or withdraw it."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction

from payouts.audit import log as audit
from payouts.base import clock
from payouts.imports.layouts import ImportLayout
from payouts.imports.loaders import loader_of
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import change_state
from payouts.models import Import, SavedMapping, UploadState
from payouts.models.uploads import BUSY, STOPPED, set_aside
from payouts.policy.facts import NotAllowedError
from payouts.store import files
from payouts.store.db import session_lock

NOT_WAITING = "This file is no longer waiting to be imported."
WAIT_SECONDS = 3


def kind_lock(kind: str) -> tuple[str, str]:
    """The name of the lock under which one file of a kind is worked on at a time."""
    return "imports", kind


def receive(upload: Import, pieces: Iterable[bytes], *, actor: str, asks_first: bool) -> Import:
    """Saves it for importing or, if it `asks_first`, for a preview. Where the file is in already, returns that one."""
    file = files.keep(upload.name, pieces)
    same = Import.objects.filter(kind=upload.kind, sha256=file.sha256)
    if known := next((each for each in same.order_by("-pk") if _stands_for(each, upload)), None):
        files.delete(file.id)
        return known
    with transaction.atomic():
        set_aside(same, "It was uploaded again.")
        upload.name, upload.file, upload.sha256 = file.name, file.id, file.sha256
        upload.uploaded_at, upload.uploaded_by, upload.is_preview_due = clock.now(), actor, asks_first
        upload.state = UploadState.UNCONFIRMED if asks_first else UploadState.IMPORTING
        upload.save()
        _record(upload, "uploaded", actor)
    return upload


@transaction.atomic
def confirm(upload: Import, *, actor: str, seen: str) -> None:
    """`seen` is the time of the preview that the person was shown."""
    _lock(upload)
    if upload.state != UploadState.UNCONFIRMED:
        raise NotAllowedError(NOT_WAITING)
    if upload.is_preview_due or upload.summary.get("checked_at") != seen:
        raise NotAllowedError("The file was read again since you saw that preview. Look at it again.")
    upload.end(UploadState.IMPORTING)
    _record(upload, "confirmed", actor, " ".join(upload.summary["sentences"]))
    Job.PROCESS_IMPORTS.request()


@transaction.atomic
def cancel(upload: Import, *, actor: str) -> None:
    if not set_aside(Import.objects.filter(pk=upload.pk, is_preview_due=False), f"{actor} cancelled it."):
        raise NotAllowedError(NOT_WAITING)
    _record(upload, "cancelled", actor)


@transaction.atomic
def read_again(upload: Import, *, actor: str, **changes: Any) -> None:
    """As far as a preview, and by default with the saved mappings. Work that stopped halfway goes on instead."""
    _lock(upload)
    if upload.state in BUSY and upload.problem and not changes:
        upload.end(UploadState(upload.state))
    else:
        again = {"state": UploadState.UNCONFIRMED, "is_preview_due": True, "problem": "", "mapping": None}
        change_state(upload, () if upload.is_preview_due else STOPPED, NOT_WAITING, **again | changes)
    _record(upload, "read_again", actor)
    Job.PROCESS_IMPORTS.request()


@transaction.atomic
def save_mapping(kind: str, layout: ImportLayout, *, actor: str) -> None:
    """It replaces any for the same headings."""
    SavedMapping.objects.filter(kind=kind, settings__headings=list(layout.headings)).delete()
    SavedMapping.objects.create(kind=kind, settings=layout.settings(), saved_at=clock.now(), saved_by=actor)
    audit.record(actor, "mapping.saved", kind, f"{layout.name}. {layout.description()}")


def withdraw(upload: Import, *, actor: str, reason: str) -> None:
    with session_lock(*kind_lock(upload.kind), wait_seconds=WAIT_SECONDS) as is_ours, transaction.atomic():
        if not is_ours:
            raise NotAllowedError("Another such file is being worked on. Try again when it has finished.")
        _lock(upload)
        if not can_be_withdrawn(upload):
            raise NotAllowedError("This file is not imported, so there is nothing to withdraw.")
        if obstacle := loader_of(upload).obstacle_to_withdrawing(upload):
            raise NotAllowedError(obstacle)
        upload.counts, upload.summary["withdrawn_at"] = False, clock.now().isoformat()
        upload.save(update_fields=["counts"])
        upload.end(UploadState.WITHDRAWING)
        _record(upload, "withdrawn", actor, reason)
        Job.PROCESS_IMPORTS.request()


def can_be_withdrawn(upload: Import) -> bool:
    """Also one that stopped halfway."""
    return upload.state == UploadState.IMPORTED or (upload.state == UploadState.IMPORTING and bool(upload.problem))


def _stands_for(known: Import, upload: Import) -> bool:
    """Not once another was withdrawn, which may have taken away rows that both had."""
    said = ["partner_id", "is_partial", *(["covers_from", "covers_to"] if upload.covers_from else [])]
    withdrawn_since = Import.objects.filter(kind=known.kind, summary__withdrawn_at__gt=known.uploaded_at.isoformat())
    return (
        known.state in (UploadState.IMPORTING, UploadState.IMPORTED)
        and all(getattr(known, name) == getattr(upload, name) for name in said)
        and (known.is_busy or not withdrawn_since.exists())
    )


def _lock(upload: Import) -> None:
    upload.refresh_from_db(from_queryset=Import.objects.select_for_update())


def _record(upload: Import, action: str, actor: str, detail: str = "") -> None:
    audit.record(actor, f"import.{action}", str(upload), f"{upload.kind.capitalize()}, {upload.name}. {detail}")
