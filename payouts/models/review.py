"""People's work on payouts: decisions, bulk actions, and who is dealing with each."""

from django.contrib.auth.models import User
from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from payouts.base.progress import Progress
from payouts.models.fields import UNCHECKED, AmountField, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.policy.states import DecisionKind, DecisionState

OPEN_DECISION_STATES = [DecisionState.PROPOSED.value, DecisionState.APPROVED.value]


class Attachment(InternalModel):
    """A file given as evidence. Its bytes are the stored file of the same id."""

    id = models.UUIDField(primary_key=True)
    name = models.TextField()
    sha256 = models.TextField()
    purged = models.BooleanField(db_default=False)  # its bytes are deleted

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("attachment", args=[self.id])


class Decision(InternalModel):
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
    proposed_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    proposed_at = models.DateTimeField()
    approval = models.ForeignKey("Approval", models.PROTECT, related_name="+", db_index=False)
    # Empty on an approved one where two-person approval was switched off.
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    state = models.TextField(choices=choices(DecisionState), default=DecisionState.PROPOSED.value)
    outcome = models.TextField(default="")

    class Meta(InternalModel.Meta):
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


class BulkState(models.TextChoices):
    PREVIEWING = "previewing", "Checking each payout"
    DRAFT = "draft", "Preview"
    PROPOSING = "proposing", "Proposing"
    PROPOSED = "proposed", "Awaits approval"
    RUNNING = "running", "Running"
    DONE = "done", "Finished"
    REJECTING = "rejecting", "Rejecting"
    REJECTED = "rejected", "Rejected"
    CANCELLING = "cancelling", "Cancelling"
    CANCELLED = "cancelled", "Cancelled"  # while it ran, by a person or because a step kept failing


NOT_CONFIRMED = [BulkState.PREVIEWING, BulkState.DRAFT]
AWAITING_APPROVAL = [BulkState.PROPOSING, BulkState.PROPOSED]
CALLED_OFF = [BulkState.REJECTING, BulkState.REJECTED, BulkState.CANCELLING, BulkState.CANCELLED]


class BulkRowStatus(models.TextChoices):
    NEW = "new"
    INCLUDED = "included"
    LEFT_OUT = "left_out"  # at the preview
    DROPPED = "dropped"  # from the preview, by its maker
    DONE = "done"
    SKIPPED = "skipped"  # when its turn came


class BulkAction(InternalModel):
    """One action on a selection of payouts that was frozen when it was previewed."""

    action = models.TextField()
    given = models.JSONField()
    selection = models.TextField()  # in words
    list_url = models.TextField(db_default="")  # of the list that it began on
    has_more = models.BooleanField(db_default=False)  # more matched than it could take
    revision = models.IntegerField(db_default=0)  # how often a row was dropped or put back
    failures = models.IntegerField(db_default=0)  # of its next step, one after another
    mapping = models.JSONField(null=True)  # that a partner's answers were read with, if they needed one
    size = models.IntegerField()
    included = models.JSONField(default=dict)  # the count and value that were confirmed
    state = models.TextField(choices=BulkState, default=BulkState.PREVIEWING, db_index=True)
    reached = models.IntegerField(default=0)  # the last row that was dealt with in this state
    proposed_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    proposed_at = models.DateTimeField()
    # Once confirmed.
    approval = models.ForeignKey("Approval", models.PROTECT, null=True, related_name="+", db_index=False)
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    rejected_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    rejection = models.TextField(default="")  # or why it was cancelled

    class Meta(InternalModel.Meta):
        constraints = [models.CheckConstraint(condition=~Q(approved_by=F("proposed_by")), name="two_people_in_bulk")]

    def __str__(self) -> str:
        return f"Bulk action {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("bulk", args=[self.pk])

    @property
    def progress(self) -> Progress:
        return Progress(self.rows.filter(number__lte=self.reached).count(), self.size)


class BulkRow(InternalModel):
    pk = models.CompositePrimaryKey("bulk_id", "number")
    bulk = models.ForeignKey(BulkAction, models.CASCADE, related_name="rows", **UNCHECKED)
    number = models.IntegerField()  # for an uploaded sheet, the number of its row
    payout = models.ForeignKey(Payout, models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)
    reference = models.TextField()
    amount = AmountField(null=True)
    currency = models.TextField()
    action = models.TextField()
    given = models.JSONField()  # what differs from row to row
    status = models.TextField(choices=BulkRowStatus)
    quoted = models.TextField()  # the partner's own words
    warning = models.TextField()
    why = models.TextField()  # it was left out or skipped
    decision = models.ForeignKey("Decision", models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)


class PayoutCase(InternalModel):
    """Who is dealing with a payout, and what the partner has been asked. None of it bears on the money."""

    payout = models.OneToOneField(Payout, models.PROTECT, primary_key=True, related_name="case", db_constraint=False)
    assignee = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    ticket = models.TextField(default="", db_collation="C", db_index=True)
    chase_on = models.DateField(null=True)
    asked_in = models.TextField(null=True)  # the question is over once the payout leaves this state
    asked_of = models.TextField(null=True)  # or this partner

    class Meta(InternalModel.Meta):
        db_table = "payouts_case"

    def waits_on(self, state: str, partner: str | None) -> bool:
        """Whether its ticket still stands, for a payout in this state at this partner."""
        return (self.asked_in, self.asked_of) == (state, partner)

    @property
    def is_waiting(self) -> bool:
        return self.waits_on(self.payout.state, self.payout.partner_id)
