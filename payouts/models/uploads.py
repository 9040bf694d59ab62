"""Files that are imported in the background, and the mappings that are saved for reading them."""

from enum import StrEnum
from typing import Any

from django.db import models

from partners.models import Partner
from payouts.base.progress import Progress
from payouts.models.fields import InternalModel, choices


class UploadState(StrEnum):
    UNCONFIRMED = "unconfirmed"  # a person is to see what it would change, and then import or cancel it
    IMPORTING = "importing"
    NEEDS_MAPPING = "needs_mapping"
    HELD = "held"  # it seems to be another partner's
    REFUSED = "refused"
    IMPORTED = "imported"
    WITHDRAWING = "withdrawing"
    WITHDRAWN = "withdrawn"


BUSY = (UploadState.IMPORTING, UploadState.WITHDRAWING)
STOPPED = (UploadState.UNCONFIRMED, UploadState.NEEDS_MAPPING, UploadState.HELD, UploadState.REFUSED)


class ImportKind(StrEnum):
    HISTORY = "history"
    LEDGER = "ledger"


class FilePart(InternalModel):
    """A large file is kept in parts, so that no transaction that writes it is long."""

    pk = models.CompositePrimaryKey("file", "number")
    file = models.UUIDField()
    number = models.IntegerField()
    content = models.BinaryField()


class SavedMapping(InternalModel):
    """How to read one of a partner's tables or, with a `kind` and no partner, one of the company's own."""

    partner = models.ForeignKey(Partner, models.CASCADE, null=True, db_column="partner", related_name="mappings")
    kind = models.TextField(choices=choices(ImportKind), null=True)
    settings = models.JSONField()
    saved_at = models.DateTimeField()
    saved_by = models.TextField()

    class Meta(InternalModel.Meta):
        db_table = "payouts_mapping"


class Upload(InternalModel):
    """A file that is previewed, imported and perhaps withdrawn: a statement, or one of the company's own."""

    name = models.TextField()
    file = models.UUIDField()
    sha256 = models.TextField()
    uploaded_at = models.DateTimeField()
    uploaded_by = models.TextField()
    mapping = models.JSONField(null=True)  # the settings that it is read with, if it takes any
    # What its uploader said of it.
    covers_from = models.DateField(null=True)
    covers_to = models.DateField(null=True)
    is_partial = models.BooleanField(default=False)

    state = models.TextField(choices=choices(UploadState))
    counts = models.BooleanField(default=False)  # until this is set, nothing that belongs to it may be read
    problem = models.TextField(default="")
    step = models.TextField(default="")
    percent = models.SmallIntegerField(default=0)

    first_day = models.DateField(null=True)  # of its rows
    last_day = models.DateField(null=True)
    remarks = models.JSONField(default=list)
    summary = models.JSONField(default=dict)  # what its import found
    # What importing it would change or, once it is imported, what withdrawing it would. A job works that out.
    preview = models.JSONField(null=True)
    is_preview_due = models.BooleanField(db_default=False, default=False)

    class Meta(InternalModel.Meta):
        abstract = True

    @property
    def is_busy(self) -> bool:
        return self.state in BUSY

    @property
    def is_worked_on(self) -> bool:
        return self.is_busy or self.is_preview_due

    @property
    def progress(self) -> Progress:
        return Progress(self.percent, 100, self.problem or self.step or "Waiting for a worker")

    def store_progress(self, progress: Progress) -> None:
        type(self)._default_manager.filter(pk=self.pk).update(step=progress.label, percent=progress.done)

    def count_try(self) -> int:
        """Stores that work on it begins, and returns how often it has since it last ended."""
        tries: int = self.summary.get("tries", 0) + 1
        self.summary["tries"] = tries
        self.save(update_fields=["summary"])
        return tries

    def end(self, state: UploadState, problem: str = "") -> None:
        self.state, self.problem, self.step, self.percent = state, problem, "", 0
        self.is_preview_due, self.preview = False, None
        self.summary.pop("tries", None)
        self.save(update_fields=["state", "problem", "step", "percent", "summary", "is_preview_due", "preview"])


class Import(Upload):
    """One of the company's own files: an export of its past payouts, or of its ledger."""

    kind = models.TextField(choices=choices(ImportKind))
    # Of the rows of history that name none.
    partner = models.ForeignKey(Partner, models.PROTECT, null=True, db_column="partner", related_name="imports")
    bad_rows = models.UUIDField(null=True)  # a stored CSV file that names each, with its cause

    def __str__(self) -> str:
        return f"Import {self.pk}"

    def get_absolute_url(self) -> str:
        """Written out, since `reverse` would have a command import every view, which takes half a second."""
        return f"/reconciliation/imports/{self.pk}/"


def set_aside(uploads: models.QuerySet[Any], why: str) -> int:
    """Those of them that wait for a person, and so have changed nothing."""
    waiting = uploads.filter(state__in=STOPPED)
    return waiting.update(state=UploadState.WITHDRAWN, problem=why, is_preview_due=False, preview=None)
