"""Where a statement or a late reply disagrees with our records, and people's work on that."""

from enum import StrEnum

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.models import Partner
from payouts.models.fields import UNCHECKED, AmountField, choices
from payouts.models.payouts import Payout
from payouts.models.statements import Statement
from payouts.policy.states import DiscrepancyKind


class DiscrepancyOutcome(StrEnum):
    EXPLAINED = "explained"
    RECOVERED = "recovered"
    WRITTEN_OFF = "written_off"
    CLEARED = "cleared"  # by itself, since it no longer holds


class Discrepancy(models.Model):
    """It is about a transfer, or about a line of a statement that matches none."""

    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", db_index=False)
    kind = models.TextField(choices=choices(DiscrepancyKind))
    payout = models.ForeignKey(Payout, models.PROTECT, null=True, related_name="discrepancies", **UNCHECKED)
    transfer_number = models.IntegerField(null=True)
    occurrence = models.IntegerField(db_default=0)  # each further payment of one transfer has its own
    statement = models.ForeignKey(Statement, models.PROTECT, null=True, related_name="unknown_lines", **UNCHECKED)
    line_number = models.IntegerField(null=True)
    detail = models.TextField()
    amount = AmountField()  # at stake
    currency = models.TextField()
    day = models.DateField()  # on which the money moved, or should have
    opened_at = models.DateTimeField()

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)
    outcome = models.TextField(choices=choices(DiscrepancyOutcome), db_default="")  # only proposed, until it is closed
    outcome_amount = AmountField(null=True)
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

    class Meta:
        default_permissions = ()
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
        ]

    def __str__(self) -> str:
        return f"Discrepancy {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("discrepancy", args=[self.pk])


class DiscrepancyNote(models.Model):
    """A line of a discrepancy's history. The audit log has it too."""

    discrepancy = models.ForeignKey(Discrepancy, models.CASCADE, related_name="notes")
    at = models.DateTimeField()
    author = models.TextField()
    action = models.TextField()
    text = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.action


class MatchSuggestion(models.Model):
    """A transfer that an unknown line may be, by its account, amount and time."""

    discrepancy = models.ForeignKey(Discrepancy, models.CASCADE, related_name="suggestions", db_index=False)
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="+", db_constraint=False)
    transfer_number = models.IntegerField()
    is_only = models.BooleanField()  # the line has no other, and neither has the transfer

    class Meta:
        db_table = "payouts_suggestion"
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["discrepancy", "payout", "transfer_number"], name="one_suggestion")
        ]

    def __str__(self) -> str:
        return f"{self.payout_id} {self.transfer_number}"
