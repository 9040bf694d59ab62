"""Where a statement, a late reply or the ledger disagrees with our records, and people's work on that."""

from decimal import Decimal
from enum import StrEnum

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.models import Partner
from payouts.base.progress import Progress
from payouts.models.fields import UNCHECKED, AmountField, HistoryLine, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.models.review import BulkState
from payouts.models.statements import Statement
from payouts.policy.states import UNQUEUED_KINDS, DiscrepancyKind


class DiscrepancyOutcome(StrEnum):
    EXPLAINED = "explained"
    RECOVERED = "recovered"
    WRITTEN_OFF = "written_off"
    CLEARED = "cleared"  # by itself, since it no longer holds


class Discrepancy(InternalModel):
    """It is about a transfer, a line of a statement that matches none, or a reference in the ledger."""

    partner = models.ForeignKey(Partner, models.PROTECT, null=True, db_column="partner", db_index=False)
    kind = models.TextField(choices=choices(DiscrepancyKind))
    payout = models.ForeignKey(Payout, models.PROTECT, null=True, related_name="discrepancies", **UNCHECKED)
    transfer_number = models.IntegerField(null=True)
    occurrence = models.IntegerField(db_default=0)  # each further payment of one transfer has its own
    statement = models.ForeignKey(Statement, models.PROTECT, null=True, related_name="unknown_lines", **UNCHECKED)
    line_number = models.IntegerField(null=True)
    ledger_reference = models.TextField(db_collation="C", db_default="")  # only the ledger's kinds have one
    detail = models.TextField()
    amount = AmountField()  # at stake
    # Where a difference can go either way: what it cost us or, if negative, what we gained. That is then what is owed.
    loss = AmountField(null=True)
    posted = AmountField(db_default=0, default=Decimal(0))  # the sum of its postings
    payout_count = models.IntegerField(db_default=1)  # that it is about, where it names none
    line_key = models.TextField(db_default="")  # tells its unknown line again, in a statement that is imported later
    currency = models.TextField()
    day = models.DateField()  # on which the money moved, or should have
    opened_at = models.DateTimeField()

    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    outcome = models.TextField(choices=choices(DiscrepancyOutcome), db_default="")  # only proposed, until it is closed
    outcome_amount = AmountField(null=True)
    outcome_day = models.DateField(null=True)  # of the posting that is proposed
    reason = models.TextField(db_default="")
    recorded_as = models.TextField(db_default="")  # the kind that its unknown line becomes, with the outcome
    # The transfer that its unknown line is matched to, with the outcome.
    match_payout = models.ForeignKey(Payout, models.PROTECT, null=True, related_name="+", **UNCHECKED)
    match_transfer_number = models.IntegerField(null=True)
    # Of the outcome.
    approval = models.ForeignKey("Approval", models.PROTECT, null=True, related_name="+", db_index=False)
    decided_by = models.TextField(db_default="")
    approved_by = models.TextField(db_default="")
    closed_at = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["payout", "transfer_number", "kind", "occurrence"],
                condition=Q(payout__isnull=False) & ~Q(outcome="cleared"),
                name="one_discrepancy",
            ),
            models.UniqueConstraint(
                fields=["statement", "line_number"],
                condition=Q(statement__isnull=False) & ~Q(outcome="cleared"),
                name="one_discrepancy_per_line",
            ),
            models.UniqueConstraint(
                fields=["ledger_reference"],
                condition=Q(ledger_reference__gt="", closed_at=None),
                name="one_open_ledger_finding",
            ),
        ]
        indexes = [
            models.Index(fields=["payout"], condition=Q(payout__isnull=False), name="discrepancies_by_payout"),
            models.Index(fields=["id"], condition=Q(closed_at=None), name="open_discrepancies"),
            models.Index(fields=["id"], condition=Q(closed_at=None, outcome__gt=""), name="proposed_outcomes"),
            models.Index(
                models.Case(models.When(kind="paid_twice", then=0), default=1),
                "id",
                condition=Q(closed_at=None),
                name="most_urgent",
            ),
            models.Index(fields=["partner", "day"], name="discrepancies_by_day"),
            # For month end. A statement that comes before its payouts leaves a cleared one for each of its lines.
            models.Index(fields=["partner", "day"], condition=~Q(outcome="cleared"), name="uncleared_by_day"),
            models.Index(fields=["closed_at", "opened_at"], condition=Q(outcome="cleared"), name="cleared_by_time"),
            models.Index(fields=["kind"], name="discrepancies_by_kind"),
            models.Index(fields=["id"], condition=Q(posted__gt=0), name="discrepancies_with_postings"),
            models.Index(fields=["ledger_reference"], condition=Q(ledger_reference__gt=""), name="ledger_findings"),
            models.Index(
                fields=["id"],
                condition=Q(closed_at=None, kind__in=list(map(str, UNQUEUED_KINDS))),
                name="open_outside_the_queue",
            ),
        ]

    def __str__(self) -> str:
        return f"Discrepancy {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("discrepancy", args=[self.pk])

    @property
    def owed_amount(self) -> Decimal:
        """Before any postings."""
        return self.amount if self.loss is None else Decimal(abs(self.loss))

    @property
    def open_amount(self) -> Decimal:
        return Decimal() if self.closed_at else self.owed_amount - self.posted


class DiscrepancyNote(HistoryLine):
    """A line of a discrepancy's history. The audit log has it too."""

    discrepancy = models.ForeignKey(Discrepancy, models.CASCADE, related_name="notes")


class MatchSuggestion(InternalModel):
    """A transfer that an unknown line may be, by its account, amount and time."""

    discrepancy = models.ForeignKey(Discrepancy, models.CASCADE, related_name="suggestions", db_index=False)
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="+", db_constraint=False)
    transfer_number = models.IntegerField()
    is_only = models.BooleanField()  # the line has no other, and neither has the transfer

    class Meta(InternalModel.Meta):
        db_table = "payouts_suggestion"
        constraints = [
            models.UniqueConstraint(fields=["discrepancy", "payout", "transfer_number"], name="one_suggestion")
        ]


class DiscrepancyBulkAction(InternalModel):
    """One action on many discrepancies. What it did is in their histories, so it is kept only for a day."""

    action = models.TextField()
    given = models.JSONField(default=dict)  # what its form asked for
    selection = models.TextField()  # in words
    list_url = models.TextField()  # where they were selected
    keys = ArrayField(models.BigIntegerField())  # ids of discrepancies, of their approvals or of their suggestions
    left_out = models.IntegerField()  # the action does not apply to them
    beyond = models.IntegerField()  # it applies, but they are more than it takes at once
    state = models.TextField(choices=BulkState, default=BulkState.DRAFT)
    failures = models.IntegerField(db_default=0)  # of its next step, one after another
    takes_two = models.BooleanField(default=False)  # as things stood when it was confirmed
    reached = models.IntegerField(default=0)  # keys that were dealt with
    applied = models.IntegerField(default=0)  # those of them that were not skipped
    proposed_by = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    proposed_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Bulk action {self.pk} on discrepancies"

    def get_absolute_url(self) -> str:
        return reverse("discrepancy_bulk", args=[self.pk])

    @property
    def progress(self) -> Progress:
        return Progress(self.reached, len(self.keys))

    @property
    def skipped(self) -> int:
        return self.reached - self.applied
