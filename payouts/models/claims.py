"""Money that we ask a partner to give back, and the company that asks."""

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.models import Partner
from payouts.models.discrepancies import Discrepancy
from payouts.models.fields import AmountField, HistoryLine, InternalModel
from payouts.models.payouts import Payout


class Company(InternalModel):
    """At most one row: who we are, on whatever we send to others."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    name = models.TextField()
    address = models.TextField()
    contact = models.TextField()
    accounts = models.JSONField(default=dict)  # by a partner's slug, what that partner calls our account

    def __str__(self) -> str:
        return self.name


class Claim(InternalModel):
    """Whether it is settled follows from its findings. The database refuses to change what was sent."""

    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", related_name="claims")
    recall = models.ForeignKey("Recall", models.PROTECT, null=True, related_name="claims")
    created_at = models.DateTimeField()
    created_by = models.TextField()
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    ticket = models.TextField(default="")
    chase_on = models.DateField(null=True)
    cancelled_at = models.DateTimeField(null=True)

    sending_by = models.TextField(default="")  # who has marked it as sent, until its sheet is written
    sent_at = models.DateTimeField(null=True)
    reply_by = models.DateField(null=True)
    letter = models.TextField(default="")  # HTML
    files = models.JSONField(default=dict)  # the sheet's stored files, by extension

    def __str__(self) -> str:
        return f"{'Recall' if self.recall_id else 'Claim'} {self.reference}"

    def get_absolute_url(self) -> str:
        return reverse("claim", args=[self.pk])

    @property
    def reference(self) -> str:
        """Short enough for a bank's narration, in which the partner is asked to quote it."""
        return f"CLM-{self.pk:05}"

    def file_name(self, ending: str) -> str:
        return f"{self.reference}-{'' if self.sent_at else 'draft-'}{ending}"

    @property
    def is_draft(self) -> bool:
        return not (self.sent_at or self.cancelled_at)


class ClaimItem(InternalModel):
    """A finding in a claim. `finding.claim_items.filter(ended_at=None)` has the claim that it is in now, if any."""

    claim = models.ForeignKey(Claim, models.CASCADE, related_name="items")
    finding = models.ForeignKey(Discrepancy, models.PROTECT, related_name="claim_items")
    # These two are as they were when the claim was sent, and empty until then.
    at_stake = AmountField(null=True)
    amount = AmountField(null=True)  # what was still open, and so was asked for
    ended_at = models.DateTimeField(null=True)  # its claim was cancelled, or a later one asks for more

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["finding"], condition=Q(ended_at=None), name="one_live_claim")]


class ClaimNote(HistoryLine):
    """A line of a claim's history. The audit log has it too."""

    claim = models.ForeignKey(Claim, models.CASCADE, related_name="notes")


class Recall(InternalModel):
    """A paid payout that we have asked to have back."""

    finding = models.OneToOneField(Discrepancy, models.PROTECT, related_name="recall")
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="recalls", db_constraint=False)
    reason = models.TextField()
    right_account = models.TextField()
    asked_by = models.TextField()
    replacement = models.OneToOneField(Payout, models.PROTECT, null=True, related_name="replaces", db_constraint=False)
    followed_version = models.IntegerField(default=0)  # the payout's, when what came back was last posted
