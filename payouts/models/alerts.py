"""Incidents, and telling people of them."""

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.models import Partner, known_zone
from payouts.models.fields import UNCHECKED, HistoryLine, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.policy.change import SENDERS_CREDENTIALS
from payouts.policy.states import AlertKind, Severity


class Alert(InternalModel):
    """One for each incident. While it is gathering, another with its key adds nothing."""

    key = models.TextField()
    kind = models.TextField()  # an `AlertKind`. It has no choices, so that a new one needs no migration.
    severity = models.TextField(choices=choices(Severity))
    partner = models.ForeignKey(Partner, models.PROTECT, null=True, db_column="partner", db_index=False)
    payout = models.ForeignKey(Payout, models.PROTECT, null=True, related_name="+", db_index=False)  # the first
    message = models.TextField()
    subject = models.TextField(db_default="")  # for its title, such as a network's name
    level = models.IntegerField(db_default=0)  # how bad a measured trouble is now
    opened_at = models.DateTimeField(db_index=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.TextField(db_default="")
    acknowledged_extent = models.IntegerField(db_default=0)  # its level or its payouts, as that person saw them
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
        title = self.what.traits.title.format(
            partner=self.partner or "a partner",
            subject=self.subject,
            currency=self.about[:3],  # the key of an alert about a wallet begins with it
            our="the watched sender's" if self.is_the_senders else "our",
        )
        return " ".join(title.split())

    def get_absolute_url(self) -> str:
        return reverse("alert", args=[self.id])

    @property
    def what(self) -> AlertKind:
        return AlertKind(self.kind)

    @property
    def about(self) -> str:
        """What tells it from others of its kind at its partner."""
        return ":".join(self.key.split(":")[2:])

    @property
    def urgency(self) -> str:
        return Severity(self.severity).in_words

    @property
    def is_the_senders(self) -> bool:
        return self.what is AlertKind.AUTH and self.about == SENDERS_CREDENTIALS


class AlertPayout(InternalModel):
    """A payout in an incident. It has only the alert's key until that stops gathering, and is then kept if listed."""

    key = models.TextField()
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="+")
    payout = models.ForeignKey(Payout, models.PROTECT, related_name="+", **UNCHECKED)
    message = models.TextField()
    at = models.DateTimeField()

    class Meta(InternalModel.Meta):
        indexes = [models.Index(fields=["key", "at"], condition=Q(alert=None), name="gathered_payouts")]


class AlertNote(HistoryLine):
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="notes")


class Channel(models.Model):
    """Somewhere that alerts are sent."""

    NO_ALERTS = "none"

    name = models.CharField(max_length=100, unique=True)
    service = models.CharField(max_length=100, editable=False)
    encrypted_credentials = models.TextField(editable=False)  # its address
    takes = models.CharField(
        max_length=10,
        default="",
        blank=True,
        choices=[
            ("", "Urgent alerts and warnings"),
            (Severity.PAGE.value, "Only urgent alerts"),
            (Severity.NOTIFY.value, "Only warnings"),
            (NO_ALERTS, "No alerts"),
        ],
    )
    # Empty for all. They are columns and not links, so that the audit log's trigger sees them change.
    kinds = ArrayField(models.TextField(), blank=True, default=list)
    partners = ArrayField(models.TextField(), blank=True, default=list)
    remind_minutes = models.PositiveSmallIntegerField(null=True, blank=True)
    digest_hour = models.PositiveSmallIntegerField(null=True, blank=True)
    digest_zone = models.CharField(max_length=64, blank=True, default="", validators=[known_zone])
    enabled = models.BooleanField(default=True, help_text="It is not told of alerts that come and go while it is off.")

    class Meta:
        verbose_name = "alert channel"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def takes_kind(self, kind: AlertKind) -> bool:
        return self.enabled and self.takes in ("", kind.severity) and (not self.kinds or kind in self.kinds)

    def takes_partner(self, slug: str | None) -> bool:
        return not self.partners or slug in self.partners


class AlertNews(models.TextChoices):
    OPENED = "opened"
    REMINDER = "reminder"
    ACKNOWLEDGED = "acknowledged"
    AGAIN = "again"  # it needs someone again, after it was acknowledged
    CLEARED = "cleared"
    DIGEST = "digest"  # of a day, and about no one alert


class AlertDelivery(InternalModel):
    """One message for one channel. Those about one alert go in the order of their ids."""

    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    news = models.TextField(choices=AlertNews, db_default=AlertNews.OPENED.value)
    text = models.TextField(db_default="")  # what the alert itself does not say, or the whole of a digest
    day = models.DateField(null=True)  # of a digest
    covers_until = models.DateTimeField(null=True)  # where the next digest begins
    due_at = models.DateTimeField()
    tries = models.IntegerField(db_default=0)
    error = models.TextField(db_default="")
    sent_at = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        db_table = "payouts_delivery"
        constraints = [
            models.UniqueConstraint(
                fields=["alert", "channel", "news"],
                condition=Q(news__in=["opened", "cleared"]) | Q(news="reminder", sent_at=None),
                name="one_delivery_of_news",
            ),
            models.UniqueConstraint(fields=["channel", "day"], name="one_digest_a_day"),
        ]
        indexes = [models.Index(fields=["channel", "due_at"], condition=Q(sent_at=None), name="undelivered")]

    def __str__(self) -> str:
        return f"{self.alert_id} to {self.channel_id}"


class HandoverVisit(InternalModel):
    """When someone last read the handover."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    at = models.DateTimeField()
    since = models.DateTimeField()  # what it then began from
