from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from payouts.models.fields import UNCHECKED, AmountField
from payouts.models.payouts import Payout


class BulkState(models.TextChoices):
    PREVIEWING = "previewing", "Checking each payout"
    DRAFT = "draft", "Preview"
    PROPOSING = "proposing", "Proposing"
    PROPOSED = "proposed", "Awaits approval"
    RUNNING = "running", "Running"
    DONE = "done", "Finished"
    REJECTING = "rejecting", "Rejecting"
    REJECTED = "rejected", "Rejected"


AWAITING_APPROVAL = [BulkState.PROPOSING, BulkState.PROPOSED]


class RowStatus(models.TextChoices):
    NEW = "new"
    INCLUDED = "included"
    LEFT_OUT = "left_out"  # at the preview
    DONE = "done"
    SKIPPED = "skipped"  # when its turn came


class BulkAction(models.Model):
    """One action on a selection of payouts that was frozen when it was previewed."""

    action = models.TextField()
    given = models.JSONField()
    selection = models.TextField()  # in words
    size = models.IntegerField()
    included = models.JSONField(default=dict)  # the count and value that were confirmed
    state = models.TextField(choices=BulkState, default=BulkState.PREVIEWING, db_index=True)
    reached = models.IntegerField(default=0)  # the last row that was dealt with in this state
    proposed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+", db_index=False)
    proposed_at = models.DateTimeField()
    # Once confirmed.
    approval = models.ForeignKey("Approval", models.PROTECT, null=True, related_name="+", db_index=False)
    approved_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    rejected_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    rejection = models.TextField(default="")

    class Meta:
        default_permissions = ()
        constraints = [models.CheckConstraint(condition=~Q(approved_by=F("proposed_by")), name="two_people_in_bulk")]

    def __str__(self) -> str:
        return f"Bulk action {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("bulk", args=[self.pk])


class BulkRow(models.Model):
    pk = models.CompositePrimaryKey("bulk_id", "number")
    bulk = models.ForeignKey(BulkAction, models.CASCADE, related_name="rows", **UNCHECKED)
    number = models.IntegerField()  # for an uploaded sheet, the number of its row
    payout = models.ForeignKey(Payout, models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)
    reference = models.TextField()
    amount = AmountField(null=True)
    currency = models.TextField()
    action = models.TextField()
    given = models.JSONField()  # what differs from row to row
    status = models.TextField(choices=RowStatus)
    quoted = models.TextField()  # the partner's own words
    warning = models.TextField()
    why = models.TextField()  # it was left out or skipped
    decision = models.ForeignKey("Decision", models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.reference
