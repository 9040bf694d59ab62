"""Money that came back for a finding, or was written off."""

from enum import StrEnum

from django.db import models
from django.db.models import Q

from payouts.models.discrepancies import Discrepancy
from payouts.models.fields import UNCHECKED, AmountField, InternalModel, choices
from payouts.models.statements import Statement


class PostingKind(StrEnum):
    RECOVERED = "recovered"  # or, of what we owed, paid back
    WRITTEN_OFF = "written_off"


class Posting(InternalModel):
    """The database refuses to change or remove one. A reversal has the same kind, and a negative amount."""

    finding = models.ForeignKey(Discrepancy, models.PROTECT, related_name="postings")
    kind = models.TextField(choices=choices(PostingKind))
    amount = AmountField()  # in the finding's currency
    day = models.DateField()  # on which the money came back, or was written off
    statement = models.ForeignKey(Statement, models.PROTECT, null=True, related_name="+", **UNCHECKED)
    line_number = models.IntegerField(null=True)  # of the line that shows the money
    reverses = models.ForeignKey("self", models.PROTECT, null=True, related_name="reversals")  # all of it, or part
    reason = models.TextField(default="")
    posted_by = models.TextField(default="")  # empty where a statement or the ledger showed it
    approved_by = models.TextField(default="")
    posted_at = models.DateTimeField()

    class Meta(InternalModel.Meta):
        constraints = [
            models.CheckConstraint(
                condition=Q(reverses=None, amount__gt=0) | Q(reverses__isnull=False, amount__lt=0),
                name="only_reversals_are_negative",
            )
        ]
        indexes = [
            models.Index(fields=["day"], name="postings_by_day"),
            models.Index(
                fields=["statement", "line_number"], condition=Q(statement__isnull=False), name="postings_by_line"
            ),
        ]

    def __str__(self) -> str:
        return f"Posting {self.pk}"
