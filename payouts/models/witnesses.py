"""Which credentials each partner has been called with, and what they have shown that they can find."""

from django.db import models

from partners.models import Partner
from payouts.models.fields import choices
from payouts.policy.witnesses import WitnessOutcome


class UsedCredentials(models.Model):
    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", db_index=False, related_name="+")
    fingerprint = models.TextField()
    since = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["partner", "fingerprint"], name="credentials_are_noted_once")]

    def __str__(self) -> str:
        return self.fingerprint


class Witness(models.Model):
    """A check of a transfer that the partner is known to have. `WitnessRow` explains the fields that ask for it."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", db_index=False, related_name="+")
    key = models.TextField()
    due_at = models.DateTimeField(null=True)  # null once it is found
    near = models.DateTimeField()
    credentials = models.TextField()
    sent_with = models.TextField()
    sent_before = models.DateTimeField(null=True)
    watched = models.BooleanField(null=True)
    age_days = models.IntegerField()

    reference = models.TextField(db_default="")  # of the transfer that was last asked for
    asked_at = models.DateTimeField(null=True)
    tries = models.IntegerField(db_default=0)
    outcome = models.TextField(null=True, choices=choices(WitnessOutcome))

    class Meta:
        db_table = "payouts_witness"
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["partner", "key"], name="one_witness_per_key")]

    def __str__(self) -> str:
        return self.key
