"""Who asked for something and who agreed, and what bears on whether they are two people."""

from django.conf import settings
from django.db import models
from django.db.models import F, Q

from payouts.models.payouts import Payout


class ApprovalKind(models.TextChoices):
    DECISION = "decision"
    BULK_ACTION = "bulk_action"
    PAYOUT_FILE = "payout_file"
    HELD_PAYOUT = "held_payout"
    OUTCOME = "outcome"  # of a discrepancy
    PARTNER = "partner"  # its settings or rules, or ruling it out of a recovery
    CONTROL = "control"  # loosening any other
    SWITCHING_OFF = "switching_off"


class Approval(models.Model):
    """Whether it still waits is for the thing that it is about to say.

    A trigger refuses to remove one, to change who asked, to lower `takes_two`, and to change one that is approved.
    """

    kind = models.TextField(choices=ApprovalKind)
    # None where a command asked, or a key that a command made.
    asked_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    asked_at = models.DateTimeField()
    takes_two = models.BooleanField()
    approved_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    # A held one. The link is on this side so that other payouts pay nothing for it.
    payout = models.OneToOneField(Payout, models.DO_NOTHING, null=True, related_name="+", db_constraint=False)

    class Meta:
        default_permissions = ()
        constraints = [
            models.CheckConstraint(
                condition=Q(takes_two=False) | ~Q(approved_by=F("asked_by")), name="approver_is_not_the_asker"
            ),
            models.CheckConstraint(
                condition=~Q(kind="payout_file", takes_two=True, asked_by=None, approved_by__isnull=False),
                name="approved_file_has_an_asker",
            ),
        ]

    def __str__(self) -> str:
        return f"Approval {self.pk}"


class Departure(models.Model):
    """Someone lost permissions in the admin. For a while they still count as a second person."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    name = models.TextField()  # it outlasts a user who is deleted
    permissions = models.JSONField()  # all that they had
    at = models.DateTimeField()

    class Meta:
        db_table = "payouts_departure"
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class GivenPassword(models.Model):
    """A password that one person chose for another. Until it is changed, both can sign in with it."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    given_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.TextField()  # of the stored hash, to tell when it has been changed

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Password of {self.user_id}"
