"""Requests to erase a person, and the legal holds that stand in their way."""

from django.db import models

from payouts.models.fields import InternalModel


class Erasure(InternalModel):
    """One that was approved, or run by command. Once it has finished, nothing in it tells who the person was."""

    pseudonym = models.TextField(db_index=True)
    sealed_account = models.TextField()  # until it has finished
    asked_by = models.TextField()
    asked_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    problem = models.TextField(default="")
    erased = models.JSONField(default=dict)  # how many records, by their place's label
    kept = models.JSONField(default=list)  # each as what it is, why it was kept, and its address


class LegalHold(InternalModel):
    """Nothing of this account is erased or purged. Lifting the hold deletes it."""

    account = models.TextField()
    reason = models.TextField()
    placed_by = models.TextField()
    placed_at = models.DateTimeField()
