"""Payout files, and their rows."""

from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse

from payouts.base.progress import Progress
from payouts.models.fields import UNCHECKED, AmountField, InternalModel
from payouts.models.payouts import Payout

MAX_ROWS = 100_000  # of one file, which is read in memory


class BatchState(models.TextChoices):
    READING = "reading"
    NEEDS_MAPPING = "needs_mapping", "Needs a mapping"  # its headings are not recognised, or it leaves something out
    REFUSED = "refused"
    DRAFT = "draft", "Preview"
    STORING = "storing"
    EMPTY = "nothing_new", "Nothing new"  # as it turned out once it was submitted
    HELD = "held", "Awaits approval"
    RELEASING = "releasing"
    APPROVED = "approved"
    REJECTING = "rejecting"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn", "Awaits a corrected copy"  # its payouts stay held
    CLOSED = "closed", "Withdrawn"  # and none of them is left to it
    REPLACED = "replaced"  # by a copy that was approved first


# It has been read, or could not be, and its uploader has not submitted it.
UNSUBMITTED = (BatchState.NEEDS_MAPPING, BatchState.REFUSED, BatchState.DRAFT)


class BatchRowStatus(models.TextChoices):
    NEW = "new"
    KNOWN = "known"  # the same payout was ordered before
    DIFFERS = "differs"  # from the payout that has its reference
    BAD = "bad"


class Batch(InternalModel):
    name = models.TextField()
    file = models.UUIDField()
    sha256 = models.TextField()
    decimal_mark = models.TextField(default="")  # where the uploader chose one
    mapping = models.JSONField(null=True)  # the uploader's, where its headings were not recognised
    given = models.JSONField(default=dict, db_default={})  # by field, what the uploader gave once for every row
    label = models.TextField(default="", db_default="")  # from which its references are made, where it has none
    label_key = models.TextField(default="", db_default="")  # the same however the label is written
    compared_with = models.JSONField(default=list, db_default=[])  # the files that had its label when it was read
    state = models.TextField(choices=BatchState, default=BatchState.READING, db_index=True)
    size = models.IntegerField(default=0)
    done = models.IntegerField(default=0)  # rows that were dealt with in this state
    tries = models.IntegerField(default=0)  # to read it
    problem = models.TextField(default="")
    remarks = models.JSONField(default=list)
    sums = models.JSONField(default=list)  # of its rows, by status, partner and currency
    outcomes = models.JSONField(default=list)  # of its payouts, by state and currency
    counted_at = models.DateTimeField(null=True)  # the outcomes
    wants_counting = models.BooleanField(default=False, db_index=True)
    # None where a command brought it, and named nobody.
    uploaded_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    uploaded_at = models.DateTimeField()
    # Once submitted.
    approval = models.ForeignKey("Approval", models.PROTECT, null=True, related_name="+", db_index=False)
    answered_by = models.TextField(default="")
    answered_at = models.DateTimeField(null=True)
    rejection = models.TextField(default="")

    def __str__(self) -> str:
        return f"Payout file {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("batch", args=[self.pk])

    @property
    def uploader(self) -> str:
        return self.uploaded_by.username if self.uploaded_by else "payoutdesk importbatch"

    @property
    def is_busy(self) -> bool:
        return self.state in (BatchState.READING, BatchState.STORING, BatchState.RELEASING, BatchState.REJECTING)

    @property
    def progress(self) -> Progress:
        if self.state == BatchState.READING:
            return Progress(label="Checking each row")
        return Progress(self.done, self.size, unit="rows")

    @property
    def has_payouts(self) -> bool:
        return self.state not in (BatchState.READING, *UNSUBMITTED, BatchState.STORING)

    @property
    def can_be_mapped(self) -> bool:
        """A file whose headings we recognise never can."""
        return self.state == BatchState.NEEDS_MAPPING or (self.state in UNSUBMITTED and self.mapping is not None)


class BatchRow(InternalModel):
    pk = models.CompositePrimaryKey("batch_id", "place")
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="rows", **UNCHECKED)
    place = models.IntegerField()  # from 0, with no gaps
    number = models.IntegerField()  # as a spreadsheet shows it
    status = models.TextField(choices=BatchRowStatus)
    cause = models.TextField()  # why it is bad, or how it differs
    warning = models.TextField()
    reference = models.TextField()
    payee_id = models.TextField(default="", db_default="")  # such as a staff number, in a file with a label
    amount = AmountField(null=True)  # None where it cannot be read
    currency = models.TextField()
    name = models.TextField()
    account = models.TextField()
    partner = models.TextField()
    order = models.TextField()  # the payout to store, as JSON
    # By reference, so that storing the payout need not write the row again. A bad row has none.
    payout = models.ForeignKey(
        Payout, models.DO_NOTHING, to_field="reference", null=True, related_name="+", **UNCHECKED
    )
