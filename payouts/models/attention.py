"""What needs a person."""

from django.conf import settings
from django.db import models
from django.db.models import F, Q

from partners.models import Partner
from payouts.models.books import Payout
from payouts.models.fields import choices
from payouts.policy.states import AlertKind, DecisionKind, DecisionState, DiscrepancyKind, Severity


class Decision(models.Model):
    """One person's proposal, which takes effect after another's approval and a fresh check."""

    id = models.UUIDField(primary_key=True)
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="decisions")
    kind = models.TextField(choices=choices(DecisionKind))
    evidence = models.TextField()
    written_word = models.BooleanField()
    partner_reference = models.TextField()
    proposed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    proposed_at = models.DateTimeField()
    approved_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    state = models.TextField(choices=choices(DecisionState), default=DecisionState.PROPOSED.value)
    outcome = models.TextField(default="")

    class Meta:
        default_permissions = ()
        constraints = [models.CheckConstraint(condition=~Q(approved_by=F("proposed_by")), name="two_people")]

    def __str__(self) -> str:
        return f"{self.kind} ({self.state})"


class Alert(models.Model):
    """One for each incident, which its key names."""

    key = models.TextField()
    kind = models.TextField(choices=choices(AlertKind))
    severity = models.TextField(choices=choices(Severity))
    partner = models.ForeignKey(Partner, models.PROTECT, null=True, db_column="partner", db_index=False)
    payout = models.ForeignKey(Payout, models.PROTECT, null=True, related_name="alerts")
    message = models.TextField()
    opened_at = models.DateTimeField()
    cleared_at = models.DateTimeField(null=True)
    cleared_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["key"], condition=Q(cleared_at=None), name="one_open_alert")]

    def __str__(self) -> str:
        return self.key


class Discrepancy(models.Model):
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="discrepancies", db_index=False)
    transfer_number = models.IntegerField()
    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", db_index=False)
    kind = models.TextField(choices=choices(DiscrepancyKind))
    detail = models.TextField()
    opened_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["payout", "transfer_number", "kind"], name="one_discrepancy")]

    def __str__(self) -> str:
        return self.kind
