"""What partners' status reports say. A report itself is a `Statement` with `is_report` set."""

import re

from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.adapters.generic import iso20022
from partners.errors import ErrorCode
from partners.readings import Verdict
from payouts.models.fields import UNCHECKED, AmountField, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.models.review import BulkAction
from payouts.models.statements import Statement
from payouts.policy.states import StatusResult

# These can come to mean something else when their payout changes. An acceptance or a payment that agrees cannot.
MAY_CHANGE = Q(payout__isnull=False) & (Q(verdict=Verdict.FAILED.value) | Q(result=StatusResult.DIFFERS.value))


class ReportedStatus(InternalModel):
    """One transaction of a report. `reconcile.formats.reports.contents` explains the fields."""

    pk = models.CompositePrimaryKey("statement_id", "row")
    statement = models.ForeignKey(Statement, models.DO_NOTHING, related_name="statuses", **UNCHECKED)
    row = models.IntegerField()
    reference = models.TextField(null=True)
    other_reference = models.TextField(null=True)
    partner_reference = models.TextField(null=True)
    message = models.TextField(null=True)
    status = models.TextField(null=True)
    reason = models.TextField(null=True)
    text = models.TextField(null=True)
    verdict = models.TextField(choices=choices(Verdict))
    code = models.TextField(null=True)
    amount = AmountField(null=True)
    currency = models.TextField(null=True)
    account = models.TextField(null=True)
    earliest = models.DateTimeField(null=True)
    latest = models.DateTimeField()

    result = models.TextField(choices=choices(StatusResult))
    payout = models.ForeignKey(Payout, models.DO_NOTHING, null=True, related_name="reported_statuses", **UNCHECKED)
    transfer_number = models.IntegerField(null=True)
    is_other_account = models.BooleanField(default=False)  # than the transfer's
    payout_version = models.IntegerField(db_default=0)  # when the policy last saw it, if it `MAY_CHANGE`

    class Meta(InternalModel.Meta):
        db_table = "payouts_status"
        indexes = [
            models.Index(fields=["payout"], condition=Q(payout__isnull=False), name="statuses_by_payout"),
            models.Index(fields=["statement", "payout"], condition=MAY_CHANGE, name="statuses_that_may_change"),
            models.Index(fields=["result", "statement", "row"], condition=~Q(result="agrees"), name="statuses_open"),
        ]

    @property
    def words(self) -> str:
        """As the partner put it, such as "RJCT AC04: Account closed"."""
        return ": ".join(filter(None, [" ".join(filter(None, [self.status, self.reason])), self.text]))


class RejectedFile(InternalModel):
    """A payment file, or a batch in one, that a report rejects without naming all of its transfers."""

    statement = models.ForeignKey(Statement, models.CASCADE, related_name="rejected_files")
    name = models.TextField()  # the id that its sender gave it
    words = models.TextField()  # the status, with its reason
    count = models.BigIntegerField(null=True)  # of its transfers, with any that the report does name
    control_sum = AmountField(null=True)
    at = models.DateTimeField()
    # A person's answer: the action that marks its payouts not paid, or that none is left to mark.
    bulk = models.ForeignKey(BulkAction, models.SET_NULL, null=True, related_name="+")
    dismissed_by = models.TextField(default="")

    def __str__(self) -> str:
        return f"“{self.name}”" if self.name else "a file with no name"

    @property
    def code(self) -> ErrorCode | None:
        status, *reasons = re.findall("[A-Z0-9]+", self.words)
        return iso20022.read_status(status, reasons)[1]

    def get_absolute_url(self) -> str:
        return reverse("rejected_file", args=[self.pk])
