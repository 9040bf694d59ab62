import json
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse

from partners.credentials import unseal


class ProposalKind(models.TextChoices):
    SETTINGS = "settings"
    RULE = "rule"
    RULING_OUT = "ruling_out"  # of a partner, in a recovery


class ProposalState(models.TextChoices):
    PROPOSED = "proposed", "Awaiting approval"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"


class Proposal(models.Model):
    """A change of a partner's settings or rules that takes a second person."""

    kind = models.TextField(choices=ProposalKind)
    partner = models.TextField()  # a slug and not a link, since it may be a new partner's
    title = models.TextField()
    changes = models.JSONField()  # each as its label, old text and new text
    sealed_payload = models.TextField()
    reason = models.TextField()
    state = models.TextField(choices=ProposalState, default=ProposalState.PROPOSED)
    proposed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    proposed_at = models.DateTimeField()
    answered_by = models.TextField(default="")
    answered_at = models.DateTimeField(null=True)
    rejection = models.TextField(default="")

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["id"], condition=models.Q(state="proposed"), name="proposals_waiting")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("proposal", args=[self.pk])

    @cached_property
    def payload(self) -> dict[str, Any]:
        """What its kind needs to carry it out."""
        return dict(json.loads(unseal(self.sealed_payload)))
