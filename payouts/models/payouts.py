"""Payouts and their history. Only `payouts.store` writes these."""

from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.errors import ErrorCode
from partners.models import Partner
from partners.own_rules import OWN_RULE_LABEL
from partners.readings import CallKind, Verdict
from payouts.models.fields import UNCHECKED, AmountField, InternalModel, choices, label
from payouts.models.labels import EVENT_TITLES
from payouts.policy.states import CLOSED_EVENT, OVER_A_LIMIT, State


class Payout(models.Model):
    id = models.UUIDField(primary_key=True)
    reference = models.TextField(db_collation="C")
    amount = AmountField()
    currency = models.TextField()
    recipient = models.JSONField()
    created_at = models.DateTimeField()
    watched = models.BooleanField()
    pinned_partner = models.TextField()
    narration = models.TextField()
    purpose = models.TextField()
    sender = models.JSONField()
    metadata = models.JSONField()
    expires_at = models.DateTimeField(null=True)
    fingerprint = models.TextField()
    counted_for_key = models.IntegerField(null=True)
    loaded_by = models.IntegerField(null=True)  # the import that added it

    version = models.IntegerField()
    event_count = models.IntegerField()
    tries = models.IntegerField()
    feed_position = models.BigIntegerField()
    state = models.TextField(choices=choices(State))
    reason = models.TextField(null=True)
    error_code = models.TextField(null=True, choices=choices(ErrorCode))
    reply = models.TextField(null=True)
    partner = models.ForeignKey(Partner, models.PROTECT, null=True, db_column="partner", **UNCHECKED)
    resend_with = models.TextField(null=True)
    overdue = models.BooleanField()
    send_at = models.DateTimeField(null=True)
    check_at = models.DateTimeField(null=True)
    check_partner = models.TextField(null=True)
    control = models.JSONField(db_column="course")

    class Meta:
        default_permissions = ["view"]
        permissions = [
            ("view_account", "Can see whole account numbers and raw replies"),
            ("view_sla", "Can see the SLA"),
            ("view_audit", "Can read the audit log"),
            ("operate", "Can act on payouts, and propose decisions"),
            ("approve", "Can approve another person's decision"),
            ("reconcile", "Can import statements, and work on discrepancies"),
            ("sign_off", "Can sign off a month"),
            ("write_rules", "Can write a partner's own rules"),
            ("pause", "Can pause and resume sending"),
            ("recover", "Can start and end recovery after a restore"),
            ("test_connection", "Can test the connection to a partner"),
            ("erase", "Can look up, export and erase a person's data"),
            ("waive_approval", "Can ask to switch two-person approval off"),
        ]
        constraints = [models.UniqueConstraint(fields=["reference"], name="one_payout_per_reference")]
        indexes = [
            models.Index(fields=["partner", "send_at", "id"], condition=Q(send_at__isnull=False), name="send_lane"),
            models.Index(fields=["check_partner", "check_at"], condition=Q(check_at__isnull=False), name="check_lane"),
            # Most payouts are paid, and those are found as quickly in id order.
            models.Index(fields=["state", "id"], condition=~Q(state="paid"), name="unpaid_by_state"),
            models.Index(fields=["id"], condition=Q(overdue=True), name="overdue"),
            models.Index(fields=["id"], condition=Q(control__has_key="erased_at"), name="erased"),
            models.Index(fields=["check_partner"], condition=Q(control__has_key="start_check"), name="start_checks"),
            models.Index(fields=["id"], condition=Q(reason__in=list(map(str, OVER_A_LIMIT))), name="over_a_limit"),
            models.Index(fields=["error_code", "id"], condition=Q(error_code__isnull=False), name="by_error_code"),
            models.Index(fields=["partner", "id"], name="by_partner"),
            models.Index(fields=["watched", "id"], name="by_kind"),
            models.Index(fields=["partner", "watched", "id"], name="by_partner_and_kind"),
            # It has all that the queues count and sum, so they need not visit rows spread over the whole table.
            models.Index(
                fields=["id"],
                include=[
                    *("state", "overdue", "partner", "error_code", "reason", "reply"),
                    *("watched", "currency", "amount", "created_at"),
                ],
                condition=Q(state="unsure") | Q(state="dead_letter") | Q(overdue=True),
                name="in_the_queues",
            ),
        ]

    def __str__(self) -> str:
        return self.reference

    def get_absolute_url(self) -> str:
        return reverse("payout", args=[self.id])


