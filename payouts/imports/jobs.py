"""The background work on the company's files. What reads them is imported late, so an idle worker holds no polars."""

from collections.abc import Callable

from django.db.models import Q

from payouts.base.progress import Progress, StageReporter
from payouts.imports.uploads import kind_lock
from payouts.jobs import worklist
from payouts.jobs.scheduler import Job
from payouts.models import Import, UploadState
from payouts.models.uploads import BUSY


def process_imports() -> None:
    _IMPORTS.run()


def advance(upload: Import, *listeners: Callable[[Progress], object]) -> None:
    """Previews, imports or withdraws it, if that is still to do. The caller holds its kind's lock."""
    from payouts.imports import importing

    if not upload.is_worked_on:
        return
    steps = {UploadState.IMPORTING: importing.load, UploadState.WITHDRAWING: importing.withdraw}
    with worklist.giving_up_on_error(upload, lambda: _give_up(upload)):
        worklist.limit_tries(upload.count_try())
        step = steps.get(UploadState(upload.state), importing.store_preview)
        step(upload, StageReporter(upload.store_progress, *listeners))


_IMPORTS = worklist.Worklist(
    job=Job.PROCESS_IMPORTS,
    due=Import.objects.filter(Q(state__in=BUSY) | Q(is_preview_due=True), problem=""),
    step=advance,
    lock=lambda upload: kind_lock(upload.kind),
)


def _give_up(upload: Import) -> None:
    """One that is half done stays busy, until a person has it tried again or withdraws it."""
    upload.refresh_from_db()
    state = UploadState(upload.state) if upload.summary.get("is_begun") else UploadState.REFUSED
    upload.end(state, worklist.HIT_A_BUG)
