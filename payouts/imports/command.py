"""What `importhistory` and `importledger` share."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, cast

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.management import BaseCommand, CommandError, CommandParser
from django.urls import reverse
from django.utils.datastructures import MultiValueDict

from payouts.base.file_limits import MAX_IMPORT_BYTES
from payouts.base.progress import Progress, StageReporter
from payouts.imports import importing, jobs, uploads
from payouts.imports.forms import FORMS
from payouts.models import Import, ImportKind, UploadState
from payouts.store.db import session_lock
from payouts.store.files import PART_BYTES
from payouts.tables.errors import TableError
from payouts.tables.grids import Pieces, refuse_if_too_long
from payouts.ui.forms import UploadField

MAX_BAD_ROWS_PRINTED = 20
PERCENT_STEP = 10


class ImportCommand(BaseCommand):
    requires_system_checks = []
    kind: ClassVar[ImportKind]
    counted: ClassVar[str]  # what its JSON calls the things in a file

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="CSV, XLSX or XLS")
        parser.add_argument("--dry-run", action="store_true", help="say what it would change, and keep nothing")
        parser.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *args: Any, file: Path, as_json: bool, dry_run: bool, **options: Any) -> None:
        def pieces() -> Iterator[bytes]:
            with file.open("rb") as opened:
                yield from iter(lambda: opened.read(PART_BYTES), b"")

        self._as_json, self._shown = as_json, ("", 0)
        upload = self._unsaved(file, pieces, options)
        if dry_run:
            upload.pk = 0
            importing.check(upload, pieces, file.stat().st_size, StageReporter(self._progress))
            self._report(upload, "Nothing was changed. Without --dry-run, it does this:")
            return
        # Locked from the start, so that a worker does not take the import over.
        with session_lock(*uploads.kind_lock(self.kind), wait_seconds=float("inf")):
            stored = uploads.receive(upload, pieces(), actor=f"payoutdesk import{self.kind}", asks_first=False)
            if is_repeat := stored.state == UploadState.IMPORTED:
                total = dict(stored.summary["counts"])[self.counted]
                stored.summary |= {"counts": [(self.counted, total)], "sentences": []}
            stored.problem = ""  # of a try that stopped halfway
            jobs.advance(stored, self._progress)
        self._report(stored, "This very file was imported before, so nothing was added." if is_repeat else "")

    def _unsaved(self, file: Path, pieces: Pieces, options: dict[str, Any]) -> Import:
        try:
            with file.open("rb") as opened:
                given = UploadedFile(opened, file.name, size=file.stat().st_size)
                form = FORMS[self.kind](options, MultiValueDict({"file": [given]}))
                cast(UploadField, form.fields["file"]).max_bytes = MAX_IMPORT_BYTES
                if form.is_valid():
                    refuse_if_too_long(pieces)
                    return form.unsaved()
            problem = " ".join(f"{name}: {' '.join(map(str, why))}" for name, why in form.errors.items())
        except OSError as error:
            problem = f"Cannot read {file}: {error.strerror}."
        except TableError as error:
            problem = f"{file.name} was not imported. {error}"
        self._print_json({}, [(None, problem)])
        raise CommandError(problem)

    def _progress(self, progress: Progress) -> None:
        if (shown := (progress.label, progress.done // PERCENT_STEP)) != self._shown:
            self._shown = shown
            self.stderr.write(f"{progress.done:3}% {progress.label}", str)

    def _report(self, upload: Import, note: str) -> None:
        summary = upload.summary
        if upload.problem:
            bad_rows = summary.get("bad_rows", [])
            self._print_json({"bad_rows": summary.get("bad_count", 0)}, bad_rows or [(None, upload.problem)])
            named = [message for _, message in bad_rows[:MAX_BAD_ROWS_PRINTED]]
            outcome = "was only partly imported" if upload.is_busy else "was not imported"
            raise CommandError(
                "\n".join([f"{upload.name} {outcome}. {upload.problem}", *named, _advice(upload)]).strip()
            )
        for remark in filter(None, (*upload.remarks, note)):
            self.stderr.write(remark, str)
        self._print_json({**dict(summary["counts"]), "remarks": upload.remarks}, [])
        if not self._as_json:
            page = [f"{settings.PUBLIC_URL}{upload.get_absolute_url()}"] if upload.pk else []
            self.stdout.write("\n".join([*summary["sentences"], *page]))

    def _print_json(self, found: dict[str, Any], errors: list[tuple[int | None, str]]) -> None:
        if self._as_json:
            listed = [{"row": row, "message": message} for row, message in errors]
            self.stdout.write(json.dumps({self.counted: 0, "new": 0, **found, "errors": listed}))


def _advice(upload: Import) -> str:
    page = settings.PUBLIC_URL + (
        upload.get_absolute_url() if upload.pk else reverse("upload_import", args=[upload.kind])
    )
    where = f"run `payoutdesk serve`, and {'open' if upload.pk else 'upload the file at'} {page}"
    if upload.is_busy:
        return f"Run this again to finish it. To withdraw it, {where}"
    if upload.state == UploadState.NEEDS_MAPPING:
        return f"To make a mapping, {where}\nThis command then uses it too."
    return f"To see every bad row, {where}" if upload.summary.get("bad_count", 0) > MAX_BAD_ROWS_PRINTED else ""