class Transfer(InternalModel):
    pk = models.CompositePrimaryKey("payout_id", "number")
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="transfers", **UNCHECKED)
    number = models.IntegerField()
    watched = models.BooleanField()
    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", **UNCHECKED)
    reference = models.TextField(db_collation="C")
    short_reference = models.TextField(db_collation="C")
    account = models.TextField()
    provider = models.TextField(null=True)  # the network that it was sent to; null where only the payout's is known
    provider_code = models.TextField()
    opened_at = models.DateTimeField()
    closed = models.BooleanField()
    failure_code = models.TextField(null=True)
    partner_reference = models.TextField(db_collation="C")
    evidence = models.JSONField()
    milestones = models.JSONField()
    loaded_by = models.IntegerField(null=True)  # the import that added it

    class Meta(InternalModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["reference", "partner"], name="one_transfer_per_reference"),
            models.UniqueConstraint(
                fields=["payout"], condition=Q(closed=False, watched=False), name="one_open_transfer"
            ),
        ]
        indexes = [
            models.Index(fields=["short_reference"], condition=~Q(short_reference=""), name="by_short_reference"),
            models.Index(fields=["partner_reference"], condition=~Q(partner_reference=""), name="by_receipt"),
        ]

    def __str__(self) -> str:
        return self.reference


class Call(InternalModel):
    """A finished exchange. A send in flight is on record in its transfer's evidence."""

    pk = models.CompositePrimaryKey("payout_id", "id")
    id = models.UUIDField()
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="calls", **UNCHECKED)
    transfer_number = models.IntegerField()
    partner = models.ForeignKey(Partner, models.DO_NOTHING, db_column="partner", **UNCHECKED)
    kind = models.TextField(choices=choices(CallKind))
    began_at = models.DateTimeField()
    duration_ms = models.IntegerField()
    verdict = models.TextField(choices=choices(Verdict))
    code = models.TextField(null=True)
    rule = models.TextField()
    message = models.TextField()
    status = models.SmallIntegerField(null=True)
    body = models.TextField()
    purged = models.BooleanField(db_default=False)  # its body
    authenticated = models.BooleanField()
    observation_id = models.TextField(null=True, db_collation="C")
    imported = models.BooleanField()
    timed = models.BooleanField()
    rereads = models.UUIDField(null=True)
    reply_group = models.BigIntegerField(null=True)  # of an unrecognised reply, shared by those that are alike

    class Meta(InternalModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["observation_id"], condition=Q(observation_id__isnull=False), name="one_call_per_observation"
            )
        ]
        indexes = [
            models.Index(
                fields=["partner", "reply_group", "payout"],
                include=["began_at"],
                condition=Q(reply_group__isnull=False),
                name="unrecognised_by_group",
            ),
            models.Index(fields=["partner", "payout"], condition=Q(reply_group__isnull=False), name="unrecognised"),
            models.Index(
                fields=["partner", "payout"], condition=Q(rule__startswith=f"{OWN_RULE_LABEL}:"), name="by_own_rule"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.verdict}"

    @property
    def shown_body(self) -> str:
        return "(The raw reply has been purged.)" if self.purged else self.body

    @property
    def ended_at(self) -> datetime:
        return self.began_at + timedelta(milliseconds=self.duration_ms)


class Event(InternalModel):
    pk = models.CompositePrimaryKey("payout_id", "sequence")
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="events", **UNCHECKED)
    sequence = models.IntegerField()
    feed_position = models.BigIntegerField()
    type = models.TextField()
    at = models.DateTimeField()
    actor = models.TextField()
    note = models.TextField()
    payload = models.JSONField(null=True)

    class Meta(InternalModel.Meta):
        indexes = [
            models.Index(fields=["feed_position", "payout", "sequence"], name="feed"),
            models.Index(fields=["payout", "at"], condition=Q(type="payout.unsure"), name="went_unsure"),
        ]

    def __str__(self) -> str:
        return self.type

    @property
    def state(self) -> State | None:
        """The state that the payout entered, if this is such an event."""
        if self.type == CLOSED_EVENT and self.payload:
            return State(self.payload["payout"]["state"])
        return next((state for state in State if self.type == f"payout.{state}"), None)

    @property
    def title(self) -> str:
        name = self.state or self.type.removeprefix("payout.").replace(".", " ")
        return EVENT_TITLES.get(self.type) or label(name)


class SearchTerm(InternalModel):
    """Kept apart from the payout, whose every index is written again at each change of state."""

    pk = models.CompositePrimaryKey("term", "payout_id")
    term = models.TextField(db_collation="C")
    payout = models.ForeignKey(Payout, models.DO_NOTHING, related_name="+", **UNCHECKED)

    class Meta(InternalModel.Meta):
        indexes = [models.Index(fields=["payout", "term"], name="terms_by_payout")]
