"""Incidents, and telling people of them."""

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.models import Partner
from payouts.models.fields import UNCHECKED, InternalModel, choices, label
from payouts.models.payouts import Payout
from payouts.policy.change import SENDERS_CREDENTIALS, alert_key
from payouts.policy.states import AlertKind, Severity


class Alert(InternalModel):
    """One for each incident. While it is gathering, another with its key adds nothing."""

    key = models.TextField()
    kind = models.TextField(choices=choices(AlertKind))
    severity = models.TextField(choices=choices(Severity))
    partner = models.ForeignKey(Partner, models.PROTECT, null=True, db_column="partner", db_index=False)
    payout = models.ForeignKey(Payout, models.PROTECT, null=True, related_name="+", db_index=False)  # the first
    message = models.TextField()
    opened_at = models.DateTimeField()
    gathering = models.BooleanField(db_default=True)
    cleared_at = models.DateTimeField(null=True, db_index=True)
    cleared_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    finished = models.BooleanField(db_default=False)  # it has cleared, and every word of it is queued

    class Meta(InternalModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=Q(gathering=True), name="one_alert_per_incident"),
            models.UniqueConstraint(fields=["key"], condition=Q(kind="unrecognised"), name="one_alert_per_reply_shape"),
        ]
        indexes = [models.Index(fields=["id"], condition=Q(finished=False), name="unfinished_alerts")]

    def __str__(self) -> str:
        return " at ".join(map(str, filter(None, [label(self.kind), self.partner])))

    def get_absolute_url(self) -> str:
        return reverse("alert", args=[self.id])

    @property
    def what(self) -> AlertKind:
        return AlertKind(self.kind)

    @property
    def is_the_senders(self) -> bool:
        return self.key == alert_key(self.what, str(self.partner_id), SENDERS_CREDENTIALS)


class AlertPayout(InternalModel):
    """A payout in an incident. It has only the alert's key until that stops gathering, and is then kept if listed."""

    key = models.TextField()
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="+")
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="+", **UNCHECKED)
    message = models.TextField()
    at = models.DateTimeField()

    class Meta(InternalModel.Meta):
        indexes = [models.Index(fields=["key", "at"], condition=Q(alert=None), name="gathered_payouts")]


class Channel(models.Model):
    """Somewhere that alerts are sent."""

    name = models.CharField(max_length=100, unique=True)
    service = models.CharField(max_length=100, editable=False)
    encrypted_credentials = models.TextField(editable=False)  # its address
    takes = models.CharField(
        max_length=10,
        default="",
        blank=True,
        choices=[("", "Every alert"), (Severity.PAGE.value, "Only pages"), (Severity.NOTIFY.value, "All but pages")],
    )
    enabled = models.BooleanField(default=True, help_text="It is not told of alerts that come and go while it is off.")

    class Meta:
        verbose_name = "alert channel"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class AlertDelivery(InternalModel):
    """Word for one channel that an alert has opened, or has cleared."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries", db_index=False)
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    is_all_clear = models.BooleanField()
    due_at = models.DateTimeField()
    tries = models.IntegerField(db_default=0)
    error = models.TextField(db_default="")
    sent_at = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        db_table = "payouts_delivery"
        constraints = [models.UniqueConstraint(fields=["alert", "channel", "is_all_clear"], name="one_delivery")]
        indexes = [models.Index(fields=["channel", "due_at"], condition=Q(sent_at=None), name="undelivered")]

    def __str__(self) -> str:
        return f"{self.alert_id} to {self.channel_id}"
