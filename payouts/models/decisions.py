from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from payouts.models.fields import choices
from payouts.models.payouts import Payout
from payouts.policy.states import DecisionKind, DecisionState

OPEN_DECISION_STATES = [DecisionState.PROPOSED.value, DecisionState.APPROVED.value]


class Attachment(models.Model):
    """A file given as evidence. It is in the database, so that every machine and every backup has it."""

    id = models.UUIDField(primary_key=True)
    name = models.TextField()
    sha256 = models.TextField()
    content = models.BinaryField()
    purged = models.BooleanField(db_default=False)  # its content

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("attachment", args=[self.id])


class Decision(models.Model):
    """One person's proposal, which takes effect after another's approval and a fresh check."""

    id = models.UUIDField(primary_key=True)
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="decisions")
    kind = models.TextField(choices=choices(DecisionKind))
    reason = models.TextField()
    evidence = models.TextField()
    attachment = models.ForeignKey(Attachment, models.PROTECT, null=True, related_name="+")
    written_word = models.BooleanField()
    partner_reference = models.TextField()
    old_recipient = models.JSONField(null=True)
    new_recipient = models.JSONField(null=True)
    bulk = models.ForeignKey("BulkAction", models.PROTECT, null=True, related_name="decisions")
    proposed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+", db_index=False)
    proposed_at = models.DateTimeField()
    approval = models.ForeignKey("Approval", models.PROTECT, related_name="+", db_index=False)
    # Empty on an approved one where two-person approval was switched off.
    approved_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    state = models.TextField(choices=choices(DecisionState), default=DecisionState.PROPOSED.value)
    outcome = models.TextField(default="")

    class Meta:
        default_permissions = ()
        constraints = [models.CheckConstraint(condition=~Q(approved_by=F("proposed_by")), name="two_people")]
        indexes = [
            models.Index(fields=["state", "id"], condition=Q(state__in=OPEN_DECISION_STATES), name="open_decisions"),
            models.Index(fields=["id"], condition=Q(bulk=None), name="single_decisions"),
            models.Index(fields=["partner_reference"], condition=~Q(partner_reference=""), name="decision_by_receipt"),
        ]

    def __str__(self) -> str:
        return DecisionKind(self.kind).in_words

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_DECISION_STATES
