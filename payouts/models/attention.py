"""What needs a person."""

from django.conf import settings
from django.db import models

from partners.models import Partner
from payouts.models.books import Payout
from payouts.models.fields import choices
from payouts.policy.states import DiscrepancyKind


class Case(models.Model):
    """Who is dealing with a payout, and what the partner has been asked. None of it bears on the money."""

    payout = models.OneToOneField(Payout, models.PROTECT, primary_key=True, related_name="case", db_constraint=False)
    assignee = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    ticket = models.TextField(default="", db_collation="C", db_index=True)
    chase_on = models.DateField(null=True)
    asked_in = models.TextField(null=True)  # the question is over once the payout leaves this state

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.payout_id)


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
