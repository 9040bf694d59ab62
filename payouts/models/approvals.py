"""Who asked for something and who agreed, what bears on whether they are two people, and the audit log."""

import json
from functools import cached_property
from typing import Any

from django.contrib.auth.models import User
from django.contrib.postgres.indexes import GinIndex, OpClass
from django.db import models
from django.db.models import F, Q, Value
from django.db.models.functions import Concat, Lower
from django.urls import reverse

from partners.credentials import unseal
from payouts.models.fields import InternalModel, label, spelled_out
from payouts.models.labels import ACTION_TITLES, TOPICS
from payouts.models.payouts import Payout

SEARCHED_TEXT = Lower(
    Concat("actor", Value(" "), "action", Value(" "), "subject", Value(" "), "detail", output_field=models.TextField())
)


class ApprovalKind(models.TextChoices):
    DECISION = "decision"
    BULK_ACTION = "bulk_action"
    PAYOUT_FILE = "payout_file"
    HELD_PAYOUT = "held_payout"
    OUTCOME = "outcome"  # of a discrepancy
    PARTNER = "partner"  # its settings or rules, or ruling it out of a recovery
    CONTROL = "control"  # loosening any other
    SWITCHING_OFF = "switching_off"


class Approval(InternalModel):
    """Whether it still waits is for the thing that it is about to say.

    A trigger refuses to remove one, to change who asked, to lower `takes_two`, and to change one that is approved.
    """

    kind = models.TextField(choices=ApprovalKind)
    # None where a command asked, or a key that a command made.
    asked_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    asked_at = models.DateTimeField()
    takes_two = models.BooleanField()
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    # A held one. The link is on this side so that other payouts pay nothing for it.
    payout = models.OneToOneField(Payout, models.DO_NOTHING, null=True, related_name="+", db_constraint=False)

    class Meta(InternalModel.Meta):
        constraints = [
            models.CheckConstraint(
                condition=Q(takes_two=False) | ~Q(approved_by=F("asked_by")), name="approver_is_not_the_asker"
            ),
            models.CheckConstraint(
                condition=~Q(kind="payout_file", takes_two=True, asked_by=None, approved_by__isnull=False),
                name="approved_file_has_an_asker",
            ),
        ]


class PermissionLoss(InternalModel):
    """Someone lost permissions in the admin. For a while they still count as a second person."""

    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    name = models.TextField()  # it outlasts a user who is deleted
    permissions = models.JSONField()  # all that they had
    at = models.DateTimeField()

    class Meta(InternalModel.Meta):
        db_table = "payouts_departure"


class GivenPassword(InternalModel):
    """A password that one person chose for another. Until it is changed, both can sign in with it."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    given_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.TextField()  # of the stored hash, to tell when it has been changed

    def __str__(self) -> str:
        return f"Password of {self.user_id}"


class ProposalKind(models.TextChoices):
    SETTINGS = "settings"
    RULE = "rule"
    SOURCE = "source"
    RULING_OUT = "ruling_out"  # of a partner, in a recovery
    PARTNER_WORD = "partner_word"  # on what it took since the backup
    CONFIRMING_KEY = "confirming_key"  # after a restore
    ENDING_RECOVERY = "ending_recovery"
    CHANGE = "change"  # of a row in the admin, such as a ceiling
    REMOVAL = "removal"
    CHANNEL = "channel"  # of alerts
    API_KEY = "api_key", "API key"
    ACCESS = "access"  # of a user
    ROLE = "role"
    PASSWORD = "password"  # no longer proposed, but an earlier one may still wait
    SIGN_IN_LINK = "sign_in_link", "Sign-in link"
    IDENTITY = "identity"  # confirming a new user of single sign-on
    GROUP_MAPPING = "group_mapping"
    TWO_STEP = "two_step", "Two-step sign-in"
    SECURITY = "security"
    POSTINGS = "postings"  # of money recovered or written off
    REPORT = "report"  # the rejections in a status report
    CLAIM = "claim"  # money that it has recovered, or writing off the rest
    REPLACEMENT = "replacement"  # of a recalled payout
    ERASURE = "erasure"  # of a person's data
    LEGAL_HOLD = "legal_hold"  # lifting one


class ProposalState(models.TextChoices):
    PROPOSED = "proposed", "Awaiting approval"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"


class Proposal(InternalModel):
    """A change of a partner, or a loosening of a control, that takes a second person."""

    kind = models.TextField(choices=ProposalKind)
    partner = models.TextField()  # a slug and not a link, since it may be a new partner's
    subject = models.TextField(default="")  # what it changes, where that is no partner
    title = models.TextField()
    changes = models.JSONField()  # each as its label, old text and new text
    sealed_payload = models.TextField()
    reason = models.TextField()
    state = models.TextField(choices=ProposalState, default=ProposalState.PROPOSED)
    proposed_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    proposed_at = models.DateTimeField()
    approval = models.ForeignKey("Approval", models.PROTECT, related_name="+", db_index=False)
    answered_by = models.TextField(default="")
    answered_at = models.DateTimeField(null=True)
    rejection = models.TextField(default="")

    class Meta(InternalModel.Meta):
        indexes = [models.Index(fields=["id"], condition=models.Q(state="proposed"), name="proposals_waiting")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("proposal", args=[self.pk])

    @property
    def is_waiting(self) -> bool:
        return self.state == ProposalState.PROPOSED

    @cached_property
    def payload(self) -> dict[str, Any]:
        """What its kind needs to carry it out."""
        return dict(json.loads(unseal(self.sealed_payload)))


class AuditEntry(InternalModel):
    """Something that a person did, or that came of it. The database refuses to change or remove one."""

    at = models.DateTimeField()
    actor = models.TextField()  # a name and not a link, so that it outlasts its user
    action = models.TextField(db_collation="C")  # such as `decision.approved`
    subject = models.TextField()
    detail = models.TextField()
    payout = models.ForeignKey(
        Payout, models.DO_NOTHING, null=True, related_name="audit_entries", db_constraint=False, db_index=False
    )

    class Meta(InternalModel.Meta):
        indexes = [
            models.Index(fields=["payout", "id"], condition=Q(payout__isnull=False), name="audit_by_payout"),
            models.Index(fields=["action"], name="audit_by_action"),
            models.Index(fields=["at", "id"], name="audit_by_time"),
            GinIndex(OpClass(SEARCHED_TEXT, "gin_trgm_ops"), name="audit_text"),
        ]

    def __str__(self) -> str:
        topic, _, verb = self.action.partition(".")
        name = TOPICS.get(topic, spelled_out(topic))
        return ACTION_TITLES.get(self.action) or (f"{name} {label(verb).lower()}".strip() if name else label(verb))
